"""All the candidates: tries them on each label, and moves each as evidence and people decide."""

import math
from dataclasses import dataclass, field

from regraft.arrays import Bools
from regraft.durations import MINUTE
from regraft.estimation.confirmed import is_confirmed
from regraft.estimation.labelled import LabelledBatch, LabelStore
from regraft.estimation.parameters import DECISIVE_NATS, GATE, MOST_REMEMBERED, PATTERNS, REFITS
from regraft.messages import CaseReport
from regraft.messages.models import UPDATER
from regraft.model.columns import Columns
from regraft.model.model import Decisions, Grafts
from regraft.settings import RepairSettings
from regraft.updater.approval import Approvals, Hold, Wait, flagged_share
from regraft.updater.candidate import PENDING, Candidate, Event, State
from regraft.updater.gate import Trial
from regraft.updater.repairs import Repair, RuleId, RuleRepair, Subject, TreeRepair
from regraft.updater.versions import VersionHistory
from regraft.updater.wording import change_of, why_it_waits

RESTATE_AFTER_MS, RESTATE_GROWTH = 10 * MINUTE, 1.1
"""A waiting version is written again with newer evidence after this long, or this much more."""


@dataclass
class Docket:
    versions: VersionHistory = field(default_factory=VersionHistory)
    approvals: Approvals = field(default_factory=Approvals)
    labels: LabelStore = field(default_factory=LabelStore)
    candidates: list[Candidate] = field(default_factory=list)
    """Lapsed ones are dropped."""
    refitted: bool = False
    """Whether a refit is live. The first must show some sign of drift, or calm traffic would only
    trade one model's luck for another's. Each later one has seen more than the last."""

    def having(self, *states: State, subject: Subject | None = None) -> list[Candidate]:
        return [
            each
            for each in self.candidates
            if each.state in states and subject in (None, each.repair.subject)
        ]

    def propose(self, repair: Repair) -> None:
        """If one of its subject is still on trial, it takes over that trial. Each then predicts a
        label before it is fitted to it, so the evidence is still of fresh labels."""
        if older := [c for c in self.having("on trial", subject=repair.subject) if not c.reverses]:
            older[0].repair = repair
        else:
            self.candidates.append(Candidate(repair))

    def try_on(
        self, batch: LabelledBatch, columns: Columns, live: Decisions, ordinary: Bools, noise: float
    ) -> None:
        """The tree's repairs are tried only on the `ordinary` rows, which no pattern explains."""
        model, tree = self.versions.model, live.tree_probability
        for each in self.having("live", *PENDING):
            if isinstance(repair := each.repair, RuleRepair):
                grafts = repair.onto(model.ungrafted if each.reversal else model).grafts
                rival = tree if each.reversal else live.probability
                own = Grafts(grafts).apply(tree, columns)[0]
            else:
                other = each.reversal if isinstance(each.reversal, TreeRepair) else repair
                theirs = other.model.decide(columns).probability
                theirs[~ordinary] = tree[~ordinary]
                rival, own = (theirs, tree) if each.reversal else (tree, theirs)
            each.trial.add(batch, rival, own, model.policy, noise)

    def judge(self, patterns: list[CaseReport], doubted: bool, settings: RepairSettings) -> None:
        for each in self.having("live"):
            asked = any(c.reverses for c in self.having(*PENDING, subject=each.repair.subject))
            if each.trial.shows_worse and each.reversal and each.record and not asked:
                trial, number = each.trial.of_the_rival(), each.record.version
                self.candidates.append(Candidate(each.reversal, trial=trial, reverses=number))
        for each in self.having(*PENDING):
            if each.state in PENDING:  # One that went live just now may have superseded it.
                self._judge(each, patterns, doubted, settings)

    def _judge(
        self,
        candidate: Candidate,
        patterns: list[CaseReport],
        doubted: bool,
        settings: RepairSettings,
    ) -> None:
        repair, trial, live = candidate.repair, candidate.trial, self.versions.model
        proven, routine = trial.shows_better and trial.gain >= 0, self._is_routine(candidate)
        # Slow drift takes long to show, so refits keep their trial for as long as they lead.
        leads = trial.shows_better or routine or (repair.subject == "refit" and trial.nats > 0)
        undecided = trial.labels >= GATE.horizon and not leads
        if trial.shows_worse or (undecided and candidate.state == "on trial"):
            self.drop(candidate, "refuted", "later labels no longer support it")
            return
        if not (proven or routine or candidate.state == "waiting"):
            return
        holds = self.approvals.holds_on(candidate, live, self.labels)
        rule_flags = self._unapproved_flags(repair, patterns)
        wait = self.approvals.reason_to_wait(repair, live, rule_flags, doubted, settings)
        wait = Wait("overruled") if holds or candidate.state == "rejected" else wait
        if wait is None and (proven or routine):
            self.publish(candidate, "passed")
        elif candidate.state == "waiting":
            self._restate(candidate, wait)
        elif wait and self._is_worth_asking(candidate, proven, holds):
            self._supersede(candidate, "waiting", "rejected")
            candidate.step("asked")
            candidate.record = None
            self._restate(candidate, wait)

    def _is_routine(self, candidate: Candidate) -> bool:
        """Whether it may go live short of proof: it risks little, and stays on trial once live."""
        repair, trial = candidate.repair, candidate.trial
        if candidate.reverses is not None or self.having("withdrawn", subject=repair.subject):
            return False
        if isinstance(repair, RuleRepair):
            live = (each.repair for each in self.having("live", subject=repair.subject))
            sound = repair.pattern is not None and is_confirmed(repair.pattern) and trial.nats >= 0
            return sound and all(map(repair.has_outgrown, live))
        drifts = self.refitted or trial.nats >= DECISIVE_NATS
        # A single tree comes out quite differently each time, so its refit is never a small step.
        steady = repair.subject == "refit" and repair.model.base is not None
        if not (steady and drifts) or trial.labels < REFITS.shortest_period:
            return False
        step = flagged_share(repair.model) / flagged_share(self.versions.model)
        return abs(math.log(step)) < math.log(GATE.sharp_change) / 2

    def _is_worth_asking(self, candidate: Candidate, proven: bool, holds: list[Hold]) -> bool:
        """Not about an unproven refit, a rule that is still moving, or what was lately rejected."""
        repair, gain, now_ms = candidate.repair, candidate.trial.gain, self.versions.time_ms
        rejections = [hold for hold in holds if hold.rejected]
        if not all(proven and gain > 2 * h.gain and now_ms >= h.until_ms for h in rejections):
            return False
        if isinstance(repair, RuleRepair) and repair.pattern:
            asked = self.having("waiting", subject=repair.subject)
            return repair.pattern.frauds >= PATTERNS.firm and not asked
        return proven

    def _unapproved_flags(self, repair: Repair, patterns: list[CaseReport]) -> float:
        """Of all the rules together, were this one live."""
        if not isinstance(repair, RuleRepair):
            return 0.0
        approved = {each.repair.subject: each.accepted_flags for each in self.having("live")}
        flags = {
            RuleId(p.graft_id): p.extra_flagged for p in patterns if RuleId(p.graft_id) in approved
        }
        flags[repair.subject] = repair.extra_flagged
        return sum(share - approved.get(subject, 0) for subject, share in flags.items())

    def _restate(self, candidate: Candidate, wait: Wait | None) -> None:
        """Keeps its version showing today's evidence, and just what approving it would publish."""
        versions, was, labels = self.versions, candidate.record, candidate.trial.labels
        if was and versions.live and was.parent == versions.live.version:
            overdue = abs(versions.now_ms - was.created_at_ms) >= RESTATE_AFTER_MS
            if labels <= was.change.labels * (1 if overdue else RESTATE_GROWTH):
                return
        change = change_of(candidate, versions.model, why_it_waits(wait) if wait else "")
        model, number = candidate.repair.onto(versions.model), was.version if was else None
        candidate.record = versions.write("waiting", model, change, number=number)

    def publish(
        self, candidate: Candidate, event: Event, author: str = UPDATER, note: str = ""
    ) -> None:
        versions, repair, before = self.versions, candidate.repair, self.versions.model
        how = f"{author} approved it" if event == "approved" else "it went live"
        self.close(candidate, f"{how}, as version {versions.last_version + 1}")
        for each in self.having("live", subject=repair.subject):
            candidate.accepted_flags = max(candidate.accepted_flags, each.accepted_flags)
            self.drop(each, "superseded" if candidate.reverses is None else "reversed")
        self._supersede(candidate, *PENDING)
        if isinstance(repair, TreeRepair):
            self.forget_the_tree(sparing=candidate)
        if repair.subject == "refit":
            self.refitted = candidate.reverses is None
        candidate.step(event)
        change = change_of(candidate, before, note)
        candidate.record = versions.write("live", repair.onto(before), change, author)
        candidate.trial, candidate.reversal = Trial(), repair.reversed_on(before)
        if candidate.reverses is not None:
            self.candidates.remove(candidate)  # Nothing of it is left in the model to watch.

    def forget_the_tree(self, sparing: Candidate | None = None) -> None:
        """Ends all that rests on the tree that is being replaced. A refit rests on the labels."""
        for each in self.having("live", *PENDING):
            refit = (each.repair.subject, each.purpose) == ("refit", "repair")
            spared = sparing and (each is sparing or (refit and each.state != "live"))
            if isinstance(each.repair, TreeRepair) and not spared:
                self.drop(each, "superseded", "the model that it was to change has been replaced")
        gone = [each for each in self.having("withdrawn") if isinstance(each.repair, TreeRepair)]
        self.candidates = [each for each in self.candidates if each not in gone]

    def watch_live_rules(self) -> None:
        """Gives each rule of a model that did not come from here a trial of its own."""
        grafts = {RuleId(graft.id): graft for graft in self.versions.model.grafts}
        live = self.versions.live
        for each in self.having("live"):
            if isinstance(each.repair, RuleRepair):
                if grafts.get(each.repair.subject) == each.repair.graft:
                    del grafts[each.repair.subject]
                else:
                    self.drop(each, "superseded")
        for subject, graft in grafts.items():
            repair, reversal = RuleRepair(subject, graft), RuleRepair(subject, None)
            self.candidates.append(Candidate(repair, "live", Trial(), reversal, record=live))

    def drop(self, candidate: Candidate, event: Event, because: str = "") -> None:
        if candidate.state != "live":
            self.close(candidate, because or "a newer repair took its place")
        candidate.step(event)
        candidate.record = candidate.reversal = None
        gone = [*self.having("lapsed"), *self.having("withdrawn")[:-MOST_REMEMBERED]]
        self.candidates = [each for each in self.candidates if each not in gone]

    def close(self, candidate: Candidate, because: str, *, rejected: bool = False) -> None:
        """Ends the version that showed it waiting, if there is one."""
        if candidate.record:
            why = f"{because}. {change_of(candidate, self.versions.model).evidence}"
            candidate.record = self.versions.close(candidate.record, why, rejected=rejected)

    def _supersede(self, newer: Candidate, *states: State) -> None:
        for each in self.having(*states, subject=newer.repair.subject):
            if each is not newer:
                self.drop(each, "superseded")
