"""The state of the model and of the queue, at a glance."""

from collections.abc import Sequence
from typing import Literal

from regraft.chargebacks.loss import matured_loss
from regraft.concerns import Concern
from regraft.console.history import History
from regraft.console.masking import Mask
from regraft.console.queue import QueueCounts
from regraft.console.views import View
from regraft.console.views.chargebacks import Feed, feed_view
from regraft.console.views.versions import Version, version_view
from regraft.messages import CaseReport, ModelVersion, ShiftedFeature, SuspiciousLeaf, WindowReport
from regraft.model.describe import conditions


class Finding(View):
    """Something that a person should know."""

    level: Literal["alarm", "warning", "unknown", "good"]
    """`good` is only ever given alone."""
    title: str
    """What it is, in a few words."""
    detail: str
    """What is wrong, and what to do."""
    name: str | None
    """Its name in the runbook, the alerts and `regraft status`. Null for `good`."""


ALL_IS_WELL = Finding(
    level="good",
    title="Nothing needs attention",
    detail="Every part is working, and recent labels agree with the live model.",
    name=None,
)


class Case(View):
    """A suspected new pattern of fraud."""

    conditions: list[str]
    """The best single description of it."""
    belief: float
    """The probability that it is real and still going on."""
    traffic_share: float
    """The share of traffic that it covers."""
    since_ms: int
    """The event time at which it probably began."""
    labels: int
    """The labels within it since then."""
    frauds: int
    """How many of them are fraud."""
    grafted: bool
    """Whether the live model has a rule for it."""


class Suspect(View):
    """A leaf whose labels disagree with its probabilities."""

    leaf: int
    """The leaf's id."""
    conditions: list[str]
    """What leads to it in the live tree."""
    multiplier: float
    """The factor on its odds that the labels suggest."""
    evidence: float
    """From 0 to 1, where 1 is significant."""


class Overview(View):
    """What the monitor and the updater have lately found."""

    findings: list[Finding]
    """The worst first. `good` needs every part to be working, and a label within the last day."""
    live: Version | None
    """The version that decides."""
    waiting: list[Version]
    """The repairs that need approval."""
    queue: QueueCounts
    """The open label requests."""
    last_label_at_ms: int | None
    """When the monitor last got a label."""
    currency: str | None
    """Of every amount, loss and gain that the API gives, if one is named."""
    windows: list[WindowReport]
    """The loss in each window, oldest first."""
    matured_losses: list[float | None]
    """For each of those, its loss as a fact. Null until all its chargebacks can have come."""
    chargebacks: Feed | None
    """Null until the recorder has reported."""
    day: WindowReport | None
    """The windows of the last day, as one."""
    week: WindowReport | None
    """Likewise for the last week."""
    changes: list[Version]
    """The versions that went live since the first of those windows, oldest first."""
    cases: list[Case]
    """The likeliest first."""
    suspicious_leaves: list[Suspect]
    """The most suspicious first."""
    shifted_features: list[ShiftedFeature]
    """The features whose traffic changed most."""


def overview_view(
    history: History, queue: QueueCounts, window_count: int, mask: Mask, concerns: Sequence[Concern]
) -> Overview:
    live, drift, windows = history.live, history.drift, history.latest_windows(window_count)
    since_ms = windows[0].start_ms if windows else 0
    cases = [_case(case, history, mask) for case in (drift.cases if drift else ())]
    suspects = [_suspect(leaf, live, mask) for leaf in (drift.suspicious_leaves if drift else ())]
    return Overview(
        findings=[_finding(each) for each in concerns] or [ALL_IS_WELL],
        live=version_view(live, live, mask) if live else None,
        waiting=[version_view(version, live, mask) for version in history.waiting],
        queue=queue,
        last_label_at_ms=drift.last_label_at_ms if drift else None,
        currency=mask.fields.money.currency,
        windows=windows,
        matured_losses=[matured_loss(w, history.charged_back.get(w.start_ms)) for w in windows],
        chargebacks=feed_view(history.chargebacks, mask) if history.chargebacks else None,
        day=drift.day if drift else None,
        week=drift.week if drift else None,
        changes=[
            version_view(version, live, mask)
            for _, version in sorted(history.versions.items())
            if version.status == "live" and version.time_ms >= since_ms
        ],
        cases=sorted(cases, key=lambda case: -case.belief),
        suspicious_leaves=sorted(suspects, key=lambda leaf: -leaf.evidence),
        shifted_features=drift.shifted_features if drift else [],
    )


def _finding(concern: Concern) -> Finding:
    unknown, page = concern.name == "StateUnknown", concern.severity == "page"
    return Finding(
        level="unknown" if unknown else "alarm" if page else "warning",
        title=concern.title,
        detail=concern.detail,
        name=concern.name,
    )


def _case(case: CaseReport, history: History, mask: Mask) -> Case:
    return Case(
        conditions=mask.rule(case.rule),
        belief=case.belief,
        traffic_share=case.traffic_share,
        since_ms=case.since_ms,
        labels=case.labels,
        frauds=case.frauds,
        grafted=history.is_grafted(case),
    )


def _suspect(leaf: SuspiciousLeaf, live: ModelVersion | None, mask: Mask) -> Suspect:
    path: tuple[str, ...] = ()
    if live and leaf.leaf in live.model.tree.place:
        path = conditions(live.model, live.model.tree.path(leaf.leaf))
    return Suspect(
        leaf=leaf.leaf,
        conditions=[mask.text(condition) for condition in path],
        multiplier=leaf.multiplier,
        evidence=leaf.evidence,
    )
