"""The options of training, and the benefit matrix that they amount to."""

import math
from dataclasses import astuple, dataclass, field
from typing import Literal, Self, get_args

import numpy as np

from regraft.durations import DAY, HOUR, parse_duration
from regraft.errors import RegraftError
from regraft.learning.one_scan import ScanRule, Stopping
from regraft.model.benefit import BenefitMatrix
from regraft.model.money import Money
from regraft.offline.tables import Roles, Source
from regraft.settings import Delay

BaseChoice = Literal["auto", "none", "one-scan", "boosted"]

MAX_BATCHES = 4096


@dataclass(frozen=True)
class OutcomeTiming:
    """Which outcomes production learns, and how late. Profiles in training learn them alike."""

    label_delay_ms: int = HOUR
    chargeback_delay_ms: tuple[int, int] | None = (30 * DAY, 60 * DAY)
    """The soonest and the latest that a missed fraud comes back. None if it never does."""
    audit_share: float = 0.01
    flagged_outcomes: bool = True

    @classmethod
    def parse(cls, label_delay: str = "1h", chargeback_delay: str = "30d..60d") -> Self:
        try:
            ends = None
            if chargeback_delay != "never":
                delay = Delay.parse(chargeback_delay)
                ends = delay.shortest_ms, delay.longest_ms
            return cls(parse_duration(label_delay), ends)
        except ValueError as error:
            raise RegraftError(str(error)) from error


@dataclass(frozen=True)
class TrainOptions:
    review_cost: float | None = None
    """What one flag costs. An amount needs this or `benefit`."""
    benefit: BenefitMatrix | None = None
    """The whole matrix. It takes the place of `review_cost`."""
    base: BaseChoice = "auto"
    seed: int = 0
    stopping: Stopping = ScanRule.stopping
    confidence: float = ScanRule.confidence
    """When a one-scan base stops."""
    batches: int | None = None
    """How many batches a one-scan base cuts the data into. By default the size decides."""
    holdout: Source | None = None
    """What a one-scan base is validated on, in place of some of its own batches."""
    money: Money = field(default_factory=Money)
    """How amounts are given. A Dataset's are converted already, and its model only carries this."""
    timing: OutcomeTiming = OutcomeTiming()

    @property
    def scan(self) -> ScanRule:
        return ScanRule(self.stopping, self.confidence)

    def __post_init__(self) -> None:
        for given, choices in ((self.base, BaseChoice), (self.stopping, Stopping)):
            if given not in get_args(choices):
                raise RegraftError(f"{given!r} is not one of {', '.join(get_args(choices))}.")
        if self.review_cost is not None and not 0 <= self.review_cost < math.inf:
            raise RegraftError(f"--review-cost must be zero or more, not {self.review_cost}.")
        if self.seed < 0:
            raise RegraftError(f"--seed must be zero or more, not {self.seed}.")
        if not 0.5 < self.confidence < 1:
            raise RegraftError("--confidence must be above 0.5 and below 1, such as 0.997.")
        if self.batches is not None and not 2 <= self.batches <= MAX_BATCHES:
            raise RegraftError(f"--batches must be from 2 to {MAX_BATCHES}.")
        for_scan = self.scan != ScanRule() or self.batches or self.holdout is not None
        if for_scan and self.base != "one-scan":
            raise RegraftError(
                "--stopping, --confidence, --batches and --holdout need --base one-scan."
            )


def benefit_matrix(roles: Roles, options: TrainOptions) -> BenefitMatrix:
    if options.benefit is not None:
        _check_benefit(options.benefit, roles)
        return options.benefit
    if roles.amount and options.review_cost is None:
        raise RegraftError("--amount needs --review-cost: what it costs to review one flag.")
    if options.review_cost is None:
        return BenefitMatrix()
    if not roles.amount:
        raise RegraftError("--review-cost needs --amount: the column with the money at risk.")
    return BenefitMatrix.with_review_cost(options.review_cost)


def _check_benefit(benefit: BenefitMatrix, roles: Roles) -> None:
    cells = np.array(astuple(benefit), float)
    flagged_fraud, flagged_genuine, passed_fraud, passed_genuine = cells
    if not np.isfinite(cells).all():
        raise RegraftError("Every benefit must be a finite number.")
    if cells[:, 1].any() and not roles.amount:
        raise RegraftError("A benefit that is a share of the amount needs --amount.")
    if (flagged_fraud <= passed_fraud).all() or (flagged_genuine > passed_genuine).any():
        raise RegraftError(
            "In this benefit matrix a wrong decision is worth as much as a right one, or more. "
            "Give losses as negative benefits."
        )
