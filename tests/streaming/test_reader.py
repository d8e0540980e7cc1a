import time
from contextlib import closing
from dataclasses import replace

import pytest

from regraft.errors import RegraftError
from regraft.messages import CommandResult, Label, ModelVersion
from regraft.streaming import addressing, model_store, reader
from regraft.streaming.addressing import Addresser
from regraft.streaming.raw import log_consumer, scan
from regraft.streaming.reader import Reader, read
from regraft.streaming.sender import Sender
from regraft.streaming.versions import find_version, live_version, read_versions
from tests.support.kafka import wait_for
from tests.support.kafka_payments import small_model, version


def labels(count, start=0):
    return [Label(f"t{number}", "fraud", "ann", number) for number in range(start, start + count)]


def test_aborted_and_unreadable_messages_are_passed_over(cluster, caplog):
    sender, (first, aborted, last) = Sender(cluster), labels(3)
    sender.send(first)
    producer = cluster.producer({"transactional.id": cluster.name("test")})
    producer.init_transactions(30)
    producer.begin_transaction()
    Addresser(cluster).record(aborted).offer(producer)
    producer.flush()
    producer.abort_transaction()
    sender.send_raw(cluster.topic(Label), [(b"k", b"4111111111111111", None), (b"k", None, None)])
    sender.send(last)

    with Reader(cluster, [Label]) as following:
        found = []
        wait_for(lambda: found.extend(r.message for r in following.poll()) or last in found)

    assert found == [first, last]
    assert caplog.text.count("skipped offset") == 1
    assert "4111" not in caplog.text


def test_a_reader_starts_at_the_end_at_a_time_or_where_another_stopped(cluster):
    sender = Sender(cluster)
    sender.send(*labels(50))
    time.sleep(0.01)
    between_ms = int(time.time() * 1000)
    with Reader(cluster, [Label], last=0) as from_the_end:
        assert list(from_the_end.to_end()) == []
    sender.send(*(later := labels(5, start=50)))

    assert list(read(cluster, Label, since_ms=between_ms)) == later
    assert list(read(cluster, Label, last=1, since_ms=0)) == later[-2:]
    with Reader(cluster, [Label], offsets=from_the_end.positions) as resumed:
        assert [each.message for each in resumed.to_end()] == later


def test_a_backlog_on_two_topics_comes_in_the_order_in_which_it_was_written(cluster, monkeypatch):
    monkeypatch.setattr(reader, "HELD_RECORDS", 100)
    monkeypatch.setattr(reader, "POLL_RECORDS", 50)
    sender, written = Sender(cluster), []
    for round_ in range(4):
        results = [CommandResult(f"{round_} {n}", None, "x" * 2000) for n in range(600)]
        for messages in (results, labels(200, start=200 * round_)):
            sender.send(*messages)
            written += messages
            time.sleep(0.01)

    with Reader(cluster, [Label, CommandResult]) as both:
        assert [each.message for each in both.to_end()] == written
        assert both.lag == 0


def test_finding_the_live_model_of_an_old_deployment_reads_only_the_tail(cluster, monkeypatch):
    monkeypatch.setattr(addressing, "REPEAT_CHUNKS_AFTER", 20)
    model, sender = small_model(), Sender(cluster)
    sender.send(*(version(n, replace(model, typical_amount=n)) for n in range(1, 201)))
    sender.send(shadow := version(201, status="shadow"), replace(shadow, status="closed"))
    scanned, decoded, decode = [], [], Reader._decoded
    monkeypatch.setattr(model_store, "scan", lambda *a: (scanned.append(r) or r for r in scan(*a)))
    monkeypatch.setattr(Reader, "_decoded", lambda *a: decoded.append(a) or decode(*a))

    live = live_version(cluster)

    assert (live.version, live.model.typical_amount) == (200, 200)
    assert len(scanned) <= 40
    assert len(decoded) <= 128
    assert find_version(cluster, 2).model.typical_amount == 2
    newest = read_versions(cluster, last=2)
    assert [(each.version, each.status) for each in newest] == [(200, "live"), (201, "closed")]
    with pytest.raises(RegraftError, match="no version 202"):
        find_version(cluster, 202)


def test_a_repair_writes_only_its_tree(cluster):
    model, sender = small_model(), Sender(cluster)
    sender.send(version(1), version(2, replace(model, typical_amount=1.0)))
    first, second = (each.model for each in read(cluster, ModelVersion, models=False))
    with closing(log_consumer(cluster)) as consumer:
        keys = [each.key().decode() for each in scan(consumer, cluster.topic("model-chunks"))]
    assert keys == first.digests + second.parts["tree"]
