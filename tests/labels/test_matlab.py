"""The files are written by SciPy in the shapes that the benchmarks' own code reads."""

import shutil

import numpy as np
import pytest
from scipy.io import savemat

from framesift.errors import UsageError
from framesift.labels.folders import load_annotations
from framesift.labels.settings import EvaluationSettings


def load(path, **settings):
    return {each.name: each.intervals for each in load_annotations(str(path), EvaluationSettings(**settings))}


def cells(*arrays):
    row = np.empty((1, len(arrays)), object)
    for place, array in enumerate(arrays):
        row[0, place] = np.array(array)
    return row


@pytest.mark.parametrize("ends", ["exclusive", "inclusive"])
def test_ucsds_script_counts_from_one_and_includes_its_ends(tmp_path, ends):
    (script := tmp_path / "UCSDped1.m").write_text(
        "% ground truth\r\nTestVideoFile = {};\r\nTestVideoFile{end+1}.gt_frame = [1:4];  % a cart\r\n"
        "% TestVideoFile{end+1}.gt_frame = [7:8];\r\nTestVideoFile{end+1}.gt_frame = [5 : 90, 140:200 210];\r\n"
    )
    assert load(script, interval_ends=ends) == {"Test001": ((0, 4),), "Test002": ((4, 90), (139, 200), (209, 210))}


@pytest.mark.parametrize("frames", ["[1:2:9]", "[0:5]", "[9:5]", "find(x)", "[1:5, ..."])
def test_a_line_that_only_matlab_could_read_is_refused(tmp_path, frames):
    (script := tmp_path / "a.m").write_text(f"\nTestVideoFile{{end+1}}.gt_frame = {frames};")
    with pytest.raises(UsageError, match="line 2"):
        load(script)


def test_ucf_crimes_files_in_a_zip(tmp_path):
    (folder := tmp_path / "Matlab_formate").mkdir()
    savemat(folder / "Arson011_x264.mat", {"Annotation_file": {"name": "x", "Anno": [[150, 420], [680, 1267]]}})
    savemat(folder / "Normal_Videos_003_x264.mat", {"Testing_Videos1": {"Ann": [[0.05, 0.05]]}})
    assert load(shutil.make_archive(folder, "zip", folder)) == {
        "Arson011_x264": ((149, 420), (679, 1267)),
        "Normal_Videos_003_x264": (),
    }


def test_avenues_masks_and_the_intervals_that_code_bases_keep_agree(tmp_path):
    masks = [np.eye(4, 6, dtype=np.uint8) * (frame in (2, 3, 7)) for frame in range(9)]
    (folder := tmp_path / "testing_label_mask").mkdir()
    savemat(folder / "1_label.mat", {"volLabel": cells(*masks)})
    savemat(folder / "2_label.mat", {"volLabel": cells(*masks[:4])})
    savemat(tmp_path / "avenue.mat", {"gt": cells([[3, 8], [4, 8]], [[3], [4]])})
    assert load(folder) == load(tmp_path / "avenue.mat") == {"01": ((2, 4), (7, 8)), "02": ((2, 4),)}


def test_another_mat_file_is_refused(tmp_path):
    savemat(tmp_path / "vol01.mat", {"vol": np.zeros((2, 2, 2))})
    (tmp_path / "cut.mat").write_bytes((tmp_path / "vol01.mat").read_bytes()[:150])
    for name, message in {"vol01.mat": "neither UCF-Crime's Anno", "cut.mat": "not a MATLAB file"}.items():
        with pytest.raises(UsageError, match=message):
            load(tmp_path / name)
