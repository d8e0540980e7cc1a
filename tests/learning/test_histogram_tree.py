import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

from regraft.learning.histogram_tree import SHRINKAGE, grow

GAP = 12


def binned(seed):
    rng = np.random.default_rng(seed)
    bins = rng.integers(0, GAP + 1, (3000, 5)).astype(np.uint8)
    bins[:, 4] %= GAP
    chance = expit(-2 + 2.0 * (bins[:, 0] > 8) * (bins[:, 1] < 5) + (bins[:, 2] == GAP))
    return bins, 1.0 * (rng.random(3000) < chance), rng.uniform(0.5, 2, 3000)


def one_tree(bins, labels, weights, features, leaves):
    mean = np.average(labels, weights=weights)
    odds = np.full(len(bins), np.log(mean / (1 - mean)))
    sums = weights * (mean - labels + 1j * mean * (1 - mean))
    return grow(bins, np.full(5, GAP), np.array(features), odds, sums, leaves, 0.5), odds


@pytest.mark.parametrize("seed", range(4))
def test_a_tree_is_the_one_that_scikit_learn_grows(seed):
    bins, labels, weights = binned(seed)
    values = np.where(bins == GAP, np.nan, bins)
    oracle = HistGradientBoostingClassifier(
        learning_rate=0.5,
        max_iter=1,
        max_leaf_nodes=9,
        min_samples_leaf=1,
        l2_regularization=SHRINKAGE,
    ).fit(values, labels, weights)
    _, odds = one_tree(bins, labels, weights, range(5), 9)
    assert odds == pytest.approx(oracle.decision_function(values), abs=1e-5)


def test_a_tree_splits_only_on_the_features_that_it_sees():
    tree, _ = one_tree(*binned(0), [1, 3], 12)
    assert set(tree.feature) == {-1, 1, 3}


def test_rows_that_are_all_alike_give_one_leaf():
    bins, labels, weights = binned(0)
    tree, _ = one_tree(bins * 0, labels, weights, range(5), 12)
    assert tree.feature.tolist() == [-1]
