"""What is particular to a score set's cameras: concerns, kinds to leave out, areas and calibrations."""

import difflib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from framesift.arrays import Floats
from framesift.errors import UsageError
from framesift.hashing import digest
from framesift.scorers.base import Request
from framesift.scorers.trace.kinds import BUILT_IN
from framesift.store.recipes import Recipe
from framesift.video.areas import Areas

if TYPE_CHECKING:
    from framesift.scorers.trace.detector import Tailoring

_AFTER_THE_MARGIN = ("bias", "temperature", "threshold", "merge_gap_seconds")


def margin_key(recipe: Recipe) -> str:
    """A digest of all that decides the margins. A calibration holds only for the margins that it was learned on."""
    settings = {key: value for key, value in recipe["trace"].items() if key not in _AFTER_THE_MARGIN}
    return digest([settings, *(recipe[key] for key in ("bank_sha256", "text_model", "model_sha256"))])


@dataclass(frozen=True)
class Tailorings:
    """As the recipe holds them, so nothing that is empty is there."""

    values: dict[str, Any]

    @classmethod
    def of(cls, request: Request, recipe: Recipe) -> Self:
        earlier = request.earlier.get("tailoring", {})
        given = {"concerns": request.concerns, "leave_out": request.leave_out}
        shared = {key: list(earlier.get(key, ()) if value is None else value) for key, value in given.items()}
        cameras = {
            name: _filled(each.model_dump(mode="json", exclude={"paths"}))
            for name, each in request.store.cameras().items()
        }
        for name, bars in (request.store.calibrations.read_json() or {}).get(margin_key(recipe), {}).items():
            cameras[name] = cameras.get(name, {}) | {"bars": bars}
        return cls(_filled(shared | {"cameras": _filled(cameras)}))

    def for_camera(self, camera: str | None) -> dict[str, Any]:
        own: dict[str, Any] = self.values.get("cameras", {}).get(camera, {})
        joined = {key: [*self.values.get(key, ()), *own.get(key, ())] for key in ("concerns", "leave_out")}
        return _filled(own | joined)

    def everywhere(self, key: str) -> list[str]:
        return list(dict.fromkeys(each for camera in self._cameras() for each in self.for_camera(camera).get(key, ())))

    def refuse_unknown_kinds(self, kinds: Collection[str]) -> None:
        known = sorted({*kinds, *(group.name for group in BUILT_IN)})
        for name in self.everywhere("leave_out"):
            if name.lower() not in known:
                near = difflib.get_close_matches(name.lower(), known) or known
                raise UsageError(f"there is no kind '{name}' to leave out; the bank has {', '.join(near)}")

    def loaded(self, embed: Callable[[str], Floats]) -> "dict[str | None, Tailoring]":
        from framesift.scorers.trace.detector import Tailoring  # This imports FAISS.

        def load(own: dict[str, Any]) -> Tailoring:
            return Tailoring(
                {sentence: embed(sentence) for sentence in own.get("concerns", ())},
                tuple(name.lower() for name in own.get("leave_out", ())),
                Areas.of(own.get("watch", ()), own.get("ignore", ())),
                own.get("bars", {}),
            )

        return {camera: load(self.for_camera(camera)) for camera in self._cameras()}

    def _cameras(self) -> list[str | None]:
        return [None, *self.values.get("cameras", ())]


def _filled(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}
