"""What each budget would achieve, found by hiding known values and buying them back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from regraft.arrays import Bools, Floats
from regraft.errors import RegraftError
from regraft.learning.acquisition.ranking import RANKINGS, Method
from regraft.learning.acquisition.simulation import Trial
from regraft.learning.sampling import part
from regraft.model.benefit import BenefitMatrix
from regraft.model.history import Examples
from regraft.model.model import Model
from regraft.offline.acquiring.market import Costs, Market
from regraft.offline.charts import chart
from regraft.offline.tables import Roles, Source, to_frame
from regraft.offline.tables.names import listed
from regraft.offline.training.assembly import draft, holdout_of
from regraft.offline.training.options import TrainOptions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TEST_EVERY = 3
"""One row in this many is kept whole for testing."""

MEASURES = {
    "accuracy": "Accuracy",
    "auc": "Area under the ROC curve",
    "loss": "Loss on the test rows",
}


@dataclass(frozen=True, eq=False)
class SpendingCurves:
    trials: pl.DataFrame
    """A row for each `seed`, `method` and `share` of the cost of all gaps: what was `spent`, and
    the resulting model's `accuracy`, `auc` and, given a review cost or benefits, `loss`."""

    @property
    def measures(self) -> list[str]:
        return [name for name in MEASURES if name in self.trials.columns]

    @property
    def summary(self) -> pl.DataFrame:
        """Means over the seeds. An `_error` is the standard error of what the buying changed."""
        values = pl.col(self.measures)
        changes = (values - values.first().over("seed", "method")).name.suffix("_error")
        return (
            self.trials.with_columns(changes)
            .group_by("method", "share", maintain_order=True)
            .agg(pl.mean("spent"), values.mean(), pl.col("^.*_error$").std() / pl.len().sqrt())
        )

    def plot(self, measure: str | None = None) -> str:
        """An SVG chart of `measure` against spending: by default loss, or else accuracy."""
        measure = measure or ("loss" if "loss" in self.measures else "accuracy")
        if measure not in self.measures:
            raise RegraftError(f"Plot one of {', '.join(self.measures)}. Loss needs --amount.")
        return chart(partial(_draw, self.summary, measure), height=4.6)


def simulate_acquisition(
    source: Source,
    roles: Roles,
    costs: Costs,
    *,
    gaps: float = 0.5,
    methods: Sequence[Method] = ("uncertainty", "cheapest"),
    review_cost: float | None = None,
    benefit: BenefitMatrix | None = None,
    seeds: Sequence[int] = range(10),
    progress: Callable[[int], object] = lambda done: None,
) -> SpendingCurves:
    """Hides the share `gaps` of the priced values, and tries each method at a range of budgets.

    Each seed draws its own test rows and gaps. `progress` is told how many seeds are done.
    """
    if not 0 < gaps <= 1:
        raise RegraftError(f"--gaps is a share above 0 and at most 1, not {gaps:g}.")
    if not seeds or not methods:
        raise RegraftError("A simulation needs at least one seed and one method.")
    if unknown := set(methods) - RANKINGS.keys():
        raise RegraftError(f"A method is one of {listed(RANKINGS)}, not {min(unknown)!r}.")
    options = TrainOptions(review_cost, benefit)
    market = Market.of(to_frame(source), roles, costs)
    cost_rule = draft(market.features, market.examples, market.dataset.roles, options)
    results = []
    for done, seed in enumerate(seeds, 1):
        rng = np.random.default_rng([seed, len(market.examples)])
        tested = _test_rows(market, rng)
        complete, test = part(market.examples, ~tested), part(market.examples, tested)
        known = ~np.isnan(complete.matrix) & market.priced
        hidden = known & (rng.random(known.shape) < gaps)
        if not hidden.any():
            raise RegraftError("There are too few known values with a price to hide any.")
        trial = Trial(market.features, complete, hidden, test.matrix, market.prices, seed)
        results += [
            {"seed": seed, "method": outcome.method, "share": outcome.share, "spent": outcome.spent}
            | _measured(cost_rule, test, outcome.probability)
            for outcome in trial.outcomes(list(dict.fromkeys(methods)))
        ]
        progress(done)
    return SpendingCurves(pl.DataFrame(results))


def _test_rows(market: Market, rng: np.random.Generator) -> Bools:
    """The latest rows where there is a time column, and otherwise a random part of each class."""
    labels = market.examples.labels
    turns = np.arange(len(labels))
    if market.dataset.times_ms is None:
        turns[np.lexsort((rng.random(len(labels)), labels))] = np.arange(len(labels))
        tested = np.equal(turns % TEST_EVERY, 0)
    else:
        tested = turns >= len(labels) - len(labels) // TEST_EVERY
    if min(len(np.unique(labels[rows])) for rows in (tested, ~tested)) < 2:
        raise RegraftError("Both classes are needed in the training rows and in the test rows.")
    return tested


def _measured(cost_rule: Model, test: Examples, probability: Floats) -> dict[str, float]:
    figures = {
        "accuracy": float(np.average((probability > 0.5) == test.labels, weights=test.weights)),
        "auc": float(roc_auc_score(test.labels, probability, sample_weight=test.weights)),
    }
    if cost_rule.benefit != BenefitMatrix():
        figures["loss"] = holdout_of(cost_rule, test).figures(probability).loss
    return figures


def _draw(summary: pl.DataFrame, measure: str, axes: "Axes") -> None:
    for (method,), curve in summary.group_by("method", maintain_order=True):
        spent, mean = curve["spent"], curve[measure]
        error = curve[f"{measure}_error"].fill_null(0)
        (line,) = axes.plot(spent, mean, marker="o", markersize=4, label=method)
        axes.fill_between(spent, mean - error, mean + error, color=line.get_color(), alpha=0.12)
    axes.set(xlabel="Spent on missing values", ylabel=MEASURES[measure])
    axes.xaxis.set_major_formatter("{x:,.10g}")
