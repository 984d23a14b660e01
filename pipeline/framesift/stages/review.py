"""List incidents, say which are new, and hand one over as a clip."""

import tempfile
from typing import Any

from framesift.errors import UsageError
from framesift.files import locate
from framesift.reviewing.desk import Desk
from framesift.reviewing.footage import AROUND_SECONDS
from framesift.reviewing.incidents import Incident
from framesift.reviewing.scope import Scope, footage_within, note_undated
from framesift.scorers.trace.kinds import BUILT_IN

_TOP_EVENTS = 5


class Incidents(list[Incident]):
    """What `events` found, with what it looked through."""

    zone: str
    footage_seconds: dict[str, float]  # By camera, within the chosen time. It is 0 for a camera that has none then.
    undated_videos: int  # The filter left these out.

    def __repr__(self) -> str:
        return f"[{', '.join(map(repr, self[:2]))}{f', and {len(self) - 2:,} more' if len(self) > 2 else ''}]"


def list_incidents(desk: Desk, scope: Scope, kinds: tuple[str, ...], new: bool) -> Incidents:
    wanted = {kind.lower() for kind in kinds}
    wanted = wanted.union(*(group.kinds for group in BUILT_IN if group.name in wanted))
    found = Incidents(
        each
        for each in desk.incidents(scope)
        if not (new and each.mark) and (not kinds or any((event.kind or "").lower() in wanted for event in each.events))
    )
    found.zone, found.undated_videos = desk.zone.key, scope.videos(desk.videos)[1]
    cameras, lengths = desk.scored["camera"].to_pylist(), footage_within(desk.scored, scope)
    found.footage_seconds = dict.fromkeys(scope.cameras or sorted(set(desk.videos["camera"].to_pylist())), 0.0)
    for camera, seconds in zip(cameras, lengths.tolist(), strict=True):
        if camera in found.footage_seconds:
            found.footage_seconds[camera] += seconds
    note_undated(found.undated_videos)
    return found


def findings(desk: Desk) -> dict[str, Any]:
    """What the results hold at the end of a run, as fields of its summary."""
    memo, incidents = desk.store.work / f"told/{desk.name}.json", desk.incidents()
    told = set(memo.read_json() or [])
    if told != (ids := {each.id for each in incidents}):
        memo.write_json(sorted(ids))
    top = desk.events.sort_by([("peak_score", "descending"), ("video", "ascending"), ("start_frame", "ascending")])
    return {
        "events": len(top),
        "top_events": tuple(top.slice(0, _TOP_EVENTS).to_pylist()),
        "incidents": len(incidents),
        "new_incidents": [each for each in incidents if each.id not in told and not each.mark],
        "zone": desk.zone.key,
        "undated_videos": desk.scored["start_time"].null_count,
    }


def write_clip(desk: Desk, id: str, to: str, replace: bool) -> str:
    from framesift.reviewing.encoding import FULL, write_mp4  # This imports the decoder.

    target, stretches = locate(to), desk.footage(desk.find(id), AROUND_SECONDS)
    if target.stat() and not replace:
        raise UsageError(f"{to} exists; choose another file, or pass --replace")
    with target.writing() as path, tempfile.TemporaryDirectory(prefix="framesift-") as unpacked:
        for _ in write_mp4(stretches, locate(unpacked), str(path), FULL):
            pass
    return target.uri
