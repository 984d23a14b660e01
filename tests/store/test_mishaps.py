"""Random sequences of mishaps and commands, against a model of what must be kept.

Each recording has a length of its own, so any result shows which recording it came from.
"""

import os
import random
import shutil
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest

import framesift
from tests.support import footage
from tests.support.tables import save_arrays


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    return {
        length: footage.noisy(folder / f"{length}.mp4", length, seed=length).read_bytes() for length in range(17, 33)
    }


class World:
    def __init__(self, folder, recordings, seed, settings):
        self.random, self.out, self.folder = random.Random(seed), folder / "out", folder
        self.root, self.unused, self.settings = folder / "cctv", list(recordings.values()), settings
        self.lengths = {data: length for length, data in recordings.items()}
        self.unmounted, self.serial = {}, 0
        for _ in range(3):
            self.record()

    def name(self):
        self.serial += 1
        return f"n{self.serial}"

    def any_file(self):
        files = sorted(path for path in self.root.glob("*.mp4") if path.exists())
        return self.random.choice(files) if files else self.record()

    def length_at(self, path):
        return self.lengths.get(path.read_bytes()) if path.exists() else None

    def record(self):
        self.root.mkdir(exist_ok=True)
        (path := self.root / f"{self.name()}.mp4").write_bytes(self.unused.pop())
        return path

    def expire(self):
        self.any_file().unlink()

    def touch(self):
        os.utime(self.any_file(), (0, self.random.randrange(10**9)))

    def reuse_a_name(self):
        self.any_file().write_bytes(self.unused.pop())

    def spoil(self):
        self.any_file().write_bytes(self.random.randbytes(100))

    def rename_a_file(self):
        self.any_file().rename(self.root / f"{self.name()}.mp4")

    def rename_the_folder(self):
        self.root = self.root.rename(self.folder / self.name())

    def move_to_a_new_disk(self):
        copy = shutil.copytree(self.root, self.folder / self.name(), symlinks=True, copy_function=shutil.copy)
        shutil.rmtree(self.root)
        self.root = copy

    def unmount(self):
        path, target = self.any_file(), self.folder / self.name()
        self.unmounted[target] = path.read_bytes()
        path.unlink()
        path.symlink_to(target)

    def mount(self):
        for target, data in self.unmounted.items():
            target.write_bytes(data)

    def delete_the_work_folder(self):
        shutil.rmtree(self.out / ".framesift", ignore_errors=True)

    def run(self, **settings):
        framesift.run(self.root, self.out, **self.settings | settings)

    def rescore(self):
        self.run(novelty={"distance": self.random.random()}, replace=True)

    def replace_features(self):
        self.run(thumbnail={"side": self.random.randrange(2, 9)}, replace=True)

    def prune(self):
        framesift.prune(self.out, delete=True)

    def stored(self):
        """Each video's row, and the (set, video, length of the recording) of every result."""
        results = framesift.open(self.out)
        rows = {row["video"]: row for row in results.videos().to_pylist() if row["status"] != "failed"}
        kept = {("thumbnail", video, results.features(videos=video)["end_frame"][-1].as_py()) for video in rows}
        for name in results.score_sets:
            kept |= {(name, *each) for each in Counter(results.scores(name)["video"].to_pylist()).items()}
        return rows, kept


MISHAPS = "record expire touch reuse_a_name spoil rename_a_file rename_the_folder move_to_a_new_disk unmount mount"


@pytest.mark.parametrize("seed", range(6))
def test_results_go_only_when_named_or_replaced(tmp_path, recordings, cheap, seed):
    world = World(tmp_path, recordings, seed, cheap | {"report": {"pictures": 0, "clips": 0}})
    world.run()
    framesift.import_scores(
        save_arrays(tmp_path / "theirs", {f"n{n}.npy": np.ones(2) for n in (1, 2, 3)}), world.out, "theirs"
    )
    for _ in range(8):
        rows, before = world.stored()
        for mishap in world.random.sample([*MISHAPS.split(), "delete_the_work_folder"], 2):
            getattr(world, mishap)()
        command, refused = world.random.choice(["run"] * 4 + ["rescore", "replace_features", "prune"]), True
        with suppress(framesift.UsageError):
            getattr(world, command)()
            refused = False
        now, after = world.stored()
        for _, video, length in before - after:
            path = tmp_path / rows[video]["uri"]
            named = command == "prune" and not os.path.lexists(path)
            replaced = video in now and length != now[video]["frames"] == world.length_at(path)
            assert named or replaced, f"{command} lost {video}"
        assert all(length == now[video]["frames"] for _, video, length in after)
        if command != "prune" and not refused:
            on_disk = {world.length_at(path) for path in world.root.iterdir()} - {None}
            assert on_disk <= {length for name, _, length in after if name == "novelty"}
        assert not refused or command == "replace_features" or not any(world.root.iterdir())
