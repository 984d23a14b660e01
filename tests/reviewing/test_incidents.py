import json
import shutil
from datetime import UTC, datetime

import av
import pytest

import framesift
from framesift.store import Store
from tests.support import footage, processes, tables
from tests.support.tables import modified

NIGHT = {"since": "2026-03-03 20:00", "until": "2026-03-04 06:00"}


def across(site):
    return next(each for each in framesift.events(site.out) if len(each.videos) == 2)


def marks(site, **settings):
    return {
        each.videos[0].rpartition("/")[2]: each.mark for each in framesift.events(site.out, **settings) if each.mark
    }


def test_an_incident_runs_across_files_and_is_listed_for_programs(site):
    listed = json.loads(
        processes.framesift("events", site.out, "--camera", "gate", "--until", "2026-03-04", "--json").stdout
    )
    assert [
        (each["camera"], each["start_time"], each["end_time"], each["mark"], each["videos"]) for each in listed
    ] == [
        (
            "gate",
            "2026-03-03T23:59:58.400000+01:00",
            "2026-03-04T00:00:01.280000+01:00",
            None,
            ["cctv/gate/2026-03-03/235952.mp4", "cctv/gate/2026-03-04/000000.mp4"],
        )
    ]
    assert (site.first.events, site.first.incidents, site.first.undated_videos) == (5, 4, 1)
    event = tables.rows(site.out / "events/novelty")["cctv/2026-03-03/21/yard/30.00.mp4"]
    assert (event["camera"], event["start_time"]) == ("yard", datetime(2026, 3, 3, 21, 30, 1, 280_000, UTC))


def test_filters_say_what_they_left_out_and_no_footage_differs_from_no_incident(site, capsys):
    night = framesift.events(site.out, **NIGHT)
    assert (sorted(each.camera for each in night), night.undated_videos) == (["gate", "yard"], 1)
    assert night.footage_seconds == {"gate": 16, "shed": 0, "yard": 8}
    assert "leaves out 1 undated video" in capsys.readouterr().err
    printed = processes.framesift("events", site.out, "--since", "2026-03-04 06:00", "--until", "2026-03-04").stdout
    assert "0 incidents in the footage of yard 0.1 min" in printed
    assert "No footage from gate, shed" in printed
    assert framesift.status(site.out).coverage["gate"] == {"2026-03-03": 8, "2026-03-04": 8, "2026-03-05": 8}


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"camera": "gaet"}, "no camera 'gaet'; OUT has gate, shed, yard"),
        ({"since": "01/03/2026"}, "is not a time; write 2026-03-01"),
        ({"since": "2026-03-05", "until": "2026-03-01"}, "is after"),
        ({"timezone": "europe/berlni"}, "such as Europe/Berlin"),
    ],
)
def test_a_bad_filter_is_named(site, filters, message):
    with pytest.raises(framesift.UsageError, match=message):
        framesift.events(site.out, **filters)


def test_the_zone_and_the_cameras_are_corrected_with_no_footage_and_are_remembered(site):
    shutil.rmtree(site.footage)
    scores = modified(site.out / "scores")
    framesift.score(site.out, scorer="novelty", timezone="America/New_York", cameras={"front": {"paths": "gate"}})
    framesift.report(site.out)
    assert (across(site).camera, across(site).start_time.isoformat()) == ("front", "2026-03-03T23:59:58.400000-05:00")
    event = tables.rows(site.out / "events/novelty")["cctv/gate/2026-03-04/000000.mp4"]
    assert (event["camera"], event["start_time"]) == ("front", datetime(2026, 3, 4, 5, tzinfo=UTC))
    assert modified(site.out / "scores") == scores


def test_a_run_says_what_is_new(site):
    assert (len(site.first.new_incidents), site.run().new_incidents) == (4, [])
    site.film(site.footage / "gate/2026-03-06/010000.mp4", 0, range(32))
    assert [each.start_time.day for each in site.run().new_incidents] == [6]


def test_marks_survive_rescoring_replacing_and_a_rename_but_never_pass_to_new_footage(site, tmp_path):
    with Store.open(str(site.out)).writing():  # A job is running.
        framesift.mark(site.out, across(site).id[:6], "confirmed", note="a van")
    framesift.mark(site.out, framesift.events(site.out, camera="yard")[0].id, "dismissed")
    expected = {"235952.mp4": "confirmed", "30.00.mp4": "dismissed"}
    site.run(snippet_frames=8, replace=True)
    shutil.rmtree(site.out / ".framesift")
    site.footage.rename(tmp_path / "archive")
    site.run("archive")
    assert (marks(site), across(site).note, len(framesift.events(site.out, new=True))) == (expected, "a van", 2)
    site.film(tmp_path / "archive/2026-03-03/21/yard/30.00.mp4", 7, range(32, 64))
    site.run("archive")
    assert (marks(site), len(framesift.events(site.out))) == ({"235952.mp4": "confirmed"}, 4)
    assert len(tables.read(site.out / "marks")) == 3
    framesift.mark(site.out, across(site).id, "unmarked")
    assert marks(site) == {}


def test_a_short_dismissal_never_hides_a_long_incident(site, tmp_path):
    store = tables.store_with_scores(tmp_path / "long", {"a.mp4": [0.9] * 25 + [0.6] * 1000}, threshold=0.8)
    framesift.mark(store.root.uri, framesift.events(store.root.uri)[0].id, "dismissed")
    tables.store_with_scores(tmp_path / "long", {"a.mp4": [0.9] * 25 + [0.6] * 1000})
    assert [each.mark for each in framesift.events(store.root.uri)] == [None]


def test_look_alikes_of_a_dismissed_incident_sink(site):
    def order():
        return [each.camera for each in framesift.events(site.out, new=True)]

    assert order()[:2] == ["gate", "gate"]
    framesift.mark(site.out, across(site).id, "dismissed")
    assert order()[-1] == "gate"


def test_marks_serve_as_annotations_and_go_with_a_pruned_video(site):
    framesift.mark(site.out, across(site).id, "confirmed")
    framesift.mark(site.out, framesift.events(site.out, camera="yard")[0].id, "dismissed", note="the neighbour")
    for annotations in (None, site.out / "marks"):
        metrics = framesift.evaluate(site.out, annotations).metrics["novelty"]
        assert (metrics["videos"], metrics["anomalous_frames"], metrics["far"]) == (3, 72, pytest.approx(32 / 200))
    (site.footage / "2026-03-03/21/yard/30.00.mp4").unlink()
    framesift.prune(site.out, delete=True)
    assert [row["note"] for row in tables.read(site.out / "marks").to_pylist()] == [None, None]


def test_a_clip_joins_two_files_frame_for_frame_and_says_when_they_have_expired(site, tmp_path):
    file = tmp_path / "clip.mp4"
    framesift.clip(site.out, across(site).id, file)
    assert [footage.number_on(each) for each in footage.decoded(file)] == list(range(160 - 75, 232 + 75))
    with av.open(str(file)) as clip:
        stream = clip.streams.video[0]
        assert (stream.codec_context.name, stream.pix_fmt, stream.width) == ("h264", "yuv420p", 160)
        assert clip.duration / 1e6 == pytest.approx(222 / 25, abs=0.05)
    with pytest.raises(framesift.UsageError, match="exists"):
        framesift.clip(site.out, across(site).id, file)
    (site.footage / "gate/2026-03-04/000000.mp4").unlink()
    with pytest.raises(framesift.FramesiftError, match=r"000000\.mp4 has expired"):
        framesift.clip(site.out, across(site).id, tmp_path / "other.mp4")
    assert not list(tmp_path.glob("*other*"))


def test_a_clip_comes_from_a_bucket_and_any_codec(site, s3, bucket, tmp_path, cheap):
    video = site.film(tmp_path / "a.ts", 0, range(96, 112), codec="libx265", format="mpegts")
    s3.put_file(str(video), f"{bucket}/a.ts")
    (incident,) = framesift.run(f"{bucket}/a.ts", f"{bucket}/out", novelty={"distance": 0.45}, **cheap).new_incidents
    framesift.mark(f"{bucket}/out", incident.id, "confirmed")
    framesift.clip(f"{bucket}/out", framesift.events(f"{bucket}/out")[0].id, tmp_path / "clip.mp4")
    assert [footage.number_on(each) for each in footage.decoded(tmp_path / "clip.mp4")] == list(range(21, 187))
    assert framesift.events(f"{bucket}/out", new=True) == []
