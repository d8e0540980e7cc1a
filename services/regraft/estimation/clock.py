"""Event time, as far as the slowest partition has reached. No single timestamp can move it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median_low

from regraft.durations import DAY
from regraft.messages import DriftReport, Traffic, WindowReport

WILD = 30 * DAY
KEPT, TRUSTED = 5, 3
"""A partition's time is the median of its last five reports, once it has made three."""
CROWD = 10
"""The median time of this many transactions needs no confirming, unless it is wild."""


@dataclass
class Clock:
    times_ms: dict[int, list[int]] = field(default_factory=dict)
    heard_at_ms: dict[int, int] = field(default_factory=dict)
    now_ms: int | None = None
    fastest_ms: int = 0
    wall_ms: int = 0

    def advance(self, traffic: Sequence[Traffic], wall_ms: int, idle_timeout_ms: int) -> None:
        self.wall_ms = wall_ms
        for summary in traffic:
            if self._is_in_the_future(summary.time_ms, wall_ms):
                continue
            plausible = self.is_plausible(summary.time_ms, wall_ms)
            crowd = summary.totals.transactions >= CROWD * len(summary.partitions)
            votes = TRUSTED if crowd and plausible else 1
            if plausible:
                self.fastest_ms = max(self.fastest_ms, summary.time_ms)
            for partition, time_ms in partition_times(summary):
                times = self.times_ms.get(partition, []) + [time_ms] * votes
                self.times_ms[partition], self.heard_at_ms[partition] = times[-KEPT:], wall_ms
        reached = {p: median_low(ts) for p, ts in self.times_ms.items() if len(ts) >= TRUSTED}
        if reached:
            # A partition that fell silent at a wrong time must not bring that time back.
            idle_at = {p: self.heard_at_ms[p] + idle_timeout_ms for p in reached}
            last_ms = max(self.heard_at_ms[p] for p in reached)
            self.fastest_ms = max(t for p, t in reached.items() if last_ms < idle_at[p])
            active = [t for p, t in reached.items() if wall_ms < idle_at[p]]
            self.now_ms = min(active, default=self.fastest_ms)

    def booked(self, time_ms: int) -> int:
        """The time itself, or the present if the time cannot be right."""
        if self.now_ms is None or self.is_plausible(time_ms, self.wall_ms):
            return time_ms
        return self.now_ms

    def is_plausible(self, time_ms: int, wall_ms: int) -> bool:
        near = self.now_ms is None or self.now_ms - WILD < time_ms < self.fastest_ms + WILD
        return near and not self._is_in_the_future(time_ms, wall_ms)

    def _is_in_the_future(self, time_ms: int, wall_ms: int) -> bool:
        """No number of transactions makes such a time right. A simulation that runs ahead of the
        wall clock gets there by steps, and a day allows for a time in the wrong zone."""
        return self.now_ms is not None and time_ms > max(wall_ms, self.fastest_ms) + DAY


@dataclass
class EventTimeMeter:
    """How much event time has passed, on average over the partitions, for a budget by the day."""

    recent_ms: dict[int, list[int]] = field(default_factory=dict)
    reached_ms: dict[int, int] = field(default_factory=dict)

    def advance(self, times_ms: Iterable[tuple[int, int]]) -> float:
        """Takes partitions and times in order. A gap counts a day at most, a wild time nothing."""
        passed_ms = 0
        for partition, time_ms in times_ms:
            self.recent_ms[partition] = [*self.recent_ms.get(partition, []), time_ms][-KEPT:]
            now_ms = median_low(self.recent_ms[partition])
            step_ms = now_ms - self.reached_ms.setdefault(partition, now_ms)
            if not -DAY < step_ms <= 0:
                self.reached_ms[partition] = now_ms
            passed_ms += min(max(step_ms, 0), DAY)
        return passed_ms / max(len(self.reached_ms), 1)


def partition_times(*traffic: Traffic) -> Iterator[tuple[int, int]]:
    for summary in traffic:
        yield from zip(summary.partitions, summary.partition_times_ms, strict=True)


def up_to_now(windows: Iterable[WindowReport], drift: DriftReport | None) -> list[WindowReport]:
    """Oldest first, and without any that wrong times opened before the clock came back."""
    now_ms = drift.time_ms if drift and drift.time_ms else math.inf
    return sorted((each for each in windows if each.start_ms <= now_ms), key=lambda w: w.start_ms)
