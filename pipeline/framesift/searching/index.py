"""A compact copy of a CLIP feature set in this machine's cache: Parquet is too slow to scan for every query."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock

from framesift.arrays import Floats, unit
from framesift.console import Progress
from framesift.files import cache_folder, locate
from framesift.hashing import digest
from framesift.store import FeatureSet, Store

_SEGMENT_ROWS = 250_000
_SCAN_ROWS = 4096


@dataclass(frozen=True)
class Segment:
    """Some videos' snippets: unit float16 vectors in one file, and where each lies in another."""

    folder: Path

    def videos(self) -> list[tuple[str, str]]:
        """Each one's id, and the stamp of the features that were copied."""
        return [(video, stamp) for video, stamp in locate(self.folder / "videos.json").read_json()]

    def snippets(self) -> pa.Table:
        return pq.read_table(self.folder / "snippets.parquet")

    def similarities(self, query: Floats) -> Floats:
        import torch  # It widens float16 several times as fast as numpy.

        vector, found = torch.from_numpy(query.astype(np.float32)), []
        block = torch.empty((_SCAN_ROWS, len(query)), dtype=torch.float16)
        wide = torch.empty(block.shape)
        with (self.folder / "vectors.f16").open("rb", buffering=0) as file:
            while rows := file.readinto(block.numpy().data) // (2 * len(query)):
                found.append(wide[:rows].copy_(block[:rows]) @ vector)
        return torch.cat(found).numpy()


@contextmanager
def current_segments(store: Store, feature_set: FeatureSet) -> Iterator[list[Segment]]:
    """Segments that hold just the set's videos. New videos are appended; a segment with an outdated one is remade."""
    home, versions = _home(feature_set), feature_set.versions(store.videos.all().values())
    with FileLock(home / "lock"):
        segments = []
        for segment in (Segment(folder) for folder in sorted(home.glob("segment-*"))):
            finished = (segment.folder / "videos.json").exists()
            if finished and all(versions.get(video) == version for video, version in segment.videos()):
                segments.append(segment)
            else:
                shutil.rmtree(segment.folder)
        indexed = {video for segment in segments for video, _ in segment.videos()}
        if new := [(video, version) for video, version in versions.items() if video not in indexed]:
            with Progress("Indexing for search", len(new)) as progress:
                while new:
                    segments.append(
                        _write_segment(Path(tempfile.mkdtemp(prefix="segment-", dir=home)), feature_set, new, progress)
                    )
        yield segments


def drop_indexes(store: Store) -> None:
    """Those on this machine. Another machine's drop their outdated segments at the next search."""
    for home in map(_home, store.feature_sets()):
        with FileLock(home / "lock"):
            for segment in home.glob("segment-*"):
                shutil.rmtree(segment)


def _home(feature_set: FeatureSet) -> Path:
    return cache_folder(f"search/{digest(feature_set.address)}")


def _write_segment(folder: Path, feature_set: FeatureSet, videos: list[tuple[str, str]], progress: Progress) -> Segment:
    """Takes videos off the list until the segment is full."""
    taken, tables, rows = list[tuple[str, str]](), [], 0
    with (folder / "vectors.f16").open("wb") as file:
        while videos and rows < _SEGMENT_ROWS:
            taken.append(videos.pop())
            with feature_set.open(taken[-1][0]) as features:
                for chunk in features.chunks("embedding"):
                    file.write(unit(unit(chunk).mean(axis=1)).astype(np.float16).tobytes())
                timelines = [stretch.timeline for stretch in features.stretches()]
            for timeline in timelines:
                starts, ends = timeline.edges[:-1], timeline.edges[1:]
                places = {"start_frame": starts, "frame": (starts + ends) // 2, "end_frame": ends}
                times = {name.replace("frame", "seconds"): timeline.seconds_at(at) for name, at in places.items()}
                tables.append(pa.table({"video": np.full(len(starts), len(taken) - 1, np.int32), **places, **times}))
                rows += len(starts)
            progress.advance()
    pq.write_table(pa.concat_tables(tables).combine_chunks(), folder / "snippets.parquet", use_dictionary=["video"])
    locate(folder / "videos.json").write_json(taken)
    return Segment(folder)
