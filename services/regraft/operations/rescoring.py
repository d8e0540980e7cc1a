"""Replays dead letters by scoring them here, as a scorer would.

They are not sent to the input topic again, where the team's other consumers would see each payment
twice. Their outcomes commit in one Kafka transaction with the offset that marks them as replayed.
"""

import itertools
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace

import numpy as np
from confluent_kafka import (
    TIMESTAMP_CREATE_TIME,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from regraft.arrays import Codes, Ints
from regraft.errors import RegraftError
from regraft.messages import DeadLetter, ModelVersion
from regraft.model.model import Model
from regraft.operations.dead_letters import sole_handler, waiting
from regraft.operations.sampling import writer_schemas
from regraft.scorer.core import Scored, Scorer
from regraft.scorer.outcomes import OutcomeWriter, ProfileChanges, Tally
from regraft.scorer.profile_keeper import ProfileKeeper, entities_of
from regraft.streaming.addressing import Outgoing
from regraft.streaming.cluster import TIMEOUT_S, Cluster, KafkaUnavailable
from regraft.streaming.formats.codec import Codec
from regraft.streaming.formats.registry import Registry, SchemaUnavailable
from regraft.streaming.formats.transactions import TransactionDecoder
from regraft.streaming.profile_state import check_key
from regraft.streaming.versions import live_version

BATCH_LETTERS = 2000
BATCH_BYTES = 16 * 2**20
GONE = "it was cut short, and the input topic no longer has it: its producer must send it again"


@dataclass
class Rescored:
    decided: int = 0
    skipped: int = 0
    failed: int = 0
    """Refused again. They are dead letters anew."""
    gone: int = 0
    """Cut short and no longer at their source. They too stay in the list."""


@dataclass(frozen=True)
class _Letter:
    carrier: Message
    letter: DeadLetter
    original: Message | None


def rescore(cluster: Cluster) -> Rescored:
    """If it raises, the batches before stay replayed and the rest still wait."""
    cluster.settings.check_secret()
    cluster.partitions(cluster.topic(ModelVersion))
    with cluster.trying_to("replay the dead letters"):
        if (live := live_version(cluster)) is None:
            raise RegraftError("no model is live to score them: `regraft model publish` one first")
        if live.model.entities:
            check_key(cluster.settings, live.model)
        return _rescore(cluster, live)


def _rescore(cluster: Cluster, live: ModelVersion) -> Rescored:
    settings, topic = cluster.settings, cluster.topic(DeadLetter)
    codec, core, total = Codec(Registry.of(settings.registry)), Scorer(settings), Rescored()
    core.accept(live)
    with (
        _profiles(cluster, core) as keeper,
        sole_handler(cluster) as (outbox, consumer),
        writer_schemas(cluster) as schemas,
    ):
        decoder = TransactionDecoder(settings.input, schemas)
        writer = OutcomeWriter(cluster, core, decoder)
        letters = (_Letter(*each, _original(*each, cluster, consumer)) for each in waiting(cluster))
        for batch in _batches(letters):
            originals = [each.original for each in batch if each.original is not None]
            gone = [each for each in batch if each.original is None]
            tally, offsets = Tally(), {(topic, 0): (batch[-1].carrier.offset() or 0) + 1}
            _await_schemas(decoder, originals, live.model, settings.registry.timeout / 1000)
            changes = _as_letters(keeper, batch[0].carrier.offset() or 0) if keeper else None
            with (
                keeper.batch({}) if keeper else nullcontext(),
                outbox.batch(offsets, consumer.consumer_group_metadata()),
            ):
                writer.write(originals, outbox, tally, 1, changes)
                if tally.held:
                    raise schemas.unavailable()
                for each in gone:
                    value = codec.encode(replace(each.letter, reason=GONE), topic)
                    outbox.put(Outgoing(topic, each.carrier.key(), value))
            total.decided += tally.decided
            total.skipped += tally.skipped
            total.failed += tally.dead_letters
            total.gone += len(gone)
    return total


@contextmanager
def _profiles(cluster: Cluster, core: Scorer) -> Iterator[ProfileKeeper | None]:
    if not entities_of(core):
        yield None
        return
    with (
        closing(ProfileKeeper(cluster, core)) as keeper,
        keeper.following(cluster.topic(DeadLetter)),
    ):
        yield keeper


def _as_letters(keeper: ProfileKeeper, first_offset: int) -> ProfileChanges:
    """Profiles have counted past these payments' places in the input, and would take them for
    repeats. So they are numbered by where their batch stands among the dead letters."""
    numbers = itertools.count(first_offset)

    def changes(scored: Scored, partitions: Codes, _: Ints) -> Iterable[Outgoing]:
        offsets = np.fromiter(numbers, np.int64, len(partitions))
        return keeper.changes(scored, np.zeros_like(partitions), offsets)

    return changes


def _await_schemas(
    decoder: TransactionDecoder, records: list[Message], model: Model, patience_s: float
) -> None:
    """The decoder gives the registry only a moment, as a scorer has other work to do."""
    deadline = time.monotonic() + patience_s
    while True:
        try:
            decoder.decode(records, model)
            return
        except SchemaUnavailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def _batches(letters: Iterable[_Letter]) -> Iterator[list[_Letter]]:
    batch: list[_Letter] = []
    size = 0
    for each in letters:
        batch.append(each)
        size += len(each.original or each.carrier)
        if len(batch) == BATCH_LETTERS or size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _original(
    carrier: Message, letter: DeadLetter, cluster: Cluster, consumer: Consumer
) -> Message | None:
    if letter.truncated:
        return _from_source(letter, cluster, consumer)
    return Message(
        topic=letter.source_topic,
        partition=letter.source_partition,
        offset=letter.source_offset,
        key=carrier.key(),
        value=letter.value,
        headers=carrier.headers(),
        timestamp=(TIMESTAMP_CREATE_TIME, letter.failed_at_ms),
    )


def _from_source(letter: DeadLetter, cluster: Cluster, consumer: Consumer) -> Message | None:
    topic = cluster.metadata().topics.get(letter.source_topic)
    if topic is None or letter.source_partition not in topic.partitions:
        return None
    place = letter.source_topic, letter.source_partition
    consumer.assign([TopicPartition(*place, letter.source_offset)])
    record = consumer.poll(TIMEOUT_S)
    consumer.unassign()
    if record is None:
        raise KafkaUnavailable(f"Kafka sent nothing of {letter.source_topic}")
    if error := record.error():
        if error.code() == KafkaError._PARTITION_EOF:
            return None
        raise KafkaException(error)
    # A topic that was made again has other messages at the same offsets.
    same = record.offset() == letter.source_offset
    return record if same and (record.value() or b"").startswith(letter.value) else None
