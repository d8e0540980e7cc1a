"""The cores wired together in memory, as the topics wire them in production."""

from collections.abc import Sequence

from regraft.chargebacks.core import Chargebacks
from regraft.core import Rebuilt
from regraft.decision_log import MemoryLog
from regraft.messages import (
    Chargeback,
    ChargebackReport,
    Command,
    DriftReport,
    Label,
    LabelRequest,
    MaturedRows,
    Message,
    ModelVersion,
    SamplingPlan,
    SettledLabels,
    WindowChargebacks,
    WindowReport,
)
from regraft.model.batch import Batch
from regraft.model.model import Model
from regraft.monitor.core import Monitor
from regraft.scorer.core import Scored, Scorer
from regraft.scorer.record import block_of
from regraft.settings import Settings
from regraft.updater.core import Updater


class Loop:
    """Plans and models take effect from the next batch, and a rebuild a step later still."""

    def __init__(self, settings: Settings, model: Model, now_ms: int) -> None:
        self.scorer, self.monitor, self.updater = (
            Scorer(settings),
            Monitor(settings),
            Updater(settings),
        )
        self.versions: dict[int, ModelVersion] = {}
        self.windows: dict[int, WindowReport] = {}
        self.report: DriftReport | None = None
        self.charged_back: dict[int, WindowChargebacks] = {}
        self.chargeback_report: ChargebackReport | None = None
        # Only chargebacks read the log, so it is kept only if some will come.
        self._log = MemoryLog(settings.decision_log.retention)
        self._chargebacks = Chargebacks(settings, self._log) if settings.chargebacks.delay else None
        self._for_chargebacks: list[Message] = []
        self._for_monitor: list[Message] = []
        self._for_updater: list[Message | Rebuilt] = []
        self.command(Command("first", "publish", "backtest", "The first model.", model=model))
        self.step([], now_ms)

    def command(self, command: Command) -> None:
        self._for_updater.append(command)

    def score(self, batch: Batch, now_ms: int) -> Scored:
        scored = self.scorer.score(batch, now_ms)
        self._for_monitor += scored.messages
        if self._chargebacks and self.scorer.live:
            self._log.add(block_of(batch, scored, self.scorer.live.model, now_ms))
        return scored

    def step(
        self, labels: Sequence[Label], now_ms: int, chargebacks: Sequence[Chargeback] = ()
    ) -> None:
        """Joins the chargebacks, and runs the monitor and then the updater on all that is new."""
        self.scorer.learn(joined := self._join(labels, chargebacks, now_ms))
        inputs, self._for_monitor = [*self._for_monitor, *labels, *joined], []
        for output in self.monitor.step(inputs, now_ms):
            if isinstance(output, SamplingPlan):
                self.scorer.accept(output)
            elif isinstance(output, WindowReport):
                self.windows[output.start_ms] = output
                self._for_chargebacks.append(output)
            elif isinstance(output, DriftReport):
                self.report = output
            elif isinstance(output, SettledLabels):
                self._for_updater.append(output)
        for_updater, self._for_updater = self._for_updater, []
        for output in self.updater.step(for_updater, now_ms):
            if isinstance(output, ModelVersion):
                self.versions[output.version] = output
                self.scorer.accept(output)
                self._for_monitor.append(output)
                self._for_chargebacks.append(output)
            elif callable(output):
                self._for_updater.append(output())

    def _join(
        self, labels: Sequence[Label], chargebacks: Sequence[Chargeback], now_ms: int
    ) -> list[Label]:
        """Returns the labels that chargebacks became."""
        inputs, self._for_chargebacks = [*self._for_chargebacks, *labels, *chargebacks], []
        outputs = self._chargebacks.step(inputs, now_ms) if self._chargebacks else []
        for output in outputs:
            if isinstance(output, MaturedRows):
                self._for_updater.append(output)
            elif isinstance(output, WindowChargebacks):
                self.charged_back[output.start_ms] = output
            elif isinstance(output, ChargebackReport):
                self.chargeback_report = output
                self._for_monitor.append(output)
        return [output for output in outputs if isinstance(output, Label)]


def requests_in(scored: Scored) -> list[LabelRequest]:
    return [message for message in scored.messages if isinstance(message, LabelRequest)]
