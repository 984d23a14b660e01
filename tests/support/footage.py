"""Videos whose frames show their own number: ten bars across the top, over one flat colour."""

from fractions import Fraction

import av
import numpy as np

COLOUR = (200, 40, 60)
BITS = 10
# With AVX-512, x264's macroblock tree reads uninitialised memory, so the same pictures would give different files.
H264 = {"crf": "16", "preset": "veryfast", "mbtree": "0", "x264-params": "keyint=25:scenecut=0:bframes=3:b-adapt=0"}
OPEN_GOP = H264 | {"x264-params": "keyint=24:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}
H265 = {"x265-params": "log-level=none:keyint=25:crf=16:pools=none", "preset": "ultrafast"}


def numbered(number, width=160, height=120):
    picture = np.empty((height, width, 3), np.uint8)
    picture[: height // 2] = 255 * (number >> (np.arange(width) * BITS // width) & 1)[:, None]
    picture[height // 2 :] = COLOUR
    return picture


def number_on(picture):
    height, width, _ = picture.shape
    bars = picture[height // 4, ((np.arange(BITS) + 0.5) * width / BITS).astype(int), 1] > 127
    return int(bars @ (1 << np.arange(BITS)))


def write(path, frames=100, first=0, size=(160, 120), **options):
    return encode(path, (numbered(number, *size) for number in range(first, first + frames)), size, **options)


def encode(
    path, pictures, size, codec="libx264", options=None, pix_fmt="yuv420p", ticks=None, setup=None, fps=25, **muxing
):
    """25 frames a second, unless `ticks` gives each frame's time in 25ths. `setup` adjusts the stream."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w+b") as file, av.open(file, "w", **muxing) as container:
        stream = container.add_stream(codec, fps, dict(options or {"libx264": H264, "libx265": H265}.get(codec, {})))
        stream.width, stream.height, stream.pix_fmt = *size, pix_fmt
        stream.codec_context.bit_rate = 0 if codec.startswith("libx") else 2_000_000
        conversion = (setup and setup(stream)) or {}
        for number, picture in enumerate(pictures):
            frame = picture
            if not isinstance(frame, av.VideoFrame):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
                frame = frame.reformat(format=pix_fmt, **conversion)
            frame.pts, frame.time_base = ticks[number] if ticks else number, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def noisy(path, frames, size=(160, 120), seed=0, **options):
    """Smooth random pictures that change from frame to frame, so that any wrong frame changes the features."""
    random = np.random.default_rng(seed)
    pictures = (
        np.kron(
            random.integers(256, size=(6, 8, 3), dtype=np.uint8), np.ones((size[1] // 6, size[0] // 8, 1), np.uint8)
        )
        for _ in range(frames)
    )
    return encode(path, pictures, size, **options)


def decoded(path):
    """Plain PyAV, as an oracle."""
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
