"""A sample of the latest transactions, unlabelled. It starts as a sample of the history."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from regraft.arrays import Bools, Floats
from regraft.estimation.audit import usual_ranges
from regraft.estimation.labelled import category_value, portable
from regraft.estimation.reference import Reference
from regraft.model.model import Model
from regraft.model.rules import Condition, Rule, RuleSet

ROWS, LATEST = 4096, 128
REFRESH = 512
"""The usual ranges are worked out again after this many new rows."""


@dataclass
class RecentTraffic:
    """Rules are sized against it: in the history, a real pattern can look too small to follow."""

    rows: Floats
    """A ring of rows as in `Traffic.sample`."""
    usual: tuple[list[float], list[float]]
    added: int = 0

    @classmethod
    def of(cls, reference: Reference) -> Self:
        rows = np.column_stack([portable(reference.columns), reference.decisions.probability])
        return cls(np.ascontiguousarray(rows[np.arange(ROWS) * len(rows) // ROWS]), ([], []))

    @property
    def values(self) -> Floats:
        return self.rows[:, :-1]

    @property
    def probability(self) -> Floats:
        return self.rows[:, -1]

    def add(self, sample: list[float]) -> None:
        if len(sample) % self.rows.shape[1]:
            return
        new = np.reshape(sample, (-1, self.rows.shape[1]))
        self.rows[np.arange(self.added, self.added + len(new)) % ROWS] = new
        if (self.added + len(new)) // REFRESH > self.added // REFRESH:
            low, high = usual_ranges(self.values).tolist()
            self.usual = low, high
        self.added += len(new)

    def share_now(self, marked: Bools) -> float:
        """The share of traffic that is marked: of the very latest rows, if surely more there."""
        latest = np.count_nonzero(marked[np.arange(self.added - LATEST, self.added) % ROWS])
        return max(float(marked.mean()), float(latest - 3 * np.sqrt(latest)) / LATEST)


def in_rules(values: Floats, model: Model) -> Bools:
    """(grafts, rows), for rows in which each category is its `category_value`."""

    def on_hashes(test: Condition) -> Condition:
        if test.category is None:
            return test
        value = category_value(test.category)
        return replace(test, category=None, above=value - 1, at_most=value)

    rules = RuleSet([Rule(tuple(map(on_hashes, graft.rule.conditions))) for graft in model.grafts])
    return rules.holds(dict(zip(model.kinds, values.T, strict=True)))
