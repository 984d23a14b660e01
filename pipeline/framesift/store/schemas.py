"""The stored tables. schemas/ and docs/tables.md are generated from this file."""

from functools import cache, reduce

import pyarrow as pa

FORMAT_VERSION = 2


def _column(name: str, kind: pa.DataType, meaning: str) -> pa.Field:
    return pa.field(name, kind, metadata={"doc": meaning})


_VIDEO = _column("video", pa.string(), "The video's id: its path from the source's own name down")
_TIME = pa.timestamp("us", "UTC")
_CAMERA = _column("camera", pa.string(), "The camera, by the path or the `cameras` setting")
_BOX = "left, top, right and bottom, in fractions of the picture"
_RANGE = [
    _column("start_frame", pa.int64(), "First frame, counted from 0 in display order"),
    _column("end_frame", pa.int64(), "One past the last frame"),
    _column("start_seconds", pa.float64(), "Time of the first frame; null for imports of unknown rate"),
    _column("end_seconds", pa.float64(), "Time at which the last frame ends"),
]

VIDEOS = pa.schema(
    [
        _VIDEO,
        _column("uri", pa.string(), "Where it was read from, with archives written as folders"),
        _column("frames", pa.int64(), "Frames decoded"),
        _column("fps", pa.float64(), "Mean frame rate"),
        _column("seconds", pa.float64(), "Length of the footage, without its pauses"),
        _column("width", pa.int32(), "Width as displayed, after rotation and pixel aspect"),
        _column("height", pa.int32(), "Height as displayed"),
        _column("status", pa.string(), "ok, partial (damaged; what could be read is stored) or failed"),
        _column("error", pa.string(), "The cause, if anything went wrong"),
        _column("recorded_at", _TIME, "When the container says that the recording began"),
        _column("stamp", pa.string(), "Size with time, ETag or CRC. When this changes, the content is compared"),
        _column("fingerprint", pa.string(), "A hash of the file's size and both ends, equal for copies"),
        _column("source", pa.string(), "JSON that leads to the bytes; null for an imported video"),
        _column("failed_recipes", pa.list_(pa.string()), "Digests of the feature recipes that it failed under"),
        _column("retry", pa.bool_(), "Whether the cause may pass, so that the next run tries again"),
        _column(
            "crc32", pa.uint32(), "The CRC-32 of the whole file; null if it was imported, or last read in format 1"
        ),
        _CAMERA,
        _column("start_time", _TIME, "When it began, by its path or else its container; null if that is unknown"),
        _column("pauses", pa.list_(pa.list_(pa.float64())), "The start and end of each pause in the recording"),
        _column("lenses", pa.list_(pa.int32()), "Its further video tracks; each is the video ID#TRACK"),
    ]
)


_FURTHER = {
    "tokens": "TimeSformer only: each frame's mean patch token",
    "box": f"Motion only: where the picture moves most, as {_BOX}",
    "abruptness": "Motion only: from 0 for steady motion to 2 for a dead stop; NaN under 5 frames a second",
}


@cache
def features(width: int, further: tuple[tuple[str, tuple[int, ...]], ...] = ()) -> pa.Schema:
    """`further` has the name of each further column, and the shape of its values."""
    columns = [
        _VIDEO,
        _column("snippet", pa.int32(), "Counted from 0"),
        _column("crop", pa.int32(), "0 centre or whole; 1 to 4 the corners in reading order; 5 to 9 their mirrors"),
        *_RANGE,
        _column("frame_seconds", pa.list_(pa.float64()), "Time of each frame in the snippet"),
        _column("embedding", pa.list_(pa.float32(), width), "The encoder's output, not normalised"),
    ]
    for name, shape in further:
        kind = reduce(pa.list_, reversed(shape), pa.float32())
        columns.append(_column(name, kind, _FURTHER.get(name, "A further output of the encoder")))
    return pa.schema(columns)


SCORES = pa.schema(
    [
        _VIDEO,
        _column("frame", pa.int64(), "Counted from 0 in display order"),
        _column("seconds", pa.float64(), "From the timestamps, with frame 0 at 0; null for imports of unknown rate"),
        _column("score", pa.float32(), "0 to 1"),
        _column("anomalous", pa.bool_(), "Whether the score reaches the threshold, and so lies in an event"),
    ]
)

EVENTS = pa.schema(
    [
        _VIDEO,
        *_RANGE,
        _column("peak_score", pa.float32(), "The highest score in it"),
        _column("peak_frame", pa.int64(), "The middle frame of the snippet with that score"),
        _column("peak_seconds", pa.float64(), "That frame's time"),
        _column("reason", pa.string(), "Why it was flagged, as a sentence"),
        _column("kind", pa.string(), "TRACE: the kind of incident"),
        _column("setting", pa.string(), "TRACE: the setting that was inferred or named"),
        _column("anomalous_sentences", pa.list_(pa.string()), "TRACE: the nearest anomalous sentences"),
        _column("normal_sentences", pa.list_(pa.string()), "TRACE: the nearest normal sentences"),
        _column("box", pa.list_(pa.float32()), f"TRACE: where it is at its peak, as {_BOX}"),
        _CAMERA,
        _column("start_time", _TIME, "When it began; null if the video's time is unknown"),
        _column("end_time", _TIME, "When it ended"),
    ]
)

MARKS = pa.schema(
    [
        _column("incident", pa.string(), "The id that the incident had when it was marked"),
        _column("mark", pa.string(), "confirmed or dismissed"),
        _column("note", pa.string(), "What the reviewer wrote"),
        _column("marked_at", _TIME, "When. Of marks that overlap, the latest counts"),
        _VIDEO,
        _column("fingerprint", pa.string(), "That of the footage. The mark never passes to other footage"),
        _column("crc32", pa.uint32(), "Likewise"),
        *_RANGE,
        _column("peak_frame", pa.int64(), "The frame whose look the ranking learns from"),
        _column("kind", pa.string(), "The kind that it was flagged as"),
    ]
)
