"""All the profiles that one scorer, or one replay of a file, keeps."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from regraft.arrays import Floats, Ints, Records, Singles, compiled
from regraft.durations import DAY
from regraft.profiles.decay import NEVER
from regraft.profiles.measures import AMOUNT, QUOTIENTS, Entity, calendar
from regraft.profiles.outcomes import NO_OUTCOMES, OutcomeTable
from regraft.profiles.payments import CENT, Payments, ProfileTable
from regraft.profiles.warm import Warm

LIMIT = 20_000_000
"""The most entities of one kind."""
OUTCOMES_LIMIT = 4_000_000
"""The most outcomes that are remembered for one kind of entity."""
EARLIEST_MS, LATEST_MS = -(2**48), 2**48
"""Some 9,000 years either way, so that no difference of two times overflows."""


@dataclass(frozen=True, eq=False)
class Observed:
    columns: dict[str, Floats]
    """Every feature of each entity, and the hour and the weekday."""
    changes: dict[str, Payments]
    """What was counted, for each entity's name."""


class Profiles:
    """Tables go by their entities' names, so they outlive any one model."""

    def __init__(self, limit: int = LIMIT) -> None:
        self._tables: dict[str, ProfileTable] = defaultdict(lambda: ProfileTable(limit))
        self._outcomes: dict[str, OutcomeTable] = defaultdict(
            lambda: OutcomeTable(min(limit, OUTCOMES_LIMIT))
        )
        self._undo: list[tuple[str, Records]] | None = None
        self._latest_ms = NEVER

    def table(self, name: str) -> ProfileTable:
        return self._tables[name]

    def outcomes(self, name: str) -> OutcomeTable:
        return self._outcomes[name]

    def warm(self, warm: Warm) -> None:
        """What is known already stays as it is, so this is safe to repeat."""
        for name, rows in warm.payments.items():
            self._tables[name].restore(rows, overwrite=False)
        for name, outcomes in warm.outcomes.items():
            # Training only imagined when they would come. Any live word on them is later.
            known = outcomes.copy()
            known["known_at_ms"] = np.minimum(known["known_at_ms"], warm.until_ms)
            self._outcomes[name].learn(known)

    def observe(
        self,
        entities: Sequence[Entity],
        hashes: Mapping[str, Ints],
        times_ms: Ints,
        amounts: Floats,
        now_ms: int,
        outcomes: Mapping[str, Records] | None = None,
    ) -> Observed:
        """Gives each payment's features and counts it, in turn.

        An entity that `hashes` lacks is missing. `now_ms` serves only to tell wild dates.
        `outcomes` are replayed among the payments, as `OutcomeTable.recall` says.
        """
        times_ms, self._latest_ms = _plausible(times_ms, now_ms, self._latest_ms)
        observed = Observed(calendar(times_ms), {})
        for entity in entities:
            name = entity.name
            keys = hashes[name] if name in hashes else np.zeros(len(times_ms), np.int64)
            observed.changes[name] = payments = Payments(keys, times_ms, amounts)
            paid, before = self._tables[name].observe(payments)
            if self._undo is not None:
                self._undo.append((name, before))
            due = outcomes.get(name, NO_OUTCOMES) if outcomes else NO_OUTCOMES
            known = self._outcomes[name].recall(keys, times_ms, due)
            measures = _joined(paid.T, known.T, amounts, QUOTIENTS)
            observed.columns.update({f: measures[place] for f, place in entity.places.items()})
        return observed

    def begin(self) -> None:
        """What is observed from now on can be rolled back. Add no other payments meanwhile."""
        self._undo = []

    def rollback(self) -> None:
        for name, rows in reversed(self._undo or ()):
            self._tables[name].restore(rows)
        self.commit()

    def commit(self) -> None:
        self._undo = None


@compiled
def _plausible(times_ms: Ints, now_ms: int, latest_ms: int) -> tuple[Ints, int]:
    """A payment dated in the future counts as made with the one before it.

    A simulation that runs ahead of the wall clock gets there by steps, and a day allows for a time
    in the wrong zone.
    """
    counted = np.empty(len(times_ms), np.int64)
    for at in range(len(times_ms)):
        time_ms = min(max(times_ms[at], EARLIEST_MS), LATEST_MS)
        if latest_ms != NEVER and time_ms > max(now_ms, latest_ms) + DAY:
            time_ms = latest_ms
        counted[at], latest_ms = time_ms, max(latest_ms, time_ms)
    return counted, latest_ms


@compiled
def _joined(paid: Singles, known: Singles, amounts: Floats, quotients: Ints) -> Floats:
    """(measures, payments), from the two tables' (payments, measures)."""
    rows, first = paid.shape
    measures = np.empty((first + known.shape[1] + len(quotients), rows))
    for start in range(0, rows, 256):  # A block that stays in the cache.
        end = min(start + 256, rows)
        for place in range(first):
            for at in range(start, end):
                measures[place, at] = paid[at, place]
        for place in range(known.shape[1]):
            for at in range(start, end):
                measures[first + place, at] = known[at, place]
    for place, (over, under, factor) in enumerate(quotients):
        for at in range(rows):
            above, below = (
                amounts[at] if over == AMOUNT else measures[over, at],
                measures[under, at],
            )
            quotient = factor * above / (CENT if below < CENT else below)  # NaN stays NaN.
            measures[first + known.shape[1] + place, at] = np.float32(quotient)
    return measures
