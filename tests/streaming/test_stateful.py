"""The monitor and the updater on real Kafka."""

import pytest

from regraft.errors import Fenced, RegraftError
from regraft.messages import Label, LabelRequest, ModelVersion, WindowReport
from regraft.streaming.commands import NoAnswer, submit
from regraft.streaming.formats.chunks import ModelRef
from regraft.streaming.reader import read
from regraft.streaming.sender import Sender
from regraft.streaming.versions import live_version
from tests.support.kafka import running, wait_for
from tests.support.kafka_payments import collect, feed, payments, publish, small_model


def publish_by_command(cluster, timeout_s=90):
    return submit(cluster, "publish", "ann", model=small_model(), timeout_s=timeout_s)


def numbers(cluster):
    return [each.version for each in read(cluster, ModelVersion, models=False)]


def test_the_monitor_counts_each_transaction_and_label_once_across_restarts(settings, cluster):
    def counted():
        windows = {each.start_ms: each for each in read(cluster, WindowReport)}.values()
        return sum(w.transactions for w in windows), sum(w.labels + w.reviews for w in windows)

    frame, sender = payments(6000), Sender(cluster)
    publish(cluster)
    sender.send_raw(cluster.topic(Label), [(b"poison", b"\x00" * 20, None)])
    with running(settings, "scorer"):
        for sent in (3000, 6000):
            feed(cluster, frame[sent - 3000 : sent])
            collect(cluster, count=sent)
            asked = [each.transaction_id for each in read(cluster, LabelRequest)]
            sender.send(*(Label(name, "genuine", "ann", sent) for name in asked))
            with running(settings, "monitor"):
                wait_for(lambda: counted() == (sent, len(asked)))  # noqa: B023
    assert asked


def test_a_command_given_while_no_updater_runs_is_carried_out_once(settings, cluster):
    with pytest.raises(NoAnswer, match="stays queued"):
        publish_by_command(cluster, timeout_s=0.2)
    for number in (2, 3):
        with running(settings, "updater"):
            assert publish_by_command(cluster) == number
    assert numbers(cluster) == [1, 2, 3]


def test_a_second_updater_fences_the_first_and_no_number_is_used_twice(settings, cluster):
    with pytest.raises(Fenced, match="another updater"), running(settings, "updater"):  # noqa: PT012
        assert publish_by_command(cluster) == 1
        with running(settings, "updater") as second:
            wait_for(lambda: second["updater"].reason is None)
            assert [publish_by_command(cluster) for _ in range(2)] == [2, 3]
    assert numbers(cluster) == [1, 2, 3]


def test_an_updater_that_lost_its_state_numbers_on_and_repeats_no_command(settings, cluster):
    with running(settings, "updater"):
        assert [publish_by_command(cluster) for _ in range(2)] == [1, 2]
    state = cluster.topic("updater-state")
    cluster.admin().delete_topics([state])[state].result()
    wait_for(lambda: state not in cluster.metadata().topics)
    with running(settings, "updater") as healths:
        wait_for(lambda: healths["updater"].reason is None)
        assert publish_by_command(cluster) == 3
    assert numbers(cluster) == [1, 2, 3]


def test_a_command_with_a_bad_model_is_refused_with_the_reason(settings, cluster):
    with running(settings, "updater"):
        publish_by_command(cluster)
        with pytest.raises(RegraftError, match=r"refused.*chunks are missing"):
            submit(cluster, "publish", "ann", model=ModelRef({"tree": ["0" * 64]}))
    assert live_version(cluster).version == 1
