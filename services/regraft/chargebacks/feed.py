"""Judges for which dates the feed is whole, so that silence is never read as "no fraud".

Each period's count of chargebacks is set against the usual by Page's CUSUM test (1954). Counts are
taken to be geometric, not Poisson, because weekends and stolen cards make them swing. The test is
run afresh on all periods each time, so sending the missing chargebacks mends a gap.
"""

from dataclasses import dataclass, field

import numpy as np

from regraft.arrays import Floats, Ints
from regraft.chargebacks.parameters import FEED


@dataclass(frozen=True)
class Trust:
    """In periods, by the dates of chargebacks."""

    until: int = 0
    """From this one on, too few have come so far to tell."""
    gaps: list[tuple[int, int]] = field(default_factory=list)
    """The first and the end of each earlier run that was far short."""
    short: bool = False
    """Whether the run from `until` on is far short too."""

    def covers(self, first: int, end: int) -> bool:
        return end <= self.until and not any(a < end and first < b for a, b in self.gaps)

    def without(self, periods: int) -> "Trust":
        """Numbered afresh, when so many of the first periods are forgotten."""
        gaps = [(max(a - periods, 0), b - periods) for a, b in self.gaps if b > periods]
        return Trust(max(self.until - periods, 0), gaps, self.short)


def judge(counts: Ints, expected: Floats) -> Trust:
    """Only a later chargeback shows that a period is over, so trust ends at the last one's."""
    thin = FEED.thin * expected
    evidence = counts * np.log(FEED.thin) + (counts + 1) * (np.log1p(expected) - np.log1p(thin))
    gaps, first, total, peak, peak_end = [], 0, 0.0, 0.0, 0
    for end, nats in enumerate(evidence.tolist(), 1):
        total += nats
        if total > peak:
            peak, peak_end = total, end
        if peak >= FEED.threshold and total <= peak - FEED.threshold:
            gaps.append((first, peak_end))
        elif total > 0:
            continue
        first, total, peak = end, 0.0, 0.0
    last = int(np.flatnonzero(counts).max(initial=0))
    return Trust(min(first, last), gaps, peak >= FEED.threshold)


def usual_counts(
    counts: Ints, passed: Floats, by_model: Floats, delays: range, before: Trust
) -> Floats:
    """The chargebacks to expect in each period, if they take `delays` periods to come.

    `passed` and `by_model` are each period's transactions that passed and the frauds expected among
    them. The lesser of the feed's own rate and the model's is used, so that neither the end of an
    attack nor a gloomy model looks like a failing feed.
    """
    spread = np.bincount(delays) / len(delays)
    due, due_by_model = (np.convolve(each, spread)[: len(counts)] for each in (passed, by_model))
    begun = np.flatnonzero(due[: np.flatnonzero(counts).max(initial=-1) + 1]).tolist()
    trusted = [period for period in begun if before.covers(period, period + 1)]
    if not (known := trusted if len(trusted) >= FEED.periods_to_learn else begun):
        return due_by_model
    return np.asarray(
        np.minimum(due_by_model, due * counts[known].mean() / passed[passed > 0].mean())
    )
