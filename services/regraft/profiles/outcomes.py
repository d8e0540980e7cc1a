"""What is known of the outcomes of each entity's payments.

A ledger holds the latest word on each payment, so a repeat changes nothing and a correction takes
the place of what it corrects. Each entity's summary follows from its entries, in any order.
"""

from typing import Any

import numpy as np

from regraft.arrays import Codes, Ints, Records, Singles, compiled
from regraft.durations import DAY
from regraft.profiles.decay import EXPIRY_MS, MONTH, NEVER, weights
from regraft.profiles.keyed_rows import ABSENT, KeyedRows

UNKNOWN, GENUINE, FRAUD, CHARGEBACK = range(4)
"""Verdicts. A chargeback is a fraud that nobody had asked about."""

OUTCOME = np.dtype(
    [
        ("key", "<i8"),  # Of the payment.
        ("entity", "<i8"),
        ("time_ms", "<i8"),  # Of the payment too.
        ("known_at_ms", "<i8"),
        ("amount", "<f4"),
        ("verdict", "<i4"),
    ]
)
_ENTRY = np.dtype([*OUTCOME.descr, ("earlier", "<i8")])
"""`earlier` is the place in the ledger of the entity's previous entry."""
_SUMMARY = np.dtype(
    [
        ("key", "<i8"),
        ("entry", "<i8"),  # The place in the ledger of its last entry.
        ("stale", "<i8"),  # A correction has come, so it must be summed again.
        ("fraud_ms", "<i8"),
        ("fraud_amount", "<f8"),
        ("frauds", "<f8", 4),  # For each span, as they stood at `fraud_ms`.
        ("chargebacks", "<f8"),  # These two are over the longest span.
        ("fraud_ages_ms", "<f8"),
        ("genuine_ms", "<i8"),
        ("genuine", "<f8", 4),
    ]
)
_BLANK_ENTRY, _BLANK_SUMMARY = np.zeros(1, _ENTRY), np.zeros(1, _SUMMARY)
_BLANK_ENTRY["known_at_ms"] = _BLANK_SUMMARY["fraud_ms"] = _BLANK_SUMMARY["genuine_ms"] = NEVER
_BLANK_SUMMARY["entry"] = ABSENT

# The places of the measures that `recall` gives. The first two have one for each span.
FRAUDS, CLEARED = 0, 4
SUSPECT, SINCE_FRAUD, SINCE_GENUINE, FRAUD_AMOUNT, FRAUD_AGE, CHARGEBACKS, MEASURES = range(8, 15)
NO_OUTCOMES = np.zeros(0, OUTCOME)
FAINT = 0.005
"""A count that has faded below this reads as none."""


def payment_keys(id_digests: Ints, times_ms: Ints) -> Ints:
    """With its time, so that two files which both number their rows name different payments."""
    return (id_digests ^ times_ms * 0x2545F4914F6CDD1D) | np.int64(-(2**63))


class OutcomeTable:
    """For the entities of one kind. At the limit, the outcomes of the oldest payments make way."""

    def __init__(self, limit: int) -> None:
        self._ledger = KeyedRows(_BLANK_ENTRY, limit)
        self._summaries = KeyedRows(_BLANK_SUMMARY, limit)

    def __len__(self) -> int:
        return len(self._ledger)

    def export(self) -> Records:
        return self._ledger.used[list(OUTCOME.names or ())].astype(OUTCOME)

    def learn(self, outcomes: Records) -> None:
        """They count at once, whatever their `known_at_ms`, which only says which word is last."""
        self.recall(np.zeros(0, np.int64), np.zeros(0, np.int64), outcomes)

    def recall(self, keys: Ints, times_ms: Ints, outcomes: Records = NO_OUTCOMES) -> Singles:
        """(MEASURES, payments). To replay history, give its outcomes in the order in which they
        became known: each is learnt just before the first payment later than its `known_at_ms`,
        or else at the end."""
        measures, done = np.empty((len(keys), MEASURES), np.float32), 0
        outcomes = outcomes[outcomes["entity"] != 0] if len(outcomes) else outcomes
        while True:
            entries = self._ledger.place(np.ascontiguousarray(outcomes["key"]))
            now, outcomes = outcomes[: len(entries)], outcomes[len(entries) :]
            end = len(keys)
            if len(outcomes):
                later = times_ms[done:] > outcomes["known_at_ms"][0]
                end = done + int(np.append(later, True).argmax())
            owners = self._owners(now)
            places = self._summaries.find(keys[done:end])
            payments = keys[done:end], places, times_ms[done:end], measures[done:end]
            _replay(self._ledger.rows, self._summaries.rows, now, entries, owners, *payments)
            if not len(outcomes):
                return measures.T
            done = end
            self._make_room()

    def _owners(self, outcomes: Records) -> Codes:
        self._summaries.reserve(len(self._ledger.rows))
        return self._summaries.place(np.ascontiguousarray(outcomes["entity"]))

    def _make_room(self) -> None:
        ledger, size = self._ledger, len(self._ledger)
        ledger.make_room(ledger.used["time_ms"])
        if len(ledger) < size:
            self._summaries = KeyedRows(_BLANK_SUMMARY, ledger.limit)
            owners = self._owners(ledger.used)
            _relink(ledger.used, self._summaries.rows, owners)


@compiled
def _count(summary: Any, entry: Any) -> None:
    verdict, time_ms = entry["verdict"], entry["time_ms"]
    if verdict == GENUINE:
        old, new = (
            weights(time_ms - summary["genuine_ms"]),
            weights(summary["genuine_ms"] - time_ms),
        )
        for span in range(len(old)):
            summary["genuine"][span] = summary["genuine"][span] * old[span] + new[span]
        summary["genuine_ms"] = max(summary["genuine_ms"], time_ms)
    elif verdict != UNKNOWN:
        gap_ms = time_ms - summary["fraud_ms"]
        old, new = weights(gap_ms), weights(-gap_ms)
        aged_ms = summary["fraud_ages_ms"] + max(gap_ms, 0) * summary["frauds"][MONTH]
        summary["fraud_ages_ms"] = aged_ms * old[MONTH] + max(-gap_ms, 0) * new[MONTH]
        summary["chargebacks"] = (
            summary["chargebacks"] * old[MONTH] + (verdict != FRAUD) * new[MONTH]
        )
        for span in range(len(old)):
            summary["frauds"][span] = summary["frauds"][span] * old[span] + new[span]
        if gap_ms > 0 or (gap_ms == 0 and entry["amount"] > summary["fraud_amount"]):
            summary["fraud_ms"], summary["fraud_amount"] = time_ms, entry["amount"]


@compiled
def _link(ledger: Records, place: int, summary: Any) -> None:
    ledger[place]["earlier"], summary["entry"] = summary["entry"], place
    _count(summary, ledger[place])


@compiled
def _relink(ledger: Records, summaries: Records, owners: Codes) -> None:
    for place in range(len(ledger)):
        _link(ledger, place, summaries[owners[place]])


@compiled
def _sum_again(ledger: Records, summary: Any) -> None:
    # With no time, the sums fade to nothing as the first entry is counted.
    summary["fraud_ms"], summary["genuine_ms"], summary["stale"] = NEVER, NEVER, 0
    place = summary["entry"]
    while place != ABSENT:
        _count(summary, ledger[place])
        place = ledger[place]["earlier"]


@compiled
def _enter(ledger: Records, place: int, summary: Any, outcome: Any) -> None:
    entry = ledger[place]
    if entry["known_at_ms"] == NEVER:
        entry["entity"], entry["time_ms"] = outcome["entity"], outcome["time_ms"]
        entry["amount"], entry["verdict"] = outcome["amount"], outcome["verdict"]
        _link(ledger, place, summary)
    elif outcome["known_at_ms"] >= entry["known_at_ms"] and outcome["verdict"] != entry["verdict"]:
        entry["verdict"], summary["stale"] = outcome["verdict"], 1
    entry["known_at_ms"] = max(entry["known_at_ms"], outcome["known_at_ms"])


@compiled
def _replay(
    ledger: Records,
    summaries: Records,
    outcomes: Records,
    entries: Codes,
    owners: Codes,
    keys: Ints,
    places: Codes,
    times_ms: Ints,
    out: Singles,
) -> None:
    learnt = 0
    for at in range(len(keys) + 1):
        while learnt < len(outcomes) and (
            at == len(keys) or outcomes[learnt]["known_at_ms"] < times_ms[at]
        ):
            if owners[learnt] != ABSENT:
                _enter(ledger, entries[learnt], summaries[owners[learnt]], outcomes[learnt])
            learnt += 1
        if at == len(keys):
            return
        for measure in range(MEASURES):
            counted = keys[at] != 0 and (measure <= SUSPECT or measure == CHARGEBACKS)
            out[at, measure] = 0 if counted else np.nan
        if places[at] != ABSENT:
            if summaries[places[at]]["stale"]:
                _sum_again(ledger, summaries[places[at]])
            _measure(summaries[places[at]], times_ms[at], out, at)


@compiled
def _visible(count: float) -> float:
    return count if count >= FAINT else 0.0


@compiled
def _measure(summary: Any, time_ms: int, out: Singles, at: int) -> None:
    cleared_ms, age_ms = time_ms - summary["genuine_ms"], time_ms - summary["fraud_ms"]
    if cleared_ms <= EXPIRY_MS:
        left = weights(cleared_ms)
        for span in range(len(left)):
            out[at, CLEARED + span] = _visible(summary["genuine"][span] * left[span])
        out[at, SINCE_GENUINE] = max(cleared_ms, 0) / DAY
    if age_ms <= EXPIRY_MS:
        left = weights(age_ms)
        for span in range(len(left)):
            out[at, FRAUDS + span] = _visible(summary["frauds"][span] * left[span])
        mean_age_ms = summary["fraud_ages_ms"] / summary["frauds"][MONTH]
        out[at, SUSPECT] = summary["fraud_ms"] >= summary["genuine_ms"]
        out[at, SINCE_FRAUD] = max(age_ms, 0) / DAY
        out[at, FRAUD_AMOUNT] = summary["fraud_amount"]
        out[at, FRAUD_AGE] = (max(age_ms, 0) + mean_age_ms) / DAY
        out[at, CHARGEBACKS] = _visible(summary["chargebacks"] * left[MONTH])
