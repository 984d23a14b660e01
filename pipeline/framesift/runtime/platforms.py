"""Refusing, before any work, the systems on which a job would fail in the middle."""

import importlib.util
import sys
from pathlib import Path

from framesift.errors import FramesiftError


def require_supported() -> None:
    system: str = sys.platform
    if system == "win32":
        raise FramesiftError("framesift needs Linux or macOS; on Windows, run it in WSL 2 or from cluster/Dockerfile")
    if system == "darwin" and len(_openmp_copies("faiss") | _openmp_copies("torch")) > 1:
        raise FramesiftError(
            "torch and FAISS each bring their own OpenMP, and two in one process crash; install builds that share "
            "one with `micromamba install -c conda-forge pytorch torchvision faiss-cpu`, or use cluster/Dockerfile"
        )


def _openmp_copies(package: str) -> set[Path]:
    spec = importlib.util.find_spec(package)
    folders = map(Path, (spec and spec.submodule_search_locations) or ())
    return {file.resolve() for folder in folders for file in folder.glob("*/lib*omp*.dylib")}
