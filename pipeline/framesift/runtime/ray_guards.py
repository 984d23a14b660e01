"""The only ways in which framesift starts or joins Ray. By default, Ray listens on the LAN and probes the cloud."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from framesift.errors import FramesiftError

_OBJECT_STORE_BYTES = 256 << 20  # Only status rows pass through it, and /dev/shm may be small.


@contextmanager
def embedded_ray() -> Iterator[None]:
    """A Ray that listens on loopback only and contacts nothing else."""
    with _variable("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0"):
        from ray._private import node, ray_constants

        def skip(*arguments: object, **options: object) -> None:
            pass

        # Without the variable, and the constant read from it at import, 127.0.0.1 is rewritten to the LAN address.
        # The API server asks cloud metadata addresses who it is, even with usage statistics off.
        # The monitors cost memory and start-up time, with no nodes to scale and no logs to forward.
        with (
            replaced(ray_constants, ENABLE_RAY_CLUSTER=False),
            replaced(node.Node, start_api_server=skip, start_monitor=skip, start_log_monitor=skip),
            _session(
                "local", _node_ip_address="127.0.0.1", include_dashboard=False, object_store_memory=_OBJECT_STORE_BYTES
            ),
        ):
            yield


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            if address != "auto":  # Ray itself would keep trying for minutes.
                host, _, port = address.rpartition("//")[2].rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            stack.enter_context(_session(address))
        except (OSError, ValueError, RuntimeError) as error:
            raise FramesiftError(f"cannot join a Ray cluster at {address} (HOST:PORT or auto): {error}") from error
        yield


@contextmanager
def _session(address: str, **options: Any) -> Iterator[None]:
    import ray
    from ray._private import auto_init_hook, ray_constants, worker

    def log(notice: dict[str, Any], ignore_prefix: bool) -> None:
        """Ray would print these on stdout, among the results. While Ray runs, descriptor 2 leads to its log."""
        os.write(2, "".join(f"{line}\n" for line in notice["lines"]).encode())

    # Never undone: any stray call after the shutdown would start another Ray, with none of the guards.
    auto_init_hook.enable_auto_connect = False
    # Under `uv run`, Ray would copy the working folder and build a second venv.
    with (
        _variable("RAY_USAGE_STATS_ENABLED", "0"),
        replaced(ray_constants, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False),
        replaced(worker, print_to_stdstream=log),
    ):
        try:
            ray.init(address, log_to_driver=False, configure_logging=False, **options)
            yield
        finally:
            ray.shutdown()


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    """Set an environment variable, and undo it and Ray's own afterwards.

    Use it only around Ray's whole life: its native threads read the environment with no lock, and segfault if it
    shrinks or grows under them.
    """
    before = os.environ.copy()
    os.environ[name] = value
    try:
        yield
    finally:
        for added in os.environ.keys() - before.keys():
            del os.environ[added]
        os.environ.update(before)


@contextmanager
def replaced(owner: object, **attributes: object) -> Iterator[None]:
    """Swap attributes for a while. One that Ray has renamed raises here, so that no guard is dropped in silence."""
    with ExitStack() as stack:
        for name, value in attributes.items():
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield
