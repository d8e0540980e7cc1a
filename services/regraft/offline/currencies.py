"""Puts a table's amounts into one currency, before anything else reads them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from regraft.arrays import Floats
from regraft.errors import RegraftError
from regraft.model.columns import Categories
from regraft.model.features import Kind
from regraft.model.model import Model
from regraft.model.money import Money, is_iso
from regraft.offline.currency_columns import (
    CurrencyColumn,
    codes_in,
    currency_column,
    currency_in_name,
)
from regraft.offline.tables import Dataset, Roles, Source, find_column, load_dataset, to_frame
from regraft.offline.tables.cells import CellError
from regraft.offline.tables.features import category_names, to_categories, to_numbers
from regraft.offline.tables.names import matching

Rates = Mapping[str, float] | str | os.PathLike[str]

CONVERTED = "regraft_amounts_in"
"""`labels export` writes this column, so that its amounts are never converted a second time."""


def stated_money(
    currency: str | None = None,
    rates: Rates | None = None,
    amounts_in: str | None = None,
    minor_units: bool | None = None,
) -> Money:
    """From the options of these names. `rates` may be a table's path, or `USD=1,JPY=0.0067`."""
    try:
        return Money.stated(currency, _read_rates(rates or {}), amounts_in, minor_units)
    except ValueError as error:
        raise RegraftError(f"Check --currency, --rates and --amounts-in: {error}.") from None


def _read_rates(rates: Rates) -> Mapping[str, float]:
    if isinstance(rates, Mapping):
        return rates
    if "=" in str(rates) and not Path(rates).exists():
        cells = (each.partition("=") for each in str(rates).split(","))
        try:
            pairs = [(code, float(rate)) for code, _, rate in cells]
        except ValueError:
            raise ValueError("each rate must be a number, as in USD=1,JPY=0.0067") from None
    else:
        table = to_frame(rates)
        codes, values = (table[find_column(table.columns, n)] for n in ("currency", "rate"))
        pairs = list(zip(codes.cast(pl.String).fill_null(""), to_numbers(values), strict=True))
    if len(dict(pairs)) < len(set(pairs)):
        raise ValueError("a currency has two rates")
    return dict(pairs)


class Converter:
    """Converts one table, whole or in chunks. `money` is then what a model should carry."""

    def __init__(self, amount: str | None, money: Money) -> None:
        if not amount and (money.changes_amounts or money.currency):
            raise RegraftError("--currency, --rates, --amounts-in and --minor-units need --amount.")
        self.money, self._amount = money, amount
        self._seen: dict[str, frozenset[str]] = {}

    def chunks(self, chunks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        rows = 0
        for chunk in chunks:
            try:
                yield self.frame(chunk, whole=False)
            except CellError as error:
                error.index += rows
                raise
            rows += chunk.height

    def frame(self, frame: pl.DataFrame, whole: bool = True) -> pl.DataFrame:
        """A chunk of records may lack any column."""
        given = self.money.original or self._amount
        if not self._amount or not given or not (whole or matching(frame.columns, given)):
            return frame
        given = find_column(frame.columns, given)
        name = self._amount if self.money.original else given
        if CONVERTED in frame.columns:
            given, exported = name, _exported(frame)
            self.money = replace(exported, minor_units=None).amended(self.money)
            frame, money = frame.drop(CONVERTED), self.money.amended(exported)
        else:
            money = self.money = self._settled(frame, given, whole)
        if not money.changes_amounts and name == given:
            return frame
        return frame.with_columns(pl.Series(name, _converted(frame, given, money)))

    def _settled(self, frame: pl.DataFrame, amount: str, whole: bool) -> Money:
        money = self.money
        if money.field and not money.currency:
            name = find_column(frame.columns, money.field)
            found = CurrencyColumn(name, codes_in(frame[name]), 0)
            if len(found.codes) > 1:
                raise _mixed(found, amount)
            return money.amended(Money.stated(name, dict.fromkeys(filter(is_iso, found.codes), 1)))
        is_needed = whole and len(money.rates) > 1
        if money.field and (is_needed or matching(frame.columns, money.field)):
            return replace(money, field=find_column(frame.columns, money.field))
        if money.field or money.amounts_in:
            return money
        return self._guessed(currency_column(frame, amount), amount)

    def _guessed(self, found: CurrencyColumn | None, amount: str) -> Money:
        money = self.money
        if found and (code := currency_in_name(amount, found)):
            return money.amended(Money.stated(amounts_in=code))
        if money.rates:
            raise RegraftError("--rates needs --currency: the column with each row's currency.")
        if not found:
            return money
        codes = self._seen[found.name] = found.codes | self._seen.get(found.name, frozenset())
        if len(codes) > 1:
            raise _mixed(replace(found, codes=codes), amount)
        if found.distance or not is_iso(min(codes)):
            return money
        # The model then notices the first payment in any other currency.
        return money.amended(Money.stated(found.name, {min(codes): 1}))


def currencies_of(frame: pl.DataFrame, money: Money) -> Categories | None:
    if money.field and matching(frame.columns, money.field):
        return to_categories(frame[find_column(frame.columns, money.field)])
    return None


def _converted(frame: pl.DataFrame, amount: str, money: Money) -> Floats:
    given = to_numbers(frame[amount])
    if money.minor_units and 2 * np.sum(given[np.isfinite(given)] % 1 != 0) > len(given):
        raise RegraftError(
            f"Most of column {amount!r} has decimals, so it is not in minor units. "
            "Use --no-minor-units."
        )
    amounts, reasons = money.convert(given, currencies_of(frame, money))
    for row, reason in reasons.items():
        fix = "Add it to --rates" if reason.endswith("rate") else "Correct it"
        problem = f"{reason}. {fix} or, if amounts are converted already, use --amounts-in."
        raise CellError(pl.Series(amount, given), row, problem)
    return amounts


def _mixed(found: CurrencyColumn, amount: str) -> RegraftError:
    return RegraftError(
        f"Column {found.name!r} holds several currencies ({found.listed}), and their amounts "
        f"cannot be added up. Give --currency {found.name!r} and --rates, such as "
        f"USD=1,JPY=0.0067. If {amount!r} is converted already, say so: --amounts-in USD."
    )


def with_currency_as_category(roles: Roles, money: Money) -> Roles:
    """ISO 4217 has numbers too, and 840 is no quantity."""
    return replace(roles, category=(*roles.category, money.field)) if money.field else roles


def load_converted(
    source: Source, roles: Roles, money: Money, kinds: Mapping[str, Kind] | None = None
) -> tuple[Dataset, Money]:
    """As `load_dataset`, and with what was settled about the amounts."""
    converter = Converter(roles.amount, money)
    roles = roles if kinds else with_currency_as_category(roles, money)
    frame = to_frame(source, [*category_names(kinds or {}), *roles.text], roles.id)
    roles = roles.for_learning(frame.columns, source)
    return load_dataset(converter.frame(frame), roles, kinds), converter.money


def converted_for(model: Model, frame: pl.DataFrame, stated: Money) -> pl.DataFrame:
    """The table is taken to be like the model's training file, but for what is `stated`."""
    return Converter(model.amount, model.money.amended(stated)).frame(frame)


def as_messages_give(frame: pl.DataFrame, model: Model, stated: Money, live: Money) -> pl.DataFrame:
    """With the amounts that a scorer, which goes by `live`, will read as the table means them."""
    if not (amount := model.money.original or model.amount):
        return frame
    # A model that names no currency was trained on whole units of what the messages hold.
    trained = (
        model.money
        if model.money.currency
        else replace(live, minor_units=False).amended(model.money)
    )
    table = replace(trained, rates=live.rates).amended(stated)
    if CONVERTED in frame.columns:
        table = table.amended(_exported(frame))
    if live.field and table.field and not matching(frame.columns, live.field):
        frame = frame.with_columns(
            frame[name].alias(live.field) for name in matching(frame.columns, table.field)
        )
    ones = np.ones(frame.height)
    meant, read = (each.convert(ones, currencies_of(frame, each))[0] for each in (table, live))
    if np.array_equal(meant, read, equal_nan=True):
        return frame
    amounts = to_numbers(frame[amount := find_column(frame.columns, amount)])
    if not live.field:
        _converted(frame, amount, table)  # Refuses a row with no rate, since no scorer could.
    # Otherwise it goes as it is, to become a dead letter. Rounding undoes the division's error.
    scaled = np.round(amounts * np.nan_to_num(meant / read, nan=1), 8)
    return frame.with_columns(pl.Series(amount, scaled))


def _exported(frame: pl.DataFrame) -> Money:
    return stated_money(amounts_in=min(codes_in(frame[CONVERTED]), default=None), minor_units=False)
