"""Writing a file: checked before the work starts, and then whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from regraft.errors import RegraftError

DRAFT_PREFIX = ".regraft-"


def check_destination(path: Path, *inputs: Path | None, endings: Collection[str] = ()) -> None:
    """Raises now what writing would raise later, or if it would overwrite one of `inputs`."""
    with explained_writing(path):
        if endings and not path.name.lower().endswith(tuple(endings)):
            raise RegraftError(f"end its name in {' or '.join(endings)}.")
        if path.exists():
            if any(each and os.path.exists(each) and each.samefile(path) for each in inputs):
                raise RegraftError("that would overwrite the input.")
            if not (path.is_file() and os.access(path, os.W_OK)):
                raise RegraftError("it is read-only, a folder, or not an ordinary file.")
        if not path.resolve().parent.is_dir():
            raise RegraftError(f"there is no folder {path.parent}.")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()


def write_text(path: Path, text: str) -> None:
    with explained_writing(path), replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def explained_writing(path: Path, *errors: type[Exception]) -> Iterator[None]:
    """Turns a failure, or one of the further `errors`, into one line that names the file."""
    expected: tuple[type[Exception], ...] = (RegraftError, OSError, *errors)
    try:
        yield
    except expected as error:
        cause = getattr(error, "strerror", None) or error
        raise RegraftError(f"Cannot write {path}: {cause}") from error


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Gives a draft to write, which takes the place of `path` unless the block raises.

    A link is followed. The file keeps its mode or, if `private`, is for its owner alone.
    """
    target = path.resolve()
    draft = target.with_name(f"{DRAFT_PREFIX}{secrets.token_hex(8)}")
    draft.touch(0o600 if private else 0o666, exist_ok=False)
    try:
        if target.exists() and not private:
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
