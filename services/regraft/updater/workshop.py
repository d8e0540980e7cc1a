"""What every kind of repair works with during one step, and the rule for who must approve it."""

from dataclasses import dataclass, replace

from regraft.estimation.episodes import Episode, explained
from regraft.estimation.evidence import Evidence
from regraft.estimation.ledger import Ledger
from regraft.estimation.reference import Reference
from regraft.messages import Change
from regraft.model.model import Model
from regraft.settings import Settings
from regraft.updater.lineage import LEVEL, Lineage


@dataclass(frozen=True)
class Workshop:
    settings: Settings
    lineage: Lineage
    ledger: Ledger
    episodes: list[Episode]
    reference: Reference
    noise: float

    def unexplained(self, evidence: Evidence) -> Evidence:
        """The tree must not learn an attack that a graft handles, and will drop when it ends."""
        return evidence[explained(self.episodes, evidence, self.lineage.model.kinds) == 0]

    def latest(self, bought: int, reviews: int) -> Evidence:
        return self.unexplained(self.ledger.latest(bought, reviews))

    def flagged_share(self, model: Model) -> float:
        """Of the traffic in the history, grafts aside."""
        decided = model.ungrafted.decide(self.reference.columns, self.reference.matrix)
        return float(decided.flagged.mean())

    def _accepted_flagged(self) -> float:
        if self.lineage.accepted_flagged is None:
            self.lineage.accepted_flagged = self.flagged_share(self.lineage.model)
        return self.lineage.accepted_flagged

    def reason_to_wait(self, overruled: bool, extra_flagged: float) -> str | None:
        """`extra_flagged` is the share of transactions beyond those that a person has accepted."""
        repairs = self.settings.repairs
        if overruled:
            return "a person rolled back or rejected a change like it"
        if extra_flagged > max(repairs.max_extra_flagged, self._accepted_flagged()):
            return f"it would flag a further {extra_flagged:.1%} of transactions"
        return "the settings make every repair wait" if repairs.mode == "approve" else None

    def offer(self, subject: int, candidate: Model, change: Change) -> bool:
        """Publishes a change to the tree or the level, unless it must wait. Says if it did."""
        lineage, before = self.lineage, self.flagged_share(self.lineage.model)
        after = self.flagged_share(candidate)
        # Many small rises count as one large one.
        extra = after - self._accepted_flagged() if after > before else 0
        # A new tree may bring a level of its own.
        moves_level = candidate.level != lineage.model.level
        overruled = subject in lineage.held or (moves_level and LEVEL in lineage.held)
        wait = self.reason_to_wait(overruled, extra)
        lineage.repair(subject, candidate, replace(change, extra_flagged=after - before), wait)
        return wait is None
