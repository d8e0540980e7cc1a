"""Reads and writes the topic `profile-state`, and starts it from a model's warmed profiles."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from regraft.arrays import Records
from regraft.durations import wall_ms
from regraft.errors import RegraftError
from regraft.model.keys import for_deployment
from regraft.model.model import Model
from regraft.profiles import OUTCOME, ROW, Profiles, Warm
from regraft.profiles.decay import NEVER
from regraft.settings import Settings
from regraft.streaming.catalog import existing
from regraft.streaming.cluster import Cluster
from regraft.streaming.formats.profile_records import SHARDS, ShardHeader, read_shard, shard_of
from regraft.streaming.incidents import report_skip
from regraft.streaming.offsets import kept_offsets
from regraft.streaming.outbox import TransactionalOutbox
from regraft.streaming.raw import log_consumer, scan, wait_for_writers

STATE, CHANGES = "profile-state", "profile-changes"
SAVE_TIMEOUT_MS, SEED_TIMEOUT_MS = 15_000, 300_000
"""For one Kafka transaction, which holds up restores if its writer dies. Seeds may be huge."""

Shard = tuple[ShardHeader, Records]


def read_shards(cluster: Cluster, fingerprint: str) -> Generator[Shard]:
    """The pieces of all shards under this key. A later copy of a row replaces an earlier."""
    topic = cluster.topic(STATE)
    with closing(log_consumer(cluster, {"max.partition.fetch.bytes": 16 * 2**20})) as consumer:
        wait_for_writers(cluster, consumer, topic)
        for record in scan(consumer, topic, at_once=16):
            if (value := record.value()) is None:
                continue
            try:
                header, rows = read_shard(value)
                if rows.dtype != (ROW if header.kind == "payments" else OUTCOME) or rows.ndim != 1:
                    raise ValueError("its rows have the wrong type")
            except (ValueError, EOFError):
                report_skip(cluster.incidents, STATE, f"offset {record.offset()} of {topic}")
                continue
            if header.fingerprint == fingerprint:
                yield header, rows


class ShardWriter:
    """A new one with the same name fences this one."""

    def __init__(self, cluster: Cluster, name: str, timeout_ms: int = SAVE_TIMEOUT_MS) -> None:
        self._topic = cluster.topic(STATE)
        identity = {"transactional.id": cluster.name(name)}
        defaults = {"transaction.timeout.ms": timeout_ms, "queue.buffering.max.kbytes": 65536}
        self._outbox = TransactionalOutbox(cluster.producer(identity, defaults))

    def write(self, shards: Iterable[Shard]) -> None:
        """All of them or none."""
        with self._outbox.batch({}, None):
            for header, rows in shards:
                for record in header.records(self._topic, rows):
                    self._outbox.put(record)

    def close(self) -> None:
        self._outbox.close()


def check_key(settings: Settings, model: Model) -> None:
    """For a published model. Raises RegraftError unless these settings find its profiles."""
    _need_secret(settings)
    if model.warm and model.warm.fingerprint != settings.profile_key.fingerprint:
        raise RegraftError(
            "the model was published with another secret, so its profiles would not be found. "
            "Set the same REGRAFT_SECRET for scorers and for `regraft model publish`."
        )


def hand_over_profiles(cluster: Cluster, model: Model) -> Model:
    """Seeds the deployment's profiles, and gives the model to publish, which keeps only the
    fingerprint of their key."""
    _need_secret(cluster.settings)
    key = cluster.settings.profile_key
    if (warm := for_deployment(model, key).warm) and warm.payments:
        with (
            cluster.trying_to("write the model's profiles"),
            # Made first, as that aborts what an interrupted publish left open.
            closing(ShardWriter(cluster, "scorer-profile-seeds", SEED_TIMEOUT_MS)) as writer,
        ):
            _seed(cluster, writer, warm)
    return replace(model, warm=Warm({}, {}, NEVER, key.fingerprint))


def _need_secret(settings: Settings) -> None:
    if not settings.secret:
        raise RegraftError(
            "a model with profiles needs a secret to hash its entities with. Set REGRAFT_SECRET to "
            "a long random text, the same for every scorer and for `regraft model publish`."
        )


def _seed(cluster: Cluster, writer: ShardWriter, warm: Warm) -> None:
    """Writes the profiles of each kind of entity that the deployment has none of.

    Any others have gone on from an earlier model's, and a later history must not replace them.
    """
    unseeded = set(warm.payments)
    with closing(read_shards(cluster, warm.fingerprint)) as stored:
        for header, _ in stored:
            unseeded.discard(header.entity)
            if not unseeded:
                return
    log = cluster.topic(CHANGES)
    start = ShardHeader(
        fingerprint=warm.fingerprint,
        entity="",
        kind="payments",
        table_rows=0,
        saved_at_ms=wall_ms(),
        log_id=existing(cluster, [log])[log].id,
        log_offsets=(kept_offsets(cluster, [(log, 0)])[log, 0].stop,),
    )
    for entity in sorted(unseeded):
        writer.write(_warm_shards(warm, start.model_copy(update={"entity": entity})))


def _warm_shards(warm: Warm, start: ShardHeader) -> Iterator[Shard]:
    rows = warm.payments[start.entity]
    shards = shard_of(rows["key"])
    for shard in range(SHARDS):
        header = start.model_copy(update={"shard": shard, "table_rows": len(rows)})
        yield header, rows[shards == shard]
    (known := Profiles()).warm(replace(warm, payments={}))
    header = start.model_copy(update={"kind": "outcomes", "log_offsets": ()})
    yield header, known.outcomes(start.entity).export()
