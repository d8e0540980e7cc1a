"""Changes to the tree, the base and the level: proposes them, tries them, and watches them."""

from dataclasses import dataclass, field, replace

import numpy as np

from regraft.core import Job, Rebuilt
from regraft.estimation.episodes import is_confirmed
from regraft.estimation.evidence import Evidence
from regraft.messages import Change, DriftReport, ModelVersion
from regraft.messages.models import ChangeKind
from regraft.model.model import Model
from regraft.updater import rebuilds
from regraft.updater.leaves import leaf_repairs
from regraft.updater.level import Level
from regraft.updater.lineage import LEVEL, TREE
from regraft.updater.rebuilds import Rebuilds
from regraft.updater.trials import LEAF_BAR, REBUILD_BAR, WATCH_BAR, Bar, Trial
from regraft.updater.workshop import Workshop

LABELS_BETWEEN_TRIALS = 20
LEAF_LABELS = 3000, 3000
SHORTEST_LEAF_TRIAL = 100


@dataclass
class TreeRepairs:
    trial: Trial | None = None
    shadow: ModelVersion | None = None
    """The version under which scorers run the trial's candidate."""
    watch: Trial | None = None
    """The tree and base that the last repair displaced, on trial to come back."""
    level: Level = field(default_factory=Level)
    rebuilds: Rebuilds = field(default_factory=Rebuilds)
    expanded: list[int] = field(default_factory=list)
    labels_since_trial: int = 0

    def start_over(self, shop: Workshop) -> None:
        """A person has put another tree live."""
        self._end_trial(shop, "a person put another tree live")
        self.watch, self.rebuilds.running = None, False
        self.level = Level.at(shop.lineage.model.level)

    def count(self, transactions: int) -> None:
        self.level.gain.transactions += transactions
        for trial in filter(None, (self.trial, self.watch)):
            trial.gain.transactions += transactions
            if trial.level:
                trial.level.gain.transactions += transactions

    def judge(self, fresh: Evidence, shop: Workshop) -> None:
        self.labels_since_trial += len(fresh)
        self.rebuilds.labels_since += int(fresh.bought.sum())
        live, noise = shop.lineage.model, shop.noise
        columns = fresh.columns(live.kinds)
        decided = live.ungrafted.decide(columns)
        for each in filter(None, (self.trial, self.watch)):
            each.share_level(live.level)
        if _follows_level(shop):
            bare = decided if live.level == 1 else live.bare.decide(columns)
            self.level.learn(fresh, bare, live.benefit, noise)
            self._follow_level(shop)
        if (watch := self.watch) and (outcome := watch.judge(fresh, columns, decided, noise)):
            self.watch = None
            if outcome == "won":
                self._end_trial(shop, "the model that it was to improve on was withdrawn")
                self._publish(watch, shop)
        if (trial := self.trial) and (outcome := trial.judge(fresh, columns, decided, noise)):
            self._end_trial(shop, f"it {outcome} its trial")
            if trial.bar == REBUILD_BAR:
                self.rebuilds.judged(outcome == "won", trial.gain.z > trial.bar.final)
            if outcome == "won":
                self._publish(trial, shop)

    def _follow_level(self, shop: Workshop) -> None:
        live, level = shop.lineage.model, self.level
        factor, waiting = level.factor(live.level), shop.lineage.waiting.get(LEVEL)
        if factor == live.level:
            shop.lineage.stop_waiting(LEVEL, "later labels no longer support it")
        if factor == live.level or (
            waiting and level.factor(waiting.model.level) == waiting.model.level
        ):
            return
        kind: ChangeKind = "prune" if factor == 1 else "replace" if live.level == 1 else "refine"
        fit = (
            "no longer fit it"
            if factor == 1
            else "fit it better, each predicted before it was seen"
        )
        change = Change(
            kind,
            f"Set the factor on the odds of every leaf to {factor:.2g}.",
            f"Recent labels {fit}.",
            [int(live.tree.ids[0])],
            level.labels,
            level.gain.per_thousand(),
        )
        shop.offer(LEVEL, replace(live, level=factor), change)

    def _publish(self, trial: Trial, shop: Workshop) -> None:
        displaced, change = shop.lineage.model, trial.judged_change()
        trial.share_level(displaced.level)
        published = shop.offer(TREE, trial.candidate, change)
        if change.kind == "expand":
            nodes = dict.fromkeys((*self.expanded, *change.leaves))
            self.expanded = [node for node in nodes if node in trial.candidate.tree.place]
        if published and trial.bar != WATCH_BAR:
            summary = f"Withdrew version {shop.lineage.last_version}."
            undo = Change(
                "rollback", summary, "The model before it stayed on trial.", change.leaves
            )
            length, level = 4 * rebuilds.period(displaced), self.level if trial.level else None
            self.watch = Trial(displaced.ungrafted, undo, WATCH_BAR, length, level)
        if published and trial.level:
            self.level = trial.level

    def _start_trial(self, candidate: Model, change: Change, bar: Bar, shop: Workshop) -> None:
        self._end_trial(shop, "another candidate went on trial")
        length = max(rebuilds.period(candidate), SHORTEST_LEAF_TRIAL * (bar == LEAF_BAR))
        refitted = bar == REBUILD_BAR and _follows_level(shop)
        level = self.level.for_a_new_tree() if refitted else None
        self.trial = Trial(candidate.ungrafted, change, bar, length, level)
        self.shadow = shop.lineage.write("shadow", candidate, change)

    def _end_trial(self, shop: Workshop, because: str) -> None:
        if self.shadow:
            shop.lineage.close(self.shadow, because)
        self.trial, self.shadow, self.labels_since_trial = None, None, 0

    def try_leaves(self, report: DriftReport, shop: Workshop) -> None:
        significant = [leaf for leaf in report.suspicious_leaves if leaf.evidence == 1]
        # A case that is about to be confirmed explains the labels better than a whole leaf does.
        promising = any(case.belief > 0.5 and not is_confirmed(case) for case in report.cases)
        busy = self.trial is not None and self.trial.bar == LEAF_BAR
        if (
            significant
            and not (promising or busy)
            and self.labels_since_trial >= LABELS_BETWEEN_TRIALS
        ):
            self.labels_since_trial = 0
            if found := leaf_repairs(significant, shop.latest(*LEAF_LABELS), self.expanded, shop):
                self._start_trial(*found, LEAF_BAR, shop)

    def rebuild_jobs(self, shop: Workshop, job_lost: bool) -> list[Job]:
        model = shop.lineage.model.bare
        if "rebuild" in shop.settings.repairs.kinds and not self.trial and self.rebuilds.due(model):
            self.rebuilds.start()
        elif not (job_lost and self.rebuilds.running):
            return []
        for node in self.expanded:
            if node in model.tree.place:
                model = replace(model, tree=model.tree.collapsed(node))
        return [self.rebuilds.job(model, shop.latest(*rebuilds.LABELS), shop.settings.seed)]

    def take(self, result: Rebuilt, shop: Workshop) -> None:
        if not self.rebuilds.running or result.job != self.rebuilds.started:
            return
        self.rebuilds.running = False
        if (model := result.model) is None or self.trial:
            return
        if model.base is None:
            ids = model.tree.ids + np.int32(shop.lineage.next_node_id)
            model = replace(model, tree=replace(model.tree, ids=ids))
        summary = f"Rebuilt the {'tree' if model.base is None else 'base'} with recent labels."
        change = Change("rebuild", summary, "Many labels had come in.", [])
        self._start_trial(model, change, REBUILD_BAR, shop)


def _follows_level(shop: Workshop) -> bool:
    return "replace" in shop.settings.repairs.kinds
