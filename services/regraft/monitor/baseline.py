"""How the live model's traffic and labels compare with what is usual for it."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import starmap
from typing import Self

import numpy as np

from regraft.arrays import Codes, Floats
from regraft.estimation.labelled import LabelledBatch
from regraft.estimation.leaf_test import LeafTests
from regraft.estimation.reference import MISSING_BIN, Reference
from regraft.messages import ModelVersion, ShiftedFeature, Traffic
from regraft.messages.models import UPDATER
from regraft.model.model import Model
from regraft.model.rules import Rule
from regraft.model.tree import Tree
from regraft.monitor.flag_rate import FlagRate
from regraft.monitor.recent import RecentTraffic
from regraft.monitor.seasonal import SeasonalBaseline

MOST_BOOSTED, MOST_SHIFTED = 3, 10


@dataclass
class DriftBaseline:
    """All that the monitor knows of the live model, and forgets when a person publishes another."""

    version: int
    model: Model
    since_version: int
    """Summaries from older versions than this were made with other features or bins."""
    leaves: SeasonalBaseline
    features: SeasonalBaseline
    tests: LeafTests
    recent: RecentTraffic
    flags: FlagRate | None = None
    """None until it is needed after a person has changed the model."""

    @classmethod
    def of(cls, live: ModelVersion) -> Self:
        reference, tree = Reference(live.model), live.model.tree
        features = SeasonalBaseline.of(reference.histograms(reference.matrix).astype(float))
        usual = _usual_leaves(tree), features, LeafTests.of(tree), RecentTraffic.of(reference)
        return cls(live.version, live.model, live.version, *usual)

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.model)

    @property
    def flag_rate(self) -> FlagRate:
        self.flags = self.flags or FlagRate.of(self.model)
        return self.flags

    def is_of(self, live: ModelVersion) -> bool:
        return live.version == self.version and live.model.same_bare(self.model)

    def after(self, live: ModelVersion) -> "DriftBaseline":
        """Keeps as much as still holds for a new version."""
        old, new = self.model, live.model
        if live.change.kind == "publish" or old.features != new.features:
            return DriftBaseline.of(live)
        if live.author != UPDATER:
            self.flags = None
        if new.same_bare(old):
            self.version, self.model = live.version, old.with_quick_repairs_of(new)
            return self
        local = live.change.kind in ("replace", "expand")
        tests = self.tests.carried(old.tree, new.tree) if local else LeafTests.of(new.tree)
        same_leaves = np.array_equal(old.tree.ids, new.tree.ids)
        leaves = self.leaves if same_leaves else _usual_leaves(new.tree)
        return replace(self, version=live.version, model=new, leaves=leaves, tests=tests)

    def add_traffic(self, summary: Traffic, time_ms: int) -> None:
        if summary.model_version < self.since_version:
            return
        count, tree = summary.totals.transactions, self.model.tree
        self.flag_rate.add(summary.totals, time_ms)
        self.recent.add(summary.sample)
        if len(summary.histograms) == self.features.usual.size:
            counts = np.array(summary.histograms, float).reshape(self.features.usual.shape)
            self.features.add(counts, count, time_ms)
        by_node = np.zeros(len(tree.ids) + 1)
        by_node[[tree.place.get(leaf, -1) for leaf in summary.leaves]] = summary.leaf_counts
        if (by_leaf := by_node[None, tree.leaves]).sum() == count:
            self.leaves.add(by_leaf, count, time_ms)

    def expects(self, batch: LabelledBatch) -> tuple[Floats, Codes]:
        """The chance that each row is labelled fraud, grafts aside, and the place of its leaf."""
        decided = self.model.decide(batch.columns(self.model.kinds))
        return self.reference.fair_probability(decided), decided.tree_place

    @property
    def leaf_shift(self) -> float:
        return float(self.leaves.shifts()[0])

    def shifted_features(self) -> list[ShiftedFeature]:
        shifts, vanished = self.features.shifts(), self.features.vanished(MISSING_BIN)
        names = list(self.model.kinds)
        return [
            ShiftedFeature(names[place], float(shifts[place]), bool(vanished[place]))
            for place in np.argsort(-shifts - vanished)[:MOST_SHIFTED]
            if shifts[place] > 0.01 or vanished[place]
        ]

    def grown_regions(self) -> list[Rule]:
        conditions = starmap(self.reference.bin_condition, self.features.grown()[:MOST_BOOSTED])
        return [Rule((condition,)) for condition in conditions if condition]

    def grown_leaves(self) -> list[int]:
        tree = self.model.tree
        return [int(tree.ids[tree.leaves[leaf]]) for _, leaf in self.leaves.grown()[:MOST_BOOSTED]]


def _usual_leaves(tree: Tree) -> SeasonalBaseline:
    return SeasonalBaseline.of(tree.seen[None, tree.leaves])
