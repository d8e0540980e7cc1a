"""Decides where the label budget goes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import entr

from regraft.arrays import Floats, Ints
from regraft.estimation.parameters import BUDGET, PATTERNS
from regraft.messages import Lead, SuspiciousLeaf
from regraft.model.rules import Rule
from regraft.model.tree import Tree
from regraft.monitor.pattern import Pattern
from regraft.monitor.recent import ROWS

LEAVES, RULES = -2, -3
"""The ids of the strata that follow up no pattern. One that does has the pattern's id."""


@dataclass
class TokenBucket:
    """The part of the budget that the audit has not spent."""

    labels: float = 0.0
    income: float = 0.0
    transactions: float = 0.0
    """Of late: their ratio is the budget as a share of traffic, however it was set."""

    def book(self, income: float, transactions: int, bought: int) -> None:
        self.labels = min(self.labels + income, 2 * BUDGET.savings + income) - bought
        kept = 2 ** (-transactions / ROWS)
        self.income = kept * self.income + income
        self.transactions = kept * self.transactions + transactions

    @property
    def share(self) -> float:
        return self.income / max(self.transactions, 1)

    @property
    def audit_share(self) -> float:
        saved = BUDGET.savings / 2, BUDGET.savings
        return float(np.interp(self.labels, saved, (BUDGET.least_audit, 1)))


class Planner:
    """Shares out the savings for one plan. Each stratum may take half of what is left."""

    def __init__(self, bucket: TokenBucket, unanswered: Ints) -> None:
        self.strata: list[Lead] = []
        self._share, self._left, self._unanswered = bucket.share, bucket.labels, unanswered

    def follow(self, patterns: Sequence[Pattern]) -> None:
        """Buys the labels that say most about each pattern's edges."""
        urgency = {p.id: min(1, p.posterior * p.excess / PATTERNS.prior_rate) for p in patterns}
        pace = self._share * BUDGET.follow_up_pace / max(sum(urgency.values()), 1)
        for pattern in sorted(patterns, key=lambda each: -each.posterior * each.excess):
            regions, met = pattern.regions
            worth = _information(np.linspace(0, pattern.posterior, len(met)), pattern.mean_rate)
            # Once the pattern is plain, only the rows on its edge are worth a label.
            worth[worth < worth.max() / 2] = 0
            chances = _best_first(worth, met, pace * urgency[pattern.id])
            waiting = int(np.count_nonzero(self._unanswered == pattern.id))
            self._add(Lead(pattern.id, BUDGET.round - waiting, chances, regions, []))

    def watch(self, rule: Rule, traffic_share: float) -> None:
        """Keeps labels coming from a rule's region, where no review does."""
        self._add(Lead(RULES, BUDGET.round, self._evenly(traffic_share), [rule], []))

    def probe(self, suspicious: Sequence[SuspiciousLeaf], tree: Tree) -> None:
        """It leaves a round of labels for a pattern that may open meanwhile."""
        leaves = [leaf.leaf for leaf in suspicious]
        traffic = sum(tree.seen[tree.place[leaf]] for leaf in leaves) / tree.seen[0]
        self._left -= 2 * BUDGET.round
        self._add(Lead(LEAVES, BUDGET.round, self._evenly(traffic), [], leaves))

    def _evenly(self, traffic_share: float) -> list[float]:
        wanted = self._share * BUDGET.watch_share
        return [0, min(1, wanted / max(traffic_share, PATTERNS.prior_rate))]

    def _add(self, stratum: Lead) -> None:
        labels = min(self._left / 2, stratum.labels)
        if labels > 0 and max(stratum.chances) > 0:
            self._left -= labels
            self.strata.append(replace(stratum, labels=float(labels)))


def _information(inside: Floats, rate: float) -> Floats:
    """What a label says about a pattern, for a row that is in it with this probability."""

    def entropy(p: Floats | float) -> Floats:
        return np.asarray(entr(p) + entr(1 - p))

    return entropy(inside * rate) - inside * entropy(rate)


def _best_first(worth: Floats, traffic: Floats, pace: float) -> list[float]:
    """The chance at each score that spends `pace` labels a transaction on the worthiest rows."""
    order = np.argsort(-worth, kind="stable")
    spent_before = np.cumsum(traffic[order]) - traffic[order]
    chances = np.zeros(len(worth))
    chances[order] = np.clip((pace - spent_before) / np.maximum(traffic[order], 1 / ROWS**2), 0, 1)
    return list(map(float, chances * (worth > 0)))
