"""What chargebacks say about a window's loss, before and after all of them have come."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import gammaincinv

from regraft.arrays import Floats, Ints, Records
from regraft.messages import Estimate, WindowChargebacks, WindowReport

TAILS = (0.025, 0.975)
FEWEST_DELAYS = 20
"""Fewer say too little of how long chargebacks take."""
ROUNDING = 1e-9
"""The same amounts add up differently in another order."""
_THROUGH = (np.arange(16) + 0.5) / 16


class Development:
    """How long chargebacks take and how large they are, by those of matured transactions."""

    def __init__(self, matured: Records) -> None:
        self._delays_ms = np.sort(matured["dated_ms"] - matured["time_ms"])
        self._usual_lump = _lump(_by_card(matured), 0)
        sizes = np.unique(matured["card"], return_counts=True)[1]
        self._cards = len(matured) ** 2 / max(float(sizes @ sizes), 1)
        """The effective number of delays, as one card's chargebacks come together."""

    def returned(self, ages_ms: Ints) -> Floats:
        """The share that has come back at each age. It allows for one that is later than any."""
        come = self._delays_ms.searchsorted(ages_ms, "right") / max(len(self._delays_ms), 1)
        return come * self._cards / (self._cards + 1) * (self._cards >= FEWEST_DELAYS)

    def returned_of(self, age_ms: int, length_ms: int) -> float:
        """Likewise for a window, whose youngest transaction has this age."""
        return float(self.returned(age_ms + (length_ms * _THROUGH).astype(np.int64)).mean())

    def project(self, own: Records, age_ms: int) -> Estimate | None:
        """A window's missed fraud, given its chargebacks and the age of its youngest transaction.

        Only those that came within that age are scaled up, as every transaction has had that long:
        an attack on the window's last day is then as likely to show as one on its first. What is
        still to come is a negative binomial number of lumps, a lump being one card's fraud.
        """
        if not ((share := float(self.returned(np.array(age_ms)))) and self._usual_lump > 0):
            return None
        lumps = _by_card(own[own["dated_ms"] - own["time_ms"] <= age_ms])
        come, lump, odds = float(lumps.sum()), _lump(lumps, self._usual_lump), (1 - share) / share
        counts = np.array([max(come / lump, 1e-9), come / lump + 1])
        # The second term is for the share itself, which was measured on so many cards.
        scales = (1 + counts / (self._cards * share)) / share
        low, high = (lump * scales * gammaincinv(counts * odds / scales, TAILS)).tolist()
        # A gamma has no mass at zero, where a small count has much.
        value, low = come * (1 + odds), max(low - lump / 2, 0)
        return Estimate(value, min(come + low, value), max(come + high, value))


def restated(window: WindowReport, back: WindowChargebacks | None) -> WindowReport:
    """The window with its loss and missed fraud estimated from labels and chargebacks together."""
    if back is None or (back.start_ms, back.end_ms) != (window.start_ms, window.end_ms):
        return window
    missed, known = window.missed_fraud, back.charged_back
    if back.returned:
        both, to_come = _combined(missed, back.projected or missed), 1 - back.returned
        value = known + to_come * both.value
        # If it may well be that nothing more comes, no weight on labels may rule that out.
        low = both.low if (back.projected or missed).low > known else known
        missed = Estimate(value, min(low, value), max(both.high, known + to_come * both.high))
    missed = Estimate(*(max(figure, known) for figure in vars(missed).values()))
    # The rest of the loss is that of flagged transactions, of which chargebacks say nothing.
    was, loss = window.missed_fraud, window.loss
    value = loss.value - was.value + missed.value
    below = _margin(loss.value - loss.low, was.value - was.low, missed.value - missed.low)
    above = _margin(loss.high - loss.value, was.high - was.value, missed.high - missed.value)
    slack = ROUNDING * abs(value)
    loss = Estimate(value, value - below - slack, value + above + slack)
    return replace(window, loss=loss, missed_fraud=missed)


def matured_loss(window: WindowReport, back: WindowChargebacks | None) -> float | None:
    """None too if `back` is from before a change in the windows' length."""
    return back.matured_loss if back and back.end_ms == window.end_ms else None


def _combined(one: Estimate, other: Estimate) -> Estimate:
    """Each is weighed by the inverse of its variance. The margins are averaged too, and not added
    in squares, because an estimate that is low by luck is also narrow, and so weighs too much."""
    variances = [(each.high - each.low) ** 2 for each in (one, other)]
    weight = variances[1] / sum(variances) if any(variances) else 0.0
    pairs = zip(vars(one).values(), vars(other).values(), strict=True)
    return Estimate(*(weight * own + (1 - weight) * theirs for own, theirs in pairs))


def _margin(whole: float, old_part: float, new_part: float) -> float:
    return math.sqrt(max(whole**2 - old_part**2, 0) + new_part**2)


def _by_card(entries: Records) -> Floats:
    cards = np.unique(entries["card"], return_inverse=True)[1]
    return np.asarray(np.bincount(cards, entries["stake"]), float)


def _lump(lumps: Floats, usual: float) -> float:
    """The size of the lump that a unit of money is in, on average, with `usual` as one more."""
    total = float(lumps.sum()) + usual
    return (float(lumps @ lumps) + usual**2) / total if total > 0 else 0.0
