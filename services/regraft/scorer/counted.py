"""Which payments a table of profiles has counted, so that none is counted twice.

The payments of an input partition are counted in order, so one offset says how far that has come.
Shards are restored from different moments, so each has offsets of its own.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from regraft.arrays import Bools, Codes, Ints, Records, compiled
from regraft.streaming.formats.profile_records import SHARDS, shard_of


class CountedOffsets:
    def __init__(self) -> None:
        self._ends: dict[str, Ints] = {}
        """For each input topic, (partitions, SHARDS): the offset after the last one counted."""

    def of_shard(self, shard: int) -> dict[str, tuple[int, ...]]:
        return {source: tuple(ends[:, shard].tolist()) for source, ends in self._ends.items()}

    def restore(self, shard: int, counted: Mapping[str, Sequence[int]]) -> None:
        for ends in self._ends.values():
            ends[:, shard] = 0
        for source, offsets in counted.items():
            self._covering(source, len(offsets))[: len(offsets), shard] = offsets

    def are_new(self, source: str, payments: Records, keys: Ints) -> Bools:
        """The payments must not repeat each other."""
        partitions = payments["partition"]
        ends = self._covering(source, int(partitions.max()) + 1)
        return np.asarray(payments["offset"] >= ends[partitions, shard_of(keys)])

    def advance(self, source: str, reached: Ints) -> None:
        """`reached` is for each partition, as `ends_of` gives it."""
        ends = self._covering(source, len(reached))[: len(reached)]
        np.maximum(ends, reached[:, None], out=ends)

    def _covering(self, source: str, partitions: int) -> Ints:
        ends = self._ends.get(source, np.zeros((0, SHARDS), np.int64))
        if len(ends) < partitions:
            self._ends[source] = ends = np.pad(ends, ((0, partitions - len(ends)), (0, 0)))
        return ends


def ends_of(payments: Records) -> tuple[Ints, Bools]:
    """The offset after each partition's last payment, and which payments are not repeats.

    A scorer that delivers at least once may log a payment that is in the log already.
    """
    ends, firsts = (
        np.zeros(payments["partition"].max() + 1, np.int64),
        np.empty(len(payments), bool),
    )
    _walk(payments["partition"].copy(), payments["offset"].copy(), ends, firsts)
    return ends, firsts


@compiled
def _walk(partitions: Codes, offsets: Ints, ends: Ints, firsts: Bools) -> None:
    for at in range(len(offsets)):
        firsts[at] = offsets[at] >= ends[partitions[at]]
        ends[partitions[at]] = max(ends[partitions[at]], offsets[at] + 1)
