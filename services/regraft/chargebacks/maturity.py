"""Lets transactions mature a period at a time, once the feed has had its chance to name them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, time
from itertools import pairwise

import numpy as np
import polars as pl

from regraft.arrays import Floats, Ints
from regraft.chargebacks import sample
from regraft.chargebacks.feed import Trust, judge, usual_counts
from regraft.chargebacks.ledger import Ledger, keys_of
from regraft.chargebacks.parameters import FEED, SAMPLE
from regraft.decision_log import DecisionLog, features_of
from regraft.durations import DAY, HOUR
from regraft.messages import MaturedRows, Shortfall, Span
from regraft.model.benefit import BenefitMatrix
from regraft.model.features import Kind
from regraft.settings import ChargebackSettings, Delay, MonitorSettings, Settings

EARLY = 0.05
"""Chargebacks are taken to begin coming at this quantile of their delays."""


@dataclass
class Period:
    transactions: int
    passed: int
    expected_frauds: float
    """Among those that passed, by the model."""
    matured: bool = False
    due_at_ms: int | None = None
    """Since when the feed has seemed to hold all its chargebacks. None once it has matured."""


@dataclass
class WindowSums:
    logged: int = 0
    """Its transactions, as they were counted at the end of each period."""
    matured: int = 0
    other_loss: float = 0.0
    """Of those that have matured, besides missed fraud. NaN if an unknown outcome bears on it."""


@dataclass(frozen=True)
class Sources:
    """All that maturing reads."""

    log: DecisionLog
    ledger: Ledger
    kinds: Mapping[str, Kind]
    benefit: BenefitMatrix
    settings: Settings


def period_ms(delay: Delay | None) -> int:
    return HOUR if delay and delay.longest_ms < 2 * DAY else DAY


@dataclass
class Maturity:
    """Periods are numbered from `start_ms`, and only those that have ended are listed."""

    length_ms: int = DAY
    start_ms: int = 0
    periods: list[Period] = field(default_factory=list)
    windows: dict[int, WindowSums] = field(default_factory=dict)
    """By start."""
    trust: Trust = field(default_factory=Trust)
    delays: tuple[int, int] = (0, 0)
    """The first and the end of the later periods in which one's chargebacks can be dated."""
    shortfall: Shortfall | None = None

    def time_of(self, period: int) -> int:
        return self.start_ms + period * self.length_ms

    def begin(self, settings: ChargebackSettings, oldest_ms: int) -> None:
        """Drops the periods that the settings, or the log's retention, now leave out."""
        assert settings.complete_since is not None
        since_ms = int(datetime.combine(settings.complete_since, time(), UTC).timestamp()) * 1000
        if (length_ms := period_ms(settings.delay)) != self.length_ms:
            done = [place for place, each in enumerate(self.periods, 1) if each.matured]
            self.start_ms = math.ceil(self.time_of(max(done, default=0)) / length_ms) * length_ms
            self.length_ms, self.periods, self.windows, self.trust = length_ms, [], {}, Trust()
        if (gone := math.ceil((max(since_ms, oldest_ms) - self.start_ms) / length_ms)) > 0:
            self.start_ms, self.periods = self.time_of(gone), self.periods[gone:]
            self.trust = self.trust.without(gone)

    def count(self, until_ms: int, sources: Sources) -> None:
        """Reads the traffic of the periods that have ended."""
        first, passed = len(self.periods), ~pl.col("flagged")
        if (end := (until_ms - self.start_ms) // self.length_ms) <= first:
            return
        sums = sources.log.query(
            lambda rows: rows.group_by(
                period=(pl.col("time_ms") - self.start_ms) // self.length_ms,
                window=_window_start(sources.settings.monitor),
            ).agg(pl.len(), passed=passed.sum(), frauds=(pl.col("probability") * passed).sum()),
            self.time_of(first),
            self.time_of(end),
        )
        self.periods += [Period(0, 0, 0.0) for _ in range(first, end)]
        for period, window, count, own, frauds in sorted(sums.rows()):
            self.windows.setdefault(window, WindowSums()).logged += count
            self.periods[period].transactions += count
            self.periods[period].passed += own
            self.periods[period].expected_frauds += frauds

    def judge(self, ledger: Ledger, settings: ChargebackSettings, now_ms: int) -> None:
        """The present period counts too, with the chargebacks that it has so far."""
        assert settings.delay is not None
        entries, count = ledger.entries, len(self.periods) + 1
        entries = entries[~entries["flagged"] & (entries["time_ms"] >= self.start_ms)]
        counts = np.bincount((entries["dated_ms"] - self.start_ms) // self.length_ms, None, count)
        shortest_ms, longest_ms = settings.delay.shortest_ms, settings.delay.longest_ms
        seen_ms = entries["dated_ms"] - entries["time_ms"] if len(entries) else [shortest_ms]
        early_ms, median_ms = np.minimum(np.quantile(seen_ms, [EARLY, 0.5]), longest_ms)
        end = math.ceil(longest_ms / self.length_ms) + 1
        self.delays = int(min(early_ms, shortest_ms) // self.length_ms), end
        # Expecting them late errs towards too few, which raises no false alarm.
        expected = usual_counts(
            counts := counts[:count],
            np.array([*(each.passed for each in self.periods), 0.0]),
            np.array([*(each.expected_frauds for each in self.periods), 0.0]),
            range(int(median_ms // self.length_ms), end),
            self.trust,
        )
        self.trust, self.shortfall = judge(counts, expected), None
        sent = max(count - math.ceil(settings.sent_every / self.length_ms), 0)
        if self.trust.short and judge(counts[:sent], expected[:sent]).short:
            since = self.trust.until
            found, usual = int(counts[since:].sum()), float(expected[since:].sum())
            self.shortfall = Shortfall(self.time_of(since), found, usual)
        for place, each in enumerate(self.periods):
            is_due = not each.matured and self.trust.covers(place + self.delays[0], place + end)
            each.due_at_ms = (each.due_at_ms or now_ms) if is_due else None

    def settled(self, now_ms: int) -> list[int]:
        """The periods that may now mature."""
        return [
            place
            for place, each in enumerate(self.periods)
            if each.due_at_ms is not None and now_ms - each.due_at_ms >= FEED.settling_ms
        ]

    def mature(self, place: int, sources: Sources) -> Iterator[MaturedRows]:
        period, span = self.periods[place], Span(self.time_of(place), self.time_of(place + 1))
        parts = math.ceil(period.transactions / SAMPLE.rows_read)
        edges = np.linspace(span.start_ms, span.end_ms, parts + 1).astype(np.int64).tolist()
        for start_ms, end_ms in pairwise(edges):
            rows = sources.log.query(
                lambda rows: rows.select("id", "time_ms", "probability", "flagged", "amount"),
                start_ms,
                end_ms,
            ).sort("time_ms", "id")
            labels = sources.ledger.outcomes(keys_of(rows["id"]), rows["flagged"].to_numpy())
            self._add_losses(rows.with_columns(label=labels), sources)
            known = rows.with_columns(label=labels).drop_nans("label")
            if known.height:
                yield from _sampled(known, span, Span(start_ms, end_ms), parts, sources)
        period.matured, period.due_at_ms = True, None

    def has_matured(self, start_ms: int, end_ms: int) -> bool:
        own = self._periods_of(start_ms, end_ms)
        listed = own.start >= 0 and own.stop <= len(self.periods)
        return listed and all(self.periods[place].matured for place in own)

    def matured_among(self, times_ms: Ints) -> Ints:
        matured = [place for place, each in enumerate(self.periods) if each.matured]
        return np.flatnonzero(np.isin((times_ms - self.start_ms) // self.length_ms, matured))

    def age_ms(self, start_ms: int, end_ms: int) -> int | None:
        """How long a whole feed has run since the end of this span. None if it has had a gap."""
        own, (first, end) = self._periods_of(start_ms, end_ms), self.delays
        whole = self.trust.covers(own.start + first, min(own.stop - 1 + end, self.trust.until))
        return self.time_of(self.trust.until) - end_ms if whole and own.start >= 0 else None

    def _periods_of(self, start_ms: int, end_ms: int) -> range:
        first, last = ((at - self.start_ms) // self.length_ms for at in (start_ms, end_ms - 1))
        return range(first, last + 1)

    def _add_losses(self, rows: pl.DataFrame, sources: Sources) -> None:
        flagged, amounts, labels = (rows[n].to_numpy() for n in ("flagged", "amount", "label"))
        stakes = sources.benefit.stake(flagged, amounts) * flagged
        losses: Floats = sources.benefit.loss_if_genuine(flagged, amounts)
        losses = losses + np.where(stakes != 0, stakes * labels, 0)
        starts = rows.select(_window_start(sources.settings.monitor)).to_series().to_numpy()
        for start in np.unique(starts).tolist():
            sums = self.windows.setdefault(start, WindowSums())
            sums.matured += int((starts == start).sum())
            sums.other_loss += float(losses[starts == start].sum())


def _sampled(
    known: pl.DataFrame, period: Span, part: Span, parts: int, sources: Sources
) -> Iterator[MaturedRows]:
    labels = known["label"].to_numpy()
    wanted = np.clip(
        SAMPLE.rows_a_fraud * labels.sum() * parts, SAMPLE.fewest_rows, SAMPLE.most_rows
    )
    seed = sources.settings.seed + abs(part.start_ms)
    places, chances = sample.draw(
        labels, np.ones(len(labels)), known["probability"].to_numpy(), int(wanted / parts) + 1, seed
    )
    drawn = known[places].select("id", "label", chance=chances)
    found = sources.log.find(drawn["id"], part.start_ms, part.end_ms).unique("id", keep="last")
    rows = drawn.join(found, on="id", maintain_order="left")
    facts = (rows[name].to_numpy() for name in ("time_ms", "label", "chance", "probability"))
    return sample.to_messages(period, features_of(rows, sources.kinds), *facts)


def _window_start(settings: MonitorSettings) -> pl.Expr:
    return pl.col("time_ms") - (pl.col("time_ms") - settings.window_origin_ms) % settings.window
