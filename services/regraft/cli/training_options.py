"""The options of every command that makes a model."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from regraft.cli.money_options import MoneyArguments
from regraft.learning.one_scan import ScanRule, Stopping
from regraft.model.benefit import BenefitMatrix, Payoff
from regraft.offline.tables import Roles
from regraft.offline.training.options import BaseChoice, OutcomeTiming, TrainOptions

COLUMNS = Group("Columns", sort_key=1)
TRAINING = Group("Training", sort_key=2)
PROFILES = Group("With --card or --entity", sort_key=3)
ONE_SCAN = Group("With --base one-scan", sort_key=4)
Column = Annotated[str | None, Parameter(group=COLUMNS)]
Columns = Annotated[tuple[str, ...], Parameter(group=COLUMNS, negative="", show_default=False)]
Outcome = Literal["flagged-fraud", "flagged-genuine", "passed-fraud", "passed-genuine"]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ColumnArguments:
    label: Annotated[str, Parameter(group=COLUMNS)]
    """The column that says whether a transaction was fraud. Empty means unknown."""
    amount: Column = None
    """The money at risk. Without it, every error costs the same."""
    time: Columns = ()
    """When it happened. Twice: a date, then a time of day. Without it, the file's order."""
    time_unit: Column = None
    """What the numbers in --time count: seconds, minutes, hours, days, weeks, ms, us or ns."""
    id: Column = None
    """The transaction's id."""
    weight: Column = None
    """How many transactions a row stands for. By default `sample_weight`, if there is one."""
    positive: Column = None
    """The label that means fraud, if not 1, true or yes."""
    ignore: Columns = ()
    """A column to leave out. Repeat it for more."""
    keep: Columns = ()
    """A column to learn from although it looks personal, or like an id. Never card numbers."""
    category: Columns = ()
    """A column of numbers that are codes, not quantities. Repeat it for more."""

    @property
    def roles(self) -> Roles:
        names = [field.name for field in fields(Roles) if hasattr(self, field.name)]
        return Roles.of(**{name: getattr(self, name) for name in names})


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ModelArguments(ColumnArguments, MoneyArguments):
    review_cost: Annotated[float | None, Parameter(group=TRAINING)] = None
    """What one flag costs, in whole units of the model's currency. Needed with --amount."""
    benefit: Annotated[
        tuple[tuple[Outcome, float, float], ...],
        Parameter(group=TRAINING, negative="", show_default=False),
    ] = ()
    """An outcome's worth, as a sum and a share of the amount: `passed-fraud -25 -1`."""
    seed: Annotated[int, Parameter(group=TRAINING)] = 0
    """The same seed gives the same result."""

    @property
    def options(self) -> TrainOptions:
        matrix = None
        if self.benefit:
            cells = {name.replace("-", "_"): Payoff(*worth) for name, *worth in self.benefit}
            with_money = self.amount or self.review_cost is not None
            usual = BenefitMatrix.with_review_cost(self.review_cost or 0)
            matrix = replace(usual if with_money else BenefitMatrix(), **cells)
        return TrainOptions(self.review_cost, matrix, seed=self.seed, money=self.money)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ProfiledArguments(ModelArguments):
    card: Column = None
    """The column that names the card. Regraft keeps a profile of each, under a keyed hash."""
    entity: Columns = ()
    """Another column to keep profiles of, such as the merchant or device. Repeat it for more."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class TimingArguments:
    label_delay: Annotated[str, Parameter(group=PROFILES)] = "1h"
    """How long a review takes. No profile learns its outcome sooner."""
    chargeback_delay: Annotated[str, Parameter(group=PROFILES)] = "30d..60d"
    """How long a missed fraud takes to come back, or `never`."""

    def applied(self, options: TrainOptions) -> TrainOptions:
        return replace(options, timing=OutcomeTiming.parse(self.label_delay, self.chargeback_delay))


USUAL_TIMING = TimingArguments()


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class TrainingArguments(ProfiledArguments):
    base_field: Column = None
    """A score from upstream, to use as the base."""
    base: Annotated[BaseChoice, Parameter(group=TRAINING)] = "auto"
    """What gives the starting probability. `auto` picks by money on a holdout."""
    stopping: Annotated[Stopping, Parameter(group=ONE_SCAN)] = ScanRule.stopping
    """Stop when little money is in doubt, when every row is settled, or never."""
    confidence: Annotated[float, Parameter(group=ONE_SCAN)] = ScanRule.confidence
    """How sure to be that more trees would not change a decision."""
    batches: Annotated[int | None, Parameter(group=ONE_SCAN)] = None
    """How many batches to cut the file into. By default its size decides."""
    holdout: Annotated[Path | None, Parameter(group=ONE_SCAN)] = None
    """A labelled file to validate on, in place of some of the batches."""

    @property
    def options(self) -> TrainOptions:
        own = ("base", "stopping", "confidence", "batches", "holdout")
        return replace(super().options, **{name: getattr(self, name) for name in own})
