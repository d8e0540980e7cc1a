"""The recorder beside a scorer, on Apache Kafka."""

import shutil
import time
from contextlib import suppress

import polars as pl
import pytest
from confluent_kafka import TopicPartition

from regraft.decision_log import StoredLog, features_of
from regraft.decision_log.writer import LogWriter
from regraft.durations import wall_ms
from regraft.errors import RegraftError
from regraft.messages import Decision
from regraft.recorder import recording
from regraft.streaming.formats.blocks import encode_block
from regraft.streaming.topics import ensure_topics
from tests.support.blocks import block
from tests.support.kafka import concerns, delete_topics, running, wait_for
from tests.support.kafka_payments import collect, feed, payments, publish, small_model


@pytest.fixture(autouse=True)
def _quick_appends(monkeypatch):
    monkeypatch.setattr(recording, "APPEND_EVERY_S", 0.2)


def send(cluster, *values, producer=None):
    """Ids stand for a block of one decision each."""
    producer = producer or cluster.producer()
    for each in values:
        (value,) = [each] if isinstance(each, bytes) else encode_block(block([each], wall_ms()))
        producer.produce(cluster.topic("decision-blocks"), value, partition=0)
    producer.flush()


def caught_up(settings):
    """The log, once it says that it has every decision made so far."""
    now_ms, log = wall_ms(), StoredLog(settings)

    def complete():
        with suppress(RegraftError):
            return (log.extent().complete_until_ms or 0) > now_ms

    wait_for(complete)
    return log


def recorded(settings):
    with running(settings, "recorder"):
        return sorted(caught_up(settings).query(lambda rows: rows.select("id"))["id"])


def test_scoring_goes_on_without_it_and_it_then_logs_each_decision_as_made(settings, cluster):
    publish(cluster)
    with running(settings, "scorer"):
        feed(cluster, payments(4000)[:3000])
        collect(cluster, Decision, 3000)
        assert "No recorder is running" in concerns(cluster)["PartStopped"]
        assert len(recorded(settings)) == 3000
        with running(settings, "recorder"):
            feed(cluster, payments(4000)[3000:])
            decided = pl.DataFrame([each.message for each in collect(cluster, Decision, 4000)])
            rows = caught_up(settings).query(lambda rows: rows.sort("id"))
    decided = decided.rename({"transaction_id": "id"}).sort("id")
    assert rows.select(decided.columns).rows() == decided.rows()
    again = small_model().decide(features_of(rows, small_model().kinds))
    assert again.probability.tolist() == rows["probability"].to_list()


def test_with_the_log_turned_off_a_scorer_hands_over_nothing(settings, cluster):
    off = settings.decision_log.model_copy(update={"enabled": False})
    publish(cluster)
    with running(settings.model_copy(update={"decision_log": off}), "scorer"):
        feed(cluster, payments(10))
        collect(cluster, Decision, 10)
    assert recorded(settings) == []


def test_it_waits_for_an_open_kafka_transaction_and_logs_no_aborted_one(
    settings, cluster, monkeypatch
):
    producer = cluster.producer({"transactional.id": cluster.name("test")})
    producer.init_transactions()
    with running(settings, "recorder"):
        log = caught_up(settings)
        producer.begin_transaction()
        send(cluster, "aborted", producer=producer)
        opened_ms = wall_ms()
        send(cluster, "committed")
        monkeypatch.setattr(recording, "BEHIND_AFTER_MS", 1000)
        wait_for(lambda: "may lack decisions" in concerns(cluster).get("PartBehind", ""))
        assert log.extent().complete_until_ms <= opened_ms
        producer.abort_transaction()
        assert caught_up(settings).find(["aborted", "committed"])["id"].to_list() == ["committed"]


def test_a_full_disk_stops_it_with_the_reason_and_loses_nothing(settings, cluster, monkeypatch):
    def refuse(*_):
        raise RegraftError("cannot write the decision log: No space left on device")

    send(cluster, "a", "b")
    with monkeypatch.context() as patch:
        patch.setattr(LogWriter, "append", refuse)
        with pytest.raises(RegraftError), running(settings, "recorder"):
            wait_for(lambda: "No space left" in concerns(cluster)["PartStopped"])
    assert recorded(settings) == ["a", "b"]


def test_lost_and_damaged_blocks_are_gaps_and_concerns(settings, cluster):
    topic = cluster.topic("decision-blocks")
    send(cluster, "a")
    assert recorded(settings) == ["a"]
    lost_at_ms = wall_ms()
    send(cluster, "lost")
    for done in cluster.admin().delete_records([TopicPartition(topic, 0, 2)]).values():
        done.result()
    send(cluster, "b")
    sent_ms = wall_ms()
    assert recorded(settings) == ["a", "b"]
    (gap,) = StoredLog(settings).extent().gaps
    assert gap.start_ms <= lost_at_ms <= gap.end_ms <= sent_ms
    assert "deleted 1 messages" in concerns(cluster)["MessagesDeletedUnread"]

    send(cluster, b"no block", "c")
    assert recorded(settings) == ["a", "b", "c"]
    assert "a damaged block" in concerns(cluster)["OwnMessagesUnreadable"]

    delete_topics(cluster, topic)
    time.sleep(0.5)
    ensure_topics(cluster)
    send(cluster, "d")
    assert recorded(settings) == ["a", "b", "c", "d"]
    assert len(StoredLog(settings).extent().gaps) == 3


def test_a_lost_folder_is_a_concern_and_is_filled_again_from_kafka(settings, cluster):
    send(cluster, "a")
    assert recorded(settings) == ["a"]
    assert "DecisionLogDamaged" not in concerns(cluster)
    shutil.rmtree(settings.decision_log.location)
    assert recorded(settings) == ["a"]
    assert "found no decision log" in concerns(cluster)["DecisionLogDamaged"]
