"""Where the anomalies are: the benchmarks' text files, and spreadsheets of video, start and end."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal

import numpy as np

from framesift.arrays import runs
from framesift.errors import UsageError
from framesift.files import Location
from framesift.labels.names import classes_in_name
from framesift.labels.settings import EvaluationSettings
from framesift.sources.source import VIDEO_SUFFIXES
from framesift.user_files import Row, read_lines, read_table

Unit = Literal["frames", "seconds"]
VIDEO_HEADING = r"(video|file|clip|recording|footage)s?( ?(name|id|path|file))?|name|path"
_COLUMNS = {  # start1, end1, start2 and so on head the benchmarks' style, which is read by line
    "video": VIDEO_HEADING,
    "start": r"(?!start ?\d$)(\w+ )?(start|begin|from|onset|first frame)(ing|s)? ?(?!date)[\w ]*",
    "end": r"(\w+ )?(end|stop|finish|last frame)(ing|s)? ?(?!date)[\w ]*|(to|until)( \w+)*",
    "class": r"class|label|category|kind|type|event|anomaly( type)?",
}
_NAME_WITH_SUFFIX = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, VIDEO_SUFFIXES))}))(?=[\s,;|\"]|$)", re.IGNORECASE)
# It follows the name, as in Abuse028_x264.mp4|1412|[165, 240].
_COUNT_AND_LIST = re.compile(r"""[\s,;|"]+(\d[\d.,' \xa0\u202feE+]{0,20}?)[\s,;|"]+\[([^\]]*)\]""")
_WHOLE_NUMBER = re.compile(r"-?\d+(\.0*)?")
_NUMBER_OR_TIME = re.compile(r"-?\d[\d.:]*")
_SCIENTIFIC = re.compile(r"-?\d([.,]\d+)?[eE][+-]?\d\d?")
_FRACTION = re.compile(r"\d+[.,](?!\d{3}$)\d*[1-9]\d*")  # 1.234 may be a frame number with a thousands mark
_UNITS: dict[str, tuple[Unit, float]] = {
    "frame": ("frames", 1),
    r"\bms\b|millisec": ("seconds", 0.001),
    r"\bmin(ute)?s?$": ("seconds", 60),
    r"\bs\b|(?<!milli)sec": ("seconds", 1),
}
_ADD_HEADER = "add a header such as video,start_seconds,end_seconds"
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?) ?([ap]m)?", re.IGNORECASE)


@dataclass(frozen=True)
class Annotation:
    """One video's anomalous stretches. Frames are half-open, whatever the file's convention was."""

    name: str
    origin: str  # the file and line, for messages
    intervals: tuple[tuple[float, float], ...] = ()
    unit: Unit = "frames"
    classes: tuple[str, ...] = ()
    frames: int | None = None  # the video's length, where the file states it

    def merged(self, other: "Annotation") -> "Annotation":
        classes = tuple(dict.fromkeys(self.classes + other.classes))
        unit = self.unit if self.intervals else other.unit
        return replace(self, intervals=self.intervals + other.intervals, unit=unit, classes=classes)


def from_mask(name: str, origin: str, mask: Any) -> Annotation:
    if mask.size != len(np.atleast_1d(mask.squeeze())) or not np.isin(mask, (0, 1)).all():
        raise UsageError(f"{origin}: a mask must be a 0 or 1 for each frame")
    intervals = tuple((int(start), int(end)) for start, end in runs(mask.ravel() == 1))
    return Annotation(name, origin, intervals, classes=classes_in_name(name) or (), frames=mask.size)


def read_annotations(file: Location, protocol: EvaluationSettings) -> list[Annotation]:
    rows = read_table(file, _COLUMNS, required=("video", "start", "end"))
    annotations = _from_lines(file, protocol.unit) if rows is None else _from_table(file, list(rows), protocol.unit)
    if not annotations:
        raise UsageError(f"{file}: no annotations in it")
    extra = protocol.interval_ends == "inclusive"
    spellings: dict[str, str] = {}  # A class is spelled as it is the first time.
    annotations = [
        replace(each, classes=tuple(dict.fromkeys(spellings.setdefault(x.casefold(), x) for x in each.classes)))
        for each in annotations
    ]
    return [
        replace(each, intervals=tuple((start, end + extra) for start, end in each.intervals))
        if each.unit == "frames"
        else each
        for each in annotations
    ]


def split_line(line: str) -> tuple[str, list[str]]:
    """A video's name, and the words after it. A name with spaces needs its suffix, quotes, or a tab after it."""
    match = re.match(r'"([^"]+)"', line) or _NAME_WITH_SUFFIX.match(line) or re.match(r"([^\t|]+)[\t|]", line)
    match = match or re.match(r"([^\s,;]*)", line)
    assert match
    return match[1].strip(), re.findall(r'[^\s,;|"\[\]]+', line[match.end() :].partition(" #")[0])


def _is_normal(label: str) -> bool:
    return label.lower().startswith("normal")


def _classes(name: str, labels: Iterable[str]) -> tuple[str, ...]:
    return tuple(label for label in labels if label and not _is_normal(label)) or classes_in_name(name) or ()


def _from_lines(file: Location, unit: Unit | None) -> list[Annotation]:
    """name [frame count] [class] start end start end ... [anything else]"""
    parsed: list[tuple[Annotation, list[int]]] = []
    for number, line in read_lines(file):
        name, words = split_line(line)
        words = list(map(_plain, words))
        is_data = parsed or any(map(_NUMBER_OR_TIME.fullmatch, words[:3])) or _is_normal("".join(words[:1]))
        if line.startswith("#") or not (is_data or classes_in_name(name) == ()):
            continue  # a comment, a title or a header
        origin, frames = f"{file}, line {number}", None
        is_counted_normal = words[1:] == ["-1"] and classes_in_name(name) == ()
        if is_counted := _COUNT_AND_LIST.match(line, line.index(name) + len(name)):
            frames = int(_moment(is_counted[1], "frames", 1, origin))
            words = re.findall(r"[^\s,]+", is_counted[2]) or ["-1", "-1"]
        elif len(words) > 1 and words[0].isdigit() and (words[1][0].isalpha() or is_counted_normal):
            frames = int(words.pop(0))
            words = ["-1", "-1"] if words == ["-1"] else words
        labels = list(itertools.takewhile(lambda word: word[0].isalpha(), words))
        numbers = list(itertools.takewhile(_WHOLE_NUMBER.fullmatch, words[len(labels) :]))
        if len(numbers) < 2 and not (_is_normal("".join(labels)) or classes_in_name(name) == ()):
            raise UsageError(f"{origin}: expected a name, then start and end frames; for times, {_ADD_HEADER}")
        rest = words[len(labels) + len(numbers) :][:2]
        if len(rest) == 2 and all(map(_NUMBER_OR_TIME.fullmatch, rest)) and "-1" not in numbers:
            raise UsageError(f"{origin}: '{rest[0]}' is not a frame number; for times, {_ADD_HEADER}")
        own_spreadsheet = "-1" not in numbers and classes_in_name(name) is None and re.search(r"[,;|]\s*\d", line)
        if own_spreadsheet and not (unit or is_counted):
            raise UsageError(f"{origin}: frames or seconds? Pass --set evaluation.unit=frames, or {_ADD_HEADER}")
        annotation = Annotation(name, origin, unit=unit or "frames", classes=_classes(name, labels), frames=frames)
        parsed.append((annotation, [int(float(word)) for word in numbers]))
    columns = _interval_columns([numbers for _, numbers in parsed])
    return [replace(each, intervals=_pairs(numbers[:columns], each.origin)) for each, numbers in parsed]


def _interval_columns(lines: list[list[int]]) -> int | None:
    """How many numbers of a line are intervals, if the file as a whole shows that other columns follow."""
    after_padding = [
        place + 1
        for numbers in lines
        for place in range(1, len(numbers) - 1, 2)
        if numbers[place - 1 : place + 1] == [-1, -1] and numbers[place + 1] != -1
    ]
    if after_padding:
        return max(after_padding)
    odd_everywhere = len(lines) > 1 and all(len(numbers) % 2 for numbers in lines)
    return -1 if odd_everywhere else None


def _pairs(numbers: list[int], origin: str) -> tuple[tuple[float, float], ...]:
    if len(numbers) % 2:
        raise UsageError(f"{origin}: the start frame {numbers[-1]} has no end")
    pairs = zip(numbers[::2], numbers[1::2], strict=True)
    return tuple(_interval(start, end, origin) for start, end in pairs if (start, end) != (-1, -1))


def _interval(start: float, end: float, origin: str) -> tuple[float, float]:
    if not 0 <= start <= end:
        raise UsageError(f"{origin}: {start:g} to {end:g} is not an interval; the start must come first, at 0 or later")
    return start, end


def _from_table(file: Location, rows: list[Row], default_unit: Unit | None) -> list[Annotation]:
    timed = [row for row in rows if {row["start"], row["end"]} - {"", "-", "-1"} and not _is_normal(row["class"])]
    unit, scale = _unit(file, timed, default_unit)
    timed_lines, annotations = {row.line for row in timed}, []
    for row in rows:
        origin = f"{file}, line {row.line}"
        if not row["video"]:
            raise UsageError(f"{origin}: the video is not named")
        if row.line in timed_lines:
            start, end = (_moment(row[role], unit, scale, origin) for role in ("start", "end"))
            classes = _classes(row["video"], [row["class"]])
            annotations.append(Annotation(row["video"], origin, (_interval(start, end, origin),), unit, classes))
        else:
            annotations.append(Annotation(row["video"], origin))
    return annotations


def _unit(file: Location, rows: list[Row], default: Unit | None) -> tuple[Unit, float]:
    """The unit of a table, and what to multiply its plain numbers by."""
    if not rows:
        return "frames", 1
    headings = [rows[0].headings[role] for role in ("start", "end")]
    stated = {meaning for pattern, meaning in _UNITS.items() for heading in headings if re.search(pattern, heading)}
    if len(stated) > 1:
        raise UsageError(f"{file}: the start and end columns have different units")
    if stated:
        return stated.pop()
    values = [row[role] for row in rows for role in ("start", "end")]
    timelike = "time" in headings[0] or all(":" in value or value == "0" for value in values)
    if default or timelike or any(map(_FRACTION.fullmatch, values)):
        return default or "seconds", 1
    row = next(row for row in rows if ":" not in row["start"] or ":" not in row["end"])
    raise UsageError(
        f"{file}, line {row.line}: is {row['start']} to {row['end']} in frames or seconds? Name the columns "
        "start_frame and end_frame, or start_seconds and end_seconds, or pass --set evaluation.unit=frames (or seconds)"
    )


def _plain(text: str) -> str:
    """A spreadsheet may save 100 as 1.00E+02."""
    return f"{Decimal(text.replace(',', '.')).normalize():f}" if _SCIENTIFIC.fullmatch(text) else text


def _moment(text: str, unit: Unit, scale: float, origin: str) -> float:
    text = _plain(text)
    if unit == "frames":
        if re.fullmatch(r"[1-9]\d{0,2}([,.' \xa0\u202f]\d{3})+", text) and not text.endswith(".000"):
            return int(re.sub(r"\D", "", text))
        if re.fullmatch(r"-?\d+([.,]0{1,2})?", text):
            return int(re.split("[.,]", text)[0])
        raise UsageError(f"{origin}: '{text}' is not a frame number")
    if clock := _CLOCK.fullmatch(text):
        hours = int(clock[1] or 0)
        if clock[4]:
            if not clock[1]:
                raise UsageError(
                    f"{origin}: '{text}' is a time of day; give the time from the video's start, as h:mm:ss"
                )
            hours = hours % 12 + 12 * (clock[4].lower() == "pm")  # a spreadsheet shows 0:01:30 as 12:01:30 AM
        return hours * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise UsageError(f"{origin}: is the comma in '{text}' a decimal mark? Write it with a point, or with no mark")
    if number := re.fullmatch(r"(-?\d+(?:[.,]\d*)?) ?s?", text):
        return float(number[1].replace(",", ".")) * scale
    raise UsageError(f"{origin}: '{text}' is neither seconds nor a time such as 1:02:30.5")
