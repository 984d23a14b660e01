"""A fixed camera's footage: a still view with sensor noise and a running clock, which a figure sometimes crosses."""

import av
import cv2
import numpy as np

FPS = 25
CODINGS = {
    "H.264, variable rate": ("libx264", {"preset": "veryfast", "crf": "25", "mbtree": "0", "g": "50"}),
    "H.264, constant rate": (
        "libx264",
        {"preset": "veryfast", "x264-params": "keyint=50:bframes=0:nal-hrd=cbr:bitrate=2000:vbv-bufsize=2000:mbtree=0"},
    ),
    "HEVC, variable rate": ("libx265", {"preset": "ultrafast", "x265-params": "log-level=none:keyint=50:scenecut=0"}),
}


def pictures(seconds, size, crossings=(), smoke=0, noise=3, seed=0):
    """A figure a tenth of the picture's height is in view during each (start, end). Smoke grows by levels a second."""
    (width, height), random = size, np.random.default_rng(seed)
    view = cv2.resize(random.integers(90, 200, (18, 32), np.uint8), size, interpolation=cv2.INTER_CUBIC)
    for x, y in random.random((30, 2)) * size:
        cv2.rectangle(
            view, (int(x), int(y)), (int(x) + width // 15, int(y) + height // 12), int(random.integers(255)), 2
        )
    grain = random.integers(0, 2 * noise + 1, (2 * height, width), np.uint8)
    plume = cv2.GaussianBlur(
        cv2.circle(np.zeros(view.shape), (width // 4, height // 2), height // 6, 1, -1), (31, 31), 9
    )
    for number in range(round(seconds * FPS)):
        now, planes = number / FPS, np.full((height * 3 // 2, width), 128, np.uint8)
        planes[:height] = cv2.add(view, grain[(top := random.integers(height)) : top + height])
        if smoke:
            planes[:height] = cv2.add(planes[:height], (plume * smoke * now).clip(0, 255).astype(np.uint8))
        for start, _ in (each for each in crossings if each[0] <= now < each[1]):
            left = round(width * (0.3 + 0.1 * (now - start)))
            planes[height // 2 : height // 2 + height // 10, left : left + height // 27] = 50
        time = f"2026-03-01 08:{int(now) // 60:02}:{int(now) % 60:02}"
        cv2.putText(
            planes, time, (width // 50, height // 16), cv2.FONT_HERSHEY_SIMPLEX, height / 900, 235, height // 360
        )
        yield av.VideoFrame.from_ndarray(planes, "yuv420p")


def write(path, coding, seconds, size=(1920, 1080), **scene):
    codec, options = CODINGS[coding] if isinstance(coding, str) else coding
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, FPS, dict(options), width=size[0], height=size[1])
        for number, picture in enumerate(pictures(seconds, size, **scene)):
            picture.pts = number
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
    return path
