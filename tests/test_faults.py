"""Each fault must leave the tables of an undisturbed run."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import framesift
from framesift.errors import LeaseLostError
from framesift.files import LocalLocation, locate
from framesift.store import lease
from tests.support import footage, processes, tables
from tests.support.processes import alive, descendants, run_disturbed, some_moment_after, wait_for
from tests.support.tables import assert_same_results, finished, modified


@pytest.mark.parametrize("runner", ["inline", "ray"])
def test_ctrl_c_and_a_killed_driver_leave_no_process_and_block_nothing(archive, tmp_path, runner):
    command = ["run", archive.footage, "--out", tmp_path, "--job", archive.job, f"--set=runner={runner}"]
    command += ["--set=span_seconds=4"]
    with processes.started(*command) as job:
        some_moment_after(lambda: finished(tmp_path) >= 2, seed=1)
        family = job.children(recursive=True)
        with pytest.raises(framesift.FramesiftError, match=rf"another job \(process {job.pid} on"):
            framesift.run(archive.footage, tmp_path)
        status = framesift.status(tmp_path)
        assert (status.ok + status.pending, status.pending > 0, str(job.pid) in status.running) == (12, True, True)
        os.killpg(job.pid, signal.SIGINT)
        assert job.wait(60) == 130
        wait_for(lambda: not alive(family), 10)
        assert "Traceback" not in job.stdout.read()

    with processes.started(*command) as job:
        wait_for(lambda: list(tmp_path.glob(".framesift/spans/*/*.json")))
        family = job.children(recursive=True)
        agents = descendants(job, "Agent")  # Ray's own, which write nothing and take a minute to give up
        job.kill()
        wait_for(lambda: set(alive(family)) <= set(agents), 30)
        for agent in alive(agents):
            agent.kill()

    before, spans = modified(tmp_path / "features"), sorted(tmp_path.glob(".framesift/spans/*/*.json"))
    assert spans
    assert "cctv/00.mp4" not in tables.rows(tmp_path / "videos")
    for span in spans[2:]:  # a worker outlives its driver by a moment, and may have finished them all
        span.unlink()
    (kept := tmp_path / "kept").mkdir()
    for rows in spans[0].parent.glob(f"{spans[0].stem}.*.rows"):
        os.link(rows, kept / "rows")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalLocation, "remove_tree", lambda self: None)
        framesift.run(archive.footage, tmp_path, job=archive.job, span_seconds=4)
    assert rows.samefile(kept / "rows")  # A finished span is not decoded again.
    assert before.items() < modified(tmp_path / "features").items()
    assert_same_results(archive.clean, tmp_path)


def test_a_killed_or_hung_decoder_is_retried(archive, tmp_path):
    def disturb():
        for count, how in [(1, signal.SIGKILL), (2, signal.SIGSTOP)]:
            wait_for(lambda count=count: finished(tmp_path) >= count)
            (victim := processes.decoder_reading(".mp4")).send_signal(how)
            wait_for(lambda victim=victim: not alive([victim]), 30)

    assert not run_disturbed(disturb, archive.footage, tmp_path, job=archive.job, decode_timeout_seconds=1).troubles
    assert_same_results(archive.clean, tmp_path)


def test_a_video_that_hangs_its_decoder_every_time_fails_until_the_next_run(archive, tmp_path):
    def hang():
        for _ in range(3):
            (victim := processes.decoder_reading("00.mp4")).suspend()
            wait_for(lambda victim=victim: not alive([victim]), 30)

    settings = {"job": archive.job, "decode_timeout_seconds": 1}
    (trouble,) = run_disturbed(hang, archive.footage / "00.mp4", tmp_path, **settings).troubles
    assert trouble.cause == "the decoder made no progress for 1 s"
    assert framesift.run(archive.footage / "00.mp4", tmp_path, **settings).extraction.extracted == 1


def test_a_video_that_crashes_its_decoder_fails_alone(archive, tmp_path):
    processes.crash_one_video(archive, tmp_path, runner="inline")
    assert framesift.run(archive.footage, tmp_path, job=archive.job).extraction.extracted == 0
    framesift.run(archive.footage, tmp_path, job=archive.job, retry_failed=True)
    assert_same_results(archive.clean, tmp_path)


def test_a_bucket_that_is_down_for_a_while_is_waited_for(archive, s3, bucket, relay):
    def outage():
        some_moment_after(lambda: len(s3.find(f"{bucket}/out/videos")) >= 2, seed=3)
        relay.down = True
        time.sleep(3)
        relay.down = False

    s3.put(str(archive.footage), f"{bucket}/cctv", recursive=True)
    assert not run_disturbed(outage, f"{bucket}/cctv", f"{bucket}/out", job=archive.job).troubles
    assert_same_results(archive.clean, f"{bucket}/out")


def test_a_full_disk_stops_the_job_and_a_rerun_goes_on(archive, tmp_path, unshare):
    (disk := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=90k none disk && "$@"; status=$?; cp -a disk copy; exit $status'
    before = [*unshare, "--mount", "sh", "-c", script, "sh"]
    done = processes.framesift(
        "run", archive.footage, "--out", disk, "--job", archive.job, before=before, cwd=tmp_path, expect=1
    )
    assert done.stderr.endswith("No space left on device\n")
    assert 0 < len(tables.read(tmp_path / "copy/videos")) < 12
    framesift.run(archive.footage, tmp_path / "copy", job=archive.job)
    assert_same_results(archive.clean, tmp_path / "copy")


def test_a_rerun_retries_what_failed_for_a_passing_reason(tmp_path, seeded_i3d):
    video, settings = footage.noisy(tmp_path / "in/a.mp4", 5), {"encoders": "i3d", "i3d.weights": seeded_i3d}

    def unmount():
        wait_for((tmp_path / "out/recipes/features/i3d.json").exists)
        video.rename(tmp_path / "away")

    with ThreadPoolExecutor() as threads:
        threads.submit(unmount)
        (trouble,) = framesift.extract(video.parent, tmp_path / "out", **settings).troubles
    assert "has gone" in trouble.cause
    (tmp_path / "away").rename(video)
    assert framesift.extract(video.parent, tmp_path / "out", **settings).extracted == 1
    assert tables.rows(tmp_path / "out/videos")["in/a.mp4"]["error"] is None


def test_a_job_on_another_machine_holds_out_until_it_falls_silent(bucket, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.1)
    monkeypatch.setattr(lease, "TRUST_SECONDS", 0.1)
    monkeypatch.setattr(lease, "SILENCE_SECONDS", 1.5)
    monkeypatch.setattr(lease, "_is_here", lambda facts: False)
    folder = locate(bucket) / "lease"
    with lease.lease(folder):
        last_words = (folder / "1").read_bytes()
        with pytest.raises(framesift.FramesiftError, match="another job"), lease.lease(folder):
            pass
    (folder / "1").write_bytes(last_words)
    with lease.lease(folder):
        assert folder.children() == ["2"]


@pytest.mark.parametrize("place", ["disk", "bucket"])
def test_a_job_that_lost_its_lease_changes_nothing_more(archive, tmp_path, request, monkeypatch, place):
    """The first job is cut off, so its heartbeat stops. The second takes over, and even ends, before it is back."""
    monkeypatch.setattr(lease, "SILENCE_SECONDS", 0.3)
    monkeypatch.setattr(lease, "TRUST_SECONDS", 0.1)
    monkeypatch.setattr(lease, "_beat", lambda file, claim, stop: None)
    monkeypatch.setattr(lease, "_is_here", lambda facts: False)
    out, seen = locate(tmp_path if place == "disk" else request.getfixturevalue("bucket")), []

    def take_over():
        wait_for((out / "videos").children)
        with lease.lease(out / ".framesift/lease"):
            seen.extend(entry for entry in out.walk() if not entry.relative.startswith(".framesift/"))

    with pytest.raises(framesift.FramesiftError, match="lost its hold"):
        run_disturbed(take_over, archive.footage, out.uri, job=archive.job, paced={"batch_size": 12})
    assert seen == [entry for entry in out.walk() if not entry.relative.startswith(".framesift/")]
    assert 0 < len((out / "videos").children()) < 12


def test_a_write_that_waits_out_an_outage_asks_for_the_lease_again(bucket, relay):
    def guard():
        asked.append(relay.down)
        if len(asked) > 1:
            relay.down = False
            raise LeaseLostError

    asked, relay.down = [], not locate(bucket).children()
    with pytest.raises(LeaseLostError):
        (locate(bucket).guarded_by(guard) / "late").write_bytes(b"")
    assert locate(bucket).children() == []


def test_a_read_only_out_can_be_read_and_is_named_when_a_job_would_write(demo_copy, tmp_path, unshare):
    program = (
        "import framesift, sys; out = sys.argv[1];"
        "print(framesift.status(out).ok, len(framesift.events(out)), framesift.search(out, 'a fire')[0].video,"
        "framesift.export(out, 'rtfm', sys.argv[2], features='motion').videos); framesift.score(out)"
    )
    mounted = [*unshare, "--mount", "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', demo_copy]
    done = subprocess.run(
        [*mounted, sys.executable, "-c", program, demo_copy, tmp_path / "to"], capture_output=True, text=True
    )
    assert done.stdout.split() == ["2", "1", "footage/car_fire.mp4", "2"], done.stderr
    assert f"{demo_copy} cannot be written to" in done.stderr.splitlines()[-1]
