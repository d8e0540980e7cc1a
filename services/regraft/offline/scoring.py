"""Decisions and explanations for a table."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from regraft.errors import RegraftError
from regraft.model.columns import Columns
from regraft.model.explain import Explanation, explain
from regraft.model.model import Model
from regraft.model.money import Money
from regraft.offline.currencies import converted_for
from regraft.offline.profiled import with_profiles
from regraft.offline.tables import Roles, Source, find_column, to_columns, to_frame
from regraft.offline.tables.features import category_names
from regraft.offline.tables.numbers import whole_if_exact
from regraft.offline.unseen import Unseen, refuse_other_spelling, unseen_categories
from regraft.privacy import CARD_NUMBERS, holds_card_numbers, masked, refuse_private

OUTPUTS = ("probability", "expected_benefit", "flagged", "leaf")
FEW_ROWS = 100
"""Among fewer, an id or two may pass for card numbers by luck."""


@dataclass(frozen=True)
class Scores:
    decisions: pl.DataFrame
    """One for each row, in the table's order."""
    unseen: tuple[Unseen, ...]


def score(
    model: Model,
    source: Source,
    id_column: str | None = None,
    allow_unseen: bool = False,
    money: Money | None = None,
) -> Scores:
    frame, ids = _read(model, source, id_column, money)
    if holds_card_numbers(ids, beyond_chance=len(ids) < FEW_ROWS):
        refuse_private({ids.name: CARD_NUMBERS})
    columns = _columns(model, frame)
    unseen = tuple(unseen_categories(model, columns))
    for found in () if allow_unseen else unseen:
        refuse_other_spelling(model, found)
    decided = model.decide(columns)
    outputs = {name: getattr(decided, name) for name in OUTPUTS}
    return Scores(pl.DataFrame({"id": ids} | outputs), unseen)


def explain_row(
    model: Model,
    source: Source,
    row: int | None = None,
    id: object = None,
    id_column: str | None = None,
    money: Money | None = None,
) -> Explanation:
    """Explains the transaction with this id, or at this row, counting from 0."""
    frame, ids = _read(model, source, id_column, money)
    if row is not None and id is not None:
        raise RegraftError("Name the transaction by its row or by its id, not both.")
    if id is not None:
        rows = (ids.cast(pl.String) == str(id)).arg_true().to_list()
        if len(rows) != 1:
            found = f"{len(rows)} rows have" if rows else "No row has"
            raise RegraftError(
                f"{found} the id {masked(str(id))!r}. Name the transaction by its row."
            )
        row = rows[0]
    if row is None and frame.height != 1:
        raise RegraftError(f"The table has {frame.height:,} rows. Name one by its row or its id.")
    if not 0 <= (row := row or 0) < frame.height:
        raise RegraftError(f"There is no row {row}: the {frame.height:,} rows count from 0.")
    # The whole column decides how its numbers are spelt.
    return without_cards(explain(model, _columns(model, frame), row))


def _columns(model: Model, frame: pl.DataFrame) -> Columns:
    return with_profiles(model, frame, to_columns(frame, model.input_kinds))


def without_cards(found: Explanation) -> Explanation:
    """A category may be one in this table, or in a model that an earlier release trained."""
    return replace(
        found,
        path=tuple(map(masked, found.path)),
        graft=found.graft and masked(found.graft),
        influences=tuple(replace(each, value=masked(each.value)) for each in found.influences),
    )


def _read(
    model: Model, source: Source, id_column: str | None, money: Money | None
) -> tuple[pl.DataFrame, pl.Series]:
    """The table and its ids: the column named, else the one from training, else row numbers."""
    text = [*category_names(model.kinds), *(entity.column for entity in model.entities)]
    frame = to_frame(source, text, id_column or model.id_field)
    frame = converted_for(model, frame, money or Money())
    if id_column is not None:
        id_column = find_column(frame.columns, id_column)
    elif model.id_field is not None:
        id_column = Roles(id=model.id_field).among(frame.columns).id
    if id_column is None:
        return frame, pl.Series(np.arange(frame.height))
    return frame, whole_if_exact(frame[id_column])
