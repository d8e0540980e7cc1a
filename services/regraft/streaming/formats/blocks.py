"""The decision log's blocks as Kafka messages: columns, copied with no work for each decision.

A message is a header, the columns' names, the names of its categories, and then arrays, all
little-endian. A feature whose values all fit 32 bits exactly, as profiles' do, is sent in 32.
"""

import struct
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import TypeAdapter

from regraft.arrays import Bools, Bytes, Codes, Floats, Ints, Singles, compiled
from regraft.decision_log.block import FACTS, Block
from regraft.errors import RegraftError
from regraft.model.columns import Categories, Texts
from regraft.streaming.formats.spans import read_only

FORMAT = 1
MAX_BLOCK_BYTES = 900_000
LAST_TIME_MS = 253_402_300_800_000
"""The year 10000, which has no date."""

_MAGIC = b"RGB"
_HEADER = struct.Struct("<3sBIqqII")
"""The magic, the format, decisions, the model's version, the time, and the sizes of both names."""
_Names = tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...], str]
"""Of the numbers, the categories, the entities and their key."""
_NAMES, _CATEGORIES = TypeAdapter(_Names), TypeAdapter(list[list[str]])
_ROW_BYTES = 4 + sum(dtype.itemsize for dtype in FACTS.values())


class DamagedBlock(RegraftError):  # noqa: N818
    """No release could read it."""


def encode_block(block: Block) -> Iterator[bytes]:
    """As few messages as fit. Only one that holds a single decision can be too large."""
    by_feature = np.ascontiguousarray(block.by_feature)
    row_bytes = _ROW_BYTES + 4 * (
        len(block.numbers) + len(block.categories) + 2 * len(block.entities)
    )
    least = len(block) * row_bytes + int((block.ids.ends - block.ids.starts).sum())
    # The margin is for numbers that need 64 bits, and for names.
    parts = 1 + int(1.25 * least / MAX_BLOCK_BYTES)
    pending = [(len(block) * n // parts, len(block) * (n + 1) // parts) for n in range(parts)][::-1]
    while pending:
        start, stop = pending.pop()
        message = _encode(block, by_feature, start, stop)
        if len(message) > MAX_BLOCK_BYTES and stop - start > 1:
            pending += [(middle := (start + stop) // 2, stop), (start, middle)]
        else:
            yield message


def compile_encoder() -> None:
    none = Texts.of([])
    _narrowed(np.empty((0, 0)), none.starts, 0, 0)
    _gathered(read_only(none.data), none.starts, none.ends)


def decode_block(message: bytes) -> Block:
    """Raises DamagedBlock, or another RegraftError if a later release wrote it."""
    try:
        return _decode(message)
    except (ValueError, struct.error, zlib.error) as error:
        # The error's text could quote a transaction.
        raise DamagedBlock(f"a damaged block of decisions ({type(error).__name__})") from None


def _encode(block: Block, by_feature: Floats, start: int, stop: int) -> bytes:
    rows, places = slice(start, stop), np.fromiter(block.numbers.values(), np.int64)
    columns = tuple(block.numbers), tuple(block.categories), tuple(block.entities)
    names = _packed_names((*columns, block.key_fingerprint))
    categories = [_used(column[rows]) for column in block.categories.values()]
    category_names = _CATEGORIES.dump_json([list(column.names) for column in categories])
    ids = block.ids[rows]
    arrays: list[Any] = [
        *(np.ascontiguousarray(block.facts[name][rows], dtype) for name, dtype in FACTS.items()),
        *(np.ascontiguousarray(hashes[rows], "<i8") for hashes in block.entities.values()),
        *(np.ascontiguousarray(column.codes, "<i4") for column in categories),
        *_narrowed(by_feature, places, start, stop),
        *_gathered(read_only(ids.data), *map(np.ascontiguousarray, (ids.starts, ids.ends))),
    ]
    about = (stop - start, block.model_version, block.decided_at_ms)
    header = _HEADER.pack(_MAGIC, FORMAT, *about, len(names), len(category_names))
    return b"".join([header, names, category_names, *arrays])


def _used(column: Categories) -> Categories:
    """Without the names that no row has, if there are enough names for that to matter."""
    if len(column.names) < 64:
        return column
    used = np.flatnonzero(np.bincount(column.codes + 1)[1:])
    codes = np.full(len(column.names) + 1, -1, np.int32)
    codes[used] = np.arange(len(used))
    return Categories(codes[column.codes], [column.names[code] for code in used.tolist()])


@lru_cache(maxsize=8)
def _packed_names(names: _Names) -> bytes:
    """They would be most of a quiet scorer's blocks."""
    return zlib.compress(_NAMES.dump_json(names))


@lru_cache(maxsize=8)
def _unpacked_names(packed: bytes) -> _Names:
    return _NAMES.validate_json(zlib.decompressobj().decompress(packed, 16 * MAX_BLOCK_BYTES))


@compiled
def _narrowed(
    by_feature: Floats, places: Ints, start: int, stop: int
) -> tuple[Bools, Singles, Floats]:
    """Which features fit 32 bits, those, and the others."""
    fits = np.empty(len(places), np.bool_)
    singles, count = np.empty((len(places), stop - start), np.float32), 0
    for feature in range(len(places)):
        values, narrow, inexact = by_feature[places[feature], start:stop], singles[count], 0
        for row in range(len(values)):
            single = np.float32(values[row])
            narrow[row] = single
            inexact += (single < values[row]) | (single > values[row])  # Neither holds for NaN.
        fits[feature] = inexact == 0
        count += inexact == 0
    doubles, wide = np.empty((len(places) - count, stop - start)), 0
    for feature in range(len(places)):
        if not fits[feature]:
            for row in range(stop - start):
                doubles[wide, row] = by_feature[places[feature], start + row]
            wide += 1
    return fits, singles[:count], doubles


@compiled
def _gathered(data: Bytes, starts: Ints, ends: Ints) -> tuple[Codes, Bytes]:
    """The texts' lengths, and their bytes without whatever lay between them."""
    lengths = (ends - starts).astype(np.int32)
    gathered, size = np.empty(lengths.sum(), np.uint8), 0
    for row in range(len(starts)):
        for at in range(starts[row], ends[row]):
            gathered[np.uint64(size)] = data[np.uint64(at)]
            size += 1
    return lengths, gathered


def _decode(message: bytes) -> Block:
    magic, found, rows, version, at_ms, names_size, categories_size = _HEADER.unpack_from(message)
    if magic == _MAGIC and found > FORMAT:
        raise RegraftError(
            f"a scorer writes blocks of format {found} and this version reads {FORMAT}: "
            "upgrade the recorder"
        )
    position = _HEADER.size

    def take(dtype: DTypeLike, count: int = rows) -> NDArray[Any]:
        nonlocal position
        array = np.frombuffer(message, dtype, count, position)
        position += array.nbytes
        return array

    numbers, categories, entities, key = _unpacked_names(take("B", names_size).tobytes())
    category_names = _CATEGORIES.validate_json(take("B", categories_size).tobytes())
    facts = {name: take(dtype) for name, dtype in FACTS.items()}
    hashes = {name: take("<i8") for name in entities}
    coded = {
        name: Categories(take("<i4"), names)
        for name, names in zip(categories, category_names, strict=True)
    }
    fits = take("B", len(numbers)) > 0
    by_feature = np.empty((len(numbers), rows))
    for these, dtype in ((fits, "<f4"), (~fits, "<f8")):
        count = int(these.sum())
        by_feature[these] = take(dtype, count * rows).reshape(count, rows)
    ends = np.cumsum(lengths := take("<u4"), dtype=np.int64)
    ids = Texts(take("B", int(lengths.sum())), ends - lengths, ends)
    known = all(((c.codes >= -1) & (c.codes < len(c.names))).all() for c in coded.values())
    if not (magic == _MAGIC and position == len(message) and known and 0 <= at_ms < LAST_TIME_MS):
        raise ValueError("its parts do not agree")
    places = {name: place for place, name in enumerate(numbers)}
    return Block(version, at_ms, ids, facts, places, by_feature, coded, hashes, key)
