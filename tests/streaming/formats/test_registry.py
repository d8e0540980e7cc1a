"""With Confluent's own serializer as the producer: on Apicurio, and for faults on a stand-in."""

import base64
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from regraft.errors import RegraftError
from regraft.messages import DeadLetter, Decision, Label
from regraft.settings import InputSettings, RegistrySettings
from regraft.streaming.formats.framing import BY_GUID, registry_prefix
from regraft.streaming.formats.registry import Registry, SchemaUnavailable
from regraft.streaming.formats.schemas import schema_folder, schema_of
from regraft.streaming.formats.transactions import TransactionDecoder
from regraft.streaming.formats.writers import WriterSchemas
from regraft.streaming.reader import read
from tests.support.formats import decoder, messages, reading, record_schema, single_object, table
from tests.support.kafka import deployment, fresh_settings, running, wait_for
from tests.support.kafka_payments import collect, feed, payments, publish

OLD = record_schema(amount="long")
NEW = record_schema(note="string", amount="long")
MODEL = reading(["amount"])
WRONG_IDS = [
    registry_prefix(0) + b"x",
    registry_prefix(999_999) + b"x",
    registry_prefix(2**32 - 1) + b"x",
    BY_GUID + b"sixteen bytes and more",
]


class Topic:
    """A topic of its own, with its producers and its readers."""

    def __init__(self, url):
        self.url, self.name = url, f"payments-{uuid.uuid4().hex[:8]}"
        self.subject = f"{self.name}-value"
        self.client = SchemaRegistryClient({"url": url})

    def produce(self, schema, record, references=(), subject=None, **conf):
        """A value, and its headers."""
        entry = Schema(json.dumps(schema), "AVRO", list(references))
        conf |= {"subject.name.strategy": lambda *_: subject or self.subject}
        context = SerializationContext(self.name, MessageField.VALUE, [("trace", b"1")])
        return AvroSerializer(self.client, entry, conf=conf)(record, context), context.headers

    def payment(self, amount, schema=OLD, subject=None):
        return self.produce(schema, {"note": "", "amount": amount}, subject=subject)[0]

    def registry(self, **settings):
        return Registry(RegistrySettings(url=self.url, **settings))

    def reader(self, **settings):
        return decoder(registry=self.registry(**settings), topic=self.name)


@pytest.fixture
def topic(registry_url):
    return Topic(registry_url)


@pytest.fixture
def faulty(faulty_registry):
    return Topic(faulty_registry.url)


@pytest.fixture
def karapace(faulty_registry):
    faulty_registry.product = "karapace"
    return faulty_registry


def decoded_in_the_end(reader, values, model=MODEL, headers=None):
    def attempt():
        try:
            return reader.decode(messages(values, headers), model)
        except SchemaUnavailable:
            return None

    return wait_for(attempt, timeout_s=20)


def assert_waits(reader, values, because):
    def reason():
        with pytest.raises(SchemaUnavailable) as raised:
            reader.decode(messages(values), MODEL)
        return str(raised.value)

    wait_for(lambda: because in reason(), timeout_s=20)


def test_the_schema_id_is_read_from_the_prefix_or_the_header(topic):
    first, third = topic.payment(1), topic.payment(3, NEW)
    headers = [None, [("__value_schema_id", first[:5])], None]
    decoded = decoded_in_the_end(topic.reader(), [first, b"\x04", third], headers=headers)
    assert table(decoded) == {"amount": [1, 2, 3]}


def test_a_guid_in_the_header_is_read(faulty):
    in_header = {"schema.id.serializer": header_schema_id_serializer}
    # The value starts as a prefix does.
    value, headers = faulty.produce(NEW, {"note": "", "amount": 2**40}, **in_header)
    decoded = decoded_in_the_end(faulty.reader(), [value], headers=[headers])
    assert table(decoded) == {"amount": [2**40]}


def with_references(topic, context=""):
    """A value whose field `total.net.units` is 9."""
    money = SchemaReference("Money", f"{topic.name}-money", 1)
    total = SchemaReference("Total", f"{topic.name}-total", 1)
    for subject, schema, references in [
        (money.subject, record_schema("Money", units="long"), []),
        (total.subject, record_schema("Total", net="Money"), [money]),
        (topic.subject, record_schema(fee="Money", total="Total"), [money, total]),
    ]:
        entry = Schema(json.dumps(schema), "AVRO", references)
        number = topic.client.register_schema(context + subject, entry)
    return registry_prefix(number) + b"\x02\x12"


def test_references_are_followed(topic):
    model = reading(["total.net.units"])
    decoded = decoded_in_the_end(topic.reader(), [with_references(topic)], model)
    assert table(decoded) == {"total.net.units": [9]}


def test_an_id_and_its_references_are_looked_up_in_the_context_of_the_topics_subject(faulty):
    for name in ("money", "total", "other"):
        decoy = record_schema(name.title(), decoy="string")
        faulty.client.register_schema(f"{faulty.name}-{name}", Schema(json.dumps(decoy)))
    value, model = with_references(faulty, ":.linked:"), reading(["total.net.units"])
    assert value[:5] == registry_prefix(3)  # as is the last decoy
    assert table(decoded_in_the_end(faulty.reader(), [value], model)) == {"total.net.units": [9]}


@pytest.mark.parametrize("trouble", ["down", "hanging", 503, 401, 403, 404])
def test_with_the_registry_away_known_schemas_go_on_and_a_new_one_waits(
    faulty_registry, faulty, trouble
):
    old, new = faulty.payment(1), faulty.payment(2, NEW)
    reader = faulty.reader(timeout="1h")
    decoded_in_the_end(reader, [old])
    faulty_registry.mode = trouble
    for _ in range(2):
        with pytest.raises(SchemaUnavailable) as raised:
            reader.decode(messages([old, new, old, WRONG_IDS[-1]]), MODEL)
        assert raised.value.rows == [1, 3]
        assert table(reader.decode(messages([old]), MODEL)) == {"amount": [1]}
    faulty_registry.mode = "up"
    assert table(decoded_in_the_end(reader, [old, new])) == {"amount": [1, 2]}


@pytest.mark.parametrize("named_after", ["the topic", "the record"])
@pytest.mark.parametrize("product", ["apicurio", "confluent", "karapace"])
def test_a_wrong_id_is_refused_and_the_payment_behind_it_is_read(
    registry_url, faulty_registry, product, named_after
):
    faulty_registry.product = product
    topic = Topic(registry_url if product == "apicurio" else faulty_registry.url)
    good = topic.payment(1, subject=f"{topic.name}.Payment" * (named_after == "the record"))
    decoded = decoded_in_the_end(topic.reader(), [*WRONG_IDS, good])
    assert [row for row, _ in decoded.refused] == [0, 1, 2, 3]
    assert table(decoded) == {"amount": [1]}


@pytest.mark.parametrize("product", ["confluent", "karapace"])
def test_an_id_never_issued_is_refused_on_a_topic_with_no_subject(faulty_registry, faulty, product):
    faulty_registry.product = product
    faulty.registry().register("regraft.labels", schema_of(Label))
    assert len(decoded_in_the_end(faulty.reader(), WRONG_IDS).refused) == len(WRONG_IDS)


def test_an_id_that_the_registry_lacks_is_refused_only_until_it_is_registered(topic):
    first, second = (NEW | {"doc": f"{topic.name} {n}"} for n in range(2))
    next_id = int.from_bytes(topic.payment(0, first)[:5]) + 1
    reader, values = topic.reader(), [registry_prefix(next_id) + b"\0\x02"]
    assert "registry has no schema" in decoded_in_the_end(reader, values).refused[0][1]
    topic.payment(0, second)
    assert table(decoded_in_the_end(reader, values)) == {"amount": [1]}


@pytest.mark.parametrize("readable", ["", "regraft.*"])
@pytest.mark.parametrize("subject", [None, "com.example.Payment"])
def test_a_payment_whose_schema_karapace_hides_waits_for_the_right(
    karapace, faulty, readable, subject
):
    faulty.registry().register("regraft.labels", schema_of(Label))
    reader, values = faulty.reader(), [faulty.payment(1, subject=subject)]
    karapace.readable = readable
    assert_waits(reader, values, f"let Regraft read {faulty.subject}")
    karapace.readable = ".*"
    assert table(decoded_in_the_end(reader, values)) == {"amount": [1]}


def test_a_right_that_is_taken_away_makes_a_new_schema_wait(karapace, faulty):
    reader = faulty.reader()
    decoded_in_the_end(reader, [faulty.payment(1)])
    new, karapace.readable = faulty.payment(2, NEW), ""
    assert_waits(reader, [new], "may be denying access")


@pytest.mark.parametrize("has_its_own_subject", [False, True])
def test_the_right_to_one_event_type_is_no_evidence_against_another(
    karapace, faulty, has_its_own_subject
):
    if has_its_own_subject:
        faulty.payment(0, record_schema("Earlier", amount="long"))
    reader = faulty.reader()
    decoded_in_the_end(reader, [faulty.payment(1, subject="shown")])
    new, karapace.readable = faulty.payment(2, NEW, subject="hidden"), f"shown|{faulty.subject}"
    assert_waits(reader, [new], "may be denying access")


def test_a_soft_deleted_version_is_read_though_karapace_hides_its_id(karapace, faulty):
    value = faulty.payment(1)
    karapace.soft_deleted.add(faulty.subject)
    assert table(decoded_in_the_end(faulty.reader(), [value])) == {"amount": [1]}


def test_a_reference_that_karapace_hides_is_named_and_waited_for(karapace, faulty):
    value, karapace.readable = with_references(faulty), faulty.subject
    assert_waits(faulty.reader(), [value], f"version 1 of {faulty.name}-money")


def test_a_schema_that_is_not_avro_is_named(faulty):
    number = faulty.client.register_schema(faulty.subject, Schema("{}", "JSON"))
    decoded = decoded_in_the_end(faulty.reader(), [registry_prefix(number) + b"{}"])
    assert "is JSON, not Avro" in decoded.refused[0][1]


def test_credentials_reach_the_registry_and_no_error_shows_them(faulty_registry, faulty):
    faulty_registry.authorization = "Basic " + base64.b64encode(b"me:right-secret").decode()
    faulty.registry(client={"basic.auth.user.info": "me:right-secret"}).check()
    for url, says in [
        (faulty.url.replace("//", "//me:secret@"), "401"),
        ("x://me:secret@y", "url"),
    ]:
        with pytest.raises(RegraftError, match=says) as raised:
            Registry(RegistrySettings(url=url)).check()
        assert "secret" not in str(raised.value)


def test_client_settings_may_be_numbers_and_booleans(faulty_registry, faulty):
    client = {"cache.capacity": 10, "cache.latest.ttl.sec": "0.5", "ssl.ca.location": False}
    client |= {"max.retries": 2, "retries.wait.ms": 1, "retries.max.wait.ms": 2, "timeout": 9}
    token = {"credentials.source": "STATIC_TOKEN", "token": 123, "logical.cluster": "c"}
    faulty_registry.authorization = "Bearer 123"
    registry = faulty.registry(client=client | {"bearer.auth": token | {"identity.pool.id": "p"}})
    registry.check()
    faulty_registry.mode = 503
    with pytest.raises(SchemaUnavailable):
        registry.check()
    assert faulty_registry.requests == 1 + 3
    with pytest.raises(RegraftError, match='capacity" must be a number'):
        faulty.registry(client={"cache.capacity": "many"})


@pytest.mark.parametrize(
    "denial", [{"writable": ""}, {"writable": "", "product": "karapace"}, {"mode": "read-only"}]
)
def test_without_the_right_to_register_a_schema_already_there_is_used(
    faulty_registry, faulty, denial
):
    file = Schema((schema_folder() / "label.avsc").read_text("utf-8"), "AVRO")
    number = faulty.client.register_schema("labels-value", file)
    vars(faulty_registry).update(denial)
    assert faulty.registry().register("labels", schema_of(Label)) == registry_prefix(number)
    with pytest.raises(SchemaUnavailable, match="nor shows the schema of other-value"):
        faulty.registry().register("other", schema_of(Label))


def test_parts_that_register_one_schema_at_once_are_not_refused(registry_url):
    def register(topic):
        registry = Registry(RegistrySettings(url=registry_url))
        with suppress(SchemaUnavailable):  # A part waits and tries again.
            return registry.register(topic, schema_of(Decision))
        return None

    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            assert any(list(pool.map(register, [f"raced-{uuid.uuid4().hex}"] * 4)))


def test_a_schema_that_breaks_the_subjects_rule_is_refused_for_good(topic):
    topic.payment(1)
    topic.client.set_compatibility(topic.subject, "BACKWARD")
    with pytest.raises(RegraftError, match="refused a schema") as raised:
        topic.registry().register(topic.name, NEW)
    assert not isinstance(raised.value, SchemaUnavailable)


def test_messages_wait_while_the_topic_of_schemas_cannot_be_read():
    def published():
        raise TimeoutError

    reader = TransactionDecoder(InputSettings(), WriterSchemas(InputSettings(), None, published))
    with pytest.raises(SchemaUnavailable):
        reader.decode(messages([single_object(OLD, {"amount": 1})]), MODEL)


def test_a_scorer_that_karapace_denies_decides_every_payment_once_it_has_the_right(
    brokers, karapace, caplog
):
    settings = fresh_settings(brokers, registry={"url": karapace.url})
    with deployment(settings) as cluster:
        publish(cluster)
        feed(cluster, payments(500))
        karapace.readable = rf"(?!{settings.input.topic}).*"
        with running(settings, "scorer"):
            wait_for(lambda: "may be denying access" in caplog.text)
            karapace.readable = ".*"
            assert len(collect(cluster, Decision, 500)) == 500
        assert list(read(cluster, DeadLetter)) == []
