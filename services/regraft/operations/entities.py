"""Whether the live messages name the entities that a model has profiles of, as its history did."""

from collections.abc import Iterator, Mapping

import numpy as np

from regraft.arrays import Bools
from regraft.errors import RegraftError
from regraft.input_fields import InputFields
from regraft.model.batch import Batch
from regraft.model.columns import Columns, Texts
from regraft.model.keys import key_of
from regraft.model.model import Model
from regraft.operations.findings import Finding
from regraft.operations.roles import Values, similar_field
from regraft.profiles import CARD
from regraft.streaming.formats.events import quoted
from regraft.streaming.formats.transactions import Decoded

ENOUGH_ENTITIES = 30
"""If none of so many is in the history, that is not chance."""


def check_entities(
    known: InputFields, model: Model, decoded: Decoded, fields: Mapping[str, Values]
) -> Iterator[Finding]:
    batch, profiled = decoded.batch, {entity.name: entity for entity in model.entities}
    for name, field in known.entities.items():
        if not known.path_among(field, fields) and not _named(batch.entities[name]).any():
            path = quoted(similar_field(field, fields) or "its.path")
            fix = f"Under [input.fields] put {quoted(field)} = {path}"
            fix += ", or train without it." if name in profiled else ", or unlist it."
            yield Finding("entities", "failed", f"no message has the entity {field!r}", fix)
        elif name not in profiled:
            detail = f"the model has no profiles of {field!r}, so it is only hashed"
            fix = "Train with --entity for it, or map its column's name to it under [input.fields]."
            yield Finding("entities", "warning", detail, fix)
    for name, entity in profiled.items():
        field = known.entities.get(name) or known.card or entity.column
        texts = batch.cards if name == CARD else batch.entities[name]
        if texts is None or not known.path_among(field, fields):
            continue
        if entity.column in decoded.absent and len(batch) >= ENOUGH_ENTITIES:
            detail = f"{field!r} is empty in every message, and was not in the history"
            yield Finding("entities", "failed", detail, "Have it filled in, or train without it.")
        elif _are_strangers(texts, name, model):
            detail = f"no {field!r} of the messages is in the model's history, so all start as new"
            fix = "Check that the history and the messages spell them alike."
            yield Finding("entities", "warning", detail, fix)


def with_usual_profiles(model: Model, batch: Batch) -> Columns:
    """The batch's columns, with those of the history's rows standing in for derived features."""
    usual = model.history.typical
    rows = np.linspace(0, len(usual) - 1, len(batch)).astype(np.int64)
    derived = {f.name: usual[rows, place] for place, f in enumerate(model.features) if f.derived}
    return {**batch.columns, **derived}


def _named(texts: Texts) -> Bools:
    return texts.ends > texts.starts


def _are_strangers(texts: Texts, name: str, model: Model) -> bool:
    """A published model has handed its warm profiles over, so only a file's can tell."""
    if model.warm is None or name not in model.warm.payments:
        return False
    try:
        hashes = np.unique(key_of(model.warm).hashes(texts[_named(texts)]))
    except RegraftError:  # Publishing says how to get the key.
        return False
    return (
        len(hashes) >= ENOUGH_ENTITIES
        and not np.isin(hashes, model.warm.payments[name]["key"]).any()
    )
