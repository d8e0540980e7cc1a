"""Proposes a regraft.toml from a topic's messages. It quotes only event types and currencies."""

import re
import shlex
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from confluent_kafka import Message
from pydantic import SecretStr

from regraft.configuration import variable_for
from regraft.errors import RegraftError
from regraft.operations.amounts import AmountGuess, guess_amounts
from regraft.operations.roles import LABEL, NULL, FieldRoles, amount_field, guess_roles
from regraft.operations.sampling import latest_records, survey, values_by_field, writer_schemas
from regraft.privacy.personal import words
from regraft.settings import InputSettings, Settings
from regraft.streaming.cluster import Cluster
from regraft.streaming.formats.events import NO_TYPE, SNAPSHOT_READ, may_be_shown, quoted
from regraft.streaming.formats.sampling import Sample, Value, guess_format

_NOT_SECRET = re.compile(r"security\.protocol|sasl\.(mechanisms?|username)|ssl\..*\.location")
_EVENT_FIELDS = (["type"], ["event"], ["event", "type"], ["event", "name"], ["kind"])
MAX_EVENT_TYPES = 30


def propose_settings(settings: Settings) -> str:
    cluster = Cluster(settings)
    records = latest_records(cluster)
    source = _with_format(settings.input, records)
    with writer_schemas(cluster) as schemas:
        found = survey(records, source, schemas)
        if SNAPSHOT_READ in found.refusals:  # They show the fields, and may be all that there is.
            source = source.model_copy(update={"debezium_snapshots": "skip"})
            found = survey(
                records, source.model_copy(update={"debezium_snapshots": "score"}), schemas
            )
    if len(found.samples) <= found.refusals.total():
        reason = found.refusals.most_common(1)[0][0] if found.refusals else "none is a transaction"
        raise RegraftError(
            f"cannot read most messages of {source.topic}: {reason}. "
            "Give the schema registry with --registry, or an Avro schema file with --schema."
        )
    event_field, events = _by_event(found.samples)
    chosen = max(events, key=lambda name: _looks_like_payments(events[name]))
    fields = _usable(events[chosen])
    roles = guess_roles(fields)
    amounts = guess_amounts(events[chosen], fields, roles.amount) if roles.amount else None
    lines = [
        *_comment(
            f"Proposed by `regraft init` from {len(events[chosen]):,} messages. Check the guesses, "
            "then run `regraft doctor`. docs/settings.md lists every setting."
        ),
        *_connection(settings),
        *_input(source, roles),
        *(_amounts(amounts) if amounts else ()),
        *(_events(event_field, events, chosen) if len(events) > 1 else ()),
        *_training(roles, amounts),
    ]
    return "\n".join(lines) + "\n"


def _with_format(source: InputSettings, records: Sequence[Message]) -> InputSettings:
    formats = Counter(
        guess_format(value, record.headers()) for record in records if (value := record.value())
    )
    if not formats:
        raise RegraftError(f"the topic {source.topic} has no messages to learn from: send some")
    if "format" in source.model_fields_set:
        return source
    commonest = formats.most_common(1)[0][0]
    if commonest == "bare-avro" and not source.schemas:
        raise RegraftError(
            f"the messages of {source.topic} are neither JSON nor Avro with a prefix. "
            "If they are bare Avro, give their schema file with --schema."
        )
    return source.model_copy(update={"format": commonest})


def _by_event(samples: Sequence[Sample]) -> tuple[str | None, dict[str, list[Sample]]]:
    """By Avro record, or else by a field such as `type` whose values go with different fields."""

    def grouped(name: str | None) -> dict[str, list[Sample]]:
        groups = defaultdict(list)
        for sample in samples:
            groups[_spelt(sample.fields.get(name) if name else sample.event)].append(sample)
        return groups

    if len(by_record := grouped(None)) == 1:
        for name in (name for name in _usable(samples) if words(name) in _EVENT_FIELDS):
            groups = grouped(name)
            priced = {bool(amount_field(_usable(group))) for group in groups.values()}
            if (
                len(groups) <= MAX_EVENT_TYPES
                and len(priced) > 1
                and all(map(may_be_shown, groups))
            ):
                return name, groups
    return None, by_record


def _spelt(event: Value) -> str:
    """As a scorer reads it."""
    if event is None:
        return NO_TYPE
    return quoted(event).removesuffix(".0") if isinstance(event, int | float) else str(event)


def _looks_like_payments(samples: Sequence[Sample]) -> tuple[bool, int]:
    return bool(amount_field(_usable(samples))), len(samples)


def _usable(samples: Sequence[Sample]) -> dict[str, list[Value]]:
    """A name that few messages have may be data, such as the key of a map."""
    counts = Counter(name for sample in samples for name in sample.fields)
    return {
        name: values
        for name, values in values_by_field(samples).items()
        if name.isprintable() and counts[name] >= 0.02 * len(samples)
    }


def _connection(settings: Settings) -> Iterator[str]:
    yield from ("", "[kafka]", _setting("brokers", settings.kafka.brokers))
    yield "# Starts the name of each of Regraft's topics. Give each deployment its own."
    yield _setting("prefix", settings.kafka.prefix)
    yield from _client("kafka", settings.kafka.client)
    if url := settings.registry.url:
        yield from ("", "[registry]")
        yield _from_variable("registry", "url") if "@" in url else _setting("url", url)
        yield from _client("registry", settings.registry.client)


def _client(section: str, client: Mapping[str, SecretStr]) -> Iterator[str]:
    if client:
        yield from ("", f"[{section}.client]")
    for name, value in client.items():
        if _NOT_SECRET.fullmatch(name):
            yield _setting(f'"{name}"', value.get_secret_value())
        else:
            yield _from_variable(section, "client", name.replace(".", "_"))


def _input(source: InputSettings, roles: FieldRoles) -> Iterator[str]:
    yield from ("", "[input]", _setting("topic", source.topic), _setting("format", source.format))
    if source.schemas:
        yield _setting("schemas", [str(path.resolve()) for path in source.schemas])
    yield "# Labels find their transaction by its id. With none, it is the partition and offset."
    yield _setting("id", roles.id) if roles.id else '# id = ""'
    yield "# When the transaction happened. With none, it is Kafka's timestamp."
    yield _setting("time", roles.time) if roles.time else '# time = ""'
    if roles.card or roles.entities:
        yield "# Regraft remembers the payments and the known frauds of each of these, by a hash."
        yield "# To key it, put a long random text in REGRAFT_SECRET, to publish and to score."
    if roles.card:
        yield _setting("card", roles.card)
    if roles.entities:
        yield _setting("entities", roles.entities)
    yield "# Further fields for operators to see. They are copied to Regraft's topics."
    yield _setting("show", list(source.show))
    if "debezium_snapshots" in source.model_fields_set:
        yield "# Rows that Debezium read in a snapshot. Once its first has been passed, remove this"
        yield "# line, so that payments which come only in a later one are kept as dead letters."
        yield _setting("debezium_snapshots", source.debezium_snapshots)


def _amounts(guess: AmountGuess) -> Iterator[str]:
    money = guess.money
    if money.minor_units:
        yield "# The amounts are whole numbers, so they are taken for minor units: 1234 for 12.34."
        yield "# If the history's have decimals, keep this and train without --minor-units."
        yield "minor_units = true"
    if money.amounts_in:
        yield "# The amount's name says that it is converted already."
        yield _setting("amounts_in", money.amounts_in)
    if money.field:
        yield "# The amount's currency. One with no rate, here or in the model, is a dead letter."
        yield _setting("currency", money.field)
        yield f"# What one unit of each is worth in {money.currency}."
        yield f"rates.{money.currency} = 1"
        yield from (f"# rates.{code} = RATE" for code in guess.others)


def _events(field: str | None, events: Mapping[str, list[Sample]], chosen: str) -> Iterator[str]:
    others = sorted(name for name in events if name != chosen)
    yield "# The event types to score, and to skip. Any other type becomes a dead letter."
    if priced := [name for name in others if amount_field(_usable(events[name]))]:
        yield from _comment(
            f"These have an amount too. Move any payment to events: {quoted(priced)}"
        )
    if field:
        yield _setting("event_field", field)
    yield _setting("events", [chosen])
    yield _setting("skip_events", others)


def _training(roles: FieldRoles, amounts: AmountGuess | None) -> Iterator[str]:
    yield from ("", "# The model's features are the columns that it is trained on. These suit:")
    yield from _comment(", ".join(sorted(roles.features)), indent="  ")
    if roles.left_out:
        yield "# These are left out:"
        yield from (f"#   {name}: {reason}" for name, reason in roles.left_out.items())
    yield "# Give the cost of one review, and drop an option if the file has no such column:"
    yield "#   regraft train history.parquet --out first.regraft \\"
    yield " \\\n".join(f"#     {option}" for option in _train_options(roles, amounts))
    yield from ("", "[input.fields]")
    yield "# If a column of the history has another name in the messages, map it to its path:"
    yield "# " + _setting("my_column", roles.amount or "a.field")


def _train_options(roles: FieldRoles, amounts: AmountGuess | None) -> Iterator[str]:
    label = next((name for name, reason in roles.left_out.items() if reason == LABEL), "label")
    columns = {"label": label, "id": roles.id, "time": roles.time, "amount": roles.amount}
    yield " ".join(f"--{role} {shlex.quote(name)}" for role, name in columns.items() if name)
    # Profiles decay with time, so a history with none cannot warm them.
    profiled = [("card", roles.card), *(("entity", name) for name in roles.entities)]
    for role, name in profiled:
        if name:
            yield f"--{role if roles.time else 'ignore'} {shlex.quote(name)}"
    if amounts:
        money = amounts.money
        yield f"--review-cost {amounts.review_cost}" + " --minor-units" * bool(money.minor_units)
        if money.amounts_in:
            yield f"--amounts-in {money.amounts_in}"
        if money.field:
            rates = ",".join([f"{money.currency}=1", *(f"{code}=RATE" for code in amounts.others)])
            yield f"--currency {shlex.quote(money.field)} --rates {rates}"
    for name, reason in roles.left_out.items():
        # A null may be a record, whose columns in the history have longer names.
        if name != label and reason != NULL:
            yield f"--ignore {shlex.quote(name)}"


def _setting(name: str, value: object) -> str:
    return f"{name} = {quoted(value)}"


def _from_variable(*key: str) -> str:
    return f"# May be a secret, so not written here: set {variable_for(key)}."


def _comment(text: str, indent: str = "") -> list[str]:
    margin = f"# {indent}"
    return textwrap.wrap(
        text, 98, initial_indent=margin, subsequent_indent=margin, break_long_words=False
    )
