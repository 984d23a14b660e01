"""Feeds damaged files to the parsers, in a process with little memory. Any error but our own ends it."""

import io
import random
import resource
import sys
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path

import py7zr

from framesift.cameras.paths import camera_in, moment_in
from framesift.errors import FramesiftError
from framesift.files import locate
from framesift.job import Job
from framesift.labels.folders import load_annotations, load_labels
from framesift.labels.settings import EvaluationSettings
from framesift.sources.content import Content
from framesift.sources.discovery import Discovery

MEMBERS = {"a.mp4": b"video" * 50, "b/c.data": b"\0\0\0\x18ftyp", **{f"f/{n}.jpg": b"\xff\xd8\xff" for n in range(10)}}
PATHS = [
    "gate/2026-03-01/081500.mp4",
    "2026-03-01/08/gate/15.00.mp4",
    "ch03_20260301081500+01:00.mp4",
    "1772352900.5.ts",
]
TEXTS = [
    b"video;start_seconds;end_seconds;class\na.mp4;0:01.5;1.00E+02;Fire\n",
    b"a.mp4 90 Fire 10 20 -1 -1\n",
    b"a,1\nb,ok",
]
JOB = b"trace: {k: 5}\nsweep:\n  trace.k: [1, 2]\ncameras:\n  gate: {ignore: [[0, 0, 1, 0.1]]}\n"


def archives():
    with zipfile.ZipFile(zipped := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in MEMBERS.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    with tarfile.open(fileobj=(tarred := io.BytesIO()), mode="w:xz") as archive:
        for name, data in MEMBERS.items():
            (info := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(info, io.BytesIO(data))
    with py7zr.SevenZipFile(seven := io.BytesIO(), "w") as archive:
        for name, data in MEMBERS.items():
            archive.writestr(data, name)
    return {"zip": zipped.getvalue(), "tar.xz": tarred.getvalue(), "7z": seven.getvalue(), "zip.001": zipped.getvalue()}


def damaged(data, dice, alphabet):
    data = bytearray(data)
    for _ in range(dice.randint(1, 4)):
        at, length = dice.randrange(len(data) + 1), dice.choice([1, 1, 2, 4, 9])
        data[at : at + dice.choice([length, length, 0, 5])] = dice.choices(alphabet, k=length)
    return bytes(data)


def main(folder, rounds):
    dice, work, packed = random.Random(0), locate(folder / "work"), archives()
    for number in range(rounds):
        for suffix, data in packed.items():
            (file := folder / f"{number}.{suffix}").write_bytes(damaged(data, dice, [0, 255, *range(0, 256, 17)]))
            for source in Discovery(work / "listings", work / "unpacked").footage([str(file)]).videos:
                with suppress(FramesiftError):
                    Content(source, work / "unpacked").crc32()
            file.unlink()
        for path in PATHS * 5:
            moment_in(text := damaged(path.encode(), dice, b"0123456789-_./:+ TZ#").decode())
            camera_in(text)
        for text in [*TEXTS, JOB]:
            (file := folder / "typed.csv").write_bytes(damaged(text, dice, b'019-.,;:eE"\n\t\0\xe9 a{}[]&*'))
            for read in (
                [Job.load] if text is JOB else [load_labels, lambda x: load_annotations(x, EvaluationSettings())]
            ):
                with suppress(FramesiftError):
                    read(str(file))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    main(Path(sys.argv[1]), int(sys.argv[2]))
