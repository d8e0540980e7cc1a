"""Label requests with their answers and features, as columns."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain
from typing import Self

import numpy as np

from regraft.arrays import Bools, Floats, Ints, Records
from regraft.messages import Transaction
from regraft.model.columns import Categories, Column, Columns
from regraft.model.features import Kind

AUDIT = -(2**31)
"""The `lead` of a request that the random audit drew."""

ROW = np.dtype(
    [
        ("key", "i8"),  # The fingerprint of the transaction's id.
        ("card", "i8"),  # Likewise of its card, or 0.
        ("operator", "i8"),  # Likewise of whoever answered, or 0.
        ("time_ms", "i8"),
        ("requested_at_ms", "i8"),
        ("labelled_at_ms", "i8"),
        ("chance", "f8"),  # Its inclusion probability.
        ("amount", "f8"),
        ("probability", "f8"),
        ("tree_probability", "f8"),
        ("label", "f8"),  # 1, 0, or NaN while it is unknown.
        ("lead", "i4"),  # The sampling plan's stratum that drew it.
        ("flagged", "?"),
        ("answered", "?"),  # True for "can't tell" too.
        ("settled", "?"),  # Its label has been passed on as evidence.
        ("same_card", "?"),  # Its card has shown fraud before, so it shows nothing new.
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
    values = [
        [np.nan if name is None else category_value(name) for name in column.tolist()]
        if isinstance(column, Categories)
        else column
        for column in columns.values()
    ]
    return np.array(values, float).T


def is_bought(rows: Records) -> Bools:
    """False for a review, which costs no budget."""
    return np.asarray(~rows["flagged"] | (rows["chance"] < 1))


@dataclass(eq=False)
class LabelledBatch:
    """Rows of type ROW, and their features by name, whichever model asked for them."""

    rows: Records = field(default_factory=lambda: np.zeros(0, ROW))
    values: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    """(rows, fields): numbers, or `category_value`s. NaN where missing."""
    fields: list[str] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    """The category for each `category_value`, and perhaps others."""

    @classmethod
    def of(cls, rows: Records, transactions: Sequence[Transaction]) -> Self:
        names = {category_value(n): n for each in transactions for n in each.categories.values()}
        known = [
            each.numbers | {name: category_value(n) for name, n in each.categories.items()}
            for each in transactions
        ]
        fields = list(dict.fromkeys(chain.from_iterable(known)))
        values = [[each.get(name, np.nan) for name in fields] for each in known]
        return cls(rows, np.array(values, float).reshape(len(rows), len(fields)), fields, names)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | Ints | Bools) -> "LabelledBatch":
        picked = np.arange(len(self))[rows]  # Indexing records with `take` is the quick way.
        return LabelledBatch(self.rows.take(picked), self.values[picked], self.fields, self.names)

    @property
    def labels(self) -> Floats:
        return self.rows["label"]

    @property
    def bought(self) -> Bools:
        return is_bought(self.rows)

    def names_used(self) -> dict[int, str]:
        used = self.names.keys() & self.values.ravel().tolist() if self.names else ()
        return {int(value): self.names[value] for value in sorted(used)}

    def without_same_card(self) -> "LabelledBatch":
        return self[~self.rows["same_card"]] if self.rows["same_card"].any() else self

    def matrix(self, fields: Sequence[str] | Mapping[str, Kind]) -> Floats:
        """The values of these features, in this order."""
        if list(fields) == self.fields:
            return self.values
        places = {name: place for place, name in enumerate(self.fields)}
        padded = np.column_stack([self.values, np.full(len(self), np.nan)])
        return padded.take([places.get(name, -1) for name in fields], axis=1)

    def columns(self, kinds: Mapping[str, Kind]) -> Columns:
        columns: dict[str, Column] = dict(zip(kinds, self.matrix(kinds).T, strict=True))
        for name, kind in kinds.items():
            if kind == "category":
                values = np.nan_to_num(np.asarray(columns[name]), nan=-1).astype(np.int64)
                columns[name] = Categories.of([self.names.get(value) for value in values.tolist()])
        return columns


@dataclass(eq=False)
class Table(LabelledBatch):
    """A batch that grows at its end, into spare rows, so that most of a snapshot stays the same."""

    size: int = 0

    def __len__(self) -> int:
        return self.size

    @cached_property
    def slots(self) -> dict[int, int]:
        """By key."""
        return {key: slot for slot, key in enumerate(self.rows["key"][: self.size].tolist())}

    def append(self, batch: LabelledBatch) -> None:
        start, end = self.size, self.size + len(batch)
        if new := [name for name in batch.fields if name not in self.fields]:
            self.fields = [*self.fields, *new]
        if new or end > len(self.rows):
            more = 2 * end - len(self.rows) if end > len(self.rows) else 0
            self.rows = np.concatenate([self.rows, np.zeros(more, ROW)])
            self.values = np.pad(self.values, ((0, more), (0, len(new))), constant_values=np.nan)
        self.rows[start:end], self.values[start:end] = batch.rows, batch.matrix(self.fields)
        self.slots.update(zip(batch.rows["key"].tolist(), range(start, end), strict=True))
        self.names.update(batch.names_used())
        self.size = end

    def keep(self, slots: Ints | Bools) -> None:
        kept = self[slots]
        self.rows, self.values, self.names = kept.rows, kept.values, kept.names_used()
        self.size = len(kept)
        vars(self).pop("slots", None)


@dataclass(eq=False)
class LabelStore(Table):
    """The latest settled labels, with any corrections."""

    def add(self, batch: LabelledBatch, bought: int, reviews: int) -> None:
        """Keeps at least so many. A label whose key is known replaces the earlier verdict."""
        slots = np.array([self.slots.get(key, -1) for key in batch.rows["key"].tolist()], int)
        self.rows["label"][slots[slots >= 0]] = batch.labels[slots >= 0]
        self.append(batch[slots < 0])
        if self.size > 2 * (bought + reviews):
            self.keep(self._latest(bought, reviews))

    def latest(self, bought: int, reviews: int) -> LabelledBatch:
        """Up to so many of each, in the order of their event times."""
        slots = self._latest(bought, reviews)
        return self[slots[np.argsort(self.rows["time_ms"][slots], kind="stable")]]

    def _latest(self, bought: int, reviews: int) -> Ints:
        rows = self.rows[: self.size]
        known, paid = ~np.isnan(rows["label"]), is_bought(rows)
        kinds = np.flatnonzero(known & paid)[-bought:], np.flatnonzero(known & ~paid)[-reviews:]
        return np.sort(np.concatenate(kinds))
