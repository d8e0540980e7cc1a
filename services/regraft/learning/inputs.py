"""Examples as scikit-learn takes them, and its splits back in the model's own terms."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regraft.arrays import Codes, Floats, Ints
from regraft.model.base import with_ratios
from regraft.model.features import Feature
from regraft.model.history import Examples
from regraft.model.nodes import NO_RATIOS, Nodes

LARGEST = float(np.finfo(np.float32).max)
PRIOR_ROWS = 20
"""A category's rate starts from the overall rate, with the strength of this many rows."""


class Inputs:
    """A matrix of plain numbers, in which each category is its rank by rate of fraud.

    With two classes, the best split of categories is a threshold on that rank. One that the
    examples lack, as the unseen category often is, ranks where the overall rate does.
    Without `by_rate` the ranks are the categories' own order, which is the commonest first.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        examples: Examples,
        ratios: Codes = NO_RATIOS,
        *,
        by_rate: bool = True,
    ) -> None:
        widened = with_ratios(examples.matrix, ratios)
        self.matrix = np.asfortranarray(np.clip(widened, -LARGEST, LARGEST, out=widened))
        # scikit-learn cannot bin a column that holds nothing.
        self.matrix[:, np.isnan(self.matrix).all(axis=0)] = 0
        self._ranks: dict[int, Floats] = {}
        for place, feature in enumerate(features):
            if feature.kind == "category":
                gap = feature.unseen + 1
                codes = np.nan_to_num(self.matrix[:, place], nan=gap).astype(np.int64)
                ranks = _ranks(codes, gap + 1, examples) if by_rate else np.arange(float(gap))
                self._ranks[place] = ranks[:gap]
                self.matrix[:, place] = np.append(self._ranks[place], np.nan)[codes]

    def with_categories(self, nodes: Nodes) -> Nodes:
        """Turns each threshold on a rank into the set of categories that go left."""
        splits = [node for node, place in enumerate(nodes.feature.tolist()) if place in self._ranks]
        return nodes.with_categories(
            {n: self._ranks[int(nodes.feature[n])] <= nodes.threshold[n] for n in splits}
        )


def _ranks(codes: Ints, count: int, examples: Examples) -> Floats:
    frauds = np.bincount(codes, examples.weights * examples.labels, count)
    seen = np.bincount(codes, examples.weights, count)
    overall = frauds.sum() / seen.sum()
    prior = max(PRIOR_ROWS * examples.weights.mean(), 1 / max(overall, 1e-9))
    rates = (frauds + prior * overall) / (seen + prior)
    return np.unique(rates, return_inverse=True)[1].astype(float)


def for_double_inputs(nodes: Nodes) -> Nodes:
    """Moves thresholds so that `x <= new` exactly where `float32(x) <= old`."""
    with np.errstate(over="ignore", invalid="ignore"):
        below = nodes.threshold.astype(np.float32)
        below = np.where(below > nodes.threshold, np.nextafter(below, np.float32("-inf")), below)
        above = np.nextafter(below, np.float32("inf"))
        middle = (below.astype(float) + above) / 2
        # A tie rounds to the even neighbour, which may be the one above.
        edge = np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))
    return replace(nodes, threshold=np.where(np.isfinite(middle), edge, nodes.threshold))
