"""Steps the monitor or the updater, and commits its outputs, snapshot and offsets together."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence

from regraft import metrics
from regraft.core import Core, Job, Rebuilt
from regraft.messages import Message, ModelVersion
from regraft.streaming.addressing import Addresser
from regraft.streaming.guard import GuardedCore
from regraft.streaming.incidents import Incidents
from regraft.streaming.outbox import Offsets, Outbox
from regraft.streaming.snapshots import Snapshots

log = logging.getLogger(__name__)

COMMIT_EVERY_MS = 5000
"""With no outputs. It bounds the work that a restart repeats, and finds out fencing."""
COMMIT_SHARE = 0.08
"""Of one processor: outputs wait a little rather than let snapshots take more."""
LONGEST_WAIT_MS = 1000


def in_a_thread(work: Callable[[], None]) -> None:
    threading.Thread(target=work, name="job", daemon=True).start()


class Runner:
    """After any exception, make a new one from what Kafka holds."""

    def __init__(
        self,
        make: Callable[[], Core],
        snapshots: Snapshots,
        outbox: Outbox,
        addresser: Addresser,
        group: object,
        incidents: Incidents,
        *,
        durable: bool = True,
        aside: Callable[[Callable[[], None]], None] = in_a_thread,
        processor_s: Callable[[], float] = time.thread_time,
    ) -> None:
        self._core = GuardedCore(make, snapshots.parts, snapshots.skips, incidents)
        self._incidents = incidents
        self._snapshots, self._outbox, self._addresser = snapshots, outbox, addresser
        self._group, self._durable = group, durable
        self._aside, self._processor_s = aside, processor_s
        self._finished: queue.SimpleQueue[Rebuilt] = queue.SimpleQueue()
        self._unsent: list[Message] = []
        self._committed_at_ms = 0
        self._wait_ms = 0.0

    def step(self, inputs: Sequence[Message], now_ms: int) -> None:
        finished = [self._finished.get() for _ in range(self._finished.qsize())]
        for output in self._core.step([*inputs, *finished], now_ms):
            if callable(output):
                self._start(output)
            else:
                self.say(output)

    def say(self, message: Message) -> None:
        """Adds to the next commit."""
        self._unsent.append(message)

    def restate(self) -> None:
        self._unsent += self._core.restate()

    def due(self, now_ms: int) -> bool:
        waited_ms = abs(now_ms - self._committed_at_ms)
        return waited_ms >= (self._wait_ms if self._unsent else COMMIT_EVERY_MS)

    def commit(self, offsets: Offsets, now_ms: int) -> None:
        """`offsets` follow the inputs of every step so far."""
        began_s = self._processor_s()
        snapshot = self._core.snapshot()
        records = self._snapshots.update(snapshot, offsets) if self._durable else []
        records += [chunk for each in self._unsent for chunk in self._addresser.chunks(each)]
        messages = [self._addresser.record(each) for each in self._unsent]
        with self._outbox.batch(offsets, self._group):
            for record in records:
                self._outbox.put(record)
            self._outbox.put_last(messages)  # A version that is read before its chunks is refused.
        for message in self._unsent:
            metrics.observe(message)
            if isinstance(message, ModelVersion):
                log.info(
                    "version %d is %s (%s)", message.version, message.status, message.change.kind
                )
        self._unsent, self._committed_at_ms = [], now_ms
        self._wait_ms = min(1000 * (self._processor_s() - began_s) / COMMIT_SHARE, LONGEST_WAIT_MS)

    def _start(self, job: Job) -> None:
        def work() -> None:
            try:
                self._finished.put(job())
            except Exception as error:
                log.exception("a rebuild failed")
                detail = f"A rebuild raised {type(error).__name__}. The updater's log says where."
                self._incidents.note("RebuildFailed", detail)

        self._aside(work)
