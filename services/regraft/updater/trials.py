"""The gate for changes to the tree or the base: a frozen candidate against the live model."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from regraft.estimation.evidence import Evidence
from regraft.estimation.gain import Gain, as_labelled
from regraft.messages import Change
from regraft.model.columns import Columns
from regraft.model.model import Decisions, Model
from regraft.updater.level import Level

Outcome = Literal["won", "lost"]
LIKELIER = 3.0
"""The log of 20 to 1."""


@dataclass(frozen=True)
class Bar:
    """What a candidate must show, in standard errors of gain."""

    early: float
    fewest: int
    """It may win or lose early, from this many labels on which the two disagree."""
    final: float
    most: int
    """It is judged for good on this many."""
    if_likelier: float
    """It needs only this, once it has predicted `most` labels or more 20 times better."""


LEAF_BAR = Bar(early=1.65, fewest=5, final=1.0, most=80, if_likelier=1.0)
REBUILD_BAR = Bar(early=2.0, fewest=10, final=1.65, most=60, if_likelier=0.0)
"""Rebuilds are tried again and again with no sign of need, so a low bar would be met by luck."""
WATCH_BAR = Bar(early=2.0, fewest=10, final=2.0, most=2000, if_likelier=math.inf)
"""For the model that a repair displaced to come back."""


@dataclass
class Trial:
    candidate: Model
    change: Change
    bar: Bar
    length: int
    """It is judged for good after this many bought labels, wherever they fell."""
    level: Level | None = None
    """A refitted candidate follows its own level, and any other shares the live one. So neither
    side wins for having a fresher level."""
    gain: Gain = field(default_factory=Gain)
    log_ratio: float = 0.0
    """How much better the candidate predicted all the labels."""
    labels: int = 0
    bought: int = 0

    def judge(
        self, fresh: Evidence, columns: Columns, live: Decisions, noise: float
    ) -> Outcome | None:
        """`live` is what the live model, grafts aside, makes of the rows. None while it goes on."""
        own = self.candidate.decide(columns)
        self._follow_level(fresh, columns, own, noise)
        self.gain.add(fresh, live.flagged, own.flagged, self.candidate.benefit, noise)
        fit_live, fit_own = (
            np.abs(1 - fresh.labels - as_labelled(side.probability, noise)) + 1e-4
            for side in (live, own)
        )
        self.log_ratio += float(np.log(fit_own / fit_live).sum())
        self.labels += len(fresh)
        self.bought += int(fresh.bought.sum())
        gain, bar = self.gain, self.bar
        if gain.labels >= bar.most or self.bought >= self.length:
            return "won" if gain.z > bar.final else "lost"
        if gain.labels >= bar.fewest and abs(gain.z) >= bar.early:
            return "won" if gain.z > 0 else "lost"
        # A better probability is worth having, though it may have changed few decisions so far.
        likelier = self.log_ratio >= LIKELIER and self.labels >= bar.most
        return (
            "won"
            if likelier and (gain.z if gain.labels else bar.final) >= bar.if_likelier
            else None
        )

    def share_level(self, live: float) -> None:
        if self.level is None and self.candidate.level != live:
            self.candidate = replace(self.candidate, level=live)

    def _follow_level(
        self, fresh: Evidence, columns: Columns, own: Decisions, noise: float
    ) -> None:
        if self.level:
            model = self.candidate
            bare = own if model.level == 1 else model.bare.decide(columns)
            self.level.learn(fresh, bare, model.benefit, noise)
            if (factor := self.level.factor(model.level)) != model.level:
                self.candidate = replace(model, level=factor)

    def judged_change(self) -> Change:
        trial = f"It beat the live model on {self.labels} later labels."
        return replace(
            self.change,
            evidence=f"{self.change.evidence} {trial}",
            labels=self.labels,
            gain=self.gain.per_thousand(),
        )
