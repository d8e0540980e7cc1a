"""Reading raw records from known places in a topic, with no consumer group."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    Message,
    TopicPartition,
)

from regraft.streaming.cluster import TIMEOUT_S, Cluster, KafkaUnavailable
from regraft.streaming.offsets import kept_offsets, once_led

PATIENCE_S = 30.0
"""How long a read may go without progress."""


def log_consumer(
    cluster: Cluster, overrides: Mapping[str, Any] = {}, group: str | None = None
) -> Consumer:
    """Markers of Kafka transactions take offsets, so only an EOF event tells that all is read."""
    return cluster.consumer(group, {"enable.partition.eof": True, **overrides})


def watermarks(consumer: Consumer, topic: str, partition: int = 0) -> tuple[int, int]:
    """The first offset, and the one after the last that this consumer may read."""
    place = TopicPartition(topic, partition)
    if found := once_led(lambda: consumer.get_watermark_offsets(place, timeout=TIMEOUT_S)):
        return found
    raise KafkaUnavailable(f"Kafka did not say where {topic} ends")


def scan(
    consumer: Consumer,
    topic: str,
    start: int = OFFSET_BEGINNING,
    end: int | None = None,
    at_once: int = 1000,
) -> Iterator[Message]:
    """The records of a topic of one partition, from `start` to before `end` or to its end."""
    consumer.assign([TopicPartition(topic, 0, start)])
    try:
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            for record in consumer.consume(at_once, 0.01):
                if (error := record.error()) and error.code() == KafkaError._PARTITION_EOF:
                    return
                if error:
                    raise KafkaUnavailable(f"cannot read {topic}: {error.str()}")
                if end is not None and (record.offset() or 0) >= end:
                    return
                yield record
                deadline = time.monotonic() + PATIENCE_S
        raise KafkaUnavailable(f"Kafka sent nothing of {topic} for {PATIENCE_S:.0f} s")
    finally:
        consumer.unassign()


def wait_for_writers(cluster: Cluster, consumer: Consumer, topic: str) -> None:
    """One writer's open Kafka transaction hides all that others have committed since it began."""
    end = kept_offsets(cluster, [(topic, 0)])[topic, 0].stop
    deadline = time.monotonic() + PATIENCE_S
    while watermarks(consumer, topic)[1] < end:
        if time.monotonic() > deadline:
            raise KafkaUnavailable(f"a Kafka transaction is still open on {topic}")
        time.sleep(0.05)


def read_table(cluster: Cluster, topic: str) -> dict[bytes, bytes]:
    """The latest value of each key in a compacted topic of one partition."""
    table: dict[bytes, bytes] = {}
    with closing(log_consumer(cluster)) as consumer:
        wait_for_writers(cluster, consumer, topic)
        for record in scan(consumer, topic):
            key, value = record.key(), record.value()
            if key is not None and value is not None:
                table[key] = value
            elif key is not None:
                table.pop(key, None)
    return table
