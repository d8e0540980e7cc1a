"""The scorer on Kafka: each poll's results and offsets commit together, before the next poll."""

import gc
import logging
import threading
import time
import uuid
from contextlib import closing
from functools import cached_property

from confluent_kafka import Message

from regraft import metrics
from regraft.scorer.core import Scorer
from regraft.scorer.feed import ModelFeed
from regraft.scorer.outcomes import OutcomeWriter, Tally
from regraft.settings import Settings
from regraft.streaming.announced import AnnouncedSchemas
from regraft.streaming.cluster import Cluster
from regraft.streaming.formats.registry import Registry
from regraft.streaming.formats.transactions import TransactionDecoder
from regraft.streaming.formats.writers import WriterSchemas
from regraft.streaming.health import Health
from regraft.streaming.intake import Intake
from regraft.streaming.outbox import Aborted, Outbox, PlainOutbox, TransactionalOutbox
from regraft.streaming.sessions import keep_running
from regraft.streaming.topics import ensure_topics

log = logging.getLogger(__name__)

GATHER_EXACT_S, GATHER_PLAIN_S = 0.01, 0.001
"""How long a batch waits to fill, with Kafka transactions and without."""
TRANSACTION_TIMEOUT_MS = 10_000
"""A scorer that dies in a Kafka transaction holds up readers of decisions for at least this."""


def serve(settings: Settings, stop: threading.Event, health: Health) -> None:
    cluster = Cluster(settings)
    ensure_topics(cluster)
    with closing(AnnouncedSchemas(cluster)) as announced, ModelFeed(cluster) as feed:
        schemas = WriterSchemas(settings.input, Registry.of(settings.registry), announced)
        service = _Service(cluster, feed, TransactionDecoder(settings.input, schemas), health)
        keep_running(lambda: service.run(stop), cluster, stop, health)


class _Service:
    def __init__(
        self, cluster: Cluster, feed: ModelFeed, decoder: TransactionDecoder, health: Health
    ) -> None:
        self._cluster, self._feed, self._decoder, self._health = cluster, feed, decoder, health
        self._exact = cluster.settings.kafka.delivery == "exactly-once" and not cluster.embedded
        self._core = Scorer(cluster.settings)
        self._version = 0
        metrics.MODEL_VERSION.labels("scorer").set(0)

    @cached_property
    def _writer(self) -> OutcomeWriter:
        """Outlives sessions, so that starting a new one does not need the registry."""
        writer = OutcomeWriter(self._cluster, self._core, self._decoder)
        writer.warm_up()
        gc.collect()
        gc.freeze()  # The compiled code has brought many more objects that last.
        return writer

    def run(self, stop: threading.Event) -> None:
        while reason := self._reason_to_wait():
            self._health.waiting(reason)
            if stop.wait(0.2):
                return
        writer = self._writer
        with (
            closing(self._outbox()) as outbox,
            closing(Intake(self._cluster, transactional=self._exact)) as intake,
        ):
            while not stop.is_set():
                records = intake.take(GATHER_EXACT_S if self._exact else GATHER_PLAIN_S)
                self._accept_arrivals()
                if records:
                    self._score(records, writer, intake, outbox)
                metrics.LAG.labels("scorer").set(intake.lag)
                if intake.joined:
                    self._health.beat()
                else:
                    self._health.waiting("joining its consumer group")

    def _reason_to_wait(self) -> str | None:
        self._accept_arrivals()
        if self._core.live is None:
            return "waiting for a model: `regraft model publish MODEL` gives it one"
        topic = self._cluster.settings.input.topic
        if self._cluster.embedded:
            self._cluster.partitions(topic)
        elif topic not in self._cluster.metadata().topics:
            return f"waiting for the input topic {topic}, which is missing or may not be read"
        return None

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
        if self._core.live and self._core.live.version != self._version:
            self._version = self._core.live.version
            log.info("deciding with version %d", self._version)
            metrics.MODEL_VERSION.labels("scorer").set(self._version)

    def _score(
        self, records: list[Message], writer: OutcomeWriter, intake: Intake, outbox: Outbox
    ) -> None:
        began, tally, written_ms = time.monotonic(), Tally(), records[0].timestamp()[1]
        try:
            with outbox.batch(tally.offsets, intake.group):
                writer.write(records, outbox, tally, intake.portion)
                records.clear()  # Freeing them takes a while, in which the decisions are sent.
        except Aborted as error:
            log.warning("a batch was aborted, and will be read again: %s", error)
            metrics.ABORTS.labels("scorer").inc()
            intake.rewind()
            return
        intake.done(tally.firsts, tally.offsets)
        intake.hold(tally.held)
        tally.count()
        metrics.BATCH_SECONDS.labels("scorer").observe(time.monotonic() - began)
        if written_ms > 0:
            metrics.END_TO_END_SECONDS.observe(max(0, time.time() - written_ms / 1000))
