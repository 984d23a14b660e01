"""One writing job at a time, on storage that has no locks.

The holder keeps rewriting a numbered file. A later job takes the next number once the holder is known to be dead:
at once on the same machine, and otherwise when the file has stopped changing. A holder that was only cut off
finds the higher number before its next change, and stops.
"""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil

from framesift.console import note_once
from framesift.errors import FramesiftError, LeaseLostError, StorageError
from framesift.files import Location

BEAT_SECONDS = 3.0
SILENCE_SECONDS = 20.0
TURN_SECONDS = 0.1  # A job that waits looks this often.
TRUST_SECONDS = 1.0  # A look at the lease vouches for the changes of this long.

_confirmed: dict[str, float] = {}  # When this process last saw each token in the lease.
_lost: set[str] = set()


@dataclass(frozen=True)
class Claim:
    """One job's right to write. It travels to the workers, and is called before every change."""

    folder: Location
    token: str
    takes_turns: bool = False

    def facts(self) -> dict[str, Any]:
        return _this_process() | {"token": self.token, "takes_turns": self.takes_turns}

    def __call__(self) -> None:
        asked = time.time()  # The monotonic clock stands still while a laptop sleeps.
        if self.token not in _lost and abs(asked - _confirmed.get(self.token, 0)) > TRUST_SECONDS:
            if (_latest(self.folder)[1] or {}).get("token") == self.token:
                _confirmed[self.token] = asked
            else:
                _lost.add(self.token)
        if self.token in _lost:
            raise LeaseLostError(
                f"this job has lost its hold on {self.folder.parent.parent}, probably to another job while the "
                "storage was away; it wrote nothing after that, so run it again when the other has ended"
            )


@contextmanager
def first_write(out: Location) -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise StorageError(
            f"{out} cannot be written to, as this command needs; status, events, search and export only read ({error})"
        ) from error


@contextmanager
def lease(folder: Location, takes_turns: bool = False) -> Iterator[Claim]:
    """A job that `takes_turns` holds it only briefly. It waits for any other job, and any other waits for it."""
    claim, stop = Claim(folder, uuid.uuid4().hex, takes_turns), threading.Event()
    number, holder = _take(claim)
    file = folder / str(number + 1)
    heart = threading.Thread(target=_beat, args=(file, claim, stop), daemon=True)
    heart.start()
    try:
        (folder / str(number)).remove()
        if holder and not _is_here(holder):  # It may be only cut off, and still trust its last look at the lease.
            time.sleep(2 * TRUST_SECONDS)
        yield claim
    finally:
        stop.set()
        heart.join()
        with suppress(StorageError):  # A lease that stays behind expires.
            file.guarded_by(claim).remove()
        _lost.add(claim.token)


def _take(claim: Claim) -> tuple[int, Any]:
    """Write the next file, once that is allowed. This gives the number and the facts of the one before."""
    folder, out = claim.folder, claim.folder.parent.parent
    while True:
        number, holder = _latest(folder)
        if not (number and _is_alive(folder, number, holder)):
            with first_write(out):
                if (folder / str(number + 1)).create(json.dumps(claim.facts()).encode()):
                    return number, holder
        elif holder:
            who = f"another job (process {holder['pid']} on {holder['host']}) is writing to {out}"
            if not (claim.takes_turns or holder.get("takes_turns")):
                raise FramesiftError(f"{who}; wait for it, or use another OUT")
            note_once(f"Waiting, since {who}")
        time.sleep(TURN_SECONDS)


def holder(folder: Location) -> str | None:
    """The job that seems to be running, found without waiting."""
    _, facts = _latest(folder)
    if facts and (_runs_here(facts) if _is_here(facts) else time.time() - facts["time"] < SILENCE_SECONDS):
        return f"process {facts['pid']} on {facts['host']}"
    return None


def _latest(folder: Location) -> tuple[int, Any]:
    number = max((int(name) for name in folder.children() if name.isdigit()), default=0)
    with suppress(ValueError):  # The file may have been created and not yet filled.
        return number, (folder / str(number)).read_json()
    return number, None


def _is_alive(folder: Location, number: int, facts: Any) -> bool:
    if facts and _is_here(facts):
        return _runs_here(facts)
    note_once(f"Waiting up to {SILENCE_SECONDS:.0f} s to see whether the last job on this OUT still runs")
    deadline = time.monotonic() + SILENCE_SECONDS
    while time.monotonic() < deadline:  # Clocks are not compared, since two machines' may differ.
        time.sleep(BEAT_SECONDS / 3)
        if (now := _latest(folder)) != (number, facts):
            return now[0] > 0
    return False


def _this_process() -> dict[str, Any]:
    return {
        "host": socket.gethostname(),
        "pid_space": os.stat("/proc/self/ns/pid").st_ino if os.path.exists("/proc/self/ns/pid") else 0,
        "pid": os.getpid(),
        "started": psutil.Process().create_time(),
        "time": time.time(),
    }


def _is_here(facts: dict[str, Any]) -> bool:
    """Containers can share a host name and not see each other's processes."""
    this = _this_process()
    return all(facts[key] == this[key] for key in ("host", "pid_space"))


def _runs_here(facts: dict[str, Any]) -> bool:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(facts["pid"])
        return bool(process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - facts["started"]) < 2)
    return False


def _beat(file: Location, claim: Claim, stop: threading.Event) -> None:
    while not stop.wait(BEAT_SECONDS):
        with suppress(StorageError):
            file.guarded_by(claim).write_json(claim.facts())
