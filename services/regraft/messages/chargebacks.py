"""Chargebacks coming in, and what Regraft makes of them."""

from dataclasses import dataclass, field, replace
from typing import Annotated

from regraft.messages.labels import Transaction
from regraft.messages.limits import AsLongAs, AtMost, Chance, Count, Region, Share, WallTime
from regraft.messages.reports import Estimate


@dataclass(frozen=True)
class Chargeback:
    """A transaction has come back as fraud. Sending it again changes nothing."""

    transaction_id: str
    """The transaction's id."""
    dated_ms: WallTime | None = None
    """The date of the chargeback, not of the transaction. By default, when it is read."""
    reversed: bool = False
    """True if it has been reversed. A reversal stands, whichever of the two is read first."""
    import_id: str | None = None
    """The same for all rows of one file or request, which are then searched as a whole."""
    import_size: Count = 0
    """How many have that `import_id`."""


@dataclass(frozen=True)
class Concentration:
    """A place with far more of some chargebacks than its traffic and the model account for."""

    entity: str | None
    """The kind of entity, such as `merchant`, if the place is the example's own of that kind."""
    rule: Region
    """The region. For an entity, that of the profiles which now show as much fraud as its own."""
    chargebacks: Annotated[Count, AtMost("searched")]
    """How many were there."""
    searched: Count
    """How many were searched together."""
    traffic_share: Share
    """The share of the transactions that passed on the same days that were there."""
    example_id: str
    """The id of the latest transaction among them."""
    example: Transaction | None
    """Its features. They are left out wherever a concentration is shown."""
    found_at_ms: WallTime
    """When it was found."""

    @property
    def shown(self) -> "Concentration":
        return replace(self, example=None)


@dataclass(frozen=True)
class ImportReceipt:
    """What became of one import. Each of its rows is in just one of the counts."""

    import_id: str
    """The import's id."""
    matched: Count
    """New chargebacks whose decision is in the log."""
    reversed: Count
    """New reversals whose decision is in the log."""
    repeated: Count
    """Rows that said nothing new."""
    before_log: Count
    """Rows that are dated before the log's first transaction."""
    not_found: Count
    """Other rows whose id is not in the log. They are joined if it is logged within a week."""
    not_found_ids: list[str]
    """The first few of those."""
    log_starts_ms: int | None
    """The event time of the log's first transaction. Null if it has none."""
    concentrations: list[Concentration]
    """What the search of its chargebacks found."""


@dataclass(frozen=True)
class Span:
    """A span of event time."""

    start_ms: Annotated[int, AtMost("end_ms")]
    """Its start."""
    end_ms: int
    """Its end, which is not part of it."""


@dataclass(frozen=True)
class Shortfall:
    """Far fewer chargebacks than usual, from some date until now."""

    since_ms: int
    """When it began."""
    chargebacks: Count
    """How many are dated since."""
    expected: float
    """How many would be usual."""


@dataclass(frozen=True)
class WindowChargebacks:
    """The chargebacks of one window's transactions. It is written again whenever it changes."""

    start_ms: Annotated[int, AtMost("end_ms")]
    """The window's start."""
    end_ms: int
    """Its end, which is not part of it."""
    transactions: Count
    """How many of its decisions the log held when it was last counted, or 0 if it never was."""
    chargebacks: Count
    """How many that passed have come back, less those reversed."""
    charged_back: float
    """What those lost."""
    returned: Share = 0.0
    """The share of its chargebacks that should have come by now, by those of older windows."""
    projected: Estimate | None = None
    """Its missed fraud, by chargebacks alone. Null while they cannot tell."""
    matured_loss: float | None = None
    """Its whole loss, as a fact. Null until a complete feed has had time to bring all of it."""


@dataclass(frozen=True)
class ChargebackReport:
    """The present state of the feed. Each report replaces the one before."""

    reported_at_ms: WallTime
    """When it was written."""
    joined: Count
    """The chargebacks of decisions that are still in the log, less those reversed."""
    waiting: Count
    """Those whose decision has not been found yet."""
    given_up: Count
    """Those whose decision was never found, in all."""
    latest_ms: int | None
    """The date of the latest that was joined."""
    declared_complete: bool
    """Whether the settings say that the feed is complete, so that transactions can mature."""
    late_share: Share = 0.0
    """The share of matured transactions' chargebacks that took longer than the settings say."""
    shortfall: Shortfall | None = None
    """Set while the feed has stopped or thinned."""
    gaps: list[Span] = field(default_factory=list)
    """Earlier shortfalls. What could have come back in one does not mature until it is filled."""
    matured: WindowChargebacks | None = None
    """The latest window whose loss is a fact."""
    concentrations: list[Concentration] = field(default_factory=list)
    """Those found in the last week, oldest first."""
    receipts: list[ImportReceipt] = field(default_factory=list)
    """Those of the latest imports."""


@dataclass(frozen=True)
class MaturedRows:
    """Part of a weighted sample of the transactions that have had time to be charged back."""

    period: Span
    """The period that has matured."""
    times_ms: list[int]
    """Each row's event time."""
    frauds: Annotated[list[bool], AsLongAs("times_ms")]
    """Whether it was fraud."""
    chances: Annotated[list[Chance], AsLongAs("times_ms")]
    """The probability with which it was drawn."""
    probabilities: Annotated[list[Share], AsLongAs("times_ms")]
    """The probability of fraud that it was given."""
    features: list[str]
    """The names of the features."""
    values: bytes
    """Each row's features in turn, as little-endian doubles, with a category as a 48-bit hash."""
    categories: list[str]
    """The categories among them."""
