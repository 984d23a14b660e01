"""Local disks and mounted file systems."""

import os
import shutil
import stat
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from framesift.errors import StorageError
from framesift.files.base import Entry, Location


class LocalLocation(Location):
    remote = False

    def stat(self) -> Entry | None:
        with self._explained("read"), suppress(FileNotFoundError, NotADirectoryError):
            return _entry(os.path.join(os.path.realpath(self.parent.uri), self.name), self.name)
        return None

    def walk(self) -> Iterator[Entry]:
        if not self._is_folder():
            return
        folders = deque([(os.path.realpath(self.uri), "")])
        seen = set()
        while folders:
            folder, prefix = folders.popleft()
            if folder in seen:
                continue
            seen.add(folder)
            try:
                children = sorted(os.scandir(folder), key=lambda child: child.name)
            except OSError as error:
                yield Entry(folder, prefix, 0, "", f"cannot list this folder: {error.strerror}")
                continue
            for child in children:
                try:
                    if not child.is_dir():
                        yield from filter(None, [_entry(child.path, prefix + child.name)])
                    elif child.is_symlink():  # Links come last, so that a folder with two names goes by its own.
                        folders.append((os.path.realpath(child.path), f"{prefix}{child.name}/"))
                    else:
                        folders.appendleft((child.path, f"{prefix}{child.name}/"))
                except OSError as error:
                    if child.is_symlink() or not isinstance(error, FileNotFoundError):  # A file may just have gone.
                        yield Entry(child.path, prefix + child.name, 0, "", f"cannot open it: {error.strerror}")

    def is_gone(self) -> bool:
        with self._explained("look at"), suppress(FileNotFoundError, NotADirectoryError):
            return not os.lstat(self.uri)
        return True

    def _is_folder(self) -> bool:
        with self._explained("list"), suppress(FileNotFoundError, NotADirectoryError):
            return stat.S_ISDIR(os.stat(self.uri).st_mode)
        return False

    def children(self) -> list[str]:
        with self._explained("list"), suppress(FileNotFoundError, NotADirectoryError):
            return os.listdir(self.uri)
        return []

    def read_bytes(self) -> bytes:
        with self._explained("read"), open(self.uri, "rb") as file:
            return file.read()

    @contextmanager
    def ranges(self) -> Iterator[Callable[[int, int], bytes]]:
        def read(offset: int, length: int) -> bytes:
            with self._explained("read"):
                return os.pread(descriptor, length, offset)

        with self._explained("read"):
            descriptor = os.open(self.uri, os.O_RDONLY)
        try:
            yield read
        finally:
            os.close(descriptor)

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        yield Path(self.uri)

    @contextmanager
    def writing(self, scratch: Location | None = None) -> Iterator[Path]:
        self._check_guard()
        draft = Path((scratch or self.parent).uri, f".{uuid.uuid4().hex}.part")
        try:
            with self._explained("write"):
                os.makedirs(draft.parent, exist_ok=True)
                yield draft
                with draft.open("rb") as file:
                    os.fsync(file.fileno())  # Otherwise a power cut could leave the name without the bytes.
                self._check_guard()
                os.makedirs(self.parent.uri, exist_ok=True)
                draft.replace(self.uri)
        finally:
            with suppress(OSError):
                draft.unlink()

    def create(self, data: bytes) -> bool:
        self._check_guard()
        with self._explained("write"):
            os.makedirs(self.parent.uri, exist_ok=True)
            with suppress(FileExistsError), open(self.uri, "xb") as file:
                file.write(data)
                return True
        return False

    def remove(self) -> None:
        self._check_guard()
        with self._explained("remove"):
            Path(self.uri).unlink(missing_ok=True)

    def remove_tree(self) -> None:
        self._check_guard()
        with self._explained("remove"), suppress(FileNotFoundError):
            shutil.rmtree(self.uri)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, FileNotFoundError) and action == "read":
                raise
            raise StorageError(f"cannot {action} {self}: {error.strerror or error}") from error


def _entry(path: str, relative: str) -> Entry | None:
    facts = os.stat(path)
    if not stat.S_ISREG(facts.st_mode):  # a pipe or a device could block its reader for ever
        return None
    return Entry(path, relative, facts.st_size, f"{facts.st_size}-{facts.st_mtime_ns}")
