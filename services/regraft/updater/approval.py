"""Which repairs need a person, and what people have already said."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from regraft.estimation.labelled import LabelStore
from regraft.estimation.parameters import GATE, MOST_REMEMBERED, PATTERNS
from regraft.model.features import decode
from regraft.model.model import Model
from regraft.model.rules import Rule, RuleSet
from regraft.settings import RepairSettings
from regraft.updater.candidate import Candidate
from regraft.updater.repairs import Repair, RuleRepair, Subject


class Wait(NamedTuple):
    cause: Literal["overruled", "more flags", "fewer flags", "operators disagree", "settings"]
    share: float = 0.0
    """Of all transactions, the change in flags from what a person last accepted."""


@dataclass(frozen=True)
class Hold:
    """A person has rolled back, rejected or put in place something of this subject."""

    subject: Subject
    rules: tuple[Rule, ...] = ()
    """The hold also covers any other rule that catches much the same frauds."""
    rejected: Literal["repair", "reversal"] | None = None
    """If set, nobody is asked about such a change before this time, or under twice this gain."""
    gain: float = 0.0
    until_ms: int = 0


@lru_cache(maxsize=8)
def flagged_share(model: Model) -> float:
    """Of the traffic in the history, grafts aside."""
    history = model.history
    flagged = model.ungrafted.decide(decode(model.features, history.matrix), history.matrix).flagged
    # A history that holds a handful of flags cannot tell a fall from chance.
    return float(np.average(flagged, weights=history.weights) + GATE.few / history.weights.sum())


@dataclass
class Approvals:
    holds: list[Hold] = field(default_factory=list)
    accepted_share: float | None = None
    """The `flagged_share` of the last tree that a person accepted, so that small steps add up."""

    def hold(self, hold: Hold) -> None:
        others = [h for h in self.holds if (h.subject, h.rejected) != (hold.subject, hold.rejected)]
        self.holds = [*others, hold][-MOST_REMEMBERED:]

    def holds_on(self, candidate: Candidate, live: Model, labels: LabelStore) -> list[Hold]:
        repair = candidate.repair
        return [
            hold
            for hold in self.holds
            if hold.rejected in (None, candidate.purpose)
            if hold.subject == repair.subject or _alike(repair, hold.rules, live, labels)
        ]

    def reason_to_wait(
        self,
        repair: Repair,
        live: Model,
        rule_flags: float,
        doubted: bool,
        settings: RepairSettings,
    ) -> Wait | None:
        """Holds aside. `rule_flags` is the share that rules would flag beyond what was approved."""
        accepted = self.accepted_share = self.accepted_share or flagged_share(live)
        if isinstance(repair, RuleRepair):
            more, lowers = rule_flags * (repair.graft is not None), repair.graft is None
        else:
            before, after = flagged_share(live), flagged_share(repair.model)
            more, lowers = (after - accepted) * (after > before), after < before
            if lowers and after * GATE.sharp_change < accepted:
                return Wait("fewer flags", after - accepted)
        if more > max(settings.max_extra_flagged, accepted):
            return Wait("more flags", more)
        if lowers and doubted:
            return Wait("operators disagree")
        return Wait("settings") if settings.mode == "approve" else None


def _alike(repair: Repair, rules: Sequence[Rule], live: Model, labels: LabelStore) -> bool:
    """Whether it is a new rule, of whose labelled frauds these cover a good share."""
    rules = [rule for rule in rules if rule.applies_to(live.kinds)]
    if not (rules and isinstance(repair, RuleRepair) and repair.graft):
        return False
    if any(graft.id == repair.graft.id for graft in live.grafts):
        return False
    latest = labels.latest(PATTERNS.memory, PATTERNS.memory)
    frauds = latest[latest.labels == 1].columns(live.kinds)
    holds = RuleSet([repair.graft.rule, *rules]).holds(frauds)
    return bool(3 * (holds[0] & holds[1:].any(axis=0)).sum() > holds[0].sum())
