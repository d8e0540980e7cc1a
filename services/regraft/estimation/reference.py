"""What usual traffic looks like, worked out from the history that a model carries."""

from functools import cached_property

import numpy as np

from regraft.arrays import Floats, Ints, compiled
from regraft.estimation.parameters import LEAST_PROBABILITY
from regraft.model.columns import Columns
from regraft.model.features import decode
from regraft.model.model import Decisions, Model
from regraft.model.rules import Condition
from regraft.model.tree import scale_odds

UNSEEN_BIN, MISSING_BIN, BINS = range(8, 11)
AMOUNT_BANDS = 1 - 2.5 ** -np.arange(1, 4.0)
PRIOR_FRAUDS = 5


class Reference:
    """It is of the bare model, so one serves every version with the same tree and base."""

    def __init__(self, model: Model) -> None:
        self.model = model.bare
        self.matrix = model.history.typical

    @cached_property
    def columns(self) -> Columns:
        return decode(self.model.features, self.matrix)

    @cached_property
    def decisions(self) -> Decisions:
        return self.model.decide(self.columns, self.matrix)

    @cached_property
    def _edges(self) -> Floats:
        """For each feature, the upper edges of its first eight bins."""
        edges = np.full((len(self.model.features), UNSEEN_BIN), np.inf)
        for row, feature, values in zip(
            edges, self.model.features, ordered(self.matrix), strict=True
        ):
            if feature.kind == "category":
                row[:] = np.minimum([*range(UNSEEN_BIN - 1), np.inf], feature.unseen - 1)
            elif len(values):
                row[:-1] = values[np.arange(1, UNSEEN_BIN) * len(values) // UNSEEN_BIN]
        return edges

    def histograms(self, matrix: Floats) -> Ints:
        """Counts as (features, BINS)."""
        return _histograms(matrix.T, self._edges)

    def bin_condition(self, place: int, bin_: int) -> Condition | None:
        """The condition that picks out a bin, where one condition can."""
        feature, edges = self.model.features[place], self._edges[place]
        if bin_ == MISSING_BIN:
            return Condition(feature.name, above=np.inf, or_missing=True)
        if feature.kind == "number" and bin_ < UNSEEN_BIN:
            above = float(edges[bin_ - 1]) if bin_ else -np.inf
            return Condition(feature.name, above, float(edges[bin_]))
        named = bin_ < min(UNSEEN_BIN - 1, feature.unseen)
        return Condition(feature.name, category=feature.categories[bin_]) if named else None

    def _band(self, amounts: Floats) -> Ints:
        return np.searchsorted(self._band_edges, amounts)

    @cached_property
    def _band_edges(self) -> Floats:
        return np.quantile(self.decisions.amounts, AMOUNT_BANDS)

    @cached_property
    def _band_odds(self) -> Floats:
        """By leaf and band of amount, the history's frauds over the frauds that were expected."""
        history, tree = self.model.history, self.model.tree
        bands = len(AMOUNT_BANDS) + 1
        if self.model.base is not None:  # A base sees the amount for itself.
            return np.ones((len(tree.nodes), bands))
        place = tree.nodes.walk(np.asfortranarray(history.matrix))
        cell = place * bands + self._band(self.model.amounts(history.matrix))
        found, expected = (
            np.bincount(cell, history.weights * rate, len(tree.nodes) * bands).reshape(-1, bands)
            for rate in (history.labels, tree.rate[place])
        )
        overall = (found.sum(axis=0) + PRIOR_FRAUDS) / (expected.sum(axis=0) + PRIOR_FRAUDS)
        return np.asarray((found + PRIOR_FRAUDS * overall) / (expected + PRIOR_FRAUDS))

    def fair_probability(self, decided: Decisions) -> Floats:
        """What to expect of labelled rows, which favour large amounts and so are not typical."""
        band_odds = self._band_odds[decided.tree_place, self._band(decided.amounts)]
        fair = scale_odds(decided.tree_probability, band_odds)
        return np.clip(fair, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)


def ordered(matrix: Floats) -> list[Floats]:
    """Each column's finite values, sorted."""
    return [column[np.isfinite(column)] for column in np.sort(np.ascontiguousarray(matrix.T))]


@compiled
def _histograms(by_feature: Floats, edges: Floats) -> Ints:
    # Counting against each edge in turn runs in vector registers; a search for the bin would not.
    counts = np.zeros((len(edges), BINS), np.int64)
    for place in range(len(edges)):
        values, below = by_feature[place], 0
        for bin_ in range(MISSING_BIN):
            edge = edges[place, bin_] if bin_ < UNSEEN_BIN else np.inf
            within = 0
            for row in range(len(values)):
                within += int(values[row] <= edge)
            counts[place, bin_], below = within - below, within
        counts[place, MISSING_BIN] = len(values) - below
    return counts
