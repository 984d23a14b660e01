"""This machine's cores and GPUs, and whether torch can use the GPUs."""

import math
import os
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import pynvml

from framesift.console import counted, note_once
from framesift.errors import FramesiftError

_DRIVER_FOR_CUDA = {"12": 525, "13": 580}


def cores() -> int:
    """Those that this process may use, also within a container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else psutil.cpu_count()
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(count, math.ceil(quota / period))
    return count


def gpus() -> int:
    """Those that the driver shows to this process. It needs no torch, which takes seconds to import."""
    count, visible = _ask_driver()[0], os.environ.get("CUDA_VISIBLE_DEVICES")
    return (
        count if visible is None else min(count, len([each for each in visible.split(",") if each not in ("", "-1")]))
    )


@cache
def _ask_driver() -> tuple[int, str | None]:
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetCount(), pynvml.nvmlSystemGetDriverVersion()
    return 0, None


def try_gpu(required: bool) -> tuple[str, str | None]:
    """The device for work that has been given a GPU, and the reason if that is the CPU."""
    if not (fault := _gpu_fault()):
        return "cuda", None
    if required:
        raise FramesiftError(f"{fault}; or pass --set resources.gpus=0")
    return "cpu", f"Running on CPUs: {fault}"


def local_device(wanted_gpus: int | None) -> str:
    """The device for work in this process, under `resources.gpus`."""
    if wanted_gpus and not gpus():
        raise shortage(wanted_gpus, 0, "this machine")
    if wanted_gpus == 0 or not gpus():
        return "cpu"
    device, reason = try_gpu(required=bool(wanted_gpus))
    if reason:
        note_once(reason)
    return device


def shortage(wanted: int, present: int, where: str) -> FramesiftError:
    return FramesiftError(
        f"the job needs {counted(wanted, 'GPU')} and {where} has {present}; lower or unset resources.gpus"
    )


def _gpu_fault() -> str | None:
    import torch

    if not torch.version.cuda:
        return f"torch {torch.__version__} was built without CUDA, so it cannot use the GPU; install its default wheel"
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device="cuda").add_(1).item()  # A GPU can be available and yet have no kernels in this build.
    except RuntimeError as error:
        cause, driver = str(error).strip().partition("\n")[0].partition(". ")[0], _ask_driver()[1]
        needed = _DRIVER_FOR_CUDA.get(torch.version.cuda.partition(".")[0], "")
        return (
            f"torch cannot use the GPU ({cause}). It was built for CUDA {torch.version.cuda}, which needs NVIDIA's "
            f"driver {needed} or later, and this machine has {driver or 'none'}; update the driver, or install a torch "
            "for an earlier CUDA from pytorch.org"
        )
    return None
