"""The backtest's chargebacks: every fraud that was let through comes back, unasked."""

import heapq

import numpy as np

from regraft.arrays import Bools, Floats, Ints
from regraft.messages import Chargeback
from regraft.settings import Delay


class Issuers:
    """A transaction's id is its position."""

    def __init__(self, labels: Floats, times_ms: Ints, delay: Delay, seed: int) -> None:
        # Every row draws a delay, so that no row's label bears on another's date.
        delays_ms = np.random.default_rng(seed).integers(
            delay.shortest_ms, delay.longest_ms, len(labels), endpoint=True
        )
        self._frauds, self._dates_ms = labels == 1, times_ms + delays_ms
        self._coming: list[tuple[int, int]] = []

    def see(self, rows: slice, flagged: Bools) -> None:
        for row in (rows.start + np.flatnonzero(self._frauds[rows] & ~flagged)).tolist():
            heapq.heappush(self._coming, (int(self._dates_ms[row]), row))

    def chargebacks(self, until_ms: int) -> list[Chargeback]:
        due = []
        while self._coming and self._coming[0][0] <= until_ms:
            dated_ms, row = heapq.heappop(self._coming)
            due.append(Chargeback(str(row), dated_ms))
        return due
