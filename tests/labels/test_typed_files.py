import pytest

from framesift.errors import UsageError
from framesift.job import Job
from framesift.labels.folders import load_annotations, load_labels
from framesift.labels.settings import EvaluationSettings


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Caméra é.mp4", "Tür Süd.mp4", "à.mp4", "Ñ€ü°½.mp4"])
def test_a_file_is_read_as_notepad_and_excel_save_it(tmp_path, encoding, name):
    (file := tmp_path / "a.csv").write_bytes(f"video;label\r\n{name};1\r\n".encode(encoding))
    assert load_labels(str(file)) == {name: True}


def test_utf_8_is_never_taken_for_another_encoding(tmp_path):
    (file := tmp_path / "a.csv").write_bytes(f"video,label\n{'铂刻啊唱' * 9}.mp4,1".encode())
    assert list(load_labels(str(file))) == ["铂刻啊唱" * 9 + ".mp4"]


def test_an_unknown_label_is_refused_by_its_line(tmp_path):
    (file := tmp_path / "a.csv").write_text("video,label\na,OK\nb,safe\nc,Benign\nd,Fighting\n")
    assert load_labels(str(file)) == {"a": False, "b": False, "c": False, "d": True}
    file.write_text("video,label\na,1\nb,unauffällig\n")
    with pytest.raises(UsageError, match="line 3: the label 'unauffällig' is unclear; use 0"):
        load_labels(str(file))


@pytest.mark.parametrize("header", ["video\tclass\tstart_frame\tend_frame\n", ""])
def test_classes_ignore_letter_case_and_numbers_may_be_scientific(tmp_path, header):
    (file := tmp_path / "a.txt").write_text(f"{header}a.mp4\tFire\t1.00E+02\t1.5e2\nb.mp4\tFIRE\t0\t10\n")
    found = load_annotations(str(file), EvaluationSettings(interval_ends="exclusive"))
    assert [(each.classes, each.intervals) for each in found] == [(("Fire",), ((100, 150),)), (("Fire",), ((0, 10),))]


@pytest.mark.parametrize("text", ["trace: {k: 1}\ntrace: {bias: 0}", "trace:\n  k: 1\n  k: 2"])
def test_a_key_given_twice_is_refused(tmp_path, text):
    (file := tmp_path / "job.yaml").write_text(text)
    with pytest.raises(UsageError, match=r"is given twice, on lines \d and \d"):
        Job.load(file)
