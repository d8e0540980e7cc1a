"""What the monitor and the updater make of chargebacks, in the whole loop."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

import regraft
from regraft.durations import DAY, HOUR
from regraft.messages import Chargeback, MaturedRows, Span
from regraft.model.batch import Batch
from regraft.model.columns import Texts
from regraft.offline.loop import Loop, requests_in
from regraft.settings import Settings
from regraft.updater import refits
from tests.support.loop import START_MS, World, label
from tests.support.raw_payments import OPTIONS, raw_payments


@cache
def model_that_knows_no_bad_merchant():
    frame = raw_payments(6000)
    fraud = np.random.default_rng(0).random(frame.height) < 0.01
    return replace(
        regraft.train(frame.with_columns(pl.Series("fraud", fraud)), **OPTIONS).model, warm=None
    )


def flagged_at_the_merchant(seed):
    """It has 2% of the payments. 40% of them are fraud, which the first month's labels miss."""
    settings = Settings(
        seed=seed,
        chargebacks={"delay": "30d"},
        repairs={"kinds": ["graft"]},
        monitor={"plan_lifetime": 2 * DAY},
    )
    loop, rng = (
        Loop(settings, model_that_knows_no_bad_merchant(), START_MS),
        np.random.default_rng(seed),
    )

    def trade(step, now_ms, rows, noticed):
        ids, merchants = [f"{step}-{row}" for row in range(rows)], rng.integers(50, size=rows)
        texts = [
            Texts.of([*map(str, each)]) for each in (rng.integers(10**6, size=rows), merchants)
        ]
        columns, partitions = {"amount": rng.uniform(50, 120, rows)}, np.zeros(rows, np.int32)
        batch = Batch(
            Texts.of(ids),
            np.full(rows, now_ms),
            partitions,
            columns,
            {},
            texts[0],
            {"merchant": texts[1]},
        )
        scored = loop.score(batch, now_ms)
        frauds = set(
            np.array(ids)[rng.random(rows) < np.where(merchants == 7, 0.4, 0.005)].tolist()
        )
        answers = [
            replace(
                label(key, "fraud" if noticed and key in frauds else "genuine", now_ms),
                transaction=each.transaction,
            )
            for each in requests_in(scored)
            if (key := each.transaction_id)
        ]
        loop.scorer.learn(answers)
        loop.step(answers, now_ms)
        return sorted(frauds), scored.decisions.flagged, merchants == 7

    missed = [key for day in range(30) for key in trade(day, START_MS + day * DAY, 1100, False)[0]]
    now_ms = START_MS + 30 * DAY
    loop.step([], now_ms, [Chargeback(key, None, False, "file", len(missed)) for key in missed])
    assert [each.entity for each in loop.chargeback_report.concentrations] == ["merchant"]
    for hour in range(1, 16):
        _, flagged, there = trade(100 + hour, now_ms + hour * HOUR, 400, True)
    return flagged[there].mean(), flagged[~there].mean()


def test_a_merchant_that_chargebacks_point_to_is_followed_up_and_protected():
    shares = [flagged_at_the_merchant(seed) for seed in range(3)]
    assert sum(there > 0.8 and elsewhere < 0.05 for there, elsewhere in shares) >= 2


def test_matured_rows_call_for_a_refit_and_take_the_place_of_their_labels(monkeypatch):
    world, fitted = World(repairs={"kinds": ["rebuild"]}).run(70), []
    monkeypatch.setattr(refits, "refit", lambda _, examples, seed: fitted.append(examples))
    monkeypatch.setattr(refits, "period", lambda *_: 10**9)
    until_ms, values = world.now_ms - 10 * 60_000, np.array([123.0]).tobytes()
    for day in range(7, 0, -1):
        span = Span(until_ms - day * DAY, until_ms - (day - 1) * DAY)
        rows = MaturedRows(span, [span.start_ms], [False], [0.01], [0.5], ["amount"], values, [])
        world.loop.updater.step([rows], world.now_ms)
        assert not fitted
    world.run(1, until=lambda: fitted).run(60, until=lambda: fitted)
    (examples,), history = fitted, len(world.live.model.history)
    young = [each for each in world.requests if each.transaction.time_ms >= until_ms]
    assert examples.weights[history : history + 7].tolist() == [100] * 7
    assert len(examples) - history - 7 == len(young) < len(world.requests) - 1000
