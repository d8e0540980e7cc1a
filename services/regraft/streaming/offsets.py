"""Where partitions start and end, and how far a consumer group has come. It changes nothing."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec

from regraft.streaming.cluster import TIMEOUT_S, Cluster, Place

T = TypeVar("T")

_NO_LEADER = (
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.NOT_LEADER_FOR_PARTITION,
)


def places_of(cluster: Cluster, topic: str) -> list[Place]:
    return [(topic, number) for number in cluster.partitions(topic)]


def kept_offsets(cluster: Cluster, places: Iterable[Place]) -> dict[Place, range]:
    """The offsets that each partition still holds."""
    partitions = [TopicPartition(*place) for place in places]
    return once_led(lambda: _list_offsets(cluster, partitions)) if partitions else {}


def once_led(ask: Callable[[], T]) -> T:
    """Asks again while a partition's leader moves, or has yet to take up a new topic.

    The client does that for writes and fetches, but not for questions about offsets.
    """
    deadline = time.monotonic() + TIMEOUT_S
    while True:
        try:
            return ask()
        except KafkaException as error:
            if error.args[0].code() not in _NO_LEADER or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def _list_offsets(cluster: Cluster, partitions: list[TopicPartition]) -> dict[Place, range]:
    firsts, ends = (
        cluster.admin().list_offsets(dict.fromkeys(partitions, spec), request_timeout=TIMEOUT_S)
        for spec in (OffsetSpec.earliest(), OffsetSpec.latest())  # type: ignore[no-untyped-call]
    )
    return {
        (each.topic, each.partition): range(
            firsts[each].result().offset, ends[each].result().offset
        )
        for each in partitions
    }


def committed_offsets(
    cluster: Cluster, group: str, places: Iterable[Place] | None = None
) -> dict[Place, int]:
    """In these partitions, or else in all of the deployment's."""
    if places is None:
        places = [
            (name, number)
            for name, topic in cluster.metadata().topics.items()
            if name == cluster.settings.input.topic or name.startswith(cluster.name(""))
            for number in topic.partitions
        ]
    asked = [TopicPartition(*place) for place in places]
    answer = cluster.group_observer(group).committed(asked, timeout=TIMEOUT_S) if asked else []
    return {(each.topic, each.partition): each.offset for each in answer if each.offset >= 0}


def group_lag(cluster: Cluster, group: str, *topics: str) -> int:
    """The offsets of those topics that lie beyond the group's."""
    places = [at for topic in topics for at in places_of(cluster, topic)]
    committed, kept = committed_offsets(cluster, group, places), kept_offsets(cluster, places)
    return sum(
        max(0, span.stop - max(span.start, committed.get(at, 0))) for at, span in kept.items()
    )


def scorers_lag(cluster: Cluster) -> int:
    return group_lag(cluster, cluster.name("scorer"), cluster.settings.input.topic)
