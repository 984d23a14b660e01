"""What a path says, as recorders write it. docs/review.md lists their layouts."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone

LENS = re.compile(r"#\d\d?$")  # This follows the path of a file's further lens.
_GAP = r"[-_. ]?"
_DATE = rf"(?P<year>(?:19[89]|20\d)\d){_GAP}(?P<month>0[1-9]|1[0-2]){_GAP}(?P<day>0[1-9]|[12]\d|3[01])"
_EITHER_DATE = r"(?P<first>\d\d?)[-_.](?P<second>\d\d?)[-_.](?P<year>20\d\d)"
_TIME = (
    r"(?P<hour>[01]\d|2[0-3]|\d(?=[-_.:h]))[-_.:h]?(?P<minute>[0-5]\d)(?:[-_.:m]?(?P<sec>[0-5]\d)(?P<fraction>\.\d{1,6}|\d{3})?)?"
    r"(?!\d)s? ?(?P<half>[AP]M)?(?P<zone>Z(?![a-z])|_?UTC|\+\d\d:?\d\d(?!\d)|-\d\d:\d\d(?![\d:]))?"
)
_BETWEEN = r"(?:[-_.T ]|, | - | at |__)?"
_STAMPS = [re.compile(rf"(?<!\d){each}{_BETWEEN}{_TIME}", re.IGNORECASE) for each in (_DATE, _EITHER_DATE)]
_DATES = [re.compile(rf"(?<!\d){each}(?!\d)") for each in (_DATE, _EITHER_DATE)]
_TIME_OF_DAY = re.compile(rf"(?<![\da-z]){_TIME}", re.IGNORECASE)
_UNIX = re.compile(r"(?<![\da-f])(1\d{9})(\.\d{1,6}|\d{3})?(?![\da-f])", re.IGNORECASE)
_FRIGATE = re.compile(rf"(?:^|/){_DATE}/(?P<hour>\d\d)/[^/]+/(?P<minute>\d\d)\.(?P<sec>\d\d)\.mp4$")
_HXVS = re.compile(r"^[AP](\d{6}_\d{6})_\d{6}$")  # An alarm or a planned recording, with its start and end.
_MINUTE_IN_HOUR = re.compile(r"(?P<minute>[0-5]\d)(?:[-_.m]?(?P<sec>[0-5]\d))?s?", re.IGNORECASE)
_NESTED_DATE = re.compile(r"(?<![^/])((?:19[89]|20\d)\d)[/-]?(0?[1-9]|1[0-2])/(0?[1-9]|[12]\d|3[01])(?=/)")
_ZONEMINDER_DEEP = re.compile(r"(?<![^/])(\d\d)/(\d\d)/(\d\d)/(\d\d)/(\d\d)/(\d\d)(?=/[^/]+$)")
_DATE_FOLDER = re.compile(rf"(?:19[89]|20\d)\d(?:[-_.T ]?\d\d){{0,5}}|{_EITHER_DATE}")
_HOUR_FOLDER = re.compile(r"([01]\d|2[0-3])(?:hour|h)?", re.IGNORECASE)
# Recorders sort files into such folders, and begin their names with such words. Neither names a camera.
_FILING = re.compile(r"dav|jpg|mp4|(mp4)?record(ings?)?|new|stored|alerts|events|clips|exports|dcim", re.IGNORECASE)
_NO_CAMERA = re.compile(
    r"(rec([ms]\w\w)?(_dst)?|record(ing)?|vid(eo)?|mov|img|pxl|clip|motion|alarm|event)?", re.IGNORECASE
)


@dataclass(frozen=True)
class Moment:
    start: datetime | None = None  # It has no zone if it is the recorder's local time.
    day: date | None = None  # The path may give this, and no time.
    ambiguous: bool = False  # Its day and month could be swapped.
    summer_time: bool | None = None  # Reolink says so, which settles the hour that repeats.


def moment_in(path: str) -> Moment:
    if frigate := _FRIGATE.search(LENS.sub("", path)):
        return _moment(frigate.groupdict() | {"zone": "Z"})
    *folders, stem = _parts(path)
    stem = _HXVS.sub(r"20\1", stem)
    summer_time = "_DST" in stem if re.match(r"Rec[MS]\w\w_", stem) else None
    for name in (stem, *folders[:-2:-1]):  # A folder for each event may carry the time too.
        if stamp := next(filter(None, (pattern.search(name) for pattern in _STAMPS)), None):
            return _moment(stamp.groupdict(), summer_time)
        if unix := _UNIX.search(name):
            return Moment(datetime.fromtimestamp(int(unix[1]) + _fraction(unix[2]), UTC))
    dated = ((place, pattern.search(name)) for place, name in enumerate([*folders, stem]) for pattern in _DATES)
    if not (dates := [(place, match) for place, match in dated if match]):
        return Moment()
    place, day = dates[-1]
    hours = [match[1] for name in folders[place + 1 :] if (match := _HOUR_FOLDER.fullmatch(name))]
    if hours and (minute := _MINUTE_IN_HOUR.fullmatch(stem)):
        return _moment(day.groupdict() | minute.groupdict() | {"hour": hours[-1]})
    times = _TIME_OF_DAY.finditer(stem) if place < len(folders) and not stem.endswith("-video") else ()
    # Four digits alone are more likely a counter than a time.
    clock = next((each for each in times if each["sec"] and len(each["hour"]) == 2), None)
    return _moment(day.groupdict() | (clock.groupdict() if clock else {}))


def camera_in(path: str) -> list[str]:
    """The folders that name a camera, and then the channel, if the file's name has one beside its time."""
    *folders, stem = _parts(path)
    names, dated = list[str](), False
    start = moment_in(path).start if any(map(_HOUR_FOLDER.fullmatch, folders)) else None
    for name in folders:
        is_date = bool(_DATE_FOLDER.fullmatch(name) or _UNIX.fullmatch(name))
        is_hour = dated and (hour := _HOUR_FOLDER.fullmatch(name)) and (not start or start.hour == int(hour[1]))
        if not (is_date or is_hour or _FILING.fullmatch(name) or stem == f"{name}-video"):
            names.append(name)
        dated = (dated or is_date) and not is_hour
    stamp = next(filter(None, (pattern.search(stem) for pattern in (*_STAMPS, _UNIX))), None)
    channel = stem[: stamp.start()].strip("-_. ") if stamp else ""
    return names if _NO_CAMERA.fullmatch(channel) or names[-1:] == [channel] else [*names, channel]


def _parts(path: str) -> list[str]:
    """Its folders and its stem. A date that is spread over folders becomes one folder."""
    path = _ZONEMINDER_DEEP.sub(r"20\1-\2-\3 \4-\5-\6", path)
    path = _NESTED_DATE.sub(lambda match: f"{match[1]}-{match[2]:0>2}-{match[3]:0>2}", path)
    return re.sub(r"\.[A-Za-z][A-Za-z0-9]{1,4}$|\.26[45]$", "", LENS.sub("", path)).split("/")


def _moment(fields: dict[str, str | None], summer_time: bool | None = None) -> Moment:
    def number(name: str) -> int:
        return int(fields.get(name) or 0)

    month, day = number("month"), number("day")
    if "first" in fields:
        month, day = sorted((number("first"), number("second")))
        if month != day <= 12:
            return Moment(ambiguous=True)
    with suppress(ValueError):
        when = date(number("year"), month, day)
        if "hour" not in fields:
            return Moment(day=when)
        hour = number("hour") % 12 + 12 * (half.upper() == "PM") if (half := fields.get("half")) else number("hour")
        start = datetime.combine(when, time(hour, number("minute"), number("sec")), _zone(fields.get("zone")))
        return Moment(start + timedelta(seconds=_fraction(fields.get("fraction"))), when, summer_time=summer_time)
    return Moment()


def _fraction(digits: str | None) -> float:
    return float(f"0.{digits.lstrip('.')}") if digits else 0


def _zone(text: str | None) -> timezone | None:
    if not text or text[0] not in "+-":
        return UTC if text else None
    return timezone(int(f"{text[0]}1") * timedelta(hours=int(text[1:3]), minutes=int(text[-2:])))
