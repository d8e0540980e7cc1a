"""The monitor's core: summaries and labels go in; settled labels, reports and plans come out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

from regraft.core import Job, Rebuilt, load_state, save_state
from regraft.durations import DAY, SECOND, WEEK
from regraft.estimation.clock import Clock, EventTimeMeter, partition_times
from regraft.estimation.confirmed import explained
from regraft.estimation.labelled import LabelledBatch, LabelStore
from regraft.estimation.parameters import DECISIVE_NATS, PATTERNS
from regraft.estimation.settled import to_messages
from regraft.messages import (
    CaseReport,
    ChargebackReport,
    DriftReport,
    Label,
    LabelRequest,
    Message,
    ModelVersion,
    SamplingPlan,
    SettledLabels,
    SuspiciousLeaf,
    Traffic,
)
from regraft.monitor.baseline import DriftBaseline
from regraft.monitor.joiner import LabelJoiner
from regraft.monitor.operators import Operators
from regraft.monitor.patterns import Patterns
from regraft.monitor.plan import Planner, TokenBucket
from regraft.monitor.recent import in_rules
from regraft.monitor.same_card import mark_same_card
from regraft.monitor.windows import Windows
from regraft.settings import Settings

REPORT_EVERY_MS = SECOND // 2
MOST_HELD = 100_000


@dataclass
class State:
    joiner: LabelJoiner = field(default_factory=LabelJoiner)
    labels: LabelStore = field(default_factory=LabelStore)
    operators: Operators = field(default_factory=Operators)
    windows: Windows = field(default_factory=Windows)
    baseline: DriftBaseline | None = None
    patterns: Patterns = field(default_factory=Patterns)
    clock: Clock = field(default_factory=Clock)
    meter: EventTimeMeter = field(default_factory=EventTimeMeter)
    bucket: TokenBucket = field(default_factory=TokenBucket)
    held: list[Traffic | LabelRequest | Label] = field(default_factory=list)
    """What was read before the first model."""
    transactions: int = 0
    reported_at_ms: int | None = None
    unreported: bool = False
    mistimed_at_ms: int | None = None


class Monitor:
    """It owns the evidence: nothing else joins a label to its request, or says when it counts."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._state = State(windows=Windows(settings.monitor.window))

    def snapshot(self) -> dict[str, bytes]:
        return save_state(self._state)

    def restore(self, snapshot: Mapping[str, bytes]) -> None:
        self._state = load_state(State, snapshot)
        if self._state.windows.length_ms != self._settings.monitor.window:
            self._state.windows = Windows(self._settings.monitor.window)

    def restate(self) -> list[Message]:
        windows = self._state.windows
        windows.changed.update(windows.slots)
        return [*windows.reports(self._state.clock.now_ms)]

    def step(self, inputs: Sequence[Message | Rebuilt], now_ms: int) -> list[Message | Job]:
        state, settings = self._state, self._settings
        for message in inputs:
            if isinstance(message, ModelVersion):
                self._take_version(message)
        if (baseline := state.baseline) is None:
            state.held += [m for m in inputs if isinstance(m, Traffic | LabelRequest | Label)]
            del state.held[:-MOST_HELD]
            return []
        inputs, state.held = [*state.held, *inputs], []
        traffic = [message for message in inputs if isinstance(message, Traffic)]
        elapsed_ms = self._take_traffic(traffic, baseline, now_ms)
        joined = state.joiner.take(inputs, state.clock, now_ms, settings.labels.expiry)
        state.operators.add(joined, (m for m in inputs if isinstance(m, Label)), elapsed_ms)
        state.windows.add_news(joined, baseline.model.benefit, settings.monitor)
        self._learn(settled := joined.settled, joined.unsolicited, baseline)
        for report in (m for m in inputs if isinstance(m, ChargebackReport)):
            state.patterns.follow_up(report, state.clock.now_ms or 0, baseline, settings)
        state.unreported |= bool(inputs)
        wait_ms = REPORT_EVERY_MS if state.unreported else settings.monitor.plan_lifetime // 4
        due = state.reported_at_ms is None or not 0 <= now_ms - state.reported_at_ms < wait_ms
        if not (due or len(settled)):
            return []
        findings = self._findings(baseline)
        outputs: list[Message | Job] = [*to_messages(settled, findings)]
        if due:
            state.reported_at_ms, state.unreported = now_ms, False
            outputs += state.windows.reports(state.clock.now_ms)
            outputs.append(self._report(findings, baseline, now_ms))
            outputs.append(self._plan(findings, baseline, now_ms))
        return outputs

    def _take_version(self, message: ModelVersion) -> None:
        state, baseline = self._state, self._state.baseline
        # A published model may bring grafts, and no new pattern may take the id of one.
        state.patterns.opened = max([state.patterns.opened, *(-g.id for g in message.model.grafts)])
        if message.status == "live" and not (baseline and baseline.is_of(message)):
            state.baseline = baseline.after(message) if baseline else DriftBaseline.of(message)
            state.patterns.follow(state.baseline)

    def _take_traffic(self, traffic: list[Traffic], baseline: DriftBaseline, now_ms: int) -> float:
        """Returns the event time that has passed."""
        state, settings = self._state, self._settings
        if not all(state.clock.is_plausible(summary.time_ms, now_ms) for summary in traffic):
            state.mistimed_at_ms = now_ms
        state.clock.advance(traffic, now_ms, settings.monitor.idle_timeout)
        elapsed_ms = state.meter.advance(partition_times(*traffic))
        state.transactions += (count := sum(summary.totals.transactions for summary in traffic))
        bought = sum(summary.labels_bought for summary in traffic)
        state.bucket.book(settings.labels.budget.income(count, elapsed_ms), count, bought)
        times_ms = [state.clock.booked(summary.time_ms) for summary in traffic]
        for summary, time_ms in zip(traffic, times_ms, strict=True):
            baseline.add_traffic(summary, time_ms)
        leaf_shift = baseline.leaf_shift
        for summary, time_ms in zip(traffic, times_ms, strict=True):
            state.windows.add_traffic(settings.monitor.window_start(time_ms), summary, leaf_shift)
        return elapsed_ms

    def _learn(
        self, settled: LabelledBatch, unsolicited: LabelledBatch, baseline: DriftBaseline
    ) -> None:
        state, patterns = self._state, self._state.patterns
        if len(settled):
            mark_same_card(settled, state.labels)
            state.labels.add(settled, PATTERNS.memory, PATTERNS.memory)
        # Tests that have counted an answer cannot take it back, so they skip corrections.
        fresh = settled[~settled.rows["settled"]]
        if "graft" in (repairs := self._settings.repairs).kinds:
            if len(distinct := fresh.without_same_card()):
                unanswered = set(state.joiner.unanswered_leads().tolist())
                patterns.learn(distinct, unanswered, baseline, repairs.max_extra_flagged)
            if len(unsolicited):
                patterns.suspect(unsolicited, baseline)
            patterns.refit(state.labels, baseline, self._settings)
        if len(fresh):
            in_no_rule = fresh.rows["probability"] == fresh.rows["tree_probability"]
            added = explained(patterns.confirmed.values(), fresh, baseline.model.kinds)
            if len(ordinary := fresh[in_no_rule & (added == 0)]):
                expected, places = baseline.expects(ordinary)
                baseline.tests.add(places, expected, ordinary.rows)

    def _findings(self, baseline: DriftBaseline) -> SettledLabels:
        state, patterns = self._state, self._state.patterns
        known, reports = set(patterns.confirmed), patterns.report(state.clock.now_ms or 0)
        if new := [each for number, each in patterns.confirmed.items() if number not in known]:
            # The leaves that a pattern runs through are no longer to blame for its frauds.
            latest = state.labels.latest(PATTERNS.memory, PATTERNS.memory)
            theirs = latest[explained(new, latest, baseline.model.kinds) * latest.labels > 0]
            baseline.tests.statistics[baseline.expects(theirs)[1]] = 0
        return SettledLabels(
            time_ms=state.clock.now_ms or 0,
            transactions=state.transactions,
            model_version=baseline.version,
            patterns=reports,
            confirmed=list(patterns.confirmed.values()),
            suspicious_leaves=baseline.tests.suspicious(baseline.model.tree),
            noise=patterns.noise,
            operators_disagree=bool(state.operators.doubted()),
        )

    def _report(self, found: SettledLabels, baseline: DriftBaseline, now_ms: int) -> DriftReport:
        state, grafted = self._state, {graft.id for graft in baseline.model.grafts}
        leaking = list(compress(found.patterns, (each.leaks for each in state.patterns.open)))
        confirmed = [p for p in leaking if state.patterns.goes_on(p.id)]
        doubts = [p.belief for p in leaking] + [leaf.evidence for leaf in found.suspicious_leaves]
        baseline.flag_rate.by_rules = sum(
            p.extra_flagged for p in found.patterns if p.graft_id in grafted or not p.unrepaired
        )
        return DriftReport(
            time_ms=found.time_ms,
            reported_at_ms=now_ms,
            model_version=baseline.version,
            loss_alarm=_is_alarming(confirmed, found.suspicious_leaves),
            last_label_at_ms=state.operators.last_label_at_ms,
            labels_saved=state.bucket.labels,
            leaf_shift=baseline.leaf_shift,
            shifted_features=baseline.shifted_features(),
            suspicious_leaves=found.suspicious_leaves,
            cases=found.patterns,
            noise=found.noise,
            drift_suspected=max(doubts, default=0) >= 1 / 2,
            flagged_share=baseline.flag_rate.shift(),
            mistimed_at_ms=state.mistimed_at_ms,
            day=state.windows.trailing(DAY, state.clock.now_ms),
            week=state.windows.trailing(WEEK, state.clock.now_ms),
            label_coverage=state.operators.coverage,
            doubted_operators=state.operators.doubted(),
            overflowed_at_ms=state.joiner.overflowed_at_ms,
        )

    def _plan(self, found: SettledLabels, baseline: DriftBaseline, now_ms: int) -> SamplingPlan:
        state, model = self._state, baseline.model
        planner = Planner(state.bucket, state.joiner.unanswered_leads())
        planner.follow(state.patterns.open)
        grafted = {graft.id for graft in model.grafts}
        for pattern in found.patterns:
            if state.patterns.goes_on(pattern.id) and pattern.graft_id not in grafted:
                planner.watch(pattern.rule, pattern.traffic_share)
        if not (self._settings.labels.flagged_outcomes and model.amount):  # No reviews come back.
            shares = in_rules(baseline.recent.values, model).mean(axis=1).tolist()
            for graft, share in zip(model.grafts, shares, strict=True):
                planner.watch(graft.rule, share)
        if found.suspicious_leaves:
            planner.probe(found.suspicious_leaves, model.tree)
        return SamplingPlan(
            expires_at_ms=now_ms + self._settings.monitor.plan_lifetime,
            audit_share=state.bucket.audit_share,
            watched=baseline.grown_regions(),
            watched_leaves=baseline.grown_leaves(),
            leads=planner.strata,
            usual_low=baseline.recent.usual[0],
            usual_high=baseline.recent.usual[1],
        )


def _is_alarming(leaking: list[CaseReport], leaves: list[SuspiciousLeaf]) -> bool:
    """Whether labels show beyond doubt that money is still being lost."""
    by_pattern = any(p.evidence > DECISIVE_NATS for p in leaking)
    return by_pattern or any(leaf.evidence == 1 and leaf.multiplier > 1 for leaf in leaves)
