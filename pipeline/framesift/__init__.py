"""Video archives in; features, explained per-frame anomaly scores and benchmark metrics out."""

import importlib
from typing import TYPE_CHECKING, Any

from framesift.errors import FramesiftError, UsageError

if TYPE_CHECKING:
    from framesift.api import (
        build_bank,
        calibrate,
        clip,
        dry_run,
        evaluate,
        events,
        export,
        extract,
        forget,
        generate_bank,
        import_features,
        import_scores,
        mark,
        prune,
        report,
        review,
        run,
        sample,
        score,
        search,
        status,
        train_fusion,
        train_linear,
        train_trm,
        watch,
    )
    from framesift.api import open as open

# `open` is left out, since `from framesift import *` would hide the built-in one.
__all__ = [
    "FramesiftError",
    "UsageError",
    "build_bank",
    "calibrate",
    "clip",
    "dry_run",
    "evaluate",
    "events",
    "export",
    "extract",
    "forget",
    "generate_bank",
    "import_features",
    "import_scores",
    "mark",
    "prune",
    "report",
    "review",
    "run",
    "sample",
    "score",
    "search",
    "status",
    "train_fusion",
    "train_linear",
    "train_trm",
    "watch",
]


def __dir__() -> list[str]:
    return [*__all__, "open"]


def __getattr__(name: str) -> Any:
    """The functions load at first use, so that `--help` and decoder processes start quickly."""
    if name in __dir__():
        return getattr(importlib.import_module("framesift.api"), name)
    raise AttributeError(f"module 'framesift' has no attribute '{name}'")
