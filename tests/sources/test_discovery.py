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
        each.name: read(each) for each in Discovery(work / "listings", work / "unpacked").find(map(str, places))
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
for source in Discovery(work := locate(sys.argv[2]), work).find(sys.argv[1:2]):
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
