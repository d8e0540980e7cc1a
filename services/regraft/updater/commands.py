"""Carries out what people ask: publishing, rolling back, approving and rejecting."""

from dataclasses import replace

from regraft.messages import Change, Command
from regraft.model.model import Graft, Model
from regraft.updater.approval import Hold
from regraft.updater.candidate import PENDING
from regraft.updater.docket import Docket
from regraft.updater.repairs import RuleId, RuleRepair, Subject, by_rate

TREE_SUBJECTS: tuple[Subject, ...] = ("refit", "leaves", "level")


def obey(command: Command, docket: Docket, quiet_ms: int) -> str | None:
    """The reason if it is refused. A rejected change is not asked about again for `quiet_ms`."""
    if command.action in ("approve", "reject"):
        return _decide(command, docket, quiet_ms)
    if (model := command.model) is None:
        return f"the command to {command.action} carries no model"
    if command.action == "rollback" and docket.versions.live is None:
        return "no model has been published yet"
    for each in docket.having(*PENDING):
        docket.drop(each, "superseded", f"{command.author} put another model live")
    docket.forget_the_tree()
    docket.refitted = False
    reason = command.reason or "No reason was given."
    if command.action == "publish":
        docket.approvals.holds = [Hold(RuleId(g.id), (g.rule,)) for g in model.grafts]
        model, summary, rule_ids = _with_live_rules(model, docket)
        change = Change("publish", summary, reason, rule_ids)
    else:
        changed = _hold_what_differs(docket.versions.model, model, docket)
        change = Change("rollback", f"Rolled back to version {command.version}.", reason, changed)
    docket.versions.write("live", model, change, command.author)
    docket.approvals.accepted_share = None
    docket.watch_live_rules()
    return None


def _hold_what_differs(old: Model, new: Model, docket: Docket) -> list[int]:
    """So that no automatic repair undoes a rollback. Returns the ids of the rules concerned."""
    differing = set(old.grafts) ^ set(new.grafts)
    for number in (ids := sorted({graft.id for graft in differing})):
        rules = tuple(sorted((g.rule for g in differing if g.id == number), key=str))
        docket.approvals.hold(Hold(RuleId(number), rules))
    if not new.same_bare(old) or new.level != old.level:
        for subject in TREE_SUBJECTS:
            docket.approvals.hold(Hold(subject))
    return ids


def _with_live_rules(model: Model, docket: Docket) -> tuple[Model, str, list[int]]:
    """A new model does not end an attack, so the rules that it can evaluate stay on it."""
    live: tuple[Graft, ...] = docket.versions.model.grafts if docket.versions.live else ()
    others = [graft for graft in live if graft.id not in {own.id for own in model.grafts}]
    kept = [graft for graft in others if graft.rule.applies_to(model.kinds)]
    sentences = [
        f"Kept the rule: {graft.rule}."
        if graft in kept
        else f"Dropped the rule, as the model lacks a feature of it: {graft.rule}."
        for graft in others
    ]
    grafts = by_rate([*model.grafts, *kept]) if kept else model.grafts
    summary = " ".join(["Published a model.", *sentences])
    return replace(model, grafts=grafts), summary, [graft.id for graft in others]


def _decide(command: Command, docket: Docket, quiet_ms: int) -> str | None:
    versions, approvals = docket.versions, docket.approvals
    open_to = docket.having("waiting", "rejected" if command.action == "approve" else "waiting")
    candidate = next((c for c in open_to if c.record and c.record.version == command.version), None)
    if candidate is None:
        return f"version {command.version} is not waiting for approval"
    repair = candidate.repair
    if command.action == "reject":
        rules = (repair.graft.rule,) if isinstance(repair, RuleRepair) and repair.graft else ()
        until_ms, gain = versions.time_ms + quiet_ms, max(candidate.trial.gain, 0)
        approvals.hold(Hold(repair.subject, rules, candidate.purpose, gain, until_ms))
        candidate.step("rejected")
        words = f"{command.author} rejected it{f' ({command.reason})' if command.reason else ''}"
        docket.close(candidate, words, rejected=True)
        return None
    lifted = approvals.holds_on(candidate, versions.model, docket.labels)
    # One approval of a change to the tree ends the hold that a rollback put on them all.
    subjects = () if isinstance(repair, RuleRepair) else TREE_SUBJECTS
    approvals.holds = [
        h for h in approvals.holds if h not in lifted and (h.rejected or h.subject not in subjects)
    ]
    if isinstance(repair, RuleRepair):
        candidate.accepted_flags = repair.extra_flagged
    else:
        approvals.accepted_share = None
    note = f"Approved as version {command.version}. {command.reason}"
    docket.publish(candidate, "approved", command.author, note)
    return None
