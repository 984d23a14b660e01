"""Each fault must leave the tables of an undisturbed run."""

import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import framesift
from framesift.storage import locate
from framesift.store import lease
from tests.support import footage, processes, tables
from tests.support.processes import alive, descendants, wait_for
from tests.support.tables import assert_same_results, modified

DECODER, ACTOR = "extraction.decoding", "MapWorker"


def finished(out):
    return len(list(out.glob("videos/*.parquet")))


def some_moment_after(condition, seed):
    wait_for(condition)
    time.sleep(random.Random(seed).uniform(0, 0.5))


def run_disturbed(disturbance, *arguments, **settings):
    with ThreadPoolExecutor() as threads:
        disturbed = threads.submit(disturbance)
        result = framesift.run(*arguments, **settings)
        disturbed.result()
    return result


def test_ctrl_c_and_a_killed_driver_leave_no_process_and_block_nothing(archive, tmp_path):
    command = ["run", archive.footage, "--out", tmp_path, "--set", "span_seconds=4"]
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
        some_moment_after(lambda: list(tmp_path.glob(".framesift/spans/*/*.json")), seed=2)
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
    framesift.run(archive.footage, tmp_path, span_seconds=4)
    assert before.items() < modified(tmp_path / "features").items()
    assert_same_results(archive.clean, tmp_path)


def test_a_killed_actor_and_a_killed_or_hung_decoder_are_retried(archive, tmp_path):
    def disturb():
        for count, name, how in [
            (1, ACTOR, signal.SIGKILL),
            (3, DECODER, signal.SIGKILL),
            (6, DECODER, signal.SIGSTOP),
        ]:
            some_moment_after(lambda count=count: finished(tmp_path) >= count, seed=count)
            victims = wait_for(lambda name=name: alive(descendants(psutil.Process(), name)), 30)
            family = victims + [child for victim in victims for child in victim.children()]
            for victim in victims:
                victim.send_signal(how)
            wait_for(lambda family=family: not alive(family), 30)

    assert not run_disturbed(disturb, archive.footage, tmp_path, decode_timeout_seconds=2).troubles
    assert_same_results(archive.clean, tmp_path)


def test_a_video_that_crashes_its_decoder_fails_alone(archive, tmp_path):
    def crash():
        def reading():
            decoders = descendants(psutil.Process(), DECODER)
            return [each for each in decoders if any(file.path.endswith("00.mp4") for file in each.open_files())]

        wait_for(reading)[0].send_signal(signal.SIGSEGV)

    result = run_disturbed(crash, archive.footage, tmp_path)
    assert [(each.video, each.cause) for each in result.troubles] == [("cctv/00.mp4", "the decoder crashed (SIGSEGV)")]
    assert result.scoring.scored == 11
    framesift.run(archive.footage, tmp_path, retry_failed=True)
    assert_same_results(archive.clean, tmp_path)


def test_a_bucket_that_is_down_for_a_while_is_waited_for(archive, s3, bucket, relay):
    def outage():
        some_moment_after(lambda: len(s3.find(f"{bucket}/out/videos")) >= 2, seed=3)
        relay.down = True
        time.sleep(6)
        relay.down = False

    s3.put(str(archive.footage), f"{bucket}/cctv", recursive=True)
    assert not run_disturbed(outage, f"{bucket}/cctv", f"{bucket}/out").troubles
    assert_same_results(archive.clean, f"{bucket}/out")


def test_a_full_disk_stops_the_job_and_a_rerun_goes_on(archive, tmp_path, unshare):
    (disk := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=170k none disk && "$@"; status=$?; cp -a disk copy; exit $status'
    before = [*unshare, "--mount", "sh", "-c", script, "sh"]
    done = processes.framesift("run", archive.footage, "--out", disk, before=before, cwd=tmp_path, expect=1)
    assert done.stderr.endswith("No space left on device\n")
    assert 0 < len(tables.read(tmp_path / "copy/videos")) < 12
    framesift.run(archive.footage, tmp_path / "copy")
    assert_same_results(archive.clean, tmp_path / "copy")


def test_a_rerun_retries_what_failed_for_a_passing_reason(tmp_path, seeded_i3d, ray):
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
