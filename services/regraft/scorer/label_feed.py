"""Brings every label to the scorer from a thread of its own, so scoring never waits on them."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from regraft.messages import Label
from regraft.streaming.catalog import existing
from regraft.streaming.cluster import Cluster
from regraft.streaming.reader import Reader
from regraft.streaming.sessions import keep_running

POLLS_HELD = 4


class LabelsRead(NamedTuple):
    """How far the topic has been read."""

    topic_id: str = ""
    offsets: tuple[int, ...] = ()
    """By partition."""


class Arrival(NamedTuple):
    labels: list[Label]
    read: LabelsRead
    caught_up: bool


class LabelFeed:
    def __init__(self, cluster: Cluster, start: LabelsRead) -> None:
        self._cluster, self._read = cluster, start
        self._ready: queue.Queue[Arrival | Exception] = queue.Queue(POLLS_HELD)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="labels", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def arrived(self) -> Iterator[Arrival]:
        """Never waits. Raises what stopped the thread, so no scorer goes on deaf to outcomes."""
        for _ in range(self._ready.qsize()):
            if isinstance(item := self._ready.get(), Exception):
                raise item
            yield item

    def _run(self) -> None:
        try:
            keep_running(self._follow, self._cluster, self._stop, health=None)
        except Exception as error:
            self._offer(error)

    def _follow(self) -> None:
        name = self._cluster.topic(Label)
        topic = existing(self._cluster, [name])[name]
        # A label that is read twice counts once, so the beginning is always safe.
        known = self._read.offsets if self._read.topic_id == topic.id else ()
        offsets = {(name, partition): offset for partition, offset in enumerate(known)}
        with Reader(self._cluster, [Label], offsets=offsets) as reader:
            caught_up = False
            while not self._stop.is_set():
                labels = [record.message for record in reader.poll(0.05)]
                if labels or reader.caught_up != caught_up:
                    places, caught_up = reader.positions, reader.caught_up
                    ends = tuple(places.get((name, n), 0) for n in range(topic.partitions))
                    self._read = LabelsRead(topic.id, ends)
                    self._offer(Arrival(labels, self._read, caught_up))

    def _offer(self, item: Arrival | Exception) -> None:
        while not self._stop.is_set():
            with suppress(queue.Full):
                self._ready.put(item, timeout=0.1)
                return
