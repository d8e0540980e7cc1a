"""What the entries of a price list, or of a list of values, point to in the table."""

import numpy as np
import polars as pl

from regraft.errors import RegraftError
from regraft.offline.tables import find_column
from regraft.offline.tables.cells import refuse
from regraft.offline.tables.features import to_numbers
from regraft.offline.tables.numbers import whole_if_exact

LIST = "The list of values"


def column_of(frame: pl.DataFrame, name: str, table: str) -> pl.Series:
    """As `find_column`, but a failure says which of the user's tables is at fault."""
    try:
        return frame[find_column(frame.columns, name)]
    except RegraftError as error:
        raise RegraftError(f"{table} needs a column {name!r}. {error}") from error


def attribute_named(name: str | None, frame: pl.DataFrame, table: str) -> str:
    """The column of `frame` that another of the user's tables means by `name`."""
    if name is None:
        raise RegraftError(f"{table} has a row with no attribute.")
    try:
        return find_column(frame.columns, name)
    except RegraftError as error:
        raise RegraftError(f"{table} names an unknown attribute. {error}") from error


def located(frame: pl.DataFrame, entries: pl.DataFrame, id: str | None) -> pl.DataFrame:
    """For each entry of a list to buy, the `row` of `frame` and the column, as `attribute`."""
    given = column_of(entries, "attribute", LIST).cast(pl.String)
    names = {name: attribute_named(name, frame, LIST) for name in given.unique(maintain_order=True)}
    if id is None:
        rows = _numbered_rows(column_of(entries, "row", LIST), frame.height)
    else:
        rows = _rows_of_ids(column_of(entries, "id", LIST), frame[find_column(frame.columns, id)])
    return pl.DataFrame({"row": rows, "attribute": given.replace(names)})


def _numbered_rows(given: pl.Series, height: int) -> pl.Series:
    rows = to_numbers(given)
    sound = (rows >= 0) & (rows < height) & (rows == np.floor(rows))
    refuse(given, pl.Series(~sound), f"the table's rows are numbered from 0 to {height - 1}.")
    return pl.Series(rows).cast(pl.Int64)


def _rows_of_ids(given: pl.Series, ids: pl.Series) -> pl.Series:
    wanted, present = (whole_if_exact(column).cast(pl.String) for column in (given, ids))
    repeated = present.filter(present.is_duplicated())
    refuse(given, wanted.is_in(repeated.implode()), "several rows have this id. Leave out --id.")
    table = present.to_frame("id").with_row_index("row")
    rows = wanted.to_frame("id").join(table, on="id", how="left", maintain_order="left")["row"]
    refuse(given, rows.is_null(), "no row of the table has this id.")
    return rows.cast(pl.Int64)
