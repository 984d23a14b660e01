import pytest

from framesift.errors import UsageError
from framesift.files import locate
from framesift.labels.annotations import read_annotations
from framesift.labels.names import stem
from framesift.labels.settings import EvaluationSettings
from framesift.labels.splits import read_frame_counts, read_labels, read_names


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "file.txt").write_bytes(text.encode() if isinstance(text, str) else text)
        return locate(tmp_path / "file.txt")

    return write


def intervals(file, **settings):
    return [
        (stem(each.name), each.unit, *each.intervals) for each in read_annotations(file, EvaluationSettings(**settings))
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Arson007.mp4  Arson  10  20  30  40  \nNormal_Videos_1.mp4  Normal  -1  -1  -1  -1  \n",
        "Arson/Arson007.mp4 500 Arson 10 20 30 40\nTest/Normal_Videos_1.mp4 80 Normal -1 -1 -1 -1",
        "\ufeffArson007\tArson\t10\t20\t30\t40\r\n\r\nNormal_Videos_1\tNormal\t-1\t-1\t-1\t-1\r\n",
        "Test\nname class s1 e1 s2 e2\nArson007.MP4 Arson 10 20 30 40 night\nNormal_Videos_1 Normal -1 -1 -1 -1 day",
        "Arson007.mp4 Arson 10 20 30 40 500\nNormal_Videos_1.mp4 Normal -1 -1 -1 -1 80",
        "Arson007.mp4 Arson 10 20 30 40 25 500\nNormal_Videos_1.mp4 Normal -1 -1 -1 -1 25 80",
        "Arson007.mp4,Arson,10,20,30,40\nNormal_Videos_1.mp4,Normal,-1,-1,-1,-1",
        "Arson007 10 20 30 40\nNormal_Videos_1",
        "video,class,start1,end1,start2,end2\nArson007.mp4,Arson,10,20,30,40\nNormal_Videos_1.mp4,Normal,-1,-1,-1,-1",
    ],
)
def test_the_benchmarks_style_in_its_spellings(file, text):
    assert intervals(file(text)) == [("Arson007", "frames", (10, 20), (30, 40)), ("Normal_Videos_1", "frames")]


def test_xd_violence_names_keep_their_dots_and_give_their_classes(file):
    (found,) = read_annotations(
        file("City.of.God.2002__#01-24_label_B2-G-0 340 1090"), EvaluationSettings(interval_ends="inclusive")
    )
    assert (stem(found.name), found.intervals) == ("City.of.God.2002__#01-24_label_B2-G-0", ((340, 1091),))
    assert found.classes == ("Shooting", "Explosion")


@pytest.mark.parametrize(
    "text",
    [
        "video,start,end\nfront door.mp4,1.5,90\ncalm.mp4,,\n",
        "Incidents, March;;\n;;\nVideo;Start (s);End (s);Notes\nfront door.mp4;1,5;90;a, b\n;;\ncalm.mp4;;;\n",
        'sep=,\r\n"File Name","Start Time","End Time"\r\n"front door.mp4","0:00:01.5","1:30"\r\n"calm.mp4","",""\r\n',
        "END\tSTART\tVIDEO\n1:30\t0:01.5\tfront door.mp4\n\t\tcalm.mp4",
        "video, start_ms, end_ms\nfront door.mp4, 1500, 90000\ncalm.mp4",
        "clip,from,to,label\nfront door.mp4,12:00:01.5 AM,12:01:30 AM,theft\ncalm.mp4,0:00,0:10,Normal",
    ],
)
def test_a_spreadsheet_as_people_save_it(file, text):
    assert intervals(file(text)) == [("front door", "seconds", (1.5, 90)), ("calm", "frames")]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("name,starting frame of anomaly,ending frame of anomaly\na,10,1200", {}),
        ('video,start_frame,end_frame\na,10.0,"1,200"', {}),
        ("video,start,end\na,10,1200", {"unit": "frames"}),
        ("a,theft,10,1200", {"unit": "frames"}),
    ],
)
def test_a_spreadsheet_in_frames(file, text, settings):
    assert intervals(file(text), **settings) == [("a", "frames", (10, 1200))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,start,end\n\na,10,20", "line 3: is 10 to 20 in frames or seconds"),
        ("a.mp4,10,20", "line 1: frames or seconds"),
        ("a.mp4,theft,10,20", "line 1: frames or seconds"),
        ("video,start_seconds,end_seconds\na,1,2\nb,5,3", "line 3: 5 to 3 is not an interval"),
        ("video,start_seconds,end_seconds\na,1,", "line 2: '' is neither seconds"),
        ("video;start_seconds;end_seconds\na;1;1,200", "line 2: is the comma"),
        ("video,start_seconds,end_seconds\na,1,5,2,5", "line 2: more cells than headings"),
        ("video,start_frame,end_frame\na,1.5,3", "line 2: '1.5' is not a frame number"),
        ("video,start_frame,end_seconds\na,1,3", "different units"),
        ("video,start_frame,end_frame\n,1,3", "line 2: the video is not named"),
        ("a 1 2\nb 1 2 3", "line 2: the start frame 3 has no end"),
        ("a 1 2\nb 1.5 2.5", "line 2: expected a name"),
        ("a 1 2 3.5 4.5", "line 1: '3.5' is not a frame number"),
        ("a 0:01 0:02\nb 1 2", "line 1: expected a name"),
        ("\n\n", "no annotations"),
    ],
)
def test_an_ambiguous_file_names_the_line_and_the_cause(file, text, message):
    with pytest.raises(UsageError, match=message):
        intervals(file(text))


@pytest.mark.parametrize(
    "text",
    [
        "Abuse/Abuse001_x264.mp4\nTraining_Normal_Videos_Anomaly/Normal_Videos001_x264.mp4\n",
        "a__#1_label_B1-0-0\nb__#1_label_A.mp4",
        "Labels\nVideo;Label\nmy a.mp4;Fight\nb.mp4;NORMAL\n;\n",
        "a.mp4,1\nb.mp4,0",
        "is_anomaly,file\nTRUE,a\nFALSE,b",
    ],
)
def test_labels(file, text):
    assert list(read_labels(file(text)).values()) == [True, False]
    assert len(read_names(file(text))) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.mp4", "line 1: the name 'a.mp4' does not say"),
        ("video,label\na,", "line 2: the label '' is unclear"),
        *((f"video;label\na;{label}", "is unclear") for label in ("NaN", "0,5", "-1", "#N/A", "null", "no helmet")),
        ("a 0\na 1", "both"),
    ],
)
def test_unclear_labels_are_refused(file, text, message):
    with pytest.raises(UsageError, match=message):
        read_labels(file(text))


@pytest.mark.parametrize(
    ("no", "yes"), [("0.00E+00", "1.00E+00"), ("0,0", "1,0"), ("no fight", "fighting"), ("00", "7")]
)
def test_labels_are_read_by_their_value(file, no, yes):
    assert read_labels(file(f"video;label\na;{no}\nb;{yes}")) == {"a": False, "b": True}


def test_frame_counts(file):
    assert read_frame_counts(file("A/a b.mp4 8640 Arson 1 2\nc 12")) == {"A/a b.mp4": 8640, "c": 12}
    with pytest.raises(UsageError, match=r"line 1: .* not 'Arson'"):
        read_frame_counts(file("a.mp4 Arson 1 2"))


def test_lists_separated_by_bars(file):
    listed = file("Arson/Arson007.mp4|500|[10, 20, 30, 40]\nown 1|90|[]\nTest/Normal_Videos_1.mp4 80 -1\nb|70|[1, 2]")
    assert intervals(listed) == [
        ("Arson007", "frames", (10, 20), (30, 40)),
        ("own 1", "frames"),
        ("Normal_Videos_1", "frames"),
        ("b", "frames", (1, 2)),
    ]
    assert list(read_frame_counts(listed).values()) == [500, 90, 80, 70]
    assert intervals(file("Arson007.mp4|Arson|10|20|-1|-1")) == [("Arson007", "frames", (10, 20))]


@pytest.mark.parametrize("line", ["a.mp4|1,412|[165, 240]", "a.mp4;1412.0;[165, 240]", '"a.mp4","1412","[165, 240]"'])
def test_a_count_before_a_list_is_never_taken_for_an_interval(file, line):
    (found,) = read_annotations(file(line), EvaluationSettings())
    assert (found.frames, found.intervals) == (1412, ((165, 240),))
