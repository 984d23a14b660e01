"""When each of a camera's videos began. What is not known stays unknown: a file's modification time is no evidence."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from framesift.cameras.paths import Moment, moment_in

_SEAMLESS = timedelta(seconds=5)
_SAME_RECORDING = timedelta(minutes=20)  # Some containers hold the time at which the file was closed.


class Recording(NamedTuple):
    video: str
    uri: str
    seconds: float
    recorded_at: datetime | None  # What the container says.


def start_times(recordings: Sequence[Recording], zone: ZoneInfo) -> dict[str, datetime | None]:
    """For the videos of one camera, in UTC."""
    options = {each.video: possible_starts(each, zone) for each in recordings}
    starts = {video: found[0] if len(found) == 1 else None for video, found in options.items()}
    if undecided := [each for each in recordings if len(options[each.video]) > 1]:
        _settle_repeated_hour(undecided, recordings, options, starts)
    return starts


def possible_starts(recording: Recording, zone: ZoneInfo) -> list[datetime]:
    """The path wins over the container, whose time is often that of an export."""
    moment, container = moment_in(recording.video), recording.recorded_at
    if not (moment.start or moment.ambiguous) and (longer := moment_in(recording.uri)).start:
        moment = longer  # The source was a folder below the date.
    if moment.start is None:
        fits = container and not moment.ambiguous and moment.day in (None, container.astimezone(zone).date())
        return [container] if container and fits else []
    readings = _readings(moment, zone)
    return [each for each in readings if container and abs(each - container) < _SAME_RECORDING] or readings


def _readings(moment: Moment, zone: ZoneInfo) -> list[datetime]:
    """There are two in the hour that repeats when the clocks go back."""
    assert moment.start
    early, late = (
        moment.start.replace(tzinfo=moment.start.tzinfo or zone, fold=fold).astimezone(UTC) for fold in (0, 1)
    )
    if late <= early:
        return [early]
    return [early, late] if moment.summer_time is None else [early if moment.summer_time else late]


def _settle_repeated_hour(
    undecided: Sequence[Recording],
    recordings: Sequence[Recording],
    options: dict[str, list[datetime]],
    starts: dict[str, datetime | None],
) -> None:
    """A file lies where it alone continues a neighbour, or where the other reading is taken by another file."""
    near = {time.date() + timedelta(days) for each in undecided for time in options[each.video] for days in (-1, 0, 1)}
    taken = [_span(start, each) for each in recordings if (start := starts[each.video]) and start.date() in near]

    def is_free(span: tuple[datetime, datetime]) -> bool:
        return all(min(span[1], end) - max(span[0], start) < min(_SEAMLESS, (end - start) / 2) for start, end in taken)

    def continues(span: tuple[datetime, datetime]) -> bool:
        return any(abs(span[0] - end) < _SEAMLESS or abs(span[1] - start) < _SEAMLESS for start, end in taken)

    while True:
        free = {each: list(filter(is_free, (_span(time, each) for time in options[each.video]))) for each in undecided}
        likely = {each: list(filter(continues, spans)) or spans for each, spans in free.items()}
        claims = [spans[0][0] for spans in likely.values() if len(spans) == 1]
        sure = [
            (each, spans[0]) for each, spans in likely.items() if len(spans) == 1 and claims.count(spans[0][0]) == 1
        ]
        if not sure:
            return
        for each, span in sure:
            starts[each.video] = span[0]
            taken.append(span)
        undecided = [each for each in undecided if not starts[each.video]]


def _span(start: datetime, recording: Recording) -> tuple[datetime, datetime]:
    return start, start + timedelta(seconds=recording.seconds)
