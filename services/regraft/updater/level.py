"""Replaces the class distribution at the root: one factor on the odds of every leaf.

Fraud often rises or falls everywhere at once. Kalman filters follow that from every label, long
before any one leaf has enough of them. They differ in how fast they let the level move. Each
predicts a label before learning from it, and the best is used only while those predictions clearly
beat the model's, and its decisions do no worse.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from regraft.estimation.evidence import Evidence
from regraft.estimation.gain import Gain, as_labelled
from regraft.model.benefit import BenefitMatrix
from regraft.model.model import Decisions
from regraft.model.tree import scale_odds

SPEEDS = (0.0003, 0.0), (0.002, 1.5), (0.012, 3.0)
"""Each filter's drift and handicap."""
MOST_VARIANCE, MOST_OFFSET = 0.5, 4.0
MEMORY = 0.995
LIKELIER = 5.0
"""The log of 150 to 1. Tested after every label, a trial's 20 to 1 would be met by chance."""
STEP = 0.3
"""The log of the factor must move this far to be worth a version."""


@dataclass
class Filter:
    drift: float
    """The variance that the offset gains with each label."""
    handicap: float
    """How much better it must predict than the slowest: a fast one follows luck too."""
    offset: float = 0.0
    """The log of the factor."""
    log_ratio: float = 0.0
    """How much better it has predicted recent labels than the model has."""
    variance: float = 0.1

    def learn(self, label: float, plain: float, repeat: bool, noise: float) -> None:
        odds = plain / (1 - plain) * math.exp(self.offset)
        own = odds / (1 + odds)
        seen, seen_plain = as_labelled(own, noise), as_labelled(plain, noise)
        ratio = seen / seen_plain if label else (1 - seen) / (1 - seen_plain)
        # That one card's frauds come together is no sign that the level moves.
        self.log_ratio = MEMORY * self.log_ratio + math.log(min(ratio, 1) if repeat else ratio)
        slope, spread = (1 - 2 * noise) * own * (1 - own), seen * (1 - seen)
        self.variance = 1 / (1 / min(self.variance + self.drift, MOST_VARIANCE) + slope**2 / spread)
        self.offset += self.variance * slope * (label - seen) / spread
        self.offset = min(max(self.offset, -MOST_OFFSET), MOST_OFFSET)


@dataclass
class Level:
    filters: list[Filter] = field(default_factory=lambda: [Filter(*speed) for speed in SPEEDS])
    labels: int = 0
    gain: Gain = field(default_factory=Gain)

    @classmethod
    def at(cls, factor: float) -> "Level":
        """Starts from a factor that a person put live."""
        log_ratio = 0 if factor == 1 else LIKELIER
        return cls([Filter(*speed, math.log(factor), log_ratio) for speed in SPEEDS])

    def for_a_new_tree(self) -> "Level":
        """Forgets where the level was, and remembers whether it has been moving."""
        return Level([Filter(f.drift, f.handicap, 0.0, f.log_ratio) for f in self.filters])

    @property
    def _best(self) -> Filter:
        return max(self.filters, key=lambda each: each.log_ratio - each.handicap)

    def learn(self, fresh: Evidence, bare: Decisions, benefit: BenefitMatrix, noise: float) -> None:
        scaled = scale_odds(bare.probability, math.exp(self._best.offset))
        self.gain.fade(MEMORY ** len(fresh))
        self.gain.add(
            fresh, bare.flagged, benefit.of_flagging(scaled, bare.amounts) > 0, benefit, noise
        )
        self.labels += len(fresh)
        columns = fresh.labels, np.clip(bare.probability, 1e-4, 1 - 1e-4), fresh.rows["repeat"]
        for label, plain, repeat in zip(*(column.tolist() for column in columns), strict=True):
            for each in self.filters:
                each.learn(label, plain, repeat, noise)

    def factor(self, live: float) -> float:
        """The factor that the live model should have, given the one that it has."""
        fit, z = (LIKELIER, 0.5 * bool(self.gain.labels)) if live == 1 else (0.0, -0.25)
        if (best := self._best).log_ratio < fit or self.gain.z < z:
            return 1.0
        return live if abs(best.offset - math.log(live)) < STEP else math.exp(best.offset)
