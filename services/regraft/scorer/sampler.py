"""The chance with which each transaction is asked about, held within the label budget."""

from dataclasses import dataclass

import numpy as np

from regraft.arrays import Bools, Floats, Ints
from regraft.estimation.labelled import AUDIT
from regraft.messages import Lead, SamplingPlan
from regraft.model.columns import Columns
from regraft.model.model import Decisions
from regraft.model.rules import RuleSet
from regraft.settings import Budget

HORIZON = 300
"""The audit spends what it has over about this many transactions."""
WATCHED_WEIGHT = 2.0
LEAST_DOUBT = 0.05
"""A base that reads no profiles, such as an imported one, is sure of what it cannot know."""
SUSPECTS = -4
"""The stratum of the next payments of entities with an uncleared fraud. No plan gives it."""
SUSPECTS_SHARE, SUSPECTS_SAVED = 0.3, 16
"""They may take this share of the audit's income. What they leave, past this many, goes back."""
PLAIN_AUDIT = SamplingPlan(expires_at_ms=0, audit_share=1, watched=[], watched_leaves=[], leads=[])


@dataclass(frozen=True)
class Scene:
    """A batch as the sampler sees it."""

    columns: Columns
    decisions: Decisions
    leaves: Ints
    audit_weights: Floats
    eligible: Bools
    """Whether a label would have to be bought, and could be had."""
    suspicion: Floats | None = None
    """Above zero where one of its entities has an uncleared fraud. None with no profiles."""


class Sampler:
    """Its token bucket and allowances start empty or small, so a crash that loses them is safe."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._tokens = self._for_suspects = 0.0
        self.follow(PLAIN_AUDIT)

    def follow(self, plan: SamplingPlan) -> None:
        self._plan = plan
        self._watched = RuleSet(plan.watched)
        self._regions = [RuleSet(lead.regions) for lead in plan.leads]
        self._spent = [0.0] * len(plan.leads)

    @property
    def plan(self) -> SamplingPlan:
        return self._plan

    def chances(
        self, scene: Scene, now_ms: int, elapsed_ms: float, portion: float
    ) -> tuple[Floats, Ints]:
        """Each transaction's chance, and the lead that set it."""
        if self._plan is not PLAIN_AUDIT and now_ms > self._plan.expires_at_ms:
            self.follow(PLAIN_AUDIT)
        chances = self._audit(scene, elapsed_ms * portion)
        leads = np.full(len(chances), AUDIT)
        if scene.suspicion is not None:
            extra = self._follow_up(scene.suspicion, scene, chances)
            leads[extra > chances] = SUSPECTS
            chances += extra
        for index, lead in enumerate(self._plan.leads):
            if (allowance := lead.labels * portion - self._spent[index]) <= 0:
                continue
            score = self._score(lead, self._regions[index], scene)
            rows = np.flatnonzero((score > 0) & scene.eligible)
            wanted = np.interp(score[rows], np.linspace(0, 1, len(lead.chances)), lead.chances)
            extra = np.maximum(wanted - chances[rows], 0)
            extra *= min(1, allowance / max(extra.sum(), 1e-12))
            self._spent[index] += extra.sum()
            leads[rows[extra > chances[rows]]] = lead.id
            chances[rows] += extra
        return chances, leads

    def _audit(self, scene: Scene, elapsed_ms: float) -> Floats:
        """Spending a share of a token bucket keeps to the budget at any traffic and weights."""
        income = self._budget.income(len(scene.eligible), elapsed_ms)
        income *= self._plan.audit_share
        if scene.suspicion is not None:
            self._for_suspects += income * SUSPECTS_SHARE
            income *= 1 - SUSPECTS_SHARE
        self._tokens += income
        weights = scene.audit_weights * scene.eligible
        if self._plan.watched and self._watched.features <= scene.columns.keys():
            weights[self._watched.holds(scene.columns).any(axis=0)] *= WATCHED_WEIGHT
        for leaf in self._plan.watched_leaves:
            weights[scene.leaves == leaf] *= WATCHED_WEIGHT
        chances: Floats = np.minimum(weights * (self._tokens / (weights.sum() + HORIZON)), 1)
        self._tokens -= chances.sum()
        return chances

    def _follow_up(self, suspicion: Floats, scene: Scene, chances: Floats) -> Floats:
        """What to add to the chances. Payments that the model is unsure of come first."""
        p = scene.decisions.probability
        weights = suspicion * scene.eligible * np.maximum(4 * p * (1 - p), LEAST_DOUBT)
        extra: Floats = np.minimum(
            weights * (self._for_suspects / (weights.sum() + 1)), 1 - chances
        )
        left = self._for_suspects - extra.sum()
        self._for_suspects = min(left, SUSPECTS_SAVED)
        self._tokens += left - self._for_suspects
        return extra

    @staticmethod
    def _score(lead: Lead, regions: RuleSet, scene: Scene) -> Floats:
        score = np.zeros(len(scene.eligible))
        if lead.regions and regions.features <= scene.columns.keys():
            score += regions.holds(scene.columns).sum(axis=0, dtype=np.uint8) / len(lead.regions)
        for leaf in lead.leaves:
            score[scene.leaves == leaf] = 1
        return score
