"""The scorer's last step: what it decided, and on what features, as a block for the log."""

from collections.abc import Iterator

import numpy as np

from regraft.arrays import Ints
from regraft.decision_log.block import Block
from regraft.model.batch import Batch
from regraft.model.columns import Categories
from regraft.model.model import Model
from regraft.scorer.core import Scored
from regraft.streaming.addressing import ANY_PARTITION, Outgoing
from regraft.streaming.cluster import Cluster
from regraft.streaming.formats.blocks import encode_block


def block_of(
    batch: Batch,
    scored: Scored,
    model: Model,
    now_ms: int,
    offsets: Ints | None = None,
    key_fingerprint: str = "",
) -> Block:
    """Copies nothing. `offsets` are those of the input messages, if it came from Kafka."""
    decided, columns = scored.decisions, scored.columns
    return Block(
        scored.version,
        now_ms,
        batch.ids,
        facts={
            "time_ms": batch.times_ms,
            "probability": decided.probability,
            "expected_benefit": decided.expected_benefit,
            "flagged": decided.flagged,
            "leaf": decided.leaf,
            "amount": decided.amounts,
            "source_partition": batch.partitions,
            "source_offset": np.full(len(batch), -1) if offsets is None else offsets,
        },
        numbers={f.name: place for place, f in enumerate(model.features) if f.kind == "number"},
        by_feature=scored.matrix.T,
        categories={
            name: column for name in model.kinds if isinstance(column := columns[name], Categories)
        },
        entities=scored.entities,
        key_fingerprint=key_fingerprint,
    )


class BlockRecords:
    """The Kafka records that carry a batch to the recorder. Any partition will do for them."""

    def __init__(self, cluster: Cluster) -> None:
        self._topic, self._enabled = (
            cluster.topic("decision-blocks"),
            cluster.settings.decision_log.enabled,
        )
        self._key_fingerprint = cluster.settings.profile_key.fingerprint

    def of(
        self, batch: Batch, scored: Scored, model: Model, now_ms: int, offsets: Ints
    ) -> Iterator[Outgoing]:
        if self._enabled:
            block = block_of(batch, scored, model, now_ms, offsets, self._key_fingerprint)
            for value in encode_block(block):
                yield Outgoing(self._topic, None, value, ANY_PARTITION)
