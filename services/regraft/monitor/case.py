"""One suspected pattern of fraud: a particle filter over the boxes that hold its seed."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from regraft.arrays import Bools, Bytes, Floats, Ints
from regraft.estimation import boxes
from regraft.estimation.evidence import AUDIT, Evidence
from regraft.estimation.gain import Gain
from regraft.estimation.grid import TOP, Grid
from regraft.messages import CaseReport
from regraft.model.benefit import BenefitMatrix
from regraft.model.model import Model
from regraft.model.rules import Rule
from regraft.monitor.recent import RecentTraffic

FIRST_PARTICLES, MOST_PARTICLES = 128, 256
COPIES = 4
"""The particles kept for each box that is still plausible, so that a plain case is cheap."""
REGIONS = 48
"""The particles that a sampling plan carries, and the fewest that a case keeps."""
USUAL_AGE = 150
"""How many audit labels a pattern has usually gone unseen for, when its seed turns up."""
MAX_BELIEF = 0.9999
NARROW = 0.03
"""A share of traffic."""
FIRST_SWEEPS = 3
THINNED, LABELS_A_MOVE = 0.6, 60
"""Particles are redrawn when only this share still counts, or after so many labels near them."""


@dataclass
class Case:
    id: int
    grid: Grid
    seed_ms: int
    belief: float
    random_seed: int
    prior: Floats
    traffic: Bytes
    """(features, rows): the bins of recent traffic."""
    boxes: Ints
    rates: Ints
    starts_ms: Ints
    weights: Floats
    best: Ints
    """The box that is reported, which changes only for a clearly better one."""
    rate: float = 0.0
    share: float = 0.0
    extra_flagged: float = 0.0
    """These three are the best box's."""
    excess: float = 0.0
    """The share of all transactions that are fraud of this pattern, if it is real."""
    evidence: float = 0.0
    labels: int = 0
    frauds: int = 0
    trial_labels: int = 0
    moves: int = 0
    since_move: int = 0
    gain: Gain = field(default_factory=Gain)

    @classmethod
    def around(
        cls,
        case_id: int,
        seed: Evidence,
        belief: float,
        grid: Grid,
        recent: RecentTraffic,
        random_seed: int,
    ) -> Self:
        time_ms, traffic = int(seed.rows["time_ms"][0]), grid.bins(recent.values)
        unbounded = np.tile([boxes.OFF, 0, TOP], (FIRST_PARTICLES, boxes.SLOTS, 1))
        return cls(
            case_id,
            grid,
            time_ms,
            belief,
            random_seed,
            boxes.prior_around(grid.seed_bins, traffic, grid.matched),
            traffic,
            boxes=unbounded,
            rates=np.arange(FIRST_PARTICLES) % len(boxes.RATES),
            starts_ms=np.full(FIRST_PARTICLES, time_ms),
            weights=np.full(FIRST_PARTICLES, 1 / FIRST_PARTICLES),
            best=unbounded[0].copy(),
        )

    @property
    def mean_rate(self) -> float:
        return float(self.weights @ boxes.RATES[self.rates])

    @property
    def since_ms(self) -> int:
        return int(np.sort(self.starts_ms)[len(self.boxes) // 4])

    @property
    def rule(self) -> Rule:
        return self.grid.rule(self.best)

    def _inside(self, which: Ints, evidence: Evidence) -> Bools:
        return boxes.membership(which, self.grid.bins(evidence.matrix(self.grid.kinds)))

    def added_rate(self, evidence: Evidence) -> Floats:
        """The fraud that the case expects on top of the model's, if it is real."""
        chosen = self._spread(REGIONS)
        inside = self._inside(self.boxes[chosen], evidence)
        inside &= evidence.rows["time_ms"] >= self.starts_ms[chosen, None]
        return np.asarray(boxes.RATES[self.rates[chosen]] @ inside / REGIONS)

    def learn(self, fresh: Evidence, null: Floats, benefit: BenefitMatrix) -> None:
        """Is judged on the labels first, and fitted to them after."""
        inside = self._inside(np.concatenate([self.boxes, self.best[None]]), fresh)
        in_best = inside[-1] & (fresh.rows["time_ms"] > self.seed_ms)
        inside = inside[:-1] & (fresh.rows["time_ms"] >= self.starts_ms[:, None])
        if not inside.any():
            return
        if in_best.any():
            before = fresh.rows["tree_probability"]
            after = before + in_best * self.rate * (1 - before)
            old, new = (benefit.of_flagging(p, fresh.rows["amount"]) > 0 for p in (before, after))
            self.gain.add(fresh, old, new, benefit)
        fit = (log_ratios(fresh.labels, null, boxes.RATES[:, None])[self.rates] * inside).sum(
            axis=1
        )
        self.weights = self.weights * np.exp(fit - fit.max()) + 1e-300
        surprise = float(fit.max() + np.log(self.weights.sum()))
        self.weights /= self.weights.sum()
        self.evidence += surprise
        odds = self.belief / (1 - self.belief) * math.exp(min(surprise, 50))
        self.belief = min(odds / (1 + odds), MAX_BELIEF)
        self.trial_labels += int(np.count_nonzero(inside.any(axis=0)))
        self.since_move += int(np.count_nonzero(inside.sum(axis=0) > len(inside) / 10))
        vars(self).pop("regions", None)

    def take_over(self, other: "Case") -> None:
        """Carries on a confirmed case, so that its graft is refined and not withdrawn."""
        self.id, self.gain, self.trial_labels = other.id, other.gain, other.trial_labels
        self.belief, self.evidence = (
            max(self.belief, other.belief),
            max(self.evidence, other.evidence),
        )

    @property
    def needs_refit(self) -> bool:
        thinned = 1 / float(self.weights @ self.weights) < THINNED * len(self.boxes)
        return not self.moves or thinned or self.since_move >= LABELS_A_MOVE

    def refit(self, evidence: Evidence, null: Floats, recent: RecentTraffic, model: Model) -> None:
        """Redraws the particles given recent labels, and picks the best box."""
        times = evidence.rows["time_ms"]
        audits = np.cumsum((evidence.rows["lead"] == AUDIT) & (evidence.rows["chance"] < 1))
        last_start = max(int(np.searchsorted(times, self.seed_ms, "right")), 1)
        first = int(np.searchsorted(audits, audits[last_start - 1] - 3 * USUAL_AGE))
        evidence, null, times = evidence[first:], null[first:], times[first:]
        chosen = self._spread(self._particles_needed())
        self.boxes, self.rates = self.boxes[chosen], self.rates[chosen]
        starts = np.minimum(np.searchsorted(times, self.starts_ms[chosen]), last_start - first - 1)
        bins = self.grid.bins(evidence.matrix(self.grid.kinds))
        boxes.move(
            self.boxes,
            self.rates,
            starts,
            bins,
            log_ratios(evidence.labels, null, boxes.RATES[:, None]),
            audits[first:last_start] / USUAL_AGE,
            self.grid.seed_bins,
            self.prior,
            1 if self.moves else FIRST_SWEEPS,
            np.random.default_rng([self.random_seed, self.id, self.moves]),
        )
        if self.moves:
            self.traffic = self.grid.bins(recent.values)
        self.starts_ms, self.weights = times[starts], np.full(len(chosen), 1 / len(chosen))
        self._choose_best(bins[:, last_start - first - 1 :][:, -256:], recent, model)
        self.moves, self.since_move = self.moves + 1, 0
        own = boxes.membership(self.best[None], bins)[0] & (times >= self.since_ms)
        self.labels, self.frauds = int(own.sum()), int(evidence.labels[own].sum())
        vars(self).pop("regions", None)

    def _particles_needed(self) -> int:
        if not self.moves:
            return FIRST_PARTICLES
        distinct = len({box.tobytes() for box in self.boxes})
        return min(max(COPIES * distinct, REGIONS), MOST_PARTICLES)

    def _choose_best(self, labelled: Bytes, recent: RecentTraffic, model: Model) -> None:
        """Picks the box whose flags are expected to earn most."""
        # Labelled rows count a little too, since the sample may hold nothing like a young attack.
        sampled = self.traffic.shape[1]
        rows = np.concatenate([self.traffic, labelled, self.grid.seed_bins[:, None]], axis=1)
        weights = np.where(np.arange(rows.shape[1]) < sampled, 1, 0.05)
        candidates = np.concatenate([self.boxes, self.best[None]])
        inside = boxes.membership(candidates, rows)
        added = boxes.total_by_row(inside[:-1], self.weights * boxes.RATES[self.rates])
        self.excess = float(added @ weights / sampled)
        amounts = model.amounts(recent.values)
        # A box may be flagged for its large amounts alone, so a cheap row counts for little.
        usual = np.full(2, amounts.mean())
        if_genuine, if_fraud = model.benefit.of_flagging(np.array([0.0, 1.0]), usual)
        break_even = if_genuine / (if_genuine - if_fraud) if if_fraud > 0 > if_genuine else 1.0
        floor = min(break_even, float(np.quantile(added[added > 0], 0.995)) / 2)
        worth = boxes.total_by_box(inside, weights * (added - floor))
        worth[-1] += 0.02 * abs(worth[-1]) if self.moves else -np.inf
        # While a narrow box is plausible, a wide one would only be held for approval.
        narrow = boxes.total_by_box(inside, weights * (weights == 1)) < NARROW * sampled
        if self.weights @ narrow[:-1] > 0.1:
            worth[~narrow] = -np.inf
        best = int(worth.argmax())
        self.best, own = candidates[best].copy(), inside[best]
        self.rate = float(np.average(added[own], weights=weights[own]))
        self.share = float(own[:sampled].mean())
        before = recent.probability
        after = before + own[:sampled] * self.rate * (1 - before)
        old, new = (model.benefit.of_flagging(p, amounts) > 0 for p in (before, after))
        self.extra_flagged = recent.share_now(new & ~old)

    def _spread(self, count: int) -> Ints:
        """Particles in proportion to their weights."""
        marks = (np.arange(count) + 0.5) / count
        return np.minimum(np.searchsorted(np.cumsum(self.weights), marks), len(self.boxes) - 1)

    @cached_property
    def regions(self) -> tuple[list[Rule], Floats]:
        """Rules that stand for the particles, and the share of traffic in 0, 1, 2... of them."""
        chosen = self.boxes[self._spread(REGIONS)]
        met = boxes.membership(chosen, self.traffic).sum(axis=0, dtype=np.uint8)
        return [self.grid.rule(box) for box in chosen], np.bincount(
            met, minlength=REGIONS + 1
        ) / len(met)

    def report(self) -> CaseReport:
        return CaseReport(
            id=self.id,
            belief=self.belief,
            evidence=self.evidence,
            rule=self.rule,
            rate=self.rate,
            traffic_share=self.share,
            since_ms=self.since_ms,
            labels=self.labels,
            frauds=self.frauds,
            extra_flagged=self.extra_flagged,
            trial_labels=self.trial_labels,
            gain=self.gain.per_thousand(),
        )


def log_ratios(labels: Floats, null: Floats, added: Floats) -> Floats:
    """How much likelier each label is with that rate of fraud added."""
    return np.log(np.where(labels > 0, 1 + added * (1 - null) / null, 1 - added))
