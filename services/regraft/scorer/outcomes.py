"""Gives each polled message its outcome: a decision, a dead letter, or a counted skip."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message

from regraft import metrics
from regraft.arrays import Codes, Floats, Ints
from regraft.durations import wall_ms
from regraft.messages import DeadLetter, Decision, LabelRequest, Traffic
from regraft.model.features import decode
from regraft.model.model import Model
from regraft.scorer.core import Scored, Scorer
from regraft.scorer.record import BlockRecords
from regraft.streaming.addressing import Addresser, Outgoing
from regraft.streaming.cluster import TOPIC_OF, Cluster, Place
from regraft.streaming.formats.blocks import compile_encoder
from regraft.streaming.formats.codec import dead_letter
from regraft.streaming.formats.registry import SchemaUnavailable
from regraft.streaming.formats.transactions import Decoded, TransactionDecoder
from regraft.streaming.incidents import report_skip
from regraft.streaming.outbox import Outbox

log = logging.getLogger(__name__)

SLICE_RECORDS = 5000
"""Decoded at a time: that fits the processor's cache, and one is sent while the next is read."""
WARN_EVERY_S = 30

ProfileChanges = Callable[[Scored, Codes, Ints], Iterable[Outgoing]]
"""The records that log what scoring added to profiles, given the partitions and the offsets."""


@dataclass
class Tally:
    """What a poll came to. It counts only once it is committed."""

    offsets: dict[Place, int] = field(default_factory=dict)
    """For each partition, the offset after the last that has an outcome."""
    held: set[Place] = field(default_factory=set)
    """The partitions that wait for a schema."""
    read: int = 0
    dead_letters: int = 0
    skipped: int = 0
    absent: Counter[str] = field(default_factory=Counter)
    messages: list[Traffic | LabelRequest] = field(default_factory=list)
    id_hashes: list[Floats] = field(default_factory=list)

    @property
    def decided(self) -> int:
        return self.read - self.skipped - self.dead_letters

    def count(self) -> None:
        metrics.MESSAGES.labels("scorer").inc(self.read)
        metrics.DEAD_LETTERS.inc(self.dead_letters)
        metrics.SKIPPED.inc(self.skipped)
        metrics.REGISTRY_PAUSES.inc(len(self.held))
        for feature, rows in self.absent.items():
            metrics.ABSENT_FEATURE.labels(feature).inc(rows)
        for message in self.messages:
            metrics.observe(message)


class OutcomeWriter:
    def __init__(self, cluster: Cluster, core: Scorer, decoder: TransactionDecoder) -> None:
        self._core, self._decoder, self._incidents = core, decoder, cluster.incidents
        self._addresser = Addresser(cluster, (Decision, DeadLetter, Traffic, LabelRequest))
        self._source = cluster.settings.input.topic
        self._decisions, self._dead_letters = cluster.topic(Decision), cluster.topic(DeadLetter)
        self._blocks = BlockRecords(cluster)
        self._warned_at: dict[str, float] = {}

    @property
    def _model(self) -> Model:
        assert self._core.live is not None
        return self._core.live.model

    def warm_up(self) -> None:
        """Compiles the decoder and the encoder before a Kafka transaction can time out on them."""
        none = self._decoder.decode([], self._model)
        features = self._model.features
        decisions = self._model.decide(decode(features, np.zeros((0, len(features)))))
        self._addresser.codec.encode_decisions(
            none.batch, decisions, 0, none.offsets, self._decisions
        )
        compile_encoder()

    def write(
        self,
        polled: list[Message],
        outbox: Outbox,
        tally: Tally,
        portion: float,
        changes: ProfileChanges | None = None,
    ) -> None:
        """A model with profiles needs `changes`."""
        for start in range(0, len(polled), SLICE_RECORDS):
            records, decoded = self._decode(polled[start : start + SLICE_RECORDS], tally.held)
            for partition in np.unique(decoded.partitions).tolist():
                offsets = decoded.offsets[decoded.partitions == partition]
                tally.offsets[self._source, partition] = int(offsets[-1]) + 1
            for place, reason in decoded.refused:
                self._write_dead_letter(records[place], reason, outbox)
            if len(decoded.batch):
                scored = self._write_decisions(records, decoded, outbox, portion)
                if changes:
                    for record in changes(
                        scored, decoded.batch.partitions, decoded.offsets[decoded.kept]
                    ):
                        outbox.put(record)
                tally.messages += scored.messages
                tally.id_hashes.append(scored.id_hashes)
            tally.read += len(records)
            tally.dead_letters += len(decoded.refused)
            tally.skipped += decoded.tombstones + decoded.other_events
            tally.absent.update(dict.fromkeys(decoded.absent, len(decoded.batch)))
        if tally.absent:
            self._warn("the input lacks features, which are scored as missing: %s", [*tally.absent])

    def _decode(self, records: list[Message], held: set[Place]) -> tuple[list[Message], Decoded]:
        """Cuts each partition at its first message whose schema cannot be had yet."""
        if held:
            records = [each for each in records if (self._source, each.partition()) not in held]
        while True:
            try:
                return records, self._decoder.decode(records, self._model)
            except SchemaUnavailable as error:
                self._warn("input waits for a schema: %s", error)
                waiting, before = set(error.rows or range(len(records))), []
                for row, record in enumerate(records):
                    place = self._source, record.partition() or 0
                    if row in waiting:
                        held.add(place)
                    if place not in held:
                        before.append(record)
                records = before

    def _write_decisions(
        self, records: list[Message], decoded: Decoded, outbox: Outbox, portion: float
    ) -> Scored:
        batch, kept = decoded.batch, decoded.kept
        scored = self._core.score(batch, now_ms := wall_ms(), portion)
        values = self._addresser.codec.encode_decisions(
            batch, scored.decisions, scored.version, decoded.offsets[kept], self._decisions
        )
        if len(kept) < len(records):
            records = [records[place] for place in kept.tolist()]
        for left in outbox.put_many(self._decisions, list(map(Message.key, records)), values):
            if not _fits(left, outbox):
                outbox.put(left._replace(key=None))
        for block in self._blocks.of(batch, scored, self._model, now_ms, decoded.offsets[kept]):
            if not _fits(block, outbox):
                what = "logging a decision that is too large for Kafka"
                report_skip(self._incidents, "decision-blocks", what)
        for message in scored.messages:
            if not _fits(self._addresser.record(message), outbox):
                what = f"a {type(message).__name__} that is too large for Kafka"
                report_skip(self._incidents, TOPIC_OF[type(message)], what)
        return scored

    def _write_dead_letter(self, record: Message, reason: str, outbox: Outbox) -> None:
        self._warn("input goes to dead letters (`regraft dead-letters list`): %s", reason)
        source = self._source, record.partition() or 0, record.offset() or 0
        letter = dead_letter(reason, record.value() or b"", *source, wall_ms())
        encode, topic = self._addresser.codec.encode, self._dead_letters
        # The headers go along, as one of them may name the schema.
        if not _fits(
            Outgoing(topic, record.key(), encode(letter, topic), 0, record.headers()), outbox
        ):
            stub = dead_letter(reason, letter.value, *source, letter.failed_at_ms, max_bytes=1000)
            outbox.put(Outgoing(topic, None, encode(stub, topic)))

    def _warn(self, text: str, detail: object) -> None:
        if time.monotonic() - self._warned_at.get(text, -WARN_EVERY_S) >= WARN_EVERY_S:
            self._warned_at[text] = time.monotonic()
            log.warning(text, detail)


def _fits(record: Outgoing, outbox: Outbox) -> bool:
    """Puts it, unless it is too large: one huge message must not block its partition."""
    try:
        outbox.put(record)
    except KafkaException as error:
        if error.args[0].code() != KafkaError.MSG_SIZE_TOO_LARGE:
            raise
        return False
    return True
