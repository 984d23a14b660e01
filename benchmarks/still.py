"""A whole default run on 1080p that is still for 95% of its length, beside merely decoding it on all cores."""

from concurrent.futures import ProcessPoolExecutor

import av

from benchmarks import still_footage
from benchmarks.measuring import CORES, Row, command, copies, in_turns

FILE_SECONDS = 60
CROSSINGS = [(30.5, 33.5)]


def decode(path):
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        return sum(1 for _ in container.decode(video=0))


def decode_all(folder):
    with ProcessPoolExecutor(CORES) as pool:
        return sum(pool.map(decode, sorted(folder.iterdir())))


def rows(folder, files=12 * CORES):
    for number, coding in enumerate(still_footage.CODINGS):
        (footage := folder / str(number)).mkdir(parents=True)
        copies(video := still_footage.write(footage / "a.mp4", coding, FILE_SECONDS, crossings=CROSSINGS), files)
        ours, plain = in_turns(
            lambda turn, footage=footage: command("run", footage, "--out", f"{footage}-{turn}", every=None),
            lambda turn, footage=footage: decode_all(footage),
        )
        title = f"`run` on still 1080p: {coding}, {8e-6 * video.stat().st_size / FILE_SECONDS:.1f} Mbit/s"
        yield Row(title, "times real time", files * FILE_SECONDS / ours, None, files * FILE_SECONDS / plain)
