"""The core: chargebacks and reviews go in; labels, matured rows and reports come out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from regraft.chargebacks.concentrations import search
from regraft.chargebacks.decisions import transactions_of
from regraft.chargebacks.feed import Trust
from regraft.chargebacks.inbox import Claims, Delivery, Inbox
from regraft.chargebacks.joining import Joined, join
from regraft.chargebacks.ledger import Ledger
from regraft.chargebacks.loss import FEWEST_DELAYS
from regraft.chargebacks.maturity import Maturity, Sources, period_ms
from regraft.chargebacks.parameters import JOIN, SEARCH
from regraft.chargebacks.windows import Windows
from regraft.core import Job, Rebuilt, load_state, save_state
from regraft.decision_log import DecisionLog
from regraft.durations import DAY, MINUTE, WEEK
from regraft.messages import (
    Chargeback,
    ChargebackReport,
    Concentration,
    ImportReceipt,
    Label,
    Message,
    ModelVersion,
    Span,
    WindowReport,
)
from regraft.messages.labels import CHARGEBACKS
from regraft.model.benefit import BenefitMatrix
from regraft.model.features import Kind
from regraft.settings import Settings

REPORT_EVERY_MS = MINUTE
PERIODS_A_STEP = 4
IDS_SHOWN, CONCENTRATIONS_SHOWN = 5, 10


@dataclass
class State:
    inbox: Inbox = field(default_factory=Inbox)
    ledger: Ledger = field(default_factory=Ledger)
    maturity: Maturity = field(default_factory=Maturity)
    kinds: dict[str, Kind] = field(default_factory=dict)
    benefit: BenefitMatrix = field(default_factory=BenefitMatrix)
    """These two are the live model's."""
    time_ms: int | None = None
    """The latest event time that has been seen in the log."""
    timed_at_ms: int = 0
    unsearched: list[str] = field(default_factory=list)
    """The ids of chargebacks that came one by one since `searched_at_ms`."""
    searched_at_ms: int | None = None
    concentrations: list[Concentration] = field(default_factory=list)
    receipts: list[ImportReceipt] = field(default_factory=list)
    windows: Windows = field(default_factory=Windows)
    reported_at_ms: int | None = None


class Chargebacks:
    """A step reads the log, so it may block for as long as that takes."""

    def __init__(self, settings: Settings, log: DecisionLog) -> None:
        self._settings, self._log = settings, log
        self._state = State(windows=Windows(settings.monitor.window))
        self._changed = True

    def snapshot(self) -> dict[str, bytes]:
        return save_state(self._state)

    def restore(self, snapshot: Mapping[str, bytes]) -> None:
        state = self._state = load_state(State, snapshot)
        if state.windows.length_ms != (length_ms := self._settings.monitor.window):
            state.windows, state.maturity.windows = Windows(length_ms), {}
        if not self._settings.chargebacks.complete_since:
            state.maturity.trust, state.maturity.shortfall = Trust(), None

    def restate(self) -> list[Message]:
        return [*self._state.windows.written.values()]

    def step(self, inputs: Sequence[Message | Rebuilt], now_ms: int) -> list[Message | Job]:
        state = self._state
        for each in inputs:
            if isinstance(each, ModelVersion) and each.status == "live":
                state.kinds, state.benefit = each.model.kinds, each.model.benefit
            elif isinstance(each, WindowReport):
                state.windows.decided[each.start_ms] = each.transactions
        if answers := [each for each in inputs if isinstance(each, Label) and each.requested]:
            state.ledger.add_answers(answers)
        state.inbox.add((each for each in inputs if isinstance(each, Chargeback)), now_ms)
        outputs: list[Message | Job] = []
        if state.kinds:
            self._keep_time(now_ms)
            outputs += self._join(now_ms)
        due = state.reported_at_ms is None or abs(now_ms - state.reported_at_ms) >= REPORT_EVERY_MS
        if changed := self._changed or self._may_mature(now_ms):
            self._changed = False
            outputs += self._mature(now_ms)
            outputs += state.windows.restate(
                state.ledger.missed, state.maturity, self._settings.monitor, self._oldest_ms
            )
        if changed or due:
            state.reported_at_ms = now_ms
            outputs.append(self._report(now_ms))
        return outputs

    @property
    def _oldest_ms(self) -> int:
        """The start of the oldest window that is remembered."""
        kept_ms = self._settings.decision_log.retention
        return self._settings.monitor.window_start((self._state.time_ms or 0) - kept_ms)

    def _may_mature(self, now_ms: int) -> bool:
        state, declared = self._state, self._settings.chargebacks.complete_since
        return bool(declared and not state.inbox.imports and state.maturity.settled(now_ms))

    def _keep_time(self, now_ms: int) -> None:
        """Event time comes from the log, so that nothing matures while the log is behind."""
        state, length_ms = self._state, period_ms(self._settings.chargebacks.delay)
        period = -1 if state.time_ms is None else state.time_ms // length_ms
        if now_ms // length_ms <= period or abs(now_ms - state.timed_at_ms) < JOIN.every_ms:
            return
        state.timed_at_ms = now_ms
        latest = pl.col("time_ms").max()
        time_ms = self._log.query(lambda rows: rows.select(latest), state.time_ms, now_ms).item()
        if time_ms is not None and time_ms // length_ms > period:
            state.time_ms, self._changed = time_ms, True
            state.ledger.forget(self._oldest_ms, now_ms - self._settings.decision_log.retention)

    def _join(self, now_ms: int) -> Iterator[Label]:
        state = self._state
        for name, delivery in state.inbox.take_imports(now_ms):
            joined = self._look_up(delivery.claims, now_ms)
            found = self._search(joined.charged, now_ms)
            if not found and joined.charged.height < SEARCH.gathered:  # More may show something.
                state.unsearched += joined.charged["id"].to_list()
            state.receipts.append(self._receipt(name, delivery, joined, found))
            del state.receipts[: -JOIN.receipts]
            yield from _labels(joined, state.kinds, now_ms)
        for take in (state.inbox.take_waiting, state.inbox.take_loose):
            if claims := take(now_ms):
                joined = self._look_up(claims, now_ms)
                state.unsearched += joined.charged["id"].to_list()
                yield from _labels(joined, state.kinds, now_ms)
        if state.searched_at_ms is None or not state.unsearched:
            state.searched_at_ms = now_ms
        elif now_ms - state.searched_at_ms >= (
            MINUTE if len(state.unsearched) >= SEARCH.gathered else WEEK
        ):
            ids = state.unsearched[-JOIN.largest_import :]
            state.unsearched, state.searched_at_ms = [], now_ms
            self._search(self._log.find(ids).unique("id", maintain_order=True), now_ms)

    def _look_up(self, claims: Claims, now_ms: int) -> Joined:
        state, self._changed = self._state, True
        delay = self._settings.chargebacks.delay
        joined = join(claims, state.ledger, self._log, state.benefit, delay)
        if joined.unmatched:
            state.inbox.keep(joined.unmatched, self._log.extent().complete_until_ms, now_ms)
        return joined

    def _search(self, charged: pl.DataFrame, now_ms: int) -> list[Concentration]:
        state, self._changed = self._state, True
        found = search(charged, self._log, state.kinds, state.time_ms or now_ms, now_ms)
        state.concentrations = [*state.concentrations, *found][-CONCENTRATIONS_SHOWN:]
        return found

    def _receipt(
        self, name: str, delivery: Delivery, joined: Joined, found: list[Concentration]
    ) -> ImportReceipt:
        first_ms = self._log.query(lambda rows: rows.select(pl.col("time_ms").min())).item()
        unknown = [
            key
            for key, claim in joined.unmatched.items()
            if first_ms is None or claim.dated_ms + DAY > first_ms
        ]
        return ImportReceipt(
            import_id=name,
            matched=joined.charged.height,
            reversed=int(joined.entries["reversed"].sum()),
            repeated=delivery.rows - joined.rows.height - len(joined.unmatched),
            before_log=len(joined.unmatched) - len(unknown),
            not_found=len(unknown),
            not_found_ids=unknown[:IDS_SHOWN],
            log_starts_ms=first_ms,
            concentrations=[each.shown for each in found],
        )

    def _mature(self, now_ms: int) -> Iterator[Message]:
        state, settings = self._state, self._settings.chargebacks
        if not settings.complete_since or state.time_ms is None:
            return
        sources = Sources(self._log, state.ledger, state.kinds, state.benefit, self._settings)
        state.maturity.begin(settings, self._oldest_ms)
        state.maturity.count(state.time_ms, sources)
        state.maturity.judge(state.ledger, settings, now_ms)
        if self._may_mature(now_ms):
            for period in state.maturity.settled(now_ms)[:PERIODS_A_STEP]:
                yield from state.maturity.mature(period, sources)

    def _report(self, now_ms: int) -> ChargebackReport:
        state, settings, maturity = self._state, self._settings.chargebacks, self._state.maturity
        entries = state.ledger.entries
        state.concentrations = [c for c in state.concentrations if now_ms - c.found_at_ms < WEEK]
        matured = entries[maturity.matured_among(entries["time_ms"])]
        longest_ms = settings.delay.longest_ms if settings.delay else math.inf
        late = (matured["dated_ms"] - matured["time_ms"] > longest_ms + DAY) & ~matured["reversed"]
        gaps = [Span(*map(maturity.time_of, each)) for each in maturity.trust.gaps]
        return ChargebackReport(
            reported_at_ms=now_ms,
            joined=int((~entries["reversed"]).sum()),
            waiting=len(state.inbox.waiting),
            given_up=state.inbox.given_up,
            latest_ms=int(entries["dated_ms"].max()) if len(entries) else None,
            declared_complete=settings.complete_since is not None,
            late_share=float(late.sum() / max(len(late), FEWEST_DELAYS)),
            shortfall=maturity.shortfall,
            gaps=gaps,
            matured=state.windows.latest_matured,
            concentrations=list(state.concentrations),
            receipts=list(state.receipts),
        )


def _labels(joined: Joined, kinds: Mapping[str, Kind], now_ms: int) -> Iterator[Label]:
    """They were picked by their outcome, so they are leads and outcomes, and never evidence."""
    transactions, reversals = transactions_of(joined.rows, kinds), joined.entries["reversed"]
    for key, transaction, back in zip(joined.rows["id"], transactions, reversals, strict=True):
        yield Label(key, "genuine" if back else "fraud", CHARGEBACKS, now_ms, transaction, False)
