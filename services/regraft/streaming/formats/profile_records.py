"""The records of the two topics that hold profiles. They carry hashes, never an entity's name.

`profile-changes` is a log of the payments that were counted, and `profile-state` a snapshot of the
tables in shards. Each shard says which payments it has counted, so shards that were saved at
different moments still add up, with the log, to one exact state.
"""

import io
from collections.abc import Iterator, Sequence
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from regraft.arrays import Ints, Records
from regraft.errors import RegraftError
from regraft.streaming.addressing import Outgoing

FORMAT = 1
SHARDS = 64
"""Of each entity's payments. At the limit of a table, one is about 35 MB."""
RECORD_BYTES = 900_000
MOST_PARTITIONS = 2**16


class NewerFormat(RegraftError):  # noqa: N818
    """Skipping such a record would silently lose profiles."""


class _Header(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    fingerprint: str
    """Of the key that made the hashes."""

    @classmethod
    def parse(cls, text: bytes) -> Self:
        """Raises ValueError if it is damaged."""
        if (found := _Header.model_validate_json(text).format) > FORMAT:
            raise NewerFormat(
                f"the stored profiles have format {found} and this Regraft reads up to {FORMAT}: "
                "upgrade Regraft"
            )
        return cls.model_validate_json(text)


class ChangesHeader(_Header):
    """The key of a record of `profile-changes`, whose value is packed rows of `dtype`."""

    source: str
    """The input topic's name and id."""
    entities: tuple[str, ...]

    @property
    def dtype(self) -> np.dtype[np.void]:
        facts = [("partition", "<i4"), ("offset", "<i8"), ("time_ms", "<i8"), ("amount", "<f8")]
        return np.dtype([*facts, ("keys", "<i8", (len(self.entities),))])

    def payments(self, value: bytes) -> Records:
        """Raises ValueError if it is damaged."""
        payments = np.frombuffer(value, self.dtype)
        if not 0 <= payments["partition"].min() <= payments["partition"].max() < MOST_PARTITIONS:
            raise ValueError("it names an impossible partition")
        return payments

    def records(self, topic: str, payments: Records) -> Iterator[Outgoing]:
        key = self.model_dump_json().encode()
        return (Outgoing(topic, key, piece.tobytes()) for piece in _pieces(payments))


class ShardHeader(_Header):
    """The first line of a record of `profile-state`. A NumPy array of rows follows it."""

    entity: str
    kind: Literal["payments", "outcomes"]
    shard: int = Field(0, ge=0, lt=SHARDS)
    table_rows: int
    saved_at_ms: int
    log_id: str
    log_offsets: tuple[int, ...]
    """By partition of `profile-changes`, or for outcomes of `labels`: all before is included."""
    counted: dict[str, tuple[int, ...]] = {}
    """By source and partition: the offset after the last payment that is included."""

    def records(self, topic: str, rows: Records) -> Iterator[Outgoing]:
        """To be written in one Kafka transaction."""
        name = f"{self.fingerprint}/{self.entity}/{self.kind}/{self.shard}"
        line, pieces = self.model_dump_json().encode(), _pieces(rows) or [rows]
        for number, piece in enumerate(pieces):
            np.save(array := io.BytesIO(), piece, allow_pickle=False)
            yield Outgoing(topic, f"{name}/{number}".encode(), line + b"\n" + array.getbuffer())
        # A shard shrinks as its entities expire.
        yield Outgoing(topic, f"{name}/{len(pieces)}".encode(), None)


def shard_of(keys: Ints) -> Ints:
    """As `ProfileTable.export` divides them."""
    return (keys >> 56 & 0xFF) * SHARDS >> 8


def read_shard(value: bytes) -> tuple[ShardHeader, Records]:
    """Raises ValueError or EOFError if it is damaged."""
    header = ShardHeader.parse((stream := io.BytesIO(value)).readline())
    return header, np.load(stream, allow_pickle=False)


def _pieces(rows: Records) -> Sequence[Records]:
    step = RECORD_BYTES // rows.itemsize
    return [rows[start : start + step] for start in range(0, len(rows), step)]
