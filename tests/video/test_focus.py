"""Drawn scenes, in which the place that moves and its speed are known."""

import numpy as np
import pytest
from scipy import ndimage

from framesift.encoders.clip.motion import MotionSpec
from framesift.video.areas import WHOLE, Areas
from framesift.video.focus import focus_of
from framesift.video.reader import open_video
from framesift.video.sampling import Sampler, Sampling
from tests.support import footage

WIDTH, HEIGHT = 640, 360


def texture(height, width, seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(height, width)), 2)
    return (130 + 35 * noise / noise.std()).clip(40, 220).astype(np.uint8)[..., None].repeat(3, axis=2)


@pytest.fixture
def watch(tmp_path):
    """`draw` changes the picture for each time in seconds. The result is the focus of each half second."""

    def watch(draw, fps=25, areas=None, seconds=2):
        def pictures():
            for number in range(seconds * fps):
                draw(picture := texture(HEIGHT, WIDTH, 0), number / fps)
                yield picture

        path = footage.encode(tmp_path / "a.mp4", pictures(), (WIDTH, HEIGHT), fps=fps)
        sampler = Sampler(Sampling(5, MotionSpec().picks(5), fps=10))
        with path.open("rb") as file, open_video(file) as video:
            snippets = [each for frame in video.frames() for each in sampler.add(frame)]
            return [focus_of(each, areas or Areas()) for each in [*snippets, *sampler.close(seconds)]]

    return watch


def figure(picture, x, y, side=36):
    picture[y : y + side, round(x) : round(x) + side] = texture(side, side, 1) // 2


def holds(box, x, y):
    return box.left < x / WIDTH < box.right and box.top < y / HEIGHT < box.bottom


@pytest.mark.parametrize(("side", "least", "most"), [(36, 0.15, 0.3), (160, 0.45, 0.8)])
def test_the_box_is_a_square_that_fits_what_moves(watch, side, least, most):
    for number, focus in enumerate(watch(lambda picture, time: figure(picture, 300 + 50 * time, 150, side))):
        assert holds(focus.box, 310 + 25 * number + side / 2, 150 + side / 2)
        assert least <= focus.box.bottom - focus.box.top <= most
        assert abs(focus.pixels.shape[0] - focus.pixels.shape[1]) <= 1


def test_a_still_scene_is_shown_whole_without_its_borders_also_when_the_light_changes(watch):
    def draw(picture, time):
        picture += np.uint8(15 * time)
        picture[:, :80] = picture[:, -80:] = 0

    for focus in watch(draw):
        assert (focus.box, focus.abruptness, focus.pixels.shape) == (WHOLE, 0, (HEIGHT, WIDTH - 160, 3))


def test_something_that_moves_in_a_dark_side_of_the_picture_is_not_taken_for_a_border(watch):
    def draw(picture, time):
        picture[:, :200] = 5
        figure(picture, 40 + 50 * time, 150)

    assert holds(watch(draw)[0].box, 68, 168)


@pytest.mark.parametrize("fps", [5, 12, 25, 60])
def test_a_sudden_stop_is_abrupt_and_a_steady_pace_is_not_at_any_frame_rate(watch, fps):
    found = watch(lambda picture, time: figure(picture, 200 + 60 * min(time, 1.2), 150, 60), fps)
    assert max(each.abruptness for each in found[:2]) < 0.4
    assert found[2].abruptness > 0.7


def test_at_one_frame_a_second_the_place_is_found_and_its_abruptness_is_unknown(watch):
    last = watch(lambda picture, time: figure(picture, 300 + 10 * time, 150), fps=1)[-1]
    assert (holds(last.box, 325, 168), last.box != WHOLE, np.isnan(last.abruptness)) == (True, True, True)


@pytest.mark.parametrize("areas", [Areas.of([], [[0, 0, 0.5, 1]]), Areas.of([[0.5, 0, 1, 1]], [])])
def test_an_area_that_does_not_count_neither_draws_the_eye_nor_is_shown(watch, areas):
    def draw(picture, time):
        figure(picture, 100 + 50 * time, 100, 120)
        picture[100:220, 100:320, 0] = 255
        figure(picture, 330 + 20 * time, 150)

    assert watch(draw)[0].box.left < 0.3
    found = watch(draw, areas=areas)
    assert all(holds(each.box, 362, 168) for each in found)
    assert all(each.pixels[..., 0].max() < 250 for each in found)
    assert found[3].pixels.shape == pytest.approx(
        (HEIGHT, WIDTH / 2, 3), abs=2
    )  # Every two seconds it sees all that counts.
