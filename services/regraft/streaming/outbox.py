"""Writes a batch's results and the offsets that it was read from, as one Kafka transaction."""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import repeat
from operator import length_hint
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from regraft.streaming.addressing import ANY_PARTITION, Outgoing
from regraft.streaming.cluster import Cluster, KafkaUnavailable, Place

Offsets = Mapping[Place, int]

RETRY_FOR_S = 45
CALL_TIMEOUT_S = 5
_FENCING = (KafkaError._FENCED, KafkaError.PRODUCER_FENCED)


class Aborted(KafkaUnavailable):
    """Nothing of the batch counts, and the outbox can be used again."""


class Outbox(ABC):
    """Any error but `Aborted` leaves the outcome unknown: only Kafka knows where to go on from."""

    def __init__(self, producer: Producer) -> None:
        self._producer = producer

    def put(self, record: Outgoing) -> None:
        record.offer(self._producer)

    def put_many(
        self, topic: str, keys: Sequence[bytes | None], values: Sequence[bytes]
    ) -> list[Outgoing]:
        """Much quicker than `put`. Returns the first record that was refused, and those after."""
        unsent = iter(values)
        try:
            # The loop runs in C, and the queue keeps nothing.
            deque(map(self._producer.produce, repeat(topic), unsent, keys), maxlen=0)
        except (BufferError, KafkaException):
            first = len(values) - length_hint(unsent) - 1
            left = zip(keys[first:], values[first:], strict=True)
            return [Outgoing(topic, key, value, ANY_PARTITION) for key, value in left]
        return []

    @abstractmethod
    def put_last(self, records: Sequence[Outgoing]) -> None:
        """Records that must never be on Kafka without the rest of their batch."""

    @abstractmethod
    def batch(
        self, offsets: Offsets, group: object, note: str = ""
    ) -> AbstractContextManager[None]:
        """What is put inside is on Kafka on leaving. `offsets` is read only then, and each is
        committed with the note as its metadata."""

    def flush(self) -> None:
        self._producer.flush(CALL_TIMEOUT_S)

    def close(self) -> None:
        self._producer.purge()
        self._producer.flush(0)


class PlainOutbox(Outbox):
    """At least once: the caller commits its offsets after the results are acknowledged."""

    def __init__(self, cluster: Cluster, defaults: Mapping[str, Any] = {}) -> None:
        self._reports: list[KafkaError | None] = []
        overrides = {
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: self._reports.append(error),
        }
        timeout = {"message.timeout.ms": RETRY_FOR_S * 1000}
        super().__init__(cluster.producer(overrides, {**timeout, **defaults}))
        self._last: list[Outgoing] = []

    def put_last(self, records: Sequence[Outgoing]) -> None:
        self._last += records

    @contextmanager
    def batch(self, offsets: Offsets, group: object, note: str = "") -> Iterator[None]:
        yield
        self._producer.flush()
        if failures := [error for error in self._reports if error is not None]:
            raise KafkaUnavailable(f"Kafka did not take a message: {failures[0].str()}")
        while self._last:
            self.put(self._last.pop(0))


class TransactionalOutbox(Outbox):
    def __init__(self, producer: Producer) -> None:
        """Fences any other producer with the same id, and settles what that one left open."""
        super().__init__(producer)
        _retried(producer.init_transactions)

    def put_last(self, records: Sequence[Outgoing]) -> None:
        for record in records:
            self.put(record)

    @contextmanager
    def batch(self, offsets: Offsets, group: object, note: str = "") -> Iterator[None]:
        """All that is put inside commits together with the offsets, or none of it does.

        `group` is the consumer's group metadata: Kafka refuses it once the partitions have moved.
        """
        producer = self._producer
        try:
            producer.begin_transaction()
            yield
            if places := as_partitions(offsets, note):
                send = partial(producer.send_offsets_to_transaction, places, group)
                _retried(partial(_watched, send))
            _retried(producer.commit_transaction)
        except KafkaException as error:
            # `produce` says only that the state is wrong, once the Kafka transaction has failed.
            cause = error.args[0]
            if not (cause.txn_requires_abort() or cause.code() == KafkaError._STATE):
                raise
            _retried(producer.abort_transaction)
            raise Aborted(cause.str()) from None


def as_partitions(offsets: Offsets, note: str = "") -> list[TopicPartition]:
    return [TopicPartition(*place, offset, note) for place, offset in offsets.items()]


def is_fencing(error: KafkaException) -> bool:
    cause = error.args[0]
    return cause.code() in _FENCING or "fenced" in cause.str().lower()


def _watched(call: Callable[[float], object], timeout_s: float) -> None:
    """When a broker dies under it, librdkafka's call to send offsets can ignore its timeout and
    never return. So it runs on a thread that can be left behind, with its producer."""
    done: Future[object] = Future()

    def work() -> None:
        try:
            done.set_result(call(timeout_s))
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=work, name="offsets", daemon=True).start()
    try:
        done.result(2 * timeout_s)
    except TimeoutError:
        raise KafkaUnavailable("the Kafka client hung while it sent offsets") from None


def _retried(call: Callable[[float], object]) -> None:
    deadline = time.monotonic() + RETRY_FOR_S
    while True:
        try:
            call(CALL_TIMEOUT_S)
            return
        except KafkaException as error:
            if not error.args[0].retriable() or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
