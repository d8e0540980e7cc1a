"""Outcomes from a file onto the labels topic."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from regraft.arrays import Floats
from regraft.console.masking import Mask
from regraft.durations import wall_ms
from regraft.errors import RegraftError
from regraft.input_fields import InputFields
from regraft.messages import Chargeback, ImportReceipt, Label, LabelRequest, Transaction
from regraft.model.columns import Categories
from regraft.model.features import Kind
from regraft.model.money import Money
from regraft.offline.currencies import CONVERTED, converted_for
from regraft.offline.tables import Source, find_column, to_columns, to_frame, to_labels, to_times_ms
from regraft.offline.tables.cells import is_text
from regraft.offline.tables.names import folded
from regraft.offline.time_units import check_unit
from regraft.operations.chargeback_files import (
    IMPORT_PATIENCE_S,
    chargeback_dates,
    date_column,
    transaction_ids,
)
from regraft.operations.outcomes import Outcome, latest_labels, reconcile
from regraft.streaming.chargebacks import submit_chargebacks
from regraft.streaming.cluster import Cluster
from regraft.streaming.reader import read
from regraft.streaming.sender import Sender
from regraft.streaming.versions import live_version


@dataclass(frozen=True)
class OutcomeColumns:
    """Which column is which. With no `label`, every row is a fraud."""

    label: str | None = "label"
    positive: str | None = None
    id: str | None = None
    time: str | None = None
    time_unit: str | None = None


@dataclass(frozen=True)
class Imported:
    """The first three count transactions, and a transaction is in just one of them."""

    matched: int
    unmatched: int
    conflicting: int
    undecided_rows: int
    """Rows with no outcome. They are skipped."""
    answers_sent: int
    leads_sent: int
    without_features: int
    """The leads sent that nothing can be learnt from."""
    absent_features: list[str]
    """The live model's features that the file lacks."""
    conflicts: dict[str, str]
    joined: ImportReceipt | None = None
    """What became of chargebacks in the decision log, if a recorder has said."""


def import_outcomes(
    cluster: Cluster,
    source: Source,
    columns: OutcomeColumns,
    author: str,
    *,
    answers: bool = False,
    overwrite: bool = False,
) -> Imported:
    """Sends nothing unless the whole file can be read, and nothing that was sent before."""
    live = live_version(cluster)
    model = live.model if live else None
    kinds = model.kinds if model else {}
    fields = InputFields(cluster.settings.input, model)
    id_name, time_name = columns.id or fields.id_column, columns.time or fields.time_column
    kinds = {name: kind for name, kind in kinds.items() if not fields.is_card(name)}
    frame = to_frame(source, [id_name, *(name for name in kinds if kinds[name] == "category")])
    ids = transaction_ids(frame[find_column(frame.columns, id_name)], fields)
    verdicts = _verdicts(frame, columns)
    present = {folded(name) for name in frame.columns}
    needed = [
        name for name in kinds if not (model and model.money.original and name == model.amount)
    ]
    if model and model.money.field and len(model.money.rates) > 1 and CONVERTED not in frame:
        needed.append(model.money.field)
    absent = [name for name in dict.fromkeys(needed) if folded(name) not in present]
    # With some features absent, the monitor would find that fraud goes with missing values.
    transactions: Sequence[Transaction | None] = [None] * len(ids)
    if model and not absent:
        timed = columns.time or folded(time_name) in present
        # The file is taken to be like the history, at the rates that scorers use.
        frame = converted_for(model, frame, _rates_of(fields.money, model.money))
        transactions = _transactions(frame, kinds, time_name if timed else None, columns.time_unit)
    outcomes = [
        Outcome(key, "fraud" if verdict else "genuine", transaction)
        for key, verdict, transaction in zip(ids, verdicts.tolist(), transactions, strict=True)
        if not math.isnan(verdict)
    ]
    keys = set(map(str.encode, ids))
    requests = {each.transaction_id: each for each in read(cluster, LabelRequest, keys=keys)}
    known = latest_labels(read(cluster, Label, keys=keys))
    result = reconcile(
        outcomes, requests, known, author, wall_ms(), answers=answers, overwrite=overwrite
    )
    Sender(cluster).send(*result.labels)
    joined = None
    if columns.label is None and result.conflicting.keys() < set(ids):
        dates_ms: Sequence[int | None] = [None] * len(ids)
        with suppress(RegraftError):  # This command has no way to name the date, and needs none.
            dates_ms = chargeback_dates(frame, date_column(frame, fields))
        rows = zip(ids, dates_ms, strict=True)
        chargebacks = [Chargeback(*row) for row in rows if row[0] not in result.conflicting]
        joined = submit_chargebacks(cluster, chargebacks, IMPORT_PATIENCE_S)
    return Imported(
        matched=len(result.matched),
        unmatched=len(result.unmatched),
        conflicting=len(result.conflicting),
        undecided_rows=len(ids) - len(outcomes),
        answers_sent=sum(label.requested for label in result.labels),
        leads_sent=sum(not label.requested for label in result.labels),
        without_features=sum(label.transaction is None for label in result.labels),
        absent_features=absent,
        conflicts=result.conflicting,
        joined=joined and Mask(cluster.settings, model).receipt(joined),
    )


def _rates_of(live: Money, trained: Money) -> Money:
    """A model that names no currency is also told where the messages have theirs."""
    return Money(rates=live.rates) if trained.currency else replace(live, minor_units=None)


def _verdicts(frame: pl.DataFrame, columns: OutcomeColumns) -> Floats:
    if columns.label is None:
        return np.ones(frame.height)
    try:
        values = frame[find_column(frame.columns, columns.label)]
    except RegraftError as error:
        raise RegraftError(
            f"{error} Name the outcome with --label, or pass --chargebacks if every row is a fraud."
        ) from None
    if is_text(values):
        # The console's own words are read with no option, and its "can't tell" is never genuine.
        values = values.cast(pl.String).str.replace(r"(?i)^\s*can.?t tell\s*$", "unknown")
        words = values.str.strip_chars().str.to_lowercase()
        if columns.positive is None:
            values = words.replace({"fraud": "1", "genuine": "0"})
    return to_labels(values, columns.positive)


def _transactions(
    frame: pl.DataFrame, kinds: Mapping[str, Kind], time_name: str | None, unit: str | None
) -> list[Transaction]:
    times = [wall_ms()] * frame.height
    if time_name:
        times_ms = to_times_ms(frame[find_column(frame.columns, time_name)], unit)
        check_unit(time_name, unit, times_ms)
        times = times_ms.tolist()
    columns = to_columns(frame, kinds).items()
    numbers = {name: x.tolist() for name, x in columns if not isinstance(x, Categories)}
    categories = {name: x.tolist() for name, x in columns if isinstance(x, Categories)}
    return [
        Transaction(
            time_ms,
            {name: values[row] for name, values in numbers.items()},
            {name: text for name, texts in categories.items() if (text := texts[row]) is not None},
        )
        for row, time_ms in enumerate(times)
    ]
