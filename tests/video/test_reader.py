import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from framesift.errors import VideoError
from framesift.video.decord_pixels import decord_frames
from framesift.video.reader import open_video
from tests.support import footage
from tests.support.footage import COLOUR, H264, OPEN_GOP, number_on, numbered, write

FAST_START = {"container_options": {"movflags": "faststart"}}
SLOWING = [*range(50), *range(50, 300, 5)]


def read(path):
    with path.open("rb") as file, open_video(file) as video:
        frames = list(video.frames())
        return video, [frame.rgb() for frame in frames], [frame.seconds for frame in frames]


def tagged(conversion, **tags):
    def setup(stream):
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        return conversion

    return setup


SOUND = {
    "bframes.mp4": {},
    "open_gop.mp4": {"options": OPEN_GOP},
    "variable_rate.mp4": {"ticks": SLOWING},
    "late_start.mkv": {"ticks": range(500, 600)},
    "fragmented.mp4": {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "camera.mov": {},
    "stream.ts": {},
    "stream.flv": {},
    "h264_bframes.avi": {},
    "raw.h264": {},
    "raw.hevc": {"codec": "libx265"},
    "ten_bit.mp4": {"codec": "libx265", "pix_fmt": "yuv420p10le"},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"cpu-used": "8"}},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "mpeg4_bframes.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "program.mpg": {"codec": "mpeg2video", "format": "dvd"},
    "windows.wmv": {"codec": "wmv2"},
    "interlaced.ts": {"options": H264 | {"flags": "+ildct+ilme"}},
    "odd_size.mp4": {"size": (161, 121), "pix_fmt": "yuv444p"},
    "bt709.mp4": {"setup": tagged({"dst_colorspace": "ITU709"}, colorspace=1)},
    "full_range.mp4": {"setup": tagged({"dst_color_range": "JPEG"}, color_range=2)},
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_files_give_the_right_frames_colour_and_times(tmp_path, name):
    video, pictures, seconds = read(write(tmp_path / name, **SOUND[name]))
    ticks = np.array(SOUND[name].get("ticks", range(100)))
    assert [number_on(picture) for picture in pictures] == list(range(100))
    assert pictures[7][-5, 5].tolist() == pytest.approx(COLOUR, abs=5)
    assert seconds == pytest.approx((ticks - ticks[0]) / 25, abs=1e-3)
    assert (video.damage, video.size) == (None, SOUND[name].get("size", (160, 120)))


def test_times_rise_and_stay_within_a_frame_where_many_frames_share_a_packets_timestamp(tmp_path):
    _, pictures, seconds = read(write(tmp_path / "packed.mpg", codec="mpeg2video"))
    assert [number_on(picture) for picture in pictures] == list(range(100))
    assert np.diff(seconds).min() > 0
    assert seconds == pytest.approx(np.arange(100) / 25, abs=0.041)


@pytest.mark.parametrize(("quarters", "mirrored"), [(1, False), (2, False), (3, False), (0, True)])
def test_a_turned_or_mirrored_video_is_upright(tmp_path, quarters, mirrored):
    stored = np.rot90(numbered(5), -quarters)[:, :: -1 if mirrored else 1]
    path = footage.encode(
        tmp_path / "phone.mp4",
        [stored],
        stored.shape[1::-1],
        setup=lambda stream: stream.set_display_rotation(90 * quarters, hflip=mirrored),
    )
    video, (picture,), _ = read(path)
    assert video.size == (160, 120)
    assert np.abs(picture.astype(int) - numbered(5)).mean() < 4


def test_wide_pixels_are_made_square(tmp_path):
    video, pictures, _ = read(write(tmp_path / "wide.mp4", 5, setup=tagged({}, sample_aspect_ratio=Fraction(2))))
    assert (video.size, pictures[3].shape, number_on(pictures[3])) == ((320, 120), (120, 320, 3), 3)


def test_an_edit_list_hides_the_frames_before_it(tmp_path):
    _, pictures, seconds = read(write(tmp_path / "trimmed.mp4", ticks=range(-10, 90)))
    assert ([number_on(picture) for picture in pictures], seconds[0]) == (list(range(10, 100)), 0)


def test_hdr_is_mapped_to_the_colour_that_it_encodes(tmp_path):
    bt709_to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    light = (bt709_to_bt2020 @ (np.array(COLOUR) / 255) ** 2.4 * 203 / 10_000) ** 0.1593017578125
    signal = ((0.8359375 + 18.8515625 * light) / (1 + 18.6875 * light)) ** 78.84375  # SMPTE ST 2084
    frame = av.VideoFrame.from_ndarray(np.full((120, 160, 3), 65535 * signal).astype(np.uint16), "rgb48le")
    frame = frame.reformat(format="yuv420p10le", dst_colorspace="BT2020", dst_color_range="MPEG")
    frame.color_trc, frame.color_primaries = 16, 9
    setup = tagged({}, color_trc=16, color_primaries=9, colorspace=9)
    _, (picture,), _ = read(
        footage.encode(tmp_path / "hdr.mp4", [frame], (160, 120), "libx265", pix_fmt="yuv420p10le", setup=setup)
    )
    assert picture[60, 80].tolist() == pytest.approx(COLOUR, abs=20)
    assert (255 * signal).tolist() != pytest.approx(COLOUR, abs=20)


def test_recordings_joined_end_to_end_keep_every_frame_and_rising_times(tmp_path):
    parts = write(tmp_path / "a.ts", 50), write(tmp_path / "b.ts", 50, first=50, size=(320, 240))
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    _, pictures, seconds = read(tmp_path / "both.ts")
    assert [number_on(picture) for picture in pictures] == list(range(100))
    assert seconds == pytest.approx(np.arange(100) / 25)


@pytest.mark.parametrize("options", [{}, {"codec": "mpeg2video", "options": {"g": "25", "sc_threshold": "1000000000"}}])
def test_a_stream_that_starts_between_keyframes_starts_at_the_next(tmp_path, options):
    path = write(tmp_path / "late.ts", **options)
    with av.open(str(path)) as container:
        tenth = [packet.pos for packet in container.demux()][10]
    path.write_bytes(path.read_bytes()[tenth:])
    assert [number_on(picture) for picture in read(path)[1]] == list(range(25, 100))


def test_metadata_that_is_not_utf8_does_no_harm(tmp_path):
    path = write(
        tmp_path / "latin.mkv",
        5,
        setup=lambda stream: stream.container.metadata.update(title="cafXX", creation_time="2026-03-04T05:06:07Z"),
    )
    path.write_bytes(path.read_bytes().replace(b"cafXX", b"caf\xe9\xff"))
    video, pictures, _ = read(path)
    assert len(pictures) == 5
    assert video.recorded_at.isoformat() == "2026-03-04T05:06:07+00:00"


@pytest.mark.parametrize("count", [40, 500])
def test_a_wrong_frame_count_in_the_header_is_ignored(tmp_path, count):
    path = write(tmp_path / "lying.avi", codec="mjpeg", pix_fmt="yuvj420p")
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"strh") + 40, count)
    path.write_bytes(data)
    video, pictures, _ = read(path)
    assert (len(pictures), video.damage) == (100, None)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", FAST_START), ("a.mkv", {}), ("a.flv", {}), ("a.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"})],
)
def test_a_file_that_is_cut_off_says_so_and_gives_what_comes_before(tmp_path, name, options):
    path = write(tmp_path / name, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    video, pictures, _ = read(path)
    assert "cut off" in video.damage
    assert [number_on(picture) for picture in pictures[:25]] == list(range(25))


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
def test_damage_in_the_middle_is_noted_and_read_past(tmp_path, name):
    data = bytearray(write(tmp_path / name).read_bytes())
    data[len(data) // 2 : len(data) // 2 + 600] = np.random.default_rng(0).bytes(600)
    (tmp_path / name).write_bytes(data)
    video, pictures, seconds = read(tmp_path / name)
    assert "damaged near" in video.damage
    assert number_on(pictures[-1]) == 99
    assert (np.diff(seconds) > 0).all()


def sound_only(path):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame) + stream.encode(None))


UNREADABLE = {
    "the file is empty": lambda path: path.write_bytes(b""),
    "no moov atom": lambda path: path.write_bytes(write(path).read_bytes()[:3000]),
    "no video stream": sound_only,
    "not a video": lambda path: path.write_text("<html>Access denied</html>"),
    "the limits are 8K": lambda path: path.write_bytes(b"YUV4MPEG2 W8192 H8192 F25:1 C420\nFRAME\n"),
    "a shape of 32 to 1": lambda path: write(path, 1, size=(4000, 16)),
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_an_unreadable_file_fails_with_its_cause(tmp_path, cause):
    UNREADABLE[cause](tmp_path / "bad.mp4")
    with pytest.raises(VideoError, match=cause):
        read(tmp_path / "bad.mp4")


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile secret.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nsecret.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_nothing_else(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "secret.ts")
    (tmp_path / "list.mp4").write_text(playlist)
    with pytest.raises(VideoError, match="playlists are never followed"):
        read(tmp_path / "list.mp4")


@pytest.mark.parametrize("name", ["open_gop.mp4", "stream.ts", "late_start.mkv", "h264_bframes.avi"])
def test_frames_near_a_time_carry_their_true_times(tmp_path, name):
    with write(tmp_path / name, **SOUND[name]).open("rb") as file, open_video(file) as video:
        frame = next(frame for frame in video.frames_near(2.4, video.stated_seconds) if frame.seconds > 2.39)
        assert number_on(frame.rgb()) == 60


def test_decord_gives_its_own_pixels_in_order(tmp_path):
    decord = pytest.importorskip("decord")
    path = write(tmp_path / "a.mp4", options=OPEN_GOP)
    with path.open("rb") as file, open_video(file) as video:
        pictures = [frame.rgb() for frame in decord_frames(video, file)]
    assert [number_on(picture) for picture in pictures] == list(range(100))
    np.testing.assert_array_equal(pictures[0], decord.VideoReader(str(path))[0].asnumpy())


@pytest.mark.parametrize(
    ("name", "options", "kind"), [("a.ts", {}, "MPEG-TS"), ("a.mp4", {"ticks": range(-10, 90)}, "edit list")]
)
def test_decord_refuses_what_it_would_misread(tmp_path, name, options, kind):
    pytest.importorskip("decord")
    with (
        write(tmp_path / name, **options).open("rb") as file,
        open_video(file) as video,
        pytest.raises(VideoError, match=kind),
    ):
        next(decord_frames(video, file))
