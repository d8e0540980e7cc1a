"""Label requests with their answers, as columns."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from regraft.arrays import Bools, Floats, Ints, Records
from regraft.model.columns import Categories, Column, Columns
from regraft.model.features import Kind

AUDIT = -(2**31)
"""The `lead` of a request that no lead drew."""

ROW = np.dtype(
    [
        ("key", "i8"),  # The fingerprint of the transaction's id.
        ("card", "i8"),  # Likewise of its card, or 0.
        ("time_ms", "i8"),
        ("seen_at_ms", "i8"),
        ("labelled_at_ms", "i8"),
        ("chance", "f8"),
        ("amount", "f8"),
        ("probability", "f8"),
        ("tree_probability", "f8"),
        ("label", "f8"),  # 1, 0, or NaN while it is unknown.
        ("lead", "i4"),
        ("flagged", "?"),
        ("answered", "?"),  # True for "can't tell" too.
        ("counted", "?"),  # Answered in time to be evidence.
        ("repeat", "?"),  # Its card or a twin has shown fraud, so it shows no new pattern.
    ]
)


def fingerprint(text: str, size: int = 7) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=size).digest())


@lru_cache(maxsize=4096)
def category_value(name: str) -> int:
    """Stands for a category whether or not any model knows it. It is exact as a float."""
    return fingerprint(name, 6)


def portable(columns: Columns) -> Floats:
    """A matrix with each category as its `category_value`."""
    return np.array(
        [
            [np.nan if name is None else category_value(name) for name in column.tolist()]
            if isinstance(column, Categories)
            else column
            for column in columns.values()
        ],
        float,
    ).T


@dataclass(frozen=True, eq=False)
class Evidence:
    rows: Records
    values: Floats
    """(rows, fields): numbers, or `category_value`s. NaN where missing."""
    fields: Mapping[str, int]
    """Where each field is in `values`."""
    names: Mapping[int, str]
    """The category for each `category_value`."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        picked = np.arange(len(self))[rows]  # Indexing records with `take` is the quick way.
        return type(self)(self.rows.take(picked), self.values[picked], self.fields, self.names)

    @property
    def labels(self) -> Floats:
        return self.rows["label"]

    @property
    def bought(self) -> Bools:
        """False for a review, which costs no budget."""
        return np.asarray(~self.rows["flagged"] | (self.rows["chance"] < 1))

    def without_repeats(self) -> Self:
        return self[~self.rows["repeat"]] if self.rows["repeat"].any() else self

    def matrix(self, kinds: Mapping[str, Kind]) -> Floats:
        """The values of these features, in this order."""
        if list(kinds) == list(self.fields):
            return self.values
        padded = np.column_stack([self.values, np.full(len(self), np.nan)])
        return padded.take([self.fields.get(name, -1) for name in kinds], axis=1)

    def columns(self, kinds: Mapping[str, Kind]) -> Columns:
        columns: dict[str, Column] = dict(zip(kinds, self.matrix(kinds).T, strict=True))
        for name, kind in kinds.items():
            if kind == "category":
                values = np.nan_to_num(np.asarray(columns[name]), nan=-1).astype(np.int64)
                columns[name] = Categories.of([self.names.get(value) for value in values.tolist()])
        return columns
