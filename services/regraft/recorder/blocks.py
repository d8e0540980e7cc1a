"""Reads the scorers' blocks from where the log ends, and knows how far that has come."""

from collections.abc import Iterator

from confluent_kafka import KafkaError, Message, TopicPartition

from regraft.decision_log import Block, Gap
from regraft.decision_log.manifest import Progress
from regraft.durations import wall_ms
from regraft.streaming.catalog import check_unchanged, existing, was_replaced
from regraft.streaming.cluster import Cluster, KafkaUnavailable
from regraft.streaming.formats.blocks import DamagedBlock, decode_block
from regraft.streaming.gaps import Bookmark, resume
from regraft.streaming.incidents import report_skip
from regraft.streaming.offsets import committed_offsets, kept_offsets
from regraft.streaming.outbox import as_partitions
from regraft.streaming.raw import log_consumer

POLL_BLOCKS, POLL_S = 50, 0.1


class BlockReader:
    """For one thread. After an error, make a new one from the progress that was stored.

    The log holds the offsets that count. The group's only show the lag to `status` and the like.
    """

    def __init__(self, cluster: Cluster, stored: Progress) -> None:
        self._cluster, self._topic = cluster, cluster.topic("decision-blocks")
        self._topics, group = existing(cluster, [self._topic]), cluster.name("recorder")
        topic = self._topics[self._topic]
        self._places = [(self._topic, number) for number in range(topic.partitions)]
        self.starts_afresh = not stored.offsets and bool(
            committed_offsets(cluster, group, self._places)
        )
        """Whether a recorder has read the topic before, into a log that is not this one."""
        kept = kept_offsets(cluster, self._places)
        bookmarks = {
            at: Bookmark(
                stored.offsets.get(at[1], span.start * self.starts_afresh), stored.topic_id
            )
            for at, span in kept.items()
        }
        self._positions = resume(cluster, "recorder", bookmarks, self._topics)
        replaced = was_replaced(stored.topic_id, topic.id)
        self._lost = {
            at for at, n in self._positions.items() if replaced or n != bookmarks[at].offset
        }
        """The partitions from which blocks were lost just before the next one."""
        self._lost_until_ms: int | None = None
        self._complete_until_ms = stored.complete_until_ms
        self._aim()
        strict = {} if cluster.embedded else {"auto.offset.reset": "error"}
        self._consumer = log_consumer(cluster, strict, group)
        self._consumer.assign(as_partitions(self._positions))

    def close(self) -> None:
        self._consumer.close()

    @property
    def lag(self) -> int:
        ends = (
            self._consumer.get_watermark_offsets(TopicPartition(*at), cached=True)[1] - position
            for at, position in self._positions.items()
        )
        return sum(max(0, each) for each in ends)

    def poll(self) -> Iterator[Block]:
        check_unchanged(self._cluster, self._topics)
        for record in self._consumer.consume(POLL_BLOCKS, POLL_S):
            place, offset = (self._topic, record.partition() or 0), record.offset() or 0
            if (error := record.error()) is None:
                yield from self._decoded(record)
                self._positions[place] = offset + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                self._positions[place] = offset
            else:
                raise KafkaUnavailable(
                    f"cannot read {self._topic}: {self._cluster.describe(error)}"
                )

    def checkpoint(self) -> tuple[Progress, list[Gap]]:
        """What to store with the blocks that have been given out since the last checkpoint."""
        ends = [wall_ms()] if self._lost else []
        ends += [self._lost_until_ms] if self._lost_until_ms else []
        gaps = [Gap(self._complete_until_ms or 0, max(ends))] if ends else []
        self._lost, self._lost_until_ms = set(), None
        if all(self._positions[at] >= end for at, end in self._ends.items()):
            self._complete_until_ms = self._ends_at_ms
            self._aim()
        offsets = {number: offset for (_, number), offset in self._positions.items()}
        topic_id = self._topics[self._topic].id
        return Progress(
            topic_id=topic_id, offsets=offsets, complete_until_ms=self._complete_until_ms
        ), gaps

    def show_progress(self) -> None:
        self._consumer.commit(offsets=as_partitions(self._positions), asynchronous=True)

    def _aim(self) -> None:
        """Once these offsets are read, so is every decision that was made before now. They lie
        beyond any Kafka transaction that is still open, which the end of a read does not."""
        self._ends_at_ms = wall_ms()
        self._ends = {
            at: span.stop for at, span in kept_offsets(self._cluster, self._places).items()
        }

    def _decoded(self, record: Message) -> Iterator[Block]:
        place = self._topic, record.partition() or 0
        try:
            block = decode_block(record.value() or b"")
        except DamagedBlock as error:
            what = f"offset {record.offset()} of {self._topic} [{place[1]}]: {error}"
            report_skip(self._cluster.incidents, "decision-blocks", what)
            self._lost.add(place)
            return
        if place in self._lost:
            self._lost.remove(place)
            self._lost_until_ms = max(self._lost_until_ms or 0, block.decided_at_ms)
        yield block
