"""The monitor's and the updater's life on Kafka: fence, restore, then read, step and commit."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

from confluent_kafka import KafkaException

from regraft import metrics
from regraft.core import Core
from regraft.durations import wall_ms
from regraft.errors import Fenced, RegraftError
from regraft.messages import Command, CommandResult, Message, ModelVersion
from regraft.settings import Settings
from regraft.streaming.addressing import Addresser
from regraft.streaming.catalog import Topics, existing, was_replaced
from regraft.streaming.cluster import Cluster
from regraft.streaming.gaps import Bookmark, resume
from regraft.streaming.health import Health
from regraft.streaming.incidents import report_refusal
from regraft.streaming.lookout import report_lag, watched
from regraft.streaming.offsets import committed_offsets
from regraft.streaming.outbox import (
    Offsets,
    Outbox,
    PlainOutbox,
    TransactionalOutbox,
    is_fencing,
)
from regraft.streaming.raw import read_table
from regraft.streaming.reader import Reader
from regraft.streaming.runner import Runner
from regraft.streaming.sessions import TRANSIENT, keep_running
from regraft.streaming.snapshots import Snapshots

log = logging.getLogger(__name__)

STEP_S = 0.15
IDLE_STEP_MS = 1000


def _from_the_beginning(_: Cluster) -> tuple[Sequence[Message], Offsets]:
    return [], {}


@dataclass(frozen=True)
class StatefulPart:
    name: str
    make: Callable[[Settings], Core]
    reads: Sequence[type]
    writes: Sequence[type]
    first_inputs: Callable[[Cluster], tuple[Sequence[Message], Offsets]] = _from_the_beginning
    """With no snapshot: what to give the core first, and where to start reading."""

    def serve(self, settings: Settings, stop: threading.Event, health: Health) -> None:
        cluster = Cluster(settings)
        with watched(cluster, health, self.topics(cluster), stop):
            keep_running(lambda: self.session(cluster, stop, health), cluster, stop, health)

    def topics(self, cluster: Cluster) -> list[str]:
        kinds: list[type | str] = [*self.reads, *self.writes, "model-chunks", f"{self.name}-state"]
        return [cluster.topic(kind) for kind in dict.fromkeys(kinds)]

    def session(self, cluster: Cluster, stop: threading.Event, health: Health) -> None:
        try:
            addresser = Addresser(cluster, self.writes)
            # Fencing comes first: after it nobody else can add to the snapshot that is read next.
            with closing(self._outbox(cluster)) as outbox:
                self._run(cluster, addresser, outbox, stop, health)
        except KafkaException as error:
            if not is_fencing(error):
                raise
            raise Fenced(
                f"another {self.name} has started with the prefix {cluster.settings.kafka.prefix}, "
                "or this one stood still for over a minute. Only one may run, so this one stops."
            ) from None

    def _outbox(self, cluster: Cluster) -> Outbox:
        compressed = {"compression.type": "lz4"}
        if cluster.embedded:
            return PlainOutbox(cluster, compressed)
        identity = {"transactional.id": cluster.name(self.name)}
        return TransactionalOutbox(cluster.producer(identity, compressed))

    def _run(
        self,
        cluster: Cluster,
        addresser: Addresser,
        outbox: Outbox,
        stop: threading.Event,
        health: Health,
    ) -> None:
        topics, group = existing(cluster, self.topics(cluster)), cluster.name(self.name)
        snapshots = self._snapshots(cluster, topics)
        first, offsets = self._start(cluster, snapshots, topics)
        ids = {name: topic.id for name, topic in topics.items()}
        replaced = {name for name in ids if was_replaced(snapshots.topic_ids.get(name), ids[name])}
        snapshots.topic_ids = ids
        with Reader(cluster, self.reads, offsets=offsets, models=False, group=group) as reader:
            runner = Runner(
                lambda: self.make(cluster.settings),
                snapshots,
                outbox,
                addresser,
                reader.consumer.consumer_group_metadata(),
                cluster.incidents,
                durable=not cluster.embedded,
            )
            if replaced - reader.topics.keys():
                runner.restate()
            runner.step(first, wall_ms())
            reader.topics = topics  # It then ends the session if an output is replaced, too.
            self._loop(cluster, reader, runner, stop, health)

    def _snapshots(self, cluster: Cluster, topics: Topics) -> Snapshots:
        # The built-in cluster drops old records and cannot compact, so it gets no snapshots.
        topic = cluster.topic(f"{self.name}-state")
        table = {} if cluster.embedded else read_table(cluster, topic)
        return Snapshots(topic, table, topics[topic].id)

    def _start(
        self, cluster: Cluster, snapshots: Snapshots, topics: Topics
    ) -> tuple[Sequence[Message], Offsets]:
        if snapshots.parts:
            ids = snapshots.topic_ids
            marks = {at: Bookmark(n, ids.get(at[0])) for at, n in snapshots.offsets.items()}
            return [], resume(cluster, self.name, marks, topics)
        if not cluster.embedded and committed_offsets(cluster, cluster.name(self.name)):
            detail = (
                f"The {self.name} found no state, and took up what the other topics still hold."
            )
            log.error("%s", detail)
            cluster.incidents.note("StateLost", detail, self.name)
        return self.first_inputs(cluster)

    def _loop(
        self,
        cluster: Cluster,
        reader: Reader,
        runner: Runner,
        stop: threading.Event,
        health: Health,
    ) -> None:
        stepped_at_ms, uncommitted = 0, 0
        while not stop.is_set():
            records = reader.poll(STEP_S)
            now_ms = wall_ms()
            if records or abs(now_ms - stepped_at_ms) >= IDLE_STEP_MS:
                inputs = [self._opened(each.message, cluster, reader, runner) for each in records]
                runner.step([each for each in inputs if each is not None], now_ms)
                stepped_at_ms, uncommitted = now_ms, uncommitted + len(records)
            if runner.due(now_ms) or stop.is_set():
                runner.commit(reader.positions, now_ms)
                metrics.BATCH_SECONDS.labels(self.name).observe((wall_ms() - now_ms) / 1000)
                metrics.MESSAGES.labels(self.name).inc(uncommitted)
                if uncommitted:
                    health.committed()
                uncommitted = 0
            report_lag(cluster, health, reader.lag)
            if reader.waiting_for or not reader.caught_up:
                health.waiting(reader.waiting_for or "catching up")
            else:
                health.beat()

    def _opened(
        self, message: Message, cluster: Cluster, reader: Reader, runner: Runner
    ) -> Message | None:
        try:
            if isinstance(message, ModelVersion):
                return reader.store.opened(message)
            return reader.store.opened(message) if isinstance(message, Command) else message
        except TRANSIENT:
            raise
        except RegraftError as error:
            report_refusal(
                cluster.incidents, self.name, getattr(message, "version", None), str(error)
            )
            if isinstance(message, Command):
                runner.say(CommandResult(message.id, None, str(error)))
            return None
