import numpy as np
import pytest

from regraft.chargebacks.ledger import ENTRY
from regraft.chargebacks.loss import Development, restated
from regraft.durations import DAY, WEEK
from regraft.estimation.loss import Stratum
from regraft.messages import WindowChargebacks
from tests.support.console import window


def frauds(rng, cards, start_ms=0):
    """A card has several, of very different amounts, which come back together in 30 to 60 days."""
    card = np.repeat(np.arange(cards), rng.geometric(0.5, cards))
    entries = np.zeros(len(card), ENTRY)
    entries["card"], entries["stake"] = card, rng.lognormal(4, 1, len(card))
    entries["time_ms"] = rng.integers(start_ms, WEEK, cards)[card]
    entries["dated_ms"] = entries["time_ms"] + rng.integers(30 * DAY, 60 * DAY, cards)[card]
    return entries


def estimates(rng, cards, age_days, attack):
    """The truth, and a 2% audit's estimate before and after the chargebacks so far."""
    own = frauds(rng, rng.poisson(cards))
    usual = own["stake"].sum() if not attack else 180 * cards
    if attack:  # It is on the last day, and the model knows nothing of it.
        burst = frauds(rng, 2 * cards, WEEK - DAY)
        burst["card"] += 10**6
        own = np.concatenate([own, burst])
    weights = own["stake"][rng.random(len(own)) < 0.02] / 0.02
    sums = dict.fromkeys(Stratum._fields, 0.0) | {"requests": 500, "labels": 500}
    sums |= {"requested_weight": 500 * 4500, "requested_weight_squared": 500 * 4500**2 * np.e}
    sums |= {"fraud_weight": weights.sum(), "fraud_weight_squared": weights @ weights}
    audit = Stratum(**sums).rare_fraud(
        180 * cards if attack else usual * rng.lognormal(0, 0.3), 1e7
    )
    before = window(0, end_ms=WEEK, missed_fraud=audit)
    development, age_ms = Development(frauds(rng, 4 * cards + 20)), age_days * DAY
    come = own[own["dated_ms"] <= WEEK + age_ms]
    back = WindowChargebacks(
        0, WEEK, 1000, len(come), come["stake"].sum(),
        development.returned_of(age_ms, WEEK), development.project(come, age_ms),
    )  # fmt: skip
    return own["stake"].sum(), audit, restated(before, back).missed_fraud


@pytest.mark.parametrize("attack", [False, True])
@pytest.mark.parametrize("age_days", [33, 45, 57])
@pytest.mark.parametrize("cards", [10, 300])
def test_over_seeds_the_interval_covers_and_chargebacks_narrow_it(cards, age_days, attack):
    rng = np.random.default_rng(cards + age_days)
    runs = [estimates(rng, cards, age_days, attack) for _ in range(200)]
    covered = np.mean([e.low - 1e-6 <= truth <= e.high + 1e-6 for truth, _, e in runs])
    widths = [np.median([run[n].high - run[n].low for run in runs]) for n in (1, 2)]
    errors = [np.mean([abs(run[n].value - run[0]) for run in runs]) for n in (1, 2)]
    assert covered >= 0.92
    assert widths[1] < widths[0]
    assert errors[1] < errors[0]


def test_the_estimate_is_never_below_what_has_come_back():
    after = restated(window(0, loss=100), WindowChargebacks(0, window(0).end_ms, 0, 3, 400.0))
    assert after.missed_fraud.low == 400
    assert after.loss.value == 450
