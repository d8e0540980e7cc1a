"""One tree of gradient boosting, grown best leaf first on binned features (Ke et al., 2017).

Refits run all day, and do best when each tree sees only some of the features. scikit-learn's
booster cannot draw features by tree, and LightGBM's wheels need a system library.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from regraft.arrays import Bools, Bytes, Codes, Floats, Ints, compiled
from regraft.model.nodes import LEAF

Sums = NDArray[np.complex128]
"""Gradients as the real parts and Hessians as the imaginary, so that one addition does both."""

SHRINKAGE = 6.0
"""The L2 penalty on a leaf's value. It also keeps a leaf of a few rows from saying much."""


class Grown(NamedTuple):
    """An entry for each node. A right child follows its left one."""

    feature: Codes
    last_left_bin: Codes
    left: Codes
    missing_left: Bools
    value: Floats


@compiled
def grow(
    bins: Bytes,
    missing_bins: Ints,
    features: Ints,
    odds: Floats,
    sums: Sums,
    leaves: int,
    learning_rate: float,
) -> Grown:
    """Also adds each row's leaf value to `odds`.

    `bins` is (rows, features), and each feature's last bin holds its missing values. The tree sees
    only `features`.
    """
    size = 2 * leaves - 1
    tree = Grown(
        np.full(size, LEAF, np.int32),
        np.zeros(size, np.int32),
        np.full(size, LEAF, np.int32),
        np.zeros(size, np.bool_),
        np.zeros(size),
    )
    offsets = np.append(0, np.cumsum(missing_bins[features] + 1))
    histograms, slots = np.empty((leaves, offsets[-1]), np.complex128), np.zeros(size, np.int64)
    # A node's rows are those of `rows` between its two bounds.
    rows, bounds, gains = np.arange(len(bins)), np.zeros((size, 2), np.int64), np.zeros(size)
    bounds[0, 1], count, fresh = len(rows), 1, 0
    _count(histograms[0], bins, rows, features, offsets, sums)
    while count < size:
        for node in range(fresh, count):
            gains[node], place, tree.last_left_bin[node], tree.missing_left[node] = _best_split(
                histograms[slots[node]], offsets
            )
            tree.feature[node] = features[place]
        node = int(gains.argmax())
        if gains[node] <= 0:
            break
        (start, end), feature = bounds[node], tree.feature[node]
        goes_left = np.arange(missing_bins[feature] + 1) <= tree.last_left_bin[node]
        goes_left[-1] = tree.missing_left[node]
        middle = start + _partition(rows[start:end], bins[:, feature], goes_left)
        bounds[count], bounds[count + 1] = (start, middle), (middle, end)
        # Only the smaller child is counted. The larger is what remains of the parent.
        small, large = (count, count + 1) if middle - start < end - middle else (count + 1, count)
        slots[small], slots[large] = (count + 1) // 2, slots[node]
        counted, rest = histograms[slots[small]], histograms[slots[large]]
        _count(counted, bins, rows[bounds[small, 0] : bounds[small, 1]], features, offsets, sums)
        rest -= counted
        tree.left[node], gains[node], fresh, count = count, 0, count, count + 2
    for node in range(count):
        if tree.left[node] == LEAF:
            total = histograms[slots[node], : offsets[1]].sum()
            tree.feature[node] = LEAF
            tree.value[node] = value = -learning_rate * total.real / (total.imag + SHRINKAGE)
            for row in rows[bounds[node, 0] : bounds[node, 1]]:
                odds[row] += value
    feature, last_left_bin, left, missing_left, values = tree
    return Grown(
        feature[:count], last_left_bin[:count], left[:count], missing_left[:count], values[:count]
    )


@compiled
def _count(
    histogram: Sums, bins: Bytes, rows: Ints, features: Ints, offsets: Ints, sums: Sums
) -> None:
    histogram[:] = 0
    for row in rows:
        own, added = bins[row], sums[row]
        for place in range(len(features)):
            # Unsigned indices spare a test for negative ones.
            histogram[np.uint64(offsets[place] + own[np.uint64(features[place])])] += added


@compiled
def _partition(rows: Ints, column: Bytes, goes_left: Bools) -> int:
    """Puts the rows that go left first, each side in its order, and gives their number."""
    others, lefts = np.empty_like(rows), 0
    for seen, row in enumerate(rows):
        rows[lefts] = others[seen - lefts] = row
        lefts += goes_left[column[row]]
    rows[lefts:] = others[: len(rows) - lefts]
    return lefts


@compiled
def _best_split(histogram: Sums, offsets: Ints) -> tuple[float, int, int, bool]:
    """Its gain, its place among the tree's features, its last left bin, and the side for gaps."""
    total = histogram[: offsets[1]].sum()
    unsplit = total.real**2 / (total.imag + SHRINKAGE)
    most, best = unsplit + 1e-9, (0.0, 0, 0, False)
    for place in range(len(offsets) - 1):
        own = histogram[offsets[place] : offsets[place + 1]]
        has_gaps = own[-1].imag > 1e-9
        for missing_left in range(2 if has_gaps else 1):
            left = own[-1] * missing_left
            for last in range(len(own) - 1):
                left += own[last]
                right = total - left
                under, over = left.imag + SHRINKAGE, right.imag + SHRINKAGE
                fit = left.real**2 * over + right.real**2 * under
                if fit > most * under * over:
                    most = fit / (under * over)
                    # A gap that no example had goes the way of most.
                    side = missing_left == 1 if has_gaps else under > over
                    best = most - unsplit, place, last, side
    return best
