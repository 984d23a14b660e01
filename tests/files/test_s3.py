"""MinIO, behind a front that answers some requests as other providers do."""

import http.client
import http.server
import json
import os
import threading
import time

import pytest

import framesift
from framesift.errors import StorageError
from framesift.files import locate
from framesift.files import s3 as storage
from tests.support import footage, tables


@pytest.fixture
def front(relay, monkeypatch):
    """`refuse` is given each request, and may give a status and an error code. `alter` is given each answer's body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if refusal := server.refuse(self):
                status, headers, data = (
                    refusal[0],
                    {},
                    f"<Error><Code>{refusal[1]}</Code><Message>no</Message></Error>".encode(),
                )
            else:
                (minio := http.client.HTTPConnection(*relay.target)).request(
                    self.command, self.path, body, self.headers
                )
                response = minio.getresponse()
                status, headers, data = response.status, dict(response.headers), server.alter(response.read())
                minio.close()
            self.send_response(status)
            length = {} if self.command == "HEAD" else {"Content-Length": len(data)}
            for name, value in (headers | length | {"Connection": "close"}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_PUT = do_HEAD = do_DELETE = answer
        protocol_version = "HTTP/1.1"

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.refuse, server.alter = lambda request: None, bytes
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        storage._filesystem.cache_clear()
        yield server
        storage._filesystem.cache_clear()
        server.shutdown()


@pytest.fixture
def video(tmp_path, bucket, s3):
    s3.put_file(str(footage.noisy(tmp_path / "a.mp4", 20)), f"{bucket}/cctv/a.mp4")
    return f"{bucket}/cctv"


def test_a_provider_without_conditional_writes_or_checksums_works(bucket, video, front, cheap, monkeypatch):
    def refuse(request):
        if any("checksum" in name.lower() for name in request.headers):
            return 403, "SignatureDoesNotMatch"
        return request.headers["If-None-Match"] and (501, "NotImplemented")

    front.refuse = refuse
    monkeypatch.setattr(storage, "_RIVAL_SECONDS", 0.3)
    assert framesift.run(video, f"{bucket}/out", **cheap).scoring.scored == 1
    file = locate(bucket) / "lease"
    threading.Timer(0.15, file.write_bytes, [b"a rival's"]).start()
    assert [file.create(b"ours"), file.create(b"ours"), (file.parent / "other").create(b"")] == [False, False, True]


def test_slowing_down_is_obeyed_with_longer_and_longer_pauses(bucket, front, monkeypatch):
    pauses, answers = [], iter([(503, "SlowDown")] * 6 + [(429, "TooManyRequests")] * 5)
    front.refuse = lambda request: next(answers, None)
    monkeypatch.setattr(storage, "time", type("Clock", (), {"sleep": pauses.append, "monotonic": time.monotonic}))
    (locate(bucket) / "a").write_bytes(b"a")
    assert len(pauses) == 8
    assert pauses[0] <= 0.25
    assert 7.5 <= pauses[-1] <= 15


def test_a_public_bucket_is_read_without_credentials(bucket, video, front, tmp_path, cheap, monkeypatch, s3):
    name = bucket.removeprefix("s3://")
    for variable in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(variable)
    for variable in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(variable, os.devnull)
    with pytest.raises(StorageError, match="no AWS credentials were found"):
        framesift.extract(video, tmp_path / "out", **cheap)
    allowed = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"]}
    policy = {
        "Version": "2012-10-17",
        "Statement": [allowed | {"Resource": [f"arn:aws:s3:::{name}{x}" for x in ("", "/*")]}],
    }
    s3.call_s3("put_bucket_policy", Bucket=name, Policy=json.dumps(policy))
    assert framesift.extract(video, tmp_path / "out", **cheap).extracted == 1


def test_a_reader_pays_only_for_the_buckets_that_they_name(bucket, video, front, tmp_path, cheap, monkeypatch):
    front.refuse = lambda request: request.headers["x-amz-request-payer"] != "requester" and (403, "AccessDenied")
    with pytest.raises(StorageError, match=f"FRAMESIFT_REQUESTER_PAYS={bucket[5:]}"):
        framesift.extract(video, tmp_path / "out", **cheap)
    monkeypatch.setenv("FRAMESIFT_REQUESTER_PAYS", f"another,{bucket[5:]}")
    assert framesift.extract(video, tmp_path / "out", **cheap).extracted == 1


def test_archived_footage_is_named_first_and_read_once_restored(video, front, tmp_path, cheap, capsys):
    front.alter = lambda body: body.replace(b"<StorageClass>STANDARD", b"<StorageClass>GLACIER")
    front.refuse = lambda request: request.path.endswith(".mp4") and (403, "InvalidObjectState")
    (trouble,) = framesift.extract(video, tmp_path / "out", **cheap).troubles
    assert "restore it first" in trouble.cause
    assert "until restored from Glacier" in capsys.readouterr().err.splitlines()[0]
    front.refuse = lambda request: None
    framesift.extract(video, tmp_path / "out", **cheap)
    assert "Glacier" not in capsys.readouterr().err
    assert tables.rows(tmp_path / "out/videos")["cctv/a.mp4"]["status"] == "ok"
