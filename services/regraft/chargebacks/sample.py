"""A bounded, weighted sample of matured rows: how it is drawn, carried and kept for refits."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from regraft.arrays import Floats, Ints
from regraft.chargebacks.parameters import SAMPLE
from regraft.estimation.labelled import ROW, LabelledBatch, Table, category_value
from regraft.learning.sampling import interest_of, thinned
from regraft.messages import MaturedRows, Span
from regraft.model.columns import Categories, Columns
from regraft.model.history import Examples

CELLS_A_MESSAGE = 20_000
"""Keeps a message far below Kafka's limit."""


def draw(
    labels: Floats, chances: Floats, probability: Floats, rows: int, seed: int
) -> tuple[Ints, Floats]:
    """The places of up to `rows` rows, and their new chances. It favours frauds, and genuine rows
    that looked like fraud, so each must be weighed by one over its chance."""
    examples = Examples(np.arange(len(labels), dtype=float)[:, None], labels, 1 / chances)
    # A model may be sure, and right, about a whole class.
    kept = thinned(examples, rows, seed, interest_of(examples, probability.clip(1e-9, 1 - 1e-9)))
    return kept.matrix[:, 0].astype(np.int64), 1 / kept.weights


def to_messages(
    period: Span, columns: Columns, times_ms: Ints, labels: Floats, chances: Floats, scores: Floats
) -> Iterator[MaturedRows]:
    step = max(CELLS_A_MESSAGE // (len(columns) + 4), 1)
    values, names = np.empty((len(labels), len(columns)), "<f8"), []
    for place, column in enumerate(columns.values()):
        if isinstance(column, Categories):
            values[:, place] = np.array([*map(category_value, column.names), np.nan])[column.codes]
            names.append(column)
        else:
            values[:, place] = column
    for start in range(0, len(labels), step):
        rows = slice(start, start + step)
        yield MaturedRows(
            period,
            times_ms[rows].tolist(),
            (labels[rows] == 1).tolist(),
            chances[rows].tolist(),
            scores[rows].tolist(),
            list(columns),
            values[rows].tobytes(),
            sorted({name for each in names for name in each[rows].tolist() if name is not None}),
        )


@dataclass(eq=False)
class MaturedSample(Table):
    """The updater's sample of all that has matured in the last year."""

    until_ms: int | None = None
    """The end of the latest period in it."""
    periods_since_refit: int = 0
    taken: list[int] = field(default_factory=list)
    """The ends of its periods, in the order in which they came."""
    taking: int | None = None
    """The end of the one whose messages are still coming."""

    @property
    def is_due(self) -> bool:
        """Whether enough has matured to call for a refit."""
        return self.periods_since_refit >= SAMPLE.periods_a_refit

    @property
    def transactions(self) -> float:
        """How many it stands for."""
        return float(np.sum(1 / self.rows["chance"][: self.size]))

    def add(self, message: MaturedRows) -> None:
        """A recorder that has lost its state sends periods again. They count once."""
        if (end_ms := message.period.end_ms) != self.taking:
            self.taking = None if end_ms in self.taken else end_ms
            if self.taking is None:
                return
            self.taken = [*(at for at in self.taken if at > end_ms - SAMPLE.oldest_ms), end_ms]
            self.periods_since_refit += 1
        self.until_ms = max(self.until_ms or end_ms, end_ms)
        rows = np.zeros(len(message.times_ms), ROW)
        rows["time_ms"], rows["label"] = message.times_ms, message.frauds
        rows["chance"], rows["probability"] = message.chances, message.probabilities
        values = np.frombuffer(message.values, "<f8").reshape(len(rows), len(message.features))
        self.append(LabelledBatch(rows, values, message.features))
        self.names |= {category_value(name): name for name in message.categories}
        if self.size > (most := min(SAMPLE.rows_kept, SAMPLE.cells_kept // len(self.fields))):
            self._thin(most * 4 // 5, self.until_ms)

    def younger(self, labelled: LabelledBatch) -> LabelledBatch:
        """The labels of transactions that have not matured. The sample stands for the others."""
        if self.until_ms is None:
            return labelled
        return labelled[labelled.rows["time_ms"] >= self.until_ms]

    def in_order(self) -> LabelledBatch:
        """A copy, by event time."""
        return self[np.argsort(self.rows["time_ms"][: self.size], kind="stable")]

    def _thin(self, count: int, until_ms: int) -> None:
        recent = np.flatnonzero(self.rows["time_ms"][: self.size] >= until_ms - SAMPLE.oldest_ms)
        rows = self.rows[recent]
        places, chances = draw(
            rows["label"], rows["chance"], rows["probability"], count, abs(until_ms) + self.size
        )
        self.keep(recent[places])
        self.rows["chance"] = chances
