"""Works out the one list of concerns that `status`, the console and the alerts all show. No I/O."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from regraft.concerns import KINDS, Concern
from regraft.durations import DAY, HOUR, MINUTE, SECOND, format_age, utc
from regraft.messages import ChargebackReport, DriftReport, Heartbeat, ModelVersion

GONE_AFTER_MS = 20 * SECOND
"""Four heartbeats."""
MONITOR_SILENT_AFTER_MS = 5 * MINUTE
LEAST_COVERAGE = 0.2
MOST_LATE = 0.1
"""The share of chargebacks that may come after their transactions have counted as genuine."""
SWITCH_WITHIN_MS = 10 * SECOND
"""The time that scorers are given to take up a new version."""


@dataclass(frozen=True)
class Situation:
    """What a deployment's topics held at one moment."""

    at_ms: int
    heartbeats: Sequence[Heartbeat] = ()
    """The latest of each process, oldest first."""
    missing_topics: Sequence[str] = ()
    live: ModelVersion | None = None
    waiting: Sequence[ModelVersion] = ()
    drift: DriftReport | None = None
    commands: int = 0
    """Those that the updater has yet to carry out."""
    has_dead_letters: bool = False
    chargebacks: ChargebackReport | None = None

    def running(self, part: str) -> list[Heartbeat]:
        return [
            each
            for each in self.heartbeats
            if each.part == part and each.running and self.at_ms - each.sent_at_ms < GONE_AFTER_MS
        ]

    @property
    def scorer_versions(self) -> list[int]:
        return sorted({each.model_version for each in self.running("scorer") if each.model_version})

    def concerns(self) -> list[Concern]:
        """None only on the word of every part, a recent report and a recent label."""
        return by_urgency(
            [
                *of_missing_topics(self.missing_topics),
                *of_incidents(self.heartbeats, self.at_ms),
                *self._of_scorers(),
                *self._of_other_parts(),
                *self._of_waiting_work(),
                *self._of_reports(),
                *(_of_chargebacks(self.chargebacks, self.at_ms) if self.chargebacks else ()),
            ]
        )

    def _of_scorers(self) -> Iterator[Concern]:
        scorers, live = self.running("scorer"), self.live
        reasons = [each.unready_because for each in scorers if each.unready_because]
        if len(reasons) < len(scorers):
            for reason in reasons:
                yield Concern("PartStopped", f"A scorer is not ready: {reason}.", "scorer")
        elif live is None:
            advice = "" if self.commands else ": `regraft model publish` one"
            yield Concern("ScoringStopped", f"No model is live, so nothing is decided{advice}.")
        elif reasons:
            yield Concern("ScoringStopped", f"No scorer is ready: {reasons[-1]}.")
        else:
            yield Concern("ScoringStopped", self._absence("scorer"))
        others = [n for n in self.scorer_versions if live is None or n != live.version]
        if others and (live is None or self.at_ms - live.created_at_ms > SWITCH_WITHIN_MS):
            truth = f"version {live.version} is live" if live else "no version is live"
            detail = f"A scorer decides with version {others[0]}, but {truth}."
            yield Concern("ScorersOnAnotherModel", detail)

    def _of_other_parts(self) -> Iterator[Concern]:
        for part in ("monitor", "updater", "console", "recorder"):
            if not (running := self.running(part)):
                yield Concern("PartStopped", self._absence(part), part)
            elif all(each.unready_because for each in running):
                detail = f"The {part} is not ready: {running[-1].unready_because}."
                yield Concern("PartStopped", detail, part)

    def _absence(self, part: str) -> str:
        last = next((each for each in reversed(self.heartbeats) if each.part == part), None)
        if last and not last.running and last.unready_because:
            return f"No {part} is running. The last one stopped: {last.unready_because}."
        return f"No {part} is running: `regraft run {part}`."

    def _of_waiting_work(self) -> Iterator[Concern]:
        if self.commands:
            detail = "A command, such as `model publish`, waits for the updater: is that running?"
            yield Concern("CommandWaits", detail)
        if self.has_dead_letters:
            detail = "Dead letters wait to be replayed or dismissed: `regraft dead-letters list`."
            yield Concern("DeadLetters", detail)
        if self.waiting:
            commands = ", ".join(f"`regraft model approve {each.version}`" for each in self.waiting)
            yield Concern("RepairAwaitsApproval", f"A repair waits: {commands}.")

    def _of_reports(self) -> Iterator[Concern]:
        if (drift := self.drift) is None:
            if self.live:
                yield Concern("MonitorSilent", "The monitor has not reported yet.")
            return
        if self.at_ms - drift.reported_at_ms > MONITOR_SILENT_AFTER_MS:
            detail = (
                f"The monitor has been silent for {format_age(drift.reported_at_ms, self.at_ms)}."
            )
            yield Concern("MonitorSilent", detail)
        yield from _of_labels(drift, self.at_ms)
        yield from _of_traffic(drift, self.at_ms)


def by_urgency(concerns: Iterable[Concern]) -> list[Concern]:
    """Of several with one name and subject, the last stands."""
    distinct = {(each.name, each.subject): each for each in concerns}
    return sorted(distinct.values(), key=lambda each: list(KINDS).index(each.name))


def of_missing_topics(topics: Sequence[str]) -> Iterator[Concern]:
    for topic in topics:
        detail = f"There is no topic {topic}, or no right to see it: `regraft doctor`."
        yield Concern("TopicMissing", detail, topic)


def of_incidents(heartbeats: Iterable[Heartbeat], now_ms: int) -> Iterator[Concern]:
    for heartbeat in heartbeats:
        for each in heartbeat.incidents:
            # During an upgrade, a newer part may report a kind that this one does not know.
            if each.until_ms > now_ms and each.concern in KINDS:
                yield Concern(each.concern, each.detail, each.subject)


def _of_labels(drift: DriftReport, now_ms: int) -> Iterator[Concern]:
    if drift.loss_alarm:
        yield Concern("FraudIsPassing", "Labels show fraud that the live model lets through.")
    elif drift.drift_suspected:
        detail = "Some labels disagree with the model, and more are being asked for there."
        yield Concern("DriftSuspected", detail)
    blind = "so missed fraud is the model's own guess, and a new attack would go unseen."
    if drift.last_label_at_ms is None:
        yield Concern("NoLabelsYet", f"No label has come yet, {blind}")
    elif now_ms - drift.last_label_at_ms >= DAY:
        yield Concern("NoLabels", f"No label has come in the last day, {blind}")
    elif drift.label_coverage < LEAST_COVERAGE:
        share = f"Only {drift.label_coverage:.0%} of recent audits were answered fraud or genuine"
        yield Concern("FewLabels", f"{share}, {blind}")
    if drift.doubted_operators:
        detail = (
            f"The answers of {', '.join(drift.doubted_operators[:10])} disagree with other "
            "operators' or with chargebacks. Repairs that lower protection wait for approval."
        )
        yield Concern("OperatorDisagrees", detail)
    if drift.overflowed_at_ms is not None and now_ms - drift.overflowed_at_ms < DAY:
        detail = (
            "Over a million label requests were open, and answers to the oldest will not count."
        )
        yield Concern("RequestsGoUnanswered", detail, "monitor")


def _of_traffic(drift: DriftReport, now_ms: int) -> Iterator[Concern]:
    if share := drift.flagged_share:
        yield Concern(
            "FlagsJumped" if share.recent > share.usual else "FlagsFell",
            f"{share.recent:.2%} of the latest transactions were flagged, where {share.usual:.2%} "
            "is usual: `regraft doctor` checks their units and spellings.",
        )
    for each in drift.shifted_features:
        if each.vanished:
            yield feature_vanished(each.feature)
    if drift.mistimed_at_ms is not None and now_ms - drift.mistimed_at_ms < HOUR:
        detail = (
            "Some transactions in the last hour were dated in the future, or a month from the "
            "others. Check the unit of their time field."
        )
        yield Concern("WrongTimes", detail)


def _of_chargebacks(report: ChargebackReport, now_ms: int) -> Iterator[Concern]:
    if found := [each for each in report.concentrations if now_ms - each.found_at_ms < DAY]:
        most = max(found, key=lambda each: each.chargebacks)
        place = f"at one {most.entity}" if most.entity else "in one region"
        yield Concern(
            "ChargebacksConcentrated",
            f"{most.chargebacks:,} of {most.searched:,} chargebacks are {place}, and labels are "
            "being asked for there: `regraft status` says where.",
        )
    if short := report.shortfall:
        yield Concern(
            "ChargebacksStopped",
            f"{short.chargebacks:,} chargebacks are dated since {utc(short.since_ms)}, where about "
            f"{short.expected:,.0f} would be usual. Nothing matures until the rest come.",
        )
    if report.late_share > MOST_LATE:
        yield Concern(
            "ChargebacksLate",
            f"{report.late_share:.0%} of chargebacks came after chargebacks.delay, so refits took "
            "those frauds for genuine. Lengthen it.",
        )


def feature_vanished(feature: str) -> Concern:
    detail = f"The feature {feature} is missing from most transactions: `regraft doctor`."
    return Concern("FeatureVanished", detail, feature)
