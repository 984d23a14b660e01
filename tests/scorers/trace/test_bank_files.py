import csv
import http.server
import json
import threading

import pytest

import framesift
from framesift.files import locate
from framesift.scorers.trace.bank_files import read_bank


def sentences(path):
    return [(row["side"], row["sentence"]) for row in read_bank(locate(path)).to_pylist()]


@pytest.mark.parametrize(
    "text",
    [
        'side,kind,setting,sentence\nanomalous,fire,,"smoke, then flames"\nnormal,,yard,normal traffic\n',
        "\ufeffOur sentences;\r\n;\r\nText;Label\r\nsmoke, then flames;Abnormal\r\n\r\n normal traffic ;NORMAL\r\n",
        "# ours\nAnomalous:\n- smoke, then flames\n\n[normal]\nnormal traffic\n",
        "anomalous: smoke, then flames\nnormal: normal traffic",
    ],
)
def test_a_bank_as_people_write_it(tmp_path, text):
    (tmp_path / "bank").write_text(text)
    assert sentences(tmp_path / "bank") == [("anomalous", "smoke, then flames"), ("normal", "normal traffic")]


@pytest.mark.parametrize(
    ("text", "message"), [("a fire", "line 1: which side"), ("side,sentence\nodd,a fire", "line 2: the side must be")]
)
def test_an_unclear_bank_names_the_line(tmp_path, text, message):
    (tmp_path / "bank").write_text(text)
    with pytest.raises(framesift.UsageError, match=message):
        sentences(tmp_path / "bank")


def test_building_merges_near_duplicates_and_keeps_text_as_text(tmp_path):
    (tmp_path / "ours.txt").write_text(
        "anomalous:\na cow on the road\nA cow on the road.\n=1+1 sheep loose\nnormal:\na tractor"
    )
    assert framesift.build_bank([tmp_path / "ours.txt"], tmp_path / "bank.csv") == 3
    assert [sentence for _, sentence in sentences(tmp_path / "bank.csv")] == [
        "a cow on the road",
        "=1+1 sheep loose",
        "a tractor",
    ]
    assert list(csv.reader((tmp_path / "bank.csv").read_text().splitlines()))[2][3] == "'=1+1 sheep loose"
    with pytest.raises(framesift.UsageError, match="exists"):
        framesift.build_bank([tmp_path / "ours.txt"], tmp_path / "bank.csv")


def test_the_built_in_bank_reduces_to_a_chosen_size(tmp_path):
    assert framesift.build_bank([], tmp_path / "bank.csv", built_in=True, trace={"bank_size": 50}) == 50
    assert {side for side, _ in sentences(tmp_path / "bank.csv")} == {"anomalous", "normal"}


class LanguageModel(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], request["messages"][0]["content"]))
        answer = 403 if "urllib" in self.headers["User-Agent"] else self.server.answers.pop(0)
        self.send_response(answer if isinstance(answer, int) else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": answer}}]}).encode())


def test_generating_asks_for_settings_then_sentences_and_resumes(tmp_path, monkeypatch):
    def answer(place):
        return json.dumps(
            {"anomalous": [{"kind": "Fire", "sentence": f"{place} on fire"}], "normal": [f"a calm {place}"]}
        )

    monkeypatch.setenv("FRAMESIFT_LLM_API_KEY", "key")
    with http.server.HTTPServer(("127.0.0.1", 0), LanguageModel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.requests = []
        server.answers = [
            '```json\n{"settings": ["Barn", "dock", "barn"]}\n```',
            "Sorry?",
            answer("barn"),
            401,
            answer("dock"),
        ]
        arguments = tmp_path / "bank.csv", f"http://127.0.0.1:{server.server_port}/v1", "any"
        with pytest.raises(framesift.FramesiftError, match=r"401 Unauthorized: .*content"):
            framesift.generate_bank(*arguments, places=2)
        assert framesift.generate_bank(*arguments, places=2) == 4
        server.shutdown()
    assert {request[:2] for request in server.requests} == {("/v1/chat/completions", "Bearer key")}
    assert "dock" in server.requests[-1][2]
    assert read_bank(locate(tmp_path / "bank.csv")).to_pylist()[2] == {
        "side": "anomalous",
        "kind": "fire",
        "setting": "dock",
        "sentence": "dock on fire",
    }
