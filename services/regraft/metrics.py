"""Every metric, declared once. docs/metrics.md is generated from this file.

A label's values come from a fixed list or from the model's feature names. Versions and leaves are
values, never labels, so the series stay bounded and none holds payment data.
"""

import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.registry import Collector

from regraft.concerns import KINDS, Concern
from regraft.messages import (
    ChargebackReport,
    DriftReport,
    Estimate,
    Label,
    LabelRequest,
    ModelVersion,
    Traffic,
    WindowReport,
)
from regraft.messages.labels import Reason, Verdict
from regraft.messages.models import ChangeKind, Status

PARTS = ("scorer", "monitor", "updater", "console", "recorder")
RANKS = 5
"""How many suspicious leaves and cases have series of their own."""

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)


@dataclass(frozen=True)
class Declaration:
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    labels: Sequence[str]
    help: str


DECLARED: list[Declaration] = []


def _counter(name: str, help: str, *labels: str) -> Counter:
    DECLARED.append(Declaration(f"regraft_{name}_total", "counter", labels, help))
    return Counter(f"regraft_{name}", help, labels, registry=REGISTRY)


def _gauge(name: str, help: str, *labels: str) -> Gauge:
    DECLARED.append(Declaration(f"regraft_{name}", "gauge", labels, help))
    gauge = Gauge(f"regraft_{name}", help, labels, registry=REGISTRY)
    if not labels:
        gauge.set(math.nan)
    return gauge


_MACHINE_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)
_HUMAN_SECONDS = (1, 10, 30, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86_400, 3 * 86_400)


def _seconds(
    name: str, help: str, *labels: str, buckets: Sequence[float] = _MACHINE_SECONDS
) -> Histogram:
    DECLARED.append(Declaration(f"regraft_{name}_seconds", "histogram", labels, help))
    return Histogram(f"regraft_{name}_seconds", help, labels, registry=REGISTRY, buckets=buckets)


# Every part sets these itself.
HEARTBEAT = _gauge("heartbeat_timestamp_seconds", "When it last worked, 0 if not yet.", "part")
MESSAGES = _counter("messages", "Messages that the part has read and committed.", "part")
BATCH_SECONDS = _seconds("batch", "From reading a batch to committing its results.", "part")
LAG = _gauge("lag_messages", "Messages that wait in this process's partitions.", "part")
ABORTS = _counter("aborted_batches", "Batches that were abandoned and read again.", "part")
OFFSET_GAP = _counter("offset_gap_messages", "Messages that Kafka deleted unread.", "part")
UNREADABLE = _counter("unreadable_messages", "Damaged messages on Regraft's own topics.", "topic")
REFUSED_MODELS = _counter(
    "refused_models", "Models that were damaged, too large or too new.", "part"
)
CONCERN = _gauge(
    "concern",
    "1 while the [concern](runbook.md) holds. Its subject is a part, a topic, a feature or empty.",
    "name",
    "severity",
    "subject",
)

# The scorer sets these.
END_TO_END_SECONDS = _seconds(
    "end_to_end", "From the Kafka timestamp of a batch's oldest message to the batch's commit."
)
DEAD_LETTERS = _counter("dead_letters", "Input messages that could not be scored.")
SKIPPED = _counter("skipped_messages", "Tombstones, and events that the settings skip.")
REPEATED_IDS = _counter("repeated_ids", "Transactions with the id of one that came shortly before.")
REGISTRY_PAUSES = _counter("registry_pauses", "Times that input paused to wait for a schema.")
PROFILES = _gauge("profiles", "Profiles that a scorer holds of one kind of entity.", "entity")
PROFILE_LABELS = _counter("profile_labels", "Labels that a scorer has read for its profiles.")
PROFILE_LAG_SECONDS = _seconds(
    "profile_lag", "From another scorer's decisions until this one's profiles count their payments."
)
ABSENT_FEATURE = _counter(
    "absent_feature_transactions", "Transactions whose schema lacks a feature.", "feature"
)

# The console sets these.
QUEUE_REQUESTS = _gauge("queue_requests", "Open label requests, `waiting` or `leased`.", "state")
QUEUE_OLDEST = _gauge("queue_oldest_seconds", "The age of the oldest open request, 0 if none.")
QUEUE_DROPPED = _counter("queue_dropped", "Requests lost, `expired` or by `overflow`.", "cause")
ANSWER_SECONDS = _seconds("queue_answer", "From a request to its answer.", buckets=_HUMAN_SECONDS)
SIGN_INS = _counter("sign_ins", "Sign-ins: `accepted`, `refused` or `throttled`.", "outcome")
VERSIONS_WAITING = _gauge("versions_waiting", "Repairs that wait for approval.")

# The recorder sets these.
LOGGED = _counter("logged_decisions", "Decisions written to the decision log.")
LOG_DECISIONS = _gauge("log_decisions", "The decisions that the log holds.")
LOG_BYTES = _gauge("log_bytes", "The size of the log's Parquet files.")
LOG_COMPLETE_UNTIL = _gauge(
    "log_complete_until_timestamp_seconds",
    "No decision from before this is still on its way to the log. 0 until it first catches up.",
)

# `observe` sets the rest.
TRANSACTIONS = _counter("transactions", "Transactions decided.")
FLAGGED = _counter("flagged", "Transactions flagged.")
AMOUNT = _counter("amount", "The sum of the amounts decided.")
LABEL_REQUESTS = _counter("label_requests", "Label requests written.", "reason")
LABELS = _counter("labels", "Labels given through the console.", "verdict")
MODEL_VERSION = _gauge("model_version", "The live version, as the part last used it.", "part")
VERSIONS = _counter("versions", "Model versions written.", "kind", "status")

WINDOW_END = _gauge(
    "window_end_timestamp_seconds",
    "The end of the latest `open` or `closed` window, or of the last `day` or `week`, in event "
    "time.",
    "window",
)
WINDOW_TRANSACTIONS = _gauge("window_transactions", "Transactions in the window.", "window")
WINDOW_LABELS = _gauge("window_labels", "The window's answered requests in the budget.", "window")
EXPECTED_LOSS = _gauge("window_expected_loss", "The window's loss, with no labels.", "window")
LOSS = _gauge(
    "window_loss",
    "The window's loss with labels: its `value`, and the `low` and `high` of a 95% interval.",
    "window",
    "bound",
)
MISSED_FRAUD = _gauge("window_missed_fraud", "The loss to fraud that passed.", "window", "bound")
PRECISION = _gauge("window_precision", "The share of flagged that was fraud.", "window", "bound")
RECALL = _gauge("window_recall", "The share of frauds that were flagged.", "window", "bound")

LOSS_ALARM = _gauge("loss_alarm", "1 if labels show fraud that the live model lets through.")
LAST_LABEL = _gauge("last_label_timestamp_seconds", "When the latest label came, 0 if none has.")
LABELS_SAVED = _gauge("labels_saved", "The label budget that is saved up.")
LEAF_SHIFT = _gauge("leaf_shift", "The share of traffic that changed leaf, against the usual.")
FEATURE_SHIFT = _gauge("feature_shift", "The share that changed bin, for ten at most.", "feature")
FEATURE_VANISHED = _gauge("feature_vanished", "1 if the feature has turned missing.", "feature")
SUSPICIOUS_LEAVES = _gauge("suspicious_leaves", "Leaves whose labels disagree with the model.")
LEAF_ID = _gauge("suspicious_leaf_id", f"The ids of the {RANKS} most suspicious leaves.", "rank")
LEAF_EVIDENCE = _gauge("suspicious_leaf_evidence", "From 0 to 1, where 1 is significant.", "rank")
LEAF_MULTIPLIER = _gauge("suspicious_leaf_multiplier", "The suggested factor on its odds.", "rank")
CASES = _gauge("open_cases", "Suspected new patterns of fraud.")
CASE_BELIEF = _gauge("case_belief", f"How likely each of the {RANKS} likeliest cases is.", "rank")

CHARGEBACKS = _gauge(
    "chargebacks", "Chargebacks `joined` to the log, `waiting` for it, or `given_up`.", "state"
)
LAST_CHARGEBACK = _gauge("last_chargeback_timestamp_seconds", "The date of the latest one joined.")
MATURED_LOSS = _gauge("matured_loss", "The loss, as a fact, in the latest window that has matured.")
MATURED_END = _gauge("matured_end_timestamp_seconds", "The end of that window, in event time.")

# Prometheus sees an increase only in a series that was there before it.
for _part in PARTS:
    for _each in (MESSAGES, ABORTS, OFFSET_GAP, REFUSED_MODELS):
        _each.labels(_part)
for _verdict in get_args(Verdict):
    LABELS.labels(_verdict)
for _cause in ("expired", "overflow"):
    QUEUE_DROPPED.labels(_cause)
for _outcome in ("accepted", "refused", "throttled"):
    SIGN_INS.labels(_outcome)
for _kind in get_args(ChangeKind):
    for _status in get_args(Status):
        VERSIONS.labels(_kind, _status)
_REQUESTS = {reason: LABEL_REQUESTS.labels(reason) for reason in get_args(Reason)}
_latest_window: dict[str, WindowReport] = {}
_concern_series: set[tuple[str, str, str]] = set()
_concern_lock = threading.Lock()


def observe_concerns(concerns: Iterable[Concern]) -> None:
    """Given all that hold. No scrape may find one of them missing, so none is cleared first."""
    series: dict[tuple[str, str, str], int]
    series = {(name, kind.severity, ""): 0 for name, kind in KINDS.items()}
    series |= {(each.name, each.severity, each.subject): 1 for each in concerns}
    with _concern_lock:
        for labels, value in series.items():
            CONCERN.labels(*labels).set(value)
        for labels in _concern_series - series.keys():
            CONCERN.remove(*labels)
        _concern_series.clear()
        _concern_series.update(series)


def observe(message: object) -> None:
    """Call it once for each message that this process has written, after the commit."""
    match message:
        case LabelRequest():
            _REQUESTS[message.reason].inc()
        case Traffic():
            TRANSACTIONS.inc(message.totals.transactions)
            FLAGGED.inc(message.totals.flagged)
            AMOUNT.inc(message.totals.amount)
            MODEL_VERSION.labels("scorer").set(message.model_version)
        case Label(requested=True):
            LABELS.labels(message.verdict).inc()
        case WindowReport():
            _observe_window(message)
        case DriftReport():
            _observe_drift(message)
        case ChargebackReport():
            _observe_chargebacks(message)
        case ModelVersion():
            VERSIONS.labels(message.change.kind, message.status).inc()


def _observe_window(report: WindowReport) -> None:
    window = "closed" if report.closed else "open"
    if report.end_ms < _latest_window.get(window, report).end_ms:
        return
    _latest_window[window] = report
    _set_window(window, report)


def _set_window(window: str, report: WindowReport) -> None:
    WINDOW_END.labels(window).set(report.end_ms / 1000)
    WINDOW_TRANSACTIONS.labels(window).set(report.transactions)
    WINDOW_LABELS.labels(window).set(report.labels)
    EXPECTED_LOSS.labels(window).set(report.expected_loss)
    _set_estimate(LOSS, window, report.loss)
    _set_estimate(MISSED_FRAUD, window, report.missed_fraud)
    _set_estimate(PRECISION, window, report.precision)
    _set_estimate(RECALL, window, report.recall)


def _set_estimate(gauge: Gauge, window: str, estimate: Estimate) -> None:
    gauge.labels(window, "value").set(estimate.value)
    gauge.labels(window, "low").set(estimate.low)
    gauge.labels(window, "high").set(estimate.high)


def _observe_drift(report: DriftReport) -> None:
    # One transaction dated next week opens a window there, which must not hide today's.
    for window, latest in list(_latest_window.items()):
        if latest.start_ms > report.time_ms:
            del _latest_window[window]
    for window, trailing in (("day", report.day), ("week", report.week)):
        if trailing:
            _set_window(window, trailing)
    MODEL_VERSION.labels("monitor").set(report.model_version)
    LOSS_ALARM.set(report.loss_alarm)
    LAST_LABEL.set((report.last_label_at_ms or 0) / 1000)
    LABELS_SAVED.set(report.labels_saved)
    LEAF_SHIFT.set(report.leaf_shift)
    FEATURE_SHIFT.clear()
    FEATURE_VANISHED.clear()
    for shifted in report.shifted_features:
        FEATURE_SHIFT.labels(shifted.feature).set(shifted.shift)
        FEATURE_VANISHED.labels(shifted.feature).set(shifted.vanished)
    leaves = sorted(report.suspicious_leaves, key=lambda leaf: -leaf.evidence)
    SUSPICIOUS_LEAVES.set(len(leaves))
    _set_ranked(LEAF_ID, [leaf.leaf for leaf in leaves])
    _set_ranked(LEAF_EVIDENCE, [leaf.evidence for leaf in leaves])
    _set_ranked(LEAF_MULTIPLIER, [leaf.multiplier for leaf in leaves])
    CASES.set(len(report.cases))
    _set_ranked(CASE_BELIEF, sorted((case.belief for case in report.cases), reverse=True))


def _observe_chargebacks(report: ChargebackReport) -> None:
    for state in ("joined", "waiting", "given_up"):
        CHARGEBACKS.labels(state).set(getattr(report, state))
    if report.latest_ms is not None:
        LAST_CHARGEBACK.set(report.latest_ms / 1000)
    if (window := report.matured) and window.matured_loss is not None:
        MATURED_LOSS.set(window.matured_loss)
        MATURED_END.set(window.end_ms / 1000)


def _set_ranked(gauge: Gauge, values: Sequence[float]) -> None:
    for place in range(RANKS):
        gauge.labels(place + 1).set(values[place] if place < len(values) else math.nan)


class _Known(Collector):
    """The metrics without the gauges that nothing has set: unknown must not read as zero."""

    def collect(self) -> Iterable[Metric]:
        for family in REGISTRY.collect():
            family.samples = [
                sample
                for sample in family.samples
                if not (math.isnan(sample.value) or sample.name.endswith("_created"))
            ]
            yield family


def exposition() -> bytes:
    """The body of /metrics."""
    return generate_latest(_Known())
