"""Turns a message into the Kafka records that carry it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from confluent_kafka import Producer

from regraft import messages
from regraft.model.model import Model
from regraft.streaming.cluster import Cluster
from regraft.streaming.formats.chunks import split_model
from regraft.streaming.formats.codec import Codec
from regraft.streaming.formats.registry import Registry

Headers = Any
"""Pairs of a name and a value, as the Kafka client gives and takes them, or None."""

ANY_PARTITION = -1
REPEAT_CHUNKS_AFTER = 100
"""Versions between repeats of the chunks in use. Compaction removes the older copy."""


class Outgoing(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int = 0
    """Topics whose order matters use their first partition only."""
    headers: Headers = None

    def offer(self, producer: Producer, **options: Any) -> None:
        """Waits while the client's queue is full, which slows whatever feeds it."""
        if self.headers:
            options["headers"] = self.headers
        while True:
            try:
                return producer.produce(self.topic, self.value, self.key, self.partition, **options)
            except BufferError:
                producer.poll(0.01)


class Addresser:
    """It remembers which chunks it has given out, so make a new one after a failed write."""

    def __init__(self, cluster: Cluster, kinds: Iterable[type] = ()) -> None:
        """Registers the schemas of `kinds`, so that no later outage of the registry matters."""
        self._cluster = cluster
        self.registry = Registry.of(cluster.settings.registry)
        self.codec = Codec(self.registry)
        self._written: set[str] = set()
        self._models = 0
        for kind in kinds:
            self.codec.register(kind, cluster.topic(kind))

    def chunks(self, message: object) -> list[Outgoing]:
        """What must be on Kafka by the time that the message is."""
        model = getattr(message, "model", None)
        if not isinstance(model, Model):
            return []
        if self._models % REPEAT_CHUNKS_AFTER == 0:
            self._written.clear()
        self._models += 1
        chunks = split_model(model)[1]
        new = [digest for digest in chunks if digest not in self._written]
        self._written.update(new)
        topic = self._cluster.topic("model-chunks")
        return [Outgoing(topic, digest.encode(), chunks[digest]) for digest in new]

    def record(self, message: messages.Message) -> Outgoing:
        topic = self._cluster.topic(type(message))
        value = self.codec.encode(message, topic)
        match message:
            case messages.Traffic() | messages.SettledLabels() | messages.MaturedRows():
                return Outgoing(topic, None, value)
            case messages.Label() | messages.LabelRequest() | messages.Chargeback():
                return Outgoing(topic, message.transaction_id.encode(), value, ANY_PARTITION)
            case messages.WindowReport() | messages.WindowChargebacks():
                key = str(message.start_ms)
            case messages.ModelVersion():
                key = str(message.version)
            case messages.Command():
                key = message.id
            case messages.CommandResult():
                key = message.command_id
            case messages.SamplingPlan() | messages.DriftReport() | messages.ChargebackReport():
                key = "latest"
        return Outgoing(topic, key.encode(), value)
