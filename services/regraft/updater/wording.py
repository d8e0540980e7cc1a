"""Puts a candidate and its evidence into words for the history. Nothing reads them back."""

import math

from regraft.messages import Change
from regraft.messages.models import ChangeKind
from regraft.model.describe import describe_leaf
from regraft.model.model import Model
from regraft.updater.approval import Wait, flagged_share
from regraft.updater.candidate import Candidate
from regraft.updater.repairs import RuleRepair, TreeRepair

_WAITS = {
    "overruled": "a person rolled back or rejected a change like it",
    "more flags": "it would flag a further {:.1%} of transactions",
    "fewer flags": "it would flag under half as much as the last model that a person accepted",
    "operators disagree": "it lowers protection while operators' answers disagree",
    "settings": "the settings make every repair wait",
}


def change_of(candidate: Candidate, live: Model, note: str = "") -> Change:
    """What publishing it now would do. `note` follows the evidence."""
    repair, trial = candidate.repair, candidate.trial
    if isinstance(repair, RuleRepair):
        (kind, summary, grounds), nodes = _of_rule(repair, live), [repair.subject.graft]
        extra = repair.extra_flagged if repair.graft else None
    else:
        kind, summary, grounds = _of_tree(repair, live)
        nodes = [each.node for each in repair.miscounts]
        extra = flagged_share(repair.model) - flagged_share(live)
    found = f"{trial.labels:,} labels that it had not seen, {trial.frauds:,} of them fraud,"
    verdict = "show that it is better" if trial.shows_better else "do not show that it is worse"
    if candidate.reverses is not None:
        grounds, found, verdict = "", "Later labels", "showed that the model is better without it"
        if isinstance(repair, TreeRepair):
            kind, summary = "rollback", f"Withdrew version {candidate.reverses}."
    evidence = f"{grounds} {found} {verdict}." if trial.labels else grounds
    evidence = f"{evidence} {note}".strip()
    return Change(kind, summary, evidence, nodes, trial.labels, trial.gain_per_thousand(), extra)


def why_it_waits(wait: Wait) -> str:
    return f"It waits because {_WAITS[wait.cause].format(wait.share)}."


def _of_rule(repair: RuleRepair, live: Model) -> tuple[ChangeKind, str, str]:
    old = next((graft for graft in live.grafts if graft.id == repair.subject.graft), None)
    if (new := repair.graft) is None:
        return "prune", f"Withdrew the rule: {old.rule if old else 'it is gone already'}.", ""
    summary = f"{'Refined the' if old else 'Added a'} rule: {new.rule}, at {new.rate:.0%} fraud."
    grounds = ""
    if pattern := repair.pattern:
        overwhelming = pattern.evidence > math.log(1e6)
        odds = "over a million" if overwhelming else f"{math.exp(pattern.evidence):,.0f}"
        grounds = (
            f"{pattern.frauds} of {pattern.labels} labels there were fraud, and the pattern "
            f"predicted them {odds} times better than the model."
        )
    return "refine" if old else "graft", summary, grounds


def _of_tree(repair: TreeRepair, live: Model) -> tuple[ChangeKind, str, str]:
    grounds = " ".join(
        f"{'In all leaves' if repair.subject == 'level' else f'In leaf {each.node}'}, "
        f"{each.frauds} of {each.labels} labels were fraud where {each.expected:.1f} were expected."
        for each in repair.miscounts
    )
    if repair.subject == "refit":
        part = "tree" if repair.model.base is None else "base"
        return "rebuild", f"Rebuilt the {part} with recent labels.", grounds
    if repair.subject == "level":
        summary = f"Set the factor on the odds of every leaf to {repair.model.level:.2g}."
        return "replace" if live.level == 1 else "refine", summary, grounds
    summary = " ".join(
        f"{'Expanded' if each.expanded else 'Replaced the distribution of'} leaf {each.node} "
        f"({describe_leaf(live, each.node)})."
        for each in repair.miscounts
        if each.node in live.tree.place
    )
    expanded = any(each.expanded for each in repair.miscounts)
    return "expand" if expanded else "replace", summary, grounds
