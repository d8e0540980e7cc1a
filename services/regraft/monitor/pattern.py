"""One suspected pattern of fraud: a particle filter over the boxes that hold its first fraud."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from regraft.arrays import Bools, Bytes, Floats, Ints
from regraft.chargebacks import leads
from regraft.estimation import boxes
from regraft.estimation.grid import TOP, Grid
from regraft.estimation.labelled import AUDIT, LabelledBatch
from regraft.estimation.leaf_test import TOLERANCE
from regraft.estimation.parameters import PATTERNS
from regraft.messages import CaseReport, Concentration
from regraft.model.model import Model
from regraft.model.rules import Rule
from regraft.monitor.baseline import DriftBaseline
from regraft.monitor.recent import in_rules

MOST_POSTERIOR = 0.9999
"""Lets a dozen genuine labels end a pattern, however long it has run."""
PLAUSIBLE = 0.1
"""What this share of the particles agree on is taken seriously."""
LABELLED_WEIGHT = 0.05
"""Of a labelled row beside the traffic sample, which may hold nothing like a young attack."""


@dataclass
class Pattern:
    """Each particle is a box, a rate of fraud in it, and the time at which that began."""

    id: int
    grid: Grid
    seed_ms: int
    """The event time of the fraud that opened it."""
    posterior: float
    """That it is real and still going on."""
    prior: Floats
    traffic: Bytes
    """(features, rows): the bins of recent traffic."""
    boxes: Ints
    rates: Ints
    starts_ms: Ints
    weights: Floats
    best: Ints
    """The box that is reported. The next three are its rate, its traffic and its further flags."""
    rate: float = 0.0
    share: float = 0.0
    extra_flagged: float = 0.0
    excess: float = 0.0
    """The share of all transactions that are fraud of this pattern, if it is real."""
    leaks: bool = True
    """Whether enough of its fraud to matter is outside every live rule."""
    unrepaired: bool = True
    """Whether that is so, or its live rule is clearly too wide or has the wrong rate."""
    log_bayes_factor: float = 0.0
    """How much better than the model it has predicted labels, each before it was fitted to it."""
    labels: int = 0
    frauds: int = 0
    trial_labels: int = 0
    moves: int = 0
    since_move: int = 0

    @classmethod
    def on(cls, id_: int, grid: Grid, time_ms: int, posterior: float, live: DriftBaseline) -> Self:
        """Knowing only that it holds the grid's seed, a fraud of that time."""
        count, traffic = PATTERNS.particles, grid.bins(live.recent.values)
        prior = boxes.prior_around(grid.seed_bins, traffic, grid.matched)
        unbounded = np.tile([boxes.OFF, 0, TOP], (count, boxes.SLOTS, 1))
        rates, starts = np.arange(count) % len(boxes.RATES), np.full(count, time_ms)
        particles = unbounded, rates, starts, np.full(count, 1 / count)
        return cls(id_, grid, time_ms, posterior, prior, traffic, *particles, unbounded[0].copy())

    @property
    def mean_rate(self) -> float:
        return float(self.weights @ boxes.RATES[self.rates])

    @property
    def since_ms(self) -> int:
        """Early rather than late, so that the first frauds are not blamed on the tree."""
        return int(np.sort(self.starts_ms)[len(self.boxes) // 4])

    def _inside(self, particles: Ints | slice, batch: LabelledBatch) -> Bools:
        bins = self.grid.bins(batch.matrix(self.grid.kinds))
        begun = batch.rows["time_ms"] >= self.starts_ms[particles, None]
        return np.asarray(boxes.membership(self.boxes[particles], bins) & begun)

    def added_rate(self, batch: LabelledBatch) -> Floats:
        """The fraud that the pattern expects on top of the model's, if it is real."""
        rates = boxes.RATES[self.rates[chosen := self._resampled(PATTERNS.plan_particles)]]
        return np.asarray(rates @ self._inside(chosen, batch) / len(chosen))

    def learn(self, fresh: LabelledBatch, null: Floats) -> None:
        """Is judged on the labels first, and fitted to them after."""
        if not (inside := self._inside(slice(None), fresh)).any():
            return
        by_rate = log_ratios(fresh.labels, null, boxes.RATES[:, None])
        fit = (by_rate[self.rates] * inside).sum(axis=1)
        self.weights = self.weights * np.exp(fit - fit.max()) + np.finfo(float).tiny
        surprise = float(fit.max() + np.log(self.weights.sum()))
        self.weights /= self.weights.sum()
        self.log_bayes_factor += surprise
        log_odds = math.log(self.posterior / (1 - self.posterior)) + surprise
        self.posterior = min(float(expit(log_odds)), MOST_POSTERIOR)
        self.trial_labels += int(np.count_nonzero(inside.any(axis=0)))
        self.since_move += int(np.count_nonzero(inside.mean(axis=0) > PLAUSIBLE))
        vars(self).pop("regions", None)

    def assume(self, found: Concentration, live: DriftBaseline, widest: float) -> None:
        """Starts every particle at a rule whose edges the grid has, until labels move them."""
        self.boxes[:], self.moves = leads.box_of(found.rule, self.grid), 1
        self.prior = leads.favouring(self.boxes[0], self.prior, self.grid)
        self._choose_best(self.grid.seed[None], live, widest)
        # Recent traffic is from before the chargebacks reached any profile.
        self.excess = max(self.excess, found.traffic_share * self.mean_rate)

    def take_over(self, other: "Pattern") -> None:
        """Carries on a confirmed pattern, so that its rule is refined and not doubled."""
        self.id, self.trial_labels = other.id, other.trial_labels
        self.unrepaired, self.leaks = other.unrepaired, other.leaks
        self.posterior = max(self.posterior, other.posterior)
        self.log_bayes_factor = max(self.log_bayes_factor, other.log_bayes_factor)

    @property
    def needs_move(self) -> bool:
        """When half of the particles no longer count, or enough labels have come near them."""
        thinned = 2 / float(self.weights @ self.weights) < len(self.boxes)
        return not self.moves or thinned or self.since_move >= PATTERNS.labels_between_moves

    def move(
        self, batch: LabelledBatch, null: Floats, live: DriftBaseline, widest: float, seed: int
    ) -> None:
        """Redraws the particles given recent labels, and picks the best box."""
        audited = (batch.rows["lead"] == AUDIT) & (batch.rows["chance"] < 1)
        ages = np.cumsum(audited) / PATTERNS.usual_age
        last_start = max(int(np.searchsorted(batch.rows["time_ms"], self.seed_ms, "right")), 1)
        first = int(np.searchsorted(ages, ages[last_start - 1] - 3))  # All but 5% of the prior.
        batch, ages = batch[first:], ages[first:last_start]
        times, values = batch.rows["time_ms"], batch.matrix(self.grid.kinds)
        # Once a pattern is plain, few boxes are left and a move can be cheap.
        distinct = len({box.tobytes() for box in self.boxes}) if self.moves else np.inf
        count = int(np.clip(4 * distinct, PATTERNS.plan_particles, PATTERNS.particles))
        chosen = self._resampled(count)
        self.boxes, self.rates = self.boxes[chosen], self.rates[chosen]
        starts = np.minimum(np.searchsorted(times, self.starts_ms[chosen]), len(ages) - 1)
        bins = self.grid.bins(values)
        labels = bins, log_ratios(batch.labels, null[first:], boxes.RATES[:, None]), ages
        prior, sweeps = (self.grid.seed_bins, self.prior), 1 if self.moves else boxes.SLOTS
        random = np.random.default_rng([seed, self.id, self.moves])
        boxes.move(self.boxes, self.rates, starts, *labels, *prior, sweeps, random)
        if self.moves:
            self.traffic = self.grid.bins(live.recent.values)
        self.starts_ms, self.weights = times[starts], np.full(count, 1 / count)
        since_seed = np.vstack([values[len(ages) - 1 :][-256:], self.grid.seed])
        self._choose_best(since_seed, live, widest)
        self.moves, self.since_move = self.moves + 1, 0
        own = boxes.membership(self.best[None], bins)[0] & (times >= self.since_ms)
        self.labels, self.frauds = int(own.sum()), int(batch.labels[own].sum())
        vars(self).pop("regions", None)

    def _choose_best(self, labelled: Floats, live: DriftBaseline, widest: float) -> None:
        """Picks the box whose flags are expected to earn most."""
        model, recent = live.model, live.recent
        sampled = len(recent.values)
        weights = np.repeat([1, LABELLED_WEIGHT], [sampled, len(labelled)])
        inside = boxes.membership(self.boxes, np.hstack([self.traffic, self.grid.bins(labelled)]))
        added = boxes.total_by_row(inside, self.weights * boxes.RATES[self.rates])
        self.excess = float(added @ weights / sampled)
        amounts = model.amounts(recent.values)
        if_genuine, if_fraud = model.benefit.of_flagging(np.arange(2.0), np.full(2, amounts.mean()))
        break_even = if_genuine / (if_genuine - if_fraud) if if_fraud > 0 > if_genuine else 1.0
        # A box may be flagged for its large amounts alone, so its densest half is always worth it.
        worth = weights * (added - min(break_even, added.max() / 2))
        by_box = boxes.total_by_box(inside, worth)
        # While a narrow box is plausible, a wide one would only be held for approval.
        narrow = boxes.total_by_box(inside, 1.0 * (weights == 1)) < widest * sampled
        if self.weights @ narrow > PLAUSIBLE:
            by_box[~narrow] = -np.inf
        self.best, own = self.boxes[by_box.argmax()].copy(), inside[by_box.argmax()]
        self.rate = float(np.average(added[own], weights=weights[own]))
        self.share, before = float(own[:sampled].mean()), recent.probability
        after = before + own[:sampled] * self.rate * (1 - before)
        flagged, was_flagged = (model.policy.flags(each, amounts) for each in (after, before))
        self.extra_flagged = recent.share_now(flagged & ~was_flagged)
        values = np.vstack([recent.values, labelled])
        self._compare_with_live_rules(own, worth, values, model, before.sum())

    def _compare_with_live_rules(
        self, own: Bools, worth: Floats, values: Floats, model: Model, usual_frauds: float
    ) -> None:
        holds = in_rules(values, model)
        mine = np.array([graft.id == -self.id for graft in model.grafts], bool)
        covered, refined = holds.any(axis=0), own | holds[~mine].any(axis=0)
        enough = max(min(PATTERNS.worth_a_version * worth[own].sum(), usual_frauds), 0)
        self.leaks = bool(worth[own & ~covered].sum() > enough)
        ratios = [graft.rate / self.rate for graft in model.grafts if graft.id == -self.id]
        mistaken = any(not 1 / TOLERANCE < ratio < TOLERANCE for ratio in ratios)
        self.unrepaired = mistaken or bool(worth[refined].sum() - worth[covered].sum() > enough)

    def _resampled(self, count: int) -> Ints:
        """Particles in proportion to their weights."""
        marks = (np.arange(count) + 1 / 2) / count
        return np.minimum(np.searchsorted(np.cumsum(self.weights), marks), len(self.boxes) - 1)

    @cached_property
    def regions(self) -> tuple[list[Rule], Floats]:
        """Rules that stand for the particles, and the share of traffic in 0, 1, 2... of them."""
        chosen = self.boxes[self._resampled(PATTERNS.plan_particles)]
        met = boxes.membership(chosen, self.traffic).sum(axis=0, dtype=np.uint8)
        shares = np.bincount(met, minlength=len(chosen) + 1) / len(met)
        return [self.grid.rule(box) for box in chosen], shares

    def report(self) -> CaseReport:
        return CaseReport(
            id=self.id,
            belief=self.posterior,
            evidence=self.log_bayes_factor,
            rule=self.grid.rule(self.best),
            rate=self.rate,
            traffic_share=self.share,
            since_ms=self.since_ms,
            labels=self.labels,
            frauds=self.frauds,
            extra_flagged=self.extra_flagged,
            trial_labels=self.trial_labels,
            unrepaired=self.unrepaired,
        )


def log_ratios(labels: Floats, null: Floats, added: Floats) -> Floats:
    """How much likelier each label is with that rate of fraud added."""
    return np.log(np.where(labels > 0, 1 + added * (1 - null) / null, 1 - added))
