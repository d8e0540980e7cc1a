"""Keeps one message that makes a core fail from stopping it for ever."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from regraft.core import Core, Job, Rebuilt
from regraft.durations import DAY
from regraft.errors import RegraftError, Unavailable
from regraft.messages import Message
from regraft.streaming.cluster import TOPIC_OF
from regraft.streaming.incidents import Incidents, report_skip

Inputs = Sequence[Message | Rebuilt]
Skips = dict[str, list[int]]
"""For each way in which the core has failed, the wall times at which a message was skipped."""

MAX_SKIPS, SKIPS_COUNT_FOR_MS = 5, 30 * DAY
"""A fault that comes more often is the core's, and skipping would throw good messages away. Those
that succeed in between prove nothing: it may fail on frauds alone."""


class GuardedCore:
    """A step that raises may have left the core half changed. Cores are deterministic, so it is
    built again from its last snapshot and the steps since, and the inputs are tried by halves."""

    def __init__(
        self,
        make: Callable[[], Core],
        snapshot: Mapping[str, bytes],
        skips: Skips,
        incidents: Incidents,
    ) -> None:
        """It adds to `skips`. Store them with each snapshot, or a restart would skip afresh."""
        self._make, self._snapshot = make, snapshot
        self._skips, self._incidents = skips, incidents
        self._steps: list[tuple[Inputs, int]] = []
        self._core = self._rebuilt()

    def snapshot(self) -> Mapping[str, bytes]:
        self._snapshot, self._steps = self._core.snapshot(), []
        return self._snapshot

    def restate(self) -> list[Message]:
        return self._core.restate()

    def step(self, inputs: Inputs, now_ms: int) -> list[Message | Job]:
        try:
            return self._recorded_step(inputs, now_ms)
        except Exception as error:
            if not inputs or isinstance(error, Unavailable):
                raise
            failure = error
        self._core = self._rebuilt()
        self.snapshot()
        # If this raises too, no input is to blame.
        outputs = self._recorded_step([], now_ms)
        if half := len(inputs) // 2:
            return outputs + self.step(inputs[:half], now_ms) + self.step(inputs[half:], now_ms)
        self._skip(type(inputs[0]), failure, now_ms)
        return outputs

    def _recorded_step(self, inputs: Inputs, now_ms: int) -> list[Message | Job]:
        outputs = self._core.step(inputs, now_ms)
        self._steps.append((inputs, now_ms))
        return outputs

    def _skip(self, kind: type, failure: Exception, now_ms: int) -> None:
        # The exception's own text could quote a transaction.
        where = traceback.extract_tb(failure.__traceback__)[-1]
        fault = f"{type(failure).__name__} at {Path(where.filename).name}:{where.lineno}"
        earlier = [at for at in self._skips.get(fault, []) if now_ms - at < SKIPS_COUNT_FOR_MS]
        if len(earlier) >= MAX_SKIPS:
            raise RegraftError(
                f"{len(earlier) + 1} messages, the last a {kind.__name__}, have raised {fault}. "
                "That is a fault in Regraft: please report it. The part stops rather than skip more"
            ) from None
        self._skips[fault] = [*earlier, now_ms]
        what = f"a {kind.__name__} that raised {fault}"
        report_skip(self._incidents, TOPIC_OF.get(kind, "jobs"), what)

    def _rebuilt(self) -> Core:
        core = self._make()
        if self._snapshot:
            core.restore(self._snapshot)
        for inputs, now_ms in self._steps:
            core.step(inputs, now_ms)
        return core
