"""S3 and its look-alikes, through the s3fs calls that neither glob nor cache."""

import functools
import mimetypes
import os
import random
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from framesift.errors import StorageError
from framesift.files.base import Entry, Location, in_parallel

OUTAGE_SECONDS = 300
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 15
_RIVAL_SECONDS = 2
_PASSING = (408, 429, 500, 502, 503, 504)  # SlowDown is 503.
_NOT_IMPLEMENTED = 501
_ARCHIVED = ("GLACIER", "DEEP_ARCHIVE")
_public: set[str] = set()  # These buckets have answered without credentials.
_endpoint_works = threading.Event()


def expect_outages() -> None:
    """From now on, wait for an endpoint that does not answer. Until it has answered once, it is taken for a typo."""
    _endpoint_works.set()


class S3Location(Location):
    remote = True

    def stat(self) -> Entry | None:
        bucket, _, key = self._path.partition("/")
        if not key:
            return None
        with suppress(FileNotFoundError):
            head = self._call("read", lambda fs: fs.call_s3("head_object", Bucket=bucket, Key=key))
            size, archived = head["ContentLength"], head.get("StorageClass") in _ARCHIVED
            return Entry(self.uri, self.name, size, f"{size}-{head['ETag']}", archived=archived)
        return None

    def walk(self) -> Iterator[Entry]:
        prefix = f"{self._path}/"
        with suppress(FileNotFoundError):
            for path, facts in sorted(self._call("list", lambda fs: fs.find(self._path, detail=True)).items()):
                if facts["type"] == "file" and path.startswith(prefix) and not path.endswith("/"):
                    stamp, archived = f"{facts['size']}-{facts['ETag']}", facts.get("StorageClass") in _ARCHIVED
                    yield Entry(f"s3://{path}", path.removeprefix(prefix), facts["size"], stamp, archived=archived)

    def children(self) -> list[str]:
        return list(dict.fromkeys(entry.relative.partition("/")[0] for entry in self.walk()))

    def read_bytes(self) -> bytes:
        # To fetch in parallel parts, s3fs would first ask for the size.
        return bytes(self._call("read", lambda fs: fs.cat_file(self._path, max_concurrency=1)))

    @contextmanager
    def ranges(self) -> Iterator[Callable[[int, int], bytes]]:
        def read(offset: int, length: int) -> bytes:
            return bytes(self._call("read", lambda fs: fs.cat_file(self._path, start=offset, end=offset + length)))

        yield read

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="framesift-") as folder:
            self._call("read", lambda fs: fs.get_file(self._path, f"{folder}/download"))
            yield Path(folder, "download")

    @contextmanager
    def writing(self, scratch: Location | None = None) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="framesift-") as folder:
            try:
                yield Path(folder, "upload")
            except OSError as error:
                raise StorageError(f"cannot write in {folder} for {self}: {error.strerror or error}") from error
            self._call("write", lambda fs: fs.put_file(f"{folder}/upload", self._path, ContentType=self._media_type))

    def create(self, data: bytes) -> bool:
        try:
            self._call("write", lambda fs: fs.pipe_file(self._path, data, mode="create"))
        except FileExistsError:
            return False
        except StorageError as error:
            if _status(error) != _NOT_IMPLEMENTED:
                raise
            if self.stat():  # Backblaze B2 has no If-None-Match. Of two that write at once, the later one stays.
                return False
            self.write_bytes(data)
            time.sleep(_RIVAL_SECONDS)
            return self.read_bytes() == data
        return True

    def remove(self) -> None:
        self._call("remove", lambda fs: fs.rm_file(self._path))

    def remove_tree(self) -> None:
        in_parallel(lambda entry: (self / entry.relative).remove(), self.walk(), self)

    @property
    def _path(self) -> str:
        return self.uri.removeprefix("s3://")

    @property
    def _media_type(self) -> str:
        return mimetypes.guess_type(self.name)[0] or "application/octet-stream"

    def _call(self, action: str, request: Callable[[Any], Any]) -> Any:
        from aiohttp import ClientError as TransportError
        from botocore.exceptions import BotoCoreError, ClientError, ConnectionError, HTTPClientError, NoCredentialsError

        bucket, deadline = self._path.partition("/")[0], time.monotonic() + OUTAGE_SECONDS
        pays = bucket in os.environ.get("FRAMESIFT_REQUESTER_PAYS", "").split(",")
        unsigned, is_change = bucket in _public, action in ("write", "remove")
        pause = _FIRST_PAUSE_SECONDS
        while True:
            if is_change:  # Every try asks again, since much can happen during an outage.
                self._check_guard()
            try:
                answer = request(_filesystem(unsigned and not is_change, pays))
            except FileExistsError:
                raise
            except FileNotFoundError as error:
                if not is_change:
                    raise
                raise StorageError(f"cannot {action} {self}: {error}") from error
            except PermissionError as error:
                raise StorageError(f"cannot {action} {self}: {error}; {_advice(error, bucket, unsigned)}") from error
            except (OSError, BotoCoreError, ClientError, TransportError) as error:
                if isinstance(error, NoCredentialsError) and not (unsigned or is_change):
                    unsigned = True
                    continue
                is_away = isinstance(error, ConnectionError | HTTPClientError | TransportError | TimeoutError)
                may_pass = _status(error) in _PASSING or (is_away and _endpoint_works.is_set())
                if not may_pass or time.monotonic() > deadline:
                    raise StorageError(f"cannot {action} {self}: {error}") from error
                time.sleep(random.uniform(0.5, 1) * pause)  # Chance keeps many workers from asking together.
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            else:
                _endpoint_works.set()
                _public.update([bucket] * unsigned)
                return answer


def _response(error: BaseException | None) -> Any:
    """s3fs keeps the server's answer as the cause of its own error."""
    return {} if error is None else getattr(error, "response", None) or _response(error.__cause__)


def _status(error: BaseException) -> int:
    return int(_response(error).get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _advice(error: PermissionError, bucket: str, unsigned: bool) -> str:
    if _response(error).get("Error", {}).get("Code") == "InvalidObjectState":
        return "it is archived, as in Glacier, so restore it first"
    if unsigned:
        return "no AWS credentials were found, and the bucket is not public"
    return f"check the AWS credentials in use, or set FRAMESIFT_REQUESTER_PAYS={bucket} if the reader has to pay"


@functools.cache
def _filesystem(unsigned: bool, requester_pays: bool) -> Any:
    import s3fs  # It is slow to import, and local jobs never need it.

    options: dict[str, Any] = {"retries": {"total_max_attempts": 1}, "max_pool_connections": 32}
    if "AWS_REQUEST_CHECKSUM_CALCULATION" not in os.environ:
        # Google's endpoint refuses botocore's default checksums. Without one, the signature covers the bytes.
        options |= {"request_checksum_calculation": "when_required", "response_checksum_validation": "when_required"}
    filesystem = s3fs.S3FileSystem(
        anon=unsigned,
        requester_pays=requester_pays,
        use_listings_cache=False,
        skip_instance_cache=True,
        config_kwargs=options,
    )
    filesystem.retries = 2
    return filesystem
