"""Guesses what each field of a transaction is for, from its name and a sample of its values."""

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import polars as pl

from regraft.privacy import CARD_NUMBERS, holds_card_numbers, private_columns
from regraft.privacy.personal import words
from regraft.streaming.formats.sampling import Value

Values = Sequence[Value]
NULL = "it is null in every sampled message"
LABEL = "it looks like a label, which is not known when the decision is made"

# The words of a field's name, best first.
_ID = ("transaction", "txn", "trans", "tx", "payment", "authorization", "order", "event")
_TIME = ("event", "transaction", "occurred", "authorized", "created", "timestamp", "time", "ts")
_AMOUNT = ("amount", "amt", "total", "price", "value")
_CARD = ("card", "pan", "cc", "account", "customer", "user")
_ENTITIES = (
    ("merchant", "seller", "payee", "beneficiary", "terminal", "store", "shop"),
    ("device",),
    ("customer", "user", "account"),
    ("email",),
    ("ip",),
)
"""One field is proposed for each kind."""

_KEY = {"id", "uuid", "guid", "ref", "reference", "token", "fingerprint", "hash"}
_WHEN = {"time", "timestamp", "ts", "at", "date", "datetime"}
_LABEL = {"label", "fraud", "fraudulent", "isfraud", "chargeback", "dispute", "disputed", "verdict"}
_ABOUT_THE_PAST = {"score", "rate", "count", "prior", "previous", "past", "risk", "probability"}


@dataclass(frozen=True)
class FieldRoles:
    id: str | None
    time: str | None
    amount: str | None
    card: str | None
    entities: list[str]
    features: list[str]
    left_out: dict[str, str]
    """With the reason for each."""


def are_card_numbers(values: Values) -> bool:
    return holds_card_numbers(_column("", values))


def amount_field(fields: Mapping[str, Values]) -> str | None:
    return _best(fields, _AMOUNT, lambda name: _are_numbers(fields[name]))


def card_field(fields: Mapping[str, Values]) -> str | None:
    """A key if there is one, and else the card's number."""
    numbers = (name for name, values in fields.items() if are_card_numbers(values))
    key = _best(fields, _CARD, lambda name: _is_key(name) or name.lower() == "card")
    return key or next(numbers, None)


def entity_fields(fields: Mapping[str, Values], card: str | None) -> list[str]:
    """`merchant`, `merchant.id` and `ip_address` name an entity. `merchant.country` does not."""

    def names_one(name: str, kind: Sequence[str]) -> bool:
        said = [word for word in words(name) if word != "address"]
        named = said[-2:-1] if _is_key(name) else said[-1:]
        values = fields[name]
        are_names = all(isinstance(each, str) or float(str(each)).is_integer() for each in values)
        return name != card and bool(set(named) & set(kind)) and len(set(values)) > 2 and are_names

    usable = {
        name: values
        for name, values in fields.items()
        if all(type(each) in (str, int, float) for each in values) and not are_card_numbers(values)
    }
    best = (_best(usable, kind, partial(names_one, kind=kind)) for kind in _ENTITIES)
    return list(dict.fromkeys(filter(None, best)))


def similar_field(name: str, fields: Mapping[str, Values]) -> str | None:
    """A history's `merchant_country` or `country` may be a message's `merchant.countryCode`."""
    wanted = set(words(name))
    if holding := [path for path in fields if wanted <= set(words(path))]:
        return min(holding, key=len)
    return next(iter(difflib.get_close_matches(name, fields, 1, cutoff=0.7)), None)


def guess_roles(fields: Mapping[str, Values]) -> FieldRoles:
    unsafe = {name: why for name, values in fields.items() if (why := _unsafe(name, values))}
    safe = {name: values for name, values in fields.items() if name not in unsafe}
    times = [name for name, values in safe.items() if _are_times(name, values)]

    def is_id(name: str) -> bool:
        return _is_key(name) and _mostly_distinct(safe[name], 0.9)

    id_ = next((name for name in safe if name.lower() == "id" and is_id(name)), None)
    id_ = id_ or _best(safe, _ID, is_id)
    time = _best(safe, _TIME, times.__contains__) or next(iter(times), None)
    card = card_field(fields)
    entities = [name for name in entity_fields(fields, card) if name != id_]
    named = {id_, time, card, *entities}

    left_out = {name: why for name, why in unsafe.items() if name not in named}
    for name in (name for name in safe if name not in named):
        if name in times:
            left_out[name] = "it is a time, and live ones are always later than the history's"
        elif not safe[name]:
            left_out[name] = NULL
        elif _is_an_id_or_free_text(name, safe[name]):
            left_out[name] = "it differs in nearly every message, like an id or free text"
    features = [name for name in safe if name not in left_out and name not in named]
    amount = amount_field({name: safe[name] for name in features})
    return FieldRoles(id_, time, amount, card, entities, features, left_out)


def _unsafe(name: str, values: Values) -> str | None:
    if held := private_columns([_column(name, values)]).get(name):
        return f"it looks like {'a card number' if held == CARD_NUMBERS else held}"
    said = words(name)
    named_as_label = _LABEL.intersection(said) or said[-1:] in (["outcome"], ["target"])
    if (named_as_label or said == ["class"]) and _ABOUT_THE_PAST.isdisjoint(said):
        return LABEL
    return None


def _column(name: str, values: Values) -> pl.Series:
    if all(isinstance(value, float) for value in values):
        return pl.Series(name, values, pl.Float64)
    return pl.Series(name, [str(value) for value in values], pl.String)


def _best(
    fields: Mapping[str, Values], hints: Sequence[str], fits: Callable[[str], bool]
) -> str | None:
    """The field with the earliest hint in its name, and of those the one with the fewest words."""
    for hint in hints:
        if names := [name for name in fields if hint in words(name) and fits(name)]:
            return min(names, key=lambda name: len(words(name)))
    return None


def _are_numbers(values: Values) -> bool:
    """Money is often sent as text, to keep it exact."""
    return bool(values) and all(
        type(value) in (int, float) or re.fullmatch(r"-?\d+(\.\d+)?", str(value))
        for value in values
    )


def _are_times(name: str, values: Values) -> bool:
    def is_time(value: Value) -> bool:
        if isinstance(value, str):
            return bool(re.match(r"\d{4}-\d\d-\d\d", value))
        if isinstance(value, int | float):
            return value > 1e9 and not _WHEN.isdisjoint(words(name))
        return isinstance(value, datetime)

    return 2 * sum(map(is_time, values)) > len(values)


def _mostly_distinct(values: Values, share: float) -> bool:
    return bool(values) and len(set(values)) >= share * len(values)


def _is_key(name: str) -> bool:
    return not _KEY.isdisjoint(words(name)[-1:])


def _is_an_id_or_free_text(name: str, values: Values) -> bool:
    if not (_is_key(name) or isinstance(values[0], str)):
        return False
    decimals = any("." in str(value) for value in values) and _are_numbers(values)
    return len(values) >= 20 and _mostly_distinct(values, 0.8) and not decimals
