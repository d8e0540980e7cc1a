"""The fields that a model reads, and how columns of them become one matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from regraft.arrays import Floats
from regraft.model.category_codes import code_finder
from regraft.model.columns import Categories, Column, Columns

Kind = Literal["number", "category"]


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind = "number"
    categories: tuple[str, ...] = ()
    """The known categories, commonest first. A category's code is its place here."""
    derived: bool = False
    """Whether Regraft works it out, from profiles or the time, so that no input holds it."""

    @property
    def unseen(self) -> int:
        """The code of every category that is not known."""
        return len(self.categories)

    @cached_property
    def _code_of(self) -> Callable[[str, int], int]:
        return code_finder(self.categories)

    def codes_of(self, names: Sequence[str]) -> list[int]:
        """A name that is only another spelling of one known category has its code."""
        code_of, unseen = self._code_of, self.unseen
        return [code_of(name, unseen) for name in names]

    def respelt(self, column: Categories) -> Categories:
        """With each known category spelt as in training."""
        known, unseen = self.categories, self.unseen
        pairs = zip(column.names, self.codes_of(column.names), strict=True)
        return Categories(column.codes, [name if c == unseen else known[c] for name, c in pairs])

    def encode(self, column: Column) -> Floats:
        if not isinstance(column, Categories):
            return column
        return np.array([*self.codes_of(column.names), np.nan])[column.codes]

    def decode(self, values: Floats) -> Column:
        if self.kind == "number":
            return values
        codes = np.nan_to_num(values, nan=-1).astype(np.int32)
        return Categories(codes, [*self.categories, "(unseen)"])


class Encoder:
    """Picks the features' columns, as numbers or category codes with NaN where missing."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._names = [feature.name for feature in features]
        self._coded = [(place, f) for place, f in enumerate(features) if f.kind == "category"]

    def each(self, columns: Columns) -> list[Floats]:
        picked: list[Any] = [columns[name] for name in self._names]
        for place, feature in self._coded:
            picked[place] = feature.encode(picked[place])
        return picked


def encode(features: Sequence[Feature], columns: Columns) -> Floats:
    """A matrix of (rows, features) in column order."""
    return np.array(Encoder(features).each(columns), float).T


def respelt(features: Sequence[Feature], columns: Columns) -> Columns:
    """For columns that leave the model's hands, where names are compared exactly."""
    spelt = dict(columns)
    for feature in features:
        if isinstance(column := columns[feature.name], Categories):
            spelt[feature.name] = feature.respelt(column)
    return spelt


def decode(features: Sequence[Feature], matrix: Floats) -> Columns:
    return {
        feature.name: feature.decode(matrix[:, place]) for place, feature in enumerate(features)
    }
