import json
import time
from dataclasses import replace

import pytest

from regraft.cli.status import status
from regraft.errors import RegraftError
from regraft.messages import CaseReport, Command, Decision, DriftReport, Estimate, WindowReport
from regraft.model.money import Money
from regraft.model.rules import Condition, Rule
from regraft.operations.status import read_status
from regraft.streaming.sender import Sender
from tests.support.kafka import concerns, running, wait_for, write_settings
from tests.support.kafka_payments import collect, feed, payments, publish, small_model, version


def test_before_the_first_run_it_says_what_creates_the_topics(new_cluster, no_wait_for_topics):
    with pytest.raises(RegraftError, match="`regraft run` creates"):
        read_status(new_cluster)


def test_it_follows_a_deployment_from_no_model_to_a_scorer_that_has_caught_up(cluster):
    feed(cluster, payments(300))
    first = read_status(cluster)
    assert (first.scorers, first.lag) == (
        0,
        {"scorer": 300} | dict.fromkeys(("monitor", "updater", "recorder")),
    )
    assert first.findings[0].detail.startswith("No model is live")
    publish(cluster)
    assert read_status(cluster).findings[0].detail.startswith("No scorer is running")
    with running(cluster.settings, "scorer"):
        collect(cluster, Decision, 300)
        wait_for(lambda: read_status(cluster).lag["scorer"] == 0)
        wait_for(lambda: "ScoringStopped" not in concerns(cluster))
        assert (read_status(cluster).scorers, read_status(cluster).scorer_versions) == (1, [1])
    assert concerns(cluster)["ScoringStopped"].startswith("No scorer is running")


def test_a_published_model_that_waits_for_the_updater_is_not_asked_for_again(cluster):
    Sender(cluster).send(Command("1", "publish", "ann", model=small_model()))
    found = concerns(cluster)
    assert "waits for the updater" in found["CommandWaits"]
    assert "publish" not in found["ScoringStopped"]


def test_it_reports_the_latest_closed_window_a_case_and_a_waiting_repair(
    cluster, tmp_path, capsys, monkeypatch
):
    now_ms = int(time.time() * 1000)
    rule = Rule((Condition("merchant", category="Shop\x1b[2J"),))
    case = CaseReport(1, 0.9, 3, rule, 0.5, 0.01, 0, labels=8, frauds=6, trial_labels=0, gain=None)
    drift = DriftReport(0, now_ms - 3_600_000, 1, True, None, 0, 0, [], [], [case])
    window = WindowReport(
        1000,
        2000,
        True,
        500,
        4,
        5,
        3,
        2,
        70,
        80,
        *[Estimate(90, 60, 150)] * 2,
        *[Estimate(0.5, 0, 1)] * 3,
        0,
    )
    restated, still_open = (
        replace(window, start_ms=0, transactions=7),
        replace(window, start_ms=2000, closed=False),
    )
    drift = replace(drift, week=replace(window, loss=Estimate(900, 700, 1200)))
    publish(cluster, model=replace(small_model(), money=Money.stated(amounts_in="EUR")))
    Sender(cluster).send(version(2, status="waiting"), drift, window, still_open, restated)
    Sender(cluster).send(*(version(number, status="closed") for number in range(3, 63)))
    config = write_settings(cluster.settings, tmp_path / "regraft.toml")

    status(config=config)
    printed = capsys.readouterr().out
    for expected in (
        "500 transactions, 4 flagged",
        "90 EUR (95%: 60 to 150) with 3 labels",
        "a loss of 900 EUR (95%: 700 to 1,200)",
        r'merchant is "Shop\x1b[2J": 90% likely',
        "Labels show fraud that the live model lets through",
        "`regraft model approve 2`",
        "The monitor has been silent for 1h",
        "No label has come yet",
    ):
        assert expected in printed
    with monkeypatch.context() as patch:
        patch.setenv("REGRAFT_INPUT__FIELDS__MERCHANT", "payee.name")
        patch.setenv("REGRAFT_CONSOLE__MASK", '["payee"]')
        status(json=True, config=config)
    printed = capsys.readouterr().out
    assert "Shop" not in printed
    found = json.loads(printed)
    assert (found["live"]["version"], found["window"]["start_ms"]) == (1, 1000)
