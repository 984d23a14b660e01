"""Getting weights onto this machine: once, whole and checked, however many workers ask."""

import hashlib
import itertools
import re
import shutil
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

from framesift.errors import FramesiftError
from framesift.hashing import digest
from framesift.storage import Location, cache_folder, locate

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
        with urllib.request.urlopen(url, timeout=60) as response, draft.open("wb") as file:
            shutil.copyfileobj(response, file)
        _check(draft, expected_sha256, url)

    return _once(cache_folder(f"weights/{expected_sha256[:32]}") / url.rpartition("/")[2], download)


def from_hub(repository: str, *file_names: str) -> Path:
    """The first of the files that the repository has. A copy in the hub's cache is used without asking the hub."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    missing: Exception | None = None
    # Not `local_files_only`: that still contacts the hub, for its telemetry.
    for fetch, name in itertools.product((try_to_load_from_cache, hf_hub_download), file_names):
        try:
            found = fetch(repository, name)
        except (errors.EntryNotFoundError, errors.HfHubHTTPError, errors.HFValidationError) as error:
            missing = error
            continue
        if isinstance(found, str):
            blob = Path(found).resolve()
            if re.fullmatch(r"[0-9a-f]{64}", blob.name):  # large files are cached by their hash
                _check(blob, blob.name, str(blob))
            return Path(found)
    raise OSError(f"{repository} could not be fetched from huggingface.co") from missing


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


def _check(path: Path, expected_sha256: str, origin: str) -> None:
    if sha256(path) != expected_sha256:
        raise FramesiftError(f"{origin} does not have the hash {expected_sha256}; it is damaged, so fetch it again")
