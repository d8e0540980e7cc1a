"""Follows the topics that say how a deployment is doing."""

import time
from typing import Self

from regraft.durations import HOUR, wall_ms
from regraft.messages import ChargebackReport, Command, DriftReport, Heartbeat, ModelVersion
from regraft.situation import Situation
from regraft.streaming.catalog import look_up
from regraft.streaming.cluster import Cluster, KafkaUnavailable
from regraft.streaming.offsets import group_lag
from regraft.streaming.reader import Reader
from regraft.streaming.topics import topic_specs
from regraft.streaming.versions import VERSIONS_SEARCHED, live_version
from regraft.streaming.waiting_letters import waiting_offsets, waiting_records

HEARTBEATS_KEPT_MS = HOUR
"""As long as an incident is shown."""
ASK_EVERY_S = 2


def all_topics(cluster: Cluster) -> list[str]:
    return [cluster.settings.input.topic, *(spec.name for spec in topic_specs(cluster.settings))]


class Survey:
    """For one thread. After an error, make a new one."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._heartbeats: dict[str, Heartbeat] = {}
        self._waiting: dict[int, ModelVersion] = {}
        self._drift: DriftReport | None = None
        self._chargebacks: ChargebackReport | None = None
        self._live = live_version(cluster, models=False)
        self._asked_at = -float(ASK_EVERY_S)
        self._missing: list[str] = []
        self._commands, self._letters, self._has_letters = 0, range(0), False
        self._reader = Reader(
            cluster,
            [Heartbeat, ModelVersion, DriftReport, ChargebackReport],
            last={ModelVersion: VERSIONS_SEARCHED, DriftReport: 4, ChargebackReport: 4},
            since_ms={Heartbeat: wall_ms() - HEARTBEATS_KEPT_MS},
            models=False,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def situation(self, wait_s: float = 0) -> Situation:
        """Raises KafkaUnavailable rather than give one that is out of date."""
        for record in (
            self._reader.poll(wait_s) if self._reader.caught_up else self._reader.to_end()
        ):
            self._take(record.message)
        if self._reader.waiting_for:
            raise KafkaUnavailable(self._reader.waiting_for)
        if time.monotonic() - self._asked_at >= ASK_EVERY_S:
            self._ask()
            self._asked_at = time.monotonic()
        now_ms = wall_ms()
        self._heartbeats = {
            process: each
            for process, each in self._heartbeats.items()
            if now_ms - each.sent_at_ms < HEARTBEATS_KEPT_MS
        }
        return Situation(
            at_ms=now_ms,
            heartbeats=sorted(self._heartbeats.values(), key=lambda each: each.sent_at_ms),
            missing_topics=self._missing,
            live=self._live,
            waiting=list(self._waiting.values()),
            drift=self._drift,
            commands=self._commands,
            has_dead_letters=self._has_letters,
            chargebacks=self._chargebacks,
        )

    def _take(self, message: Heartbeat | ModelVersion | DriftReport | ChargebackReport) -> None:
        if isinstance(message, Heartbeat):
            self._heartbeats[message.process] = message
        elif isinstance(message, DriftReport):
            self._drift = message
        elif isinstance(message, ChargebackReport):
            self._chargebacks = message
        elif message.status == "waiting":
            self._waiting[message.version] = message
        else:
            self._waiting.pop(message.version, None)
            if message.status == "live" and message.version >= (self._live or message).version:
                self._live = message

    def _ask(self) -> None:
        cluster = self._cluster
        if (
            cluster.embedded
        ):  # It makes topics as they are named, and cannot list a group's offsets.
            return
        found = look_up(cluster, names := all_topics(cluster))
        self._missing = [name for name in names if name not in found]
        if (commands := cluster.topic(Command)) in found:
            self._commands = group_lag(cluster, cluster.name("updater"), commands)
        if cluster.topic("dead-letters") in found:
            self._ask_for_dead_letters()

    def _ask_for_dead_letters(self) -> None:
        before, self._letters = self._letters, waiting_offsets(self._cluster)
        still_there = self._has_letters and before.start == self._letters.start
        if before != self._letters and not still_there:
            self._has_letters = any(True for _ in waiting_records(self._cluster))
