"""What the demo knows: the truth about each day, and all that the services have said."""

from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

import polars as pl

from regraft.demo.shop import HISTORY_DAYS
from regraft.durations import DAY
from regraft.messages import Decision, DriftReport, Label, LabelRequest, ModelVersion, WindowReport
from regraft.model.model import Model
from regraft.offline.simulator import START
from regraft.offline.tables import to_columns

FIRST_DAY = START + timedelta(days=HISTORY_DAYS)
DAYS_KEPT = 100
READS = (Decision, LabelRequest, Label, ModelVersion, WindowReport, DriftReport)


@dataclass
class Day:
    """The losses are true ones, over the payments that have been decided."""

    number: int
    attacked: bool
    loss: float = 0.0
    frozen_loss: float = 0.0
    planted: int = 0
    planted_flagged: int = 0
    """The frauds in the attack's region, and how many of them were flagged."""
    version: int = 1
    report: WindowReport | None = None


class _Payment(NamedTuple):
    day: Day
    planted: bool
    frozen_loss: float
    loss_if_passed: float
    loss_if_flagged: float


@dataclass
class Books:
    frozen: Model
    days: deque[Day] = field(default_factory=lambda: deque(maxlen=DAYS_KEPT))
    undecided: dict[str, _Payment] = field(default_factory=dict)
    sent: int = 0
    monitored: int = 0
    """The payments that the monitor has reported on."""
    saved: float = 0.0
    requests: Counter[str] = field(default_factory=Counter)
    """By reason."""
    labels: int = 0
    drift: DriftReport | None = None
    news: list[ModelVersion] = field(default_factory=list)
    """New live versions that have not been told yet."""

    @property
    def unanswered(self) -> int:
        return self.requests.total() - self.labels

    def expect(self, table: pl.DataFrame) -> None:
        """Notes what is at stake in payments of the latest day, before they are sent."""
        frozen = self.frozen.decide(to_columns(table, self.frozen.kinds))
        labels = table["label"].to_numpy()
        planted = (table["planted"] > 0) & (table["label"] == 1)
        losses = [
            self.frozen.benefit.loss(flagged, labels, frozen.amounts).tolist()
            for flagged in (frozen.flagged, frozen.flagged & False, frozen.flagged | True)
        ]
        for key, *figures in zip(table["id"], planted, *losses, strict=True):
            self.undecided[key] = _Payment(self.days[-1], *figures)
        self.sent += len(table)

    def take(self, message: object) -> None:
        match message:
            case Decision():
                self._settle(message)
            case LabelRequest():
                self.requests[message.reason] += 1
            case Label():
                self.labels += 1
            case DriftReport():
                self.drift = message
            case WindowReport():
                self._restate(message)
            case ModelVersion(status="live", parent=int()):
                self.news.append(message)

    def _settle(self, decision: Decision) -> None:
        if payment := self.undecided.pop(decision.transaction_id, None):
            loss = payment.loss_if_flagged if decision.flagged else payment.loss_if_passed
            day = payment.day
            day.loss += loss
            day.frozen_loss += payment.frozen_loss
            day.planted += payment.planted
            day.planted_flagged += payment.planted and decision.flagged
            day.version = max(day.version, decision.model_version)
            self.saved += payment.frozen_loss - loss

    def _restate(self, report: WindowReport) -> None:
        number = (report.start_ms - FIRST_DAY.timestamp() * 1000) // DAY + 1
        if day := next((day for day in self.days if day.number == number), None):
            self.monitored += report.transactions - (day.report.transactions if day.report else 0)
            day.report = report
