"""A boosted base.

Many small trees earn more than a few large ones when fraud is rare, but drive the smallest
probabilities too low. A holdout therefore sets both the number of trees and a floor.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, logit

from regraft.arrays import Codes, Floats
from regraft.learning.histogram_tree import Grown, Sums, grow
from regraft.learning.inputs import Inputs
from regraft.learning.measures import log_loss
from regraft.learning.sampling import interest_of, rare_count, thinned, unit_weight
from regraft.model.base import Ensemble
from regraft.model.features import Feature
from regraft.model.history import Examples
from regraft.model.nodes import LEAF, NO_RATIOS, Nodes

STAGES = (10, 20, 35, 55, 80, 110, 150, 200, 250)
"""The numbers of trees to choose from."""
SLACK_NATS = 3.0
"""Fewer trees must fit the holdout this much better, so that noise does not cut the base short."""
FLOOR_SHARES = np.geomspace(0.002, 0.4, 12)
"""The floors to choose from, as shares of the rate of fraud."""
TREE_FEATURES = 2.5
"""A tree sees this many times the root of the number of features, so that trees err apart."""
LEAVES = 6, 48
BINS = 255
BINNING_ROWS = 8192
PILOT_ROWS = 8000


@dataclass(frozen=True, eq=False)
class Recipe:
    trees: int = 80
    floor: float = 0.0
    ratios: Codes = field(default_factory=lambda: NO_RATIOS)
    learning_rate: float = 0.1
    categories_by_rate: bool = True
    leaf_scale: float = 0.25
    """A tree has this many leaves times the root of the number of frauds, within LEAVES."""


def fit_boosted(
    features: Sequence[Feature], examples: Examples, seed: int, recipe: Recipe | None = None
) -> Ensemble:
    """The examples must hold both classes."""
    recipe = recipe or Recipe()
    trees, bias = _boost(features, examples, seed, recipe)
    return _ensemble(trees, bias, recipe)


def most_rows(features: Sequence[Feature]) -> int:
    """The most that one fit takes. A wide table gets fewer."""
    return int(np.clip(4_000_000 // len(features), PILOT_ROWS, 200_000))


def telling_sample(
    features: Sequence[Feature], examples: Examples, ratios: Codes, seed: int
) -> Examples:
    """As many rows as are worth fitting: the rare class, and above all the rows like it."""
    rows = min(max(15 * rare_count(examples), 20_000), most_rows(features))
    if len(examples) <= rows:
        return examples
    quick = Recipe(30, ratios=ratios, learning_rate=0.2)
    pilot = fit_boosted(features, thinned(examples, PILOT_ROWS, seed), seed, quick)
    return thinned(examples, rows, seed, interest_of(examples, pilot.probability(examples.matrix)))


def tune(
    features: Sequence[Feature], examples: Examples, holdout: Examples, ratios: Codes, seed: int
) -> tuple[Recipe, Ensemble]:
    """The recipe that does best on the holdout, and the base that it gives on the examples."""
    recipe = Recipe(STAGES[-1], ratios=ratios)
    trees, bias = _boost(features, examples, seed, recipe)
    floors = FLOOR_SHARES * np.average(examples.labels, weights=examples.weights)
    odds, losses = np.full(len(holdout), bias), []
    for start, end in zip((0, *STAGES), STAGES, strict=False):
        odds += _ensemble(trees[start:end], bias, recipe).sum(holdout.matrix)
        losses.append(_losses(holdout, expit(odds), floors))
    best = np.min(losses, axis=1)
    stage = np.flatnonzero(best <= best.min() + SLACK_NATS)[-1]
    recipe = Recipe(STAGES[stage], float(floors[np.argmin(losses[stage])]), ratios)
    return recipe, _ensemble(trees[: recipe.trees], bias, recipe)


def _losses(holdout: Examples, chance: Floats, floors: Floats) -> Floats:
    """Log loss under each floor, with half a fraud added that only the floor could explain."""
    losses = [log_loss(holdout, np.clip(chance, floor, 1 - 1e-12)) for floor in floors]
    return np.asarray(losses - 0.5 * np.log(floors))


def _ensemble(trees: Sequence[tuple[Nodes, Floats]], bias: float, recipe: Recipe) -> Ensemble:
    base = Ensemble.of("boosted", trees, bias, "logistic")
    return replace(base, ratios=recipe.ratios, floor=recipe.floor)


def _boost(
    features: Sequence[Feature], examples: Examples, seed: int, recipe: Recipe
) -> tuple[list[tuple[Nodes, Floats]], float]:
    inputs = Inputs(features, examples, recipe.ratios, by_rate=recipe.categories_by_rate)
    edges = _bin_edges(inputs.matrix, examples)
    # A gap sorts after the last edge, which is infinity.
    bins = np.column_stack(
        [
            own.searchsorted(c).astype(np.uint8)
            for c, own in zip(inputs.matrix.T, edges, strict=True)
        ]
    )
    missing_bins, random = np.array(list(map(len, edges))), np.random.default_rng(seed)
    labels, weights = examples.labels, examples.weights / unit_weight(examples)
    bias = float(logit(np.average(labels, weights=weights)))
    odds, trees = np.full(len(examples), bias), []
    leaves = int(np.clip(recipe.leaf_scale * rare_count(examples) ** 0.5, *LEAVES))
    for _ in range(recipe.trees):
        chosen = np.sort(random.permutation(len(edges))[: round(TREE_FEATURES * len(edges) ** 0.5)])
        sums = _gradients(odds, labels, weights)
        tree = grow(bins, missing_bins, chosen, odds, sums, leaves, recipe.learning_rate)
        trees.append((inputs.with_categories(_unbinned(tree, edges)), tree.value))
    return trees, bias


def _gradients(odds: Floats, labels: Floats, weights: Floats) -> Sums:
    """Of the log loss."""
    chance, sums = 1 / (1 + np.exp(-odds)), np.empty(len(odds), complex)
    sums.real, sums.imag = weights * (chance - labels), weights * chance * (1 - chance)
    return sums


def _bin_edges(matrix: Floats, examples: Examples) -> list[Floats]:
    """Edges for each column, ending in infinity. Fraud gets half of the bins, however rare."""
    totals = np.bincount(examples.labels.astype(int), examples.weights)
    shares = np.cumsum(examples.weights / totals[examples.labels.astype(int)])
    rows = np.searchsorted(shares, (np.arange(BINNING_ROWS) + 0.5) / BINNING_ROWS * shares[-1])
    edges = []
    for column in matrix.T:
        drawn = np.sort(column[rows][~np.isnan(column[rows])])
        distinct = np.unique(drawn)
        tops = np.arange(len(distinct) - 1)
        if len(distinct) > BINS:
            quantiles = drawn[np.arange(1, BINS) * len(drawn) // BINS]
            tops = np.intersect1d(tops, np.searchsorted(distinct, quantiles))
        edges.append(np.append((distinct[tops] + distinct[tops + 1]) / 2, np.inf))
    return edges


def _unbinned(tree: Grown, edges: list[Floats]) -> Nodes:
    splits = zip(tree.feature.tolist(), tree.last_left_bin.tolist(), strict=True)
    threshold = [0 if feature == LEAF else edges[feature][last] for feature, last in splits]
    right = np.where(tree.left == LEAF, LEAF, tree.left + 1)
    return Nodes.of_numbers(tree.feature, threshold, tree.left, right, tree.missing_left)
