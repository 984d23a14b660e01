"""The detection tables of docs/methods.md: python -m benchmarks.detection DATA OUT

DATA holds fights/{fight,normal}/, ucf-crime/videos/, and in incidents/ the folders crashes, falls, crimes and fires,
each with incident/ and normal/; ordinary/, which has no incident; and ped2/, with annotations.txt.
"""

import argparse
import itertools
import shutil
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from scipy.stats import binomtest, chi2
from sklearn.metrics import roc_auc_score

import framesift
from benchmarks.measuring import command, print_headings, print_row
from framesift.job import Job
from framesift.reviewing.desk import Desk
from framesift.scorers.trace import kinds
from framesift.stages.score import plan_scores
from framesift.store import Store

ABLATION = Path(__file__).parents[1] / "jobs/trace-ablation.yaml"
NO_MEDIA = ("--set", "report.pictures=0", "--set", "report.clips=0")
PAIRED = ("fights", "crashes", "falls")
SETS = (*PAIRED, "crimes", "fires")
GROUP_OF_SET = {"fights": "violence", "crashes": "road accident", "falls": "fall", "crimes": "crime", "fires": "fire"}
ROOM = 0.002  # A bar lies this far above the highest margin of ordinary footage.
LOWEST_BAR = 0.01
GRID = {"motion_weight": (0.01, 0.015, 0.02, 0.025), "smoothing_seconds": (0.5, 0.75, 1, 1.5)}
RECODINGS = {"5 frames a second": (5, 1, 23), "120 frames a second": (120, 1, 23), "half size, CRF 32": (None, 0.5, 32)}


def set_of(video):
    if "/ordinary/" in video or "Normal_Videos" in video:
        return "ordinary"
    return next((name for name in (*SETS, "ped2") if f"{name}/" in video), None)


def is_incident(video):
    return "/incident/" in video or "/fight/" in video


def split(values, name):
    """A set's values for its incidents, and for its normal clips."""
    own = {video: value for video, value in values.items() if set_of(video) == name}
    return [np.array([own[video] for video in own if is_incident(video) == side]) for side in (True, False)]


def auc(incidents, normals):
    return roc_auc_score([1] * len(incidents) + [0] * len(normals), [*incidents, *normals])


def peaks(out, name):
    table = framesift.open(out).scores(name).group_by("video").aggregate([("score", "max")])
    return dict(zip(table["video"].to_pylist(), table["score_max"].to_pylist(), strict=True))


def share(count, total):
    low, high = binomtest(int(count), total).proportion_ci(method="wilson")
    return f"{count} of {total} [{low:.0%}, {high:.0%}]" if total else ""


def has_right_kind(event):
    video = event["video"]
    group = "violence" if "/Fighting" in video else GROUP_OF_SET[set_of(video)]
    return event["kind"] in next(each.kinds for each in kinds.BUILT_IN if each.name == group)


def ped2(data, out, name):
    return framesift.evaluate(out, data / "incidents/ped2/annotations.txt", name=name).metrics[name]


def headline(data, out):
    results, highest, random = framesift.open(out), peaks(out, "default"), np.random.default_rng(0)
    events = results.events("default").sort_by("peak_score").to_pylist()
    top = {event["video"]: event for event in events if is_incident(event["video"])}
    print_headings("Set", "clip AUC [95%]", "incidents flagged", "normal clips flagged", "of the right kind")
    for name in SETS:
        incidents, normals = split(highest, name)
        area = ""
        if name in PAIRED:
            draws = [auc(*(random.choice(side, len(side)) for side in (incidents, normals))) for _ in range(1000)]
            area = "{:.3f} [{:.3f}, {:.3f}]".format(auc(incidents, normals), *np.quantile(draws, [0.025, 0.975]))
        right = sum(has_right_kind(event) for video, event in top.items() if set_of(video) == name)
        flagged = [share((side >= 0.5).sum(), len(side)) if len(side) else "" for side in (incidents, normals)]
        print_row(name, area, *flagged, right)
    print(f"\nRight kind: {share(sum(map(has_right_kind, top.values())), len(top))}")
    hours = sum(row["seconds"] for row in results.videos().to_pylist() if set_of(row["video"]) == "ordinary") / 3600
    count = sum(set_of(event["video"]) == "ordinary" for event in events)
    print(
        f"Ordinary footage: {count} events in {60 * hours:.1f} min; {count / hours:.1f} an hour, and under "
        f"{chi2.ppf(0.95, 2 * count + 2) / 2 / hours:.0f} with 95% confidence; "
        f"its highest score is {split(highest, 'ordinary')[1].max():.2f}"
    )
    metrics = ped2(data, out, "default")
    print("Ped2: frame AUC {:.3f} [{:.3f}, {:.3f}]".format(metrics["auc"], *metrics["intervals"]["auc"]))
    print("UCF-Crime:", ", ".join(f"{Path(v).stem} {peak:.2f}" for v, peak in sorted(highest.items()) if "_x264" in v))


def cells(values, level, names=SETS):
    """For each set: clip AUC; incidents flagged / normal clips flagged."""
    for name in names:
        incidents, normals = split(values, name)
        area = f"{auc(incidents, normals):.3f}; " if name in PAIRED else ""
        yield f"{area}{(incidents >= level).sum()} / {(normals >= level).sum()}"


def ablation(data, out):
    print_headings("Clip AUC; incidents / normal clips flagged", *SETS, "ordinary videos flagged", "Ped2")
    for name in (job.name for job in Job.load(ABLATION).expand()):
        highest = peaks(out, name)
        ordinary = (split(highest, "ordinary")[1] >= 0.5).sum()
        print_row(name, *cells(highest, 0.5), ordinary, f"{ped2(data, out, name)['auc']:.2f}")


def margins(out, **settings):
    """Each video's highest margin for each built-in group."""
    store, found = Store.open(str(out)), {}
    (plan,) = plan_scores(store, [Job.load(None, {"trace": settings})], store.feature_records()).values()
    judge = plan.prepare()("cpu")
    for video in store.videos.all():
        with ExitStack() as stack:
            sets = [stack.enter_context(store.features(name).open(video)) for name in ("clip", "motion")]
            found[video] = judge.evidence(sets, "")[1].margins.max(axis=1)
    return found


def bars(highest, without=None):
    """Above all the ordinary footage, and above all but a twentieth of each set's normal clips."""
    normals = {name: split(highest, name)[1] for name in (*PAIRED, "ordinary") if name != without}
    levels = [
        each.max(axis=0) + ROOM if name == "ordinary" else np.sort(each, axis=0)[-1 - len(each) // 20] + 1e-4
        for name, each in normals.items()
    ]
    return np.max(levels, axis=0).clip(LOWEST_BAR)


def leads(highest, levels):
    return {video: (each - levels).max() for video, each in highest.items()}


def left_out(out):
    """The bars and the two weights, chosen without the set that they are then tried on."""
    grid = {
        values: margins(out, **dict(zip(GRID, values, strict=True))) for values in itertools.product(*GRID.values())
    }
    print_headings("Left out", "clip AUC; incidents / normal clips flagged", *GRID)
    for name in (*SETS, "ordinary"):
        tried = {values: leads(highest, bars(highest, name)) for values, highest in grid.items()}
        best = max(grid, key=lambda values: sum(auc(*split(tried[values], x)) for x in PAIRED if x != name))
        print_row(name, *cells(tried[best], 0, [name]), *map(str, best))
    default = margins(out)
    derived = bars(default)
    print(
        "\nBars from all sets:",
        ", ".join(f"{x.name} {bar:.4f}" for x, bar in zip(kinds.BUILT_IN, derived, strict=True)),
    )
    print("With the highest of them for every kind:", *cells(leads(default, derived.max()), 0), sep=" | ")


def recode(source, target, fps, scale, quality):
    target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(source)) as reading, av.open(str(target), "w") as writing:
        frames, own = list(reading.decode(video=0)), reading.streams.video[0].average_rate
        stream = writing.add_stream("libx264", rate := fps or round(own), {"crf": str(quality), "preset": "veryfast"})
        stream.width, stream.height = (2 * round(side * scale / 2) for side in (frames[0].width, frames[0].height))
        for tick in range(int(len(frames) * rate / own)):
            frame = frames[int(tick * own / rate)].reformat(stream.width, stream.height, "yuv420p")
            frame.pts, frame.time_base, frame.pict_type = tick, Fraction(1, rate), 0
            writing.mux(stream.encode(frame))
        writing.mux(stream.encode(None))


def recodings(data, out):
    original = {video: peak for video, peak in peaks(out / "all", "default").items() if set_of(video) in PAIRED}
    print_headings("The same clips at", *PAIRED, "same verdict")
    for number, (name, settings) in enumerate(RECODINGS.items()):
        folder = out / f"recoded-{number}"
        for video in (video for video in original if not (folder / video).exists()):
            recode(data / video, folder / video, *settings)
        command("run", folder / "fights", folder / "incidents", "--out", folder / "out", *NO_MEDIA, every=None)
        highest = peaks(folder / "out", "trace")
        same = sum((highest[video] >= 0.5) == (peak >= 0.5) for video, peak in original.items())
        print_row(name, *cells(highest, 0.5, PAIRED), f"{same} of {len(original)}")


def calibration(data, out):
    """Each set stands for one camera, and learns from every other one of its normal clips."""
    print_headings("Calibrated on", "seconds", "incidents flagged", "other normal clips flagged")
    before = peaks(out / "all", "default")
    shutil.rmtree(copy := out / "calibrated", ignore_errors=True)
    shutil.copytree(out / "all", copy)
    for folder in ("incidents/falls", "incidents/ordinary/highway", "incidents/crashes", "fights"):
        normal = sorted(video for video in before if video.startswith(folder) and not is_incident(video))
        learned = normal[::2] if "incidents/falls" in folder or "highway" in folder else normal[len(normal) // 4 :]
        found = framesift.calibrate(
            [data / x for x in learned], copy, name="default", cameras={folder: {"paths": folder}}
        )
        after = peaks(copy, "default")
        incidents = [video for video in before if video.startswith(folder) and is_incident(video)]
        counts = [
            "{} to {} of {}".format(
                *(sum(each[video] >= 0.5 for video in videos) for each in (before, after)), len(videos)
            )
            for videos in (incidents, set(normal) - set(learned))
        ]
        print_row(folder, round(3600 * found.hours), *counts)


def teaching(data, out):
    """Every clip is a candidate, by its highest incident. A reviewer marks 20, and then watches on in the new order."""
    shutil.rmtree(copy := out / "marked", ignore_errors=True)
    shutil.copytree(out / "all", copy)
    framesift.score(copy, name="everything", trace={"threshold": 1e-6})
    desk, random = Desk(Store.open(str(copy)), "everything"), np.random.default_rng(0)

    def queue(folder):
        highest = {}
        for each in sorted(desk.incidents(), key=lambda each: each.peak_score):
            highest[each.videos[0]] = each
        own = [each for video, each in highest.items() if video.startswith(folder) and set_of(video) != "ped2"]
        return sorted((each for each in own if not each.mark), key=lambda each: -each.priority)

    def watched(order):
        found = np.cumsum([is_incident(each.videos[0]) for each in order])
        return int(np.searchsorted(found, 0.8 * found[-1])) + 1, int(np.ceil(0.8 * found[-1]))

    print_headings("Clips to watch for 80% of the rest", "20 marks", "by score", "ranked again", "at best")
    for folder, how in itertools.product(("incidents/", "incidents/crashes", "incidents/falls"), ("top", "random")):
        counts = []
        for _ in range(1 if how == "top" else 10):
            for each in queue(folder)[:20] if how == "top" else random.choice(queue(folder), 20, replace=False):
                desk.mark(each.id, "confirmed" if is_incident(each.videos[0]) else "dismissed")
            rest = queue(folder)
            counts.append([watched(sorted(rest, key=lambda each: -each.peak_score))[0], *watched(rest)])
            shutil.rmtree(copy / "marks")
        print_row(folder, how, *(f"{mean:.1f}" for mean in np.mean(counts, axis=0)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, help="for the stores; a rerun goes on from what is there")
    chosen = parser.parse_args()
    data, out = chosen.data.resolve(), chosen.out
    sources = [data / name for name in ("fights", "incidents", "ucf-crime/videos")]
    command("run", *sources, "--out", out / "all", "--job", ABLATION, *NO_MEDIA, every=None)
    headline(data, out / "all")
    ablation(data, out / "all")
    left_out(out / "all")
    calibration(data, out)
    teaching(data, out)
    recodings(data, out)


if __name__ == "__main__":
    main()
