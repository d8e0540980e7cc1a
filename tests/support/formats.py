"""Messages and models for tests of decoding."""

import io
import json
from types import SimpleNamespace

import fastavro
import numpy as np
from confluent_kafka import Message

from regraft.model.columns import Categories
from regraft.model.features import Feature
from regraft.model.money import Money
from regraft.settings import InputSettings
from regraft.streaming.formats.framing import single_object_prefix
from regraft.streaming.formats.transactions import TransactionDecoder
from regraft.streaming.formats.writers import WriterSchemas

KAFKA_TIME_MS = 1_700_000_000_000


def record_schema(name="Payment", /, **fields):
    entries = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": entries}


def bare(schema, record):
    fastavro.schemaless_writer(buffer := io.BytesIO(), schema, record)
    return buffer.getvalue()


def single_object(schema, record):
    return single_object_prefix(schema) + bare(schema, record)


def messages(values, headers=None):
    return [
        Message(
            value=value,
            partition=3,
            offset=100 + row,
            timestamp=(1, KAFKA_TIME_MS),
            headers=headers[row] if headers else None,
        )
        for row, value in enumerate(values)
    ]


def reading(numbers=(), categories=(), id=None, time=None, amount=None, known=(0,), entities=()):
    """What a decoder looks at in a model. `known` counts the values in each row of its history."""
    kinds = dict.fromkeys(numbers, "number") | dict.fromkeys(categories, "category")
    rows = np.where(np.arange(len(kinds)) < np.array(known)[:, None], 1, np.nan)
    history = SimpleNamespace(typical=rows)
    features = [Feature(*each) for each in kinds.items()]
    return SimpleNamespace(
        features=features,
        inputs=features,
        input_kinds=kinds,
        entities=entities,
        money=Money(),
        kinds=kinds,
        history=history,
        id_field=id,
        time_field=time,
        amount=amount,
    )


def decoder(*schemas, registry=None, **settings):
    """One that finds these schemas by their fingerprints."""
    published = {single_object_prefix(each)[2:]: json.dumps(each).encode() for each in schemas}
    settings = InputSettings(**settings)
    return TransactionDecoder(settings, WriterSchemas(settings, registry, lambda: published))


def decode(schema, records, model, **settings):
    values = [single_object(schema, record) for record in records]
    return decoder(schema, **settings).decode(messages(values), model)


def listed(column):
    """With None for what is missing."""
    if isinstance(column, Categories):
        return column.tolist()
    return [None if number != number else number for number in column.tolist()]


def table(decoded):
    return {name: listed(column) for name, column in decoded.batch.columns.items()}
