"""The features that profiles give, by name.

A name is written to be read, as rules and reasons show it. It also identifies the feature in stored
models, so a released name must keep its meaning.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regraft.arrays import Floats, Ints
from regraft.durations import DAY, HOUR
from regraft.profiles import outcomes, payments
from regraft.profiles.decay import SPANS

CARD = "card"
"""The name of the card's entity, whatever its column is called."""
HOUR_OF_DAY, WEEKDAY = "hour of the day (UTC)", "day of the week (Monday is 1)"
CALENDAR = (HOUR_OF_DAY, WEEKDAY)
CHARGEBACK_RATE = payments.MEASURES + outcomes.CHARGEBACKS


@dataclass(frozen=True)
class Measure:
    place: int
    """Among the payments' measures, followed by the outcomes'."""
    name: str
    """`{here}` stands for words such as "on this card"."""
    needs_amount: bool = False


def _measures() -> Iterator[Measure]:
    known = payments.MEASURES
    for span, words in enumerate(SPANS):
        yield Measure(payments.COUNT + span, f"payments {{here}} in about {words}")
        if span < 3:
            yield Measure(payments.SPENT + span, f"spent {{here}} in about {words}", True)
        if span > 0:
            over = f"amount over the mean {{here}} in about {words}"
            yield Measure(payments.OVER_MEAN + span, over, True)
            yield Measure(known + outcomes.FRAUDS + span, f"known frauds {{here}} in about {words}")
        if span > 1:
            cleared = f"payments cleared {{here}} in about {words}"
            yield Measure(known + outcomes.CLEARED + span, cleared)
    yield Measure(payments.MEAN, "usual amount {here}", True)
    yield Measure(payments.DEVIATIONS, "standard deviations above the usual amount {here}", True)
    yield Measure(payments.LAST_AMOUNT, "amount of the last payment {here}", True)
    yield Measure(payments.SINCE_LAST, "minutes since the last payment {here}")
    yield Measure(payments.SINCE_FIRST, "days since the first payment {here}")
    yield Measure(known + outcomes.SUSPECT, SUSPECT)
    yield Measure(known + outcomes.SINCE_FRAUD, SINCE_FRAUD)
    yield Measure(known + outcomes.SINCE_GENUINE, "days since the last cleared payment {here}")
    yield Measure(known + outcomes.FRAUD_AMOUNT, "amount of the last known fraud {here}", True)
    yield Measure(known + outcomes.FRAUD_AGE, "mean age in days of the known frauds {here}")
    yield Measure(CHARGEBACK_RATE, "chargebacks per 100 payments {here}")


SUSPECT = "uncleared fraud {here}"
SINCE_FRAUD = "days since the last known fraud {here}"
MEASURES = tuple(_measures())


@dataclass(frozen=True)
class Entity:
    """A kind of thing that has profiles, such as the card or the merchant."""

    name: str
    """CARD for the card, and for any other its column."""
    column: str
    """The column that named it in training."""

    @cached_property
    def here(self) -> str:
        places = ("merchant", "terminal", "store", "shop", "address")
        return f"{'at' if any(p in self.name.lower() for p in places) else 'on'} this {self.name}"

    def feature(self, name: str) -> str:
        return name.format(here=self.here)

    @cached_property
    def places(self) -> dict[str, int]:
        """The place of each of its features among the measures."""
        return {self.feature(measure.name): measure.place for measure in MEASURES}

    def features(self, with_amount: bool) -> list[str]:
        return [self.feature(m.name) for m in MEASURES if with_amount or not m.needs_amount]


def derivable(entities: Sequence[Entity]) -> set[str]:
    """The features that profiles of these entities give, with those of the time."""
    return {name for entity in entities for name in (*entity.places, *CALENDAR)}


def calendar(times_ms: Ints) -> dict[str, Floats]:
    days, within_ms = np.divmod(times_ms, DAY)
    # 1 January 1970 was a Thursday.
    return {HOUR_OF_DAY: (within_ms // HOUR).astype(float), WEEKDAY: (days + 3) % 7 + 1.0}
