"""Sample footage that the project draws itself: a quiet street at dusk, and the same street with a car on fire."""

from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

from framesift.arrays import Floats, Pixels

_WIDTH, _HEIGHT, _FPS = 480, 270, 15
_FIRE_X, _FIRE_Y = 250, 208
_HEAT = [0, 0.25, 0.5, 0.75, 1]
_FLAME_COLOURS = [(90, 200, 255, 255, 255), (10, 50, 130, 210, 250), (0, 0, 10, 60, 200)]  # red, green, blue by heat


def write_sample(folder: Path) -> list[Path]:
    """The fire burns from the 8th to the 16th second."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {folder / "quiet_street.mp4": (8, None), folder / "car_fire.mp4": (16, 8)}
    street, random = _street(), np.random.default_rng(0)
    noise = _turbulence(random)
    for path, (seconds, ignition) in files.items():
        if path.exists():
            continue
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", _FPS, {"crf": "22", "preset": "veryfast"})
            stream.width, stream.height = _WIDTH, _HEIGHT
            for time in np.arange(seconds * _FPS) / _FPS:
                picture = _with_traffic(street, time)
                if ignition is not None and time > ignition:
                    picture = _with_fire(picture, noise, time - ignition)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            container.mux(stream.encode(None))
    return list(files)


def _street() -> Image.Image:
    sky = np.linspace((25, 35, 65), (120, 115, 125), _HEIGHT)[:, None].repeat(_WIDTH, axis=1)
    picture = Image.fromarray(sky.astype(np.uint8))
    draw = ImageDraw.Draw(picture)
    for left, top, wall in ((0, 60, "#7a5c50"), (115, 85, "#9a9080"), (235, 45, "#6b7078"), (360, 75, "#8c6f58")):
        draw.rectangle((left, top, left + 112, 180), wall)
        for x in range(left + 12, left + 100, 25):
            for y in range(top + 12, 155, 28):
                draw.rectangle((x, y, x + 13, y + 16), "#e8d28a" if (x + y) % 3 == 0 else "#2c3440")
    draw.rectangle((0, 180, _WIDTH, 196), "#85827c")
    draw.rectangle((0, 196, _WIDTH, _HEIGHT), "#3d3f44")
    _car(draw, _FIRE_X - 48, _FIRE_Y + 6, "#a8adb4")
    return picture


def _car(draw: ImageDraw.ImageDraw, x: float, y: float, paint: str) -> None:
    draw.polygon([(x + 18, y - 18), (x + 30, y - 33), (x + 66, y - 33), (x + 80, y - 18)], paint)
    draw.polygon([(x + 24, y - 19), (x + 33, y - 30), (x + 63, y - 30), (x + 73, y - 19)], "#222b36")
    draw.rounded_rectangle((x, y - 19, x + 96, y), 6, paint)
    for wheel in (x + 20, x + 76):
        draw.circle((wheel, y), 9, "#111111")
        draw.circle((wheel, y), 4, "#999999")


def _with_traffic(street: Image.Image, time: float) -> Pixels:
    picture = street.copy()
    _car(ImageDraw.Draw(picture), 90 * time - 110, 258, "#2f5d8f")
    return np.asarray(picture.filter(ImageFilter.GaussianBlur(0.7)))


def _turbulence(random: np.random.Generator) -> Floats:
    """Noise at several scales that wraps around, so that it can rise for ever."""
    layers = [
        ndimage.gaussian_filter(random.normal(size=(512, _WIDTH)), (1.8 * scale, scale), mode="wrap")
        for scale in (1.5, 3, 6, 12)
    ]
    total: Floats = np.sum(
        [weight * layer / layer.std() for weight, layer in zip((0.2, 0.4, 0.6, 0.6), layers, strict=True)], axis=0
    )
    return total


def _with_fire(picture: Pixels, noise: Floats, age: float) -> Pixels:
    y, x = np.mgrid[:_HEIGHT, :_WIDTH]
    size, height = min(1, 0.2 + age / 1.2) * (1.6 + 0.35 * np.sin(3.7 * age)), _FIRE_Y - y
    fast, slow = (np.roll(noise, -int(age * speed), axis=0)[:_HEIGHT, :, None] for speed in (170, 50))
    plume = np.exp(-(((x - _FIRE_X - 0.25 * height) / (size * (45 + 0.6 * height.clip(0)))) ** 2)) * (height / 40).clip(
        0, 1
    )
    smoke = (size * plume[..., None] * (1.1 + 0.3 * slow[:, ::-1])).clip(0, 0.95)
    glow = size * np.exp(-(((x - _FIRE_X) / 130) ** 2) - (height / 70) ** 2)[..., None] * (110, 45, -10)
    scene = (picture * (1 - 0.4 * size) + glow) * (1 - smoke) + (38 + 14 * slow) * smoke
    shape = np.exp(-(((x - _FIRE_X) / (62 * size)) ** 2) - ((height - 22) / np.where(height > 22, 95 * size, 14)) ** 2)
    heat = (shape * (1.05 + 0.33 * fast[..., 0]) - 0.25).clip(0, 1)
    flames = np.stack([np.interp(heat, _HEAT, channel) for channel in _FLAME_COLOURS], axis=-1)
    cover = (5 * heat).clip(0, 1)[..., None]
    burning: Pixels = (scene * (1 - cover) + flames * cover).clip(0, 255).astype(np.uint8)
    return burning
