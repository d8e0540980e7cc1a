"""Regraft's topics: what each must be like, and what about an existing one could lose data."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType, TopicMetadata

from regraft.durations import DAY
from regraft.errors import RegraftError
from regraft.settings import Settings
from regraft.streaming.cluster import TIMEOUT_S, Cluster
from regraft.streaming.topic_creation import (
    IN_SYNC_REPLICAS,
    REPLICAS,
    TopicSpec,
    create_topics,
    creation_command,
    known_brokers,
)

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 1_000_000
"""The most that Regraft writes in one request to a partition."""
FOR_EVER = -1

_COMPACTED = {"cleanup.policy": "compact"}

Severity = Literal["missing", "unfit", "at risk"]
"""Regraft does not start on a topic that is unfit. On one at risk it starts, with a warning."""


@dataclass(frozen=True)
class TopicProblem:
    topic: str
    severity: Severity
    problem: str
    fix: str
    is_command: bool = True
    """Whether the fix can be given to a shell as it is."""


def topic_specs(settings: Settings, input_partitions: int = 4) -> list[TopicSpec]:
    name, kafka = Cluster(settings).topic, settings.kafka

    def expiring(retention_ms: int) -> dict[str, str]:
        return {
            "cleanup.policy": "delete",
            "retention.ms": str(retention_ms),
            "retention.bytes": "-1",
        }

    requests_ms = max(kafka.retention, settings.labels.expiry)
    labels_ms = max(kafka.label_retention, requests_ms)
    states = (
        "scorer-progress",
        "monitor-state",
        "updater-state",
        "chargebacks-state",
        "profile-state",
    )
    kept = ("models", "model-chunks", *states, "window-reports", "window-chargebacks", "schemas")
    return [
        TopicSpec(name("decisions"), expiring(kafka.retention), input_partitions),
        TopicSpec(name("decision-blocks"), expiring(kafka.retention), input_partitions),
        TopicSpec(name("dead-letters"), expiring(kafka.retention)),
        TopicSpec(name("traffic"), expiring(kafka.retention)),
        TopicSpec(
            name("label-requests"), expiring(requests_ms), least_retention_ms=settings.labels.expiry
        ),
        TopicSpec(name("labels"), expiring(labels_ms), least_retention_ms=labels_ms),
        TopicSpec(name("settled-labels"), expiring(kafka.retention), ordered=True),
        TopicSpec(name("chargebacks"), expiring(labels_ms)),
        TopicSpec(name("matured-rows"), expiring(kafka.retention), ordered=True),
        TopicSpec(name("chargeback-reports"), _COMPACTED, ordered=True),
        TopicSpec(name("profile-changes"), expiring(kafka.retention), ordered=True),
        TopicSpec(name("commands"), expiring(kafka.retention), ordered=True),
        TopicSpec(name("command-results"), expiring(kafka.retention)),
        TopicSpec(name("heartbeats"), expiring(DAY), ordered=True),
        TopicSpec(name("sampling-plans"), _COMPACTED, ordered=True),
        TopicSpec(name("drift-reports"), _COMPACTED, ordered=True),
        *(TopicSpec(name(each), _COMPACTED, 1, True, FOR_EVER) for each in kept),
    ]


def check_topics(cluster: Cluster) -> list[TopicProblem]:
    """What is wrong with Regraft's own topics. It changes nothing."""
    address, metadata = cluster.settings.kafka.brokers, cluster.metadata()
    specs, brokers = _specs(cluster), len(known_brokers(metadata))
    configs = _configs(cluster, [spec.name for spec in specs if spec.name in metadata.topics])
    problems = []
    for spec in specs:
        if (topic := metadata.topics.get(spec.name)) is None:
            fix = creation_command(address, spec, min(REPLICAS, brokers))
            problems.append(TopicProblem(spec.name, "missing", "it does not exist", fix))
            continue
        problems += _layout_problems(spec, topic, brokers)
        if isinstance(config := configs[spec.name], KafkaError):
            problem = f"its settings cannot be checked: {cluster.describe(config)}"
            fix = "grant the right DescribeConfigs"
            problems.append(TopicProblem(spec.name, "at risk", problem, fix, is_command=False))
            continue
        alter = f"kafka-configs.sh --bootstrap-server {address} --alter --topic {spec.name}"
        problems += [
            TopicProblem(spec.name, severity, problem, f"{alter} --add-config {setting}")
            for severity, problem, setting in _unsafe_settings(spec, config, _replicas(topic))
        ]
    return problems


def ensure_topics(cluster: Cluster) -> None:
    """Creates what is missing. Raises RegraftError, with the commands that fix it, if it may not
    or if an existing topic is unfit."""
    if cluster.embedded:
        return
    existing = cluster.metadata().topics
    refusal = create_topics(cluster, [s for s in _specs(cluster) if s.name not in existing])
    problems = check_topics(cluster)
    # Once Kafka has created a topic, a broker that does not list it is only behind.
    stopping = ("unfit", "missing") if refusal else ("unfit",)
    if lines := [
        f"{p.topic}: {p.problem}\n    {p.fix}" for p in problems if p.severity in stopping
    ]:
        opening = f"cannot create topics ({refusal})" if refusal else "topics are not fit for use"
        raise RegraftError("\n  ".join([f"{opening}. An administrator can fix them:", *lines]))
    for risk, fix in summarise_risks(problems):
        log.warning("%s. To fix it, %s.", risk, fix)


def summarise_risks(problems: Iterable[TopicProblem]) -> Iterator[tuple[str, str]]:
    """Each risk once, with its fix, as topics that were created together share their risks."""
    sharing = defaultdict(list)
    for each in problems:
        if each.severity == "at risk":
            sharing[each.problem].append(each)
    for problem, (first, *others) in sharing.items():
        topics = f"{first.topic} and {len(others)} more" if others else first.topic
        commands = "run what `regraft doctor --topic-commands` prints"
        yield f"{topics}: {problem}", commands if first.is_command else first.fix


def create_input_topic(cluster: Cluster, partitions: int = 4) -> None:
    """For trials: in production the input topic is the team's own."""
    topic = cluster.settings.input.topic
    if cluster.embedded or topic in cluster.metadata().topics:
        return
    if refusal := create_topics(cluster, [TopicSpec(topic, {}, partitions)]):
        raise RegraftError(f"cannot create the topic {topic}: {refusal}")


def _specs(cluster: Cluster) -> list[TopicSpec]:
    if source := cluster.metadata().topics.get(cluster.settings.input.topic):
        return topic_specs(cluster.settings, len(source.partitions))
    return topic_specs(cluster.settings)


def _replicas(topic: TopicMetadata) -> int:
    return min((len(each.replicas) for each in topic.partitions.values()), default=0)


def _configs(
    cluster: Cluster, topics: Sequence[str], patience_s: float = 3
) -> dict[str, dict[str, str] | KafkaError]:
    """It asks again for a moment, as each broker hears of a new topic in its own time."""
    configs: dict[str, dict[str, str] | KafkaError] = {}
    deadline = time.monotonic() + patience_s
    while unread := [ConfigResource(ResourceType.TOPIC, t) for t in topics if t not in configs]:
        answers = cluster.admin().describe_configs(unread, request_timeout=TIMEOUT_S)
        for resource, answer in answers.items():
            try:
                configs[resource.name] = {name: e.value for name, e in answer.result().items()}
            except KafkaException as error:
                if error.args[0] != KafkaError.UNKNOWN_TOPIC_OR_PART or time.monotonic() > deadline:
                    configs[resource.name] = error.args[0]
        if len(configs) < len(topics):
            time.sleep(0.1)
    return configs


def _layout_problems(spec: TopicSpec, topic: TopicMetadata, brokers: int) -> Iterator[TopicProblem]:
    if spec.ordered and len(topic.partitions) > 1:
        problem = "it has several partitions, so its messages have no order"
        fix = "create it again with one partition"
        yield TopicProblem(spec.name, "unfit", problem, fix, is_command=False)
    # A cluster of one broker is a trial, and nothing about its topics could be better.
    if brokers > 1 and (replicas := _replicas(topic)) < REPLICAS:
        problem = (
            f"with {replicas} replica(s), a broker's failure could lose messages or stop writes"
        )
        fix = (
            f"raise the replicas to {REPLICAS} with kafka-reassign-partitions.sh, "
            f"then set min.insync.replicas={IN_SYNC_REPLICAS}"
        )
        if brokers < REPLICAS:
            fix = f"add a broker, {fix}"
        yield TopicProblem(spec.name, "at risk", problem, fix, is_command=False)


def _unsafe_settings(
    spec: TopicSpec, config: Mapping[str, str], replicas: int
) -> Iterator[tuple[Severity, str, str]]:
    """Each problem, with the setting that mends it. A cluster that does not report a setting has
    no such thing: one that replicates by Raft, for example, always waits for a majority."""
    if config.get("unclean.leader.election.enable") == "true":
        severity: Severity = "at risk" if spec.least_retention_ms is None else "unfit"
        problem = "a replica that is behind could become the leader, and lose messages"
        yield severity, problem, "unclean.leader.election.enable=false"
    in_sync = int(config.get("min.insync.replicas", IN_SYNC_REPLICAS))
    if replicas >= REPLICAS and in_sync < IN_SYNC_REPLICAS:
        problem = "a message that only one broker holds counts as written, and could be lost"
        yield "at risk", problem, f"min.insync.replicas={IN_SYNC_REPLICAS}"
    if int(config.get("max.message.bytes", MAX_MESSAGE_BYTES)) < MAX_MESSAGE_BYTES:
        yield "unfit", "it would refuse large messages", f"max.message.bytes={MAX_MESSAGE_BYTES}"
    for problem, setting in _early_deletions(spec, config):
        yield "unfit", problem, setting


def _early_deletions(spec: TopicSpec, config: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    policy = config.get("cleanup.policy", spec.config["cleanup.policy"])
    if not spec.compacted and "compact" in policy:
        yield "compaction would lose messages", "cleanup.policy=delete"
    if spec.least_retention_ms is None:
        return
    if spec.compacted:
        if policy != "compact":
            yield f"cleanup.policy={policy} would lose what must be kept", "cleanup.policy=compact"
        return
    if FOR_EVER < (kept_ms := int(config.get("retention.ms", FOR_EVER))) < spec.least_retention_ms:
        problem = f"retention.ms={kept_ms} would lose messages that are still needed"
        yield problem, f"retention.ms={spec.config['retention.ms']}"
    if int(config.get("retention.bytes", FOR_EVER)) != FOR_EVER:
        yield "a limit on its size would lose messages that are still needed", "retention.bytes=-1"
