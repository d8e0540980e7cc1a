"""What a team would do instead: retrain on a schedule, with the same label budget and delay."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regraft.arrays import Floats, Ints
from regraft.chargebacks.parameters import SAMPLE
from regraft.chargebacks.sample import draw
from regraft.learning.sampling import joined
from regraft.model.benefit import BenefitMatrix
from regraft.model.history import Examples
from regraft.model.policy import Policy
from regraft.settings import Budget

Predictor = Callable[[Floats], Floats]
Learner = Callable[[Examples], Predictor]

_HALF_LIVES_KEPT = 4


@dataclass(frozen=True, eq=False)
class LiveRows:
    """The transactions to decide, in time order."""

    matrix: Floats
    labels: Floats
    """NaN where the outcome is unknown."""
    times_ms: Ints
    amounts: Floats


@dataclass(frozen=True)
class Schedule:
    every_ms: int
    budget: Budget
    delay_ms: int
    flagged_are_labelled: bool
    """Whether the outcome of a flagged transaction comes back outside the budget."""
    flagged_can_be_bought: bool = True
    """False where flagged transactions are declined, so that their outcome is never learnt."""
    weight: float = 20
    """How many rows of history a fresh label counts as."""
    half_life: float = 6
    """The periods after which that weight has halved."""
    chargeback_delay_ms: int | None = None
    """The longest that a fraud which passed takes to come back, if any does."""
    seed: int = 0


def retrain(
    learn: Learner,
    first: Predictor,
    history: Examples,
    live: LiveRows,
    benefit: BenefitMatrix,
    schedule: Schedule,
) -> Floats:
    """The probability of fraud that the model of the day gave each transaction."""
    rng, predict = np.random.default_rng(schedule.seed), first
    probability, labelled = np.zeros(len(live.labels)), np.zeros(len(live.labels), bool)
    passed = np.zeros(len(live.labels), bool)
    period = (live.times_ms - live.times_ms[0]) // schedule.every_ms
    for rows in np.split(np.arange(len(period)), np.flatnonzero(np.diff(period)) + 1):
        now_ms, delay_ms = live.times_ms[rows[0]], schedule.chargeback_delay_ms
        mature = 0 if delay_ms is None else int(live.times_ms.searchsorted(now_ms - delay_ms))
        known = mature + np.flatnonzero((labelled & ~np.isnan(live.labels))[mature:])
        waited_ms = now_ms - live.times_ms[known] - schedule.delay_ms
        half_lives = waited_ms / (schedule.half_life * schedule.every_ms)
        fresh = (half_lives >= 0) & (half_lives < _HALF_LIVES_KEPT)
        if fresh.any() or mature:
            weights = schedule.weight * 0.5 ** half_lives[fresh]
            recent = Examples(live.matrix[known[fresh]], live.labels[known[fresh]], weights)
            reviewed = labelled & (live.times_ms + schedule.delay_ms <= now_ms)
            # One that passed and never came back counts as genuine, as it does for Regraft.
            outcomes = np.where(passed, live.labels == 1, np.where(reviewed, live.labels, np.nan))
            matured = _matured(live.matrix, outcomes[:mature], probability, schedule.seed)
            predict = learn(joined([history, matured, recent]))
        today = probability[rows] = predict(np.asfortranarray(live.matrix[rows]))
        flagged = Policy(benefit).flags(today, live.amounts[rows])
        passed[rows] = ~flagged
        labelled[rows] = flagged & schedule.flagged_are_labelled
        on_sale = ~labelled[rows] & (~flagged | schedule.flagged_can_be_bought)
        budget = schedule.budget.income(len(rows), schedule.every_ms)
        labelled[rows[on_sale][_bought(today[on_sale], budget, rng)]] = True
    return probability


def _matured(matrix: Floats, outcomes: Floats, probability: Floats, seed: int) -> Examples:
    """A sample of the rows whose outcome is known, as large as Regraft's may be."""
    known = np.flatnonzero(~np.isnan(outcomes))
    places, chances = draw(
        outcomes[known], np.ones(len(known)), probability[known], SAMPLE.rows_kept, seed
    )
    return Examples(matrix[known[places]], outcomes[known[places]], 1 / chances)


def _bought(probability: Floats, budget: float, rng: np.random.Generator) -> Ints:
    """Spends the whole budget: half of it at random, and half where the model is unsure."""
    count = min(int(budget + rng.random()), len(probability))
    if not count:
        return np.zeros(0, np.int64)
    doubt = probability * (1 - probability) + 1e-12
    appeal = doubt + doubt.mean()
    return rng.choice(len(appeal), count, replace=False, p=appeal / appeal.sum())
