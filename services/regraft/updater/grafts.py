"""Proposes a rule for each suspected pattern that the live model does not yet deal with."""

from collections.abc import Sequence

from regraft.messages import CaseReport
from regraft.model.model import Graft
from regraft.updater.candidate import PENDING
from regraft.updater.docket import Docket
from regraft.updater.repairs import RuleId, RuleRepair


def propose_rules(patterns: Sequence[CaseReport], docket: Docket) -> None:
    """Live rules are no business of this: only their own trials withdraw them."""
    live = docket.versions.model
    wanted = {
        RuleId(each.graft_id): RuleRepair(RuleId(each.graft_id), graft, each, each.extra_flagged)
        for each in patterns
        if each.belief >= 1 / 2 and each.unrepaired and each.rule.conditions
        if each.rule.applies_to(live.kinds)
        if (graft := Graft(each.graft_id, each.rule, each.rate)) not in live.grafts
    }
    for candidate in docket.having(*PENDING):
        if not isinstance(old := candidate.repair, RuleRepair) or candidate.reverses is not None:
            continue
        if (new := wanted.get(old.subject)) is None:
            docket.drop(candidate, "refuted", "later labels no longer support it")
            continue
        # A rule that a person has been shown stays as it is, until far more labels show another.
        differs = new.pattern and old.pattern and new.pattern.rule != old.pattern.rule
        if candidate.state != "on trial" and differs and new.has_outgrown(old):
            docket.drop(candidate, "superseded")
    # While one rule waits, the pattern's latest is still tried: it may need nobody's approval.
    for repair in wanted.values():
        if not docket.having("rejected", subject=repair.subject):
            docket.propose(repair)
