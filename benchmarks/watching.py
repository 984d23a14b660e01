"""What `watch` costs, and how soon it tells. It needs `mediamtx`, which shares the cores, as the publishers do.

INCIDENT is a short video that shows one from its first frame.
"""

import argparse
import itertools
import shutil
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from benchmarks import still_footage
from benchmarks.measuring import FPS, film, print_headings, print_row
from tests.support import footage, processes
from tests.support.streams import CAMERA, RtspServer

SIZE = (1280, 720)
SEGMENT_SECONDS = 20


@contextmanager
def watching(*arguments):
    """The process, and a function that gives when each line with some words came."""
    with processes.started("watch", *arguments, "--json") as job:
        lines = []
        threading.Thread(target=lambda: lines.extend((time.time(), line) for line in job.stdout), daemon=True).start()
        processes.wait_for(lambda: any("Watching" in line for _, line in lines))
        yield job, lambda words: [moment for moment, line in lines if words in line]


def usage(job, seconds):
    """Its share of one core over that time, children included, and its gigabytes at the end."""

    def spent():
        return sum(sum(each.cpu_times()[:4]) for each in [job, *job.children(recursive=True)])

    before = spent()
    time.sleep(seconds)
    memory = sum(each.memory_full_info().pss for each in [job, *job.children(recursive=True)])
    return (spent() - before) / seconds, memory / 1e9


def folder_rows(folder, incident):
    for number in range(20_000):
        (hour := folder / f"cctv/{number // 60}").mkdir(parents=True, exist_ok=True)
        (hour / f"{number}.txt").touch()
    with watching(folder / "cctv", "--out", folder / "out") as (job, said):
        processes.wait_for(lambda: said("Passed over"))
        time.sleep(3)
        yield "Idle, on a folder of 20,000 files", f"{usage(job, 30)[0]:.1%} of a core"
        shutil.copy(incident, folder / "cctv/7")
        copied = time.time()
        delay = processes.wait_for(lambda: said("provisional"))[0] - copied
        yield "From a short file's last byte to its incident, with 2 s to settle", f"{delay:.1f} s"


def stream_rows(folder, incident, server):
    pictures, began = footage.decoded(incident), {}
    calm, event = (
        footage.encode(folder / f"{name}.mp4", frames, pictures[0].shape[1::-1], options=CAMERA)
        for name, frames in {"calm": [np.full_like(pictures[0], 90)] * 50, "event": pictures}.items()
    )
    with watching(f"gate={server.url()}", "--out", folder / "out") as (_, said):
        with server.running(), server.publishing(itertools.repeat(calm)):
            time.sleep(5)
        files = itertools.chain([calm] * 3, [event], itertools.repeat(calm))
        with server.running(), server.publishing(files, began=lambda file: began.setdefault(file, time.time())):
            delay = processes.wait_for(lambda: said('"provisional": true'), 30)[0] - began[event]
    yield "From an incident's start on RTSP to its line, after a restart of the server", f"{delay:.1f} s"


def camera_rows(folder, kind, count, server):
    seconds = 4 * SEGMENT_SECONDS
    if kind == "busy":  # Each has pictures of its own, or the network's memory would answer for it.
        files = [film(folder / f"{n}.mp4", seconds * FPS, SIZE, seed=n) for n in range(count)]
    else:
        folder.mkdir()
        files = [still_footage.write(folder / "a.mp4", "H.264, constant rate", seconds, SIZE)]
    urls = [f"cam{n}={server.url(str(n % len(files)))}" for n in range(count)]
    with server.running(), ExitStack() as stack:
        job, said = stack.enter_context(
            watching(*urls, "--out", folder / "out", f"--set=watch.segment_seconds={SEGMENT_SECONDS}")
        )
        for number, file in enumerate(files):
            stack.enter_context(server.publishing([file], str(number)))
        usage(job, 1.5 * SEGMENT_SECONDS)
        (first, early), (second, late) = (usage(job, SEGMENT_SECONDS) for _ in range(2))
        outcome = "fell behind" if said("ehind") else "kept up"
        facts = f"{outcome}; {(first + second) / 2:.2f} cores; {early:.2f} and then {late:.2f} GB"
    yield f"{count} {kind} 720p cameras", facts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("incident", type=Path)
    parser.add_argument("--still", type=int, nargs="*", default=[12])
    parser.add_argument("--busy", type=int, nargs="*", default=[4])
    chosen = parser.parse_args()
    print_headings("`watch`", "Measured")
    with tempfile.TemporaryDirectory() as temporary:
        server = RtspServer(shutil.which("mediamtx"), folder := Path(temporary))
        counts = [(kind, count) for kind in ("still", "busy") for count in getattr(chosen, kind)]
        for row in itertools.chain(
            folder_rows(folder / "folder", chosen.incident),
            stream_rows(folder / "stream", chosen.incident, server),
            *(camera_rows(folder / f"{kind}{count}", kind, count, server) for kind, count in counts),
        ):
            print_row(*row)


if __name__ == "__main__":
    main()
