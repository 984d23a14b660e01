"""TRM/ESM's table in docs/methods.md, through the command line.

DATA holds ucf-crime/, with the lists and i3d_rgb_32_segments.zip.
"""

import argparse
import json
import statistics
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.linear_model import LogisticRegression

from benchmarks.measuring import command, print_headings, print_row
from framesift.labels.names import stem

JOBS = Path(__file__).parents[1] / "jobs"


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
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, help="for stores and models; a rerun goes on from what is there")
    chosen = parser.parse_args()
    trm(chosen.data, chosen.out)


if __name__ == "__main__":
    main()
