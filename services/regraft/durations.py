"""Time in milliseconds: the wall clock, and lengths as people write them."""

import re
import time
from datetime import UTC, datetime

SECOND, MINUTE, HOUR, DAY, WEEK = 1000, 60_000, 3_600_000, 86_400_000, 604_800_000
_UNITS = {"w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}


def wall_ms() -> int:
    return time.time_ns() // 1_000_000


def parse_duration(text: str) -> int:
    """Raises ValueError unless the text is a number and a unit, such as `300s`, `1h` or `7d`."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)", text.strip().lower())
    if not found:
        raise ValueError(f"{text!r} is not a length of time such as 300s, 15m, 1h or 7d")
    return round(float(found[1]) * _UNITS[found[2]])


def format_duration(ms: float) -> str:
    """In the largest unit up to days, to one decimal place: `45s`, `1.5h`."""
    unit = next((unit for unit, size in _UNITS.items() if ms >= size and unit != "w"), "ms")
    return f"{round(ms / _UNITS[unit], 1):g}{unit}"


def format_age(at_ms: int, now_ms: int) -> str:
    return format_duration(max(SECOND, round(now_ms - at_ms, -3)))


def paid_ms(since_ms: int | None, now_ms: int) -> int:
    """The time for which a budget is earned: a day at most, lest an outage be paid for."""
    return min(max(now_ms - (since_ms or now_ms), 0), DAY)


def utc(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000, UTC).strftime("%Y-%m-%d %H:%M:%SZ")
