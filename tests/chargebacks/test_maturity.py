from collections import defaultdict

import numpy as np
import pytest

from regraft.chargebacks import sample
from regraft.chargebacks.feed import Trust, judge, usual_counts
from regraft.chargebacks.parameters import SampleParameters
from regraft.durations import DAY
from regraft.messages import Chargeback, MaturedRows
from regraft.settings import Settings
from regraft.situation import Situation
from tests.support.chargebacks import REVIEW_COST, SINCE, START_MS, Shop, ids_where
from tests.support.console import window
from tests.support.loop import label

COMPLETE = {"delay": "3d", "complete_since": SINCE, "sent_every": DAY}


def run(shop, days, silent=(), late=0, **options):
    """Chargebacks take three days. Returns those dated on `silent` days, which are not sent."""
    due, unsent = defaultdict(list), []
    for day in range(days):
        made, fraud = shop.trade(**options)
        missed, wait = fraud & ~made.facts["flagged"], 3 + late * (day % 2)
        dated_ms = START_MS + (day + wait) * DAY
        due[day + wait] += [Chargeback(key, dated_ms) for key in ids_where(made, missed)]
        unsent += due[day] * (day in silent)
        shop.step(*due[day] * (day not in silent))
    shop.wait()
    return unsent


def matured(shop):
    return sorted(day for day, each in shop.windows.items() if each.matured_loss is not None)


def concerns(shop):
    return {each.name for each in Situation(shop.now_ms, chargebacks=shop.report).concerns()}


def test_nothing_matures_until_the_feed_is_said_to_be_complete():
    run(shop := Shop(delay="3d"), 10)
    assert shop.report.joined > 40
    assert (matured(shop), shop.all(MaturedRows)) == ([], [])


def test_a_matured_window_has_its_true_loss_and_a_later_reversal_restates_it():
    run(shop := Shop(**COMPLETE), 10, flagged=0.02)
    assert matured(shop) == [0, 1, 2, 3, 4, 5]
    made, fraud = shop.days[1]
    flagged, amounts = made.facts["flagged"], made.facts["amount"]
    truth = REVIEW_COST * flagged.sum() + amounts[fraud & ~flagged].sum()
    assert shop.windows[1].matured_loss == pytest.approx(truth)
    shop.restart()
    shop.step(Chargeback(ids_where(made, fraud & ~flagged)[0], reversed=True))
    assert shop.windows[1].matured_loss == pytest.approx(truth - amounts[fraud & ~flagged][0])


def test_a_window_whose_decisions_are_not_all_logged_has_no_matured_loss():
    shop = Shop(**COMPLETE)
    shop.step(window(START_MS + DAY, end_ms=START_MS + 2 * DAY, transactions=1300))
    run(shop, 10)
    assert matured(shop)[:2] == [0, 2]
    assert (shop.windows[1].returned, shop.windows[1].projected) == (0, None)


def test_the_first_part_of_a_delivery_is_not_taken_for_all_of_it():
    shop = Shop(**COMPLETE)
    unsent = run(shop, 10, silent=range(10))
    shop.send(*[each for place, each in enumerate(unsent) if place % 4])
    shop.step()
    shop.send(*unsent[::4])
    shop.wait()
    rows = shop.all(MaturedRows)
    days = shop.days[: (rows[-1].period.end_ms - START_MS) // DAY]
    assert sum(sum(each.frauds) for each in rows) == sum(fraud.sum() for _, fraud in days)


def test_a_feed_that_stops_is_noticed_and_what_it_missed_matures_only_once_it_is_sent():
    shop = Shop(**COMPLETE)
    unsent = run(shop, 24, silent=range(15, 24))
    assert "ChargebacksStopped" in concerns(shop)
    assert max(matured(shop)) < 12
    assert max(each.period.end_ms for each in shop.all(MaturedRows)) <= START_MS + 12 * DAY
    shop.send(*unsent)
    shop.wait()
    assert "ChargebacksStopped" not in concerns(shop)
    assert max(matured(shop)) >= 17


def test_a_feed_that_resumes_leaves_the_gap_unmatured():
    run(shop := Shop(**COMPLETE), 40, silent=range(15, 24))
    assert not {*range(12, 21)} & {*matured(shop)}
    assert {5, 28} <= {*matured(shop)}
    assert len(shop.report.gaps) == 1
    assert shop.windows[16].projected is None
    assert "ChargebacksStopped" not in concerns(shop)


def test_a_feed_that_never_starts_is_not_read_as_no_fraud():
    run(shop := Shop(**COMPLETE), 14, silent=range(14))
    assert (matured(shop), shop.all(MaturedRows)) == ([], [])
    assert "ChargebacksStopped" in concerns(shop)


def test_chargebacks_that_take_longer_than_the_settings_say_are_a_concern():
    run(shop := Shop(**COMPLETE), 24, late=5)
    assert "ChargebacksLate" in concerns(shop)


def is_ever_short(rng, a_day, share_later):
    """Days swing, banks rest at weekends, and day 90 begins the last 30."""
    means = a_day * np.resize([3, 1, 1, 1, 1, 0, 0], 120) * rng.lognormal(-0.08, 0.4, 120)
    counts = rng.poisson(means * np.where(np.arange(120) < 90, 1, share_later))
    trust, ones = Trust(), np.ones(120)
    for day in range(7, 121, 2):
        expected = usual_counts(counts[:day], ones[:day], a_day * ones[:day], range(1, 3), trust)
        if (trust := judge(counts[:day], expected)).short:
            return day
    return None


@pytest.mark.parametrize("a_day", [2, 50])
def test_over_seeds_a_healthy_feed_is_trusted_and_one_at_a_tenth_is_not(a_day):
    rng = np.random.default_rng(a_day)
    assert sum(is_ever_short(rng, a_day, 1) is not None for _ in range(50)) <= 1
    assert sum((is_ever_short(rng, a_day, 0.1) or 0) > 90 for _ in range(50)) >= 48


def test_a_flagged_transaction_is_learnt_from_by_its_review_and_never_by_silence():
    shop = Shop(**COMPLETE)
    made, _ = shop.trade(20, flagged=1)
    shop.step(label("0-0", "fraud", shop.now_ms), label("0-1", "genuine", shop.now_ms))
    shop.step(Chargeback("0-2"))
    run(shop, 12)
    (rows,) = [each for each in shop.all(MaturedRows) if each.period.start_ms == START_MS]
    assert (rows.times_ms, rows.frauds) == (made.facts["time_ms"][:2].tolist(), [True, False])


def test_the_sample_stays_bounded_and_still_stands_for_the_traffic(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE", SampleParameters(rows_kept=2000))
    run(shop := Shop(**COMPLETE), 20, rows=3000)
    kept = sample.MaturedSample()
    for message in 2 * shop.all(MaturedRows):  # As after the recorder has lost its state.
        kept.add(message)
    batch, days = kept.in_order(), shop.days[: (kept.until_ms - START_MS) // DAY]
    weights, risky = 1 / batch.rows["chance"], batch.matrix(["risk"])[:, 0] > 1
    assert len(batch) <= 2000 < len(days) * 500
    assert weights.sum() == pytest.approx(3000 * len(days), rel=0.05)
    assert weights @ batch.labels == sum(fraud.sum() for _, fraud in days)
    assert np.average(risky, weights=weights) == pytest.approx(0.159, abs=0.02)
    assert set(batch.columns({"country": "category"})["country"].names) == {*"ABCDEFGH"}
    assert kept.is_due


@pytest.mark.parametrize(
    ("chargebacks", "problem"),
    [
        ({"complete_since": "2024-01-01"}, "needs chargebacks.delay"),
        ({"delay": "60d..30d"}, "not a chargeback delay"),
        ({"delay": 60}, "not a chargeback delay"),
        ({"delay": "120d"}, "retention must be 134d"),
    ],
)
def test_settings_under_which_nothing_could_mature_are_refused(chargebacks, problem):
    with pytest.raises(ValueError, match=problem):
        Settings(chargebacks=chargebacks)
