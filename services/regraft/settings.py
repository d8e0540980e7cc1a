"""Settings, from regraft.toml and REGRAFT_* variables. Attribute docstrings are their manual."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from regraft.configuration import read_settings
from regraft.durations import DAY, HOUR, MINUTE, SECOND, WEEK, format_duration, parse_duration
from regraft.errors import RegraftError
from regraft.model.money import Money
from regraft.profiles import Key


def _milliseconds(value: object, info: ValidationInfo) -> object:
    """Only code may give a bare number: whoever writes `window = 60` does not mean 60 ms."""
    return parse_duration(str(value)) if isinstance(value, str) or info.context else value


Duration = Annotated[int, BeforeValidator(_milliseconds), Field(gt=0)]
"""Milliseconds. Written with a unit: `300s`, `1h`, `7d`."""


@dataclass(frozen=True)
class Budget:
    """Labels as a share of transactions, or as a number a day. The other is zero."""

    share: float = 0.0
    per_day: float = 0.0

    @classmethod
    def parse(cls, value: object) -> "Budget":
        if isinstance(value, Budget):
            return value
        text = str(value).strip().lower()
        try:
            number = float(text.removesuffix("/day").removesuffix("%"))
        except ValueError:
            number = -1
        if text.endswith("/day") and 0 <= number < 1e9:
            return cls(per_day=number)
        if 0 <= (share := number / 100 if text.endswith("%") else number) <= 1:
            return cls(share=share)
        raise ValueError(f"{value!r} is not a label budget such as 0.01, 1% or 200/day")

    def income(self, transactions: float, elapsed_ms: float) -> float:
        return self.share * transactions + self.per_day * elapsed_ms / DAY


@dataclass(frozen=True)
class Delay:
    """How long after its transaction a chargeback comes."""

    shortest_ms: int
    longest_ms: int

    @classmethod
    def parse(cls, value: object) -> "Delay":
        if isinstance(value, Delay):
            return value
        try:
            ends = [parse_duration(each) for each in str(value).split("..", 1)]
        except ValueError:
            ends = [0]
        if ends[0] > ends[-1] or not ends[-1]:
            raise ValueError(f"{value!r} is not a chargeback delay such as 7d or 30d..60d")
        return cls(ends[0], ends[-1])


def _flatten(table: object, above: str = "") -> dict[str, str]:
    """TOML reads an unquoted `sasl.password` as nested tables, and clients want text."""
    if isinstance(table, dict):
        inner = (_flatten(value, f"{above}.{name}") for name, value in table.items())
        return {name: text for each in inner for name, text in each.items()}
    if not above:
        raise ValueError("must be a table of names and values")
    if isinstance(table, SecretStr):
        table = table.get_secret_value()
    return {above[1:]: str(table).lower() if isinstance(table, bool) else str(table)}


ClientSettings = Annotated[dict[str, SecretStr], BeforeValidator(lambda table: _flatten(table))]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, hide_input_in_errors=True
    )


class KafkaSettings(Section):
    brokers: str = "localhost:9092"
    """The bootstrap servers."""
    prefix: str = Field("regraft", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    """Starts the name of each topic, group and transactional id, so deployments can share."""
    delivery: Literal["exactly-once", "at-least-once"] = "exactly-once"
    """At least once answers sooner, and may repeat decisions after a crash."""
    start: Literal["earliest", "latest"] = "earliest"
    """Where a new deployment starts in the input topic. `latest` skips what is already there."""
    retention: Duration = 7 * DAY
    """How long the topics that Regraft creates keep decisions, dead letters and traffic."""
    label_retention: Duration = 400 * DAY
    """How long labels are kept. A labels topic that keeps them for less is refused."""
    aws_region: str | None = None
    """For Amazon MSK with IAM: signs in there with the machine's AWS credentials."""
    client: ClientSettings = {}
    """librdkafka settings for every client, such as `security.protocol` and `sasl.password`."""


Port = Annotated[int, Field(ge=0, le=65535)]


class HealthSettings(Section):
    host: str = "127.0.0.1"
    """The address on which each part serves /healthz, /readyz and /metrics."""
    scorer: Port = 9101
    """The scorer's port. For each part, 0 takes any free port."""
    monitor: Port = 9102
    """The monitor's port."""
    updater: Port = 9103
    """The updater's port."""
    console: Port = 9104
    """The port for the console's health and metrics, not for its pages."""
    recorder: Port = 9105
    """The recorder's port."""


class RegistrySettings(Section):
    url: str | None = None
    """The schema registry. With none, Regraft writes Avro single-object encoding."""
    client: ClientSettings = {}
    """Settings for Confluent's registry client, such as `basic.auth.user.info`."""
    timeout: Duration = 5 * SECOND
    """How long to wait for each answer."""


OTHER_EVENTS = "*"


class InputSettings(Section):
    topic: str = "transactions"
    """The topic to score."""
    id: str | None = None
    """The field with the transaction's id. By default, the model's `--id` column."""
    time: str | None = None
    """The field with the event time. By default the model's `--time` column, else Kafka's."""
    card: str | None = None
    """The field that names the card, for its profile, and so that one card's frauds count once.
    Only its hash is copied: it is never shown, and as a feature or an id it reads as missing."""
    entities: tuple[str, ...] = ()
    """The fields that name the other entities with profiles, such as the merchant and the device:
    the model's `--entity` columns. Profiles hold only their hashes."""
    show: tuple[str, ...] = ()
    """Fields to show to operators besides the model's features."""
    format: Literal["avro", "bare-avro", "json"] = "avro"
    """`avro` is Confluent framing or single-object encoding. `bare-avro` has no prefix."""
    schemas: tuple[Path, ...] = ()
    """Avro schema files, for single-object messages. Bare Avro is read with the last."""
    fields: dict[str, str] = {}
    """For a feature that has another name in the messages, its dotted path there."""
    events: tuple[str, ...] = ()
    """The event types to score. By default, all that are not skipped."""
    skip_events: tuple[str, ...] = ()
    """The event types to skip. `*` is all that `events` leaves out, even a renamed payment."""
    event_field: str | None = None
    """The field that gives the event type. By default, the type is the Avro record's name."""
    debezium_snapshots: Literal["dead-letter", "skip", "score"] = "dead-letter"
    """What becomes of the rows that Debezium reads from a table in a snapshot."""
    min_features: int | None = Field(None, ge=0)
    """A message with values for fewer features is a dead letter. By default half of the model's,
    or fewer if its history is sparse."""
    amount_decimals: int = Field(0, ge=0, le=18)
    """The places to move the amount's point, whatever its currency: 2 reads 1234 as 12.34."""
    minor_units: bool | None = None
    """True if amounts count each currency's minor unit, by ISO 4217: cents, yen, fils. By
    default, as in the model's training file, unless `amount_decimals` is given."""
    currency: str | None = None
    """The field with the amount's currency. By default, the model's `--currency` column."""
    rates: dict[str, float] = {}
    """What one unit of each currency is worth in the one whose rate is 1. They take the place of
    the model's rates for those currencies. A currency with no rate is a dead letter."""
    amounts_in: str | None = None
    """In place of `currency`: the one currency of all amounts, such as `USD`. It says that they are
    converted already, whatever other fields hold."""

    @property
    def money(self) -> Money:
        """What these settings say, which amends what the model says."""
        minor_units = False if self.amount_decimals else self.minor_units
        return Money.stated(self.currency, self.rates, self.amounts_in, minor_units)

    @model_validator(mode="after")
    def _amounts_can_be_converted(self) -> Self:
        if self.minor_units and self.amount_decimals:
            raise ValueError("give input.minor_units or input.amount_decimals, not both")
        _ = self.money
        return self

    @model_validator(mode="after")
    def _the_format_has_what_it_needs(self) -> Self:
        if self.format == "bare-avro" and not self.schemas:
            raise ValueError('input.format = "bare-avro" needs a schema file in input.schemas')
        return self

    @model_validator(mode="after")
    def _each_event_type_has_one_outcome(self) -> Self:
        listed = self.events or self.skip_events
        if self.event_field and not listed:
            raise ValueError("input.event_field needs input.events, the event types to score")
        if self.format == "json" and listed and not self.event_field:
            name = "events" if self.events else "skip_events"
            raise ValueError(f"JSON has no record names, so input.{name} needs input.event_field")
        if OTHER_EVENTS in self.skip_events and not self.events:
            raise ValueError('input.skip_events = ["*"] needs input.events, the types to score')
        if both := set(self.events) & set(self.skip_events):
            raise ValueError(f"{min(both)!r} is in both input.events and input.skip_events")
        return self


class LabelSettings(Section):
    budget: Annotated[Budget, BeforeValidator(Budget.parse)] = Budget(share=0.01)
    """Labels to ask for, besides flagged transactions: a share such as 0.01, or `200/day`."""
    flagged_outcomes: bool = True
    """False if flagged transactions are declined, so that their outcome is never learnt."""
    expiry: Duration = 3 * DAY
    """How long a label request waits for an answer."""


class ChargebackSettings(Section):
    delay: Annotated[Delay | None, BeforeValidator(lambda v: v and Delay.parse(v))] = None
    """How long after its transaction a chargeback is dated: `60d` at most, or `30d..60d`."""
    complete_since: date | None = None
    """Says that Regraft is given every chargeback of the transactions from this day on, in UTC. One
    that has none after `delay` then counts as genuine, in refits and in the matured loss."""
    sent_every: Duration = 7 * DAY
    """How often chargebacks are sent, at the least. A silence this long is no cause for concern."""

    @model_validator(mode="after")
    def _a_complete_feed_has_a_delay(self) -> Self:
        if self.complete_since and not self.delay:
            raise ValueError('complete_since needs chargebacks.delay too, such as "30d..60d"')
        return self


class MonitorSettings(Section):
    window: Duration = HOUR
    """The length of a reporting window, in event time."""
    window_origin_ms: int = 0
    """Windows start at whole numbers of their length after this instant."""
    idle_timeout: Duration = MINUTE
    """A partition that is silent this long no longer holds windows open."""
    plan_lifetime: Duration = 120 * SECOND
    """How long scorers follow a sampling plan that is not renewed."""

    def window_start(self, time_ms: int) -> int:
        return time_ms - (time_ms - self.window_origin_ms) % self.window


class RepairSettings(Section):
    mode: Literal["automatic", "approve", "off"] = "automatic"
    """`approve` makes every repair wait for a person. `off` estimates and never repairs."""
    kinds: frozenset[Literal["replace", "expand", "graft", "rebuild"]] = frozenset(
        ("replace", "expand", "graft", "rebuild")
    )
    """The repairs that may be tried."""
    max_extra_flagged: float = Field(0.03, ge=0, le=1)
    """A repair waits for approval if it would flag more than this further share of transactions
    and also more than double the number flagged."""


class ConsoleSettings(Section):
    host: str = "127.0.0.1"
    """The address to listen on. Beyond loopback, put a proxy that ends TLS in front."""
    port: int = Field(8080, ge=0, le=65535)
    """The port to listen on. 0 picks a free one."""
    https: bool = False
    """True behind a proxy that ends TLS: browsers then never send the session over plain HTTP."""
    users_file: Path = Path("regraft-users.json")
    """Who may sign in. `regraft users` writes it, and the console reads it again on a change."""
    mask: tuple[str, ...] = ()
    """Fields whose values are never shown, by any of their names. A record covers its fields."""
    lease: Duration = 5 * MINUTE
    """How long an operator holds a label request before it goes back to the queue."""
    max_waiting: int = Field(200_000, ge=1, le=500_000)
    """The most open label requests. Past it, those that would be served last are dropped."""


OBJECT_STORES = ("s3", "gs", "az", "abfss")


class DecisionLogSettings(Section):
    enabled: bool = True
    """False has scorers log nothing, so that no later decision can be explained, looked up or
    joined to a chargeback."""
    location: str | None = None
    """A folder, or an address such as `s3://bucket/decisions`. By default `regraft-decisions` in
    the working folder, with `kafka.prefix` in place of `regraft`."""
    store: ClientSettings = {}
    """Settings for an [object store](decision-log.md#in-an-object-store), such as `aws_region`."""
    retention: Duration = 120 * DAY
    """How long a decision is kept after it was made. Allow for your slowest chargebacks."""

    @model_validator(mode="after")
    def _the_location_can_be_used(self) -> Self:
        scheme, is_address, rest = (self.location or "").partition("://")
        if is_address and scheme not in OBJECT_STORES:
            known = ", ".join(f"{each}://" for each in OBJECT_STORES)
            raise ValueError(f"the location must be a folder, or start with one of {known}")
        if "?" in rest:  # The location is shown in messages, and a query could hold a token.
            raise ValueError("give an object store's settings under [decision_log.store]")
        return self


class Settings(Section):
    kafka: KafkaSettings = KafkaSettings()
    registry: RegistrySettings = RegistrySettings()
    input: InputSettings = InputSettings()
    labels: LabelSettings = LabelSettings()
    chargebacks: ChargebackSettings = ChargebackSettings()
    monitor: MonitorSettings = MonitorSettings()
    repairs: RepairSettings = RepairSettings()
    console: ConsoleSettings = ConsoleSettings()
    decision_log: DecisionLogSettings = DecisionLogSettings()
    health: HealthSettings = HealthSettings()
    secret: SecretStr | None = None
    """Keys the hashes of cards and other entities, and the draw of audits. The same for every
    scorer, and wherever a model with profiles is published."""
    seed: int = 0
    """Seeds all that is random."""

    @property
    def profile_key(self) -> Key:
        return Key.of(self.secret.get_secret_value() if self.secret else "")

    @model_validator(mode="after")
    def _the_log_outlasts_chargebacks(self) -> Self:
        if self.chargebacks.complete_since and not self.decision_log.enabled:
            raise ValueError("chargebacks.complete_since needs decision_log.enabled")
        if (delay := self.chargebacks.delay) and self.decision_log.retention < (
            needed_ms := delay.longest_ms + self.chargebacks.sent_every + WEEK
        ):
            raise ValueError(
                f"decision_log.retention must be {format_duration(needed_ms)} or more, to outlast "
                "chargebacks.delay and chargebacks.sent_every by a week"
            )
        return self

    def check_secret(self) -> None:
        """Only what scores needs the secret, so that it need not reach every operator's machine."""
        if (self.input.card or self.input.entities) and not self.secret:
            setting, things = ("card", "cards") if self.input.card else ("entities", "them")
            raise RegraftError(
                f"input.{setting} needs a secret to hash {things} with\n"
                "Set REGRAFT_SECRET to a long random text, the same for every scorer."
            )


def load_settings(path: Path | None = None) -> Settings:
    """The file, then REGRAFT_* variables on top. Raises RegraftError, which shows no secret.

    With no path the file is REGRAFT_CONFIG, or else ./regraft.toml if there is one.
    """
    return read_settings(Settings, path)
