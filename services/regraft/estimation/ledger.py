"""Matches labels to their requests, and says when each may count as evidence.

Frauds are often confirmed sooner than genuine transactions, so labels taken as they arrive look
like an attack. The ledger releases them in request order instead. A request that stays unanswered
for longer than answers usually take is passed over, and its label never becomes evidence, though it
still restates its window.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from regraft.arrays import Floats, Ints, Records
from regraft.durations import SECOND
from regraft.estimation import twins
from regraft.estimation.clock import Clock
from regraft.estimation.evidence import AUDIT, ROW, Evidence, category_value, fingerprint
from regraft.messages import Label, LabelRequest, Transaction

CAPACITY = 32_768
"""The requests remembered, for flagged transactions and for all others."""
MAX_EARLY_LABELS = 10_000
MAX_CARDS = 2_000
DELAYS_KEPT, DELAYS_NEEDED = 200, 10
LABEL_VALUES = {"fraud": 1.0, "genuine": 0.0, "unknown": np.nan, "withdrawn": np.nan}


@dataclass
class Line:
    """Requests in order, in a ring. The nth request ever made is at n % CAPACITY."""

    rows: Records = field(default_factory=lambda: np.zeros(0, ROW))
    values: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    added: int = 0
    settled: int = 0
    """The requests before this one have been counted or passed over."""
    delays_ms: tuple[list[int], list[int]] = field(default_factory=lambda: ([], []))
    """How long the latest answers took, for genuine transactions and for frauds."""

    @cached_property
    def slots(self) -> dict[int, int]:
        return {key: slot for slot, key in enumerate(self.rows["key"][: self.added].tolist())}

    def add(self, key: int, row: tuple[object, ...], values: list[float]) -> int:
        slot, slots = self.added % CAPACITY, self.slots
        if slot == len(self.rows) or len(values) > self.values.shape[1]:
            self._grow(
                max(256, 2 * slot) if slot == len(self.rows) else len(self.rows), len(values)
            )
        if self.added >= CAPACITY:
            del slots[int(self.rows["key"][slot])]
        self.rows[slot], self.values[slot], slots[key] = row, values, slot
        self.added += 1
        self.settled = max(self.settled, self.added - CAPACITY)
        return slot

    def _grow(self, length: int, width: int) -> None:
        extra = length - len(self.rows)
        self.rows = np.concatenate([self.rows, np.zeros(extra, ROW)])
        padding = (0, extra), (0, width - self.values.shape[1])
        self.values = np.pad(self.values, padding, constant_values=np.nan)

    def waiting(self) -> Ints:
        return np.arange(self.settled, self.added) % CAPACITY

    def settle(self, now_ms: int, expiry_ms: int) -> Ints:
        """The slots of the answered requests that are no longer behind an unanswered one."""
        slots = self.waiting()
        answered = self.rows["answered"][slots]
        ready = int(np.count_nonzero(answered))
        if answered[ready:].any():  # An unanswered request holds up an answered one.
            overdue = now_ms - self.rows["seen_at_ms"][slots] > self._patience_ms(expiry_ms)
            ready = int(np.append(answered | overdue, False).argmin())
        self.settled += ready
        return self._labelled(slots[:ready])

    def _patience_ms(self, expiry_ms: int) -> float:
        if len(self.delays_ms[0]) < DELAYS_NEEDED:
            return expiry_ms
        usual = max(sorted(delays)[len(delays) * 19 // 20] for delays in self.delays_ms if delays)
        return min(expiry_ms, 1.5 * usual + SECOND)

    def latest_counted(self, most: int) -> Ints:
        slots = np.arange(max(0, self.added - CAPACITY, self.settled - 4 * most), self.settled)
        slots %= CAPACITY
        return self._labelled(slots[self.rows["counted"][slots]])[-most:]

    def _labelled(self, slots: Ints) -> Ints:
        return slots.compress(~np.isnan(self.rows["label"][slots]))


@dataclass(frozen=True)
class News:
    """What one step's requests and labels changed."""

    requested: Records
    before: Records
    after: Records
    """Each request that a label touched, as it was and as it is."""
    fresh: Evidence
    """The labels that count from now on, in time order."""
    tips: Evidence
    """Frauds that nobody asked about."""


@dataclass
class Ledger:
    lines: tuple[Line, Line] = field(default_factory=lambda: (Line(), Line()))
    """Bought labels, and reviews of flagged transactions: they come at different paces."""
    fields: dict[str, int] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    names_limit: int = CAPACITY
    early: dict[str, Label] = field(default_factory=dict)
    """Labels that were read before their requests."""
    fraud_cards: dict[int, None] = field(default_factory=dict)
    tipped: dict[int, None] = field(default_factory=dict)

    def take(self, inputs: Sequence[object], clock: Clock, now_ms: int, expiry_ms: int) -> News:
        """Takes the label requests and the labels among `inputs`."""
        self._forget_unused_names()
        requests = [message for message in inputs if isinstance(message, LabelRequest)]
        labels = [message for message in inputs if isinstance(message, Label)]
        added = [self._add(r, clock.booked(r.transaction.time_ms), now_ms) for r in requests]
        requested = [row for row in added if row]
        early = [self.early.pop(r.transaction_id, None) for r in requests] if self.early else []
        answers = [label for label in (*early, *labels) if label and label.requested]
        changes = [pair for label in answers if (pair := self._answer(label, now_ms))]
        fresh = [self._count(line, line.settle(now_ms, expiry_ms)) for line in self.lines]
        self._find_twins(fresh)
        _keep_latest(self.early, MAX_EARLY_LABELS)
        _keep_latest(self.tipped, MAX_EARLY_LABELS)
        _keep_latest(self.fraud_cards, MAX_CARDS)
        tips = self._tips(labels)
        return News(
            np.array(requested, ROW),
            np.array([before for before, _ in changes], ROW),
            np.array([after for _, after in changes], ROW),
            self._evidence(fresh),
            tips,
        )

    def latest(self, budgeted: int, flagged: int) -> Evidence:
        """Up to so many of the latest counted labels of each line, with any corrections."""
        counts = zip(self.lines, (budgeted, flagged), strict=True)
        return self._evidence([line.latest_counted(most) for line, most in counts])

    def waiting_leads(self) -> Ints:
        """The lead of each budgeted request that may yet become evidence."""
        return self.lines[0].rows["lead"][self.lines[0].waiting()]

    def _add(self, request: LabelRequest, time_ms: int, now_ms: int) -> tuple[object, ...] | None:
        key = fingerprint(request.transaction_id)
        if self._line_of(key):
            return None
        row = (
            key,
            fingerprint(request.card) if request.card else 0,
            time_ms,
            now_ms,
            0,
            request.chance,
            request.amount,
            request.probability,
            request.tree_probability,
            np.nan,
            AUDIT if request.lead is None else request.lead,
            request.flagged,
            False,
            False,
            False,
        )
        self.lines[request.reason == "flagged"].add(key, row, self._values(request.transaction))
        return row

    def _values(self, transaction: Transaction) -> list[float]:
        known = transaction.numbers
        if transaction.categories:
            known = dict(known)
            for name, category in transaction.categories.items():
                known[name] = value = category_value(category)
                self.names[value] = category
        if not known.keys() <= self.fields.keys():
            for name in known:
                self.fields.setdefault(name, len(self.fields))
        return [known.get(name, np.nan) for name in self.fields]

    def _answer(self, label: Label, now_ms: int) -> tuple[object, object] | None:
        key = fingerprint(label.transaction_id)
        if (line := self._line_of(key)) is None:
            held = self.early.get(label.transaction_id)
            if held is None or held.labelled_at_ms <= label.labelled_at_ms:
                self.early[label.transaction_id] = Label(
                    label.transaction_id, label.verdict, "", label.labelled_at_ms
                )
            return None
        row = line.rows[line.slots[key]]
        if label.labelled_at_ms < row["labelled_at_ms"]:
            return None
        before, value = row.item(), LABEL_VALUES[label.verdict]
        if not row["labelled_at_ms"] and not np.isnan(value):
            delays = line.delays_ms[int(value)]
            delays.append(now_ms - int(row["seen_at_ms"]))
            del delays[:-DELAYS_KEPT]
        row["label"], row["labelled_at_ms"] = value, label.labelled_at_ms
        row["answered"] = label.verdict != "withdrawn"
        return before, row.item()

    def _count(self, line: Line, slots: Ints) -> Ints:
        line.rows["counted"][slots] = True
        for slot in slots[line.rows["card"][slots] != 0]:
            row = line.rows[slot]
            row["repeat"] = int(row["card"]) in self.fraud_cards
            if row["label"]:
                self.fraud_cards[int(row["card"])] = None
        return slots

    def _find_twins(self, fresh: Sequence[Ints]) -> None:
        """Marks the repeats among fresh frauds that have no card."""
        rows = [line.rows.take(slots) for line, slots in zip(self.lines, fresh, strict=True)]
        keys = np.concatenate(
            [own["key"][(own["label"] == 1) & (own["card"] == 0)] for own in rows]
        )
        if not len(keys):
            return
        latest = self.latest(*twins.COMPARED)
        frauds = np.flatnonzero(np.isin(latest.rows["key"], keys))
        by_feature, labels = np.ascontiguousarray(latest.values.T), latest.labels.copy()
        for key in latest.rows["key"][frauds][
            twins.are_repeats(by_feature, labels, frauds)
        ].tolist():
            line = self._line_of(key)
            assert line is not None
            line.rows["repeat"][line.slots[key]] = True

    def _line_of(self, key: int) -> Line | None:
        return next((line for line in self.lines if key in line.slots), None)

    def _tips(self, labels: Sequence[Label]) -> Evidence:
        tips = Line()
        for label in labels:
            if label.requested or label.verdict != "fraud" or label.transaction is None:
                continue
            if (key := fingerprint(label.transaction_id)) not in self.tipped:
                self.tipped[key] = None
                slot = tips.add(key, (0,) * len(ROW.descr), self._values(label.transaction))
                tips.rows["key"][slot], tips.rows["label"][slot] = key, 1
                tips.rows["time_ms"][slot] = label.transaction.time_ms
        kept = slice(tips.added)
        return Evidence(tips.rows[kept], self._widened(tips.values[kept]), self.fields, self.names)

    def _widened(self, values: Floats) -> Floats:
        if not (missing := len(self.fields) - values.shape[1]):
            return values
        return np.column_stack([values, np.full((len(values), missing), np.nan)])

    def _evidence(self, slots: Sequence[Ints]) -> Evidence:
        picked = list(zip(self.lines, slots, strict=True))
        # Joining records as bytes is many times quicker than field by field.
        rows = np.concatenate([line.rows.take(own).view(np.uint8) for line, own in picked])
        values = np.concatenate([self._widened(line.values[own]) for line, own in picked])
        joined = Evidence(rows.view(ROW), values, self.fields, self.names)
        return joined[np.argsort(joined.rows["time_ms"], kind="stable")]

    def _forget_unused_names(self) -> None:
        if len(self.names) > self.names_limit:
            used = set(np.concatenate([line.values.ravel() for line in self.lines]).tolist())
            self.names = {value: name for value, name in self.names.items() if value in used}
            self.names_limit = max(CAPACITY, 2 * len(self.names))


def _keep_latest(entries: dict[Any, Any], most: int) -> None:
    for oldest in list(islice(entries, max(0, len(entries) - most))):
        del entries[oldest]
