from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from regraft.durations import DAY
from regraft.offline.backtest import BacktestOptions, backtest
from regraft.offline.report import write_report
from regraft.offline.simulator import REVIEW_COST, ROLES, simulate
from regraft.offline.tables import load_dataset
from regraft.offline.training import TrainOptions, train_dataset
from regraft.settings import Budget, Delay

OPTIONS = BacktestOptions(
    TrainOptions(REVIEW_COST, base="none"),
    history=0.2,
    budget=Budget(share=0.005),
    window_ms=3 * DAY,
    chargeback_delay=Delay.parse("3d..5d"),
)


@cache
def dataset():
    return load_dataset(simulate(9_000, days=30, attacks=[]), ROLES)


@cache
def first_model():
    return train_dataset(dataset()[: len(dataset()) // 5], OPTIONS.training).model


def run(labels=None):
    data = dataset() if labels is None else replace(dataset(), labels=labels)
    return backtest(data, OPTIONS, first_model())


usual = cache(run)


def test_a_matured_loss_is_the_true_loss_and_young_windows_have_none():
    result = usual()
    live = result.live
    losses = first_model().benefit.loss(result.flagged, live.labels, live.columns["amount"])
    windows = list(zip(result.windows, result.summary()["windows"], strict=True))
    for window, summary in windows[:4]:
        truth = losses[(live.times_ms >= window.start_ms) & (live.times_ms < window.end_ms)].sum()
        assert summary["matured_loss"] == pytest.approx(truth)
        assert summary["loss_low"] <= truth <= summary["loss_high"]
    assert windows[-1][1]["matured_loss"] is None


def test_a_fraud_that_nobody_asked_about_bears_on_nothing_before_its_chargeback():
    result = usual()
    times_ms, labels = result.live.times_ms, dataset().labels.copy()
    cut_ms = times_ms[len(times_ms) // 4]
    labels[-len(times_ms) :][~result.label_requested & (times_ms > cut_ms)] = 1
    again, early = run(labels), times_ms <= cut_ms + 3 * DAY
    assert np.array_equal(again.probability[early], result.probability[early])
    assert np.array_equal(again.label_requested[early], result.label_requested[early])
    assert again.summary()["windows"][3]["chargebacks"] > 500


def test_the_report_gives_matured_losses_and_its_rival_the_same_chargebacks(tmp_path):
    write_report(path := tmp_path / "report.html", usual())
    page, first = path.read_text(), usual().summary()["windows"][0]
    assert "It gets chargebacks as late as Regraft does" in page
    # Once as the matured loss, and once as the true loss.
    assert page.count(f"<td>{round(first['matured_loss']):,}</td>") >= 2
