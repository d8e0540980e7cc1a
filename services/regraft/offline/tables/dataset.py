"""A table with roles given to its columns, ready to learn from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from regraft.arrays import Bools, Floats, Ints
from regraft.errors import RegraftError
from regraft.model.columns import Column, Texts
from regraft.model.features import Kind
from regraft.offline.tables.cells import CellError, refuse
from regraft.offline.tables.entities import to_entity
from regraft.offline.tables.features import category_names, kind_of, to_columns, to_numbers
from regraft.offline.tables.labels import apply_meanings, label_meanings, spellings
from regraft.offline.tables.names import find_column, find_columns, matching
from regraft.offline.tables.numbers import whole_if_exact
from regraft.offline.tables.reading import Source, index_columns, to_frame
from regraft.offline.tables.times import to_times_ms
from regraft.offline.time_units import check_unit
from regraft.privacy import refuse_private, screened
from regraft.profiles import CARD, Entity

USUAL_WEIGHT = "sample_weight"
"""The column that `labels export` writes. As a feature it would leak the label."""

Kinds = Mapping[str, Kind | None]

_SINGLE_ROLES = ("label", "amount", "time", "time_of_day", "id", "weight", "base_field")
_LISTS = ("ignore", "keep", "category", "entity")
MAX_ENTITIES = 8


@dataclass(frozen=True)
class Roles:
    """Which column is which. `positive` is the label value that means fraud."""

    label: str | None = None
    amount: str | None = None
    time: str | None = None
    id: str | None = None
    weight: str | None = None
    base_field: str | None = None
    positive: str | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    """Features although they look personal, or like ids."""
    category: tuple[str, ...] = ()
    """Categories, whatever they hold."""
    time_of_day: str | None = None
    """With it, `time` is the date."""
    time_unit: str | None = None
    """What the numbers in `time` count."""
    card: str | None = None
    entity: tuple[str, ...] = ()
    """With the card, the columns to keep profiles of. They are no features themselves."""

    @classmethod
    def of(cls, time: str | Sequence[str] | None = None, **given: Any) -> Self:
        """From options as users give them: one name stands for a list, and `time` may be two."""
        times = [time] if isinstance(time, str) else list(time or ())
        if len(times) > 2:
            raise RegraftError("--time takes one column, or a date and then a time of day.")
        given |= {role: (given[role],) for role in _LISTS if isinstance(given.get(role), str)}
        given |= zip(("time", "time_of_day"), times, strict=False)
        return cls(**given)

    def times_ms(self, frame: pl.DataFrame) -> Ints | None:
        clock = frame[self.time_of_day] if self.time_of_day else None
        return to_times_ms(frame[self.time], self.time_unit, clock) if self.time else None

    def resolved(self, names: Collection[str]) -> Self:
        """The same roles, spelled as in `names`."""
        given = {role: name for role in _SINGLE_ROLES if (name := getattr(self, role)) is not None}
        found: dict[str, Any] = {role: find_column(names, name) for role, name in given.items()}
        for role, name in found.items():
            if role != "label" and name == found.get("label"):
                raise RegraftError(f"Column {name!r} cannot be both the label and the {role}.")
        for role in _LISTS:
            found[role] = tuple(
                n for name in getattr(self, role) for n in find_columns(names, name)
            )
        for name in set(found["category"]) & {found.get(role) for role in _SINGLE_ROLES}:
            raise RegraftError(f"Column {name!r} has a role, so it cannot be a --category.")
        roles = replace(self, **found, card=self.card and find_column(names, self.card))
        roles._check_entities()
        return roles

    def _check_entities(self) -> None:
        if CARD in self.entity and self.card != CARD:
            raise RegraftError(f"Give column {CARD!r} as --card, not as --entity.")
        for name in (self.named | set(self.category)).intersection(self.entity_columns):
            raise RegraftError(
                f"Column {name!r} is kept only as a hash, for its profiles, so it can have no "
                "other role."
            )
        if len(self.profiled) > MAX_ENTITIES:
            raise RegraftError(f"A model keeps profiles of at most {MAX_ENTITIES} columns.")

    @property
    def profiled(self) -> tuple[Entity, ...]:
        """The card first."""
        others = (Entity(name, name) for name in dict.fromkeys(self.entity) if name != self.card)
        return (Entity(CARD, self.card), *others) if self.card else tuple(others)

    @property
    def entity_columns(self) -> list[str]:
        return [entity.column for entity in self.profiled]

    @property
    def text(self) -> list[str]:
        """The columns to read as text, even if they look like numbers."""
        return [*self.category, *self.entity_columns]

    def for_learning(self, names: Collection[str], source: Source) -> Self:
        """As `resolved`. Unless they have roles, an index is ignored and usual weights are used."""
        roles = self.resolved(names)
        spare = [name for name in names if name not in {*roles.named, *roles.ignore}]
        index = (name for name in index_columns(source, names) if name in spare)
        roles = replace(roles, ignore=(*roles.ignore, *(n for n in index if n not in roles.keep)))
        usual = not roles.weight and matching(spare, USUAL_WEIGHT)
        return replace(roles, weight=find_column(spare, USUAL_WEIGHT)) if usual else roles

    def among(self, names: Collection[str]) -> Self:
        """As `resolved`, but without the roles whose columns are not there."""
        kept: dict[str, Any] = {
            role: None for role in _SINGLE_ROLES if not matching(names, getattr(self, role) or "")
        }
        for role in _LISTS:
            kept[role] = tuple(name for name in getattr(self, role) if matching(names, name))
        return replace(self, **kept).resolved(names)

    @property
    def named(self) -> set[str]:
        """The columns that have a role, other than being ignored."""
        return {name for role in _SINGLE_ROLES if (name := getattr(self, role)) is not None}


@dataclass(frozen=True)
class Dataset:
    """Transactions in time order. Every array has one entry for each."""

    columns: dict[str, Column]
    """The features, with the amount and the base field."""
    labels: Floats
    """1 for fraud, 0 for genuine, NaN where unknown."""
    weights: Floats
    times_ms: Ints | None
    ids: pl.Series
    """The id column in the file's type, or else `rows`."""
    rows: Ints
    """Position in the file, from 0."""
    roles: Roles
    skipped: tuple[str, ...] = ()
    """Columns of dates, lists or bytes, which cannot be features."""
    private: dict[str, str] = field(default_factory=dict)
    """What each column holds that must not be a feature. Such a column can still be an entity."""
    entities: dict[str, Texts] = field(default_factory=dict)
    """By their names in a model."""
    derived: tuple[str, ...] = ()
    """The columns that were worked out from profiles and the time."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        if not isinstance(rows, slice) and rows.dtype == np.bool_:
            rows = np.flatnonzero(rows)
        return replace(
            self,
            columns={name: column[rows] for name, column in self.columns.items()},
            labels=self.labels[rows],
            weights=self.weights[rows],
            times_ms=None if self.times_ms is None else self.times_ms[rows],
            ids=self.ids[rows],
            rows=self.rows[rows],
            entities={name: texts[rows] for name, texts in self.entities.items()},
        )


def load_dataset(source: Source, roles: Roles, kinds: Mapping[str, Kind] | None = None) -> Dataset:
    """Reads a file or a frame. Rows with equal times keep the order they came in.

    `kinds` are the features of a model that exists already. Without them the columns decide.
    With them, a feature that holds card numbers, or personal details and is not kept, is refused.
    """
    frame = to_frame(source, [*category_names(kinds or {}), *roles.text], roles.id)
    roles = roles.for_learning(frame.columns, source)
    labels = spellings(frame[roles.label]) if roles.label else []
    used = {find_column(frame.columns, name) for name in kinds or ()}
    apart = set(frame.columns) - used if kinds else set(roles.ignore)
    for name in used.intersection(roles.entity_columns):
        raise RegraftError(f"The model reads {name!r}, so it cannot be kept only as a hash.")
    apart -= {*roles.named, *roles.entity_columns}
    private = screened(frame.drop(apart), {*roles.keep, *roles.named})
    refuse_private({name: held for name, held in private.items() if name in used})
    recipe = Recipe.of(roles, frame.height, kinds or feature_kinds(frame, roles), labels, private)
    dataset = recipe.dataset(frame, np.arange(frame.height))
    check_unit(roles.time, roles.time_unit, dataset.times_ms)
    return dataset


def feature_kinds(frame: pl.DataFrame, roles: Roles) -> Kinds:
    """The kind of each column that is not set apart, or None where it cannot be a feature."""
    apart = {*roles.named, *roles.ignore, *roles.entity_columns}
    kinds: dict[str, Kind | None] = {}
    for values in frame:
        if values.name in (roles.amount, roles.base_field):
            kinds[values.name] = "number"
        elif values.name not in apart:
            kinds[values.name] = "category" if values.name in roles.category else kind_of(values)
    return kinds


@dataclass(frozen=True)
class Recipe:
    """What is settled by looking at a whole table, so that any part of it is read alike."""

    roles: Roles
    kinds: dict[str, Kind]
    skipped: tuple[str, ...]
    meanings: dict[str, float]
    private: dict[str, str]

    @classmethod
    def of(
        cls, roles: Roles, rows: int, kinds: Kinds, labels: Collection[str], private: dict[str, str]
    ) -> Self:
        if rows == 0:
            raise RegraftError("The table has a header but no rows.")
        return cls(
            roles,
            {name: "category" if name in private else kind for name, kind in kinds.items() if kind},
            tuple(name for name, kind in kinds.items() if not kind),
            label_meanings(roles.label, labels, roles.positive) if roles.label else {},
            private,
        )

    def dataset(self, frame: pl.DataFrame, rows: Ints) -> Dataset:
        """`rows` are the positions of the frame's rows in the file, ascending."""
        try:
            dataset = self._in_file_order(frame, rows)
        except CellError as error:
            error.index = int(rows[error.index])
            raise
        times = dataset.times_ms
        if times is None or (times[1:] >= times[:-1]).all():
            return dataset
        return dataset[np.argsort(times, kind="stable")]

    def _in_file_order(self, frame: pl.DataFrame, rows: Ints) -> Dataset:
        roles = self.roles
        labels = frame[roles.label] if roles.label else pl.repeat(None, len(rows), eager=True)
        return Dataset(
            columns=to_columns(frame, self.kinds),
            labels=apply_meanings(labels, self.meanings),
            weights=_to_weights(frame[roles.weight]) if roles.weight else np.ones(len(rows)),
            times_ms=roles.times_ms(frame),
            ids=whole_if_exact(frame[roles.id]) if roles.id else pl.Series("id", rows),
            rows=rows,
            roles=roles,
            skipped=self.skipped,
            private=self.private,
            entities={each.name: to_entity(frame[each.column]) for each in roles.profiled},
        )


def _to_weights(values: pl.Series) -> Floats:
    weights = to_numbers(values)
    sound = np.isfinite(weights) & (weights >= 0)
    refuse(values, pl.Series(~sound), "every row needs a weight of zero or more.")
    return weights
