from dataclasses import replace

import pytest

from regraft.durations import DAY, HOUR, MINUTE, SECOND, wall_ms
from regraft.messages import FlaggedShare, Heartbeat, Incident, ShiftedFeature
from regraft.metrics import PARTS
from regraft.situation import Situation
from tests.support.console import drift, version

NOW = wall_ms()


def beat(part, **changes):
    made = Heartbeat(part, part, NOW, True, None, 1 if part == "scorer" else None, [])
    return replace(made, **changes)


def healthy(*heartbeats, without=(), **changes):
    beats = [*(beat(part) for part in PARTS if part not in without), *heartbeats]
    report = drift(reported_at_ms=NOW, last_label_at_ms=NOW)
    return replace(Situation(NOW, beats, live=version(1), drift=report), **changes)


def names(situation):
    return [each.name for each in situation.concerns()]


def test_all_is_well_only_on_the_word_of_every_part():
    assert names(healthy()) == []
    assert names(Situation(NOW)) == ["ScoringStopped", *["PartStopped"] * 4]
    assert names(healthy(drift=None)) == ["MonitorSilent"]


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize(
    "changes", [{"sent_at_ms": NOW - 21 * SECOND}, {"running": False}, {"unready_because": "x"}]
)
def test_a_part_that_is_silent_stopped_or_unready_is_named(part, changes):
    (concern,) = healthy(beat(part, **changes), without=[part]).concerns()
    assert concern.name == ("ScoringStopped" if part == "scorer" else "PartStopped")
    assert part in concern.detail


def test_one_scorer_of_two_may_go_but_may_not_stay_unready_unnoticed():
    assert names(healthy(beat("scorer", process="b", running=False))) == []
    assert names(healthy(beat("scorer", process="b", unready_because="x"))) == ["PartStopped"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"last_label_at_ms": None}, ["NoLabelsYet"]),
        ({"last_label_at_ms": NOW - DAY}, ["NoLabels"]),
        ({"last_label_at_ms": NOW - DAY + 1}, []),
        ({"drift_suspected": True}, ["DriftSuspected"]),
        ({"shifted_features": [ShiftedFeature("email", 1, vanished=True)]}, ["FeatureVanished"]),
        (
            {"shifted_features": [ShiftedFeature("hour", 0.9, vanished=False)], "leaf_shift": 0.6},
            [],
        ),
        ({"loss_alarm": True, "reported_at_ms": 0}, ["FraudIsPassing", "MonitorSilent"]),
        ({"flagged_share": FlaggedShare(0.6, 0.02)}, ["FlagsJumped"]),
        ({"flagged_share": FlaggedShare(0, 0.02)}, ["FlagsFell"]),
        ({"mistimed_at_ms": NOW - MINUTE}, ["WrongTimes"]),
        ({"mistimed_at_ms": NOW - HOUR}, []),
    ],
)
def test_what_the_monitor_reports(changes, expected):
    assert names(healthy(drift=replace(healthy().drift, **changes))) == expected


def test_scorers_get_a_moment_to_take_up_a_version():
    assert names(healthy(live=version(2, created_at_ms=NOW))) == []
    for live in (version(2, created_at_ms=NOW - MINUTE), None):
        (concern,) = healthy(live=live).concerns()
        assert concern.detail.startswith("A scorer decides with version 1, but")


def test_an_incident_outlives_its_process_until_its_time_is_up():
    incidents = [Incident(name, "", "Lost.", NOW + 1) for name in ("StateLost", "OfALaterRelease")]
    gone = beat("scorer", process="b", running=False, incidents=incidents)
    assert names(healthy(gone)) == ["StateLost"]
    assert names(healthy(gone, at_ms=NOW + 1)) == []
