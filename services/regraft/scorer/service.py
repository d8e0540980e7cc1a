"""The scorer on Kafka: each poll's results and offsets commit together, before the next poll."""

import gc
import logging
import threading
import time
import uuid
from contextlib import closing, nullcontext, suppress
from functools import cached_property, partial

from confluent_kafka import Message

from regraft import metrics
from regraft.durations import wall_ms
from regraft.messages import DeadLetter, Decision, LabelRequest, Traffic
from regraft.profiles import Profiles
from regraft.scorer.core import Scorer
from regraft.scorer.feed import ModelFeed
from regraft.scorer.outcomes import OutcomeWriter, Tally
from regraft.scorer.profile_keeper import ProfileKeeper, entities_of
from regraft.scorer.vitals import Vitals
from regraft.settings import Settings
from regraft.streaming.announced import AnnouncedSchemas
from regraft.streaming.catalog import check_unchanged, existing
from regraft.streaming.cluster import Cluster
from regraft.streaming.formats.registry import Registry
from regraft.streaming.formats.transactions import TransactionDecoder
from regraft.streaming.formats.writers import WriterSchemas
from regraft.streaming.health import Health
from regraft.streaming.intake import Intake
from regraft.streaming.lookout import watched
from regraft.streaming.outbox import Aborted, Outbox, PlainOutbox, TransactionalOutbox
from regraft.streaming.profile_state import CHANGES
from regraft.streaming.sessions import keep_running

log = logging.getLogger(__name__)

GATHER_EXACT_S, GATHER_PLAIN_S = 0.01, 0.001
"""How long a batch waits to fill, with Kafka transactions and without."""
TRANSACTION_TIMEOUT_MS = 10_000
"""A scorer that dies in a Kafka transaction holds up readers of decisions for at least this."""


def serve(settings: Settings, stop: threading.Event, health: Health) -> None:
    cluster = Cluster(settings)
    with (
        watched(cluster, health, _topics(cluster), stop),
        closing(AnnouncedSchemas(cluster)) as announced,
        ModelFeed(cluster) as feed,
    ):
        schemas = WriterSchemas(settings.input, Registry.of(settings.registry), announced)
        service = _Service(cluster, feed, TransactionDecoder(settings.input, schemas), health)
        with closing(service), suppress(_Stopped):
            while not stop.is_set():
                keep_running(lambda: service.run(stop), cluster, stop, health)


def _topics(cluster: Cluster) -> list[str]:
    """All that a batch touches. Without the topics of models, scoring goes on with the last."""
    written: list[type | str] = [Decision, DeadLetter, Traffic, LabelRequest, "scorer-progress"]
    written.append("decision-blocks")
    return [cluster.settings.input.topic, *map(cluster.topic, written)]


class _Stopped(Exception):  # noqa: N818
    """Ends a long wait between two batches."""


class _Service:
    def __init__(
        self, cluster: Cluster, feed: ModelFeed, decoder: TransactionDecoder, health: Health
    ) -> None:
        self._cluster, self._feed, self._decoder, self._health = cluster, feed, decoder, health
        self._exact = cluster.settings.kafka.delivery == "exactly-once" and not cluster.embedded
        self._core = Scorer(cluster.settings)
        self._keeper: ProfileKeeper | None = None
        metrics.MODEL_VERSION.labels("scorer").set(0)

    def close(self) -> None:
        if self._keeper:
            self._keeper.close()
        self._keeper, self._core.profiles = None, Profiles()

    @cached_property
    def _writer(self) -> OutcomeWriter:
        """Outlives sessions, so that starting a new one does not need the registry."""
        writer = OutcomeWriter(self._cluster, self._core, self._decoder)
        writer.warm_up()
        gc.collect()
        gc.freeze()  # The compiled code has brought many more objects that last.
        return writer

    def run(self, stop: threading.Event) -> None:
        """Returns when stopped, or when a new model needs profiles of other entities."""
        self._accept_arrivals()
        while self._core.live is None:
            self._health.waiting("waiting for a model: `regraft model publish MODEL` gives it one")
            if stop.wait(0.2):
                return
            self._accept_arrivals()
        cluster, health, writer = self._cluster, self._health, self._writer
        keeper, entities = self._restored(stop), entities_of(self._core)
        needed = [*_topics(cluster), *([cluster.topic(CHANGES)] if keeper else [])]
        topics, vitals = existing(cluster, needed), Vitals(cluster.incidents, wall_ms())
        source = topics[cluster.settings.input.topic]
        with (
            keeper.following(cluster.settings.input.topic) if keeper else nullcontext(),
            closing(self._outbox()) as outbox,
            closing(Intake(cluster, source, transactional=self._exact)) as intake,
        ):
            while not stop.is_set():
                check_unchanged(cluster, topics)
                records = intake.take(GATHER_EXACT_S if self._exact else GATHER_PLAIN_S)
                self._accept_arrivals()
                if entities_of(self._core) != entities:
                    break
                if keeper:
                    keeper.prepare(intake.positions)
                if records or intake.to_commit({}, ()):
                    self._score(records, writer, intake, outbox, vitals)
                health.set_lag(lag := intake.lag)
                vitals.check(lag, wall_ms())
                if intake.joined:
                    health.beat()
                else:
                    health.waiting("joining its consumer group")
            outbox.flush()

    def _restored(self, stop: threading.Event) -> ProfileKeeper | None:
        """The keeper of the live model's profiles, if it has any."""
        entities = entities_of(self._core)
        if self._keeper and self._keeper.entities != entities:
            self.close()
        if entities and not self._keeper:
            self._keeper = ProfileKeeper(
                self._cluster, self._core, partial(self._catching_up, stop)
            )
        return self._keeper

    def _catching_up(self, stop: threading.Event) -> None:
        if stop.is_set():
            raise _Stopped
        self._health.waiting("reading profiles")

    def _outbox(self) -> Outbox:
        if not self._exact:
            return PlainOutbox(self._cluster)
        # The group's generation fences a scorer, so its id need not last from one run to the next.
        identity = {"transactional.id": self._cluster.name(f"scorer-{uuid.uuid4().hex}")}
        timeout = {"transaction.timeout.ms": TRANSACTION_TIMEOUT_MS}
        return TransactionalOutbox(self._cluster.producer(identity, timeout))

    def _accept_arrivals(self) -> None:
        for message in self._feed.arrived():
            self._core.accept(message)
        if (live := self._core.live) and live.version != self._health.model_version:
            self._health.model_version = live.version
            log.info("deciding with version %d", live.version)
            metrics.MODEL_VERSION.labels("scorer").set(live.version)

    def _score(
        self,
        records: list[Message],
        writer: OutcomeWriter,
        intake: Intake,
        outbox: Outbox,
        vitals: Vitals,
    ) -> None:
        began, tally = time.monotonic(), Tally()
        written_ms = records[0].timestamp()[1] if records else 0
        keeper = self._keeper
        try:
            with (
                keeper.batch(tally.offsets) if keeper else nullcontext(),
                outbox.batch(tally.offsets, intake.group, intake.source.id),
            ):
                writer.write(
                    records, outbox, tally, intake.portion, keeper.changes if keeper else None
                )
                tally.offsets.update(intake.to_commit(tally.offsets, tally.held))
                outbox.put_last(intake.progress.records(tally.offsets))
                records.clear()  # Freeing them takes a while, in which the decisions are sent.
        except Aborted as error:
            log.warning("a batch was aborted, and will be read again: %s", error)
            metrics.ABORTS.labels("scorer").inc()
            self._health.failed(f"its last batch was aborted: {error}")
            intake.rewind()
            return
        intake.done(tally.offsets)
        intake.hold(tally.held)
        tally.count()
        vitals.add(tally, wall_ms())
        if tally.read:
            self._health.committed()
            metrics.BATCH_SECONDS.labels("scorer").observe(time.monotonic() - began)
        if written_ms > 0:
            metrics.END_TO_END_SECONDS.observe(max(0, time.time() - written_ms / 1000))
