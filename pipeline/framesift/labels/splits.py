"""Lists of videos: splits, video-level labels and frame counts."""

import re

from framesift.errors import UsageError
from framesift.files import Location
from framesift.labels.annotations import VIDEO_HEADING, split_line
from framesift.labels.names import classes_in_name
from framesift.user_files import read_lines, read_table

_LABEL_HEADING = r"label|class|category|target|(is )?(anomalous|anomaly|abnormal)"
_NORMAL = re.compile(
    r"no?|false|negative|none|a|normal.*|ok(ay)?|safe|benign|good|fine|clean|ordinary|regular|usual|nothing|background"
    r"|no[nt]?[ _-]*(anomal|abnormal|violen|fight|incident|event).*",
    re.IGNORECASE,
)
_ANOMALOUS = re.compile(
    r"y(es)?|true|positive|bad|unsafe|fires?|fall(s|ing|en)?|riots?|(b[12456]|g)(-(b[12456]|g|0))*"
    r"|(car|road|traffic)?[ _-]*(accident|crash).*"
    r"|(anomal|abnormal|incident|suspicious|violen|crim|fight|assault|abuse|arrest|arson|burglar|explosion|robber"
    r"|shooting|shoplift|steal|theft|vandal|intrusion|flood|smoke|panic)\w*",
    re.IGNORECASE,
)


def _entries(file: Location, second_heading: str) -> list[tuple[str, str, str | None]]:
    """(file and line, name, what follows the name), from a table or from plain lines."""
    columns = {"video": VIDEO_HEADING, "second": second_heading}
    if (rows := read_table(file, columns, required=["video"])) is not None:
        entries = [(row.line, row["video"], row["second"] if "second" in row.headings else None) for row in rows]
    else:
        lines = [(number, *split_line(line)) for number, line in read_lines(file) if not line.startswith("#")]
        entries = [(number, name, words[0] if words else None) for number, name, words in lines]
    if not entries:
        raise UsageError(f"{file}: no videos are listed in it")
    return [(f"{file}, line {number}", name, second) for number, name, second in entries]


def read_names(file: Location) -> list[str]:
    return list(dict.fromkeys(name for _, name, _ in _entries(file, _LABEL_HEADING)))


def label_in_name(name: str, origin: str) -> bool:
    if (classes := classes_in_name(name)) is None:
        raise UsageError(f"{origin}: the name '{name}' does not say whether it is anomalous; give a CSV of video,label")
    return bool(classes)


def _is_anomaly(label: str, origin: str) -> bool:
    if _NORMAL.fullmatch(label):
        return False
    try:
        number = float(label.replace(",", "."))
    except ValueError:
        if _ANOMALOUS.fullmatch(label):
            return True
    else:
        if number >= 0 and number.is_integer():
            return number > 0
    raise UsageError(f"{origin}: the label '{label}' is unclear; use 0 or normal, and 1 or anomalous")


def read_labels(file: Location) -> dict[str, bool]:
    """Whether each video is anomalous. A label that is no known word for either side is refused."""
    labels: dict[str, bool] = {}
    for origin, name, label in _entries(file, _LABEL_HEADING):
        is_frame_count = label is not None and label.isdigit() and int(label) > 1 and classes_in_name(name) is not None
        anomalous = label_in_name(name, origin) if label is None or is_frame_count else _is_anomaly(label, origin)
        if labels.setdefault(name, anomalous) != anomalous:
            raise UsageError(f"{origin}: '{name}' is labelled both normal and anomalous")
    return labels


def read_frame_counts(file: Location) -> dict[str, int]:
    counts = {}
    for origin, name, count in _entries(file, r"((frame|num|n|total) ?)?(frames|count)|length"):
        if not (count and count.isdigit() and 0 < int(count) < 2**31):
            raise UsageError(f"{origin}: expected a name and then its number of frames, not '{count or ''}'")
        counts[name] = int(count)
    return counts
