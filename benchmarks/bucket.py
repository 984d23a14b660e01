"""Large videos from a bucket that takes 30 ms over each request, beside the same from disk."""

import os
import uuid

import s3fs

from benchmarks.measuring import FPS, Row, command, copies, film, in_turns
from tests.support.relay import Relay

SECONDS, FILES = 40, 4


def rows(folder):
    footage = copies(film(folder / "footage/a.mp4", SECONDS * FPS, (1920, 1080), bit_rate_per_pixel=4), FILES)
    relay, bucket = Relay(int(os.environ["FRAMESIFT_TEST_S3"].rpartition(":")[2])), f"speed-{uuid.uuid4().hex}"
    env = {"AWS_ENDPOINT_URL": relay.url, "AWS_ACCESS_KEY_ID": "testkey", "AWS_SECRET_ACCESS_KEY": "testsecret"}
    s3 = s3fs.S3FileSystem(endpoint_url=relay.url, key="testkey", secret="testsecret")
    s3.mkdir(bucket)
    s3.put(str(footage), f"{bucket}/footage", recursive=True)
    relay.latency_seconds = 0.03

    def extract(source, out):
        return lambda turn: command("extract", source, "--out", f"{out}{turn}", "--encoder=clip", env=env, every=None)

    remote, local = in_turns(extract(f"s3://{bucket}/footage", folder / "a"), extract(footage, folder / "b"))
    s3.rm(bucket, recursive=True)
    yield Row(
        "`clip` on 1080p in a bucket 30 ms away", "times real time", *(SECONDS * FILES / x for x in (remote, local))
    )
