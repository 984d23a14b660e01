"""The installed command, and the processes under it."""

import os
import random
import shlex
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import typer.main

from framesift import api
from framesift.cli import app
from framesift.job import Job, parse_assignments

COMMAND = str(Path(sys.executable).with_name("framesift"))


def framesift(*arguments, expect=0, before=(), env=None, cwd=None):
    done = subprocess.run(
        [*before, COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=600,
    )
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def check_usage(line):
    """Parse a command line and validate its settings, without running it."""
    command, words = typer.main.get_command(app), shlex.split(line, comments=True)[1:]
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    given = command.make_context("framesift", words).params
    Job.load(given.get("job"), parse_assignments(given.get("sets") or ()))


@contextmanager
def started(*arguments):
    """The command, running. Whatever is left of it afterwards is ended."""
    process = psutil.Popen(
        [COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore Ctrl-C
    )
    try:
        yield process
    finally:
        end_tree(process)
        process.stdout.close()


def end_tree(process):
    with suppress(psutil.NoSuchProcess):
        for each in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


def descendants(process, words):
    found = []
    for each in process.children(recursive=True):
        with suppress(psutil.Error):
            found += [each] * (words in " ".join(each.cmdline()))
    return found


def alive(processes):
    living = []
    for each in processes:
        with suppress(psutil.NoSuchProcess):
            living += [each] * (each.is_running() and each.status() != psutil.STATUS_ZOMBIE)
    return living


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return answer


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def announce(folder, entry_points, package="others"):
    """What pip leaves for a package with these entry points."""
    (info := folder / f"{package}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1")
    (info / "entry_points.txt").write_text(entry_points)


def run_disturbed(disturbance, *arguments, **settings):
    with ThreadPoolExecutor() as threads:
        disturbed = threads.submit(disturbance)
        result = api.run(*arguments, **settings)
        disturbed.result()
    return result


def some_moment_after(condition, seed):
    wait_for(condition)
    time.sleep(random.Random(seed).uniform(0, 0.2))


def decoder_reading(name):
    """The decoder process that has this file open, as soon as there is one."""

    def reading():
        with suppress(psutil.Error):
            decoders = descendants(psutil.Process(), "extraction.decoder_process")
            return [each for each in decoders if any(file.path.endswith(name) for file in each.open_files())]
        return None

    return wait_for(reading, 60)[0]


def crash_one_video(archive, out, **settings):
    def crash():
        decoder_reading("00.mp4").send_signal(signal.SIGSEGV)

    result = run_disturbed(crash, archive.footage, out, job=archive.job, **settings)
    assert [(each.video, each.cause) for each in result.troubles] == [("cctv/00.mp4", "the decoder crashed (SIGSEGV)")]
    assert result.scoring.scored == 11
