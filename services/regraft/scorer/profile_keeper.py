"""Keeps a scorer's profiles in step with Kafka and with the other scorers.

Every scorer holds all profiles. It counts its own payments as it scores them, and logs them to
`profile-changes` in their batch's Kafka transaction. It counts the others' from that log. So
whatever keys the input is exact to the previous payment, and all else is a moment behind.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from regraft import metrics
from regraft.arrays import Codes, Ints, Records
from regraft.scorer.core import Scored, Scorer
from regraft.scorer.label_feed import LabelFeed
from regraft.scorer.profile_saver import ProfileSaver
from regraft.scorer.replica import Replica
from regraft.streaming.addressing import Outgoing
from regraft.streaming.catalog import existing
from regraft.streaming.cluster import Cluster, KafkaUnavailable, Place
from regraft.streaming.formats.profile_records import ChangesHeader
from regraft.streaming.gaps import Bookmark, resume
from regraft.streaming.incidents import report_skip
from regraft.streaming.offsets import kept_offsets
from regraft.streaming.outbox import Offsets
from regraft.streaming.profile_state import CHANGES, STATE, read_shards
from regraft.streaming.raw import PATIENCE_S, log_consumer

log = logging.getLogger(__name__)

RECORDS_AT_ONCE = 64
RECORD_WORTH, LABEL_WORTH = 50, 500
"""Reading a record of the log, or a label, takes about as long as counting this many payments."""
LABELS_PATIENCE_S = 10
"""At the start. Any labels that are still unread then are learnt while scoring goes on."""


class ProfileKeeper:
    """It outlives sessions: after any failure, what it holds is a state that Kafka has committed,
    and the log brings it up to date."""

    def __init__(
        self, cluster: Cluster, core: Scorer, alive: Callable[[], None] = lambda: None
    ) -> None:
        """Loads the snapshot for the core's model. `alive` is called during any long wait."""
        replica = Replica(entities_of(core), cluster.settings.profile_key.fingerprint)
        self._cluster, self._core, self._replica, self._alive = cluster, core, replica, alive
        self._place: Place = cluster.topic(CHANGES), 0
        topics = existing(cluster, [self._place[0], cluster.topic(STATE)])
        core.profiles, self._began = replica.profiles, time.monotonic()
        with closing(read_shards(cluster, replica.fingerprint)) as shards:
            for shard in shards:
                replica.load(*shard)
                alive()
        replica.rewind_to_oldest_shard(topics[self._place[0]].id)
        self._saver = ProfileSaver(cluster, replica)
        self._labels = LabelFeed(cluster, replica.labels_read)
        self._restored = False
        self._uncommitted: list[Records] = []
        self._decided_to: dict[Place, int] = {}

    def close(self) -> None:
        self._labels.close()

    @property
    def entities(self) -> tuple[str, ...]:
        return self._replica.entities

    @contextmanager
    def following(self, source: str) -> Iterator[None]:
        """For one session, which takes its payments from that topic. It first catches up, so that
        a scorer joins its group ready to score."""
        cluster, replica = self._cluster, self._replica
        topics = existing(cluster, [source, self._place[0]])
        self._header = ChangesHeader(
            fingerprint=replica.fingerprint,
            source=f"{source} {topics[source].id}",
            entities=replica.entities,
        )
        self._log_id, start = topics[self._place[0]].id, OFFSET_BEGINNING
        if replica.log_read:
            start = resume(cluster, "scorer", {self._place: replica.log_read}, topics)[self._place]
        replica.log_read = Bookmark(max(start, 0), self._log_id)
        strict = {} if cluster.embedded else {"auto.offset.reset": "error"}
        with closing(log_consumer(cluster, strict)) as consumer:
            consumer.assign([TopicPartition(*self._place, start)])
            self._consumer: Consumer = consumer
            self._catch_up()
            if not self._restored:
                self._wait_for_labels()
                seconds, self._restored = time.monotonic() - self._began, True
                log.info("restored %d profiles and outcomes in %.1f s", replica.rows, seconds)
            yield

    def prepare(self, positions: Offsets) -> None:
        """Before each batch, given the committed offsets of the scorer's partitions."""
        if positions.items() <= self._decided_to.items():
            while self._read(0, timed=True) == RECORDS_AT_ONCE:
                pass
        else:  # Another scorer has decided payments that come before these.
            self._catch_up()
        self._decided_to = dict(positions)
        self._learn()
        leads = (self._cluster.settings.input.topic, 0) in positions
        if leads and not self._cluster.embedded:
            self._saver.step()
        for entity in self.entities:
            metrics.PROFILES.labels(entity).set(len(self._replica.profiles.table(entity)))

    @contextmanager
    def batch(self, offsets: Offsets) -> Iterator[None]:
        """Around a batch's Kafka transaction. `offsets` is read on leaving."""
        self._uncommitted = []
        self._replica.profiles.begin()
        try:
            yield
        except BaseException:
            # If it did commit after all, its payments come back from the log.
            self._replica.profiles.rollback()
            raise
        if self._uncommitted:
            self._replica.commit(self._header, _joined(self._uncommitted))
        self._decided_to |= offsets

    def changes(self, scored: Scored, partitions: Codes, offsets: Ints) -> Iterator[Outgoing]:
        """The records that must commit with these decisions, given where their payments stand."""
        payments = np.empty(len(offsets), self._header.dtype)
        payments["partition"], payments["offset"] = partitions, offsets
        for place, entity in enumerate(self.entities):
            payments["keys"][:, place] = (counted := scored.changes[entity]).keys
        payments["time_ms"], payments["amount"] = counted.times_ms, counted.amounts
        self._uncommitted.append(payments)
        return self._header.records(self._place[0], payments)

    def _catch_up(self) -> None:
        """Reads all that has been written, which waits for any Kafka transaction still open."""
        end = kept_offsets(self._cluster, [self._place])[self._place].stop
        deadline = time.monotonic() + PATIENCE_S
        while self._replica.log_read and self._replica.log_read.offset < end:
            if self._read(0.01, timed=False):
                deadline = time.monotonic() + PATIENCE_S
            elif time.monotonic() > deadline:
                raise KafkaUnavailable(f"a Kafka transaction is still open on {self._place[0]}")
            self._alive()

    def _read(self, timeout_s: float, timed: bool) -> int:
        """Returns how many records and events came."""
        polled = self._consumer.consume(RECORDS_AT_ONCE, timeout_s)
        errors = [error for error in map(Message.error, polled) if error is not None]
        for error in errors:
            if error.code() != KafkaError._PARTITION_EOF:
                reason = self._cluster.describe(error)
                raise KafkaUnavailable(f"cannot read {self._place[0]}: {reason}")
        records = [each for each in polled if each.error() is None] if errors else polled
        for key, alike in groupby(records, Message.key):
            if self._add(key or b"", group := list(alike)) and timed:
                lag_s = time.time() - group[0].timestamp()[1] / 1000
                metrics.PROFILE_LAG_SECONDS.observe(max(lag_s, 0))
        if polled:
            # The end of the partition comes with the offset that the next record will have.
            after = (polled[-1].offset() or 0) + (polled[-1].error() is None)
            self._replica.log_read = Bookmark(after, self._log_id)
        return len(polled)

    def _add(self, key: bytes, records: Sequence[Message]) -> int:
        try:
            header = ChangesHeader.parse(key)
            payments = header.payments(b"".join(each.value() or b"" for each in records))
        except ValueError:
            if len(records) > 1:
                return sum(self._add(key, [each]) for each in records)
            what = f"offset {records[0].offset()} of {self._place[0]}"
            report_skip(self._cluster.incidents, CHANGES, what)
            return 0
        self._saver.unsaved += len(payments) + RECORD_WORTH * len(records)
        return self._replica.add(header, payments)

    def _learn(self) -> bool:
        """Whether these were the last labels on the topic."""
        caught_up = False
        for arrival in self._labels.arrived():
            self._core.learn(arrival.labels)
            self._replica.labels_read, caught_up = arrival.read, arrival.caught_up
            self._saver.unsaved += LABEL_WORTH * len(arrival.labels)
            metrics.PROFILE_LABELS.inc(len(arrival.labels))
        return caught_up

    def _wait_for_labels(self) -> None:
        deadline = time.monotonic() + LABELS_PATIENCE_S
        while not self._learn() and time.monotonic() < deadline:
            self._alive()
            time.sleep(0.01)


def entities_of(core: Scorer) -> tuple[str, ...]:
    return tuple(sorted(each.name for each in core.live.model.entities)) if core.live else ()


def _joined(pieces: Sequence[Records]) -> Records:
    """As bytes, since NumPy joins structured arrays one field at a time."""
    return np.concatenate([piece.view(np.uint8) for piece in pieces]).view(pieces[0].dtype)
