"""Sums that fade with time. They add up in any order, so late events need no special care."""

import math

from regraft.arrays import compiled
from regraft.durations import DAY, WEEK

SPANS = ("an hour", "a day", "a week", "a month")
"""A weight falls by a factor of e in each span, so steady traffic sums to one span's worth."""
MONTH = len(SPANS) - 1
MONTH_MS = 4 * WEEK
EXPIRY_MS = 120 * DAY
"""An entity that is idle for longer is as new, and an outcome that is older is forgotten."""
NEVER = -(2**60)
"""The time of what has not happened."""


@compiled
def weights(age_ms: int) -> tuple[float, float, float, float]:
    """What is left after this long, for each of SPANS. One exponential gives all four."""
    if age_ms > EXPIRY_MS:
        return 0.0, 0.0, 0.0, 0.0
    month = math.exp(-max(age_ms, 0) / MONTH_MS)
    week = month**4
    day = week**7
    # Past a week the hour's weight would near the subnormal floats, which are slow.
    return day**24 if age_ms < WEEK else 0.0, day, week, month
