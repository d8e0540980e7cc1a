"""Watches the answers: whether enough come, and whether anybody's are unlike the rest."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import bdtr

from regraft.durations import MINUTE
from regraft.estimation.labelled import fingerprint, is_bought
from regraft.estimation.parameters import MOST_REMEMBERED
from regraft.messages import Label
from regraft.monitor.joiner import JoinResult

MEMORY = 2000
"""An operator's record is of about their last so many answers."""
FACTOR, SIGNIFICANCE = 3, 1e-4
"""They are named if they surely find this many times more or less fraud than the others."""
CONTRADICTIONS = 5
COVERAGE_REQUESTS, COVERAGE_MS = 20, 15 * MINUTE
"""Coverage is of about this many requests or this much event time, whichever is longer."""


@dataclass
class Record:
    name: str
    frauds: float = 0.0
    expected: float = 0.0
    """The frauds that the model expected among their answers."""
    contradicted: float = 0.0
    """Their answers of genuine that came back as chargebacks."""


@dataclass
class Operators:
    """The queue deals requests at random, so each operator should find as much as the others."""

    records: dict[int, Record] = field(default_factory=dict)
    requested: float = 0.0
    usable: float = 0.0
    """Of late: the bought requests, and the answers to such that were fraud or genuine."""
    last_label_at_ms: int | None = None

    @property
    def coverage(self) -> float:
        return min(self.usable / self.requested, 1) if self.requested else 0.0

    def add(self, joined: JoinResult, labels: Iterable[Label], elapsed_ms: float) -> None:
        answers = joined.after[np.isnan(joined.before["label"]) & ~np.isnan(joined.after["label"])]
        requested = int(is_bought(joined.requested).sum())
        kept = math.exp(-min(requested / COVERAGE_REQUESTS, elapsed_ms / COVERAGE_MS))
        self.requested = kept * self.requested + requested
        self.usable = kept * self.usable + int(is_bought(answers).sum())
        if len(answers):
            self.last_label_at_ms = int(answers["labelled_at_ms"].max())
        for name in sorted({each.labelled_by for each in labels if each.requested}):
            if len(own := answers[answers["operator"] == (key := fingerprint(name))]):
                was, kept = self.records.pop(key, Record(name)), math.exp(-len(own) / MEMORY)
                frauds = kept * was.frauds + float(own["label"].sum())
                expected = kept * was.expected + float(own["probability"].sum())
                self.records[key] = Record(name, frauds, expected, kept * was.contradicted)
        for key in joined.contradicted["operator"].tolist():
            if key in self.records:
                self.records[key].contradicted += 1
        self.records = dict(list(self.records.items())[-MOST_REMEMBERED:])

    def doubted(self) -> list[str]:
        """Their names. Of two who disagree, it is the one further from the model."""
        records = list(self.records.values())
        named = [
            each for each in records if each.contradicted >= max(CONTRADICTIONS, each.frauds / 2)
        ]
        records.sort(key=lambda each: abs(math.log((each.frauds + 1) / (each.expected + 1))))
        frauds = expected = 0.0
        for each in records:
            if expected and _differs(each.frauds, each.expected, frauds, expected):
                named.append(each)
            else:
                frauds, expected = frauds + each.frauds, expected + each.expected
        return sorted({each.name for each in named})


def _differs(frauds: float, expected: float, others: float, others_expected: float) -> bool:
    """Given all their frauds, each side's share is binomial."""
    total = round(frauds + others)
    return any(
        bdtr(min(round(found), total), total, own / (own + FACTOR * rest)) < SIGNIFICANCE
        for found, own, rest in (
            (frauds, expected, others_expected),
            (others, others_expected, expected),
        )
    )
