import dataclasses
import json
import math
import random
from dataclasses import replace
from typing import Literal, get_args, get_origin, get_type_hints

import numpy as np
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from regraft.errors import RegraftError
from regraft.messages import Command, DeadLetter, Decision, Label, LabelRequest
from regraft.model.batch import Batch
from regraft.model.columns import Texts
from regraft.model.features import Feature
from regraft.model.history import Examples
from regraft.model.model import Decisions, Model
from regraft.model.nodes import LEAF, Nodes
from regraft.model.storage import to_parts
from regraft.model.tree import Tree
from regraft.settings import RegistrySettings
from regraft.streaming.formats import codec
from regraft.streaming.formats.chunks import ModelRef, join_model, split_model
from regraft.streaming.formats.codec import Codec, dead_letter
from regraft.streaming.formats.framing import Unreadable, single_object_prefix
from regraft.streaming.formats.registry import Registry, SchemaUnavailable
from regraft.streaming.formats.schemas import KINDS, optional, schema_of
from tests.support.formats import bare
from tests.support.registry import SchemaRegistry

LABEL = Label("t1", "fraud", "ana", 5)


def example(hint, draw):
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Model:
        return ModelRef({"tree": ["ab", "cd"]})
    if dataclasses.is_dataclass(hint):
        return hint(**{name: example(each, draw) for name, each in get_type_hints(hint).items()})
    if inner := optional(hint):
        return draw.choice([None, example(inner, draw)])
    if origin in (list, tuple):
        return origin(example(arguments[0], draw) for _ in range(draw.randint(0, 2)))
    if origin is dict:
        keys = draw.sample(["", "a", "é", "k" * 70], draw.randint(0, 4))
        return {key: example(arguments[1], draw) for key in keys}
    choices = {
        bool: [True, False],
        int: [0, -1, 64, 2**63 - 1, -(2**63)],
        float: [0.1, -math.inf, 1e300],
        str: ["", "née", "x" * 300],
        bytes: [b"", b"\0\xff"],
    }
    return draw.choice(arguments if origin is Literal else choices[hint])


@pytest.fixture
def server():
    with SchemaRegistry() as server:
        yield server


def registered(server):
    return Codec(Registry(RegistrySettings(url=server.url)))


@pytest.mark.parametrize("kind", KINDS)
def test_every_message_comes_back_equal_in_both_framings(kind, server):
    draw = random.Random(0)
    for writer, reader in [(Codec(None), Codec(None)), (registered(server), registered(server))]:
        for message in [example(kind, draw) for _ in range(30)]:
            assert reader.decode(kind, writer.encode(message, "topic")) == message


def test_confluents_own_serializers_read_and_write_our_messages(server):
    client = SchemaRegistryClient({"url": server.url})
    context = SerializationContext("labels", MessageField.VALUE)
    record = AvroDeserializer(client)(registered(server).encode(LABEL, "labels"), context)
    assert record == dataclasses.asdict(LABEL)
    assert list(server.subjects) == ["labels-value"]

    theirs = schema_of(Label) | {"fields": schema_of(Label)["fields"][3::-1]}
    value = AvroSerializer(client, json.dumps(theirs))(record, context)
    assert registered(server).decode(Label, value) == LABEL


def test_messages_from_before_a_registry_was_set_still_read(server):
    assert registered(server).decode(Label, Codec(None).encode(LABEL, "labels")) == LABEL


def test_with_the_registry_down_a_known_schema_goes_on_and_a_new_one_is_retried(server):
    known = registered(server)
    value = known.encode(LABEL, "labels")
    server.mode = "down"
    assert known.decode(Label, known.encode(LABEL, "labels")) == LABEL
    with pytest.raises(SchemaUnavailable):
        registered(server).decode(Label, value)


def test_a_message_of_an_earlier_release_reads_with_defaults_for_what_it_lacks(monkeypatch):
    earlier = schema_of(Label) | {"fields": schema_of(Label)["fields"][:4]}
    value = single_object_prefix(earlier) + bare(earlier, dataclasses.asdict(LABEL))
    with pytest.raises(Unreadable, match="newer release"):
        Codec(None).decode(Label, value)
    monkeypatch.setattr(codec, "released", lambda: {value[:10]: earlier})
    assert Codec(None).decode(Label, value) == LABEL


def test_damage_gives_a_message_or_unreadable_and_no_other_error():
    draw, plain = random.Random(1), Codec(None)
    value = plain.encode(example(LabelRequest, draw), "t")
    for other in (b"", b"{}", value[:-1], value + b"\0", plain.encode(LABEL, "t")):
        with pytest.raises(Unreadable):
            plain.decode(LabelRequest, other)
    refused = 0
    for at in range(len(value)):
        try:
            assert plain.decode(LabelRequest, value[:at] + b"\xfe" * 8 + value[at + 8 :])
        except Unreadable:
            refused += 1
    assert refused > len(value) / 2


def test_decisions_written_as_columns_are_the_bytes_that_fastavro_writes():
    draw = random.Random(2)
    rows = [
        replace(example(Decision, draw), model_version=9, leaf=n - 1, source_partition=n)
        for n in range(70)
    ]

    def column(name, dtype=None):
        return np.array([getattr(row, name) for row in rows], dtype)

    ids = Texts.of([row.transaction_id for row in rows])
    batch = Batch(ids, None, column("source_partition", np.int32), {})
    scored = map(column, ("probability", "expected_benefit", "flagged", "leaf"))
    decisions = Decisions(*scored, None, None, None)
    values = Codec(None).encode_decisions(batch, decisions, 9, column("source_offset"), "t")
    prefix, schema = single_object_prefix(schema_of(Decision)), schema_of(Decision)
    assert values == [prefix + bare(schema, vars(row)) for row in rows]


def test_a_label_request_is_the_bytes_that_fastavro_writes():
    draw = random.Random(3)
    for request in [example(LabelRequest, draw) for _ in range(30)]:
        expected = bare(schema_of(LabelRequest), dataclasses.asdict(request))
        assert Codec(None).encode(request, "t")[10:] == expected


def test_a_dead_letter_too_large_to_write_is_cut_short_and_keeps_its_offset():
    value = Codec(None).encode(dead_letter("why", bytes(5_000_000), "payments", 2, 77, 0), "t")
    letter = Codec(None).decode(DeadLetter, value)
    assert len(value) < 1_000_000
    assert (letter.truncated, letter.source_offset) == (True, 77)
    assert not dead_letter("why", b"small", "payments", 2, 77, 0).truncated


@pytest.fixture(scope="module")
def model():
    nodes = Nodes.of_numbers([LEAF], [0], [LEAF], [LEAF], [False])
    tree = Tree(nodes, np.zeros(1, np.int32), np.ones(1), np.full(1, 0.1), np.ones(1))
    matrix, labels, weights = np.random.default_rng(0).random((3, 60_000))
    return Model((Feature("x"),), tree, Examples(matrix[:, None], labels.round(), weights))


def test_a_model_travels_as_digests_and_is_joined_from_small_chunks(model):
    value = Codec(None).encode(Command("c1", "publish", "ana", model=model), "commands")
    chunks = split_model(model)[1]
    assert len(value) < 1000
    assert max(map(len, chunks.values())) < 512_000 < sum(map(len, chunks.values()))
    joined = join_model(Codec(None).decode(Command, value).model, chunks)
    assert to_parts(joined) == to_parts(model)


def test_a_repair_adds_only_the_chunk_of_the_tree(model):
    ref, chunks = split_model(replace(model, tree=model.tree.with_multiplier(0, 2.0)))
    assert list(chunks.keys() - split_model(model)[1].keys()) == ref.parts["tree"]


def test_a_missing_or_altered_chunk_is_refused(model):
    ref, chunks = split_model(model)
    with pytest.raises(RegraftError, match="chunks are missing"):
        join_model(ref, dict(list(chunks.items())[1:]))
    with pytest.raises(RegraftError, match="does not match its digest"):
        join_model(ref, chunks | {ref.digests[-1]: b"other"})
