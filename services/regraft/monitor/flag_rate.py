"""Notices a jump or a fall in the share of transactions that are flagged.

A changed unit or spelling upstream moves it at once, long before any label could show the harm.
"""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from regraft.durations import WEEK
from regraft.estimation.parameters import GATE, LEAST_PROBABILITY
from regraft.messages import FlaggedShare, Totals
from regraft.model.features import decode
from regraft.model.model import Model

JUMP_FACTOR, JUMP_SHARE = 3, 0.03
"""A jump passes both. Nights multiply a small share, and never add much to it."""
JUMP_HORIZON = 1000
FALL_FACTOR, FALL_FLAGS = 5, GATE.few
"""A fall is judged over as many transactions as usually hold this many flags."""
HISTORY_WEIGHT = 300
"""The model's history counts as much as the live traffic that holds this many flags."""
ROOT_DEVIATION = math.sqrt(1 / 8)
"""The standard deviation of the square root of a decayed Poisson count, whatever its mean."""


@dataclass
class DecayedShare:
    flagged: float = 0.0
    transactions: float = 0.0

    @property
    def share(self) -> float:
        return self.flagged / self.transactions if self.transactions else 0.0

    def add(self, totals: Totals, age: float) -> None:
        """What was there before has grown older by `age`, in units of its mean life."""
        kept = math.exp(-age)
        self.flagged = kept * self.flagged + totals.flagged
        self.transactions = kept * self.transactions + totals.transactions


@dataclass
class FlagRate:
    usual: DecayedShare
    """Over about a week of event time, leaving out the times when it was unusual."""
    short: DecayedShare = field(default_factory=DecayedShare)
    long: DecayedShare = field(default_factory=DecayedShare)
    by_rules: float = 0.0
    """The share that live rules flag, which labels have justified."""
    usual_at_ms: int | None = None
    fallen: bool = False

    @classmethod
    def of(cls, model: Model) -> Self:
        history = model.history
        flagged = model.decide(decode(model.features, history.matrix)).flagged
        share = max(float(np.average(flagged, weights=history.weights)), LEAST_PROBABILITY)
        return cls(DecayedShare(HISTORY_WEIGHT, HISTORY_WEIGHT / share))

    def add(self, totals: Totals, time_ms: int) -> None:
        self.short.add(totals, totals.transactions / JUMP_HORIZON)
        usual_flags = totals.transactions * max(self.usual.share, LEAST_PROBABILITY)
        self.long.add(totals, usual_flags / FALL_FLAGS)
        # So few flags are noisy, so a fall begins and ends two deviations beyond its threshold.
        threshold = self.long.transactions * self.usual.share / FALL_FACTOR
        deviations = (math.sqrt(self.long.flagged) - math.sqrt(threshold)) / ROOT_DEVIATION
        enough = threshold * FALL_FACTOR > FALL_FLAGS / 2
        self.fallen = enough and deviations < (2 if self.fallen else -2)
        weeks = abs(time_ms - (self.usual_at_ms or time_ms)) / WEEK
        self.usual_at_ms = self.usual_at_ms or time_ms
        if not self.shift():
            if self.by_rules <= self.usual.share:
                # One step takes a week at most, so that a wild time or a long pause erases little.
                self.usual.add(totals, min(weeks, 1) if time_ms > self.usual_at_ms else 0)
            self.usual_at_ms = max(time_ms, self.usual_at_ms) if weeks < 1 else time_ms
        elif weeks >= 1:  # It has been reported for a week, and is now the way things are.
            now = self.short if self.short.share > self.usual.share else self.long
            self.usual, self.usual_at_ms = DecayedShare(now.flagged, now.transactions), time_ms
            self.fallen = False

    def shift(self) -> FlaggedShare | None:
        usual, short, long = self.usual.share, self.short, self.long
        jumped = short.share - self.by_rules > max(JUMP_FACTOR * usual, usual + JUMP_SHARE)
        if jumped and short.transactions > JUMP_HORIZON / 4:
            return FlaggedShare(short.share, usual)
        return FlaggedShare(long.share, usual) if self.fallen else None
