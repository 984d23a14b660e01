import csv
import shutil

import numpy as np
import pytest

import framesift
from framesift.store import Store
from tests.support import tables
from tests.support.tables import add_features, save_arrays, store_with_scores

RANDOM = np.random.default_rng(0)
NAMES = ["Arson001_x264", "Normal_Videos001_x264", "Abuse002_x264", "v=a.b__#1_label_B1-0-0"]
ARRAYS = {name: RANDOM.random((3 + number, 10, 8), np.float32) for number, name in enumerate(NAMES)}


@pytest.fixture
def out(tmp_path):
    files = {f"set/{name}_i3d.npy": array for name, array in ARRAYS.items()} | {
        f"again/{NAMES[0]}.npy": ARRAYS[NAMES[0]]
    }
    framesift.import_features(save_arrays(tmp_path / "in", files), tmp_path / "out", "mine")
    return tmp_path / "out"


@pytest.mark.parametrize("layout", ["pel4vad", "rtfm", "vadclip"])
def test_export_then_import_gives_the_same_arrays(tmp_path, out, layout):
    assert framesift.export(out, layout, tmp_path / "export", features="mine").videos == 4
    (tmp_path / "export/.DS_Store").write_bytes(b"")
    save_arrays(tmp_path / "export", {"__MACOSX/._a.npy": np.zeros(1)})
    framesift.import_features(
        shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "export"), tmp_path / "back", "mine"
    )
    videos = {video.rpartition("/")[2]: video for video in tables.rows(tmp_path / "back/videos")}
    assert videos.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(
            tables.column(tmp_path / "back/features/mine", "embedding", videos[name]), array.reshape(-1, 8)
        )


def test_layouts_have_the_files_and_lists_that_their_code_reads(tmp_path, out):
    (tmp_path / "test.txt").write_text("Abuse/Abuse002_x264.mp4\nAbuse/Abuse009_x264.mp4")
    (tmp_path / "truth.txt").write_text("Abuse002_x264.mp4 Abuse 16 40 -1 -1\nAbuse009_x264.mp4 Abuse 1 2 -1 -1")
    for layout in ("pel4vad", "rtfm", "vadclip"):
        result = framesift.export(
            out,
            layout,
            tmp_path / layout,
            features="mine",
            split=tmp_path / "test.txt",
            annotations=tmp_path / "truth.txt",
        )
        assert "1 listed video without features: Abuse/Abuse009_x264.mp4" in result.warnings
        assert np.load(tmp_path / layout / "gt.npy").tolist() == [0] * 16 + [1] * 24 + [0] * 40
    listed = (tmp_path / "pel4vad/test.list").read_text().split()
    assert listed == ["test/Abuse002_x264.npy", *(f"test/Abuse002_x264__{crop}.npy" for crop in range(1, 10))]
    np.testing.assert_array_equal(np.load(tmp_path / "pel4vad" / listed[3]), ARRAYS["Abuse002_x264"][:, 3])
    assert (tmp_path / f"pel4vad/train/{NAMES[3]}__0.npy").exists()
    normal_last = (tmp_path / "rtfm/train.list").read_text().split()[2]
    np.testing.assert_array_equal(np.load(normal_last), ARRAYS["Normal_Videos001_x264"])
    assert list(csv.DictReader((tmp_path / "vadclip/test.csv").read_text().splitlines())) == [
        {"path": f"{tmp_path}/vadclip/Abuse/Abuse002_x264__5.npy", "label": "Abuse"}
    ]
    segments, classes = (np.load(tmp_path / f"vadclip/gt_{x}.npy", allow_pickle=True) for x in ("segment", "label"))
    assert (segments.tolist(), classes.tolist()) == ([[[16, 40]]], [["Abuse"]])
    assert framesift.import_features(tmp_path / "vadclip", tmp_path / "back", "mine") == 4


def test_an_exported_list_and_its_one_array_of_labels_serve_as_annotations(tmp_path, out):
    (truth := tmp_path / "truth.txt").write_text(f"{NAMES[0]} 16 40\n{NAMES[1]} 3 9\n{NAMES[2]} 5 20")
    (split := tmp_path / "test.txt").write_text("\n".join(NAMES[2::-1]))
    framesift.export(out, "pel4vad", tmp_path / "to", features="mine", split=split, annotations=truth)
    scores = {f"{name}.npy": np.linspace(0, 1, len(array)) for name, array in ARRAYS.items()}
    framesift.import_scores(save_arrays(tmp_path / "scores", scores), out, "theirs")
    expected = framesift.evaluate(out, truth).metrics["theirs"]
    found = framesift.evaluate(out, tmp_path / "to/gt.npy", split=tmp_path / "to/test.list").metrics["theirs"]
    assert (found["auc"], found["anomalous_frames"]) == (expected["auc"], 45)
    with pytest.raises(framesift.UsageError, match="give its list of videos as --split"):
        framesift.evaluate(out, tmp_path / "to/gt.npy")
    split.write_text("\n".join(NAMES[:2]))
    with pytest.raises(framesift.UsageError, match="labels, but the listed videos have"):
        framesift.evaluate(out, tmp_path / "to/gt.npy", split=split)


def test_export_says_when_the_recipe_is_not_the_layouts(tmp_path):
    recipe = {"encoder": "clip", "crops": 1, "frame": "middle"}
    add_features(Store.open(str(tmp_path / "out"), create=True), "clip", recipe, "a.mp4", embedding=np.ones((2, 4)))
    warnings = framesift.export(tmp_path / "out", "vadclip", tmp_path / "to", features="clip").warnings
    assert warnings == [
        "vadclip expects crops=10, and these features have 1",
        "vadclip expects frame=first, and these features have middle",
    ]


def test_rows_cover_16_frames_or_equal_shares(tmp_path):
    folder = save_arrays(tmp_path / "in", {"a.mp4.npy": np.array([0, 0.25, 1]), "b.npy": np.array([[0.5], [1]])})
    (tmp_path / "counts.txt").write_text("Some/a.mp4 10 Arson 1 2")
    framesift.import_scores(folder, tmp_path / "out", "theirs", frame_counts=tmp_path / "counts.txt")
    assert (
        tables.column(tmp_path / "out/scores/theirs", "score").tolist()
        == [0] * 3 + [0.25] * 4 + [1] * 3 + [0.5] * 16 + [1] * 16
    )


@pytest.mark.parametrize(
    ("mapping", "expected"), [("sigmoid", [0.119203, 0.5, 0.997527]), ("minmax", [0, 0.25, 1]), ("clip", [0, 0, 1])]
)
def test_a_mapping_brings_scores_into_range(tmp_path, mapping, expected):
    folder = save_arrays(tmp_path / "in", {"a.npy": np.array([-2, 0]), "b.npy": np.array([6.0])})
    framesift.import_scores(folder, tmp_path / "out", "theirs", mapping=mapping, frames_per_row=1)
    assert tables.column(tmp_path / "out/scores/theirs", "score") == pytest.approx(expected, abs=1e-6)


def test_an_import_joins_the_stored_video_of_its_name(tmp_path):
    store_with_scores(tmp_path / "out", {"cctv/a.mp4": [0] * 40}, source="{}")
    framesift.import_scores(save_arrays(tmp_path / "in", {"a.npy": np.ones(3)}), tmp_path / "out", "theirs")
    assert tables.column(tmp_path / "out/scores/theirs", "seconds", "cctv/a.mp4") == pytest.approx(np.arange(40) / 25)
    with pytest.raises(framesift.UsageError, match=r"would cover 144 frames, and cctv/a\.mp4 has 40"):
        framesift.import_scores(save_arrays(tmp_path / "in", {"a.npy": np.ones(9)}), tmp_path / "out", "coarse")


@pytest.mark.parametrize("source", ["{}", None], ids=["extracted", "imported"])
def test_scores_are_never_aligned_by_a_guess(tmp_path, source):
    def flagged(name, scores, **options):
        framesift.import_scores(save_arrays(tmp_path / name, {"a.npy": scores}), tmp_path / "out", name, **options)
        return np.flatnonzero(tables.column(tmp_path / "out/scores" / name, "anomalous")).tolist()

    store_with_scores(tmp_path / "out", {"a.mp4": [0] * 99}, source=source)
    with pytest.raises(framesift.UsageError, match="pass --missing start"):
        flagged("short", np.eye(95)[10], frames_per_row=1)
    assert flagged("predicted", np.eye(95)[10], frames_per_row=1, missing="start") == [14]
    assert flagged("cut", np.eye(95)[10], frames_per_row=1, missing="end") == [10]
    assert flagged("dropped-snippet", np.eye(96)[10], frames_per_row=1) == [10]
    assert flagged("segments", np.eye(32)[31]) == [96, 97, 98]
    with pytest.raises(framesift.UsageError, match="would cover 160 frames"):
        flagged("long", np.ones(10))


@pytest.mark.parametrize(
    ("kind", "bad", "message"),
    [
        ("features", np.ones((2, 5)), r"in/z\.npy is 5 wide"),
        ("features", np.full((2, 4), np.nan), r"in/z\.npy: it holds NaN"),
        ("features", np.ones((10, 40, 4)), r"in/z\.npy: its shape"),
        ("features", np.ones((0, 4)), r"in/z\.npy: it is empty"),
        ("features", np.array([{}]), r"in/z\.npy: not a readable array"),
        ("scores", np.array([0, 1.5]), r"in/z\.npy: its scores run from 0 to 1\.5"),
        ("scores", np.ones((3, 2)), r"in/z\.npy: its shape"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_nothing_is_written(tmp_path, kind, bad, message):
    good = np.ones((2, 4) if kind == "features" else 2)
    folder = save_arrays(tmp_path / "in", {"a.npy": good, "b.npy": good, "z.npy": bad})
    with pytest.raises(framesift.UsageError, match=message):
        getattr(framesift, f"import_{kind}")(folder, tmp_path / "out", "theirs")
    assert not tables.modified(tmp_path / "out")


def test_other_values_never_overwrite_unasked(tmp_path):
    def imported(value, **options):
        framesift.import_scores(
            save_arrays(tmp_path / "in", {"a.npy": np.array([value])}), tmp_path / "out", "theirs", **options
        )
        return tables.column(tmp_path / "out/scores/theirs", "score")[0]

    assert imported(0.25) == imported(0.25) == 0.25
    with pytest.raises(framesift.UsageError, match="pass --replace"):
        imported(0.5)
    assert imported(0.5, replace=True) == 0.5


def test_an_export_neither_overwrites_the_users_files_nor_mixes_with_another(tmp_path, out):
    def files():
        return {str(path.relative_to(to)) for path in to.rglob("[!.]*") if path.is_file()}

    (to := tmp_path / "to").mkdir()
    theirs = {"all.list", "notes.txt", f"backup/{NAMES[0]}.npy"}
    save_arrays(to, {f"backup/{NAMES[0]}.npy": np.ones(1)})
    for name in ("all.list", "notes.txt"):
        (to / name).write_text("mine")
    with pytest.raises(framesift.UsageError, match=r"already holds all\.list, backup, notes\.txt.*--replace"):
        framesift.export(out, "pel4vad", to, features="mine")
    assert (files(), (to / "all.list").read_text()) == (theirs, "mine")
    framesift.export(out, "pel4vad", to, features="mine", replace=True)
    framesift.export(out, "pel4vad", to, features="mine")  # The same export again harms nothing.
    (to / "all.list").write_text("edited")
    with pytest.raises(framesift.UsageError, match="already holds"):
        framesift.export(out, "pel4vad", to, features="mine")
    framesift.import_features(save_arrays(tmp_path / "one", {"new.npy": np.ones((2, 8))}), out, "one-crop")
    with pytest.raises(framesift.UsageError, match="already holds"):
        framesift.export(out, "vadclip", to, features="one-crop")
    framesift.export(out, "vadclip", to, features="one-crop", replace=True)
    assert files() == theirs - {"all.list"} | {"all.csv", "Unlabelled/new__0.npy"}
