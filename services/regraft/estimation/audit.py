"""How much the random audit favours each transaction."""

import numpy as np

from regraft.arrays import Bools, Floats, compiled
from regraft.estimation.parameters import TINY
from regraft.estimation.reference import Reference, ordered
from regraft.messages import SamplingPlan
from regraft.model.model import Decisions

EVEN, MONEY, ODDNESS = 0.15, 0.35, 0.5
"""The audit's shares. An even share bounds every weight. Money makes the loss estimate
precise. New fraud is seldom average in every way, so odd transactions find it soonest."""
COMMON = 0.03
"""Where fraud is this common, labels do more good as training rows, and half of the share of odd
transactions goes to those that the model is unsure of."""
RARE = 0.1
"""A tail, a category or a gap that holds less than this share of traffic is unusual."""


def usual_ranges(matrix: Floats) -> Floats:
    """(2, features): the lowest and the highest value of each that is not unusual."""
    ranges = np.repeat([[-np.inf], [np.inf]], matrix.shape[1], axis=1)
    for place, values in enumerate(ordered(matrix)):
        if len(values):
            tail = int(RARE * len(values))
            ranges[:, place] = values[tail], values[-1 - tail]
    return ranges


class AuditWeights:
    def __init__(self, reference: Reference) -> None:
        self._benefit = reference.model.benefit
        self._is_number = np.array([kind == "number" for kind in reference.model.kinds.values()])
        self._ranges = usual_ranges(reference.matrix)
        self._gap_is_odd = np.isnan(reference.matrix).mean(axis=0) < RARE
        usual = self._terms(reference.matrix, reference.decisions, self._ranges)
        oddness = ODDNESS / (1 + (reference.decisions.probability.mean() / COMMON) ** 2)
        shares = (MONEY, ODDNESS - oddness, oddness)
        self._scales = [s / (term.mean() + TINY) for s, term in zip(shares, usual, strict=True)]

    def of(self, matrix: Floats, decisions: Decisions, plan: SamplingPlan) -> Floats:
        """Weights that average about 1 on usual traffic."""
        ranges = self._ranges
        if len(plan.usual_low) == len(self._is_number):
            # Known categories are coded commonest first, so the history's range picks rare ones.
            ranges = np.where(self._is_number, [plan.usual_low, plan.usual_high], ranges)
        weights = np.full(len(matrix), EVEN)
        for scale, term in zip(self._scales, self._terms(matrix, decisions, ranges), strict=True):
            weights += scale * term
        # One absurd amount must not take the whole audit of its batch.
        return weights.clip(max=100)

    def _terms(self, matrix: Floats, decisions: Decisions, ranges: Floats) -> tuple[Floats, ...]:
        p = decisions.probability
        stake = np.abs(self._benefit.stake(np.zeros(len(p), bool), decisions.amounts))
        odd = _oddness(matrix.T, ranges[0], ranges[1], self._gap_is_odd)
        cubed = odd * odd * odd
        return stake, p * (1 - p), np.sqrt(np.sqrt(stake)) * cubed * cubed


@compiled
def _oddness(by_feature: Floats, low: Floats, high: Floats, gap_is_odd: Bools) -> Floats:
    """How many of each row's values are unusual."""
    odd = np.zeros(by_feature.shape[1])
    for place in range(len(low)):
        values, below, above, gap = by_feature[place], low[place], high[place], gap_is_odd[place]
        for row in range(len(values)):
            value = values[row]
            odd[row] += (value < below) | (value > above) | (gap & (value != value))
    return odd
