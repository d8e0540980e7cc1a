"""Decides where the label budget goes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import entr

from regraft.arrays import Floats, Ints
from regraft.messages import Lead, SuspiciousLeaf
from regraft.model.tree import Tree
from regraft.monitor.case import REGIONS, Case

TRIAL, LEAVES, UPKEEP = -1, -2, -3
"""The ids of the leads that follow up no case."""
SAVINGS_GOAL = 120
LEAST_AUDIT, USUAL_AUDIT = 0.3, 0.6
"""The audit's share of the budget when overdrawn, and with nothing saved."""
FOLLOW_UP_PACE = 2.5
"""A case may spend this many times faster than the budget comes in."""
URGENT_EXCESS = 0.002
"""It does so if it expects this share of all transactions to be fraud of its own."""
EDGE = 0.5
"""A row is asked about only if it is worth this share of the worthiest."""
ROUND = 16
"""The most labels that a plan gives a lead. A case's unanswered requests count against it, so that
each round learns from the last."""
UPKEEP_SHARE, TRIAL_SHARE, LEAVES_SHARE = 0.25, 0.25, 0.25
"""Shares of the budget: for a confirmed case with no reviews, a shadow, and suspicious leaves."""
_SCORES = np.linspace(0, 1, REGIONS + 1)


@dataclass
class Savings:
    labels: float = 0.0
    income: float = 0.0
    transactions: float = 0.0
    """Of late: their ratio is the budget as a share of traffic, however it was set."""

    def book(self, income: float, transactions: int, bought: int) -> None:
        self.labels = min(self.labels + income, 2 * SAVINGS_GOAL + income) - bought
        kept = 0.5 ** (transactions / 5000)
        self.income = kept * self.income + income
        self.transactions = kept * self.transactions + transactions

    @property
    def share(self) -> float:
        return self.income / max(self.transactions, 1)

    @property
    def audit_share(self) -> float:
        shares = LEAST_AUDIT, USUAL_AUDIT, USUAL_AUDIT, 1
        return round(
            float(np.interp(self.labels, (-20, 0, SAVINGS_GOAL / 2, SAVINGS_GOAL), shares)), 2
        )


class Planner:
    """Shares out the savings for one plan, in the order in which leads are asked for."""

    def __init__(self, savings: Savings, waiting: Ints) -> None:
        self.leads: list[Lead] = []
        self._share, self._waiting = savings.share, waiting
        self._left = savings.labels

    def follow(self, cases: Sequence[Case], reviewed: set[int]) -> None:
        """`reviewed` are the cases whose rules are flagging, so that reviews keep them in sight."""
        urgency = {case.id: min(1, case.belief * case.excess / URGENT_EXCESS) for case in cases}
        pace = self._share * FOLLOW_UP_PACE / max(sum(urgency.values()), 1)
        for case in sorted(cases, key=lambda case: -case.belief * case.excess):
            regions, met = case.regions
            worth = _information(case.belief * _SCORES, case.mean_rate)
            # Once the pattern is plain, only the rows on its edge are worth a label.
            worth[worth < EDGE * worth.max()] = 0
            chances = _best_first(worth, met, pace * urgency[case.id])
            self._add(Lead(case.id, 0, chances, regions, [], None))
            if (case.belief < 0.99) if case.id in reviewed else (case.belief > 0.9):
                chance = min(1, self._share * UPKEEP_SHARE / max(case.share, 0.002))
                self._add(Lead(UPKEEP, 0, [0, chance], [case.rule], [], None))

    def try_candidate(self, version: int, disagreement: float) -> None:
        chance = min(1, self._share * TRIAL_SHARE / max(disagreement, 1e-4))
        self._add(Lead(TRIAL, 0, [0, chance], [], [], version), keep=SAVINGS_GOAL / 4)

    def probe(self, suspicious: Sequence[SuspiciousLeaf], tree: Tree) -> None:
        leaves = [leaf.leaf for leaf in suspicious]
        traffic = sum(tree.seen[tree.place[leaf]] for leaf in leaves) / tree.seen[0]
        chance = min(1, self._share * LEAVES_SHARE / max(traffic, 1e-4))
        self._add(Lead(LEAVES, 0, [0, chance], [], leaves, None), keep=SAVINGS_GOAL / 4)

    def _add(self, lead: Lead, keep: float = 0) -> None:
        unanswered = np.count_nonzero(self._waiting == lead.id) if lead.id > 0 else 0
        labels = min((self._left - keep) / 2, ROUND - unanswered)
        if labels > 0 and max(lead.chances) > 0:
            self._left -= labels
            self.leads.append(replace(lead, labels=float(labels)))


def _information(inside: Floats, rate: float) -> Floats:
    """What a label says about a case, for a row that is in the pattern with this probability."""

    def entropy(p: Floats | float) -> Floats:
        return np.asarray(entr(p) + entr(1 - p))

    return entropy(inside * rate) - inside * entropy(rate)


def _best_first(worth: Floats, traffic: Floats, pace: float) -> list[float]:
    """The chance at each score that spends `pace` labels a transaction on the worthiest rows."""
    order = np.argsort(-worth, kind="stable")
    spent_before = np.cumsum(traffic[order]) - traffic[order]
    chances = np.zeros(len(worth))
    chances[order] = np.clip((pace - spent_before) / np.maximum(traffic[order], 1e-9), 0, 1)
    return list(map(float, chances * (worth > 0)))
