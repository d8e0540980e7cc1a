from itertools import pairwise

import numpy as np
import pytest

from regraft.durations import DAY, HOUR, MINUTE, WEEK
from regraft.profiles import OUTCOME, ROW, Entity, Payments, Profiles, ProfileTable
from regraft.profiles.decay import EXPIRY_MS
from regraft.profiles.measures import HOUR_OF_DAY, WEEKDAY
from regraft.profiles.outcomes import CHARGEBACK, FRAUD, GENUINE, UNKNOWN

CARD = Entity("card", "card")
START = 1_704_067_200_000  # Monday 1 January 2024


def stream(rows=3000, cards=40, days=60, seed=0):
    rng = np.random.default_rng(seed)
    keys = np.append(0, rng.integers(-(2**63), 2**63, cards))[rng.integers(cards + 1, size=rows)]
    times = START + np.sort(rng.integers(days * DAY, size=rows))
    return Payments(keys, times, rng.integers(1, 200, rows).astype(float))


def outcomes_of(payments, seed=0):
    """A third of the payments get a verdict, and some of those another later."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(len(payments), size=len(payments) // 3)
    found = np.zeros(len(rows), OUTCOME)
    found["key"], found["entity"] = rows + 1, payments.keys[rows]
    found["time_ms"], found["amount"] = payments.times_ms[rows], payments.amounts[rows]
    found["known_at_ms"] = found["time_ms"] + rng.integers(WEEK, size=len(rows))
    found["verdict"] = rng.choice([UNKNOWN, GENUINE, FRAUD, CHARGEBACK], len(rows))
    return np.sort(found, order="known_at_ms")


def observe(profiles, payments, outcomes=None, now_ms=START + 1000 * DAY):
    due = None if outcomes is None else {"card": outcomes}
    hashes = {"card": payments.keys}
    return profiles.observe(
        [CARD], hashes, payments.times_ms, payments.amounts, now_ms, due
    ).columns


def paid(*times_ms, key=7, amount=10.0):
    count = len(times_ms)
    return Payments(np.full(count, key), START + np.array(times_ms), np.full(count, amount))


def outcome(payment, verdict, time_ms, known_at_ms):
    return np.array([(payment, 7, START + time_ms, START + known_at_ms, 10, verdict)], OUTCOME)


def by_key(rows):
    return np.sort(rows, order="key")


def test_features_are_what_a_plain_sum_over_the_past_gives():
    payments = stream()
    outcomes = outcomes_of(payments)
    found = observe(Profiles(), payments, outcomes)
    for row in np.flatnonzero(payments.keys)[300::13]:
        key, now, amount = payments.keys[row], payments.times_ms[row], payments.amounts[row]
        past = payments[np.flatnonzero(payments.keys[:row] == key)]
        hour, week, month = (np.exp((past.times_ms - now) / s) for s in (HOUR, WEEK, 4 * WEEK))
        known = outcomes[(outcomes["entity"] == key) & (outcomes["known_at_ms"] < now)]
        latest = np.array(list({each["key"]: each for each in known}.values()), OUTCOME)
        ages = now - latest["time_ms"]
        frauds, cleared = ages[latest["verdict"] >= FRAUD], ages[latest["verdict"] == GENUINE]
        charged = np.exp(-ages[latest["verdict"] == CHARGEBACK] / (4 * WEEK)).sum()
        expected = {
            "payments on this card in about an hour": 1 + hour.sum(),
            "spent on this card in about a week": amount + week @ past.amounts,
            "amount over the mean on this card in about a month": amount
            / np.average(past.amounts, weights=month),
            "minutes since the last payment on this card": (now - past.times_ms[-1]) / MINUTE,
            "amount of the last payment on this card": past.amounts[-1],
            "days since the first payment on this card": (now - past.times_ms[0]) / DAY,
            "known frauds on this card in about a month": np.exp(-frauds / (4 * WEEK)).sum(),
            "payments cleared on this card in about a month": np.exp(-cleared / (4 * WEEK)).sum(),
            "days since the last known fraud on this card": min(frauds, default=np.nan) / DAY,
            "uncleared fraud on this card": float(
                min(frauds, default=np.nan) <= min(cleared, default=np.inf)
            ),
            "amount over the last payment on this card": amount / past.amounts[-1],
            "chargebacks per 100 payments on this card in about a month": 100
            * charged
            / (1 + month.sum()),
        }
        assert {name: found[name][row] for name in expected} == pytest.approx(
            expected, rel=1e-5, nan_ok=True
        )


@pytest.mark.parametrize("limit", [100_000, 1500])
def test_features_do_not_depend_on_how_the_stream_is_cut(limit):
    payments = stream(rows=12_000, cards=2500, days=400)
    outcomes = outcomes_of(payments)
    whole = observe(Profiles(limit), payments, outcomes)
    cuts = [0, *np.unique(np.random.default_rng(1).integers(1, len(payments), 90)), len(payments)]
    profiles, learnt, parts = Profiles(limit), 0, []
    for start, end in pairwise(cuts):
        due = outcomes["known_at_ms"].searchsorted(payments.times_ms[end - 1])
        parts.append(observe(profiles, payments[start:end], outcomes[learnt:due]))
        learnt = due
    for name, values in whole.items():
        np.testing.assert_array_equal(np.concatenate([part[name] for part in parts]), values, name)
    assert 0 < len(profiles.table("card")) <= limit
    assert 0 < len(profiles.outcomes("card")) <= limit


def test_payments_add_up_in_any_order():
    payments, observed, replayed, shuffled = stream(), *(ProfileTable(1000) for _ in range(3))
    observed.observe(payments)
    replayed.add(payments)
    shuffled.add(payments[np.random.default_rng(0).permutation(len(payments))])
    assert observed.export().tobytes() == replayed.export().tobytes()
    for name in ROW.names:
        found, expected = by_key(shuffled.export())[name], by_key(observed.export())[name]
        np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-50)


def test_outcomes_count_in_any_order_and_only_once():
    payments, in_order, shuffled = stream(), Profiles(), Profiles()
    outcomes = outcomes_of(payments)
    in_order.outcomes("card").learn(outcomes)
    shuffled.outcomes("card").learn(np.random.default_rng(0).permutation(np.tile(outcomes, 2)))
    restored = Profiles()
    restored.outcomes("card").learn(in_order.outcomes("card").export())
    later = Payments(payments.keys, payments.times_ms + 60 * DAY, payments.amounts)
    expected = observe(in_order, later)
    for profiles in (shuffled, restored):
        for name, values in observe(profiles, later).items():
            np.testing.assert_allclose(values, expected[name], rtol=1e-6, err_msg=name)


def test_a_fraud_makes_its_entity_suspect_until_it_is_cleared_or_corrected():
    profiles = Profiles()

    def suspect(*news):
        profiles.outcomes("card").learn(outcome(*news))
        return observe(profiles, paid(DAY))["uncleared fraud on this card"][0]

    assert suspect(1, FRAUD, HOUR, 2 * HOUR)
    assert suspect(2, GENUINE, 0, 3 * HOUR), "an earlier genuine payment clears nothing"
    assert not suspect(3, GENUINE, 2 * HOUR, 4 * HOUR)
    assert suspect(3, UNKNOWN, 2 * HOUR, 5 * HOUR)
    assert not suspect(1, GENUINE, HOUR, 6 * HOUR)
    assert not suspect(1, FRAUD, HOUR, 2 * HOUR), "the old answer, read again"


def test_a_rollback_undoes_all_since_the_beginning():
    payments, profiles = stream(cards=2000), Profiles()
    observe(profiles, payments[:1000])
    before = profiles.table("card").export()
    profiles.begin()
    observe(profiles, payments[1000:2000])
    observe(profiles, payments[2000:])
    profiles.rollback()
    assert profiles.table("card").export().tobytes() == before.tobytes()


def test_shards_restore_the_table_and_warming_overwrites_nothing():
    table, restored = ProfileTable(10_000), ProfileTable(10_000)
    table.add(stream(cards=2000))
    for shard in range(7):
        restored.restore(table.export(shard, 7))
    assert sum(len(table.export(shard, 256)) for shard in range(256)) == len(table)
    stale = table.export()
    stale["counts"] = 0
    restored.restore(stale, overwrite=False)
    assert by_key(restored.export()).tobytes() == by_key(table.export()).tobytes()


@pytest.mark.parametrize(
    "wild", [[-START], [900 * DAY], [5000 * DAY, 6000 * DAY], [2**62], [-(2**62)]]
)
def test_wild_dates_do_not_spoil_a_profile(wild):
    found = observe(Profiles(), paid(0, HOUR, *wild, 2 * HOUR, 3 * HOUR))
    assert 3.9 < found["payments on this card in about a month"][-1] <= 4 + len(wild)
    assert found["days since the first payment on this card"][-1] == 3 / 24


def test_a_missing_entity_has_missing_features_and_no_row():
    profiles = Profiles()
    found = observe(profiles, paid(0, 26 * HOUR, key=0))
    assert all(np.isnan(found[name]).all() for name in CARD.places)
    assert (found[HOUR_OF_DAY].tolist(), found[WEEKDAY].tolist()) == ([0, 2], [1, 2])
    assert not len(profiles.table("card"))


def test_an_idle_entity_is_as_new_and_gives_up_its_row():
    again = observe(Profiles(), paid(0, HOUR, EXPIRY_MS + DAY, EXPIRY_MS + 2 * DAY))
    new = observe(Profiles(), paid(EXPIRY_MS + DAY, EXPIRY_MS + 2 * DAY))
    for name in new:
        np.testing.assert_array_equal(again[name][2:], new[name])
    table, keys = ProfileTable(10**6), np.arange(1, 20_001)
    table.add(Payments(keys, keys * DAY // 4, np.ones(len(keys))))
    assert len(table) <= 1024


def test_a_merchant_with_millions_of_payments_counts_every_one():
    table, times = ProfileTable(10), START + np.arange(1_000_000)
    for million in range(20):
        table.add(
            Payments(np.full(len(times), 7), times + million * len(times), np.ones(len(times)))
        )
    expected = 4 * WEEK * -np.expm1(-20e6 / (4 * WEEK))
    assert table.export()["counts"][0, -1] == pytest.approx(expected, rel=1e-6)
