import math
from dataclasses import replace

import numpy as np
import pytest

from regraft.model.base import Ensemble
from regraft.model.features import decode
from regraft.model.nodes import LEAF, Nodes
from tests.support.models import boosted_model, examples, plain_model

AWKWARD = [np.nan, np.inf, -np.inf, -1, -0.5, 0, 0.5, 1, 2, 3, 61, 62, 63, 64, 99, 1e300]


def random_tree(rng, splits, features):
    """Splits on numbers, on short and long lists of categories, and on being missing."""
    size = 2 * splits + 1
    feature, left, right = np.full((3, size), LEAF)
    leaves, runs = [0], {}
    for child in range(1, size, 2):
        node = leaves.pop(rng.integers(len(leaves)))
        feature[node], left[node], right[node] = rng.integers(features), child, child + 1
        leaves += [child, child + 1]
        if rng.random() < 0.3:
            runs[node] = rng.random(rng.choice([1, 4, 62, 63, 100])) < 0.5
    thresholds = rng.choice(AWKWARD[1:], size)
    nodes = Nodes.of_numbers(feature, thresholds, left, right, rng.random(size) < 0.5)
    return nodes.with_categories(runs), rng.normal(size=size)


def slow_walk(nodes, row):
    node = 0
    while nodes.feature[node] != LEAF:
        value = row[nodes.feature[node]]
        if math.isnan(value):
            left = nodes.missing_left[node]
        elif nodes.category_count[node]:
            codes = np.flatnonzero(nodes.categories_left(node))
            left = math.isfinite(value) and math.floor(value) in codes.astype(float)
        else:
            left = value <= nodes.threshold[node]
        node = nodes.left[node] if left else nodes.right[node]
    return node


@pytest.mark.parametrize("rows", [0, 1, 15, 16, 257])
@pytest.mark.parametrize("splits", [0, 1, 9, 127, 128])
def test_the_walk_ends_where_the_obvious_one_does(rows, splits):
    rng = np.random.default_rng([rows, splits])
    for _ in range(4):
        nodes, matrix = random_tree(rng, splits, 3)[0], rng.choice(AWKWARD, (rows, 3))
        nodes.check(3)
        assert nodes.walk(matrix).tolist() == [slow_walk(nodes, row) for row in matrix]


def test_a_base_adds_up_its_leaves_and_splits_on_ratios():
    rng = np.random.default_rng(0)
    trees = [random_tree(rng, splits, 4) for splits in (5, 0, 200, 30, 1)]
    base = replace(Ensemble.of("boosted", trees, 0, "logistic"), ratios=np.array([[2, 0]], "i4"))
    matrix = rng.choice(AWKWARD, (300, 3))
    with np.errstate(all="ignore"):
        widened = np.column_stack([matrix, matrix[:, 2] / matrix[:, 0]])
    expected = [sum(values[slow_walk(nodes, row)] for nodes, values in trees) for row in widened]
    assert base.sum(matrix).tolist() == expected


def test_a_row_gets_the_same_bits_alone_as_in_a_batch():
    rng = np.random.default_rng(1)
    base = Ensemble.of("boosted", [random_tree(rng, 12, 3) for _ in range(40)], -3, "logistic")
    matrix = rng.choice(AWKWARD, (600, 3))
    alone = [base.probability(matrix[row : row + 1])[0] for row in range(len(matrix))]
    assert base.probability(matrix).tolist() == alone


def test_a_base_is_never_certain_and_never_under_its_floor():
    stump = Nodes.of_numbers([0, LEAF, LEAF], [0, 0, 0], [1, -1, -1], [2, -1, -1], [0, 0, 0])
    base = Ensemble.of("boosted", [(stump, np.array([0, -900.0, 900.0]))], 0, "logistic")
    low, high = base.probability(np.array([[-1.0], [1.0]]))
    assert 0 < low < 1e-9 < 1 - 1e-9 < high < 1
    assert replace(base, floor=0.01).probability(np.array([[-1.0]])) == [0.01]


@pytest.mark.parametrize("make", [plain_model, boosted_model])
def test_a_large_table_is_decided_in_chunks_just_as_at_once(make):
    model, matrix = make(), examples(400_001).matrix
    given = decode(model.features, matrix)
    chunked, at_once = vars(model.decide(given)), vars(model.decide(given, matrix))
    assert all(np.array_equal(chunked[name], at_once[name]) for name in at_once)
