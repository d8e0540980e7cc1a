"""`regraft status`."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from regraft.chargebacks.wording import of_concentration, of_feed
from regraft.cli.config_option import Config
from regraft.cli.printing import Json, print_json, printable
from regraft.console.masking import Mask
from regraft.durations import format_age, utc
from regraft.messages import ChargebackReport, DriftReport, WindowReport
from regraft.operations.status import Status, Version, read_status
from regraft.settings import load_settings
from regraft.streaming.cluster import Cluster

Lines = Iterator[tuple[str, str]]


def status(*, json: Json = False, config: Config = None) -> None:
    """Report on a running system: its parts, model, loss and suspicions."""
    settings = load_settings(config)
    found = _masked(read_status(Cluster(settings)), Mask(settings))
    if json:
        findings = [asdict(c) | {"severity": c.severity, "title": c.title} for c in found.findings]
        sentences = [each.detail for each in found.findings]
        print_json(asdict(found) | {"findings": findings, "concerns": sentences})
        return
    for title, text in _lines(found):
        print(f"{title:13} {printable(text)}")


def _masked(found: Status, mask: Mask) -> Status:
    def version(each: Version) -> Version:
        return replace(each, summary=mask.text(each.summary))

    if drift := found.drift:
        cases = [replace(case, rule=mask.rule_as_data(case.rule)) for case in drift.cases]
        drift = replace(drift, cases=cases)
    if report := found.chargebacks:
        concentrations = list(map(mask.concentration, report.concentrations))
        receipts = list(map(mask.receipt, report.receipts))
        report = replace(report, concentrations=concentrations, receipts=receipts)
        found = replace(found, chargebacks=report)
    live = version(found.live) if found.live else None
    return replace(found, live=live, waiting=list(map(version, found.waiting)), drift=drift)


def _lines(found: Status) -> Lines:
    if live := found.live:
        made = f"by {live.author}, {format_age(live.created_at_ms, found.taken_at_ms)} ago"
        yield "Model", f"version {live.version}, {made}: {live.summary}"
    for each in found.waiting:
        yield "Waiting", f"version {each.version}: {each.summary}"
    versions = " and ".join(map(str, found.scorer_versions))
    yield "Scorers", f"{found.scorers} running{versions and f', deciding with version {versions}'}"
    lags = (f"{part} {'unknown' if lag is None else f'{lag:,}'}" for part, lag in found.lag.items())
    yield "Lag", ", ".join(lags)
    yield "Dead letters", f"{found.dead_letters:,}"
    if found.window:
        yield from _window(found.window, found.currency)
    if found.drift:
        yield from _drift(found, found.drift)
    if found.chargebacks:
        yield from _chargebacks(found.chargebacks, found.currency)
    for concern in found.findings:
        yield "Attention", concern.detail


def _window(window: WindowReport, currency: str | None) -> Lines:
    span = (
        f"{utc(window.start_ms)} to {utc(window.end_ms)}{'' if window.closed else ', still open'}"
    )
    yield "Window", f"{span}: {window.transactions:,} transactions, {window.flagged:,} flagged"
    yield "Loss", _loss(window, currency)


def _loss(window: WindowReport, currency: str | None) -> str:
    loss, unit = window.loss, f" {currency}" if currency else ""
    return (
        f"{loss.value:,.0f}{unit} (95%: {loss.low:,.0f} to {loss.high:,.0f}) with "
        f"{_counted(window.labels, 'label')} and {_counted(window.reviews, 'review')}; "
        f"{window.expected_loss:,.0f}{unit} label-free"
    )


def _chargebacks(report: ChargebackReport, currency: str | None) -> Lines:
    if report.joined or report.waiting or report.given_up or report.declared_complete:
        yield "Chargebacks", of_feed(report)
    if window := report.matured:
        loss = f"{window.matured_loss:,.0f}{f' {currency}' if currency else ''}"
        span, count = f"{utc(window.start_ms)} to {utc(window.end_ms)}", window.chargebacks
        yield "Matured loss", f"{loss} from {span}, with {_counted(count, 'chargeback')}"
    for gap in report.gaps:
        yield "Feed gap", f"far too few are dated from {utc(gap.start_ms)} to {utc(gap.end_ms)}"
    for each in report.concentrations:
        yield "Concentration", of_concentration(each)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _drift(found: Status, drift: DriftReport) -> Lines:
    for title, trailing in (("Last day", drift.day), ("Last week", drift.week)):
        if trailing:
            loss = _loss(trailing, found.currency)
            yield title, f"since {utc(trailing.start_ms)}, a loss of {loss}"
    now_ms = found.taken_at_ms
    label = (
        f"came {format_age(at, now_ms)} ago" if (at := drift.last_label_at_ms) else "is yet to come"
    )
    reported = format_age(drift.reported_at_ms, now_ms)
    yield "Monitor", f"reported {reported} ago; the latest label {label}"
    for case in drift.cases:
        yield "Case", f"{case.rule}: {case.belief:.0%} likely, {case.frauds} of {case.labels} fraud"
    if drift.suspicious_leaves:
        yield "Suspicious", ", ".join(f"leaf {each.leaf}" for each in drift.suspicious_leaves)
    if drift.shifted_features:
        shifts = (f"{each.feature} {each.shift:.0%}" for each in drift.shifted_features)
        yield "Shifted", ", ".join(shifts)
