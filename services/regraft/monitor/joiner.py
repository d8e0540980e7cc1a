"""Joins labels to their requests, and settles each: says when it may count as evidence.

Frauds are often confirmed sooner than genuine transactions, so labels taken as they arrive look
like an attack. They are settled in the order of their requests instead. A request that stays
unanswered for longer than answers usually take stops holding up the rest, and is settled whenever
its answer comes. All times are the messages' own, so a stall changes nothing.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from regraft.arrays import Ints, Records
from regraft.estimation.clock import Clock
from regraft.estimation.labelled import AUDIT, ROW, LabelledBatch, Table, fingerprint
from regraft.messages import Label, LabelRequest, Transaction
from regraft.messages.labels import CHARGEBACKS

LATEST_KEPT = 2**15
"""The requests that are remembered even once answered, for corrections, and with their features."""
MOST_OPEN = 2**20
DELAYS_KEPT, DELAYS_NEEDED = 200, 10
LABEL_VALUES = {"fraud": 1.0, "genuine": 0.0, "unknown": np.nan, "withdrawn": np.nan}


@dataclass(eq=False)
class RequestBuffer(Table):
    """Requests in order, without their features, for as long as an answer may come."""

    released: int = 0
    """The requests before this slot hold up no others."""
    delays_ms: tuple[list[int], list[int]] = field(default_factory=lambda: ([], []))
    """How long the latest answers took, for genuine transactions and for frauds."""
    tidy_at: int = 2 * LATEST_KEPT

    @property
    def held(self) -> Records:
        return self.rows[self.released : self.size]

    def release(self, now_ms: int, expiry_ms: int) -> Ints:
        """The slots that are no longer behind a request whose answer is still to be expected."""
        start, held, patience_ms = self.released, self.held, expiry_ms
        if len(self.delays_ms[0]) >= DELAYS_NEEDED:
            usual_ms = max(sorted(each)[len(each) * 19 // 20] for each in self.delays_ms if each)
            patience_ms = min(expiry_ms, 2 * usual_ms)
        done = held["answered"] | (now_ms - held["requested_at_ms"] > patience_ms)
        self.released += int(np.append(done, False).argmin())
        return np.arange(start, self.released)

    def tidy(self, expired_ms: int) -> int:
        """Forgets what can no longer matter. Returns how many open requests had to go too."""
        if self.size < self.tidy_at:
            return 0
        rows, slots = self.rows[: self.size], np.arange(self.size)
        is_open = ~rows["answered"] & (rows["requested_at_ms"] > expired_ms)
        needed = np.flatnonzero(is_open | (slots >= min(self.released, self.size - LATEST_KEPT)))
        self.keep(kept := needed[-MOST_OPEN:])
        self.released, self.tidy_at = int(kept.searchsorted(self.released)), 2 * self.size
        return len(needed) - len(kept)


@dataclass(frozen=True)
class JoinResult:
    """What one step's requests and labels changed."""

    requested: Records
    before: Records
    after: Records
    """Each request that a label touched, as it was and as it is."""
    settled: LabelledBatch
    """New evidence, in the order of event time. Where `settled` is set, a correction to old."""
    unsolicited: LabelledBatch
    """Frauds that nobody asked about, such as chargebacks."""
    contradicted: Records
    """The requests among those that had been answered as genuine."""


@dataclass
class LabelJoiner:
    """Requests and labels may come in any order, and more than once."""

    buffers: tuple[RequestBuffer, RequestBuffer] = field(
        default_factory=lambda: (RequestBuffer(), RequestBuffer())
    )
    """Bought labels, and reviews of flagged transactions: they come at different paces."""
    features: Table = field(default_factory=Table)
    """Of the latest requests. The label of an older one brings its own."""
    early: dict[str, Label] = field(default_factory=dict)
    """Labels that were read before their requests."""
    unsolicited: dict[int, None] = field(default_factory=dict)
    heard_until_ms: int = 0
    """The latest time at which any request or label was written."""
    overflowed_at_ms: int | None = None
    tidy_features_at: int = 2 * LATEST_KEPT

    def take(
        self, inputs: Sequence[object], clock: Clock, now_ms: int, expiry_ms: int
    ) -> JoinResult:
        """Takes the label requests and the labels among `inputs`."""
        requests = [each for each in inputs if isinstance(each, LabelRequest)]
        labels = [each for each in inputs if isinstance(each, Label)]
        written = [r.requested_at_ms for r in requests] + [x.labelled_at_ms for x in labels]
        self.heard_until_ms = min(max([self.heard_until_ms, *written]), now_ms)
        self._tidy(expiry_ms, now_ms)
        requested = self._add(requests, clock)
        early = [self.early.pop(r.transaction_id, None) for r in requests] if self.early else []
        changes = [self._answer(each) for each in (*early, *labels) if each and each.requested]
        before, after = (np.array([each[side] for each in changes if each], ROW) for side in (0, 1))
        unsolicited = self._new_unsolicited(labels)
        found = filter(None, map(self._find, unsolicited))
        answered = np.array([buffer.rows[slot] for buffer, slot in found], ROW)
        settled = self._settle(after["key"].tolist(), expiry_ms)
        hints, contradicted = _as_frauds(unsolicited.values()), answered[answered["label"] == 0]
        return JoinResult(requested, before, after, settled, hints, contradicted)

    def unanswered_leads(self) -> Ints:
        """The stratum of each bought request that is not settled yet."""
        return self.buffers[0].held["lead"]

    def _add(self, requests: Sequence[LabelRequest], clock: Clock) -> Records:
        by_key = {fingerprint(each.transaction_id): each for each in requests}
        new = {key: each for key, each in by_key.items() if not self._find(key)}
        rows = np.array([_row(key, request, clock) for key, request in new.items()], ROW)
        if new:
            self.features.append(LabelledBatch.of(rows, [r.transaction for r in new.values()]))
            is_review = np.array([each.reason == "flagged" for each in new.values()])
            for buffer, own in zip(self.buffers, (rows[~is_review], rows[is_review]), strict=True):
                buffer.append(LabelledBatch(own, np.zeros((len(own), 0))))
        return rows

    def _find(self, key: int) -> tuple[RequestBuffer, int] | None:
        return next(((each, each.slots[key]) for each in self.buffers if key in each.slots), None)

    def _answer(self, label: Label) -> tuple[object, object] | None:
        """The request's row before and after, unless the label changes nothing."""
        if not (found := self._find(key := fingerprint(label.transaction_id))):
            held = self.early.get(label.transaction_id, label)
            if held.labelled_at_ms <= label.labelled_at_ms:
                self.early[label.transaction_id] = replace(label, transaction=None)
            return None
        buffer, slot = found
        row, value = buffer.rows[slot], LABEL_VALUES[label.verdict]
        before = row.item()
        if label.labelled_at_ms < row["labelled_at_ms"]:
            return None
        if not row["labelled_at_ms"] and not np.isnan(value):
            delays = buffer.delays_ms[int(value)]
            delays.append(max(label.labelled_at_ms - int(row["requested_at_ms"]), 0))
            del delays[:-DELAYS_KEPT]
        repeated = value == row["label"]
        row["label"], row["labelled_at_ms"] = value, label.labelled_at_ms
        row["answered"] = label.verdict != "withdrawn"
        row["operator"] = fingerprint(label.labelled_by)
        if key not in self.features.slots and label.transaction:
            self.features.append(LabelledBatch.of(buffer.rows[[slot]], [label.transaction]))
        return None if repeated else (before, row.item())

    def _settle(self, touched: list[int], expiry_ms: int) -> LabelledBatch:
        found = []
        for buffer in self.buffers:
            released = buffer.release(self.heard_until_ms, expiry_ms)
            own = np.array([buffer.slots[key] for key in touched if key in buffer.slots], int)
            slots = np.union1d(released, own[own < buffer.released])
            rows = buffer.rows.take(slots)
            due = rows["settled"] | ~np.isnan(rows["label"])
            buffer.rows["settled"][slots[due]] = True
            found.append(rows.compress(due).view(np.uint8))  # Bytes join many times quicker.
        rows = np.concatenate(found).view(ROW)
        places = np.array([self.features.slots.get(key, -1) for key in rows["key"].tolist()], int)
        order = np.flatnonzero(places >= 0)
        order = order[np.argsort(rows["time_ms"][order], kind="stable")]
        return replace(self.features[places[order]], rows=rows.take(order))

    def _new_unsolicited(self, labels: Sequence[Label]) -> dict[int, Transaction | None]:
        frauds = {
            # The feed's chargebacks are searched together, and one alone opens no pattern.
            key: None if each.labelled_by == CHARGEBACKS else each.transaction
            for each in labels
            if not each.requested and each.verdict == "fraud"
            if (key := fingerprint(each.transaction_id)) not in self.unsolicited
        }
        self.unsolicited.update(dict.fromkeys(frauds))
        return frauds

    def _tidy(self, expiry_ms: int, now_ms: int) -> None:
        if sum(each.tidy(self.heard_until_ms - expiry_ms) for each in self.buffers):
            self.overflowed_at_ms = now_ms
        if len(features := self.features) >= self.tidy_features_at:
            held = np.concatenate([b.held["key"][b.held["answered"]] for b in self.buffers])
            latest = np.arange(len(features)) >= len(features) - LATEST_KEPT
            features.keep(latest | np.isin(features.rows["key"][: len(features)], held))
            self.tidy_features_at = len(features) + LATEST_KEPT
        for entries in (self.early, self.unsolicited):
            for oldest in list(islice(entries, max(0, len(entries) - LATEST_KEPT))):
                del entries[oldest]  # type: ignore[arg-type]


def _as_frauds(transactions: Iterable[Transaction | None]) -> LabelledBatch:
    known = list(filter(None, transactions))
    rows = np.zeros(len(known), ROW)
    rows["label"], rows["time_ms"] = 1, [each.time_ms for each in known]
    return LabelledBatch.of(rows, known)


def _row(key: int, request: LabelRequest, clock: Clock) -> tuple[object, ...]:
    card, lead = request.card, request.lead
    times = clock.booked(request.transaction.time_ms), request.requested_at_ms, 0
    scores = request.chance, request.amount, request.probability, request.tree_probability
    state = np.nan, AUDIT if lead is None else lead, request.flagged, False, False, False
    return key, fingerprint(card) if card else 0, 0, *times, *scores, *state
