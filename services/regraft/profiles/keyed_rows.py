"""Fixed-size rows in one flat array, found by a 64-bit hash through an open-addressed index."""

import numpy as np

from regraft.arrays import Bools, Codes, Ints, Records, compiled
from regraft.profiles.decay import EXPIRY_MS

ABSENT = -1
FIRST_CAPACITY = 1024
FREED = 1 / 8
"""Making room frees this share of the rows at least, so that it is seldom needed."""


class KeyedRows:
    """Rows stay in the order in which they came, with no gaps. The key 0 never has one."""

    def __init__(self, blank: Records, limit: int) -> None:
        """`blank` holds the one row that each new key starts from. It has a field named `key`."""
        self._blank, self.limit = blank, limit
        self.rows, self._size = blank[:0], 0
        """Only the first `len(self)` are in use."""
        self._top_bytes = np.zeros(0, np.uint8)
        """Of the first rows' keys, so that picking a shard need not read every row."""
        self.reserve(FIRST_CAPACITY)

    def __len__(self) -> int:
        return self._size

    @property
    def used(self) -> Records:
        return self.rows[: self._size]

    def reserve(self, count: int) -> None:
        """Makes room for this many rows in all, within the limit."""
        if (count := min(count, self.limit)) > len(self.rows):
            # Pages that are never written take no memory.
            grown = np.empty(count, self._blank.dtype)
            grown[: self._size].view(np.uint8)[:] = self.used.view(np.uint8)
            self.rows = grown
            self._reindex()

    def find(self, keys: Ints) -> Codes:
        """The place of each key's row, or ABSENT."""
        return _find(self.rows, self._index, keys)

    def place(self, keys: Ints) -> Codes:
        """As `find`, but a new key gets a blank row. Stops short at the first that has no room."""
        places, self._size = _place(self.rows, self._size, self._index, keys, self._blank)
        return places

    def shard(self, shard: int, of: int) -> Records:
        """A copy of the rows in one of `of` ranges of the keys' top byte."""
        new = (self.used["key"][len(self._top_bytes) :] >> 56).astype(np.uint8)
        top = self._top_bytes = np.append(self._top_bytes, new) if len(new) else self._top_bytes
        low, high = (-(-256 * edge // of) for edge in (shard, shard + 1))
        return self.rows.take(np.flatnonzero((top >= low) & (top < high)))

    def make_room(self, times_ms: Ints) -> None:
        """For a full table, given each row's time. Rows may move to new places.

        Expired rows go. If that frees little the table grows, and at its limit the oldest go.
        """
        oldest, newest = np.quantile(times_ms, (FREED, 1 - FREED), method="lower")
        # Not the very newest time, which may be wild.
        kept = times_ms >= newest - EXPIRY_MS
        crowded = np.count_nonzero(kept) > (1 - FREED) * len(kept)
        if crowded and len(self.rows) == self.limit:
            kept = times_ms > oldest
            tied = np.flatnonzero(times_ms == oldest)
            spare = int((1 - FREED) * len(kept)) - int(np.count_nonzero(kept))
            kept[tied[len(tied) - max(spare, 0) :]] = True
        if not kept.all():
            self._size, self._top_bytes = _compact(self.rows, kept), self._top_bytes[:0]
            self._reindex()
        if crowded:
            self.reserve(2 * len(self.rows))

    def _reindex(self) -> None:
        # At most half full, so that a search ends within a probe or two.
        self._index = np.full(1 << (2 * len(self.rows) - 1).bit_length(), ABSENT, np.int32)
        _fill(self.rows, self._size, self._index)


@compiled
def _slot(rows: Records, index: Codes, key: int) -> int:
    """Where the index holds the key, or else where it would."""
    slot = key & (len(index) - 1)
    while index[slot] != ABSENT and rows[index[slot]]["key"] != key:
        slot = (slot + 1) & (len(index) - 1)
    return slot


@compiled
def _find(rows: Records, index: Codes, keys: Ints) -> Codes:
    # First probes in a loop of their own, where their cache misses overlap.
    places = np.empty(len(keys), np.int32)
    for at in range(len(keys)):
        places[at] = index[keys[at] & (len(index) - 1)]
    for at in range(len(keys)):
        if places[at] != ABSENT and rows[places[at]]["key"] != keys[at]:
            places[at] = index[_slot(rows, index, keys[at])]
    return places


@compiled
def _place(rows: Records, size: int, index: Codes, keys: Ints, blank: Records) -> tuple[Codes, int]:
    places = _find(rows, index, keys)
    for at in range(len(keys)):
        if places[at] == ABSENT and keys[at] != 0:
            slot = _slot(rows, index, keys[at])
            if index[slot] == ABSENT:
                if size == len(rows):
                    return places[:at], size
                rows[size] = blank[0]
                rows[size]["key"], index[slot] = keys[at], size
                size += 1
            places[at] = index[slot]
    return places, size


@compiled
def _fill(rows: Records, size: int, index: Codes) -> None:
    for place in range(size):
        slot = rows[place]["key"] & (len(index) - 1)
        while index[slot] != ABSENT:
            slot = (slot + 1) & (len(index) - 1)
        index[slot] = place


@compiled
def _compact(rows: Records, kept: Bools) -> int:
    size = 0
    for place in range(len(kept)):
        if kept[place]:
            rows[size] = rows[place]
            size += 1
    return size
