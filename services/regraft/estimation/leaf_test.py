"""A significance test for each leaf that stays valid however often it is looked at.

If a leaf's odds were really m times the model's, a label y would be m^y / (1 - p + m p) times as
likely. The Shiryaev-Roberts statistic R <- (R + w) * that ratio sums this over every moment at
which the change may have begun. While the model is right, alarms are on average at least THRESHOLD
labels apart. The weight w is at most 1, and less for a label that could say little: otherwise a
safe leaf would come under suspicion merely for being labelled often.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from regraft.arrays import Bools, Codes, Floats, Ints, Records, compiled
from regraft.messages import SuspiciousLeaf
from regraft.model.tree import Tree

_RISES = np.array([2.0, 4, 16, 64])
MULTIPLIERS = np.concatenate([_RISES, 1 / _RISES])
TOLERANCE = 1.5
"""A leaf's odds are an estimate, so odds within this factor of them count as right."""
TELLING = 0.1
"""A label has its full weight if it is this likely to be fraud, with the change or without."""
SUSPICION = 100.0
THRESHOLD = SUSPICION**2


@dataclass
class LeafTests:
    """A row for each node of the tree."""

    statistics: Floats
    since_ms: Ints
    """When the statistic last showed nothing."""

    @classmethod
    def of(cls, tree: Tree) -> Self:
        return cls(np.zeros((len(tree.ids), len(MULTIPLIERS))), np.zeros(len(tree.ids), np.int64))

    def carried(self, old: Tree, new: Tree) -> Self:
        """Keeps the evidence about the leaves that a new version left alone."""
        tests = self.of(new)
        for node_id, place in new.place.items():
            was = old.place.get(node_id)
            if was is not None and old.multiplier[was] == new.multiplier[place]:
                tests.statistics[place] = self.statistics[was]
                tests.since_ms[place] = self.since_ms[was]
        return tests

    def add(self, places: Codes, probability: Floats, rows: Records) -> None:
        """`rows` are a LabelledBatch's."""
        columns = (np.ascontiguousarray(rows[name]) for name in ("label", "same_card", "time_ms"))
        _add(self.statistics, self.since_ms, places, probability, *columns)

    def rising(self, places: Codes) -> Bools:
        return np.asarray(self.statistics[places][:, MULTIPLIERS > 1].mean(axis=1) > SUSPICION)

    def suspicious(self, tree: Tree) -> list[SuspiciousLeaf]:
        mean = self.statistics.mean(axis=1)
        return [
            SuspiciousLeaf(
                leaf=int(tree.ids[place]),
                multiplier=float(MULTIPLIERS[self.statistics[place].argmax()]),
                evidence=min(float(np.log(mean[place]) / np.log(THRESHOLD)), 1.0),
                since_ms=int(self.since_ms[place]),
            )
            for place in tree.leaves[mean[tree.leaves] > SUSPICION]
        ]


@compiled
def _add(
    statistics: Floats,
    since_ms: Ints,
    places: Codes,
    probability: Floats,
    labels: Floats,
    repeats: Bools,
    times_ms: Ints,
) -> None:
    for row, place in enumerate(places):
        own = statistics[place]
        if own.mean() < np.sqrt(SUSPICION):
            since_ms[place] = times_ms[row]
        for index, multiplier in enumerate(MULTIPLIERS):
            # One card's frauds are no proof of a rise, but without them a leaf would seem to fall.
            if repeats[row] and multiplier > 1:
                continue
            odds = probability[row] / (1 - probability[row])
            odds *= TOLERANCE if multiplier > 1 else 1 / TOLERANCE
            ratio = multiplier ** labels[row] * (1 + odds) / (1 + multiplier * odds)
            weight = min(probability[row] * max(multiplier, 1) / TELLING, 1)
            # The cap lets an alarm clear soon after its cause ends.
            own[index] = min((own[index] + weight) * ratio, SUSPICION * THRESHOLD)
