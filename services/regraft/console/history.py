"""What the other parts have lately said. No I/O."""

from dataclasses import dataclass, field, replace
from typing import Self

from regraft.chargebacks.loss import restated
from regraft.estimation.clock import WILD, up_to_now
from regraft.messages import (
    CaseReport,
    ChargebackReport,
    DriftReport,
    ModelVersion,
    WindowChargebacks,
    WindowReport,
)
from regraft.streaming.versions import way_back

MAX_VERSIONS = 500
MAX_WINDOWS = 720
News = ModelVersion | WindowReport | DriftReport | WindowChargebacks | ChargebackReport


@dataclass
class History:
    """The latest versions and windows. The live and the waiting versions stay however old."""

    versions: dict[int, ModelVersion] = field(default_factory=dict)
    windows: dict[int, WindowReport] = field(default_factory=dict)
    live: ModelVersion | None = None
    drift: DriftReport | None = None
    charged_back: dict[int, WindowChargebacks] = field(default_factory=dict)
    chargebacks: ChargebackReport | None = None

    def add(self, message: News) -> None:
        match message:
            case ModelVersion():
                self._add_version(message)
            case WindowReport():
                self.windows[message.start_ms] = message
                if len(self.windows) > MAX_WINDOWS:
                    del self.windows[min(self.windows)]
            case WindowChargebacks():
                self.charged_back[message.start_ms] = message
                if len(self.charged_back) > MAX_WINDOWS:
                    del self.charged_back[min(self.charged_back)]
            case ChargebackReport():
                self.chargebacks = message
            case DriftReport():
                if self.drift is None or message.reported_at_ms >= self.drift.reported_at_ms:
                    self.drift = message

    def copy(self) -> Self:
        return replace(
            self,
            versions=dict(self.versions),
            windows=dict(self.windows),
            charged_back=dict(self.charged_back),
        )

    @property
    def waiting(self) -> list[ModelVersion]:
        return [version for version in self.versions.values() if version.status == "waiting"]

    def is_minor(self, version: ModelVersion) -> bool:
        """Whether it is a closed candidate, or a refinement or a refit that has been replaced."""
        replaced = is_replaced(version, self.live)
        closed = version.status == "closed" and not version.rejected
        return closed or (replaced and version.change.kind in ("refine", "rebuild"))

    @property
    def way_back(self) -> int | None:
        return way_back(self.live, self.versions) if self.live else None

    def is_grafted(self, case: CaseReport) -> bool:
        grafts = self.live.model.grafts if self.live else ()
        return any(graft.id == case.graft_id for graft in grafts)

    def latest_windows(self, count: int) -> list[WindowReport]:
        """Without any that wrong times put far before the rest, which would flatten a chart."""
        latest = up_to_now(self.windows.values(), self.drift)[-count:]
        span_ms = max((WILD + count * (each.end_ms - each.start_ms) for each in latest), default=0)
        return [
            restated(each, self.charged_back.get(each.start_ms))
            for each in latest
            if latest[-1].start_ms - each.start_ms < span_ms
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
