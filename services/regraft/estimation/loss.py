"""The loss in a span of time, from the model's probabilities and a weighted sample of labels.

After Fan, Huang, Wang and Yu, "Active Mining of Data Streams" (SDM 2004). See docs/estimates.md.
"""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaincinv

from regraft.arrays import Floats, Records
from regraft.estimation.labelled import AUDIT
from regraft.estimation.parameters import TINY
from regraft.messages import Estimate, Totals, WindowReport
from regraft.model.benefit import BenefitMatrix

Z, LOWER_TAIL = 1.96, 0.025


@dataclass(frozen=True)
class Parameters:
    """The estimate's tuned numbers."""

    pooled_audits: int = 100  # Fewer cannot bound missed fraud to a few percent of what passed.
    attack_share: float = 0.001  # Of what passed, in the prior. More overstates calm windows.
    upper_quantile: float = 0.91  # An exact Poisson bound holds more often than it says.


PARAMETERS = Parameters()


class Stratum(NamedTuple):
    """Sums over one stratum's sample. A value is a stake, or 1 when counting, and its weight is
    the value over its inclusion probability. A residual is weight * (label - probability)."""

    requests: float
    labels: float
    labelled_value: float
    fraud_value: float
    requested_weight: float
    requested_weight_squared: float
    fraud_weight: float
    fraud_weight_squared: float
    expected_weight: float
    residual_squared: float
    population_correction: float

    @property
    def response_rate(self) -> float:
        """Requests are answered in a random order, so this scales each inclusion probability."""
        return self.labels / max(self.requests, self.labels) if self.labels > 0 else 1.0

    def around(self, value: float, unlabelled: float) -> Estimate:
        """A dense sample's normal interval, plus Laplace's allowance for a fraud that it missed."""
        rate = self.response_rate
        variance = max(self.residual_squared / rate**2 - self.population_correction / rate, 0)
        margin = Z * math.hypot(math.sqrt(variance), max(unlabelled, 0) / (self.labels + 2))
        return Estimate(value, value - margin, value + margin)

    def corrected(self, expected: float) -> float:
        return expected + (self.fraud_weight - self.expected_weight) / self.response_rate

    def rare_fraud(self, expected: float, most: float) -> Estimate:
        """Takes the weighted frauds for a Poisson count. The value is a posterior mean, under even
        odds of a spike at `expected` and an exponential slab. The interval needs no prior."""
        if self.labels < 1 or self.requested_weight <= 0:
            return Estimate(expected, 0, most)
        usual = self.requested_weight_squared / self.requested_weight
        unit = (self.fraud_weight_squared + usual**2) / (self.fraud_weight + usual)
        count, worth = max(self.fraud_weight / unit, TINY), unit / self.response_rate
        spike, slab = expected / worth + TINY, (expected + PARAMETERS.attack_share * most) / worth
        log_odds = math.lgamma(count + 1) + spike - math.log(slab)
        log_odds -= (count + 1) * math.log1p(1 / slab) + count * math.log(spike)
        mean = spike + float(expit(log_odds)) * ((count + 1) * slab / (slab + 1) - spike)
        ends = gammaincinv((count, count + 1), (LOWER_TAIL, PARAMETERS.upper_quantile)).tolist()
        return Estimate(worth * mean, worth * min(ends[0], mean), worth * max(ends[1], mean))


class _Measure(NamedTuple):
    """A tally in money or as a count: what passed, the fraud expected in it, and the sample."""

    passed: float
    expected: float
    variance: float
    audit: Stratum
    followed: Stratum
    flagged: Stratum

    @property
    def unlabelled(self) -> float:
        return max(self.passed - self.audit.labelled_value - self.followed.labelled_value, 0)

    def missed(self, pool: "_Measure") -> Estimate:
        """The fraud that labels show, plus this span's share of the pool's unlabelled fraud."""
        known, followed = self.audit.fraud_value + self.followed.fraud_value, pool.followed
        if not (self.unlabelled and pool.unlabelled):
            return Estimate(known, known, known)
        expected = max(pool.expected - followed.expected_weight / followed.response_rate, 0)
        rare = _times(pool.audit.rare_fraud(expected, pool.passed), pool.unlabelled / pool.passed)
        unseen = followed.fraud_weight / followed.response_rate - followed.fraud_value
        dense = followed.around(unseen, followed.requested_weight - followed.labelled_value)
        share, most = min(self.unlabelled / pool.unlabelled, 1), known + self.unlabelled
        own = _times(_sum(rare, _clip(dense, 0, math.inf)), share)
        # Frauds fall among the pool's windows as a compound Poisson process, and all that its
        # labels show beyond the model's expectation may be one short attack.
        luck = (1 - share) * own.high * self.variance / max(self.expected, TINY)
        burst = (1 - share) * share * max(followed.corrected(pool.audit.corrected(0)), 0) ** 2
        low, high = own.low - Z * math.sqrt(luck), own.high + Z * math.sqrt(luck + burst)
        return _clip(Estimate(known + own.value, known + low, known + high), known, most)


_TOTALS = [field.name for field in fields(Totals)]
_SAMPLE_SHAPE = (3, 2, len(Stratum._fields))  # A measure's strata, in money and as counts.
AUDIT_REQUESTS, TALLY_SIZE = len(_TOTALS), len(_TOTALS) + math.prod(_SAMPLE_SHAPE)


class Tally:
    """Reads and writes a span's sums in place. They add across spans, and labels can be undone."""

    def __init__(self, sums: Floats) -> None:
        self._totals = sums[: len(_TOTALS)]
        self._sample = sums[len(_TOTALS) : TALLY_SIZE].reshape(_SAMPLE_SHAPE)

    def add_traffic(self, totals: Totals) -> None:
        self._totals += [getattr(totals, name) for name in _TOTALS]

    def add_requests(self, rows: Records, benefit: BenefitMatrix) -> None:
        weight = _values(rows, benefit) / rows["chance"]
        self._add(rows, 1, requests=1, requested_weight=weight, requested_weight_squared=weight**2)

    def add_labels(self, rows: Records, sign: float, benefit: BenefitMatrix) -> None:
        value, fraud, chance = _values(rows, benefit), rows["label"], rows["chance"]
        weight, expected = value * fraud / chance, value * rows["probability"] / chance
        terms = {"labelled_value": value, "fraud_value": value * fraud, "expected_weight": expected}
        terms |= {"fraud_weight": weight, "fraud_weight_squared": weight**2}
        terms["residual_squared"] = squared = (weight - expected) ** 2
        self._add(rows, sign, labels=1, population_correction=squared * chance, **terms)

    def _add(self, rows: Records, sign: float, **terms: Floats | float) -> None:
        table = np.zeros((len(Stratum._fields), 2, len(rows)))
        for name, term in terms.items():
            table[Stratum._fields.index(name)] = term
        strata = np.where(rows["flagged"], 2, rows["lead"] != AUDIT)
        self._sample += sign * (table @ np.eye(3)[strata]).T
        # Undoing a label that was added elsewhere, or at other costs, must leave no debt.
        self._sample[:2], self._sample[2, 1] = self._sample[:2].clip(0), self._sample[2, 1].clip(0)

    def _read(self) -> tuple[Totals, _Measure, _Measure]:
        totals = Totals(*self._totals.tolist())
        money, count = (map(Stratum._make, each) for each in self._sample.swapaxes(0, 1).tolist())
        stakes = totals.passed_stake, totals.expected_missed_loss, totals.missed_loss_variance
        cases = totals.transactions - totals.flagged, totals.expected_missed, totals.expected_missed
        return totals, _Measure(*stakes, *money), _Measure(*cases, *count)

    def report(self, pool: "Tally", span_ms: range, closed: bool, shift: float) -> WindowReport:
        """`pool` is this tally plus any neighbours whose labels may stand for its own."""
        (totals, money, count), (_, pooled_money, pooled_count) = self._read(), pool._read()
        decided, flagged = round(totals.transactions), round(totals.flagged)
        missed_loss, missed = money.missed(pooled_money), count.missed(pooled_count)
        hits, unreviewed = totals.expected_caught, flagged - count.flagged.labels
        caught = _clip(count.flagged.around(count.flagged.corrected(hits), unreviewed), 0, flagged)
        reviewed = totals.certain_loss + money.flagged.corrected(totals.expected_caught_loss)
        at_stake = unreviewed * abs(totals.expected_caught_loss) / max(hits, TINY)
        false_alarms = Estimate(*(flagged - n for n in (caught.value, caught.high, caught.low)))
        recall_ends = _part(caught.low, missed.high, 0), _part(caught.high, missed.low, 1)
        return WindowReport(
            start_ms=span_ms.start,
            end_ms=span_ms.stop,
            closed=closed,
            transactions=decided,
            flagged=flagged,
            labels_requested=round(count.audit.requests + count.followed.requests),
            labels=round(count.audit.labels + count.followed.labels),
            reviews=round(count.flagged.labels),
            expected_loss=totals.certain_loss + money.expected + totals.expected_caught_loss,
            sampled_loss=reviewed + money.followed.corrected(money.audit.corrected(money.expected)),
            loss=_sum(missed_loss, money.flagged.around(reviewed, at_stake)),
            missed_fraud=missed_loss,
            precision=_share(caught, flagged),
            recall=Estimate(_part(caught.value, missed.value, 0), *recall_ends),
            error_rate=_share(_sum(missed, false_alarms), decided),
            leaf_shift=shift,
        )


def _values(rows: Records, benefit: BenefitMatrix) -> Floats:
    return np.array([benefit.stake(rows["flagged"], rows["amount"]), np.ones(len(rows))])


def _sum(one: Estimate, other: Estimate) -> Estimate:
    value = one.value + other.value
    below = math.hypot(one.value - one.low, other.value - other.low)
    above = math.hypot(one.high - one.value, other.high - other.value)
    return Estimate(value, value - below, value + above)


def _times(estimate: Estimate, factor: float) -> Estimate:
    return Estimate(factor * estimate.value, factor * estimate.low, factor * estimate.high)


def _clip(estimate: Estimate, low: float, high: float) -> Estimate:
    return Estimate(*[min(max(figure, low), high) for figure in vars(estimate).values()])


def _share(part: Estimate, whole: float) -> Estimate:
    return _clip(_times(part, 1 / whole), 0, 1) if whole else Estimate(0, 0, 1)


def _part(own: float, other: float, if_neither: float) -> float:
    return own / (own + other) if own + other > 0 else if_neither
