"""All the metrics of one score set. docs/evaluating.md defines them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from framesift.arrays import Floats
from framesift.errors import UsageError
from framesift.evaluation import bootstrap
from framesift.evaluation.ranking import Keys, Ranking, lowest_key, rank, scores_of, to_keys, with_scores
from framesift.evaluation.reduction import OVERLAPS, Reduced
from framesift.labels.settings import EvaluationSettings

HEADLINE = ("auc", "ap", "ap_trapezoid", "far", "anomaly_auc", "f1")
FURTHER = ("macro_auc", "normalised_auc", "video_auc", "segment_auc", "segment_f1", "segment_map")


@dataclass(frozen=True)
class Measured:
    values: dict[str, Any]
    resamples: dict[str, Floats]
    lengths: dict[str, int]
    intervals: dict[str, list[list[int]]]


class Tally:
    """Gathers videos into one array of keys, at four bytes a frame."""

    def __init__(self, most_frames: int, protocol: EvaluationSettings) -> None:
        self._keys, self._filled = np.empty(most_frames, np.uint32), 0
        self._videos: dict[str, Reduced] = {}
        self._protocol = protocol

    def add(self, name: str, video: Reduced) -> None:
        place = self._keys[self._filled : self._filled + len(video.frame_keys)]
        if len(place) < len(video.frame_keys):
            raise UsageError(f"'{name}' has more scores than the videos table gives it frames")
        place[:] = video.frame_keys
        self._filled += len(place)
        self._videos[name] = replace(video, frame_keys=place)

    def measure(self) -> Measured:
        """Call it once: it sorts the keys in place."""
        protocol, keys, threshold = self._protocol, self._keys[: self._filled], self._protocol.threshold
        videos = [self._videos[name] for name in sorted(self._videos)]
        resamples = bootstrap.resample([video.frame_keys for video in videos], keys, protocol)
        classes = {
            name: _class_metrics([video for video in videos if name in video.classes], threshold)
            for name in sorted({name for video in videos for name in video.classes})
        }
        normal = [video.frame_keys for video in videos if not video.anomalous]
        alarms = sum(int((frames >= lowest_key(threshold)).sum()) for frames in normal)
        peaks = to_keys(np.array([video.peak for video in videos]), np.array([video.anomalous for video in videos]))
        segments = _rank_together([video.segment_keys for video in videos], threshold)
        normalised_auc, own_aucs = _normalised_auc(videos), [each.auc for each in videos if each.auc is not None]
        keys.sort()
        frames = rank(keys, threshold)
        by_overlap = _detection_ap(videos)
        values: dict[str, Any] = {
            "auc": frames.auc,
            "ap": frames.ap,
            "ap_trapezoid": frames.ap_trapezoid,
            "far": alarms / count if (count := sum(map(len, normal))) else None,
            "anomaly_auc": rank(keys, threshold, only_anomalous_videos=True).auc,
            "f1": frames.f1,
            "macro_auc": float(np.mean(own_aucs)) if own_aucs else None,
            "normalised_auc": normalised_auc,
            "video_auc": _rank_together([peaks], threshold).auc,
            "segment_auc": segments.auc,
            "segment_f1": segments.f1,
            "segment_map": float(np.mean(list(by_overlap.values()))) if by_overlap else None,
        }
        values |= {
            "undefined": {name: _why_undefined(name, frames) for name, value in values.items() if value is None},
            "videos": len(videos),
            "macro_auc_videos": len(own_aucs),
            "frames": len(keys),
            "anomalous_frames": frames.positives,
            "intervals": {
                name: None if values[name] is None else bootstrap.interval(resamples[name]) for name in HEADLINE
            },
            "segment_ap_by_overlap": by_overlap,
            "classes": classes,
            "roc": [(0, 0), *((false / frames.negatives, true / frames.positives) for true, false in frames.curve)]
            if frames.negatives
            else [],
            "precision_recall": [(true / frames.positives, true / (true + false)) for true, false in frames.curve],
        }
        lengths = {name: len(video.frame_keys) for name, video in self._videos.items()}
        return Measured(
            values, resamples, lengths, {name: video.intervals.tolist() for name, video in self._videos.items()}
        )


def _rank_together(pieces: list[Keys], threshold: float) -> Ranking:
    keys = np.concatenate(pieces)
    keys.sort()
    return rank(keys, threshold)


def _normalised_auc(videos: list[Reduced]) -> float | None:
    """Each video's scores are first stretched to run from 0 to 1."""
    keys, filled = np.empty(sum(len(video.frame_keys) for video in videos), np.uint32), 0
    for own in (video.frame_keys for video in videos if len(video.frame_keys)):
        scores = scores_of(own).astype(float)
        keys[filled : (filled := filled + len(own))] = with_scores(own, (scores - scores.min()) / (np.ptp(scores) or 1))
    keys.sort()
    return rank(keys, threshold=1).auc


def _class_metrics(videos: list[Reduced], threshold: float) -> dict[str, Any]:
    ranking = _rank_together([video.frame_keys for video in videos], threshold)
    frames = ranking.positives + ranking.negatives
    return {"videos": len(videos), "frames": frames, "auc": ranking.auc, "ap": ranking.ap, "f1": ranking.f1}


def _detection_ap(videos: list[Reduced]) -> dict[str, float]:
    if not (wanted := sum(len(video.intervals) for video in videos)):
        return {}
    detections = np.concatenate([video.detections for video in videos])
    detections.sort()
    by_overlap = {}
    for number, overlap in enumerate(OVERLAPS):
        hits = np.sort(np.array([peak for video in videos for peak in video.matches[number]], detections.dtype))
        precision = (len(hits) - np.searchsorted(hits, hits)) / (len(detections) - np.searchsorted(detections, hits))
        by_overlap[str(overlap)] = float(precision.sum() / wanted)
    return by_overlap


def _why_undefined(metric: str, frames: Ranking) -> str:
    if metric == "far":
        return "no video is normal"
    if not frames.positives:
        return "no frame is anomalous"
    return {
        "video_auc": "no video is normal",
        "anomaly_auc": "the anomalous videos have no normal frame",
        "macro_auc": "no video has both labels",
        "auc": "no frame is normal",
        "normalised_auc": "no frame is normal",
    }.get(metric, "the segments all have one label")
