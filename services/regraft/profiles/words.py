"""Derived features in words, for rules, reasons and the console. Any other feature gives None."""

import math
import re
from functools import lru_cache

from regraft.profiles.measures import HOUR_OF_DAY, MEASURES, SUSPECT, WEEKDAY, Measure

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MINUTES = {"day": 1440, "hour": 60, "minute": 1, "second": 1 / 60}
_PATTERNS = [
    (re.compile("((?:on|at) this .+)".join(map(re.escape, each.name.split("{here}")))), each)
    for each in MEASURES
]


def of_value(feature: str, value: float) -> str | None:
    """Such as "14 payments on this card in about an hour"."""
    if feature == HOUR_OF_DAY and 0 <= value < 24:
        return f"paid between {value:02.0f}:00 and {value + 1:02.0f}:00 UTC"
    if feature == WEEKDAY and 1 <= value <= 7:
        return f"paid on a {WEEKDAYS[int(value) - 1]}"
    if not (found := measure_of(feature)):
        return None
    measure, here = found
    if not math.isfinite(value):
        return measure.missing.format(here=here, entity=here.split(" ", 2)[-1])
    if measure.name == SUSPECT:
        return f"{'' if value else 'no '}{feature}"
    words = measure.words.format(here=here, n=_quantity(measure, value))
    return re.sub(r"^(1 (?:known )?\w+)s\b", r"\1", words)


def of_range(feature: str, above: float, at_most: float, or_missing: bool) -> str | None:
    """Such as "fraud confirmed at this merchant at most 2 days ago".

    None for sums of money too: a console that masks the amount hides what follows their names.
    """
    if not (found := measure_of(feature)) or found[0].needs_amount:
        return None
    measure, here = found
    missing = of_value(feature, math.nan)
    if above == math.inf:
        return missing
    if above == -math.inf and at_most == math.inf:
        return None
    if measure.name == SUSPECT:
        if (above < 0 <= at_most) == (above < 1 <= at_most):
            return None
        words = of_value(feature, above < 1 <= at_most)
    else:
        low, high = (_quantity(measure, each, exact=True) for each in (above, at_most))
        bounds = f"between {low} and {high}"
        if at_most == math.inf or above == -math.inf:
            bounds = f"more than {low}" if at_most == math.inf else f"at most {high}"
        words = measure.words.format(here=here, n=bounds)
    return f"{words} (or {missing})" if or_missing else words


@lru_cache(maxsize=4096)
def measure_of(feature: str) -> tuple[Measure, str] | None:
    """With the words for its entity, such as "on this card"."""
    matches = ((measure, pattern.fullmatch(feature)) for pattern, measure in _PATTERNS)
    return next(((measure, found[1]) for measure, found in matches if found), None)


def _quantity(measure: Measure, value: float, exact: bool = False) -> str:
    if measure.unit == "money":
        return f"{value:,.2f}"
    if measure.unit not in _MINUTES or not math.isfinite(value):
        return _figure(value, exact)
    minutes = value * _MINUTES[measure.unit]
    unit = next((unit for unit, size in _MINUTES.items() if minutes >= size), "second")
    figure = _figure(minutes / _MINUTES[unit], exact)
    return f"{figure} {unit}{'' if figure == '1' else 's'}"


def _figure(value: float, exact: bool) -> str:
    """A bound has three figures, and a value two."""
    figures = 3 if exact else 2
    return (
        f"{value:,.0f}" if abs(value) >= 10 ** (figures - 1) else f"{round(value, 4):.{figures}g}"
    )
