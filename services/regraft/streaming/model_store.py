"""Finds a model's chunks by reading `model-chunks` backwards from its end.

Writers repeat the chunks in use every so often (see `Addresser`), so those of a recent version are
always near the end, however old the deployment is.
"""

from collections import ChainMap
from dataclasses import replace
from typing import TypeVar

from cachetools import LRUCache
from confluent_kafka import Consumer

from regraft.messages import Command, ModelVersion
from regraft.streaming.cluster import Cluster
from regraft.streaming.formats.chunks import ModelRef, join_model
from regraft.streaming.raw import log_consumer, scan, watermarks

Carrier = TypeVar("Carrier", ModelVersion, Command)
CACHE_BYTES = 16 * 2**20


class ModelStore:
    """For one thread at a time."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._consumer: Consumer | None = None
        self._latest: dict[str, bytes] = {}
        self._passed: LRUCache[str, bytes] = LRUCache(CACHE_BYTES, getsizeof=len)

    def opened(self, message: Carrier) -> Carrier:
        """The message with its model in place of the reference to it.

        Raises KafkaUnavailable or KafkaException if it is worth trying again, and any other
        RegraftError if the model is refused.
        """
        reference: object = message.model
        if not isinstance(reference, ModelRef):
            return message
        known = ChainMap(self._latest, self._passed)
        chunks = {digest: known[digest] for digest in reference.digests if digest in known}
        if missing := set(reference.digests) - chunks.keys():
            chunks |= self._fetch(missing)
        model = join_model(reference, chunks)
        self._latest = chunks
        return replace(message, model=model)

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()

    def _fetch(self, wanted: set[str]) -> dict[str, bytes]:
        # A chunk is checked by its digest, so it need not be committed, and the Kafka transaction
        # that carries it may not look closed on this topic yet.
        if self._consumer is None:
            # Each scan also queues behind the last one's fetch, so that must not linger.
            options = {"isolation.level": "read_uncommitted", "fetch.wait.max.ms": 5}
            self._consumer = log_consumer(self._cluster, options)
        topic = self._cluster.topic("model-chunks")
        first, end = watermarks(self._consumer, topic)
        found: dict[str, bytes] = {}
        span = 8
        while end > first and len(found) < len(wanted):
            start = max(first, end - span)
            for record in scan(self._consumer, topic, start, end):
                digest, chunk = (record.key() or b"").decode("latin-1"), record.value() or b""
                if digest in wanted:
                    found.setdefault(digest, chunk)
                elif len(chunk) <= CACHE_BYTES:
                    self._passed[digest] = chunk
            end, span = start, span * 4
        return found
