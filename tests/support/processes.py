"""The installed command, and the processes under it."""

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import typer.main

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
