"""Clear out the results of footage that has expired."""

from framesift.files import in_parallel, locate
from framesift.searching.index import drop_indexes
from framesift.sources.source import Source
from framesift.store import Store


def prune(store: Store, delete: bool) -> list[str]:
    """The videos whose file no longer exists. With `delete`, no trace of them stays."""
    sources = {video: Source.from_json(row.source) for video, row in store.videos.all().items() if row.source}
    files = sorted({source.file for source in sources.values()})
    gone = dict(zip(files, in_parallel(lambda file: locate(file).is_gone(), files, store.root), strict=True))
    # A link into an unmounted disk says nothing of the videos behind it.
    links = tuple(f"{video}/" for video, source in sources.items() if source.unreachable and not gone[source.file])
    expired = {video for video, source in sources.items() if gone[source.file] and not video.startswith(links)}
    if delete and expired:
        drop_indexes(store)
        store.erase(expired)
        store.videos.all(update_index=True)
    if delete:
        store.planned.remove()
    return sorted(expired)
