"""Opens a suspected pattern on each surprising fraud, and closes those that labels refute."""

from dataclasses import dataclass, field, replace

import numpy as np

from regraft.arrays import Floats
from regraft.chargebacks import leads
from regraft.estimation.boxes import OFF
from regraft.estimation.confirmed import explained, is_confirmed
from regraft.estimation.grid import Grid
from regraft.estimation.labelled import AUDIT, LabelledBatch, LabelStore
from regraft.estimation.leaf_test import TOLERANCE
from regraft.estimation.parameters import MOST_REMEMBERED, PATTERNS, TINY
from regraft.messages import CaseReport, ChargebackReport, ConfirmedPattern
from regraft.model.tree import scale_odds
from regraft.monitor.baseline import DriftBaseline
from regraft.monitor.pattern import MOST_POSTERIOR, Pattern, log_ratios
from regraft.monitor.plan import RULES
from regraft.settings import Settings

SAFE = 0.02
"""Noise is measured on audited transactions with a probability below this."""


@dataclass
class Patterns:
    open: list[Pattern] = field(default_factory=list)
    """Those that explain most come first."""
    confirmed: dict[int, ConfirmedPattern] = field(default_factory=dict)
    """By id, open or ended."""
    opened: int = 0
    unexplained: float = 0.0
    audited: float = 0.0
    """The audit's frauds that nothing accounts for, such as wrong answers, and its labels."""
    followed_at_ms: int = 0
    """When the latest concentration of chargebacks that has been taken up was found."""

    @property
    def noise(self) -> float:
        """The first two such frauds are more likely an attack's."""
        share = max(self.unexplained - 2, 0) / (self.audited + PATTERNS.half_life)
        return min(share, PATTERNS.most_noise)

    @property
    def least_posterior(self) -> float:
        """Wrong answers make every fraud say less. They must not keep all patterns from opening."""
        of_a_safe_fraud = PATTERNS.prior_rate / (self.noise + TINY)
        return min(PATTERNS.least_posterior, of_a_safe_fraud / 4)

    def goes_on(self, number: int) -> bool:
        """Whether that pattern has been confirmed, and has not ended."""
        return number in self.confirmed and self.confirmed[number].until_ms is None

    def follow(self, baseline: DriftBaseline) -> None:
        """A new version is live. Patterns outlive it if it has the same features."""
        kinds = list(baseline.model.kinds.items())
        self.open = [each for each in self.open if list(each.grid.kinds.items()) == kinds]
        for pattern in self.open:
            if pattern.id in self.confirmed:  # What it must add to the model has changed.
                pattern.since_move = PATTERNS.labels_between_moves

    def learn(
        self, fresh: LabelledBatch, unanswered: set[int], baseline: DriftBaseline, widest: float
    ) -> None:
        """`unanswered` are the strata that have requests outstanding, and `widest` is the share of
        traffic that a rule may flag with no approval."""
        for pattern in self.open:
            # Only labels that come back age a pattern, and not while its own are still to come.
            confirmed = pattern.id in self.confirmed
            if pattern.id not in unanswered and not (confirmed and RULES in unanswered):
                half_life = PATTERNS.memory if confirmed else PATTERNS.half_life
                pattern.posterior *= 2 ** (-int(fresh.bought.sum()) / half_life)
        usual = self._usual(fresh, baseline)
        self._track_noise(fresh, usual / _with_patterns(fresh, usual, self.open))
        # Every rule of a pattern holds its first fraud. If that one was no part of the attack, the
        # pattern can never be narrow, so a wide one must not keep others from opening.
        narrow = [each for each in self.open if each.extra_flagged <= widest or not each.leaks]
        expected = _with_patterns(fresh, usual, narrow)
        for pattern in self.open:
            pattern.learn(fresh, self._null(fresh, usual, pattern, baseline))
        self._open_around(fresh, expected, baseline)

    def suspect(self, unsolicited: LabelledBatch, baseline: DriftBaseline) -> None:
        """Such frauds were picked by their outcome, so they open patterns and never prove one."""
        expected = _with_patterns(unsolicited, self._usual(unsolicited, baseline), self.open)
        # Every missed fraud ends as a chargeback, so one says less than a fraud found by the audit.
        self._open_around(unsolicited, np.maximum(expected, SAFE), baseline)

    def refit(self, labels: LabelStore, baseline: DriftBaseline, settings: Settings) -> None:
        if not any(each.needs_move for each in self.open):
            return
        if not len(latest := labels.latest(PATTERNS.memory, PATTERNS.memory).without_same_card()):
            self.open = [each for each in self.open if each.moves]
            return
        usual, widest = self._usual(latest, baseline), settings.repairs.max_extra_flagged
        for pattern in self.open:
            if pattern.needs_move:
                null = self._null(latest, usual, pattern, baseline)
                pattern.move(latest, null, baseline, widest, settings.seed)
        # Fraud that is not concentrated is ordinary drift, for the level and the refits.
        least_rate = PATTERNS.least_lift * baseline.recent.probability.mean()
        diffuse = [p.id for p in self.open if p.mean_rate < least_rate or p.best[:, 0].max() == OFF]
        self.open = [each for each in self.open if each.id not in diffuse]
        self.confirmed = {n: each for n, each in self.confirmed.items() if n not in diffuse}
        if len(self.open) > 1:
            self._rank(latest, self._null(latest, usual, None, baseline))

    def follow_up(
        self, report: ChargebackReport, time_ms: int, baseline: DriftBaseline, settings: Settings
    ) -> None:
        """Opens a pattern on each new concentration of chargebacks, in case it goes on now."""
        kinds, since_ms = baseline.model.kinds, self.followed_at_ms
        for found in (each for each in report.concentrations if each.found_at_ms > since_ms):
            self.followed_at_ms = found.found_at_ms
            if found.example and found.rule.applies_to(kinds):
                grid = leads.grid_of(found.rule, found.example, kinds, baseline.recent.values)
                self.opened += 1
                pattern = Pattern.on(self.opened, grid, time_ms, leads.POSTERIOR, baseline)
                pattern.assume(found, baseline, settings.repairs.max_extra_flagged)
                self.open.append(pattern)

    def report(self, time_ms: int) -> list[CaseReport]:
        """Also brings the confirmed patterns up to date."""
        reports = [pattern.report() for pattern in self.open]
        going_on = {each.id for each in reports if each.belief >= 1 / 2}
        for number, each in self.confirmed.items():
            if each.until_ms is None and number not in going_on:
                self.confirmed[number] = replace(each, until_ms=time_ms)
        for found in filter(is_confirmed, reports):
            confirmed = ConfirmedPattern(found.rule, found.rate, found.since_ms, None)
            self.confirmed[found.id] = confirmed
        ended = [number for number, each in self.confirmed.items() if each.until_ms is not None]
        for number in ended[:-MOST_REMEMBERED]:
            del self.confirmed[number]
        return reports

    def _usual(self, batch: LabelledBatch, baseline: DriftBaseline) -> Floats:
        """The most fraud that labels would show with no attack."""
        usual = scale_odds(baseline.expects(batch)[0], TOLERANCE) + self.noise
        return np.clip(usual, 1 - MOST_POSTERIOR, MOST_POSTERIOR)

    def _null(
        self, batch: LabelledBatch, usual: Floats, pattern: Pattern | None, baseline: DriftBaseline
    ) -> Floats:
        """What labels would show without the pattern: ended ones and better ones still count."""
        ids = [other.id for other in self.open]
        worse = ids[ids.index(pattern.id) :] if pattern else ids
        known = [each for number, each in self.confirmed.items() if number not in worse]
        return usual + (1 - usual) * explained(known, batch, baseline.model.kinds)

    def _track_noise(self, fresh: LabelledBatch, of_no_pattern: Floats) -> None:
        audited = (fresh.rows["lead"] == AUDIT) & (fresh.rows["probability"] < SAFE)
        kept = 2 ** (-int(audited.sum()) / PATTERNS.memory)
        surplus = fresh.labels * of_no_pattern - fresh.rows["tree_probability"]
        self.unexplained = kept * self.unexplained + float(surplus[audited].sum())
        self.audited = kept * self.audited + float(audited.sum())

    def _open_around(self, batch: LabelledBatch, expected: Floats, baseline: DriftBaseline) -> None:
        """Around the two most surprising frauds, if there is room beside likelier patterns."""
        self.open = [each for each in self.open if each.posterior >= self.least_posterior]
        if not batch.labels.any():
            return
        rising = baseline.tests.rising(baseline.expects(batch)[1])
        prior = np.where(rising, PATTERNS.prior_rate_in_rising_leaf, PATTERNS.prior_rate)
        posteriors = batch.labels * prior / (prior + expected)
        for row in np.argsort(-posteriors, kind="stable")[:2].tolist():
            full = len(self.open) >= PATTERNS.most_open
            weakest = min(self.open, key=lambda each: each.posterior) if full else None
            if posteriors[row] > (weakest.posterior if weakest else 2 * self.least_posterior):
                self.opened, seed = self.opened + 1, batch[row : row + 1]
                grid = Grid.around(seed, baseline.model.kinds, baseline.recent.values)
                time_ms, posterior = int(seed.rows["time_ms"][0]), float(posteriors[row])
                pattern = Pattern.on(self.opened, grid, time_ms, posterior, baseline)
                # It may be a better account of a confirmed pattern, and so have begun as early.
                for other in self.open:
                    if other.id in self.confirmed and other.added_rate(seed)[0] > other.rate / 2:
                        pattern.seed_ms = min(pattern.seed_ms, other.seed_ms)
                self.open = [*(each for each in self.open if each is not weakest), pattern]

    def _rank(self, batch: LabelledBatch, null: Floats) -> None:
        """Several seeds often fall in one attack. A pattern is closed when better ones leave it
        less than half of what it explains alone."""
        added = {each.id: each.added_rate(batch) for each in self.open}
        alone = {n: log_ratios(batch.labels, null, rate).sum() for n, rate in added.items()}
        ranked, self.open = sorted(self.open, key=lambda each: -alone[each.id]), []
        for pattern in ranked:
            own = added[pattern.id]
            if self.open and log_ratios(batch.labels, null, own).sum() < alone[pattern.id] / 2:
                heir = max(self.open, key=lambda kept: added[kept.id] @ own)
                if pattern.id in self.confirmed and heir.id not in self.confirmed:
                    added[pattern.id] = added[heir.id]
                    heir.take_over(pattern)
                else:
                    self.confirmed.pop(pattern.id, None)
                continue
            self.open.append(pattern)
            firm = pattern.frauds >= PATTERNS.firm
            if firm or pattern.posterior >= PATTERNS.confirming_posterior:
                null = null + (1 - null) * own


def _with_patterns(batch: LabelledBatch, usual: Floats, patterns: list[Pattern]) -> Floats:
    """Adds what these patterns expected of each fraud."""
    expected = usual.copy()
    if (frauds := np.flatnonzero(batch.labels)).size:
        for pattern in patterns:
            expected[frauds] += pattern.posterior * pattern.added_rate(batch[frauds])
    return expected
