"""Regraft's own messages as bytes: Confluent framing with a registry, else single-object Avro."""

import dataclasses
import io
from functools import cache
from typing import Any, TypeVar, cast

import fastavro
import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from regraft.arrays import Ints
from regraft.messages import Chargeback, DeadLetter, Decision, Heartbeat
from regraft.model.batch import Batch
from regraft.model.model import Decisions
from regraft.streaming.formats.framing import (
    SINGLE_OBJECT,
    Schema,
    Unreadable,
    prefix_of,
    single_object_prefix,
)
from regraft.streaming.formats.records import builder_of, writer_of
from regraft.streaming.formats.registry import Registry, SchemaNotShown
from regraft.streaming.formats.rows import Values, encode_rows
from regraft.streaming.formats.schemas import released, schema_of
from regraft.streaming.formats.validation import validate
from regraft.streaming.formats.writers import Writer

T = TypeVar("T")
_JSON_CHARGEBACKS = TypeAdapter(tuple[Chargeback], config=ConfigDict(coerce_numbers_to_str=True))


class Codec:
    """The first use of a schema may wait for the registry, and raise SchemaUnavailable."""

    def __init__(self, registry: Registry | None) -> None:
        self._registry = registry
        self._prefixes: dict[tuple[type, str], bytes] = {}
        self._writers: dict[tuple[type, bytes, str], Schema] = {}

    def register(self, kind: type, topic: str) -> None:
        self._prefix(kind, topic)

    def encode(self, message: object, topic: str) -> bytes:
        kind: type = type(message)
        return self._prefix(kind, topic) + writer_of(kind)(message)

    def encode_decisions(
        self, batch: Batch, decisions: Decisions, model_version: int, offsets: Ints, topic: str
    ) -> list[bytes]:
        columns: dict[str, Values] = {
            "transaction_id": batch.ids,
            "probability": decisions.probability,
            "expected_benefit": decisions.expected_benefit,
            "flagged": decisions.flagged,
            "leaf": decisions.leaf,
            "model_version": np.full(len(batch), model_version),
            "source_partition": batch.partitions,
            "source_offset": offsets,
        }
        fields = [(columns[field.name], None) for field in dataclasses.fields(Decision)]
        return encode_rows(self._prefix(Decision, topic), fields)

    def decode(self, kind: type[T], value: bytes, topic: str = "") -> T:
        """Raises Unreadable. A field for a model holds a ModelRef: see `chunks.join_model`.

        With a registry, give the topic: an id may mean another schema on another topic.
        """
        if kind is Chargeback and value.lstrip().startswith(b"{"):
            return cast(T, _chargeback_from_json(value))
        prefix = prefix_of(value)
        writer, reader = self._writer(kind, prefix, topic), _parsed(cast(type, kind))
        body = io.BytesIO(value[len(prefix) :])
        try:
            record = fastavro.schemaless_reader(body, writer, None if writer is reader else reader)
        except Exception as error:  # damage can surface in fastavro as almost any error
            raise Unreadable(f"not a {kind.__name__}, or a damaged one") from error
        if body.read(1):
            raise Unreadable(f"bytes follow the end of the {kind.__name__}")
        validate(kind, cast(dict[str, Any], record))
        return cast(T, builder_of(cast(type, kind))(record))

    def _prefix(self, kind: type, topic: str) -> bytes:
        if (prefix := self._prefixes.get((kind, topic))) is None:
            # A part must be able to say that the registry is what it waits for.
            if self._registry is None or kind is Heartbeat:
                prefix = single_object_prefix(schema_of(kind))
            else:
                prefix = self._registry.register(topic, schema_of(kind))
            self._prefixes[kind, topic] = prefix
            self._writers[kind, prefix, topic] = _parsed(kind)
        return prefix

    def _writer(self, kind: type, prefix: bytes, topic: str) -> Schema:
        if (key := (kind, prefix, topic)) not in self._writers:
            self._writers[key] = self._find_writer(*key)
        return self._writers[key]

    def _find_writer(self, kind: type, prefix: bytes, topic: str) -> Schema:
        if prefix == _own_prefix(kind):
            return _parsed(kind)
        if prefix in released():
            return fastavro.parse_schema(released()[prefix])
        if prefix.startswith(SINGLE_OBJECT):
            raise Unreadable(f"not a {kind.__name__}, or one from a newer release of Regraft")
        if not prefix:
            raise Unreadable(f"not a {kind.__name__}: it has no Avro prefix")
        if self._registry is None:
            raise Unreadable(f"this {kind.__name__} needs a schema registry: set registry.url")
        try:
            texts = self._registry.fetch(prefix, topic)
        except SchemaNotShown:
            if not topic:
                raise
            # A topic that no part has written to has no subject yet by which to judge an id.
            self.register(kind, topic)
            texts = self._registry.fetch(prefix, topic)
        writer = Writer.parse(texts)
        return _parsed(kind) if writer.schema == _parsed(kind) else writer.schema


def _chargeback_from_json(value: bytes) -> Chargeback:
    """Users' own systems write this topic, and need no Avro library for it."""
    try:
        (chargeback,) = _JSON_CHARGEBACKS.validate_json(b"[" + value + b"]")
    except ValidationError as error:
        problem = error.errors()[0]
        where = "".join(f"{name}: " for name in problem["loc"][1:])
        raise Unreadable(f"not a valid Chargeback: {where}{problem['msg']}") from None
    validate(Chargeback, vars(chargeback))
    return chargeback


def dead_letter(
    reason: str,
    value: bytes,
    topic: str,
    partition: int,
    offset: int,
    now_ms: int,
    max_bytes: int = 900_000,
) -> DeadLetter:
    return DeadLetter(
        reason, value[:max_bytes], len(value) > max_bytes, topic, partition, offset, now_ms
    )


@cache
def _parsed(kind: type) -> Schema:
    return fastavro.parse_schema(schema_of(kind))


@cache
def _own_prefix(kind: type) -> bytes:
    return single_object_prefix(schema_of(kind))
