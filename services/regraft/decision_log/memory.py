"""A decision log in memory, for the backtest."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from regraft.decision_log.block import Block
from regraft.decision_log.log import DecisionLog, Extent, Period, Query
from regraft.decision_log.rows import to_rows

PIECE_ROWS = 50_000
"""Smaller pieces are joined, as a query costs something for each."""


@dataclass(frozen=True)
class _Piece:
    rows: pl.DataFrame
    first_time_ms: int
    last_time_ms: int

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Self:
        times_ms = rows["time_ms"].to_numpy()
        return cls(rows, int(times_ms.min()), int(times_ms.max()))


class MemoryLog(DecisionLog):
    """For one thread. Its clock is the time of the latest block.

    Blocks become rows many at a time, which is far cheaper, unless a query needs them sooner.
    """

    def __init__(self, retention_ms: int) -> None:
        self._retention_ms = retention_ms
        self._pieces: list[_Piece] = []
        self._no_rows = to_rows([])
        """With every column that a piece has."""
        self._blocks: list[Block] = []
        self._block_rows = 0
        self._block_times_ms: list[int] = []
        """The earliest and latest event time of each block."""
        self._now_ms: int | None = None

    def add(self, block: Block) -> None:
        """It must have a decision, and its arrays must not change afterwards."""
        times_ms = block.facts["time_ms"]
        self._blocks.append(block)
        self._block_rows += len(block)
        self._block_times_ms += int(times_ms.min()), int(times_ms.max())
        self._now_ms = block.decided_at_ms
        if self._block_rows >= PIECE_ROWS or not self._pieces:
            self._settle()

    def extent(self) -> Extent:
        first_ms = self._pieces[0].rows["decided_at_ms"][0] if self._pieces else None
        rows = self._block_rows + sum(piece.rows.height for piece in self._pieces)
        return Extent(rows, first_ms, self._now_ms)

    def query(
        self, query: Query, start_ms: int | None = None, end_ms: int | None = None
    ) -> pl.DataFrame:
        period = Period(start_ms, end_ms)
        if self._blocks and period.meets(min(self._block_times_ms), max(self._block_times_ms)):
            self._settle()
        inside = [p.rows for p in self._pieces if period.meets(p.first_time_ms, p.last_time_ms)]
        return query(period.of(_joined([self._no_rows, *inside]).lazy())).collect()

    def _settle(self) -> None:
        rows, oldest_ms = to_rows(self._blocks), self._blocks[-1].decided_at_ms - self._retention_ms
        self._blocks, self._block_rows, self._block_times_ms = [], 0, []
        self._pieces = [p for p in self._pieces if p.rows["decided_at_ms"][-1] >= oldest_ms]
        if self._pieces and self._pieces[-1].rows.height < PIECE_ROWS:
            rows = _joined([self._pieces.pop().rows, rows])
        self._pieces.append(_Piece.of(rows.rechunk() if rows.height >= PIECE_ROWS else rows))
        self._no_rows = _joined([piece.rows for piece in self._pieces]).head(0)


def _joined(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames, how="diagonal")
