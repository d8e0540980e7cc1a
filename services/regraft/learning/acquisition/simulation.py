"""One trial of buying: hide known values, buy some back, and test the model that results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from regraft.arrays import Bools, Floats
from regraft.learning.acquisition.benchmark import fit_benchmark
from regraft.learning.acquisition.budget import affordable, total_cost
from regraft.learning.acquisition.ranking import RANKINGS, Cells, Method
from regraft.learning.acquisition.survey import Survey
from regraft.model.features import Feature
from regraft.model.history import Examples

SHARES = (0.0, 0.025, 0.05, 0.1, 0.2, 0.4, 1.0)
"""The budgets tried, as shares of what it costs to fill every gap."""


@dataclass(frozen=True, eq=False)
class Outcome:
    method: Method
    share: float
    spent: float
    probability: Floats
    """Of fraud, for each test row."""


@dataclass(frozen=True, eq=False)
class Trial:
    features: Sequence[Feature]
    complete: Examples
    hidden: Bools
    """(rows, attributes): the simulated gaps."""
    test_matrix: Floats
    prices: Floats
    seed: int

    def outcomes(self, methods: Sequence[Method]) -> Iterator[Outcome]:
        gaps = Cells(*np.nonzero(self.hidden))
        full_cost = total_cost(gaps, self.prices)
        survey = Survey(self.features, self._table_with(gaps[:0]), self.hidden, self.seed)
        # With nothing bought, or everything, the methods cannot differ.
        ends = {0: self._tested(gaps[:0]), len(gaps): self._tested(gaps)}
        for method in methods:
            ranked = RANKINGS[method](survey, self.prices)
            for share in SHARES:
                bought = affordable(ranked, self.prices, share * full_cost) if share < 1 else gaps
                tested = ends[len(bought)] if len(bought) in ends else self._tested(bought)
                yield Outcome(method, share, total_cost(bought, self.prices), tested)

    def _table_with(self, bought: Cells) -> Examples:
        missing = self.hidden.copy()
        missing[bought.rows, bought.attributes] = False
        matrix = np.asfortranarray(np.where(missing, np.nan, self.complete.matrix))
        return Examples(matrix, self.complete.labels, self.complete.weights)

    def _tested(self, bought: Cells) -> Floats:
        model = fit_benchmark(self.features, self._table_with(bought), self.seed)
        return model.probability(self.test_matrix)
