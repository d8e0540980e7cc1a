"""The state of a running deployment, as its topics and consumer groups show it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

from regraft.chargebacks.loss import restated
from regraft.concerns import Concern
from regraft.errors import RegraftError
from regraft.estimation.clock import up_to_now
from regraft.input_fields import InputFields
from regraft.messages import (
    ChargebackReport,
    Command,
    DriftReport,
    Label,
    LabelRequest,
    ModelVersion,
    SettledLabels,
    Traffic,
    WindowChargebacks,
    WindowReport,
)
from regraft.operations.dead_letters import count_waiting
from regraft.streaming.cluster import Cluster
from regraft.streaming.formats.registry import Registry
from regraft.streaming.offsets import committed_offsets, group_lag, scorers_lag
from regraft.streaming.reader import read
from regraft.streaming.survey import Survey
from regraft.streaming.versions import live_version


@dataclass(frozen=True)
class Version:
    version: int
    summary: str
    author: str
    created_at_ms: int

    @classmethod
    def of(cls, full: ModelVersion) -> Self:
        return cls(full.version, full.change.summary, full.author, full.created_at_ms)


@dataclass(frozen=True)
class Status:
    taken_at_ms: int
    scorers: int
    scorer_versions: list[int]
    """Those that the running scorers decide with, by their own word."""
    lag: dict[str, int | None]
    """The offsets that each part has yet to commit. None if it has never committed any."""
    dead_letters: int
    commands: int
    """Those that the updater has yet to carry out."""
    live: Version | None
    waiting: list[Version]
    window: WindowReport | None
    """The latest closed window or, until there is one, the open one."""
    drift: DriftReport | None
    findings: list[Concern]
    """What a person should act on, the most urgent first."""
    currency: str | None
    """Of the losses, if the live model or the settings name one."""
    chargebacks: ChargebackReport | None = None


def read_status(cluster: Cluster) -> Status:
    # These fail at once and with the cause, where each reader would first wait for half a minute.
    cluster.partitions(cluster.topic(ModelVersion))
    if registry := Registry.of(cluster.settings.registry):
        registry.check()
    with cluster.trying_to("read the status"), ThreadPoolExecutor(1) as pool:
        # Late labels restate old windows, so the last one written need not be the latest.
        windows = pool.submit(list, read(cluster, WindowReport, last=1000))
        with Survey(cluster) as survey:
            now = survey.situation()

        def has(topic: str) -> bool:
            return topic not in now.missing_topics

        def lag(part: str, *kinds: type | str) -> int | None:
            group, topics = cluster.name(part), filter(has, map(cluster.topic, kinds))
            return group_lag(cluster, group, *topics) if committed_offsets(cluster, group) else None

        reports = windows.result() if has(cluster.topic(WindowReport)) else []
        past = up_to_now({each.start_ms: each for each in reports}.values(), now.drift)
        window = max(past, key=lambda each: (each.closed, each.start_ms), default=None)
        if window and has(cluster.topic(WindowChargebacks)):
            for back in reversed([*read(cluster, WindowChargebacks, last=100)]):
                if back.start_ms == window.start_ms:
                    window = restated(window, back)
                    break
        return Status(
            taken_at_ms=now.at_ms,
            scorers=len(now.running("scorer")),
            scorer_versions=now.scorer_versions,
            lag={
                "scorer": scorers_lag(cluster) if has(cluster.settings.input.topic) else None,
                "monitor": lag("monitor", ModelVersion, Traffic, LabelRequest, Label),
                "updater": lag("updater", Command, SettledLabels),
                "recorder": lag("recorder", "decision-blocks"),
            },
            dead_letters=count_waiting(cluster) if now.has_dead_letters else 0,
            commands=now.commands,
            live=Version.of(now.live) if now.live else None,
            waiting=[Version.of(each) for each in now.waiting],
            window=window,
            drift=now.drift,
            findings=now.concerns(),
            currency=_currency(cluster) if now.live else None,
            chargebacks=now.chargebacks,
        )


def _currency(cluster: Cluster) -> str | None:
    try:
        live = live_version(cluster)
    except RegraftError:  # A model that cannot be opened is no reason to withhold the rest.
        return None
    return InputFields(cluster.settings.input, live.model).money.currency if live else None
