import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import framesift
from tests.support import processes
from tests.support.streams import RtspServer


@pytest.fixture
def rtsp(program, tmp_path):
    return RtspServer(program("mediamtx"), tmp_path)


@pytest.fixture
def watching():
    """A watch in a thread. `told` gets each incident, whether it is provisional, and when it came."""

    @contextmanager
    def watching(sources, out, **settings):
        def wait_for(condition):
            return processes.wait_for(lambda: (job.done() and (job.result() or True)) or condition(), 90)

        told, stop = [], threading.Event()
        with ThreadPoolExecutor() as threads:
            tell = lambda *facts: told.append((*facts, time.time()))  # noqa: E731
            job = threads.submit(framesift.watch, sources, out, on_incident=tell, stop=stop, **settings)
            try:
                yield SimpleNamespace(told=told, wait_for=wait_for)
            finally:
                stop.set()
            job.result()

    return watching
