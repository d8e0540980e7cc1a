"""The scorer's side of its consumer group: which partitions it holds, and where each stands."""

import logging
import time
from collections.abc import Collection, Iterable

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from regraft.streaming.cluster import Cluster, KafkaUnavailable, Place, Topic
from regraft.streaming.outbox import Offsets, as_partitions
from regraft.streaming.progress import Progress

log = logging.getLogger(__name__)

BATCH_RECORDS, BATCH_BYTES = 40_000, 12_000_000
FIRST_RECORDS, BATCH_S = 1000, 2.0
"""A batch is kept to about this long, so a starved scorer's Kafka transactions still commit."""
_FETCHING = {
    "fetch.max.bytes": 8_000_000,
    "queued.max.messages.kbytes": 16_384,
    "queued.min.messages": 60_000,
}
IDLE_WAIT_S = 0.1
HOLD_S = 1.0


class Intake:
    """Call `done` or `rewind` after each batch, before the next."""

    def __init__(self, cluster: Cluster, source: Topic, *, transactional: bool) -> None:
        self._cluster, self._transactional = cluster, transactional
        self._topic, self.source = cluster.settings.input.topic, source
        self.progress = Progress(cluster, source)
        overrides = {
            # Every partition is given up and taken again at a rebalance, so one `group` holds for
            # as long as an assignment does.
            "group.protocol": "classic",
            "partition.assignment.strategy": "range",
            # Only offsets that `done` has stored are committed.
            "enable.auto.commit": not transactional,
            "auto.commit.interval.ms": 500,
            # The next session then works out what was lost, and says so.
            "auto.offset.reset": "error",
        }
        self._consumer = cluster.consumer(cluster.name("scorer"), overrides, _FETCHING)
        self._positions: dict[Place, int] = {}
        self._unsaved: set[Place] = set()
        self._read_to: dict[Place, int] = {}
        self._held_until: dict[Place, float] = {}
        self._rebalanced = False
        self._failure: Exception | None = None
        self._limit = self._affordable = FIRST_RECORDS
        self._taken, self._taken_at = 0, 0.0
        self.portion = 0.0
        """The share of the input's partitions that this scorer holds."""
        self.group: object = None
        """As it was at the assignment. Taken later, it could be blank, which Kafka never fences."""
        self._consumer.subscribe([self._topic], self._on_assign, self._on_revoke, self._on_revoke)

    def close(self) -> None:
        self._consumer.close()

    @property
    def joined(self) -> bool:
        return self.group is not None

    @property
    def positions(self) -> Offsets:
        """Of the partitions that it holds, as committed."""
        return self._positions

    @property
    def lag(self) -> int:
        ends = self._consumer.get_watermark_offsets
        return sum(
            max(0, ends(TopicPartition(*place), cached=True)[1] - offset)
            for place, offset in self._positions.items()
        )

    def take(self, gather_s: float) -> list[Message]:
        """Waits briefly for a first message, and then `gather_s` for more."""
        self._release_holds()
        self._rebalanced, self._read_to = False, {}
        before = self._client_positions()
        records = self._consumer.consume(1, IDLE_WAIT_S)
        if records:
            records += self._consumer.consume(min(self._limit, self._affordable) - 1, gather_s)
            sizes = [len(record) for record in records[:: 1 + len(records) // 64]]
            self._limit = max(2, min(BATCH_RECORDS, BATCH_BYTES * len(sizes) // (sum(sizes) + 1)))
        if self._failure is not None:
            raise self._failure
        if any(map(Message.error, records)):
            error = next(filter(None, map(Message.error, records)))
            raise KafkaUnavailable(f"cannot read {self._topic}: {self._cluster.describe(error)}")
        if not self._rebalanced:
            # One that this poll did not move may be left over from before a rewind.
            self._read_to = dict(self._client_positions().items() - before.items())
        elif records:
            # Some may be from before the rebalance, and by now another scorer's.
            self.rewind()
            return []
        self._taken, self._taken_at = len(records), time.monotonic()
        return records

    def to_commit(self, decided: Offsets, held: Collection[Place]) -> Offsets:
        """The offsets that follow the last poll, given those that its messages came to.

        They also pass the markers and aborted records of a producer's Kafka transactions, and
        include each newly assigned partition, so that it has a record before its first message.
        """
        offsets = {place: self._positions[place] for place in self._unsaved} | dict(decided)
        for place, offset in self._read_to.items():
            waits = place in held or place in self._held_until
            if not waits and offset > offsets.get(place, self._positions[place]):
                offsets[place] = offset
        return offsets

    def done(self, offsets: Offsets) -> None:
        self._positions |= offsets
        self._unsaved.clear()
        pace = self._taken / (time.monotonic() - self._taken_at)
        self._affordable = max(FIRST_RECORDS, int(pace * BATCH_S))
        if offsets and not self._transactional:
            self._consumer.store_offsets(offsets=as_partitions(offsets, self.source.id))

    def rewind(self, places: Iterable[Place] | None = None) -> None:
        """Goes back to what is committed."""
        for place in self._positions if places is None else places:
            try:
                self._consumer.seek(TopicPartition(*place, self._positions[place]))
            except KafkaException as error:
                # One that is not being fetched yet will start from there anyway.
                if error.args[0].code() != KafkaError._STATE:
                    raise

    def hold(self, places: Iterable[Place]) -> None:
        """Reads nothing from these for a moment, and then goes on from what is committed."""
        for place in places:
            self._consumer.pause([TopicPartition(*place)])
            self._held_until[place] = time.monotonic() + HOLD_S

    def _release_holds(self) -> None:
        for place, until in list(self._held_until.items()):
            if time.monotonic() >= until:
                del self._held_until[place]
                self._consumer.resume([TopicPartition(*place)])
                self.rewind(self._positions.keys() & {place})

    def _client_positions(self) -> dict[Place, int]:
        asked = [TopicPartition(*place) for place in self._positions]
        found = self._consumer.position(asked) if asked else []
        return {(each.topic, each.partition): each.offset for each in found}

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        # The client would raise an error from in here as an object that no `except` can catch.
        try:
            self._assign(consumer, assigned)
        except Exception as error:
            self._failure = error
            consumer.assign([])  # Or the client would assign them itself, and start to read.

    def _assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        self._rebalanced = True
        group, numbers = consumer.consumer_group_metadata(), [each.partition for each in assigned]
        if max(numbers, default=0) >= self.source.partitions:
            raise KafkaUnavailable(f"the topic {self._topic} has gained partitions")
        self._positions = self.progress.starts(consumer, [(self._topic, n) for n in numbers])
        self._unsaved = set(self._positions)
        consumer.assign(as_partitions(self._positions))
        self.group, self.portion = group, len(assigned) / self.source.partitions
        log.info("scoring partitions %s of %s", numbers, self._topic)

    def _on_revoke(self, *_: object) -> None:
        self._rebalanced, self._positions, self._unsaved = True, {}, set()
