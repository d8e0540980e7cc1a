"""Replays labelled history through the same cores that run in production."""

from collections import deque
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np
import polars as pl

from regraft.arrays import Bools, Floats, Ints
from regraft.chargebacks.loss import matured_loss, restated
from regraft.durations import DAY, HOUR, SECOND, WEEK, format_duration, parse_duration
from regraft.errors import RegraftError
from regraft.messages import (
    Label,
    LabelRequest,
    Message,
    ModelVersion,
    WindowChargebacks,
    WindowReport,
)
from regraft.messages.labels import Verdict
from regraft.model.batch import Batch
from regraft.model.columns import Texts
from regraft.model.model import Model
from regraft.monitor.windows import Windows
from regraft.offline.ids import repeats, repeats_note
from regraft.offline.issuers import Issuers
from regraft.offline.loop import Loop, requests_in
from regraft.offline.pace import Pace
from regraft.offline.profiled import Replay
from regraft.offline.tables import Dataset
from regraft.offline.time_units import is_a_count, unit_needed
from regraft.offline.training import TrainOptions, train_dataset
from regraft.offline.training.options import OutcomeTiming
from regraft.offline.training.profiled import why_no_profiles
from regraft.profiles import CARD
from regraft.settings import (
    Budget,
    ChargebackSettings,
    DecisionLogSettings,
    Delay,
    LabelSettings,
    MonitorSettings,
    RepairSettings,
    Settings,
)

REACTION = SECOND
"""A label must be this old to bear on a decision: the time a plan or a model takes to arrive."""
MAX_WINDOWS = 2000


@dataclass(frozen=True)
class BacktestOptions:
    training: TrainOptions = field(default_factory=TrainOptions)
    history: float = 0.2
    """The share of the rows that train the first model."""
    budget: Budget = field(default_factory=lambda: LabelSettings().budget)
    label_delay_ms: int = HOUR
    chargeback_delay: Delay | None = None
    """How long after it each fraud that was let through comes back. By default none does."""
    window_ms: int | None = None
    """By default an hour, a day or a week, by the length of the file."""
    repairs: RepairSettings = field(default_factory=RepairSettings)
    flagged_outcomes: bool = True
    wrong: float = 0.0
    unanswered: float = 0.0
    """The shares of label requests that get the wrong answer, and none."""

    @classmethod
    def parse(
        cls,
        training: TrainOptions,
        history: float,
        label_budget: float | str,
        label_delay: str,
        window: str | None,
        frozen: bool,
        declined: bool,
        chargeback_delay: str | None = None,
    ) -> Self:
        """From the options as users write them."""
        try:
            return cls(
                training=training,
                history=history,
                budget=Budget.parse(label_budget),
                label_delay_ms=parse_duration(label_delay),
                chargeback_delay=Delay.parse(chargeback_delay) if chargeback_delay else None,
                window_ms=parse_duration(window) if window else None,
                repairs=RepairSettings(mode="off" if frozen else "automatic"),
                flagged_outcomes=not declined,
            )
        except ValueError as error:
            raise RegraftError(str(error)) from error


@dataclass(frozen=True)
class Backtest:
    """The arrays have an entry for each live transaction, in time order."""

    options: BacktestOptions
    history: Dataset
    live: Dataset
    """With the derived features that the replay gave."""
    first_model: Model
    flagged: Bools
    probability: Floats
    model_version: Ints
    label_requested: Bools
    versions: list[ModelVersion]
    windows: list[WindowReport]
    alarms_ms: list[int]
    """The times at which the loss alarm was on."""
    notes: tuple[str, ...] = ()
    """What was found amiss in the table."""
    charged_back: dict[int, WindowChargebacks] = field(default_factory=dict)
    """By the window's start. The estimates in `windows` have taken them in."""

    def decisions(self) -> pl.DataFrame:
        """In the file's order."""
        names = ("flagged", "probability", "model_version", "label_requested")
        frame = pl.DataFrame({"id": self.live.ids} | {name: getattr(self, name) for name in names})
        return frame[np.argsort(self.live.rows)]

    def summary(self) -> dict[str, Any]:
        """Plain data. `benefit` and `loss` are the truth, over the rows that have a label."""
        model, known = self.first_model, ~np.isnan(self.live.labels)
        frozen = model.decide(self.live.columns)
        labels, amounts = self.live.labels[known], frozen.amounts[known]
        benefit = model.benefit.of_flagging(labels, amounts)
        return {
            "transactions": len(self.live),
            "flagged": int(self.flagged.sum()),
            "labels_bought": int(
                (self.label_requested & ~(self.flagged & bool(model.amount))).sum()
            ),
            "benefit": float(benefit[self.flagged[known]].sum()),
            "frozen_benefit": float(benefit[frozen.flagged[known]].sum()),
            "loss": float(model.benefit.loss(self.flagged[known], labels, amounts).sum()),
            "currency": model.money.currency,
            "notes": list(self.notes),
            "windows": [
                _window_summary(w, self.charged_back.get(w.start_ms)) for w in self.windows
            ],
            "versions": [
                {
                    "version": v.version,
                    "status": v.status,
                    "time": _iso(v.time_ms),
                    **asdict(v.change),
                }
                for v in self.versions
            ],
        }


def backtest(
    dataset: Dataset,
    options: BacktestOptions,
    model: Model | None = None,
    on_step: Callable[[float, Loop], None] | None = None,
) -> Backtest:
    """`model` stands in for training. `on_step` is told the share that is done."""
    dataset = _prepared(dataset, options)
    first = int(len(dataset) * options.history)
    if not 0 < first < len(dataset):
        raise RegraftError(
            f"--history {options.history} leaves no rows to train on, or none to replay"
        )
    history, live = dataset[:first], dataset[first:]
    if np.ptp(live.weights) > 0:
        raise RegraftError(
            "the live rows have unequal weights. Only the history may be down-sampled: the loop "
            "must see traffic as it came. Raise --history, or replay a file with every row"
        )
    times = live.times_ms
    assert times is not None
    notes = [*_no_label_arrives(live, times, options), *repeats_note(repeats(dataset.ids))]
    if model is None:
        model, found = _first_model(history, options)
        notes += found
    settings = _settings(options, times)
    loop = Loop(settings, replace(model, warm=None), int(times[0]) - 2 * SECOND)
    operator = _Operator(options)
    profiled = Replay(model, loop.scorer.profiles, settings.profile_key, len(live))
    flagged, requested = np.zeros(len(live), bool), np.zeros(len(live), bool)
    probability, version, alarms = np.zeros(len(live)), np.zeros(len(live), np.int64), []
    # Positions stand in for ids: a file's ids may repeat, or differ between two exports of it.
    ids = Texts.of(list(map(str, range(len(live)))))
    pace, answers = Pace(times, options.budget), []
    delay = options.chargeback_delay
    issuers = delay and Issuers(live.labels, times, delay, options.training.seed)
    for rows in pace.batches():
        now_ms = int(times[rows.start])
        answers += (new := operator.answers(now_ms - REACTION))
        loop.scorer.learn(new)
        profiled.reach(now_ms - REACTION)
        missed = any(a.verdict == "fraud" and not flagged[int(a.transaction_id)] for a in new)
        if pace.reacts(rows.start, loop, missed):
            loop.step(answers, now_ms, issuers.chargebacks(now_ms - REACTION) if issuers else [])
            answers = []
        columns = {name: live.columns[name][rows] for name in model.input_kinds}
        partitions = np.zeros(len(times[rows]), np.int32)
        entities = {name: texts[rows] for name, texts in live.entities.items()}
        cards = entities.pop(CARD, None)
        batch = Batch(ids[rows], times[rows], partitions, columns, cards=cards, entities=entities)
        scored = loop.score(batch, int(times[rows][-1]))
        profiled.keep(rows, scored.columns)
        flagged[rows], probability[rows] = scored.decisions.flagged, scored.decisions.probability
        version[rows], requested[rows] = scored.version, scored.requested
        if issuers:
            issuers.see(rows, flagged[rows])
        for request in requests_in(scored):
            row = int(request.transaction_id)
            operator.ask(request, float(live.labels[row]), int(times[row]))
        if loop.report and loop.report.loss_alarm:
            alarms.append(now_ms)
        if on_step:
            on_step(min(rows.stop / len(live), 1), loop)
    versions = list(loop.versions.values())
    end_ms = int(times[-1]) + options.label_delay_ms + SECOND
    loop.step(
        [*answers, *operator.answers(end_ms)],
        end_ms,
        issuers.chargebacks(end_ms) if issuers else [],
    )
    windows = [
        restated(window, loop.charged_back.get(window.start_ms))
        for window in _tiled(loop.monitor.restate(), settings.monitor, int(times[-1]))
    ]
    return Backtest(
        options,
        history,
        replace(live, columns=live.columns | profiled.columns),
        model,
        flagged,
        probability,
        version,
        requested,
        versions,
        windows,
        alarms,
        tuple(notes),
        loop.charged_back,
    )


def _no_label_arrives(live: Dataset, times_ms: Ints, options: BacktestOptions) -> list[str]:
    """A note, or a refusal if the likely cause is that the times are not in seconds."""
    span_ms, roles = int(times_ms[-1] - times_ms[0]), live.roles
    if span_ms >= options.label_delay_ms:
        return []
    short = f"the live rows cover {format_duration(span_ms)}, less than the label delay"
    if roles.time and not roles.time_unit and is_a_count(times_ms):
        raise unit_needed(roles.time, short)
    return [f"No label arrives in time to repair anything: {short}."]


class _Operator:
    """Answers each request a fixed time after its transaction."""

    def __init__(self, options: BacktestOptions) -> None:
        self._options = options
        self._random = np.random.default_rng(options.training.seed)
        self._due: deque[Label] = deque()

    def ask(self, request: LabelRequest, label: float, time_ms: int) -> None:
        silent, wrong = self._random.random(2) < (self._options.unanswered, self._options.wrong)
        if not silent:
            verdict: Verdict = (
                "unknown" if np.isnan(label) else "fraud" if label != wrong else "genuine"
            )
            due_ms = time_ms + self._options.label_delay_ms
            self._due.append(
                Label(request.transaction_id, verdict, "backtest", due_ms, request.transaction)
            )

    def answers(self, until_ms: int) -> list[Label]:
        ready = []
        while self._due and self._due[0].labelled_at_ms <= until_ms:
            ready.append(self._due.popleft())
        return ready


def _prepared(dataset: Dataset, options: BacktestOptions) -> Dataset:
    if dataset.times_ms is not None:
        return dataset
    if options.budget.per_day:
        raise RegraftError("a label budget for each day needs --time")
    return replace(dataset, times_ms=np.arange(len(dataset)) * SECOND)


def _first_model(history: Dataset, options: BacktestOptions) -> tuple[Model, list[str]]:
    """With notes. It is trained for outcomes as late as the replay gives them."""
    roles, notes = history.roles, []
    if roles.card and not roles.entity and (lacking := why_no_profiles(history)):
        notes.append(f"The card only tells one card's frauds apart. Profiles need {lacking}.")
        history = replace(history, roles=replace(roles, card=None))
    assert history.times_ms is not None
    labels = options.budget.income(len(history), int(np.ptp(history.times_ms)))
    delay = options.chargeback_delay
    delay_ms = (delay.shortest_ms, delay.longest_ms) if delay else None
    timing = OutcomeTiming(
        options.label_delay_ms, delay_ms, labels / len(history), options.flagged_outcomes
    )
    trained = train_dataset(history, replace(options.training, timing=timing))
    notes += [f"Column {suspect}" for suspect in trained.report.suspects]
    return trained.model, [*notes, *trained.report.warnings]


def _settings(options: BacktestOptions, times_ms: Ints) -> Settings:
    span = int(times_ms[-1] - times_ms[0])
    window = options.window_ms or (HOUR if span < 3 * DAY else DAY if span < 90 * DAY else WEEK)
    if span // window >= MAX_WINDOWS:
        raise RegraftError(
            f"the live rows run from {_iso(times_ms[0])} to {_iso(times_ms[-1])}, which is over "
            f"{MAX_WINDOWS} windows: lengthen --window, or mend the times if those are wrong"
        )
    delay, first_day = options.chargeback_delay, datetime.fromtimestamp(times_ms[0] / 1000, UTC)
    return Settings(
        chargebacks=ChargebackSettings(
            delay=delay, complete_since=first_day.date() if delay else None
        ),
        # The log is in memory, so it keeps little more than maturing needs.
        decision_log=DecisionLogSettings(retention=(delay.longest_ms if delay else 0) + 3 * WEEK),
        labels=LabelSettings(
            budget=options.budget,
            flagged_outcomes=options.flagged_outcomes,
            expiry=max(LabelSettings().expiry, 2 * options.label_delay_ms),
        ),
        # A live monitor renews its plan every moment; here a step may span hours.
        monitor=MonitorSettings(
            window=window, window_origin_ms=int(times_ms[0]), plan_lifetime=span + DAY
        ),
        repairs=options.repairs,
        seed=options.training.seed,
    )


def _tiled(outputs: list[Message], settings: MonitorSettings, last_ms: int) -> list[WindowReport]:
    """A window with no transactions is reported too."""
    reports = {each.start_ms: each for each in outputs if isinstance(each, WindowReport)}
    empty = Windows(settings.window)
    return [
        reports.get(start) or empty.report(start, start + settings.window)
        for start in range(settings.window_origin_ms, last_ms + 1, settings.window)
    ]


def _window_summary(window: WindowReport, back: WindowChargebacks | None) -> dict[str, Any]:
    figures = asdict(window)
    loss = figures.pop("loss")
    edges = {"start": _iso(figures.pop("start_ms")), "end": _iso(figures.pop("end_ms"))}
    del figures["closed"]
    estimate = {"estimated_loss": loss["value"], "loss_low": loss["low"], "loss_high": loss["high"]}
    facts = {
        "chargebacks": back.chargebacks if back else 0,
        "charged_back": back.charged_back if back else 0.0,
        "matured_loss": matured_loss(window, back),
    }
    return edges | estimate | facts | figures


def _iso(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="milliseconds")
