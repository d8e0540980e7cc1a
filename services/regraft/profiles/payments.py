"""The payments of each entity of one kind, summed up in a row of fixed size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from regraft.arrays import Codes, Floats, Ints, Records, Singles, compiled
from regraft.durations import DAY, MINUTE
from regraft.profiles.decay import EXPIRY_MS, MONTH, NEVER, SPANS, weights
from regraft.profiles.keyed_rows import ABSENT, KeyedRows

ROW = np.dtype(
    [
        ("key", "<i8"),
        # The latest payment waits outside the sums, so that one wild date cannot fade them.
        ("latest_ms", "<i8"),
        ("latest_amount", "<f4"),
        # The latest of the other payments. The sums are as they stood at its time.
        ("summed_amount", "<f4"),
        ("summed_ms", "<i8"),
        ("first_ms", "<i8"),
        # Doubles, since a large merchant's count outgrows a single's precision.
        ("counts", "<f8", len(SPANS)),
        ("amounts", "<f8", len(SPANS)),
        ("squares", "<f8"),  # Of the amounts, over the longest span.
    ]
)
BLANK = np.zeros(1, ROW)
BLANK["latest_ms"] = BLANK["summed_ms"] = NEVER

# The places of the measures that `observe` gives. The first three have one for each span.
COUNT, SPENT, OVER_MEAN = 0, 4, 8
MEAN, DEVIATIONS, SINCE_LAST, LAST_AMOUNT, SINCE_FIRST, MEASURES = range(12, 18)
CENT = 0.01


@dataclass(frozen=True, eq=False)
class Payments:
    """An entry for each payment. A key of 0 means that it names no entity of this kind."""

    keys: Ints
    times_ms: Ints
    amounts: Floats

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice | Ints) -> Self:
        return type(self)(self.keys[rows], self.times_ms[rows], self.amounts[rows])


class ProfileTable:
    """The same payments give the same rows however they are cut into calls, and, up to rounding,
    in any order. At the limit, the entities that were seen longest ago make way."""

    def __init__(self, limit: int) -> None:
        self._rows = KeyedRows(BLANK, limit)

    def __len__(self) -> int:
        return len(self._rows)

    def reserve(self, count: int) -> None:
        self._rows.reserve(count)

    def observe(self, payments: Payments) -> tuple[Singles, Records]:
        """Counts the payments in turn. Gives (MEASURES, payments), each of the profile as the
        payment found it, and the rows that `restore` needs to undo the counting."""
        measures = np.empty((len(payments), MEASURES), np.float32)
        before = np.empty(len(payments), ROW)
        for part, places in self._placed(payments.keys):
            times, amounts = payments.times_ms[part], payments.amounts[part]
            _observe(self._rows.rows, places, times, amounts, measures[part], before[part])
        return measures.T, before[::-1]

    def add(self, payments: Payments) -> None:
        """Counts payments that were decided elsewhere."""
        for part, places in self._placed(payments.keys):
            _add(self._rows.rows, places, payments.times_ms[part], payments.amounts[part])

    def export(self, shard: int = 0, of: int = 1) -> Records:
        """A copy of the rows in one of up to 256 shards, by their keys' top bits."""
        rows = self._rows.shard(shard, of)
        counted: Records = rows.compress(rows["latest_ms"] != NEVER)  # A rollback leaves blanks.
        return counted

    def rows_of(self, keys: Ints) -> Records:
        """A copy of the row of each of these keys that has one."""
        places = self._rows.find(keys)
        found: Records = self._rows.rows.take(places[places != ABSENT])
        return found

    def restore(self, rows: Records, overwrite: bool = True) -> None:
        """Of two rows with one key, the later overwrites the earlier."""
        for part, places in self._placed(np.ascontiguousarray(rows["key"])):
            _put(self._rows.rows, places, np.ascontiguousarray(rows[part]), overwrite)

    def _placed(self, keys: Ints) -> Iterator[tuple[slice, Codes]]:
        """Runs of the keys, with their places. Room is made only when a key needs it."""
        start = 0
        while True:
            places = self._rows.place(keys[start:])
            yield slice(start, start := start + len(places)), places
            if start == len(keys):
                return
            self._rows.make_room(self._rows.used["latest_ms"])


@compiled
def _sum(row: Any, time_ms: int, amount: float) -> None:
    """Adds a payment to the sums."""
    if time_ms == NEVER:
        return
    gap_ms = time_ms - row["summed_ms"]
    left = weights(abs(gap_ms))
    if gap_ms >= 0:
        for span in range(len(left)):
            row["counts"][span] = row["counts"][span] * left[span] + 1
            row["amounts"][span] = row["amounts"][span] * left[span] + amount
        row["squares"] = row["squares"] * left[MONTH] + amount * amount
        row["summed_ms"], row["summed_amount"] = time_ms, amount
        if gap_ms > EXPIRY_MS:
            row["first_ms"] = time_ms
    elif left[MONTH] > 0:
        for span in range(len(left)):
            row["counts"][span] += left[span]
            row["amounts"][span] += left[span] * amount
        row["squares"] += left[MONTH] * amount * amount
        row["first_ms"] = min(row["first_ms"], time_ms)


@compiled
def _swap_latest(row: Any, time_ms: int, amount: float) -> None:
    _sum(row, row["latest_ms"], float(row["latest_amount"]))
    row["latest_ms"], row["latest_amount"] = time_ms, amount


@compiled
def _add(rows: Records, places: Codes, times_ms: Ints, amounts: Floats) -> None:
    for at in range(len(places)):
        if places[at] != ABSENT:
            row, amount = rows[places[at]], np.float64(np.float32(amounts[at]))
            if times_ms[at] >= row["latest_ms"]:
                _swap_latest(row, times_ms[at], amount)
            else:
                _sum(row, times_ms[at], amount)


@compiled
def _observe(
    rows: Records, places: Codes, times_ms: Ints, amounts: Floats, out: Singles, before: Records
) -> None:
    # A loop of its own, where the cache misses overlap.
    for at in range(len(places)):
        if places[at] == ABSENT:
            before[at]["key"] = 0
        else:
            before[at] = rows[places[at]]
    for at in range(len(places)):
        for measure in range(MEASURES):
            out[at, measure] = np.nan
        if places[at] == ABSENT:
            continue
        row, time_ms, amount = rows[places[at]], times_ms[at], np.float64(np.float32(amounts[at]))
        if time_ms >= row["latest_ms"]:
            _swap_latest(row, time_ms, amount)
            _measure(row, time_ms, amount, out, at)
        else:
            _measure(row, time_ms, amount, out, at)
            _sum(row, time_ms, amount)


@compiled
def _measure(row: Any, time_ms: int, amount: float, out: Singles, at: int) -> None:
    """Counts and sums take in the payment itself. The means that it is set against do not."""
    idle_ms = time_ms - row["summed_ms"]
    left = weights(idle_ms)
    for span in range(len(left)):
        out[at, COUNT + span] = row["counts"][span] * left[span] + 1
        out[at, SPENT + span] = row["amounts"][span] * left[span] + amount
    if idle_ms > EXPIRY_MS:
        out[at, SINCE_FIRST] = 0
        return
    mean = 0.0
    for span in range(len(left)):
        mean = row["amounts"][span] / row["counts"][span]
        out[at, OVER_MEAN + span] = amount / max(mean, CENT)
    count = row["counts"][MONTH]
    # One imagined payment of twice the mean keeps the spread of a short history above zero.
    variance = (max(row["squares"] - count * mean * mean, 0) + mean * mean) / (count + 1)
    out[at, MEAN] = mean
    out[at, DEVIATIONS] = (amount - mean) / max(math.sqrt(variance), CENT)
    out[at, SINCE_LAST] = max(idle_ms, 0) / MINUTE
    out[at, LAST_AMOUNT] = row["summed_amount"]
    out[at, SINCE_FIRST] = min(max(time_ms - row["first_ms"], 0), EXPIRY_MS) / DAY


@compiled
def _put(rows: Records, places: Codes, given: Records, overwrite: bool) -> None:
    for at in range(len(places)):
        if places[at] != ABSENT and (overwrite or rows[places[at]]["latest_ms"] == NEVER):
            rows[places[at]] = given[at]
