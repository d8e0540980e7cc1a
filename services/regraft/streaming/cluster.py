"""One deployment's view of a Kafka cluster: its names, and clients that all share its settings."""

import logging
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, ClusterMetadata

from regraft import messages
from regraft.errors import RegraftError
from regraft.settings import Settings
from regraft.streaming import aws_iam
from regraft.streaming.incidents import Incidents

log = logging.getLogger(__name__)
Client = TypeVar("Client")
Place = tuple[str, int]
"""A topic and a partition."""

TIMEOUT_S = 10.0
"""The deadline of a call that a healthy cluster answers at once."""

TOPIC_OF: dict[type, str] = {
    messages.Decision: "decisions",
    messages.DeadLetter: "dead-letters",
    messages.Traffic: "traffic",
    messages.LabelRequest: "label-requests",
    messages.Label: "labels",
    messages.SettledLabels: "settled-labels",
    messages.SamplingPlan: "sampling-plans",
    messages.DriftReport: "drift-reports",
    messages.WindowReport: "window-reports",
    messages.ModelVersion: "models",
    messages.Command: "commands",
    messages.CommandResult: "command-results",
    messages.Heartbeat: "heartbeats",
    messages.Chargeback: "chargebacks",
    messages.ChargebackReport: "chargeback-reports",
    messages.WindowChargebacks: "window-chargebacks",
    messages.MaturedRows: "matured-rows",
}

_CONSUMER_DEFAULTS = {
    "fetch.wait.max.ms": 100,
    # The default of a second stalls a catch-up each time the client's queue fills.
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 32_768,
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1000,
}
_PRODUCER_DEFAULTS = {
    # Java's partitioner, so that a key has the partition that other producers give it.
    "partitioner": "murmur2_random",
    # Kafka asks for a retry while it is still closing the previous Kafka transaction.
    "retry.backoff.ms": 10,
}
_SECRET_SETTING = re.compile(r"password|passphrase|secret|key\.pem|private\.key|\.config$")
_FIXES = {
    KafkaError._AUTHENTICATION: (
        "Check sasl.mechanism, sasl.username and sasl.password under [kafka.client]"
    ),
    KafkaError._SSL: "Check security.protocol and ssl.ca.location under [kafka.client]",
    KafkaError._TRANSPORT: "Check kafka.brokers, and security.protocol under [kafka.client]",
}
_IAM_FIXES = {
    KafkaError._AUTHENTICATION: "Check kafka.aws_region, and the right kafka-cluster:Connect",
    KafkaError._SSL: "Check ssl.ca.location under [kafka.client]",
    KafkaError._TRANSPORT: "Check that kafka.brokers are the cluster's addresses for IAM",
}


class KafkaUnavailable(RegraftError):  # noqa: N818
    """Kafka did not answer, or refused. Trying again may help."""


class Topic(NamedTuple):
    id: str
    """Tells it from an earlier topic of the same name. Empty if the cluster gives topics none."""
    partitions: int


class Cluster:
    """All the threads of a part share one."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.incidents = Incidents()
        self.last_seen: dict[str, Topic | None] = {}
        """Each topic as it was when any thread last looked it up. None if it was missing."""
        self._client = {
            name: value.get_secret_value() for name, value in settings.kafka.client.items()
        }
        self._admin: AdminClient | None = None
        self._observers: dict[str, Consumer] = {}
        self._making_client = threading.Lock()
        self._last_error: KafkaError | None = None
        self._logged_at = -TIMEOUT_S

    def name(self, short: str) -> str:
        """This deployment's name for a topic, a group or a transactional id."""
        return f"{self.settings.kafka.prefix}.{short}"

    def topic(self, kind: type | str) -> str:
        return self.name(kind if isinstance(kind, str) else TOPIC_OF[kind])

    def consumer(
        self,
        group: str | None = None,
        overrides: Mapping[str, Any] = {},
        defaults: Mapping[str, Any] = {},
    ) -> Consumer:
        """With no group, assign it partitions: it joins nothing and commits nothing."""
        required = {
            "group.id": group or self.name("reader"),
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
            **overrides,
        }
        return self._connect(Consumer, {**_CONSUMER_DEFAULTS, **defaults}, required)

    def producer(
        self, overrides: Mapping[str, Any] = {}, defaults: Mapping[str, Any] = {}
    ) -> Producer:
        """The user's settings win over `defaults`, and `overrides` win over those."""
        required = {
            "enable.idempotence": True,
            "acks": "all",
            # A broker takes a producer's first batch for a partition at any sequence number. If one
            # is refused as the leader changes and the next is taken, the client reports both as
            # written, even in a Kafka transaction. So the next must wait for the answer.
            "max.in.flight.requests.per.connection": 1,
            # A broker would make a deleted topic again with its own defaults, which lose data.
            "allow.auto.create.topics": self.embedded,
            **overrides,
        }
        return self._connect(Producer, {**_PRODUCER_DEFAULTS, **defaults}, required)

    def admin(self) -> AdminClient:
        """Always the same one: a client that is dropped fails the calls that it has under way."""
        with self._making_client:
            if self._admin is None:
                self._admin = self._connect(AdminClient, {}, {})
            return self._admin

    def group_observer(self, group: str) -> Consumer:
        """A shared consumer for asking a group's offsets. It never joins the group.

        librdkafka's admin client can ask too, but once the group's coordinator has moved it either
        never answers or ends the process with a segmentation fault.
        """
        with self._making_client:
            if group not in self._observers:
                # A committed reader would wait for any Kafka transaction that is still open.
                uncommitted = {"isolation.level": "read_uncommitted"}
                self._observers[group] = self.consumer(group, uncommitted)
            return self._observers[group]

    def metadata(self, timeout_s: float = TIMEOUT_S) -> ClusterMetadata:
        """Raises KafkaUnavailable with the cause and the likely fix."""
        try:
            return self.admin().list_topics(timeout=timeout_s)
        except KafkaException as error:
            self._logged_at = time.monotonic()  # The exception says it, so the log need not.
            self.admin().poll(0)
            cause = self._last_error or error.args[0]
            fixes = _IAM_FIXES if self.settings.kafka.aws_region else _FIXES
            fix = fixes.get(cause.code(), fixes[KafkaError._TRANSPORT])
            raise KafkaUnavailable(
                f"cannot reach Kafka at {self.settings.kafka.brokers}: {self.describe(cause)}\n"
                f"{fix}."
            ) from None

    def partitions(self, topic: str, patience_s: float = 3) -> list[int]:
        """It asks again for a moment, as each broker hears of a new topic in its own time."""
        if self.embedded:  # It makes a topic when that is first asked for by name.
            self.admin().list_topics(topic, timeout=TIMEOUT_S)
        deadline = time.monotonic() + patience_s
        while (found := self.metadata().topics.get(topic)) is None:
            if time.monotonic() > deadline:
                raise KafkaUnavailable(
                    f"there is no topic {topic} at {self.settings.kafka.brokers}, or no right to "
                    "see it. `regraft doctor` checks the set-up; `regraft run` creates its topics."
                )
            time.sleep(0.1)
        return sorted(found.partitions)

    @cached_property
    def id(self) -> str:
        return self.metadata().cluster_id or ""

    @property
    def embedded(self) -> bool:
        """Whether this is librdkafka's built-in cluster, which guarantees nothing."""
        return self.id.startswith("mockCluster")

    @property
    def protocol(self) -> str:
        default = aws_iam.PROTOCOL if self.settings.kafka.aws_region else "PLAINTEXT"
        return self._client.get("security.protocol", default).upper()

    def describe(self, error: KafkaError | KafkaException) -> str:
        """The client's own words, with any secret masked."""
        cause = error.args[0] if isinstance(error, KafkaException) else error
        text = cause.str() if isinstance(cause, KafkaError) else str(cause)
        for name, value in self._client.items():
            if value and _SECRET_SETTING.search(name):
                text = text.replace(value, "***")
        return text

    @contextmanager
    def trying_to(self, action: str) -> Iterator[None]:
        """Turns the client's errors into KafkaUnavailable, in words for a person."""
        try:
            yield
        except KafkaException as error:
            reason = f"cannot {action}: {self.describe(error)}"
            if "authoriz" in reason.lower():
                reason += "\nGrant the rights that docs/operations.md lists under Access."
            raise KafkaUnavailable(reason) from None

    def _connect(
        self, kind: type[Client], defaults: Mapping[str, Any], required: Mapping[str, Any]
    ) -> Client:
        config = {
            "bootstrap.servers": self.settings.kafka.brokers,
            "client.id": self.settings.kafka.prefix,
            "socket.keepalive.enable": True,
            "reconnect.backoff.max.ms": 2000,
            # Errors come through `_on_error`, masked and thinned out.
            "log_level": 7 if "debug" in self._client else 0,
            "error_cb": self._on_error,
        }
        try:
            if region := self.settings.kafka.aws_region:
                config |= aws_iam.iam_settings(region, self._client)
            return kind({**config, **defaults, **self._client, **required})  # type: ignore[call-arg]
        except aws_iam.SigningError as error:
            raise KafkaUnavailable(str(error)) from None
        except KafkaException as error:
            raise RegraftError(f"kafka.client: {self.describe(error)}") from None

    def _on_error(self, error: KafkaError) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            return  # It follows the error that names the cause.
        self._last_error = error
        if time.monotonic() - self._logged_at >= TIMEOUT_S:
            self._logged_at = time.monotonic()
            log.warning("Kafka: %s", self.describe(error))
