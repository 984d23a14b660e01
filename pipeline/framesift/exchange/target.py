"""The folder that an export goes to: the user's files are safe there, and two exports never mix."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from framesift.files import Entry, Location, in_parallel
from framesift.hashing import digest
from framesift.user_files import refuse_occupied

_ARRAY = re.compile(r"(?:([^/]+)/)?([^/]+?)(__\d|_i3d)?\.npy")


@dataclass(frozen=True)
class ExportFolder:
    location: Location

    def claim(self, inputs: str, classes: Mapping[str, str], lists: Collection[str], replace: bool) -> None:
        """Get ready for the export that `inputs` stands for. `classes` has the class folder of each file stem.

        The same export may run again, as after a kill, if nobody has changed its files since.
        """
        earlier = {} if self.location.stat() else self._manifest.read_json() or {}
        same = earlier.get("inputs") == inputs and earlier["files"] in (None, self._state(earlier))
        refuse_occupied(self.location, replace or same)
        stale = [self._ours(each, earlier.get("lists", ())) for each in (earlier.get("classes", {}), classes)]
        in_parallel(lambda entry: (self.location / entry.relative).remove(), {*stale[0], *stale[1]}, self.location)
        self._manifest.write_json({"inputs": inputs, "classes": classes, "lists": lists, "files": None})

    def finish(self) -> None:
        manifest = self._manifest.read_json()
        self._manifest.write_json(manifest | {"files": self._state(manifest)})

    @property
    def _manifest(self) -> Location:
        return self.location / ".framesift-export.json"

    def _state(self, manifest: dict[str, Any]) -> str:
        return digest(
            sorted((each.relative, each.stamp) for each in self._ours(manifest["classes"], manifest["lists"]))
        )

    def _ours(self, classes: Mapping[str, str], lists: Collection[str]) -> list[Entry]:
        """The files that any layout would give these videos, and the lists."""

        def is_ours(path: str) -> bool:
            match = _ARRAY.fullmatch(path)
            stems = (match[2], match[2] + (match[3] or "")) if match else ()
            if match and any(stem in classes and match[1] in (None, "train", "test", classes[stem]) for stem in stems):
                return True
            return path in lists

        return [entry for entry in self.location.walk() if is_ours(entry.relative)]
