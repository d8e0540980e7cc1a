"""The one gate: a candidate against its rival, on labels that neither was fitted to.

Each label scores the difference in log loss between the two. A gambler stakes a share of their
wealth on each score, at fair odds. If the candidate is no better, wealth cannot be expected to
grow, so by Ville's inequality it ever reaches 1 / p with a chance of at most p, however often it
is read (Waudby-Smith and Ramdas, 2024). A little fresh wealth joins at each label, so that a late
change is seen too: see `GateParameters.horizon`. A second gambler bets the other way.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from regraft.arrays import Bools, Floats, compiled
from regraft.estimation.labelled import LabelledBatch
from regraft.estimation.loss import Z
from regraft.estimation.parameters import GATE
from regraft.messages import Estimate
from regraft.model.policy import Policy

STAKES = 0.9 / 2.5 ** np.arange(3)
"""Wealth is split evenly between these. A bold stake proves a large gain, a timid one a small."""


def as_labelled(probability: Floats, noise: float) -> Floats:
    """The chance of being labelled fraud, when `noise` of all answers are wrong."""
    return noise + (1 - 2 * noise) * probability


@dataclass
class Trial:
    """The evidence so far. Only labels on which the two differ count."""

    labels: int = 0
    frauds: int = 0
    nats: float = 0.0
    """The candidate's advantage in log loss."""
    wealth_for: list[float] = field(default_factory=lambda: [1.0] * len(STAKES))
    wealth_against: list[float] = field(default_factory=lambda: [1.0] * len(STAKES))
    gain: float = 0.0
    """The benefit that its decisions would have added, over all the traffic meanwhile."""
    gain_variance: float = 0.0
    transactions: int = 0

    @property
    def shows_better(self) -> bool:
        return sum(self.wealth_for) * GATE.error_rate >= len(STAKES)

    @property
    def shows_worse(self) -> bool:
        return sum(self.wealth_against) * GATE.error_rate >= len(STAKES)

    def of_the_rival(self) -> "Trial":
        """The same proof, from the other side. What the rival would gain is yet to be seen."""
        return Trial(self.labels, self.frauds, -self.nats, list(self.wealth_against))

    def add(
        self, batch: LabelledBatch, rival: Floats, own: Floats, policy: Policy, noise: float
    ) -> None:
        """Given each side's probability of fraud."""
        if not (differ := own != rival).any():
            return
        rows, rival, own = batch.rows.compress(differ), rival[differ], own[differ]
        labels, amounts = np.ascontiguousarray(rows["label"]), np.ascontiguousarray(rows["amount"])
        with np.errstate(divide="ignore"):
            fits = np.log(np.abs(1 - labels - as_labelled(np.array([rival, own]), noise)))
        nats = np.clip(fits[1] - fits[0], -GATE.most_nats, GATE.most_nats)
        self.labels, self.frauds = self.labels + len(rows), self.frauds + int(labels.sum())
        self.nats += float(nats.sum())
        scores, repeated = nats / GATE.most_nats, rows["same_card"] & (labels == 1)
        for wealth, side in ((self.wealth_for, 1), (self.wealth_against, -1)):
            wealth[:] = _bet(np.array(wealth), side * scores, repeated, GATE.horizon).tolist()
        weights = (policy.flags(own, amounts) * 1.0 - policy.flags(rival, amounts)) / rows["chance"]
        if weights.any():
            real, if_fraud, if_genuine = (
                policy.benefit.of_flagging(label, amounts)
                for label in ((labels - noise) / (1 - 2 * noise), 1 + 0 * labels, 0 * labels)
            )
            self.gain += float(weights @ real)
            # The second is the variance at break-even: a few labels that agree must not look sure.
            self.gain_variance += float(weights**2 @ (real**2 + np.abs(if_fraud * if_genuine))) / 2

    def gain_per_thousand(self) -> Estimate | None:
        """None until the two have decided a labelled transaction differently."""
        scale, margin = 1000 / max(self.transactions, 1), Z * math.sqrt(self.gain_variance)
        return Estimate(*(scale * (self.gain + s * margin) for s in (0, -1, 1))) if margin else None


@compiled
def _bet(wealth: Floats, scores: Floats, repeated: Bools, horizon: int) -> Floats:
    """Scores are from -1 to 1. One card's further frauds can lose a bet, and never win one."""
    for row, score in enumerate(scores):
        growth = 1 + STAKES * (min(score, 0.0) if repeated[row] else score)
        wealth = np.minimum((wealth + 1 / horizon) * growth, horizon)  # Old proof gives way to new.
    return wealth
