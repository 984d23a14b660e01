"""A whole default run on 1080p that is still for 95% of its length, beside merely decoding it on all cores."""

import argparse
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av

from benchmarks import still_footage
from benchmarks.measuring import CORES, command, copies, print_headings, print_row, seconds_of

FILE_SECONDS = 60
CROSSINGS = [(30.5, 33.5)]


def decode(path):
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        return sum(1 for _ in container.decode(video=0))


def decode_all(folder):
    with ProcessPoolExecutor(CORES) as pool:
        return sum(pool.map(decode, sorted(folder.iterdir())))


def table(folder, files, turns):
    print_headings("Still 1080p, times real time", "Mbit/s", "decoding every frame", "framesift run", "ratio")
    for number, coding in enumerate(still_footage.CODINGS):
        (footage := folder / str(number)).mkdir(parents=True)
        copies(video := still_footage.write(footage / "a.mp4", coding, FILE_SECONDS, crossings=CROSSINGS), files)
        decoding, running = [], []
        for turn in range(turns):
            decoding.append(seconds_of(lambda footage=footage: decode_all(footage)))
            running.append(command("run", footage, "--out", folder / f"out-{number}-{turn}", every=None).seconds)
        plain, ours = (files * FILE_SECONDS / statistics.median(each) for each in (decoding, running))
        print_row(coding, 8e-6 * video.stat().st_size / FILE_SECONDS, plain, ours, ours / plain)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=8 * CORES)
    parser.add_argument("--turns", type=int, default=2)
    with tempfile.TemporaryDirectory() as temporary:
        table(Path(temporary), **vars(parser.parse_args()))
