"""All that the pages and the API can see and do, shared safely with the thread that reads Kafka."""

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Protocol

from regraft import metrics
from regraft.console.history import History
from regraft.console.masking import Mask, StandIns
from regraft.console.queue import MAX_UNDOABLE, Answer, LabelQueue, QueueCounts, RefusedError
from regraft.console.views.overview import Overview, overview_view
from regraft.console.views.requests import Request, request_view
from regraft.console.views.versions import Version, VersionDetail, detail_view, version_view
from regraft.durations import DAY, wall_ms
from regraft.errors import RegraftError
from regraft.messages import (
    Chargeback,
    ChargebackReport,
    DriftReport,
    ImportReceipt,
    Label,
    LabelRequest,
    ModelVersion,
    WindowChargebacks,
    WindowReport,
)
from regraft.messages.labels import Verdict
from regraft.messages.models import Action
from regraft.recent_counts import RecentCounts
from regraft.settings import Settings
from regraft.streaming.health import Health


class NoSuchVersionError(RegraftError):
    """No version has that number."""


class Backend(Protocol):
    """What the console asks of Kafka. Each call may block, and may raise RegraftError."""

    def send(self, labels: list[Label]) -> None:
        """Returns once Kafka has all of them."""

    def command(self, action: Action, author: str, reason: str, version: int) -> int:
        """Returns the version that is live afterwards."""

    def charge_back(self, chargebacks: list[Chargeback]) -> ImportReceipt | None:
        """Returns once Kafka has all of them. None if they have not been joined yet."""

    def find_version(self, number: int) -> ModelVersion: ...


class Desk:
    def __init__(
        self, settings: Settings, backend: Backend, clock: Callable[[], int] = wall_ms
    ) -> None:
        console = settings.console
        self.settings, self.backend, self.clock = settings, backend, clock
        self.mask = Mask(settings)
        self._stand_ins = StandIns(console.max_waiting + MAX_UNDOABLE)
        self.health = Health("console")
        self.ready = threading.Event()
        """Set once the topics are read. Before that, an answered request could look open."""
        self._queue = LabelQueue(settings.labels.expiry, console.lease, console.max_waiting)
        self._queue.advance(clock())
        self._history, self._last_day = History(), RecentCounts(DAY)
        self._lock = threading.Condition()

    def take(self, messages: Iterable[object]) -> None:
        for message in messages:
            with self._lock:
                match message:
                    case LabelRequest():
                        self._queue.add_request(message)
                        self._last_day.add(message.requested_at_ms, {"made": 1})
                    case Label():
                        self._queue.add_label(message)
                    case WindowChargebacks() | ChargebackReport():
                        self._history.add(message)
                    case ModelVersion() | WindowReport() | DriftReport():
                        self._history.add(message)
                        if (live := self._history.live) and live is message:
                            # The model names the id and the time where the settings do not.
                            self.mask = Mask(self.settings, live.model)
                        self._lock.notify_all()

    def start_from(self, live: ModelVersion | None) -> None:
        """Before the topics are read again, as one that was made again has other versions."""
        with self._lock:
            self._history.versions, self._history.live = {}, None
            self._last_day = RecentCounts(DAY)
            self.take([live])

    def history(self) -> History:
        with self._lock:
            return self._history.copy()

    def overview(self, window_count: int) -> Overview:
        concerns = self.health.concerns
        return overview_view(self.history(), self.counts(), window_count, self.mask, concerns)

    def versions(self, count: int, before: int | None, minor: bool) -> list[Version]:
        """The latest first."""
        history = self.history()
        chosen = [
            version
            for number, version in sorted(history.versions.items(), reverse=True)
            if (before is None or number < before) and (minor or not history.is_minor(version))
        ]
        return [version_view(version, history.live, self.mask) for version in chosen[:count]]

    def version(self, number: int, against: int | None = None) -> VersionDetail:
        """Compared with its parent, unless `against` names another version."""
        history = self.history()
        version, live = self._find(number, history), history.live
        other = history.versions.get(version.parent or 0)
        if against is not None:
            other = self._find(against, history)
        drift = history.drift if version is live else None
        suspicious = drift.suspicious_leaves if drift else []
        return detail_view(version, other, live, suspicious, self.mask)

    def command(self, action: Action, author: str, reason: str, number: int) -> int:
        """Returns the version that is live afterwards."""
        before = self._find(number, self.history())
        live = self.backend.command(action, author, reason, number)

        def seen() -> bool:
            if action == "reject":
                return self._history.versions.get(number) is not before
            return live in self._history.versions

        # So that the next page shows the outcome.
        with self._lock:
            self._lock.wait_for(seen, timeout=5)
        return live

    def _find(self, number: int, history: History) -> ModelVersion:
        if number in history.versions:
            return history.versions[number]
        if not 1 <= number < max(history.versions, default=0):
            raise NoSuchVersionError(f"There is no version {number}.")
        return self.backend.find_version(number)

    def counts(self) -> QueueCounts:
        with self._lock:
            return self._queue.counts(self.clock())

    def lease(self, operator: str, count: int, reasons: bool = True) -> list[Request]:
        with self._lock:
            requests = self._queue.lease(operator, count, self.clock())
            requests = [replace(x, transaction_id=self._named(x.transaction_id)) for x in requests]
        history = self.history()
        return [request_view(request, history, self.mask, reasons) for request in requests]

    def release(self, operator: str) -> None:
        with self._lock:
            self._queue.release(operator)

    def recent_answers(self, operator: str) -> list[Answer]:
        with self._lock:
            answers = self._queue.recent_answers(operator)
            return [x._replace(transaction_id=self._named(x.transaction_id)) for x in answers]

    def _named(self, transaction_id: str) -> str:
        """As operators see it. Needs the lock."""
        return self._stand_ins.of(transaction_id) if self.mask.hides_id else transaction_id

    def answer(self, operator: str, verdicts: Mapping[str, Verdict]) -> dict[str, str]:
        """Returns once Kafka has the labels, with the reason for each one that was refused."""
        labels, refused = [], {}
        with self._lock:
            for name, verdict in verdicts.items():
                key = self._stand_ins.id_for(name)
                try:
                    labels.append(self._queue.draft_label(operator, key, verdict, self.clock()))
                except RefusedError as error:
                    refused[name] = str(error)
            asked_at_ms = [self._queue.requested_at_ms(label.transaction_id) for label in labels]
        if labels:
            self.backend.send(labels)
        with self._lock:
            for label, asked_ms in zip(labels, asked_at_ms, strict=True):
                self._queue.add_label(label)
                # After an undo the request is open again, and this operator's to answer.
                self._queue.hold(operator, label.transaction_id, self.clock())
                metrics.observe(label)
                if asked_ms is not None:
                    metrics.ANSWER_SECONDS.observe(max(0, label.labelled_at_ms - asked_ms) / 1000)
        return refused

    def update_metrics(self) -> None:
        counts, now_ms = self.counts(), self.clock()
        metrics.QUEUE_REQUESTS.labels("waiting").set(counts.waiting)
        metrics.QUEUE_REQUESTS.labels("leased").set(counts.leased)
        metrics.QUEUE_OLDEST.set((now_ms - (counts.oldest_at_ms or now_ms)) / 1000)
        with self._lock:
            metrics.VERSIONS_WAITING.set(len(self._history.waiting))
            for cause, count in self._queue.dropped.items():
                metrics.QUEUE_DROPPED.labels(cause).inc(count)
                self._last_day.add(now_ms, {"dropped": count})
            self._queue.dropped.clear()

    def unanswered(self) -> tuple[int, int]:
        """In the last day: the requests that left the queue unanswered, and those that came."""
        with self._lock:
            totals = self._last_day.totals(self.clock())
        return totals["dropped"], totals["made"]
