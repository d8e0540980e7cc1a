"""Reads a file of chargebacks: transactions' ids, and perhaps dates and reversals."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from regraft.chargebacks.parameters import JOIN
from regraft.durations import DAY, wall_ms
from regraft.errors import RegraftError
from regraft.input_fields import InputFields
from regraft.messages import Chargeback
from regraft.offline.tables import Source, find_column, to_frame, to_labels, to_times_ms
from regraft.offline.tables.cells import is_text, refuse
from regraft.offline.tables.features import to_categories
from regraft.offline.tables.names import listed, matching
from regraft.offline.tables.times import look_like_times
from regraft.offline.time_units import LATEST_COUNT_MS
from regraft.privacy import CARD_NUMBERS, holds_card_numbers, refuse_private
from regraft.privacy.personal import words

IMPORT_PATIENCE_S = 120
_ID_NAMES = ("transaction_id", "payment_id", "txn_id", "id")
_DATE_NAMES = ("chargeback_date", "dispute_date", "date")
_OF_THE_PAYMENT = {"transaction", "payment", "txn", "purchase", "order"}


@dataclass(frozen=True)
class ChargebackColumns:
    """Which column is which. One that is not named is found by its usual names."""

    id: str | None = None
    date: str | None = None
    time_unit: str | None = None
    reversed: str | None = None
    reversed_value: str | None = None


@dataclass(frozen=True)
class ChargebackFile:
    chargebacks: list[Chargeback]
    columns: ChargebackColumns
    """Those that were read."""


def read_chargebacks(
    source: Source, columns: ChargebackColumns, fields: InputFields
) -> ChargebackFile:
    """Raises RegraftError unless every row can be read."""
    # A bank's `id` is usually the dispute's own, so a name that says more comes first.
    usual_ids = sorted((fields.id_column, *_ID_NAMES), key=lambda name: name == "id")
    frame = to_frame(source, [columns.id] if columns.id else usual_ids)
    if frame.height > JOIN.largest_import:
        raise RegraftError(f"An import holds {JOIN.largest_import:,} rows at most. Split the file.")
    if not (id_name := _column(frame.columns, columns.id, usual_ids)):
        raise RegraftError(
            f"Name the transaction's id with --id. The columns are {listed(frame.columns)}."
        )
    ids, undone = transaction_ids(frame[id_name], fields), np.zeros(frame.height)
    if reversal := _column(frame.columns, columns.reversed, ["reversed"]):
        undone = _reversals(frame[reversal], columns.reversed_value)
    elif columns.reversed_value:
        raise RegraftError("--reversed-value needs --reversed, the column that holds it.")
    date = find_column(frame.columns, columns.date) if columns.date else date_column(frame, fields)
    dates_ms = chargeback_dates(frame, date, columns.time_unit)
    return ChargebackFile(
        list(map(Chargeback, ids, dates_ms, (undone == 1).tolist())),
        ChargebackColumns(id_name, date, columns.time_unit, reversal, columns.reversed_value),
    )


def transaction_ids(values: pl.Series, fields: InputFields) -> list[str]:
    """Refuses cards, which must reach no topic."""
    if fields.is_card(values.name):
        raise RegraftError(
            f"Column {values.name!r} is the card. Name the transaction's id with --id."
        )
    ids = pl.Series(values.name, to_categories(values).tolist(), pl.String).str.strip_chars()
    refuse(ids, ids.fill_null("") == "", "every row needs a transaction id.")
    # One or two long ids may have a card's check digit by luck.
    if holds_card_numbers(ids, beyond_chance=ids.n_unique() < 3):
        refuse_private({values.name: CARD_NUMBERS})
    return ids.to_list()


def date_column(frame: pl.DataFrame, fields: InputFields) -> str | None:
    """The chargeback's own date, and never the transaction's."""
    own = [
        name
        for name in frame.columns
        if not (matching([name], fields.time_column) or _OF_THE_PAYMENT & set(words(name)))
    ]
    if named := _column(own, None, _DATE_NAMES):
        return named
    dates = [name for name in own if _holds_dates(frame[name])]
    if len(dates) > 1:
        raise RegraftError(f"The chargeback's date could be {listed(dates)}. Name it with --date.")
    return dates[0] if dates else None


def chargeback_dates(
    frame: pl.DataFrame, column: str | None, unit: str | None = None
) -> Sequence[int | None]:
    if column is None:
        return [None] * frame.height
    dates_ms = pl.Series(to_times_ms(frame[column], unit))
    refuse(frame[column], dates_ms > wall_ms() + DAY, "a chargeback cannot be dated in the future.")
    if unit is None:
        refuse(frame[column], dates_ms < LATEST_COUNT_MS, "not a date. Add --time-unit if it is.")
    refuse(frame[column], dates_ms < 0, "a chargeback cannot be dated before 1970.")
    return dates_ms.to_list()


def _column(names: Collection[str], given: str | None, usual: Sequence[str]) -> str | None:
    wanted = given or next((name for name in usual if matching(names, name)), None)
    return find_column(names, wanted) if wanted else None


def _holds_dates(values: pl.Series) -> bool:
    if isinstance(values.dtype, pl.Date | pl.Datetime):
        return True
    return is_text(values) and look_like_times(values.cast(pl.String))


def _reversals(values: pl.Series, wanted: str | None) -> np.ndarray:
    if wanted is not None:  # Most files hold no reversal, so the value need not occur.
        text = values.cast(pl.String).str.strip_chars().str.to_lowercase()
        return (text == wanted.strip().lower()).fill_null(False).to_numpy()
    try:
        return to_labels(values)
    except RegraftError:
        raise RegraftError(
            f"Column {values.name!r} holds {listed(values.drop_nulls().unique().sort())}. A "
            "reversal is 1, true or yes; otherwise name its value with --reversed-value."
        ) from None
