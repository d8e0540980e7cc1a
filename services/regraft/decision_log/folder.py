"""Where a log's files are: the few operations that it needs, and a local folder that has them."""

import fcntl
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from regraft.errors import RegraftError
from regraft.files import DRAFT_PREFIX, replacing


class Stored(NamedTuple):
    data: bytes
    tag: object
    """Changes whenever the file does."""


class Folder(ABC):
    """Names are relative, with `/` between their parts. A failure raises RegraftError."""

    location: str
    """As shown to people, and as Polars takes it."""
    options: dict[str, str] | None = None
    """What Polars needs to reach it."""

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def read(self, name: str) -> Stored | None:
        """None if there is no such file."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None:
        """Whole or not at all, and durable on return."""

    @abstractmethod
    def swap(self, name: str, data: bytes, tag: object | None) -> object | None:
        """Writes only if the file still has this tag or, given none, does not exist.

        Returns the new tag, or None if it did not write.
        """

    @abstractmethod
    def delete(self, name: str) -> None:
        """It is no error if the file is gone already."""


class LocalFolder(Folder):
    """What it creates is for its owner alone."""

    def __init__(self, path: Path) -> None:
        self._path = path.expanduser().absolute()
        self.location = str(self._path)

    def names(self) -> list[str]:
        with self._trying_to("list"):
            found = [*self._path.glob("day=*/*"), *self._path.glob(f"{DRAFT_PREFIX}*")]
            return [path.relative_to(self._path).as_posix() for path in found]

    def read(self, name: str) -> Stored | None:
        with self._trying_to("read"), suppress(FileNotFoundError):
            data = (self._path / name).read_bytes()
            return Stored(data, data)
        return None

    def write(self, name: str, data: bytes) -> None:
        path = self._path / name
        with self._trying_to("write"):
            path.parent.mkdir(0o700, exist_ok=True)
            with replacing(path, private=True) as draft:
                draft.write_bytes(data)
            for folder in {path.parent, self._path}:
                with _opened(folder) as handle:
                    os.fsync(handle)

    def swap(self, name: str, data: bytes, tag: object | None) -> object | None:
        with self._trying_to("write"):
            self._path.mkdir(0o700, parents=True, exist_ok=True)
            with _opened(self._path) as handle:
                fcntl.flock(handle, fcntl.LOCK_EX)
                if ((found := self.read(name)) and found.tag) != tag:
                    return None
                self.write(name, data)
        return data

    def delete(self, name: str) -> None:
        path = self._path / name
        with self._trying_to("delete from"):
            path.unlink(missing_ok=True)
        if path.parent != self._path:
            with suppress(OSError):  # Only a day's last file takes its folder along.
                path.parent.rmdir()

    @contextmanager
    def _trying_to(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RegraftError(
                f"cannot {action} the decision log in {self.location}: {error.strerror}. "
                "decision_log.location says where it is."
            ) from error


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    handle = os.open(folder, os.O_RDONLY)
    try:
        yield handle
    finally:
        os.close(handle)
