"""S3 and its look-alikes, through the s3fs calls that neither glob nor cache."""

import functools
import mimetypes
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
            return Entry(self.uri, self.name, head["ContentLength"], f"{head['ContentLength']}-{head['ETag']}")
        return None

    def walk(self) -> Iterator[Entry]:
        prefix = f"{self._path}/"
        with suppress(FileNotFoundError):
            for path, facts in sorted(self._call("list", lambda fs: fs.find(self._path, detail=True)).items()):
                if facts["type"] == "file" and path.startswith(prefix) and not path.endswith("/"):
                    stamp = f"{facts['size']}-{facts['ETag']}"
                    yield Entry(f"s3://{path}", path.removeprefix(prefix), facts["size"], stamp)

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
        with suppress(FileExistsError):
            self._call("write", lambda fs: fs.pipe_file(self._path, data, mode="create"))
            return True
        return False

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
        from botocore.exceptions import BotoCoreError, ClientError, ConnectionError, HTTPClientError

        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            if action in ("write", "remove"):  # Every try asks again, since much can happen during an outage.
                self._check_guard()
            try:
                answer = request(_filesystem())
            except FileExistsError:
                raise
            except FileNotFoundError as error:
                if action in ("read", "list"):
                    raise
                raise StorageError(f"cannot {action} {self}: {error}") from error
            except PermissionError as error:
                raise StorageError(f"cannot {action} {self}: {error}; check the AWS credentials in use") from error
            except (OSError, BotoCoreError, ClientError, TransportError) as error:
                outage = isinstance(error, ConnectionError | HTTPClientError | TransportError) or _is_overload(error)
                if not (outage and _endpoint_works.is_set() and time.monotonic() < deadline):
                    raise StorageError(f"cannot {action} {self}: {error}") from error
                time.sleep(2)
            else:
                _endpoint_works.set()
                return answer


def _is_overload(error: BaseException) -> bool:
    """Whether the server said 5xx, or the connection broke. s3fs keeps the server's answer as the cause."""
    response = getattr(error.__cause__ or error, "response", None) or {}
    status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return bool(status >= 500) or isinstance(error, ConnectionError | TimeoutError)


@functools.cache
def _filesystem() -> Any:
    import s3fs  # slow to import, and local jobs never need it

    options = {"retries": {"total_max_attempts": 1}, "max_pool_connections": 32}
    filesystem = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True, config_kwargs=options)
    filesystem.retries = 2
    return filesystem
