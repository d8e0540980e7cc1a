"""Features cut into bins around one fraud, the seed: the search for its pattern runs on these."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from regraft.arrays import Bools, Bytes, Floats, Ints, compiled
from regraft.estimation.labelled import LabelledBatch
from regraft.estimation.reference import ordered
from regraft.model.features import Kind
from regraft.model.rules import Condition, Rule

_TAIL = np.linspace(0, np.sqrt(1 / 2), 35)[1:] ** 2
QUANTILES = np.concatenate([_TAIL, 1 - _TAIL[-2::-1]])
"""Finest in the tails, where new fraud usually is."""
_NEAR = np.linspace(0, 0.2, 10)[2:] ** 2
AROUND_SEED = np.concatenate([-_NEAR, _NEAR])
"""Further edges at these shares of traffic from the seed, for a pattern in a narrow band."""
TOP = len(QUANTILES) + len(AROUND_SEED)
"""The last bin."""
NO_BIN = TOP + 1
"""Where a missing number goes: outside every range."""


@dataclass(frozen=True, eq=False)
class Grid:
    kinds: dict[str, Kind]
    edges: Floats
    """(features, TOP): each bin's upper edge, padded with infinity."""
    seed: Floats
    seed_categories: dict[int, str]

    @classmethod
    def around(cls, seed: LabelledBatch, kinds: dict[str, Kind], traffic: Floats) -> Self:
        values, edges = seed.matrix(kinds)[0].copy(), np.full((len(kinds), TOP), np.inf)
        for place, kind in enumerate(kinds.values()):
            # An earlier model may have read this field as a number.
            if kind == "category" and values[place] not in seed.names:
                values[place] = np.nan
        for own, known, value in zip(edges, ordered(traffic), values, strict=True):
            if len(known):
                near = np.searchsorted(known, value) + AROUND_SEED * len(known)
                ranks = np.concatenate([QUANTILES * len(known), near]).astype(int)
                cuts = np.unique(known.take(ranks, mode="clip"))
                own[: len(cuts)] = cuts
        categories = {
            place: seed.names[int(values[place])]
            for place, kind in enumerate(kinds.values())
            if kind == "category" and not np.isnan(values[place])
        }
        return cls(kinds, edges, values, categories)

    @cached_property
    def matched(self) -> Bools:
        """The features on which a rule can only ask for the same as the seed: a category, a gap."""
        return np.isnan(self.seed) | [kind == "category" for kind in self.kinds.values()]

    @cached_property
    def seed_bins(self) -> Bytes:
        return self.bins(self.seed[None]).ravel()

    def bins(self, values: Floats) -> Bytes:
        """(features, rows). A matched feature has bin 1 where it is as the seed, and else bin 0."""
        return _bins(np.ascontiguousarray(values.T), self.edges, self.seed, self.matched)

    def rule(self, box: Ints) -> Rule:
        if (key := box.tobytes()) not in self._rules:
            if len(self._rules) > 1000:
                self._rules.clear()
            slots = [slot for slot in sorted(box.tolist()) if slot[0] >= 0]
            self._rules[key] = Rule(tuple(self._condition(*slot) for slot in slots))
        return self._rules[key]

    @cached_property
    def _rules(self) -> dict[bytes, Rule]:
        """Each plan asks for mostly the same ones as the last."""
        return {}

    @cached_property
    def _names(self) -> list[str]:
        return list(self.kinds)

    @cached_property
    def _bounds(self) -> list[list[float]]:
        return [[-np.inf, *edges, np.inf] for edges in self.edges.tolist()]

    def _condition(self, place: int, low: int, high: int) -> Condition:
        name = self._names[place]
        if place in self.seed_categories:
            return Condition(name, category=self.seed_categories[place])
        if self.matched[place]:
            return Condition(name, above=np.inf, or_missing=True)
        return Condition(name, self._bounds[place][low], self._bounds[place][high + 1])


@compiled
def _bins(by_feature: Floats, edges: Floats, seed: Floats, matched: Bools) -> Bytes:
    bins = np.empty(by_feature.shape, np.uint8)
    for place in range(len(edges)):
        values, own = by_feature[place], edges[place]
        for row, value in enumerate(values):
            if matched[place]:
                both_missing = np.isnan(value) and np.isnan(seed[place])
                bins[place, row] = value == seed[place] or both_missing
            elif np.isnan(value):
                bins[place, row] = NO_BIN
            else:
                below = 0
                for edge in range(TOP):
                    below += int(own[edge] < value)
                bins[place, row] = below
    return bins
