"""Finding the stored videos that were read in a way that no longer stands."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from framesift.console import Progress, counted, note, some
from framesift.errors import StorageError, VideoError
from framesift.files import in_parallel
from framesift.sources.reading import open_source, unpack_containers
from framesift.sources.source import ASSUMED_FPS, Source
from framesift.store import Store, VideoRow
from framesift.video.clock import has_pause


def picture_rates(videos: dict[str, Source], rows: dict[str, VideoRow], given: float | None) -> dict[str, float]:
    """The rate of each folder of frames: the user's, or else the one it was read at, or else the usual one."""
    rates = {video: given or (rows[video].fps if video in rows else None) for video in videos if videos[video].pictures}
    if assumed := sum(rate is None for rate in rates.values()):
        note(
            f"Assumed {ASSUMED_FPS:g} frames a second for {counted(assumed, 'folder')} of frames; frames_fps changes it"
        )
    return {video: round(rate or ASSUMED_FPS, 6) for video, rate in rates.items()}


def to_mend(
    store: Store, videos: dict[str, Source], rows: dict[str, VideoRow], rates: dict[str, float], sets: Collection[str]
) -> set[str]:
    """Those that this job should read again. It leaves out the ones that have results which it would not remake."""
    read = [row for video, x in videos.items() if (row := rows.get(video)) and row.frames and row.stamp == x.stamp]
    wrong = {row.video for row in read if rates.get(row.video, row.fps) != row.fps}
    contents = {}
    if wrong or any(row.lenses is None for row in read):
        contents = {each.name: each.contents() for each in store.feature_sets()}
    if unchecked := [row for row in read if row.lenses is None]:
        with Progress("Checking videos that an earlier release read", len(unchecked)) as progress:

            def check(row: VideoRow) -> None:
                held = [name for name, each in contents.items() if row.video in each]
                with suppress(StorageError, VideoError):  # It is checked again by the next run.
                    if _is_misread(store, row, videos[row.video], held):
                        wrong.add(row.video)
                    else:
                        rows[row.video] = replace(row, pauses=[], lenses=[])
                        store.videos.put(rows[row.video])
                progress.advance()

            in_parallel(check, unchecked, store.root)
    others = {f"features/{name}": each for name, each in contents.items() if name not in sets}
    for scores in store.score_sets() if wrong else ():
        others |= {f"scores/{scores.name}": scores.contents()} if (x := scores.record()) and x.imported else {}
    if kept := sorted(video for video in wrong if any(video in each for each in others.values())):
        names = some([name for name, each in others.items() if any(video in each for video in kept)])
        note(f"{some(kept, 3)} should be read again, but would lose {names}; add those encoders, or use another OUT")
    return wrong.difference(kept)


def _is_misread(store: Store, row: VideoRow, source: Source, feature_sets: list[str]) -> bool:
    """Format 1 knew no pauses, further tracks or joined segments, and missed lost HEVC frames. Headers show those."""
    from framesift.video.reader import open_video  # A rerun with nothing to check needs no decoder.

    for name in feature_sets[:1]:
        with store.features(name).open(row.video) as features:
            if (seconds := features.timeline.seconds) is not None and has_pause(seconds):
                return True
    unpack_containers(source, store.unpacked)
    with open_source(source, store.unpacked) as window, open_video(window.buffered()) as video:
        if len(video.tracks) > 1 or (row.status == "partial" and video.format in ("mpegts", "mjpeg")):
            return True
        return video.stream.codec_context.name == "hevc" and (
            row.status == "partial" or video.has_more_than(row.frames)
        )
