"""A store on which a job can be planned without changing anything."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import pyarrow as pa

from framesift.cameras.settings import CameraSettings
from framesift.files import Location
from framesift.store import Store
from framesift.store.videos import VideoRow, Videos


def forbid_changes() -> None:
    raise AssertionError("a dry run tried to change OUT")


class _Unchanging(Videos):
    """Planning keeps its own copy of the rows up to date, so their changes can be dropped."""

    def read(self, update_index: bool = False) -> pa.Table:
        return super().read()

    def put(self, row: VideoRow) -> None:
        pass

    def remove(self, videos: Iterable[str]) -> None:
        pass


@dataclass(frozen=True)
class Rehearsal(Store):
    temporary: Location
    given_zone: str | None
    given_cameras: Mapping[str, CameraSettings]

    @property
    def unpacked(self) -> Location:
        return self.temporary / "unpacked"

    @property
    def listings(self) -> Location:
        return self.temporary / "listings"

    @property
    def videos(self) -> Videos:
        return _Unchanging(super().videos.folder, super().videos.index)

    def cameras(self) -> dict[str, CameraSettings]:
        return super().cameras() | dict(self.given_cameras)

    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.given_zone) if self.given_zone else super().zone()
