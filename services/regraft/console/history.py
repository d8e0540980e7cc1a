"""What the monitor and the updater have lately said, and what that adds up to. No I/O."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from regraft.durations import DAY, MINUTE
from regraft.messages import CaseReport, DriftReport, ModelVersion, WindowReport
from regraft.streaming.versions import way_back

MAX_VERSIONS = 500
MAX_WINDOWS = 720
MONITOR_SILENCE = 5 * MINUTE
LIKELY = 0.5
"""The belief in a case, or the evidence against a leaf, at which people are told of it."""


@dataclass(frozen=True)
class Finding:
    """Something that a person should know. `good` is only ever given alone."""

    level: Literal["alarm", "warning", "unknown", "good"]
    title: str
    detail: str


@dataclass
class History:
    """The latest versions and windows. The live and the waiting versions stay however old."""

    versions: dict[int, ModelVersion] = field(default_factory=dict)
    windows: dict[int, WindowReport] = field(default_factory=dict)
    live: ModelVersion | None = None
    drift: DriftReport | None = None

    def add(self, message: ModelVersion | WindowReport | DriftReport) -> None:
        match message:
            case ModelVersion():
                self._add_version(message)
            case WindowReport():
                self.windows[message.start_ms] = message
                if len(self.windows) > MAX_WINDOWS:
                    del self.windows[min(self.windows)]
            case DriftReport():
                if self.drift is None or message.reported_at_ms >= self.drift.reported_at_ms:
                    self.drift = message

    def copy(self) -> Self:
        return replace(self, versions=dict(self.versions), windows=dict(self.windows))

    @property
    def waiting(self) -> list[ModelVersion]:
        return [version for version in self.versions.values() if version.status == "waiting"]

    def is_minor(self, version: ModelVersion) -> bool:
        """Whether it is a closed candidate, or a refinement that has since been replaced."""
        replaced = is_replaced(version, self.live)
        return version.status == "closed" or (replaced and version.change.kind == "refine")

    @property
    def way_back(self) -> int | None:
        return way_back(self.live, self.versions) if self.live else None

    def is_grafted(self, case: CaseReport) -> bool:
        grafts = self.live.model.grafts if self.live else ()
        return any(graft.id == case.graft_id for graft in grafts)

    def latest_windows(self, count: int) -> list[WindowReport]:
        return [self.windows[start] for start in sorted(self.windows)[-count:]]

    def findings(self, now_ms: int) -> list[Finding]:
        """The worst first. All is well only on the word of a running monitor and fresh labels."""
        if self.live is None:
            return [Finding("unknown", "No model is live", "Run `regraft model publish MODEL`.")]
        if self.drift is None:
            return [Finding("unknown", "No report yet", "The monitor has not written one.")]
        loose = [case for case in self.drift.cases if not self.is_grafted(case)]
        found = [*_troubles(self.drift, loose), *_blind_spots(self.drift, now_ms)]
        return found or [
            Finding("good", "Nothing needs attention", "Recent labels agree with the live model.")
        ]

    def _add_version(self, version: ModelVersion) -> None:
        self.versions[version.version] = version
        if version.status == "live" and version.version >= (self.live or version).version:
            self.live = version
        if len(self.versions) > MAX_VERSIONS:
            spare = (
                number
                for number, each in self.versions.items()
                if each is not self.live and each.status != "waiting"
            )
            del self.versions[min(spare, default=min(self.versions))]


def is_replaced(version: ModelVersion, live: ModelVersion | None) -> bool:
    return version.status == "live" and live is not None and version.version < live.version


def _troubles(drift: DriftReport, cases: list[CaseReport]) -> list[Finding]:
    found = []
    if drift.loss_alarm:
        detail = "Labels show fraud that the live model lets pass."
        found.append(Finding("alarm", "Fraud is getting through", detail))
    if vanished := [each.feature for each in drift.shifted_features if each.vanished]:
        detail = f"Now missing from nearly every transaction: {', '.join(vanished)}."
        found.append(Finding("alarm", "A feature has vanished", detail))
    doubts = [case.belief for case in cases] + [x.evidence for x in drift.suspicious_leaves]
    if not drift.loss_alarm and max(doubts, default=0) >= LIKELY:
        detail = "Some labels disagree with the model, and more are being asked for there."
        found.append(Finding("warning", "Drift is suspected", detail))
    return found


def _blind_spots(drift: DriftReport, now_ms: int) -> list[Finding]:
    found = []
    if now_ms - drift.reported_at_ms > MONITOR_SILENCE:
        minutes = (now_ms - drift.reported_at_ms) // MINUTE
        detail = f"It has not reported for {minutes:,} minutes, so these figures are stale."
        found.append(Finding("warning", "The monitor is silent", detail))
    if drift.last_label_at_ms is None or now_ms - drift.last_label_at_ms >= DAY:
        title = "No labels yet" if drift.last_label_at_ms is None else "No labels for a day or more"
        detail = "Missed fraud is the model's own guess, and a new attack would go unseen."
        found.append(Finding("warning", title, detail))
    return found
