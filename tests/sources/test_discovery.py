import io
import os
import resource
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib

import inflate64
import numpy as np
import py7zr
import pytest

from framesift.errors import UsageError, VideoError
from framesift.files import locate
from framesift.sources.discovery import Discovery
from framesift.sources.reading import open_source, unpack_containers

ODD_NAMES = [
    "v=a__#1_label_A.mp4",
    "50%25 [1].mp4",
    "v1.mp4",
    "v[1].mp4",
    "*?.mp4",
    "a::b.mp4",
    "Caméra 2.MP4",
    "x" * 246 + ".mp4",
]


@pytest.fixture
def contents(tmp_path):
    """Each found file's bytes, or why there are none, by its name."""
    work = locate(tmp_path / "work")

    def read(source):
        try:
            unpack_containers(source, work / "unpacked")
            with open_source(source, work / "unpacked") as window:
                data = window.buffered().read()
                window.verify()
                return data
        except VideoError as error:
            return str(error)

    return lambda *places: {
        each.name: read(each)
        for each in Discovery(work / "listings", work / "unpacked").footage(map(str, places)).videos
    }


def zipped(members, method=zipfile.ZIP_STORED, zip64=False):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            with archive.open(name, "w", force_zip64=zip64) as member:
                member.write(data)
    return file.getvalue()


def tarred(members, mode="w"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
        for name, data in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def with_header(data, method, crc, size):
    """A stored zip of one member, relabelled as holding compressed bytes."""
    archive = bytearray(zipped({"a.mp4": data}))
    for start in (8, archive.rindex(b"PK\1\2") + 10):
        struct.pack_into("<H", archive, start, method)
        struct.pack_into("<III", archive, start + 6, crc, len(data), size)
    return archive


def put(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def test_a_folder_gives_its_videos_once_and_passes_over_strays_and_loops(tmp_path, contents):
    strays = dict.fromkeys([".DS_Store", "notes.txt", "cam1/._1.mp4", "__MACOSX/1.mp4"], b"")
    folder = put(
        tmp_path / "cctv", {"cam1/1.mp4": b"1", "cam2/1.MKV": b"2", os.fsdecode(b"caf\xe9.mp4"): b"3"} | strays
    )
    (folder / "cam1/up").symlink_to(folder)
    (folder / "alias").symlink_to(folder / "cam2")
    (folder / "loop.mp4").symlink_to(folder / "loop.mp4")
    os.mkfifo(folder / "pipe.mp4")
    assert contents(folder, folder / "cam1") == {
        "cctv/cam1/1.mp4": b"1",
        "cctv/cam2/1.MKV": b"2",
        "cctv/caf\\xe9.mp4": b"3",
        "cctv/loop.mp4": "unreachable: cannot open it: Too many levels of symbolic links",
    }


def test_odd_names_work_on_disk(tmp_path, contents):
    folder = put(tmp_path / "in", {name: name.encode() for name in ODD_NAMES})
    assert contents(folder) == {f"in/{name}": name.encode() for name in ODD_NAMES}
    assert contents(*(folder / name for name in ODD_NAMES)) == {name: name.encode() for name in ODD_NAMES}


def test_odd_names_work_on_s3(s3, bucket, contents):
    for name in ODD_NAMES:
        s3.pipe_file(f"{bucket}/in/{name}", name.encode())
    s3.pipe_file(f"{bucket}/inner/other.mp4", b"")
    assert contents(f"{bucket}/in/") == {f"in/{name}": name.encode() for name in ODD_NAMES}
    assert contents(*(f"{bucket}/in/{name}" for name in ODD_NAMES)) == {name: name.encode() for name in ODD_NAMES}
    locate(f"{bucket}/in/v[1].mp4").remove()
    assert {f"in/{name}" for name in ODD_NAMES} - contents(f"{bucket}/in").keys() == {"in/v[1].mp4"}


MEMBERS = {"Abuse/a.mp4": b"a" * 100_000, "b#1.AVI": bytes(range(256)) * 9}
ARCHIVES = {
    "stored.zip": zipped(MEMBERS),
    "deflated.ZIP": zipped(MEMBERS, zipfile.ZIP_DEFLATED),
    "bzip2.zip": zipped(MEMBERS, zipfile.ZIP_BZIP2),
    "lzma.zip": zipped(MEMBERS, zipfile.ZIP_LZMA),
    "zip64.zip": zipped(MEMBERS, zip64=True),
    "plain.tar": tarred(MEMBERS),
    **{f"packed.tar.{kind}": tarred(MEMBERS, f"w:{kind}") for kind in ("gz", "bz2", "xz")},
}


@pytest.mark.parametrize("outer", [None, "stored.zip", "deflated.zip", "outer.tgz"])
def test_archives_give_their_members_also_from_inside_others(tmp_path, contents, outer):
    wrapped = {
        None: ARCHIVES,
        "stored.zip": {outer: zipped(ARCHIVES)},
        "deflated.zip": {outer: zipped(ARCHIVES, zipfile.ZIP_DEFLATED)},
        "outer.tgz": {outer: tarred(ARCHIVES, "w:gz")},
    }[outer]
    prefix = f"in/{outer}" if outer else "in"
    expected = {f"{prefix}/{archive}/{name}": data for archive in ARCHIVES for name, data in MEMBERS.items()}
    assert contents(put(tmp_path / "in", wrapped)) == expected


def test_deflate64(tmp_path, contents):
    data, deflater = bytes(range(256)) * 4000, inflate64.Deflater()
    put(
        tmp_path,
        {"windows.zip": with_header(deflater.deflate(data) + deflater.flush(), 9, zlib.crc32(data), len(data))},
    )
    assert contents(tmp_path / "windows.zip") == {"windows.zip/a.mp4": data}


def test_a_compressed_tar_is_fetched_once_for_all_its_members(s3, bucket, relay, contents):
    members = {f"{number}.mp4": os.urandom(100_000) for number in range(20)}
    s3.pipe_file(f"{bucket}/a.tar.gz", packed := tarred(members, "w:gz"))
    before = relay.fetched
    assert len(contents(f"{bucket}/a.tar.gz")) == len(contents(f"{bucket}/a.tar.gz")) == 20
    assert relay.fetched - before < 1.1 * len(packed)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_corrupt_member_costs_only_itself(tmp_path, contents, method):
    members = {name: os.urandom(5000) for name in ("1.mp4", "2.mp4", "3.mp4")}
    archive = bytearray(zipped(members, method))
    archive[7000:7010] = bytes(10)
    found = contents(put(tmp_path, {"a.zip": archive}) / "a.zip")
    assert "download the archive again" in found.pop("a.zip/2.mp4")
    assert found == {f"a.zip/{name}": members[name] for name in ("1.mp4", "3.mp4")}


@pytest.mark.parametrize("name", ["stored.zip", "plain.tar", "packed.tar.gz"])
def test_an_archive_that_is_cut_off_is_named(tmp_path, contents, name):
    found = contents(put(tmp_path, {name: ARCHIVES[name][: len(ARCHIVES[name]) // 2]}) / name)
    assert "cut off" in found[name] or "cannot be decompressed" in found[name]


def test_names_in_an_archive_lose_nothing_and_write_nowhere(tmp_path, contents):
    members = [("a.mp4", b"1"), ("a.mp4", b"22"), ("a.mp4", b"1"), ("../../up.mp4", b"3"), ("/root.mp4", b"4")]
    found = contents(put(tmp_path / "deep/in", {"a.tgz": tarred(members, "w:gz")}) / "a.tgz")
    assert found == {"a.tgz/a.mp4": b"1", "a.tgz/a (2).mp4": b"22", "a.tgz/up.mp4": b"3", "a.tgz/root.mp4": b"4"}
    assert not list(tmp_path.rglob("*.mp4"))


def test_list_files_and_named_sources(tmp_path, contents):
    put(tmp_path, {"cam1/1.mp4": b"1", "cam2/1.mp4": b"2", "far/3.mp4": b"3"})
    (tmp_path / "list.txt").write_text(
        f'\ufeff# tonight\r\ncam1/1.mp4\r\n\r\ncam2\\1.mp4\r\n"{tmp_path}/far/3.mp4"\r\n'
    )
    assert contents(tmp_path / "list.txt") == {"cam1/1.mp4": b"1", "cam2/1.mp4": b"2", "3.mp4": b"3"}
    assert contents(f"north={tmp_path}/cam1") == {"north/1.mp4": b"1"}


def test_a_missing_source_is_an_error(tmp_path, contents):
    with pytest.raises(UsageError, match="nowhere: no such file or folder"):
        contents(tmp_path / "nowhere")


def nested(levels):
    return zipped({"in.zip": nested(levels - 1)} if levels else {"a.mp4": b"a"})


def gzip_bomb():
    return tarred({}, "w:gz") + zlib.compress(bytes(64 << 20), wbits=31) * 160


BOMBS = {
    "deep.zip": (lambda: nested(6), "may nest 5 deep"),
    "huge.zip": (lambda: with_header(zlib.compress(bytes(1000), wbits=-15), 8, 0, 4_000_000_000), "expands to over"),
    "lying.zip": (lambda: with_header(zlib.compress(bytes(200 << 20), wbits=-15), 8, 0, 1000), "checksum"),
    "huge.tar.gz": (gzip_bomb, "expands to over"),
}
READ_ALL = """
import sys
from framesift.sources.discovery import Discovery
from framesift.sources.reading import open_source
from framesift.files import locate
for source in Discovery(work := locate(sys.argv[2]), work).footage(sys.argv[1:2]).videos:
    with open_source(source, work):
        pass
"""


@pytest.mark.parametrize("name", BOMBS)
def test_input_past_a_limit_is_refused_under_caps_on_memory_time_and_disk(tmp_path, name):
    def cap():
        for kind, most in {
            resource.RLIMIT_DATA: 400 << 20,
            resource.RLIMIT_CPU: 20,
            resource.RLIMIT_FSIZE: 1100 << 20,
        }.items():
            resource.setrlimit(kind, (most, most))

    make, refusal = BOMBS[name]
    command = [sys.executable, "-c", READ_ALL, put(tmp_path, {name: make()}) / name, tmp_path / "work"]
    last_line = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap).stderr.splitlines()[-1]
    assert "VideoError" in last_line
    assert refusal in last_line
    assert sum(path.stat().st_size for path in (tmp_path / "work").iterdir()) < 10_000


def cut_up(archive, size=3000):
    data = archive.read_bytes()
    for number, start in enumerate(range(0, len(data), size), 1):
        archive.with_name(f"{archive.name}.{number:03}").write_bytes(data[start : start + size])
    archive.unlink()


@pytest.fixture
def packed(tmp_path, program):
    """The same three files in each kind of archive that comes in parts, or as 7z."""
    random, folder = np.random.default_rng(0), tmp_path / "in"
    files = {"a.mp4": random.bytes(70_000), "b.mp4": b"", "c.data": b"\0\0\0\x18ftypisom" + random.bytes(90_000)}
    folder.mkdir()
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    for name in ("whole.7z", "cut.7z"):
        with py7zr.SevenZipFile(folder / name, "w") as archive:
            for each in files:
                archive.write(tmp_path / each, each)
    for name, options in {"cut": [], "spanned": ["-s", "64k"], "large": ["-s", "64k", "-fz"]}.items():
        subprocess.run([program("zip"), "-q", *options, folder / f"{name}.zip", *files], cwd=tmp_path, check=True)
    for name in ("cut.7z", "cut.zip"):
        cut_up(folder / name, 50_000)
    return folder, files


def test_7z_and_archives_in_parts_are_read(packed, contents):
    folder, files = packed
    names = ("whole.7z", "cut.7z", "cut.zip", "spanned.zip", "large.zip")
    assert contents(folder) == {f"in/{name}/{file}": data for name in names for file, data in files.items()}
    for part, name in {"cut.7z.001": "cut.7z", "spanned.zip": "spanned.zip", "spanned.z01": "spanned.zip"}.items():
        assert contents(folder / part) == {f"{name}/{file}": data for file, data in files.items()}


@pytest.mark.parametrize(
    "part", ["cut.7z.001", "cut.zip.002", "cut.zip.004", "cut.7z.004", "spanned.z01", "spanned.z02", "spanned.zip"]
)
def test_a_missing_part_is_named(packed, contents, part):
    (packed[0] / part).unlink()
    (problem,) = [each for each in contents(packed[0]).values() if isinstance(each, str)]
    assert f"{part} is missing" in problem


def test_an_archive_that_cannot_be_read_is_a_failure(tmp_path, contents):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.rar").write_bytes(b"Rar!\x1a\x07\x01\x00")
    with py7zr.SevenZipFile(tmp_path / "in/b.7z", "w", password="secret") as archive:
        archive.writestr(b"footage", "a.mp4")
    found = contents(tmp_path / "in")
    assert "cannot be read; unpack it" in found["in/a.rar"]
    assert "encrypted" in found["in/b.7z"]


def test_whole_paths_to_files_of_one_name_do_not_clash(tmp_path, contents):
    for camera in ("cam1", "cam2"):
        (tmp_path / camera).mkdir()
        (tmp_path / camera / "0001.mp4").write_bytes(camera.encode())
    (tmp_path / "list.txt").write_text(f"{tmp_path}/cam1/0001.mp4\n{tmp_path}/cam2/0001.mp4\n")
    assert contents(tmp_path / "list.txt") == {"cam1/0001.mp4": b"cam1", "cam2/0001.mp4": b"cam2"}
