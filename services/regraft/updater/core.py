"""The updater's core: settled labels and commands go in; model versions come out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from regraft.chargebacks.sample import MaturedSample
from regraft.core import Job, Rebuilt, load_state, save_state
from regraft.estimation.confirmed import explained, is_confirmed
from regraft.estimation.labelled import LabelledBatch
from regraft.estimation.parameters import GATE, MOST_REMEMBERED, REFITS
from regraft.estimation.reference import Reference
from regraft.estimation.settled import from_message
from regraft.messages import (
    Command,
    CommandResult,
    ConfirmedPattern,
    DriftReport,
    MaturedRows,
    Message,
    ModelVersion,
    SettledLabels,
    Traffic,
)
from regraft.messages.models import UPDATER
from regraft.settings import Settings
from regraft.updater.approval import Hold
from regraft.updater.candidate import PENDING
from regraft.updater.commands import TREE_SUBJECTS, obey
from regraft.updater.docket import Docket
from regraft.updater.grafts import propose_rules
from regraft.updater.leaves import LeafEvidence
from regraft.updater.refits import RefitSchedule
from regraft.updater.repairs import RuleId, TreeRepair


@dataclass
class State:
    docket: Docket = field(default_factory=Docket)
    refits: RefitSchedule = field(default_factory=RefitSchedule)
    matured: MaturedSample = field(default_factory=MaturedSample)
    confirmed: list[ConfirmedPattern] = field(default_factory=list)
    commands_done: list[str] = field(default_factory=list)
    transactions: int = 0
    """The monitor's count, at its last message."""
    labels_since_leaves: int = 0
    """Since the leaves were last looked at."""


class Updater:
    """It takes each message by itself, so how they are batched changes nothing."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._state = settings, State()
        self._reference: Reference | None = None
        self._job_lost = False

    def snapshot(self) -> dict[str, bytes]:
        return save_state(self._state)

    def restore(self, snapshot: Mapping[str, bytes]) -> None:
        self._state, self._job_lost = load_state(State, snapshot), True

    def restate(self) -> list[Message]:
        docket = self._state.docket
        standing = [docket.versions.live, *(each.record for each in docket.having("waiting"))]
        return [*sorted(filter(None, standing), key=lambda each: each.version)]

    def step(self, inputs: Sequence[Message | Rebuilt], now_ms: int) -> list[Message | Job]:
        versions, jobs = self._state.docket.versions, []
        versions.now_ms = now_ms
        for message in inputs:
            if isinstance(message, SettledLabels | Traffic | DriftReport):
                # If every version was lost, these still tell which numbers have been used.
                versions.last_version = max(versions.last_version, message.model_version)
            if isinstance(message, SettledLabels) and versions.live:
                jobs += self._learn(message)
            elif isinstance(message, MaturedRows):
                self._state.matured.add(message)
            elif isinstance(message, Command):
                self._obey(message)
            elif isinstance(message, Rebuilt):
                self._propose_refit(message)
            elif isinstance(message, ModelVersion):
                self._adopt(message)
        if self._job_lost and self._state.refits.running and not jobs:
            jobs.append(self._refit_job())
        written, versions.written, self._job_lost = versions.written, [], False
        return [*written, *jobs]

    def _learn(self, message: SettledLabels) -> list[Job]:
        state, docket, repairs = self._state, self._state.docket, self._settings.repairs
        docket.versions.time_ms, state.confirmed = message.time_ms, message.confirmed
        for each in docket.candidates:
            each.trial.transactions += max(message.transactions - state.transactions, 0)
        state.transactions = message.transactions
        if message.labels:
            # A refit may have learnt a matured row already, so its label is no fresh evidence.
            self._try_candidates(state.matured.younger(from_message(message)), message.noise)
        if repairs.mode == "off":
            return []
        if "graft" in repairs.kinds:
            propose_rules(message.patterns, docket)
        docket.judge(message.patterns, message.operators_disagree, repairs)
        if state.labels_since_leaves >= GATE.few:
            self._propose_odds(message)
        if "rebuild" in repairs.kinds and state.refits.is_due(
            docket.versions.model, message.time_ms, state.matured
        ):
            state.matured.periods_since_refit = 0
            state.refits.start(message.time_ms)
            return [self._refit_job()]
        return []

    def _try_candidates(self, batch: LabelledBatch, noise: float) -> None:
        state, docket, live = self._state, self._state.docket, self._state.docket.versions.model
        if len(fresh := batch[~batch.rows["settled"]]):
            decided = live.decide(columns := fresh.columns(live.kinds))
            # The tree must not learn an attack that a rule handles, and will drop when it ends.
            ordinary = (decided.leaf >= 0) & (explained(state.confirmed, fresh, live.kinds) == 0)
            docket.try_on(fresh, columns, decided, ordinary, noise)
            docket.labels.add(fresh[decided.leaf >= 0], REFITS.memory, REFITS.memory)
            state.refits.labels_since += int((fresh.bought & ordinary).sum())
            state.labels_since_leaves += int(ordinary.sum())
        if len(fresh) < len(batch):
            docket.labels.add(batch[batch.rows["settled"]], REFITS.memory, REFITS.memory)

    def _ordinary_labels(self, most: int) -> LabelledBatch:
        docket = self._state.docket
        latest = docket.labels.latest(most, most)
        added = explained(self._state.confirmed, latest, docket.versions.model.kinds)
        return latest[added == 0]

    def _propose_odds(self, message: SettledLabels) -> None:
        docket, kinds = self._state.docket, self._settings.repairs.kinds
        self._state.labels_since_leaves, live = 0, docket.versions.model
        # A pattern that is about to be confirmed explains the labels better than a whole leaf does.
        if any(each.belief > 1 / 2 and not is_confirmed(each) for each in message.patterns):
            return
        if self._reference is None or not live.same_bare(self._reference.model):
            self._reference = Reference(live)

        def evidence(most: int) -> LeafEvidence:
            assert self._reference is not None
            return LeafEvidence(live, self._ordinary_labels(most), self._reference, message.noise)

        leaves = [each for each in message.suspicious_leaves if each.evidence == 1]
        repairs = []
        if leaves and not docket.having(*PENDING, subject="leaves"):
            repairs.append(
                evidence(REFITS.memory).leaf_repair(leaves, docket.versions.next_node_id, kinds)
            )
        if "replace" in kinds and not docket.having(*PENDING, subject="level"):
            repairs.append(evidence(GATE.level_labels).level_repair())
        for repair in filter(None, repairs):
            docket.propose(repair)

    def _refit_job(self) -> Job:
        state, live = self._state, self._state.docket.versions.model
        labelled = state.matured.younger(self._ordinary_labels(REFITS.memory))
        matured = state.matured.in_order()
        matured = matured[explained(state.confirmed, matured, live.kinds) == 0]
        return state.refits.job(live, labelled, matured, self._settings.seed)

    def _propose_refit(self, result: Rebuilt) -> None:
        refits, docket = self._state.refits, self._state.docket
        if not refits.running or result.job != refits.started:
            return
        refits.running = False
        if (model := result.model) is not None:
            if model.base is None:
                ids = model.tree.ids + np.int32(docket.versions.next_node_id)
                model = replace(model, tree=replace(model.tree, ids=ids))
            docket.propose(TreeRepair("refit", model))

    def _obey(self, command: Command) -> None:
        state, versions = self._state, self._state.docket.versions
        if command.id in state.commands_done:
            return
        state.commands_done = [*state.commands_done, command.id][-MOST_REMEMBERED:]
        refusal = obey(command, state.docket, self._settings.monitor.window)
        if refusal is None and command.model is not None:
            state.refits.running = False  # It is of the model before.
        live = versions.live.version if versions.live and refusal is None else None
        versions.written.append(CommandResult(command.id, live, refusal))

    def _adopt(self, version: ModelVersion) -> None:
        """Carries on from a version that is already on the topic, after the state was lost."""
        docket = self._state.docket
        docket.versions.note(version)
        if version.status in ("waiting", "shadow"):
            docket.versions.close(version, "the updater lost its state.")
        elif version.status == "live":
            docket.watch_live_rules()
            if version.change.kind == "rollback" and version.author != UPDATER:
                for subject in (*TREE_SUBJECTS, *map(RuleId, version.change.leaves)):
                    docket.approvals.hold(Hold(subject))
