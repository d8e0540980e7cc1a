from dataclasses import replace

import pytest

from regraft.console.history import MAX_VERSIONS, MAX_WINDOWS, History
from regraft.console.views.drawing import loss_chart
from regraft.durations import DAY, HOUR, MINUTE, wall_ms
from regraft.messages import CaseReport, Estimate, ShiftedFeature, SuspiciousLeaf
from regraft.model.model import Graft
from tests.support.console import RULE, drift, small_model, version, window


def history_of(*messages):
    history = History()
    for message in messages:
        history.add(message)
    return history


@pytest.mark.parametrize(
    ("changes", "levels"),
    [
        ({}, ["good"]),
        ({"last_label_at_ms": None}, ["warning"]),
        ({"last_label_at_ms": 0}, ["warning"]),
        ({"reported_at_ms": 0}, ["warning"]),
        ({"suspicious_leaves": [SuspiciousLeaf(3, 4, 0.9)]}, ["warning"]),
        ({"shifted_features": [ShiftedFeature("email", 1, vanished=True)]}, ["alarm"]),
        ({"loss_alarm": True, "reported_at_ms": 0}, ["alarm", "warning"]),
    ],
)
def test_all_is_well_only_with_a_running_monitor_and_fresh_labels(changes, levels):
    findings = history_of(version(1), drift(**changes)).findings(wall_ms())
    assert [finding.level for finding in findings] == levels


def test_a_case_is_a_worry_only_until_its_rule_is_live():
    report = drift(cases=[CaseReport(9, 0.99, 8, RULE, 0.5, 0.01, 0, 9, 4)])
    for grafts, level in (((), "warning"), ((Graft(-9, RULE, 0.5),), "good")):
        model = small_model(grafts=grafts)
        assert history_of(version(1, model=model), report).findings(wall_ms())[0].level == level


def test_labels_go_stale_after_a_day():
    history = history_of(version(1), drift(last_label_at_ms=0, reported_at_ms=DAY))
    assert [history.findings(now)[0].level for now in (DAY - 1, DAY)] == ["good", "warning"]


def test_a_silent_monitor_is_told_with_the_length_of_its_silence():
    history = history_of(version(1), drift(last_label_at_ms=0, reported_at_ms=0))
    assert "for 6 minutes" in history.findings(6 * MINUTE)[0].detail


def test_with_no_model_or_no_report_the_state_is_unknown():
    for history in (history_of(drift()), history_of(version(1))):
        assert [finding.level for finding in history.findings(wall_ms())] == ["unknown"]


def test_thousands_of_versions_never_push_out_the_live_or_a_waiting_one():
    model = small_model()
    closed = (version(number, "closed", model) for number in range(3, 3000))
    history = history_of(version(1), version(2, "waiting"), *closed)
    assert len(history.versions) == MAX_VERSIONS
    assert history.live is history.versions[1]
    assert [each.version for each in history.waiting] == [2]


def test_a_restated_window_replaces_the_first_and_old_ones_go():
    history = history_of(*(window(n * HOUR) for n in range(1000)), window(999 * HOUR, loss=7))
    assert len(history.windows) == MAX_WINDOWS
    assert [each.loss.value for each in history.latest_windows(2)] == [100, 7]


def test_the_chart_is_to_scale_and_breaks_where_windows_are_missing():
    windows = [window(0, 100), window(HOUR, 200), window(3 * HOUR, 50)]
    chart = loss_chart(windows, [])
    heights = {level.item: level.y for level in chart.levels}
    assert [each.y for each in chart.windows] == [heights[100], heights[200], 90]
    assert [each.x for each in chart.windows] == [0, 25, 75]
    assert chart.loss.count("M") == 2


def test_the_chart_says_when_a_wide_interval_is_cut_off():
    wide = replace(window(0), loss=Estimate(100, 50, 5000))
    assert [loss_chart([each], []).cut_off for each in (window(0), wide)] == [False, True]


@pytest.mark.parametrize("loss", [0, -40, 1e-9, 1e18, float("nan")])
def test_the_chart_takes_any_loss(loss):
    chart = loss_chart([window(0, loss, expected_loss=loss)], [])
    assert 0 <= chart.windows[0].y <= 100
    assert "nan" not in chart.loss + chart.interval
