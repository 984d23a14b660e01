"""Paths as recorders write them. The expected times are in UTC, and the site is in Berlin, an hour ahead in March."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from framesift.cameras.naming import assign_cameras
from framesift.cameras.times import Recording, start_times

BERLIN = ZoneInfo("Europe/Berlin")
LOCAL, AS_UTC = "2026-03-01 07:15:00", "2026-03-01 08:15:00"


def utc(text):
    return text and datetime.fromisoformat(text).replace(tzinfo=UTC)


def start(path, container=None):
    return start_times([Recording(path, f"/mnt/{path}", 60, utc(container))], BERLIN)[path]


@pytest.mark.parametrize(
    ("path", "camera", "expected"),
    [
        ("gate/2026-03-01/081500.mp4", "gate", LOCAL),
        ("gate/2026/03/01/08-15-00.mkv", "gate", LOCAL),
        ("gate/20260301/08/1500.mp4", "gate", LOCAL),
        ("2026-03-01/gate/08.15.00.mp4", "gate", LOCAL),
        ("2026-03-01/03/081500.mp4", "03", LOCAL),
        ("2026-03-01/08/gate/15.00.mp4", "gate", AS_UTC),  # Frigate
        ("recordings/2026-03-01/08/2/15.00.mp4", "2", AS_UTC),
        ("clips/gate-1772352900.000000-x7k2pq.mp4", "gate", AS_UTC),
        ("ch03_20260301081500.mp4", "ch03", LOCAL),  # Hikvision
        ("192.168.1.64_01_20260301081500250.mp4", "192.168.1.64_01", f"{LOCAL}.250"),
        ("Gate_NVR_20260301081500_20260301083000_117.mp4", "Gate_NVR", LOCAL),
        ("2026-03-01/001/dav/08/08.15.00-08.30.00[M][0@0][0].dav", "001", LOCAL),  # Dahua
        ("NVR_ch1_main_20260301081500_20260301083000.dav", "NVR_ch1_main", LOCAL),
        ("2026/03/01/Porch_00_20260301081500.mp4", "Porch_00", LOCAL),  # Reolink
        ("porch/Mp4Record/2026-03-01/RecM02_20260301_081500_081600_6D28808_1A468F9.mp4", "porch", LOCAL),
        ("porch/RecM02_DST20261025_021500_021600_6D28808_1A468F9.mp4", "porch", "2026-10-25 00:15:00"),
        ("porch/RecM02_20261025_021500_021600_6D28808_1A468F9.mp4", "porch", "2026-10-25 01:15:00"),
        ("events/7/26/03/01/08/15/00/4711-video.mp4", "7", LOCAL),  # ZoneMinder
        ("events/7/2026-03-01/104711/104711-video.mp4", "7", None),
        ("New/Drive.20260301_081500.mp4", "Drive", LOCAL),  # Blue Iris
        ("Stored/Drive/Drive.20260301_081500Z.mp4", "Drive", AS_UTC),
        ("gate/1772352900.mp4", "gate", AS_UTC),
        ("gate/1772352900500.ts", "gate", f"{AS_UTC}.500"),
        ("gate/VID_20260301_081500.mp4", "gate", LOCAL),
        ("gate/2026-03-01T08:15:00-05:00.mp4", "gate", "2026-03-01 13:15:00"),
        ("gate/2026-03-01_08-15-00_08-30-00.264", "gate", LOCAL),
        ("gate/20260301-081500-083000.mp4", "gate", LOCAL),
        ("Door 3-21-2026, 8.15.00 PM.mp4", "Door", "2026-03-21 19:15:00"),
        ("gate/21.03.2026/081500.mp4", "gate", "2026-03-21 07:15:00"),
        ("gate/01-03-2026/081500.mp4", "gate", None),
        ("gate/2026-02-30/081500.mp4", "gate", None),
        ("gate/2026-03-01/0001.mp4", "gate", None),
        ("gate/081500.mp4", "gate", None),
        ("Arson/Arson011_x264.mp4", "Arson", None),
        ("films/A.Beautiful.Mind.2001__#01-14-30_01-16-59_label_A.mp4", "films", None),
    ],
)
def test_a_path_gives_its_camera_and_time(path, camera, expected):
    video = f"cctv/{path}"
    assert (assign_cameras({video: f"/mnt/{video}"}, {})[video], start(video)) == (camera, utc(expected))


@pytest.mark.parametrize(
    ("path", "container", "expected"),
    [
        ("gate/2026-03-01/081500.mp4", "2026-05-05 12:00", LOCAL),
        ("gate/a.mp4", "2026-05-05 12:00", "2026-05-05 12:00"),
        ("gate/2026-03-01/a.mp4", "2026-03-01 12:00", "2026-03-01 12:00"),
        ("gate/2026-03-01/a.mp4", "2026-05-05 12:00", None),
        ("gate/01-03-2026/081500.mp4", "2026-05-05 12:00", None),
        ("gate/2026-10-25/021500.mp4", None, None),
        ("gate/2026-10-25/021500.mp4", "2026-10-25 01:15:02", "2026-10-25 01:15"),
    ],
)
def test_the_path_wins_over_the_container(path, container, expected):
    assert start(path, container) == utc(expected)


def test_files_in_the_repeated_hour_follow_their_neighbours():
    """Files of 25 minutes, so that the two passes through the hour have different names."""
    true = [utc("2026-10-24 23:40") + timedelta(minutes=25 * number) for number in range(8)]
    names = [f"gate/{each.astimezone(BERLIN):%Y-%m-%d/%H%M%S}.mp4" for each in true]
    found = start_times([Recording(name, name, 1500, None) for name in sorted(names)], BERLIN)
    assert [found[name] for name in names] == true


def test_a_source_below_the_date_still_has_its_camera_and_time():
    video, uri = "08/081500.mp4", "/mnt/gate/2026-03-01/08/081500.mp4"
    assert start_times([Recording(video, uri, 1, None)], BERLIN)[video] == utc(LOCAL)
    assert assign_cameras({"2026-03-01/081500.mp4": "/mnt/gate/2026-03-01/081500.mp4"}, {}).popitem()[1] == "gate"
