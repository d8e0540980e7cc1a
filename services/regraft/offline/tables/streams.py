"""The bytes of a file, unpacked, in blocks of whole lines."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import rich.progress
from rich.console import Console

from regraft.errors import RegraftError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK_BYTES = 16 * 2**20
"""Also the longest row."""

SLOW_BYTES = 50 * 2**20
MAX_LINES_IN_FIELD = 1000

UNPACKING_ERRORS = (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, zstd.ZstdError)


def _as_it_is(file: IO[bytes]) -> IO[bytes]:
    return file


def _open_only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    members = [m for m in archive.infolist() if not m.is_dir() and "__MACOSX" not in m.filename]
    if len(members) != 1:
        raise RegraftError(f"it holds {len(members)} files. Unpack the one you mean.")
    try:
        return archive.open(members[0])
    except RuntimeError as error:  # A password, or a method that Python lacks.
        raise RegraftError("it is encrypted, or packed in an unusual way. Unpack it.") from error


_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".zst": zstd.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_only_member,
}


def format_suffix(path: Path) -> str:
    """`.csv` for both `a.CSV` and `a.csv.gz`."""
    packed = path.suffix.lower() in _UNPACKERS
    return (Path(path.stem) if packed else path).suffix.lower()


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """Opens the file and, if it is large and somebody is watching, shows how much is read."""
    with path.open("rb") as file:
        size = path.stat().st_size
        unpack = _UNPACKERS.get(path.suffix.lower(), _as_it_is)
        if size < SLOW_BYTES or not sys.stderr.isatty():
            yield unpack(file)
            return
        with rich.progress.wrap_file(
            file, size, description="Reading", console=Console(stderr=True), transient=True
        ) as watched:
            yield unpack(watched)


@contextmanager
def as_text(path: Path) -> Iterator[IO[str]]:
    with unpacked(path) as stream, io.TextIOWrapper(stream, "utf-8-sig") as text:
        yield text


def line_blocks(text: IO[str], *, quoted: bool) -> Iterator[bytes]:
    """Blocks of UTF-8 that end at a line end which, if `quoted`, is not inside a quoted field."""
    block = text.read(BLOCK_BYTES).encode()
    while block:
        more = text.read(BLOCK_BYTES).encode()
        end = _last_line_end(block, quoted) if more else len(block)
        yield block[:end]
        block = block[end:] + more


def count_of(character: str, block: bytes) -> int:
    """Several times quicker than `bytes.count` where the character is common."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


def _last_line_end(block: bytes, quoted: bool) -> int:
    last = end = block.rfind(b"\n") + 1
    if last == 0:
        raise RegraftError(f"it has a line longer than {BLOCK_BYTES // 2**20} MB.")
    quotes = count_of('"', block) - block.count(b'"', end) if quoted and b'"' in block else 0
    for _ in range(MAX_LINES_IN_FIELD):
        if quotes % 2 == 0:
            return end or last
        start = block.rfind(b"\n", 0, end - 1) + 1
        quotes -= block.count(b'"', start, end)
        end = start
    return last  # The odd quote is part of some text, as in 5" disk.
