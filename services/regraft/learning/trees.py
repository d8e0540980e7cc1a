"""Fits one tree with scikit-learn, and gives its nodes honest rates of fraud."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import entr
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from regraft.arrays import Codes, Floats
from regraft.learning.inputs import Inputs, for_double_inputs
from regraft.learning.sampling import rare_count, thinned, unit_weight
from regraft.model.base import with_ratios
from regraft.model.features import Feature
from regraft.model.history import Examples
from regraft.model.nodes import LEAF, NO_RATIOS, Nodes
from regraft.model.tree import Tree

SHRINKAGE = 5.0
"""A node's rate starts from its parent's, with the strength of this many rows."""
LUCK_NATS = 3.0
"""About what the best of many splits explains when none is real."""
PLAIN_ROWS, ROWS_A_FRAUD = 60_000, 25
"""The most rows that choose a plain tree's splits. Where fraud is rare, fewer do as well."""


def fit_tree(
    features: Sequence[Feature],
    examples: Examples,
    max_leaves: int,
    seed: int,
    *,
    min_rows: int = 10,
    min_share: float = 0.0,
    prior: float | None = None,
    guide: Floats | None = None,
    ratios: Codes = NO_RATIOS,
) -> Tree:
    """A tree with ids from 0, in which each leaf holds `min_rows` and `min_share` of the weight.

    The root's rate is shrunk to `prior`. The splits separate the labels or, given a `guide`, that
    number for each row. `ratios` are for the trees of a base.
    """
    inputs = Inputs(features, examples, ratios)
    limits = {
        "max_leaf_nodes": max(max_leaves, 2),
        "min_samples_leaf": min_rows if max_leaves > 1 else len(examples),
        "min_weight_fraction_leaf": min_share,
        "random_state": seed % 2**32,
    }
    if guide is None:
        learner, target = DecisionTreeClassifier(criterion="entropy", **limits), examples.labels
    else:
        learner, target = DecisionTreeRegressor(**limits), guide
    # scikit-learn looks for gaps by summing in float32, which huge values overflow.
    with np.errstate(over="ignore", invalid="ignore"):
        fitted = learner.fit(inputs.matrix, target, examples.weights).tree_
    nodes = Nodes.of_numbers(
        np.maximum(fitted.feature, LEAF),
        fitted.threshold,
        fitted.children_left,
        fitted.children_right,
        fitted.missing_go_to_left,
    )
    widened = replace(examples, matrix=with_ratios(examples.matrix, ratios))
    return measured(inputs.with_categories(for_double_inputs(nodes)), widened, prior)


def fit_plain_tree(features: Sequence[Feature], examples: Examples, seed: int) -> Tree:
    """The tree of a model that has no base."""
    rows = int(np.clip(ROWS_A_FRAUD * rare_count(examples), PLAIN_ROWS // 3, PLAIN_ROWS))
    return fit_on_sample(features, examples, rows, seed, min_rows=10, luck_nats=LUCK_NATS)


def fit_on_sample(
    features: Sequence[Feature],
    examples: Examples,
    rows: int,
    seed: int,
    *,
    min_rows: int,
    luck_nats: float,
    ratios: Codes = NO_RATIOS,
) -> Tree:
    """A tree that gives probabilities: its splits come from a sample, and its rates from all."""
    sample = thinned(examples, rows, seed)
    leaves = int(np.clip(1.5 * rare_count(sample) ** 0.5, 8, 128))
    # In a down-sampled table, a few frauds side by side are light, and must not make a leaf.
    share = min(0.999 * min_rows / len(examples), 0.5)
    tree = fit_tree(
        features, sample, leaves, seed, min_rows=min_rows, min_share=share, ratios=ratios
    )
    widened = replace(examples, matrix=with_ratios(examples.matrix, ratios))
    return measured(tree.nodes, widened, luck_nats=luck_nats)


def measured(
    nodes: Nodes, examples: Examples, prior: float | None = None, luck_nats: float = 0.0
) -> Tree:
    """A tree of these splits, with the traffic and the rates that the examples show.

    A split that explains no more than `luck_nats` leaves both sides at their parent's rate.
    """
    ends, weights = nodes.walk(examples.matrix), examples.weights
    tallies = np.array(
        [np.bincount(ends, w, len(nodes)) for w in (None, weights, weights * examples.labels)],
        float,
    )
    splits = np.flatnonzero(nodes.feature != LEAF)
    families = list(zip(splits, nodes.left[splits], nodes.right[splits], strict=True))
    for parent, left, right in reversed(families):
        tallies[:, parent] = tallies[:, left] + tallies[:, right]
    rows, seen, frauds = tallies
    # The prior counts in rows of the sample, so heavy weights are not taken for more evidence.
    row_weight = np.where(seen > 0, seen, 1) / np.maximum(rows, 1)
    start, strength = (0.5, 1.0) if prior is None else (prior, SHRINKAGE)
    strength *= row_weight[0]
    rate = np.full(len(nodes), (frauds[0] + strength * start) / (seen[0] + strength))
    doubt = (entr(frauds) + entr(np.maximum(seen - frauds, 0)) - entr(seen)) / unit_weight(examples)
    for parent, *children in families:
        explained = doubt[parent] - doubt[children].sum()
        trust = 1 - luck_nats / explained if explained > luck_nats else 0.0
        strength = SHRINKAGE * row_weight[parent]
        own = (frauds[children] + strength * rate[parent]) / (seen[children] + strength)
        rate[children] = trust * own + (1 - trust) * rate[parent]
    return Tree(nodes, np.arange(len(nodes), dtype=np.int32), seen, rate, np.ones(len(nodes)))
