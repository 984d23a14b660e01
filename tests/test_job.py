import pytest

from framesift.errors import UsageError
from framesift.job import Job, parse_assignments


def test_flags_lie_over_the_file(tmp_path):
    (tmp_path / "job.yaml").write_text(
        "encoders: i3d\nreplace: yes\ni3d: {crops: 10, batch_size: 4}\ntrace:\n  context: off\n"
    )
    job = Job.load(
        tmp_path / "job.yaml",
        parse_assignments(["i3d.crops=5", "trm.learning_rate=1e-3", "name=007", "features=[a, b]"]),
    )
    assert (job.encoders, job.replace, job.i3d.crops, job.i3d.batch_size, job.trace.context) == (
        ("i3d",),
        True,
        5,
        4,
        "off",
    )
    assert (job.trm.learning_rate, job.name, job.features) == (0.001, "007", ("a", "b"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"i3d.crop": 5}, r"unknown setting i3d\.crop"),
        ({"i3d.crops": 3}, r"i3d\.crops=3: Input should be 1, 5 or 10"),
        ({"encoders": ["c3d"]}, "the encoders are clip, i3d.*timesformer"),
        ({"name": "../up"}, r"name='\.\./up'"),
        ({"trace.temperature": "nan"}, "finite"),
        ({"clip": {"crops": 5, "fit": "whole"}}, "only one view"),
        ({"sweep": {"trace.kk": [1]}}, r"unknown setting trace\.kk"),
        ({"sweep": {"trace.k": [1] * 40, "trace.bias": [1] * 40}}, "the limit is 1,000"),
        ({"out": "gs://bucket"}, "gs:// is not supported"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(UsageError, match=message):
        Job.load(None, settings)


def test_a_sweep_gives_every_combination_a_name():
    jobs = Job.load(None, {"trace.bias": 0.5, "sweep": {"trace.k": [1, 5], "trace.aggregation": ["max"]}}).expand()
    assert [(job.name, job.trace.k, job.trace.bias) for job in jobs] == [
        ("trace_k-1_aggregation-max", 1, 0.5),
        ("trace_k-5_aggregation-max", 5, 0.5),
    ]


def test_a_preset_yields_to_settings_and_a_variants_preset_takes_hold():
    job = Job.load(
        None, {"trm": {"preset": "ucf-crime", "epochs": 3}, "variants": {"a": {}, "b": {"trm.preset": "xd-violence"}}}
    )
    assert [(each.trm.epochs, each.trm.kernel) for each in job.expand()] == [(3, 9), (3, 5)]
