"""The doctor's checks for ways in which a card could reach Regraft's topics in clear."""

import re
from collections.abc import Iterator, Mapping, Sequence

from confluent_kafka import Message

from regraft.input_fields import InputFields
from regraft.model.model import Model
from regraft.operations.findings import Finding
from regraft.operations.roles import Values, are_card_numbers, card_field

_REMEDIES = {
    "id": "Set input.id to the transaction's own id.",
    "feature": "Train with --ignore for it.",
    "shown": "Take it out of input.show.",
}


def copied_cards(
    known: InputFields, shown: Sequence[str], model: Model, fields: Mapping[str, Values]
) -> Iterator[Finding]:
    """The id, features and shown fields that are the card, a copy of it, or card numbers."""
    cards = _values(known, known.card, fields)
    roles = {
        "id": [known.id] if known.id else [],
        "feature": list(model.input_kinds),
        "shown": shown,
    }
    for role, names in roles.items():
        for name in names:
            values, fix = _values(known, name, fields), _REMEDIES[role]
            if known.is_card(name):
                detail = f"{name!r} is the card, which is only hashed, so it is read as missing"
                yield Finding("fields", "warning" if role == "shown" else "failed", detail, fix)
            elif are_card_numbers(values):
                detail = f"{name!r} looks like a card number, which must not reach Regraft's topics"
                yield Finding("fields", "failed", detail, f"{fix} As input.card it is hashed.")
            elif values and values == cards:
                detail = f"{name!r} repeats the card, and would be copied to Regraft's topics"
                yield Finding("fields", "failed", detail, fix)


def card_keys(
    records: Sequence[Message], known: InputFields, fields: Mapping[str, Values]
) -> Iterator[Finding]:
    """A decision or a dead letter takes its message's key, so that a card's stay in order."""
    # A key may wrap the card, as JSON or Avro, or be one part of it.
    texts = [key.decode(errors="replace") for each in records if (key := each.key())]
    keys = [[text, *re.findall(r"[\w-]+", text)] for text in texts]
    copied = "and every decision and dead letter has its message's key"
    if are_card_numbers(texts):
        fix = "Guard those topics as you do this one, or key it by a token for the card."
        yield Finding("keys", "warning", f"the topic is keyed by card number, {copied}", fix)
        return
    cards = set(map(str, _values(known, known.card or card_field(fields), fields)))
    if 2 * sum(not cards.isdisjoint(words) for words in keys) > len(keys):
        yield Finding("keys", "ok", f"the topic is keyed by card, {copied}, in clear")


def _values(known: InputFields, name: str | None, fields: Mapping[str, Values]) -> Values:
    return fields[path] if name and (path := known.path_among(name, fields)) else ()
