"""Parts of the examples, and bounded samples that still stand for all of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regraft.arrays import Bools, Floats, Ints
from regraft.model.history import Examples


def part(examples: Examples, rows: slice | Ints | Bools) -> Examples:
    rows = np.arange(len(examples))[rows]
    by_feature = examples.matrix.T.take(rows, axis=1)
    return Examples(by_feature.T, examples.labels[rows], examples.weights[rows])


def joined(parts: Sequence[Examples]) -> Examples:
    return Examples(
        np.hstack([examples.matrix.T for examples in parts]).T,
        np.concatenate([examples.labels for examples in parts]),
        np.concatenate([examples.weights for examples in parts]),
    )


def rare_count(examples: Examples) -> int:
    """The rows of the rarer class, which limit what can be learnt."""
    frauds = int(examples.labels.sum())
    return min(frauds, len(examples) - frauds)


def unit_weight(examples: Examples) -> float:
    """The weight of one piece of evidence: a fraud that stands for a hundred is still only one."""
    frauds = examples.weights[examples.labels == 1]
    return float(frauds.mean() if len(frauds) else examples.weights.mean())


def interest_of(examples: Examples, probability: Floats) -> Floats:
    """Favours the rows that a model gets wrong, and keeps a third of the draw blind to it."""
    error, interest = np.abs(examples.labels - probability), np.empty(len(examples))
    for label in np.unique(examples.labels):
        own = examples.labels == label
        interest[own] = 0.5 + error[own] / np.average(error[own], weights=examples.weights[own])
    return interest


def thinned(examples: Examples, rows: int, seed: int, interest: Floats | None = None) -> Examples:
    """At most `rows` rows in their order, weighted up to stand for those left out.

    Each class gets half of the places, and the rare one gives up those that it cannot fill.
    Within a class, a row's chance follows its weight times its `interest`.
    """
    if len(examples) <= rows:
        return examples
    size = examples.weights if interest is None else examples.weights * interest
    rare, common = sorted((np.flatnonzero(examples.labels == y) for y in (0, 1)), key=len)
    places = min(len(rare), rows // 2)
    rng, chance, kept = np.random.default_rng(seed), np.ones(len(size)), np.ones(len(size), bool)
    for members, count in ((rare, places), (common, rows - places)):
        chance[members] = _chances(size[members], count)
        # Systematic sampling spreads the sample evenly over time, and fixes its size.
        steps = np.floor(np.cumsum(chance[members]) + rng.random())
        kept[members] = np.diff(steps, prepend=0) > 0
    return part(replace(examples, weights=examples.weights / chance), kept)


def _chances(size: Floats, count: int) -> Floats:
    """In proportion to `size`, none above 1, and summing to `count`."""
    if len(size) <= count:
        return np.ones(len(size))
    largest_first = np.sort(size)[::-1]
    rest = np.cumsum(largest_first[::-1])[::-1][:count]
    scales = (count - np.arange(count)) / rest
    return np.minimum(size * float(scales[np.argmax(scales * largest_first[:count] <= 1)]), 1)
