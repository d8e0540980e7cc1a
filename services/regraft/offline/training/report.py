"""What training found, as data and in words."""

from dataclasses import asdict, dataclass, field, replace
from typing import Self

from regraft.durations import DAY
from regraft.learning.measures import Figures
from regraft.learning.suspects import Suspect
from regraft.model.describe import describe_base, describe_money, describe_profiles, percent
from regraft.model.flag_share import WRONG_UNIT, excess_of_flags
from regraft.model.model import Model
from regraft.offline.ids import repeats_note
from regraft.offline.tables import Dataset
from regraft.offline.tables.names import listed

WORST_CALIBRATION = 1.5


@dataclass(frozen=True)
class ScanReport:
    trees: int
    batches: int
    share_read: float
    """Of the rows: those that were fitted or validated on."""


@dataclass(frozen=True, kw_only=True)
class TrainingReport:
    rows: int
    """The labelled rows that were learnt from."""
    frauds: int
    unlabelled: int
    """Rows with no label, or no weight."""
    weight: str | None
    """The column of weights."""
    holdout: str
    """Which rows the figures are from."""
    figures: Figures | None
    """None where there were too few rows to hold any out."""
    reviews_a_day: float | None = None
    candidates: dict[str, float] = field(default_factory=dict)
    """What each base that `auto` tried saved on the holdout."""
    scan: ScanReport | None = None
    suspects: tuple[Suspect, ...] = ()
    skipped: tuple[str, ...] = ()
    """Columns of dates, lists or bytes, which cannot be features."""
    repeated_ids: int = 0
    """Rows that have the id of an earlier one. A one-scan base counts among those it read."""
    currency: str | None = None
    warnings: tuple[str, ...] = ()
    """Reasons not to use the model as it is."""


def days_covered(dataset: Dataset) -> float:
    """By the rows that have weight. Zero without times."""
    if dataset.times_ms is None:
        return 0.0
    times = dataset.times_ms[dataset.weights > 0]
    return float(times[-1] - times[0]) / DAY if len(times) else 0.0


def reviews_a_day(figures: Figures | None, transactions: float, days: float) -> float | None:
    """At the holdout's share of flags, and the whole table's rate of traffic."""
    return (
        figures.flagged / figures.transactions * transactions / days if figures and days else None
    )


def _warnings(model: Model) -> tuple[str, ...]:
    if not (excess := excess_of_flags(model)):
        return ()
    cause = f" {WRONG_UNIT}" if model.amount else ""
    return (f"Warning: the model {excess}, so `model publish` would refuse it.{cause}",)


@dataclass(frozen=True)
class Trained:
    model: Model
    report: TrainingReport

    @classmethod
    def of(cls, model: Model, report: TrainingReport) -> Self:
        """The model keeps the holdout's figures."""
        found = asdict(report.figures) if report.figures else {}
        found["reviews_a_day"] = report.reviews_a_day
        numbers = {name: value for name, value in found.items() if isinstance(value, float)}
        report = replace(report, currency=model.money.currency, warnings=_warnings(model))
        return cls(replace(model, validation=numbers), report)

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        model, report = self.model, self.report
        weighted = f" They are weighted by {report.weight!r}." if report.weight else ""
        lack = "label or no weight" if report.weight else "label"
        unused = f" Left out {report.unlabelled:,} with no {lack}." if report.unlabelled else ""
        lines = [
            f"Learnt from {report.rows:,} rows, {report.frauds:,} of them fraud.{weighted}{unused}",
            f"Features ({len(model.inputs):,}): {listed(model.input_kinds) or 'none'}.",
            *describe_profiles(model),
            f"Leaves: {len(model.tree.leaves):,}. Base: {describe_base(model)}.",
            *describe_money(model),
        ]
        if report.candidates:
            spelt = model.money.spelt
            tried = (f"{spelt(x, 0)} with base {name}" for name, x in report.candidates.items())
            lines.append(f"Saved on the holdout: {', '.join(tried)}.")
        if scan := report.scan:
            lines.append(
                f"Fitted {scan.trees} of {scan.batches} batches, "
                f"and read {percent(scan.share_read)} of the data."
            )
        if report.figures is None:
            lines += ["", "There are too few rows to hold any out, so nothing was measured."]
        else:
            lines += ["", *self._figure_lines(report.figures)]
        notes = self._notes()
        return [*lines, "", *notes] if notes else lines

    def _figure_lines(self, figures: Figures) -> list[str]:
        report, saved = self.report, self.model.money.spelt(figures.saved)
        rows = {
            "Money saved" if self.model.amount else "Errors saved": f"{saved}, over passing all",
            "Precision": "no flags" if figures.precision is None else percent(figures.precision),
            "Recall": "no fraud" if figures.recall is None else percent(figures.recall),
            "Reviews a day": f"unknown without --time; {figures.flagged:,.0f} flags in all"
            if report.reviews_a_day is None
            else f"{report.reviews_a_day:,.1f}",
            "Calibration": f"{figures.expected_frauds:,.1f} frauds expected, "
            f"{figures.frauds:,.0f} found",
        }
        return [
            f"On {report.holdout} ({figures.transactions:,.0f} transactions):",
            *(f"  {name:15}{value}" for name, value in rows.items()),
            "",
            f"  {'Probability':15}{'Transactions':>13}{'Expected':>11}{'Found':>9}",
            *(
                f"  {f'{percent(band.low)} to {percent(band.high)}':15}{band.transactions:13,.0f}"
                f"{band.expected_frauds:11,.1f}{band.frauds:9,.0f}"
                for band in figures.calibration
            ),
        ]

    def _notes(self) -> list[str]:
        notes = [f"Column {suspect}" for suspect in self.report.suspects]
        notes += repeats_note(self.report.repeated_ids)
        if skipped := self.report.skipped:
            notes.append(f"Left out, as dates, lists or bytes: {', '.join(skipped)}.")
        if figures := self.report.figures:
            low, high = sorted((figures.frauds, figures.expected_frauds))
            if high > WORST_CALIBRATION * low + 3 * high**0.5:
                notes.append(
                    "The probabilities are far from the holdout's rate of fraud. Either fraud "
                    "changed over time, or the model was fitted with its classes rebalanced."
                )
        return [*notes, *self.report.warnings]
