"""The benchmark classifier: boosted trees, each row judged by a model that never saw it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from regraft.arrays import Floats
from regraft.learning.boosting import fit_boosted, most_rows
from regraft.learning.sampling import part, thinned
from regraft.model.base import Ensemble
from regraft.model.features import Feature
from regraft.model.history import Examples

FOLDS = 3
FIT_ROWS = 30_000
SHUFFLED_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Benchmark:
    probability: Floats
    """Of fraud, for each row."""
    reliance: Floats
    """For each attribute, the rise in log loss where its known values are shuffled, less two
    standard errors. Unlike the gain, it sees an attribute that matters only beside another."""

    @classmethod
    def of(cls, features: Sequence[Feature], examples: Examples, seed: int) -> Self:
        rng = np.random.default_rng(seed)
        fold = np.empty(len(examples), np.int64)
        fold[np.lexsort((rng.random(len(fold)), examples.labels))] = np.arange(len(fold)) % FOLDS
        probability = np.full(len(fold), np.average(examples.labels, weights=examples.weights))
        sums = np.zeros((3, len(features)))
        for held in (fold == number for number in np.unique(fold)):
            if len(np.unique(examples.labels[~held])) < 2:
                continue
            model = fit_benchmark(features, part(examples, ~held), seed)
            unseen = part(examples, held)
            probability[held] = model.probability(unseen.matrix)
            sums += _shuffling(model, thinned(unseen, SHUFFLED_ROWS, seed), rng)
        weight, rise, squares = sums
        reliance = np.maximum(rise - 2 * np.sqrt(squares), 0) / np.where(weight > 0, weight, 1)
        return cls(probability, reliance)


def fit_benchmark(features: Sequence[Feature], examples: Examples, seed: int) -> Ensemble:
    rows = min(most_rows(features), FIT_ROWS)
    return fit_boosted(features, thinned(examples, rows, seed), seed)


def _shuffling(model: Ensemble, examples: Examples, rng: np.random.Generator) -> Floats:
    """For each attribute: the weight of its known rows, their rise in loss, and its squares."""
    matrix = examples.matrix.copy("F")

    def loss() -> Floats:
        of_truth = np.abs(model.probability(matrix) - (1 - examples.labels))
        return -examples.weights * np.log(np.maximum(of_truth, 1e-9))

    before, used = loss(), set(model.features_used(matrix.shape[1]).tolist())
    sums = np.zeros((3, matrix.shape[1]))
    for place, values in enumerate(examples.matrix.T):
        known = ~np.isnan(values)
        if weight := examples.weights[known].sum():
            chances = examples.weights[known] / weight
            matrix[known, place] = rng.choice(values[known], len(chances), p=chances)
            rise = loss() - before if place in used else np.zeros(len(before))
            sums[:, place] = weight, rise.sum(), rise @ rise
            matrix[:, place] = values
    return sums
