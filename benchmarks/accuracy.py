"""The accuracy tables of docs/methods.md, through the command line.

DATA holds fights/{fight,normal}/, ucf-crime/videos/, and in ucf-crime/ the lists and i3d_rgb_32_segments.zip.
"""

import argparse
import json
import statistics
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.measuring import command, print_headings, print_row
from framesift.job import Job
from framesift.labels.names import stem

JOBS = Path(__file__).parents[1] / "jobs"
NO_MEDIA = ("--set", "report.pictures=0", "--set", "report.clips=0")


def peaks(out, name):
    table = pq.read_table(out / "scores" / name).group_by("video").aggregate([("score", "max")]).sort_by("video")
    return dict(zip(table["video"].to_pylist(), table["score_max"].to_pylist(), strict=True))


def zero_shot(data, out):
    files = [JOBS / "trace-ablation.yaml", JOBS / "trace-costlier.yaml"]
    for file in files:
        command("run", data / "fights", "--out", out / "fights", "--job", file, *NO_MEDIA)
    is_fight = np.array(["/fight/" in video for video in peaks(out / "fights", "default")])
    draws = np.random.default_rng(0).integers(len(is_fight), size=(1000, len(is_fight)))

    def measure(name):
        scores = np.array(list(peaks(out / "fights", name).values()))
        return scores, np.array([roc_auc_score(is_fight[draw], scores[draw]) for draw in draws])

    _, default = measure("default")
    print_headings("Fights", "clip AUC [95%]", "less the default's [95%]", "fights flagged", "normal flagged")
    for name in dict.fromkeys(job.name for file in files for job in Job.load(file).expand()):
        scores, resampled = measure(name)
        low, high = np.quantile(resampled, [0.025, 0.975])
        difference = "{:+.3f} to {:+.3f}".format(*np.quantile(resampled - default, [0.025, 0.975]))
        flagged = (f"{(scores[kind] >= 0.5).sum()} of {kind.sum()}" for kind in (is_fight, ~is_fight))
        print_row(name, f"{roc_auc_score(is_fight, scores):.3f} [{low:.3f}, {high:.3f}]", difference, *flagged)

    command("run", data / "ucf-crime/videos", "--out", out / "videos", *NO_MEDIA)
    print_headings("UCF-Crime video", "peak")
    for video, peak in peaks(out / "videos", "trace").items():
        print_row(stem(video), peak)


def linear_scores(store, train_list, folder):
    """Logistic regression on each training video's mean, applied to every segment."""
    table = pq.read_table(store / "features/i3d").sort_by([("video", "ascending"), ("snippet", "ascending")])
    names = [stem(video) for video in table["video"].to_pylist()[::32]]
    segments = dict(
        zip(names, table["embedding"].combine_chunks().flatten().to_numpy().reshape(len(names), 32, -1), strict=True)
    )
    training = [stem(line) for line in train_list.read_text().split()]
    model = LogisticRegression(C=10, max_iter=2000)  # the best of six in cross-validation on the training videos
    model.fit([segments[name].mean(axis=0) for name in training], [not name.startswith("Normal") for name in training])
    folder.mkdir(exist_ok=True)
    for name in segments.keys() - training:
        np.save(folder / f"{name}.npy", model.predict_proba(segments[name])[:, 1])
    return folder


def trm(data, out):
    data, store = data / "ucf-crime", out / "ucf-crime"
    counts, train_list = ("--frame-counts", data / "Test_Annotation_with_frame_counts.txt"), data / "Anomaly_Train.txt"
    truth = ("--annotations", data / "Temporal_Anomaly_Annotation.txt")
    cost = command("import", "features", data / "i3d_rgb_32_segments.zip", "--out", store, "--name", "i3d", *counts)
    print(f"Import: {cost.seconds:.0f} s")
    linear = linear_scores(store, train_list, out / "linear")
    command("import", "scores", linear, "--out", store, "--name", "linear", *counts)
    runs = {f"seed-{seed}": ("--seed", seed) for seed in range(3)} | {"paper-preset": ("--preset", "ucf-crime")}
    for name, flags in runs.items():
        cost = command("train", "trm", store, "--features", "i3d", "--split", train_list, "--model", out / name, *flags)
        print(f"Training {name}: {cost.seconds:.0f} s")
        command("score", store, "--model", out / name, "--name", name)
    command("score", store, "--model", out / "seed-0", "--name", "segment-edges", "--set", "trm.edges=segments")
    command("run", "--out", store, "--job", JOBS / "trm-ablation.yaml", *truth, "--set", f"train_split={train_list}")
    command("evaluate", store, *truth)
    metrics = {path.stem: json.loads(path.read_text()) for path in sorted((store / "metrics").glob("*.json"))}
    print_headings("UCF-Crime test set", "frames", "AUC [95%]", "anomaly-only AUC", "FAR", "segment mAP")
    for name, values in metrics.items():
        auc = "{:.4f} [{:.3f}, {:.3f}]".format(values["auc"], *values["intervals"]["auc"])
        print_row(name, values["frames"], auc, *(f"{values[key]:.4f}" for key in ("anomaly_auc", "far", "segment_map")))
    print(f"Mean AUC of three seeds: {statistics.mean(metrics[f'seed-{seed}']['auc'] for seed in range(3)):.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["trace", "trm"])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, help="for stores and models; a rerun goes on from what is there")
    chosen = parser.parse_args()
    {"trace": zero_shot, "trm": trm}[chosen.method](chosen.data, chosen.out)


if __name__ == "__main__":
    main()
