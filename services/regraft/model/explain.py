"""Why a transaction was decided as it was."""

import math
from dataclasses import dataclass

import numpy as np

from regraft.arrays import Floats
from regraft.model.base import Ensemble, log_odds
from regraft.model.columns import Categories, Column, Columns
from regraft.model.describe import EVERYTHING, conditions, percent
from regraft.model.features import encode
from regraft.model.model import Decisions, Model
from regraft.profiles import words

MAX_INFLUENCES = 5
SMALLEST_FACTOR = 1.05
REFERENCE_ROWS = 32


@dataclass(frozen=True)
class Influence:
    """What one feature's value did to the base's odds of fraud, against usual traffic."""

    feature: str
    value: str
    odds_factor: float
    words: str | None = None
    """For a derived feature, its value as a phrase."""

    def __str__(self) -> str:
        verb = "multiplies" if self.odds_factor > 1 else "divides"
        factor = max(self.odds_factor, 1 / self.odds_factor)
        subject = f"{self.words}:" if self.words else f"{self.feature} = {self.value}"
        return f"{subject} {verb} the odds by {factor:,.1f}"


@dataclass(frozen=True)
class Explanation:
    probability: float
    expected_benefit: float
    flagged: bool
    leaf: int
    path: tuple[str, ...]
    """The conditions that led to its leaf in the tree."""
    graft: str | None
    """The grafted rule that caught it, if one did."""
    influences: tuple[Influence, ...]
    """The base's strongest features, strongest first."""
    arithmetic: tuple[str, ...]
    """Sentences that lead from the starting probability to the decision."""
    currency: str | None = None
    """Of the expected benefit, if the model names one."""

    def lines(self) -> list[str]:
        verdict = "Flagged" if self.flagged else "Passed"
        lines = [f"{verdict}, with a {percent(self.probability)} chance of fraud."]
        for title, items in (
            ("Grafted rule", [self.graft] if self.graft else []),
            ("Path through the tree", self.path or [EVERYTHING]),
            ("The base's strongest features", self.influences),
            ("Arithmetic", self.arithmetic),
        ):
            if items:
                lines += ["", title, *(f"  {item}" for item in items)]
        return lines

    def __str__(self) -> str:
        return "\n".join(self.lines())


def explain(model: Model, columns: Columns, row: int = 0) -> Explanation:
    one = {name: columns[name][row : row + 1] for name in model.kinds}
    matrix = encode(model.features, one)
    decided = model.decide(one, matrix)
    leaf, tree_leaf = int(decided.leaf[0]), int(model.tree.ids[decided.tree_place[0]])
    return Explanation(
        float(decided.probability[0]),
        float(decided.expected_benefit[0]),
        bool(decided.flagged[0]),
        leaf,
        conditions(model, model.tree.path(tree_leaf)),
        next((str(graft.rule) for graft in model.grafts if graft.id == leaf), None),
        _influences(model, one, matrix),
        (*_probability_steps(model, matrix, decided), *_cost_steps(model, matrix, decided)),
        model.money.currency,
    )


def _influences(model: Model, columns: Columns, matrix: Floats) -> tuple[Influence, ...]:
    if not isinstance(model.base, Ensemble) or not len(model.history):
        return ()
    effects = contributions(model.base, model.history.typical, matrix[0])
    strongest = np.argsort(-np.abs(effects), kind="stable")[:MAX_INFLUENCES].tolist()
    names = list(model.kinds)
    return tuple(
        Influence(
            names[place],
            _value(columns[names[place]]),
            math.exp(effects[place]),
            words.of_value(names[place], matrix[0, place]),
        )
        for place in strongest
        if abs(effects[place]) >= math.log(SMALLEST_FACTOR)
    )


def contributions(base: Ensemble, traffic: Floats, row: Floats) -> Floats:
    """Each feature's share of the gap in log odds from traffic to `row`, by Shapley's rule.

    Rows of traffic are turned into `row` a feature at a time, in a random order and in its reverse.
    """
    rng, used = np.random.default_rng(0), base.features_used(len(row))
    effects = np.zeros(len(row))
    for start in traffic[rng.integers(len(traffic), size=REFERENCE_ROWS)]:
        shuffled = rng.permutation(used)
        for order in (shuffled, shuffled[::-1]):
            stages = np.tile(start, (len(used) + 1, 1))
            changed = np.tri(len(used) + 1, len(used), -1, bool)
            stages[:, order] = np.where(changed, row[order], start[order])
            effects[order] += np.diff(log_odds(base.probability(stages)))
    return effects / (2 * REFERENCE_ROWS)


def _value(column: Column) -> str:
    if isinstance(column, Categories):
        return "missing" if (name := column.tolist()[0]) is None else f'"{name}"'
    return "missing" if np.isnan(column[0]) else f"{column[0]:.6g}"


def _probability_steps(model: Model, matrix: Floats, decided: Decisions) -> list[str]:
    tree, place = model.tree, decided.tree_place[0]
    start = math.nan if model.base is None else model.base.probability(matrix)[0]
    if math.isnan(start):
        steps = [] if model.base is None else ["The upstream score is missing."]
        steps.append(f"Leaf {tree.ids[place]} gives {percent(tree.rate[place])}.")
    else:
        steps = [f"The base gives {percent(start)}."]
    if (multiplier := tree.multiplier[place] * model.level) != 1:
        steps.append(
            f"Leaf {tree.ids[place]} multiplies the odds by {multiplier:.3g}, "
            f"which makes {percent(decided.tree_probability[0])}."
        )
    return steps + [
        f"Grafted leaf {graft.id} counts {percent(graft.rate)} of the rest as fraud too, "
        f"which makes {percent(decided.probability[0])}."
        for graft in model.grafts
        if graft.id == decided.leaf[0]
    ]


def _cost_steps(model: Model, matrix: Floats, decided: Decisions) -> list[str]:
    chance, amount, benefit = decided.probability[0], decided.amounts[0], model.benefit
    steps, spelt = [], model.money.spelt
    if model.amount is not None and matrix[0, list(model.kinds).index(model.amount)] != amount:
        steps.append(f"The amount is missing or out of range, and counts as {spelt(amount)}.")
    for action, flagged in (("Flagging", True), ("Passing", False)):
        fraud, genuine = (
            float(benefit.loss(np.array([flagged]), np.array([label]), decided.amounts)[0]) + 0.0
            for label in (1.0, 0.0)
        )
        terms = [(chance, fraud), (1 - chance, genuine)]
        working = " + ".join(f"{percent(share)} x {spelt(loss)}" for share, loss in terms if loss)
        working = f"{working} = " if working and fraud != genuine else ""
        expected = chance * fraud + (1 - chance) * genuine
        steps.append(f"{action} is expected to cost {working}{spelt(expected)}.")
    verdict = "flagged" if decided.flagged[0] else "passed"
    gain = decided.expected_benefit[0]
    return [*steps, f"The expected benefit of flagging is {spelt(gain)}, so it is {verdict}."]
