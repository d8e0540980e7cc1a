"""What a repair changes, and what led to it. Each can be put onto whatever model is live."""

from dataclasses import dataclass, replace
from typing import Literal

from regraft.estimation.leaf_test import TOLERANCE
from regraft.messages import CaseReport
from regraft.model.model import Graft, Model


@dataclass(frozen=True)
class RuleId:
    graft: int


Subject = Literal["refit", "leaves", "level"] | RuleId
"""The part of the model that a repair changes. A rejection is of a subject."""


@dataclass(frozen=True)
class Miscount:
    """Labels that disagree with the model, in one leaf or, for the root, in all of them."""

    node: int
    labels: int
    frauds: int
    expected: float
    expanded: bool = False


@dataclass(frozen=True)
class TreeRepair:
    """New probabilities under the rules."""

    subject: Literal["refit", "leaves", "level"]
    model: Model
    """With no grafts."""
    miscounts: tuple[Miscount, ...] = ()

    def onto(self, live: Model) -> Model:
        return replace(self.model, grafts=live.grafts)

    def reversed_on(self, live: Model) -> "TreeRepair":
        """The repair that would undo this one, given the model from before it."""
        return replace(self, model=live.ungrafted)


@dataclass(frozen=True)
class RuleRepair:
    """Adds, replaces or takes away one rule."""

    subject: RuleId
    graft: Graft | None
    pattern: CaseReport | None = None
    """None for a rule that came with a model."""
    extra_flagged: float = 0.0
    """The share of transactions that it flags and the tree does not."""

    def onto(self, live: Model) -> Model:
        others = [graft for graft in live.grafts if graft.id != self.subject.graft]
        return replace(live, grafts=by_rate([*others, *filter(None, [self.graft])]))

    def reversed_on(self, live: Model) -> "RuleRepair":
        return RuleRepair(self.subject, None)

    def has_outgrown(self, older: "Repair") -> bool:
        """Whether it rests on twice the labels, or catches far more or far denser fraud. Short of
        proof, nothing less changes a rule."""
        if not (self.pattern and isinstance(older, RuleRepair) and older.pattern):
            return True
        new, old = self.pattern, older.pattern
        denser = new.rate > TOLERANCE * old.rate
        more = new.rate * new.traffic_share > TOLERANCE * old.rate * old.traffic_share
        return denser or more or new.trial_labels >= 2 * old.trial_labels


Repair = TreeRepair | RuleRepair


def by_rate(grafts: list[Graft]) -> tuple[Graft, ...]:
    """Highest first, since the first that holds applies."""
    return tuple(sorted(grafts, key=lambda graft: -graft.rate))
