"""What the demo knows: the truth about each day, and all that the services have said."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from regraft.decision_log import Block
from regraft.decision_log.rows import feature_column, features_of, to_rows
from regraft.demo.shop import FIRST_DAY
from regraft.durations import DAY
from regraft.messages import DriftReport, Label, LabelRequest, ModelVersion, WindowReport
from regraft.model.model import Model
from regraft.offline.schemes import CARD_TESTING, COMPROMISED_MERCHANT, STOLEN_CARD
from regraft.profiles.words import of_value

DAYS_KEPT = 100
READS = (LabelRequest, Label, ModelVersion, WindowReport, DriftReport)
MARKS = {
    STOLEN_CARD: "on this card",
    COMPROMISED_MERCHANT: "at this merchant",
    CARD_TESTING: "this",
}
"""Words in the names of the features that can give each scheme away."""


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
    label: int
    planted: bool
    scheme: str | None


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
    caught: dict[str, str] = field(default_factory=dict)
    """For each scheme, the first of its frauds that profiles gave away."""
    told: set[str] = field(default_factory=set)

    @property
    def unanswered(self) -> int:
        return self.requests.total() - self.labels

    def expect(self, table: pl.DataFrame) -> None:
        """Notes the truth about payments of the latest day, before they are sent."""
        planted = (table["planted"] > 0) & (table["label"] == 1)
        for key, *truth in zip(table["id"], table["label"], planted, table["scheme"], strict=True):
            self.undecided[key] = _Payment(self.days[-1], *truth)
        self.sent += len(table)

    def take(self, message: object) -> None:
        match message:
            case Block():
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

    def _settle(self, block: Block) -> None:
        """The frozen tree decides on the same features, so it has the profiles too."""
        rows = to_rows([block]).filter(pl.col("id").is_in(self.undecided))
        payments = [self.undecided.pop(key) for key in rows["id"]]
        frozen = self.frozen.decide(features_of(rows, self.frozen.kinds))
        labels, flagged = np.array([each.label for each in payments]), rows["flagged"].to_numpy()
        losses, frozen_losses = (
            self.frozen.benefit.loss(flags, labels, frozen.amounts).tolist()
            for flags in (flagged, frozen.flagged)
        )
        for row, (day, _, planted, scheme) in enumerate(payments):
            day.loss += losses[row]
            day.frozen_loss += frozen_losses[row]
            day.planted += planted
            day.planted_flagged += planted and bool(flagged[row])
            day.version = max(day.version, block.model_version)
            self.saved += frozen_losses[row] - losses[row]
            if scheme and scheme not in self.caught and flagged[row] and frozen.flagged[row]:
                self._note_catch(scheme, rows.row(row, named=True), int(frozen.leaf[row]))

    def _note_catch(self, scheme: str, payment: dict[str, Any], leaf: int) -> None:
        """If the tree's way to the leaf tests what marks the scheme, with the values as words."""
        model = self.frozen
        tested = (model.features[model.tree.nodes.feature[at]] for at, _ in model.tree.path(leaf))
        names = dict.fromkeys(f.name for f in tested if MARKS[scheme] in f.name and f.derived)
        values = {name: payment[feature_column(name, "number")] for name in names}
        if reasons := [of_value(name, value) for name, value in values.items() if value]:
            self.caught[scheme] = (
                f"{payment['amount']:,.0f} is flagged: {'; '.join(map(str, reasons[:2]))}"
            )

    def _restate(self, report: WindowReport) -> None:
        number = (report.start_ms - FIRST_DAY.timestamp() * 1000) // DAY + 1
        if day := next((day for day in self.days if day.number == number), None):
            self.monitored += report.transactions - (day.report.transactions if day.report else 0)
            day.report = report
