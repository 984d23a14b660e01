"""Getting weights onto this machine: once, whole and checked, however many workers ask."""

import hashlib
import http.client
import itertools
import logging
import re
import shutil
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

from framesift.errors import FramesiftError
from framesift.files import Location, cache_folder, locate
from framesift.hashing import digest

_FOLDER_PARTS = ("config.json", "model.safetensors", "pytorch_model.bin")  # what transformers loads


def sha256(path: Path) -> str:
    if path.is_dir():
        return hashlib.sha256(
            "".join(sha256(path / name) for name in _FOLDER_PARTS if (path / name).exists()).encode()
        ).hexdigest()
    facts = path.stat()
    return _sha256_of_version(path.resolve(), (facts.st_ino, facts.st_size, facts.st_ctime_ns))


@cache
def _sha256_of_version(path: Path, version: tuple[int, ...]) -> str:
    """A job checks its weights at several steps, and each reading takes up to seconds."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def from_path(path: str) -> Path:
    """A file or a transformers folder, on disk or S3."""
    place = locate(path)
    file = place.stat()
    entries = [file] if file else list(filter(None, ((place / name).stat() for name in _FOLDER_PARTS)))
    if not entries:
        raise FileNotFoundError(path)
    if not place.remote:
        return Path(place.uri)
    folder = cache_folder(f"weights/{digest([(entry.uri, entry.stamp) for entry in entries])}")
    for entry in entries:
        _once(folder / entry.relative, lambda draft, uri=entry.uri: _copy(locate(uri), draft))  # type: ignore[misc]
    return folder / file.relative if file else folder


def from_url(url: str, expected_sha256: str) -> Path:
    def download(draft: Path) -> None:
        try:
            with urllib.request.urlopen(url, timeout=60) as response, draft.open("wb") as file:
                shutil.copyfileobj(response, file)
        except http.client.HTTPException as error:
            raise OSError(f"the transfer broke off: {error!r}") from error
        if sha256(draft) != expected_sha256:
            raise OSError(f"what came does not have the hash {expected_sha256[:12]}")

    return _once(cache_folder(f"weights/{expected_sha256[:32]}") / url.rpartition("/")[2], download)


def from_hub(repository: str, *file_names: str, beside: Path | None = None) -> Path:
    """The first of the files that the repository has. A copy in the hub's cache is used without asking the hub.

    `beside` is a file fetched earlier. Files that are loaded as one folder have to come from one revision.
    """
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    missing: Exception | None = None
    # `local_files_only` would still contact the hub, for its telemetry.
    for fetch, name in itertools.product((try_to_load_from_cache, hf_hub_download), file_names):
        try:
            with _hub_silenced():
                found = fetch(repository, name, revision=beside.parent.name if beside else None)
        except errors.RemoteEntryNotFoundError as error:
            missing = error
            continue
        except Exception as error:  # The hub, its HTTP client and its Xet client each have errors of their own.
            missing = error
            break
        if isinstance(found, str):
            _check_cached(Path(found))
            return Path(found)
    full = isinstance(missing, OSError) and missing.strerror
    raise OSError(f"{repository} could not be fetched from huggingface.co" + (f": {full}" if full else "")) from missing


def _check_cached(file: Path) -> None:
    """The cache links a large file to a blob named by its SHA-256. With Xet, that links on to another hash."""
    expected = file.readlink().name if file.is_symlink() else ""
    if re.fullmatch(r"[0-9a-f]{64}", expected) and sha256(file) != expected:
        raise FramesiftError(f"{file.resolve()} does not have the hash {expected}; delete it, and run again")


@contextmanager
def _hub_silenced() -> Iterator[None]:
    """Without a network, the hub logs every retry. Our own error says it once."""
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _once(target: Path, fill: Callable[[Path], None]) -> Path:
    with FileLock(f"{target}.lock"):
        if not target.exists():
            draft = target.with_name(f"{target.name}.part")
            try:
                fill(draft)
                draft.replace(target)
            finally:
                with suppress(FileNotFoundError):
                    draft.unlink()
    return target


def _copy(source: Location, target: Path) -> None:
    with source.local_copy() as path:
        shutil.move(path, target)
