"""Results as a program reads them."""

import json
import os
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Any

_PROPERTIES = ("troubles", "bottleneck", "complete")


def dumps(result: object, indent: int | None = 1) -> str:
    return json.dumps(result, indent=indent, default=_plain, allow_nan=False)


def _plain(value: Any) -> object:
    if hasattr(value, "as_json"):
        return value.as_json()
    if is_dataclass(value):
        names = [*(each.name for each in fields(value)), *(name for name in _PROPERTIES if hasattr(value, name))]
        return {name: getattr(value, name) for name in names}
    return value.isoformat() if isinstance(value, datetime) else os.fspath(value)
