"""All the candidates: tries them on each label, and moves each as evidence and people decide."""

import math
from dataclasses import dataclass, field, replace

from regraft.arrays import Bools
from regraft.durations import MINUTE
from regraft.estimation.confirmed import is_confirmed
from regraft.estimation.labelled import LabelledBatch, LabelStore
from regraft.estimation.parameters import GATE
from regraft.messages import CaseReport
from regraft.messages.models import UPDATER
from regraft.model.columns import Columns
from regraft.model.model import Decisions, Grafts
from regraft.settings import RepairSettings
from regraft.updater.approval import Approvals, Wait, flagged_share
from regraft.updater.candidate import PENDING, Candidate, Event, State
from regraft.updater.gate import Trial
from regraft.updater.repairs import Repair, RuleId, RuleRepair, Subject, TreeRepair
from regraft.updater.versions import VersionHistory
from regraft.updater.wording import change_of, why_it_waits

MOST_WITHDRAWN = 64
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
                grafts = (
                    tuple(filter(None, [repair.graft]))
                    if each.reversal
                    else repair.onto(model).grafts
                )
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
        undecided = trial.labels >= GATE.horizon and not trial.shows_better
        if trial.shows_worse or (
            undecided and candidate.state == "on trial" and not self._is_routine(candidate)
        ):
            self.drop(candidate, "refuted", "later labels no longer support it")
            return
        proven = trial.shows_better and trial.gain >= 0
        if not (proven or self._is_routine(candidate) or candidate.state == "waiting"):
            return
        holds = self.approvals.holds_on(candidate, live, self.labels)
        rule_flags = self._unapproved_flags(repair, patterns)
        wait = self.approvals.reason_to_wait(repair, live, rule_flags, doubted, settings)
        wait = Wait("overruled") if holds or candidate.state == "rejected" else wait
        if wait is None and (proven or self._is_routine(candidate)):
            self.publish(candidate, "passed")
        elif candidate.state == "waiting":
            self._restate(candidate, wait)
        elif (
            wait
            and self._is_worth_asking(candidate, proven)
            and all(
                proven and trial.gain > 2 * hold.gain and self.versions.time_ms >= hold.until_ms
                for hold in holds
                if hold.rejected
            )
        ):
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
            return repair.pattern is not None and is_confirmed(repair.pattern) and trial.nats >= 0
        drifts = self.refitted or trial.nats >= GATE.sign_nats
        if repair.subject != "refit" or not drifts or trial.labels < GATE.routine_labels:
            return False
        step = flagged_share(repair.model) / flagged_share(self.versions.model)
        return abs(math.log(step)) < math.log(GATE.sharp_change) / 2

    def _is_worth_asking(self, candidate: Candidate, proven: bool) -> bool:
        """Nobody's time is spent on an unproven refit, or on a rule that is still moving."""
        repair = candidate.repair
        if isinstance(repair, RuleRepair) and repair.pattern:
            asked = self.having("waiting", subject=repair.subject)
            return repair.pattern.frauds >= GATE.frauds_to_ask and not asked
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
        change = change_of(candidate, versions.model)
        change = replace(
            change, evidence=f"{change.evidence} {why_it_waits(wait) if wait else ''}".strip()
        )
        model = candidate.repair.onto(versions.model)
        candidate.record = versions.write(
            "waiting", model, change, number=was.version if was else None
        )

    def publish(
        self, candidate: Candidate, event: Event, author: str = UPDATER, note: str = ""
    ) -> None:
        versions, repair, before = self.versions, candidate.repair, self.versions.model
        change = change_of(candidate, before)
        if was := candidate.record:
            how = f"{author} approved it" if event == "approved" else "it went live"
            versions.close(
                was,
                f"Closed because {how}, as version {versions.last_version + 1}. {change.evidence}",
            )
        for each in self.having("live", subject=repair.subject):
            candidate.accepted_flags = max(candidate.accepted_flags, each.accepted_flags)
            self.drop(each, "superseded" if candidate.reverses is None else "reversed")
        self._supersede(candidate, *PENDING)
        if isinstance(repair, TreeRepair):
            self.forget_the_tree(sparing=candidate)
        if repair.subject == "refit":
            self.refitted = candidate.reverses is None
        candidate.step(event)
        change = replace(change, evidence=f"{change.evidence} {note}".strip())
        candidate.record = versions.write("live", repair.onto(before), change, author)
        candidate.trial, candidate.reversal = Trial(), repair.reversed_on(before)
        if candidate.reverses is not None:
            self.candidates.remove(candidate)  # Nothing of it is left in the model to watch.

    def forget_the_tree(self, sparing: Candidate | None = None) -> None:
        """Ends all that rests on the tree that is being replaced. A refit rests on the labels."""
        for each in self.having("live", *PENDING):
            refit = (
                each.repair.subject == "refit" and each.state != "live" and each.reverses is None
            )
            if (
                isinstance(each.repair, TreeRepair)
                and each is not sparing
                and not (refit and sparing)
            ):
                self.drop(each, "superseded", "the model that it was to change has been replaced")
        self.candidates = [
            each
            for each in self.candidates
            if each.state != "withdrawn" or isinstance(each.repair, RuleRepair)
        ]

    def watch_live_rules(self) -> None:
        """Gives each rule of a model that did not come from here a trial of its own."""
        grafts = {RuleId(graft.id): graft for graft in self.versions.model.grafts}
        for each in self.having("live"):
            if isinstance(each.repair, RuleRepair):
                if grafts.get(each.repair.subject) == each.repair.graft:
                    del grafts[each.repair.subject]
                else:
                    self.drop(each, "superseded")
        for subject, graft in grafts.items():
            repair, reversal = RuleRepair(subject, graft), RuleRepair(subject, None)
            self.candidates.append(
                Candidate(repair, "live", reversal=reversal, record=self.versions.live)
            )

    def drop(self, candidate: Candidate, event: Event, because: str = "") -> None:
        if candidate.record and candidate.state != "live":
            evidence = change_of(candidate, self.versions.model).evidence
            self.versions.close(
                candidate.record,
                f"Closed because {because or 'a newer repair took its place'}. {evidence}",
            )
        candidate.step(event)
        candidate.record = candidate.reversal = None
        gone = [*self.having("lapsed"), *self.having("withdrawn")[:-MOST_WITHDRAWN]]
        self.candidates = [each for each in self.candidates if each not in gone]

    def _supersede(self, newer: Candidate, *states: State) -> None:
        for each in self.having(*states, subject=newer.repair.subject):
            if each is not newer:
                self.drop(each, "superseded")
