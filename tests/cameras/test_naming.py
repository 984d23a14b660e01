import pytest

from framesift.cameras.naming import assign_cameras
from framesift.cameras.settings import CameraSettings
from framesift.errors import UsageError
from framesift.job import Job


def cameras(*videos, **settings):
    found = assign_cameras({x: f"/mnt/disk/{x}" for x in videos}, {k: CameraSettings(**v) for k, v in settings.items()})
    return list(found.values())


def test_a_camera_is_a_folder_whichever_parent_was_named():
    assert cameras("cctv/gate/2026-03-01/a.mp4", "gate/b.mp4", "cctv/c.mp4", "d.mp4") == [
        "gate",
        "gate",
        "cctv",
        "disk",
    ]


def test_namesakes_in_two_sources_stay_apart():
    assert cameras("north/cam1/a.mp4", "south/cam1/a.mp4", "south/cam2/a.mp4") == ["north/cam1", "south/cam1", "cam2"]


def test_settings_override_the_guess():
    videos = ("cctv/a/ch1_x.mp4", "cctv/a/ch2_x.mp4", "cctv/old/b/x.mp4")
    assert cameras(*videos, door={"paths": ["ch1_*", "old"]}) == ["door", "a", "door"]


@pytest.mark.parametrize("area", [[0.5, 0, 0.2, 1], [0, 0, 640, 480], [0, 0, 1]])
def test_an_impossible_area_is_refused(area):
    with pytest.raises(UsageError, match=r"cameras\.gate\.ignore"):
        Job.load(None, {"cameras.gate.ignore": [area]})
