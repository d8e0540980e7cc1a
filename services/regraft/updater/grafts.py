"""Keeps the grafts in step with the monitor's cases: adds, refines and prunes them.

A case predicts each label before it is fitted to it, so its record is one of fresh labels only.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from regraft.estimation.episodes import BELIEF_TO_KEEP, is_confirmed
from regraft.estimation.loss import Z
from regraft.messages import CaseReport, Change
from regraft.model.model import Graft
from regraft.model.rules import Rule, RuleSet
from regraft.updater.workshop import Workshop

RATE_CHANGE = 1.15
"""A rate must move by this factor to be worth a version."""
PLAIN_EVIDENCE = 6.0
"""At 400 to 1 a rule need not have gained yet. Few labels are of amounts large enough to flag, and
once it is live its reviews soon show whether it pays."""
PLAIN_ABOVE, WITHDRAWN_BELOW = -0.6, -1.0
"""In standard errors of gain. The gap keeps a rule from coming and going with each label."""
FRAUDS_TO_ASK = 8
"""A young rule is often too wide for a while. Nobody is asked about it until it has settled."""


def follow_cases(cases: Sequence[CaseReport], shop: Workshop) -> None:
    lineage = shop.lineage
    believed = {case.graft_id: case for case in cases if _pays(case)}
    live = {graft.id: graft for graft in lineage.model.grafts}
    for subject, waiting in list(lineage.waiting.items()):
        if subject < 0 and (waiting.change.kind == "prune") == (subject in believed):
            lineage.stop_waiting(subject, "later labels no longer support it")
    for subject in sorted({*live, *believed}):
        case, graft, rejected = (
            believed.get(subject),
            live.get(subject),
            lineage.rejected.get(subject),
        )
        if case is None:
            if subject not in lineage.waiting and rejected != "prune":
                _prune(live[subject], shop)
        elif rejected in (None, "prune") and _is_due(case, graft):
            others = [
                believed[g.id] for g in lineage.model.grafts if g.id != subject and g.id in believed
            ]
            _graft(case, graft is not None, others, shop)


def _pays(case: CaseReport) -> bool:
    return case.belief >= BELIEF_TO_KEEP and _gain_z(case) >= WITHDRAWN_BELOW


def _gain_z(case: CaseReport) -> float:
    """How many standard errors the rule's gain is above nothing."""
    gain = case.gain
    return Z * gain.value / (gain.high - gain.value) if gain and gain.high > gain.value else 0.0


def _is_due(case: CaseReport, live: Graft | None) -> bool:
    if not is_confirmed(case):
        return False
    if live is None:
        return _gain_z(case) > (PLAIN_ABOVE if case.evidence >= PLAIN_EVIDENCE else 0)
    return (
        live.rule != case.rule or not live.rate / RATE_CHANGE < case.rate < live.rate * RATE_CHANGE
    )


def _prune(graft: Graft, shop: Workshop) -> None:
    lineage = shop.lineage
    summary = f"Withdrew the rule: {graft.rule}."
    change = Change("prune", summary, "Labels no longer show that it pays.", [graft.id])
    lineage.approved_flags.pop(graft.id, None)
    wait = shop.reason_to_wait(graft.id in lineage.held, 0)
    lineage.repair(graft.id, lineage.model.bare, change, wait)


def _graft(case: CaseReport, is_live: bool, others: list[CaseReport], shop: Workshop) -> None:
    lineage, graft = shop.lineage, Graft(case.graft_id, case.rule, case.rate)
    if not RuleSet([case.rule]).features <= lineage.model.kinds.keys():
        return
    overruled = graft.id in lineage.held or (not is_live and _was_overruled(case.rule, shop))
    extra = sum(
        c.extra_flagged - lineage.approved_flags.get(c.graft_id, 0) for c in (case, *others)
    )
    wait = shop.reason_to_wait(overruled, extra)
    if wait and (case.frauds < FRAUDS_TO_ASK or graft.id in lineage.waiting):
        return
    times = "over a million" if case.evidence > math.log(1e6) else f"{math.exp(case.evidence):,.0f}"
    unproven = "" if _gain_z(case) > 0 else " Its gain is not clear yet."
    change = Change(
        "refine" if is_live else "graft",
        f"{'Refined the' if is_live else 'Added a'} rule: {case.rule}, at {case.rate:.0%} fraud.",
        f"{case.frauds} of {case.labels} labels there are fraud. On labels that it had not "
        f"seen, the pattern was {times} times likelier than the model.{unproven}",
        [graft.id],
        case.trial_labels,
        case.gain,
        case.extra_flagged,
    )
    lineage.repair(graft.id, replace(lineage.model, grafts=(graft,)), change, wait)


def _was_overruled(rule: Rule, shop: Workshop) -> bool:
    """Whether the rule covers much the same labelled frauds as one that a person took away."""
    kinds = shop.lineage.model.kinds
    others = [graft.rule for grafts in shop.lineage.held.values() for graft in grafts]
    rules = RuleSet([rule, *others])
    if not others or not rules.features <= kinds.keys():
        return False
    latest = shop.ledger.latest(500, 500)
    holds = rules.holds(latest[latest.labels == 1].columns(kinds))
    return bool((holds[0] & holds[1:].any(axis=0)).sum() > holds[0].sum() / 3)
