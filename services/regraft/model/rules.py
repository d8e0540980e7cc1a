"""Rules: regions of traffic that can be said in words, and tested on a batch at once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from regraft.arrays import Bools, Floats, Ints, compiled
from regraft.model.columns import Categories, Columns
from regraft.model.features import Feature
from regraft.profiles import words


@dataclass(frozen=True)
class Condition:
    """A test of one feature."""

    feature: str
    """The feature's name."""
    above: float = -math.inf
    """A number must be greater than this. Infinity admits no value, so only missing ones."""
    at_most: float = math.inf
    """A number must be no greater than this."""
    category: str | None = None
    """For a category, the one it must be."""
    or_missing: bool = False
    """Whether a missing value passes."""

    def __str__(self) -> str:
        if said := words.of_range(self.feature, self.above, self.at_most, self.or_missing):
            return said
        if self.above == math.inf:
            return f"{self.feature} is missing"
        if self.category is not None:
            test = f'is "{self.category}"'
        elif self.above == -math.inf:
            test = "is present" if self.at_most == math.inf else f"≤ {self.at_most:.6g}"
        elif self.at_most == math.inf:
            test = f"> {self.above:.6g}"
        else:
            test = f"is between {self.above:.6g} and {self.at_most:.6g}"
        return f"{self.feature} {test}{' or missing' if self.or_missing else ''}"


@dataclass(frozen=True)
class Rule:
    """A region of traffic."""

    conditions: tuple[Condition, ...]
    """All must hold."""

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))

    def applies_to(self, kinds: Mapping[str, str]) -> bool:
        """Whether these features include each that the rule tests, of the same kind."""
        return all(
            each.feature in kinds
            and (
                each.above == math.inf
                or (each.category is None) == (kinds[each.feature] == "number")
            )
            for each in self.conditions
        )


class RuleSet:
    """Rules laid out as arrays. A category condition is a bound on a column of 0s and 1s."""

    def __init__(self, rules: Sequence[Rule], features: Sequence[Feature] = ()) -> None:
        """With `features`, a rule on a known category takes in its other spellings too."""
        self._known = {feature.name: feature for feature in features}
        conditions = [condition for rule in rules for condition in rule.conditions]
        self._inputs = list(dict.fromkeys((c.feature, c.category) for c in conditions))
        place = {key: index for index, key in enumerate(self._inputs)}
        self._ends = np.cumsum([len(rule.conditions) for rule in rules], dtype=np.int64)
        self._input = np.array([place[c.feature, c.category] for c in conditions], np.int64)
        self._above = np.array([c.above if c.category is None else 0.5 for c in conditions], float)
        self._at_most = np.array([c.at_most for c in conditions], float)
        self._or_missing = np.array([c.or_missing for c in conditions], bool)

    @property
    def features(self) -> set[str]:
        return {feature for feature, _ in self._inputs}

    def holds(self, columns: Columns) -> Bools:
        """Whether each rule holds for each row, as (rules, rows)."""
        inputs = np.empty((len(self._inputs), len(next(iter(columns.values())))))
        spellings: dict[str, list[tuple[str, str]]] = {}
        for place, (feature, category) in enumerate(self._inputs):
            column = columns[feature]
            if isinstance(column, Categories):
                if feature not in spellings:
                    known = self._known[feature].respelt(column) if self._known else column
                    spellings[feature] = list(zip(column.names, known.names, strict=True))
                matches = [category in names for names in spellings[feature]]
                column = np.array([*matches, np.nan])[column.codes]
            inputs[place] = column
        return _holds(inputs, self._ends, self._input, self._above, self._at_most, self._or_missing)


@compiled
def _holds(
    inputs: Floats, ends: Ints, which: Ints, above: Floats, at_most: Floats, or_missing: Bools
) -> Bools:
    holds = np.ones((len(ends), inputs.shape[1]), np.bool_)
    start = 0
    for rule, end in enumerate(ends):
        inside = holds[rule]
        for condition in range(start, end):
            values, missing = inputs[which[condition]], or_missing[condition]
            low, high = above[condition], at_most[condition]
            for row in range(len(values)):
                value = values[row]
                inside[row] &= ((value > low) & (value <= high)) | (missing & (value != value))
        start = end
    return holds
