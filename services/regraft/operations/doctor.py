"""Checks a set-up from the broker to the model's features. It changes nothing."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

from confluent_kafka import KafkaException, Message
from confluent_kafka.admin import ClusterMetadata, ConfigResource, ResourceType

from regraft.errors import RegraftError
from regraft.messages import ModelVersion
from regraft.model.model import Model
from regraft.operations.findings import Finding
from regraft.operations.sampling import latest_records, writer_schemas
from regraft.operations.suitability import check_messages
from regraft.settings import Settings
from regraft.streaming.cluster import Cluster
from regraft.streaming.formats.registry import Registry
from regraft.streaming.profile_state import check_key
from regraft.streaming.topic_creation import brokers_down, known_brokers
from regraft.streaming.topics import check_topics, summarise_risks
from regraft.streaming.versions import live_version

T = TypeVar("T")
CONNECT_WITHIN_S = 5
FINISH_WITHIN_S = 10
"""For all that waits on the network. With start-up, the command ends within 15 seconds."""


class _Examination:
    """Asks its questions side by side, and gives them all one deadline."""

    def __init__(self, settings: Settings) -> None:
        self.cluster = Cluster(settings)
        self.findings: list[Finding] = []
        self.silence = "no answer in time\nCheck its address, and any firewall on the way."
        """What to say of a check that misses the deadline."""
        self._deadline = time.monotonic() + FINISH_WITHIN_S

    def start(self, work: Callable[[Cluster], T]) -> Future[T]:
        """On a daemon thread, as an executor would hold the command open for a call that hangs."""
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(work(self.cluster))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return future

    def result(self, check: str, future: Future[T]) -> T | None:
        """None if it failed, which is then a finding."""
        try:
            return future.result(max(0, self._deadline - time.monotonic()))
        except TimeoutError:
            self.fail(check, self.silence)
        except KafkaException as error:
            self.fail(check, self.cluster.describe(error))
        except RegraftError as error:
            self.fail(check, str(error))
        return None

    def collect(self, check: str, future: Future[list[Finding]]) -> None:
        self.findings.extend(self.result(check, future) or [])

    def fail(self, check: str, text: str) -> None:
        detail, _, fix = text.partition("\n")
        self.findings.append(Finding(check, "failed", detail, fix or None))


def diagnose(settings: Settings, model: Model | None = None) -> list[Finding]:
    """Checks `model` against the latest messages, or with none the live model."""
    exam = _Examination(settings)
    try:
        settings.check_secret()
    except RegraftError as error:
        exam.fail("secret", str(error))
    registry = exam.start(_registry)
    metadata = exam.result("kafka", exam.start(lambda cluster: cluster.metadata(CONNECT_WITHIN_S)))
    if metadata is None:
        exam.collect("registry", registry)
        return exam.findings
    replication, topics = exam.start(_replication), exam.start(_topics)
    sample = exam.start(latest_records)
    live = exam.start(lambda cluster: None if model else _live(cluster))
    exam.findings.append(_connection(exam.cluster, metadata))
    exam.collect("registry", registry)
    registry_works = exam.findings[-1].result == "ok"
    addresses = ", ".join(f"{each.host}:{each.port}" for each in metadata.brokers.values())
    exam.silence = f"no answer in time\nEach broker must be in reach at its address: {addresses}."
    exam.collect("kafka", replication)
    exam.collect("topics", topics)
    records = exam.result("input", sample)
    if records == []:
        detail = f"{settings.input.topic} is empty, so messages were not checked"
        exam.findings.append(Finding("input", "warning", detail, "Check again when it has some."))
    if registry_works:  # Without it nothing can be read, and its failure is the one to mend.
        model = model or _live_model(exam, live)
        if records:
            _messages(exam, records, model)
    return exam.findings


def _live_model(exam: _Examination, live: Future[ModelVersion | None]) -> Model | None:
    if version := exam.result("model", live):
        exam.findings.append(Finding("model", "ok", f"version {version.version} is live"))
        if version.model.entities:
            try:
                check_key(exam.cluster.settings, version.model)
            except RegraftError as error:
                exam.fail("secret", str(error))
        return version.model
    if exam.findings[-1].check != "model":
        fix = "A published model goes live once `regraft run` runs. --model checks a file first."
        exam.findings.append(Finding("model", "warning", "none is live, so scorers wait", fix))
    return None


def _messages(exam: _Examination, records: list[Message], model: Model | None) -> None:
    try:
        with writer_schemas(exam.cluster) as schemas:
            exam.findings += check_messages(records, exam.cluster.settings.input, schemas, model)
    except RegraftError as error:
        exam.fail("messages", str(error))


def _connection(cluster: Cluster, metadata: ClusterMetadata) -> Finding:
    kafka = cluster.settings.kafka
    detail = f"{len(metadata.brokers)} broker(s) at {kafka.brokers}, over {cluster.protocol}"
    if down := brokers_down(metadata):
        return Finding("kafka", "warning", detail, f"Start the brokers that are down: {down}.")
    if "sasl.password" in kafka.client and cluster.protocol != "SASL_SSL":
        fix = 'A password is set. To use it, and in private, set "security.protocol" = "SASL_SSL".'
        return Finding("kafka", "warning", detail, fix)
    return Finding("kafka", "ok", detail)


def _registry(cluster: Cluster) -> list[Finding]:
    if registry := Registry.of(cluster.settings.registry):
        registry.check()
    return [Finding("registry", "ok", "it answers" if registry else "none is set")]


def _replication(cluster: Cluster) -> list[Finding]:
    """With Kafka's defaults and fewer than three brokers, clients hang and do not say why."""
    metadata = cluster.metadata()
    broker = ConfigResource(ResourceType.BROKER, str(min(metadata.brokers)))
    try:
        config = cluster.admin().describe_configs([broker])[broker].result()
    except KafkaException:
        return []  # Few may read a broker's settings, and nothing else needs that right.
    needs = {
        "__consumer_offsets": "offsets.topic.replication.factor",
        "__transaction_state": "transaction.state.log.replication.factor",
    }
    count = len(known_brokers(metadata))
    fix = f"Start any broker that is down. If the cluster has no more, set it to {count}."
    return [
        Finding("kafka", "failed", f"{name} is above the number of brokers", fix)
        for topic, name in needs.items()
        if topic not in metadata.topics and name in config and int(config[name].value) > count
    ]


def _topics(cluster: Cluster) -> list[Finding]:
    if findings := list(_topic_findings(cluster)):
        return findings
    if len(known_brokers(cluster.metadata())) == 1:
        return [Finding("topics", "ok", "all are there, and the one broker holds the only copy")]
    return [Finding("topics", "ok", "all are there and safe")]


def _topic_findings(cluster: Cluster) -> Iterator[Finding]:
    problems = check_topics(cluster)
    if missing := sum(each.severity == "missing" for each in problems):
        fix = (
            "`regraft run` creates them. If it may not, `regraft doctor --topic-commands` lists "
            "them for an administrator."
        )
        yield Finding("topics", "warning", f"{missing} of Regraft's do not exist yet", fix)
    for each in problems:
        if each.severity == "unfit":
            yield Finding("topics", "failed", f"{each.topic}: {each.problem}", each.fix)
    for risk, fix in summarise_risks(problems):
        yield Finding("topics", "warning", risk, fix)


def _live(cluster: Cluster) -> ModelVersion | None:
    exists = cluster.topic(ModelVersion) in cluster.metadata().topics
    return live_version(cluster) if exists else None
