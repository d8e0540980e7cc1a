"""What Regraft, plain retraining and the frozen model each did with the same transactions."""

import math
from dataclasses import dataclass

import numpy as np

from regraft.arrays import Bools, Floats
from regraft.durations import DAY, HOUR, MINUTE
from regraft.learning.refit import refit
from regraft.model.features import decode, encode
from regraft.model.history import Examples
from regraft.model.model import Model
from regraft.offline.backtest import Backtest
from regraft.offline.retraining import LiveRows, Predictor, Schedule, retrain

MAX_RETRAININGS = 100


@dataclass(frozen=True, eq=False)
class Outcome:
    """The truth, over the transactions that have a label."""

    losses: Floats
    """For each transaction."""
    benefit: float
    flagged: int
    caught: int
    missed: int

    @property
    def loss(self) -> float:
        return float(self.losses.sum())


@dataclass(frozen=True, eq=False)
class Comparison:
    live: LiveRows
    regraft: Outcome
    frozen: Outcome
    retrained: Outcome | None
    """None if the model's base came from elsewhere, so that it cannot be fitted again here."""
    schedule: Schedule


def compare(result: Backtest) -> Comparison:
    model, options, times_ms = result.first_model, result.options, result.live.times_ms
    assert times_ms is not None
    matrix = encode(model.features, result.live.columns)
    frozen = model.decide(result.live.columns, matrix)
    live = LiveRows(matrix, result.live.labels, times_ms, frozen.amounts)
    schedule = Schedule(
        _period_ms(int(np.ptp(times_ms))),
        options.budget,
        options.label_delay_ms,
        flagged_are_labelled=options.flagged_outcomes and model.amount is not None,
        flagged_can_be_bought=options.flagged_outcomes,
        chargeback_delay_ms=delay.longest_ms if (delay := options.chargeback_delay) else None,
        seed=options.training.seed,
    )
    retrained = _retrained(model, live, schedule)
    return Comparison(
        live,
        _outcome(model, live, result.flagged),
        _outcome(model, live, frozen.flagged),
        None if retrained is None else _outcome(model, live, retrained),
        schedule,
    )


def _period_ms(span_ms: int) -> int:
    """As often as a team would, and as the report has time for."""
    least = span_ms / MAX_RETRAININGS
    usual = (period for period in (MINUTE, 10 * MINUTE, HOUR) if period >= least)
    return next(usual, math.ceil(least / DAY) * DAY)


def _retrained(model: Model, live: LiveRows, schedule: Schedule) -> Bools | None:
    if refit(model, model.history, schedule.seed) is None:
        return None

    def predictor(fitted: Model) -> Predictor:
        return lambda matrix: fitted.decide(decode(model.features, matrix), matrix).probability

    def learn(examples: Examples) -> Predictor:
        return predictor(refit(model, examples, schedule.seed) or model)

    probability = retrain(learn, predictor(model), model.history, live, model.benefit, schedule)
    return model.policy.flags(probability, live.amounts)


def _outcome(model: Model, live: LiveRows, flagged: Bools) -> Outcome:
    return Outcome(
        np.nan_to_num(model.benefit.loss(flagged, live.labels, live.amounts)),
        float(np.nansum(model.benefit.of_flagging(live.labels, live.amounts)[flagged])),
        int(flagged.sum()),
        int(np.sum(flagged & (live.labels == 1))),
        int(np.sum(~flagged & (live.labels == 1))),
    )
