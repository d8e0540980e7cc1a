"""The features that profiles give, by name.

A name is written to be read, as rules and reasons show it. It also identifies the feature in stored
models, so a released name must keep its meaning.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Literal

import numpy as np

from regraft.arrays import Floats, Ints
from regraft.durations import DAY, HOUR
from regraft.profiles import outcomes as known
from regraft.profiles import payments as paid
from regraft.profiles.decay import MONTH, SPANS

CARD = "card"
"""The name of the card's entity, whatever its column is called."""
HOUR_OF_DAY, WEEKDAY = "hour of the day (UTC)", "day of the week (Monday is 1)"
CALENDAR = (HOUR_OF_DAY, WEEKDAY)
MONTHS_FRAUDS = "known frauds {here} in about a month"
KNOWN, AMOUNT = paid.MEASURES, -1
"""The place of the first measure of outcomes, and what stands for the payment's own amount."""
SUSPECT = "uncleared fraud {here}"
"""1 while the entity's latest payment with a known outcome is a fraud, and otherwise 0."""
NO_ENTITY, NO_PAYMENT, NO_FRAUD = (
    "no {entity}",
    "no earlier payment {here}",
    "no known fraud {here}",
)


@dataclass(frozen=True)
class Measure:
    """In its texts, `{here}` stands for words such as "on this card", and `{n}` for a quantity."""

    place: int
    """Among the payments' measures, followed by the outcomes' and the quotients."""
    name: str
    words: str
    unit: Literal["count", "ratio", "money", "minute", "day"] = "count"
    missing: str = NO_ENTITY
    shown: bool = False
    """Whether a reviewer always sees it, and not only as a reason."""

    @property
    def needs_amount(self) -> bool:
        return self.unit in ("ratio", "money")


def _of_payments() -> Iterator[Measure]:
    for span, length in enumerate(SPANS):
        within = f"{{here}} in about {length}"
        yield Measure(
            paid.COUNT + span, f"payments {within}", f"{{n}} payments {within}", shown=span < 2
        )
        if span < MONTH:
            yield Measure(paid.SPENT + span, f"spent {within}", f"{{n}} spent {within}", "money")
        if span > 0:
            words = f"{{n}} times the mean amount {within}"
            yield Measure(
                paid.OVER_MEAN + span, f"amount over the mean {within}", words, "ratio", NO_PAYMENT
            )
    deviations = "standard deviations above the usual amount {here}"
    yield Measure(paid.DEVIATIONS, deviations, "{n} " + deviations, "ratio", NO_PAYMENT)
    yield Measure(
        paid.MEAN, "usual amount {here}", "a usual amount of {n} {here}", "money", NO_PAYMENT, True
    )
    yield Measure(
        paid.LAST_AMOUNT,
        "amount of the last payment {here}",
        "a last payment of {n} {here}",
        "money",
        NO_PAYMENT,
    )
    yield Measure(
        paid.SINCE_LAST,
        "minutes since the last payment {here}",
        "last payment {here} {n} ago",
        "minute",
        NO_PAYMENT,
        True,
    )
    yield Measure(
        paid.SINCE_FIRST,
        "days since the first payment {here}",
        "{n} of history {here}",
        "day",
        shown=True,
    )


def _of_outcomes() -> Iterator[Measure]:
    for span, length in enumerate(SPANS):
        frauds, cleared = (
            f"{what} {{here}} in about {length}" for what in ("known frauds", "payments cleared")
        )
        if span > 0:
            yield Measure(known.FRAUDS + span, frauds, "{n} " + frauds)
        if span > 1:
            yield Measure(known.CLEARED + span, cleared, "{n} " + cleared)
    yield Measure(known.SUSPECT, SUSPECT, SUSPECT)
    yield Measure(
        known.SINCE_FRAUD,
        "days since the last known fraud {here}",
        "fraud confirmed {here} {n} ago",
        "day",
        NO_FRAUD,
        True,
    )
    yield Measure(
        known.SINCE_GENUINE,
        "days since the last cleared payment {here}",
        "a payment cleared {here} {n} ago",
        "day",
        "no cleared payment {here}",
        True,
    )
    yield Measure(
        known.FRAUD_AMOUNT,
        "amount of the last known fraud {here}",
        "a last known fraud of {n} {here}",
        "money",
        NO_FRAUD,
    )
    yield Measure(
        known.FRAUD_AGE,
        "mean age in days of the known frauds {here}",
        "known frauds {here} {n} old on average",
        "day",
        NO_FRAUD,
    )


def _quotients() -> Iterator[tuple[Measure, tuple[int, int, int]]]:
    """Trees cannot divide. Each comes with the places of its two terms, and a factor."""
    places = count(KNOWN + known.MEASURES)
    for what, over, span in (
        ("chargebacks", known.CHARGEBACKS, MONTH),
        ("known frauds", known.FRAUDS + MONTH, MONTH),
        ("known frauds", known.FRAUDS + MONTH - 1, MONTH - 1),
    ):
        name = f"{what} per 100 payments {{here}} in about {SPANS[span]}"
        yield Measure(next(places), name, "{n} " + name), (KNOWN + over, paid.COUNT + span, 100)
    for what, under, missing in (
        ("payment", paid.LAST_AMOUNT, NO_PAYMENT),
        ("known fraud", KNOWN + known.FRAUD_AMOUNT, NO_FRAUD),
    ):
        name, words = (
            f"{start} the last {what} {{here}}" for start in ("amount over", "{n} times")
        )
        yield Measure(next(places), name, words, "ratio", missing), (AMOUNT, under, 1)


MEASURES = (
    *_of_payments(),
    *(replace(each, place=KNOWN + each.place) for each in _of_outcomes()),
    *(measure for measure, _ in _quotients()),
)
QUOTIENTS = np.array([terms for _, terms in _quotients()])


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


def suspicion(entities: Sequence[Entity], features: Mapping[str, Floats]) -> Floats:
    """How much each payment's label would say about an entity with an uncleared fraud.

    It fades with the fraud's age. An entity's payments share it, so a busy one takes no more.
    """
    weights = []
    for entity in entities:
        suspect, frauds, payments = (
            features[entity.feature(name)]
            for name in (
                SUSPECT,
                MONTHS_FRAUDS,
                "payments {here} in about a day",
            )
        )
        weights.append(np.where(suspect > 0, np.minimum(frauds, 1) / payments, 0))
    return np.asarray(np.max(weights, axis=0))


def derivable(entities: Sequence[Entity]) -> set[str]:
    """The features that profiles of these entities give, with those of the time."""
    return {name for entity in entities for name in (*entity.places, *CALENDAR)}


def calendar(times_ms: Ints) -> dict[str, Floats]:
    days, within_ms = np.divmod(times_ms, DAY)
    # 1 January 1970 was a Thursday.
    return {HOUR_OF_DAY: (within_ms // HOUR).astype(float), WEEKDAY: (days + 3) % 7 + 1.0}
