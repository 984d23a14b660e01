"""TRM/ESM's tables in docs/methods.md, through the command line.

DATA holds ucf-crime/ and shanghaitech/, with their lists and 32-segment features, and fights/ and incidents/, whose
clips are sorted into folders named `normal` and others.
"""

import argparse
import contextlib
import json
import statistics
from pathlib import Path

import numpy as np
import yaml

import framesift
from benchmarks.measuring import SNIPPET_FRAMES, command, print_headings, print_row

JOBS = Path(__file__).parents[1] / "jobs"
SEEDS = {f"seed-{seed}": {"trm.seed": seed} for seed in range(3)}
KEYS = ("auc", "anomaly_auc", "macro_auc", "far", "segment_map")


def ucf_crime(data, out, chosen):
    job = {
        "imports": {
            "i3d": {"source": "i3d_rgb_32_segments.zip", "frame_counts": "Test_Annotation_with_frame_counts.txt"}
        },
        "train_split": "Anomaly_Train.txt",
        "annotations": "Temporal_Anomaly_Annotation.txt",
    }
    with contextlib.chdir(data / "ucf-crime"):
        run(out / "ucf-crime", job, SEEDS | {"linear": {"scorer": "linear"}} | variants(chosen))


def shanghaitech(data, out, chosen):
    job = yaml.safe_load((JOBS / "shanghaitech.yaml").read_text())
    with contextlib.chdir(data / "shanghaitech"):
        run(out / "shanghaitech", job, job["variants"] | variants(chosen))


def snippets(data, out, chosen):
    """Real 16-frame snippets: the clips' features, joined into videos of 64. No clip is on both sides of the split."""
    sources = [data / "fights", data / "incidents/crashes", data / "incidents/falls"]
    weights = [f"--set=i3d.weights={chosen.i3d_weights}"] if chosen.i3d_weights else []
    command("extract", *sources, "--out", out / "clips", "--encoder=i3d", *weights, every=None)
    clips, random, labels, truth = framesift.open(out / "clips"), np.random.default_rng(0), [], []
    (folder := out / "joined").mkdir(exist_ok=True)
    for source in sources:
        own = [video for video in clips.videos()["video"].to_pylist() if video.startswith(f"{source.name}/")]
        for part, half in {"train": 0, "test": 1}.items():
            normal, incidents = (
                [
                    clips.embeddings(x)
                    for x in np.array_split([x for x in own if ("/normal/" in x) == is_normal], 2)[half]
                ]
                for is_normal in (True, False)
            )
            for number, incident in enumerate([*incidents, *[None] * len(incidents)]):
                video, name = (
                    np.concatenate([normal[n] for n in random.integers(len(normal), size=64)])[:64],
                    f"{part}-{source.name}-{number}",
                )
                edges = [-1, -1]
                if incident is not None:
                    start = random.integers(64 - len(incident))
                    video[start : start + len(incident)] = incident
                    edges = [SNIPPET_FRAMES * start, SNIPPET_FRAMES * (start + len(incident))]
                np.save(folder / f"{name}.npy", video)
                labels += [f"{name},{int(incident is not None)}"] * (part == "train")
                truth += [f"{name} {edges[0]} {edges[1]}"] * (part == "test")
    (out / "joined.csv").write_text("\n".join(labels))
    (out / "joined.txt").write_text("\n".join(truth))
    job = {"imports": {"i3d": {"source": "joined"}}, "train_split": "joined.csv", "annotations": "joined.txt"}
    with contextlib.chdir(out):
        edges = {"segment-edges": {"trm.edges": "segments"}}
        run(out / "snippets", job, {"default": {}, "linear": {"scorer": "linear"}} | edges | variants(chosen))


def variants(chosen):
    ablation = yaml.safe_load((JOBS / "trm-ablation.yaml").read_text())["variants"]
    return {name: ablation[name] for name in chosen.variants}


def run(store, job, variants):
    store.with_suffix(".yaml").write_text(yaml.safe_dump(job | {"scorer": "trm", "train": True, "variants": variants}))
    cost = command("run", "--job", store.with_suffix(".yaml"), "--out", store, every=None)
    metrics = {name: json.loads((store / f"metrics/{name}.json").read_text()) for name in variants}
    print_headings(f"{store.name}, in {cost.seconds:.0f} s", "95% of auc", *KEYS)
    for name, values in metrics.items():
        print_row(name, "{:.3f} to {:.3f}".format(*values["intervals"]["auc"]), *(f"{values[key]:.3f}" for key in KEYS))
    if SEEDS.keys() <= metrics.keys():
        print_row("Mean of the seeds", "", *(f"{statistics.mean(metrics[x][key] for x in SEEDS):.3f}" for key in KEYS))


def main():
    benchmarks = {each.__name__: each for each in (ucf_crime, shanghaitech, snippets)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, help="for stores and models; a rerun goes on from what is there")
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=benchmarks)
    parser.add_argument("--variants", nargs="*", default=["refinement-and-events"], help="from trm-ablation.yaml")
    parser.add_argument("--i3d-weights")
    chosen = parser.parse_args()
    chosen.out.mkdir(parents=True, exist_ok=True)
    for name in chosen.only:
        benchmarks[name](chosen.data.resolve(), chosen.out.resolve(), chosen)


if __name__ == "__main__":
    main()
