"""One behaviour suite, for the log in memory and the log in Parquet."""

import numpy as np
import polars as pl
import pytest

from regraft.decision_log import MemoryLog, StoredLog, entities_of, features_of
from regraft.decision_log.manifest import Progress
from regraft.decision_log.rows import to_rows
from regraft.decision_log.writer import LogWriter
from regraft.durations import DAY
from regraft.settings import Settings
from tests.support.blocks import NOON_MS, block


@pytest.fixture(params=["memory", "stored"])
def log_of(request, tmp_path):
    settings = Settings(decision_log={"location": str(tmp_path / "log [1]*")})

    def in_memory(*blocks):
        log = MemoryLog(settings.decision_log.retention)
        for each in blocks:
            log.add(each)
            log.find([])
        return log

    def stored(*blocks):
        writer = LogWriter(settings)
        for each in blocks:
            writer.append(to_rows([each]), Progress(complete_until_ms=each.decided_at_ms))
            writer.expire(each.decided_at_ms)
        return StoredLog(settings)

    return in_memory if request.param == "memory" else stored


def test_a_decision_comes_back_with_its_features_as_they_were(log_of):
    features = {"risk": [0.1 + 0.2, np.nan, np.inf], "id": ["é", None, ""]}
    log = log_of(block(["a", "b", "c"], features=features, entities={"card": [-7, 0, 2**62]}))
    rows = log.find(["c", "a", "b", "unknown"])
    assert rows["id"].to_list() == ["a", "b", "c"]
    assert rows["amount"].to_list() == [0.01, 1.01, 2.01]
    columns = features_of(rows, {"risk": "number", "id": "category", "new": "number"})
    np.testing.assert_array_equal(columns["risk"], features["risk"])
    assert columns["id"].tolist() == features["id"]
    assert np.isnan(columns["new"]).tolist() == [True] * 3
    assert entities_of(rows)["card"].tolist() == [-7, 0, 2**62]


def test_an_id_that_was_decided_twice_gives_both_oldest_first(log_of):
    log = log_of(block(["a"], version=1), block(["a", "b"], NOON_MS + DAY, version=2))
    assert log.find(["a"])["model_version"].to_list() == [1, 2]


def test_models_may_differ_in_their_features_and_in_the_kind_of_one(log_of):
    log = log_of(
        block(["a"], features={"mcc": [5411], "old": [1]}),
        block(["b"], NOON_MS + 1, features={"mcc": ["5411"], "^new.*$": [2]}),
    )
    rows = log.find(["a", "b"])
    assert rows["number_mcc"].to_list() == [5411, None]
    assert rows["category_mcc"].to_list() == [None, "5411"]
    assert rows["number_^new.*$"].to_list() == [None, 2]


def test_an_entity_gives_its_own_decisions_only(log_of):
    log = log_of(
        block(["a", "b", "c"], entities={"card": [5, 6, 0], "shop": [6, 5, 5]}),
        block(["d"], NOON_MS + 1),
        block(["e"], NOON_MS + DAY, entities={"card": [5]}),
    )
    assert log.of_entity("card", 5)["id"].to_list() == ["a", "e"]
    assert log.of_entity("card", 0).is_empty()
    assert log.of_entity("device", 5).is_empty()


def test_a_period_is_in_event_time_however_wild(log_of):
    log = log_of(
        block(["a", "b", "c"], times_ms=[-(2**63), 100, 2**63 - 1]),
        block(["d", "e"], NOON_MS + 1, times_ms=[199, 200]),
    )
    assert sorted(log.query(lambda rows: rows.select("id"), 100, 200)["id"]) == ["b", "d"]
    assert log.query(lambda rows: rows.select(pl.len())).item() == 5
    assert log.find(["a", "c"], start_ms=0)["id"].to_list() == ["c"]


def test_a_memory_log_answers_for_blocks_that_no_query_has_needed_yet():
    log = MemoryLog(DAY)
    for number in range(3):
        log.add(block([str(number)], times_ms=[10 * number]))
    assert log.find(["0", "1", "2"], end_ms=10)["id"].to_list() == ["0"]
    assert log.extent().rows == 3
    assert log.find(["0", "1", "2"], 20)["id"].to_list() == ["2"]


def test_an_empty_log_answers_with_no_rows(log_of):
    log = log_of()
    assert log.find(["a"]).is_empty()
    assert log.find([]).is_empty()
    assert (log.extent().rows, log.extent().complete_until_ms) == (0, None)


def test_decisions_expire_by_when_they_were_made(log_of):
    log = log_of(
        block(["old"], times_ms=[2**62], features={"gone": [1]}),
        block(["kept"], NOON_MS + 121 * DAY, times_ms=[0]),
    )
    rows = log.find(["old", "kept"])
    assert rows["id"].to_list() == ["kept"]
    assert "number_gone" not in rows
    assert log.extent().first_decided_at_ms == NOON_MS + 121 * DAY
