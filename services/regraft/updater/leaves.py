"""Proposes new odds for leaves whose labels disagree with them, or for every leaf at once."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from regraft.arrays import Floats, Ints
from regraft.estimation.labelled import LabelledBatch
from regraft.estimation.parameters import GATE, STRONG_NATS
from regraft.estimation.reference import Reference
from regraft.learning.repairs import best_multiplier, repair_leaf, without_needless_expansions
from regraft.messages import SuspiciousLeaf
from regraft.model.features import encode
from regraft.model.history import Examples
from regraft.model.model import Model
from regraft.updater.gate import as_labelled
from regraft.updater.repairs import Miscount, TreeRepair


class LeafEvidence:
    """Recent labels, with what the live tree and base expected of each."""

    def __init__(
        self, live: Model, batch: LabelledBatch, reference: Reference, noise: float
    ) -> None:
        self._live, self._batch = live.ungrafted, batch
        self._matrix = encode(live.features, columns := batch.columns(live.kinds))
        decided = self._live.decide(columns, self._matrix)
        self._leaves = live.tree.ids[decided.tree_place]
        self._expected: Floats = as_labelled(reference.fair_probability(decided), noise)

    def leaf_repair(
        self, suspicious: Sequence[SuspiciousLeaf], next_id: int, allowed: Collection[str]
    ) -> TreeRepair | None:
        """None if every leaf is best kept as it is."""
        model, miscounts = self._live, []
        for leaf in suspicious:
            recent = self._batch.rows["time_ms"] >= leaf.since_ms
            rows = np.flatnonzero((self._leaves == leaf.leaf) & recent)[-GATE.horizon :]
            labelled = Examples(self._matrix[rows], self._batch.labels[rows], np.ones(len(rows)))
            first_id = max(next_id, int(model.tree.ids.max()) + 1)
            repair = repair_leaf(
                model, leaf.leaf, labelled, self._expected[rows], first_id, "expand" in allowed
            )
            if repair and repair.kind in allowed:
                model = replace(model, tree=repair.tree)
                miscounts.append(self._miscount(leaf.leaf, rows, repair.kind == "expand"))
        model = replace(model, tree=without_needless_expansions(model.tree))
        return TreeRepair("leaves", model, tuple(miscounts)) if miscounts else None

    def level_repair(self) -> TreeRepair | None:
        """None unless one factor on all the odds fits the latest labels clearly better."""
        rows = np.arange(len(self._batch))[-GATE.level_labels :]
        factor, nats = best_multiplier(self._batch.labels[rows], self._expected[rows])
        if nats < STRONG_NATS:
            return None
        model = replace(self._live, level=self._live.level * factor)
        return TreeRepair("level", model, (self._miscount(int(model.tree.ids[0]), rows),))

    def _miscount(self, node: int, rows: Ints, expanded: bool = False) -> Miscount:
        frauds, expected = self._batch.labels[rows].sum(), self._expected[rows].sum()
        return Miscount(node, len(rows), int(frauds), float(expected), expanded)
