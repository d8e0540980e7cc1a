"""Profiles on real Kafka. The features are read from the blocks that scorers log."""

import itertools
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from confluent_kafka import TopicPartition

from regraft.decision_log.rows import to_rows
from regraft.durations import DAY
from regraft.errors import RegraftError
from regraft.messages import DeadLetter, Decision, Label, LabelRequest
from regraft.model.columns import Texts
from regraft.offline.backtest import BacktestOptions, backtest
from regraft.offline.replay import Feeder
from regraft.offline.simulator import PROFILED_ROLES, REVIEW_COST, simulate
from regraft.offline.tables import load_dataset
from regraft.offline.training import TrainOptions, train
from regraft.operations.rescoring import rescore
from regraft.scorer import profile_saver
from regraft.scorer.core import Scorer
from regraft.scorer.outcomes import OutcomeWriter
from regraft.settings import Budget, RepairSettings
from regraft.streaming.cluster import Cluster
from regraft.streaming.formats.blocks import decode_block
from regraft.streaming.offsets import kept_offsets
from regraft.streaming.outbox import Aborted
from regraft.streaming.profile_state import hand_over_profiles, read_shards
from regraft.streaming.reader import read
from regraft.streaming.sender import Sender
from tests.support.kafka import deployment, fresh_settings, metric, ready, running, wait_for
from tests.support.kafka_payments import collect, publish, small_model

HISTORY_ROWS = 8000
OPTIONS = TrainOptions(review_cost=REVIEW_COST, base="none")
PAYMENTS = simulate(HISTORY_ROWS + 2000, days=20, schemes=True)
HISTORY, LIVE = PAYMENTS[:HISTORY_ROWS], PAYMENTS[HISTORY_ROWS:]
ON_CARD = "number_payments on this card in about a month"
AT_MERCHANT = "number_payments at this merchant in about a month"


@cache
def model():
    return train(HISTORY, PROFILED_ROLES, OPTIONS).model


@contextmanager
def deployed(brokers, first=None, partitions=4, source=None, **kafka):
    source = {"card": "card", "entities": ["merchant"]} | (source or {})
    settings = fresh_settings(brokers, input=source, kafka=kafka, secret="a test's")
    with deployment(settings, partitions) as cluster:
        publish(cluster, 1, hand_over_profiles(cluster, first or model()))
        yield cluster


def send(cluster, frame, key="card"):
    frame = frame.drop("label")
    Feeder(cluster, frame.schema).send(frame, frame[key])


def logged(cluster, count):
    """In the order of the payments."""
    topic, blocks = cluster.topic("decision-blocks"), []
    with closing(cluster.consumer()) as consumer:
        consumer.assign([TopicPartition(topic, n, 0) for n in cluster.partitions(topic)])

        def enough():
            blocks.extend(decode_block(each.value()) for each in consumer.consume(500, 0.05))
            return blocks and len(to_rows(blocks)) >= count

        wait_for(enough, 120, pause_s=0)
    return to_rows(blocks).sort("time_ms", "id")


def counts(entity, payments=PAYMENTS):
    """Each payment's count over a month, if every payment up to it is counted once."""
    months = (pl.col("time") - payments["time"].min()).dt.total_milliseconds() / (28 * DAY)
    count = months.exp().cum_sum().over(entity) / months.exp()
    return dict(payments.select("id", count).rows())


def assert_counted_once(rows, feature, entity, payments=PAYMENTS):
    due = counts(entity, payments)
    np.testing.assert_allclose(rows[feature], [due[each] for each in rows["id"]], rtol=1e-6)


@pytest.mark.parametrize("format_", ["avro", "json"])
def test_with_one_scorer_every_feature_equals_the_backtests(brokers, monkeypatch, format_):
    steps, learn, score = [], Scorer.learn, Scorer.score
    options = BacktestOptions(
        OPTIONS,
        history=(HISTORY_ROWS + 0.5) / (HISTORY_ROWS + 600),
        label_delay_ms=DAY // 4,
        budget=Budget(share=0.04),
        wrong=0.5,  # So that frauds are many.
        repairs=RepairSettings(mode="off"),
    )
    # A backtest holds back the history's last outcomes, which a deployment knows from the start.
    live, warm = LIVE[:600], model().warm
    known = {name: own[own["known_at_ms"] <= warm.until_ms] for name, own in warm.outcomes.items()}
    first = replace(model(), warm=replace(warm, outcomes=known))
    with monkeypatch.context() as patch:
        patch.setattr(Scorer, "learn", lambda s, new: (steps.extend(new), learn(s, new)))
        patch.setattr(Scorer, "score", lambda s, b, *a: (steps.append(len(b)), score(s, b, *a))[1])
        run = backtest(load_dataset(pl.concat([HISTORY, live]), PROFILED_ROLES), options, first)
    assert "fraud" in {each.verdict for each in steps if isinstance(each, Label)}

    def as_deployed(label):
        row, key = int(label.transaction_id), cluster.settings.profile_key
        hashes = {n: int(key.hashes(Texts.of([live[n][row]]))[0]) for n in ("card", "merchant")}
        payment = replace(label.transaction, entities=hashes)
        return replace(label, transaction_id=live["id"][row], transaction=payment)

    with (
        deployed(brokers, first, partitions=1, source={"format": format_}) as cluster,
        running(cluster.settings, "scorer"),
    ):
        sent, sender, feeder = 0, Sender(cluster), Feeder(cluster, live.drop("label").schema)
        for are_labels, group in itertools.groupby(steps, lambda each: isinstance(each, Label)):
            name = "profile_labels_total" if are_labels else "messages_total"
            tags = {} if are_labels else {"part": "scorer"}
            step, due = list(group), metric(name, **tags)
            if are_labels:
                sender.send(*map(as_deployed, step))
            else:
                piece, sent = live[sent : sent + sum(step)], sent + sum(step)
                feeder.send(piece.drop("label"), piece["card"])
            due += len(step) if are_labels else sum(step)
            wait_for(lambda: metric(name, **tags) >= due, pause_s=0.01)  # noqa: B023
        rows = logged(cluster, len(live))
    assert len(first.derived) > 40
    for name in first.derived:
        np.testing.assert_array_equal(rows[f"number_{name}"], run.live.columns[name], name)
    assert rows["probability"].to_list() == run.probability.tolist()


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_a_restart_goes_on_from_the_snapshot_and_the_log(brokers, monkeypatch, delivery):
    monkeypatch.setattr(profile_saver, "FEWEST_PAYMENTS", 1)
    monkeypatch.setattr(profile_saver, "PAYMENTS_A_ROW", 0)
    with deployed(brokers, partitions=1, delivery=delivery) as cluster:
        log = cluster.topic("profile-changes"), 0

        def saved_to():
            shards = read_shards(cluster, cluster.settings.profile_key.fingerprint)
            latest = {(h.entity, h.shard): h for h, _ in shards if h.kind == "payments"}
            return min(header.log_offsets[0] for header in latest.values())

        send(cluster, LIVE[:500])
        with running(cluster.settings, "scorer"):
            logged(cluster, 500)
            offset = wait_for(saved_to)
        # So that only the snapshot can hold those payments.
        (deleted,) = cluster.admin().delete_records([TopicPartition(*log, offset)]).values()
        assert deleted.result().low_watermark == kept_offsets(cluster, [log])[log].start > 0
        monkeypatch.setattr(profile_saver, "FEWEST_PAYMENTS", 10**9)
        for sent in (1000, 1500):
            send(cluster, LIVE[sent - 500 : sent])
            with running(cluster.settings, "scorer"):
                rows = logged(cluster, sent)
    assert_counted_once(rows, ON_CARD, "card")
    assert_counted_once(rows, AT_MERCHANT, "merchant")


@pytest.mark.parametrize("key", ["card", "id"])
def test_scorers_that_come_and_go_count_each_payment_once(brokers, key):
    """What keys the topic is exact at every payment, and all else once the scorers have paused."""
    with deployed(brokers) as cluster:
        pieces, sent = LIVE[:1900].iter_slices(10), 0
        feeder = Feeder(cluster, LIVE.drop("label").schema)

        def flow_until(condition):
            nonlocal sent
            while not condition() and (piece := next(pieces, None)) is not None:
                feeder.send(piece.drop("label"), piece[key])
                sent += len(piece)
                wait_for(lambda: metric("messages_total", part="scorer") > 0)

        shared = metric("profile_lag_seconds_count")
        with running(cluster.settings, "scorer") as first:
            ready(first)
            flow_until(lambda: sent >= 400)
            with running(cluster.settings, "scorer") as second:
                flow_until(lambda: sent >= 800)
                ready(second)
                flow_until(lambda: sent >= 1400)
                logged(cluster, sent)
                wait_for(lambda: metric("profile_lag_seconds_count") > shared)
                flow_until(lambda: sent >= 1600)
            flow_until(lambda: False)
            logged(cluster, 1900)
            last = LIVE[1900:].unique("card", keep="first").unique("merchant", keep="first")
            send(cluster, last, key)
            rows = logged(cluster, 1900 + len(last))
    payments = pl.concat([HISTORY, LIVE[:1900], last.sort("time")])
    assert_counted_once(rows if key == "card" else rows[1900:], ON_CARD, "card", payments)
    assert_counted_once(rows[1900:], AT_MERCHANT, "merchant", payments)


def test_an_aborted_batch_and_offsets_that_are_moved_back_count_nothing_twice(brokers, monkeypatch):
    write, aborted = OutcomeWriter.write, []

    def write_and_abort_once(self, polled, outbox, *rest):
        write(self, polled, outbox, *rest)
        if polled and not aborted:
            aborted.append(True)
            outbox._producer.abort_transaction()
            raise Aborted("a test's")

    monkeypatch.setattr(OutcomeWriter, "write", write_and_abort_once)
    with deployed(brokers, partitions=1) as cluster:
        send(cluster, LIVE[:500])
        with running(cluster.settings, "scorer"):
            assert_counted_once(logged(cluster, 500), AT_MERCHANT, "merchant")
        with closing(cluster.consumer(cluster.name("scorer"))) as mover:
            start = TopicPartition(cluster.settings.input.topic, 0, 0)
            mover.commit(offsets=[start], asynchronous=False)
        for decided, sent in ((1000, 500), (1100, 600)):  # Once running, and once restored.
            with running(cluster.settings, "scorer"):
                logged(cluster, decided)
                send(cluster, LIVE[sent : sent + 100])
                rows = logged(cluster, decided + 100)
    assert aborted
    assert_counted_once(rows[1000:], AT_MERCHANT, "merchant")


def test_later_models_neither_reset_nor_double_live_profiles(brokers):
    retrained = train(PAYMENTS[: HISTORY_ROWS + 300], PROFILED_ROLES, OPTIONS).model
    with deployed(brokers, partitions=1) as cluster, running(cluster.settings, "scorer") as parts:
        send(cluster, LIVE[:500])
        logged(cluster, 500)
        for number, later in enumerate([retrained, small_model(), model()], 2):
            publish(cluster, number, hand_over_profiles(cluster, later) if later.warm else later)
            wait_for(lambda: parts["scorer"].model_version == number)  # noqa: B023
        send(cluster, LIVE[500:1000])
        rows = logged(cluster, 1000)
    assert_counted_once(rows, ON_CARD, "card")
    assert_counted_once(rows, AT_MERCHANT, "merchant")


def test_a_fraud_makes_its_card_suspect_across_a_restart_until_it_is_corrected(brokers):
    payment = LIVE[:1].with_columns(card=pl.lit("new"))
    later = [payment.with_columns(id=pl.lit(f"z{n}")) for n in range(3)]
    source = {"card": "card", "entities": ["merchant"]}
    settings = fresh_settings(brokers, input=source, labels={"budget": 1}, secret="a test's")
    with deployment(settings, 1) as cluster:
        publish(cluster, 1, hand_over_profiles(cluster, model()))
        send(cluster, pl.concat([payment] * 200).with_columns(id=pl.int_range(200).cast(str)))
        with running(settings, "scorer"):
            asked = collect(cluster, LabelRequest)[0].message
            logged(cluster, 200)
        for number, verdict in enumerate(["fraud", None, "genuine"]):
            if verdict:
                label = Label(asked.transaction_id, verdict, "a test", number, asked.transaction)
                Sender(cluster).send(replace(label, labelled_at_ms=asked.requested_at_ms + number))
            send(cluster, later[number])
            with running(settings, "scorer"):
                rows = logged(cluster, 201 + number)
    assert rows["number_uncleared fraud on this card"][-4:].to_list() == [0, 1, 1, 0]


def test_replayed_dead_letters_see_the_profiles_and_are_counted(brokers):
    with deployed(brokers, partitions=1, source={"min_features": 99}) as cluster:
        whole = LIVE.drop_nulls()[:60]
        with running(cluster.settings, "scorer"):
            send(cluster, pl.concat([whole[:20], whole[20:40].with_columns(distance_km=None)]))
            collect(cluster, DeadLetter, 20)
            lenient = cluster.settings.input.model_copy(update={"min_features": 1})
            replayed = rescore(Cluster(cluster.settings.model_copy(update={"input": lenient})))
            assert replayed.decided == 20
        with running(cluster.settings, "scorer"):
            send(cluster, whole[40:])
            rows = logged(cluster, 60)
    assert_counted_once(rows, AT_MERCHANT, "merchant", pl.concat([HISTORY, whole]))


def test_the_topics_hold_no_entity_and_another_secret_is_refused(brokers):
    with deployed(brokers, partitions=1) as cluster:
        send(cluster, LIVE[:100])
        other = fresh_settings(brokers, secret="another")
        refused = metric("refused_models_total", part="scorer")
        with running(cluster.settings.model_copy(update={"secret": other.secret}), "scorer"):
            wait_for(lambda: metric("refused_models_total", part="scorer") > refused)
        assert not list(read(cluster, Decision))
        with running(cluster.settings, "scorer"):
            logged(cluster, 100)
        with closing(cluster.consumer()) as consumer:
            topics = map(cluster.topic, ("profile-state", "profile-changes"))
            consumer.assign([TopicPartition(topic, 0, 0) for topic in topics])
            records = consumer.consume(1000, 2)
        assert len({each.topic() for each in records}) == 2
        stored = b"".join(each.key() + (each.value() or b"") for each in records)
        assert not [
            n for n in (*LIVE["card"][:100], *LIVE["merchant"][:100]) if n.encode() in stored
        ]
        with pytest.raises(RegraftError, match="REGRAFT_SECRET"):
            hand_over_profiles(Cluster(fresh_settings(brokers)), model())
