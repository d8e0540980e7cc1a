"""Asking for labels, and answering."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from regraft.messages.limits import (
    Amount,
    AsLongAs,
    Bound,
    Chance,
    Id,
    Measurement,
    NotEmpty,
    NotNegative,
    Region,
    Serial,
    Share,
    WallTime,
)

Reason = Literal["flagged", "audit", "follow_up"]
Verdict = Literal["fraud", "genuine", "unknown", "withdrawn"]
CHARGEBACKS = "the chargeback feed"
"""The author of the labels that joined chargebacks become."""


@dataclass(frozen=True)
class Transaction:
    """The model's features of one transaction. A missing value is NaN, or left out."""

    time_ms: int
    """Its event time."""
    numbers: dict[str, Measurement]
    """The features that are numbers, by name."""
    categories: dict[str, str]
    """The features that are categories, by name."""
    entities: dict[str, int] = field(default_factory=dict)
    """The keyed hash of its card, merchant and so on, by name. Their profiles learn its label."""
    amount: Amount = 0.0
    """The money at risk, for those profiles."""


@dataclass(frozen=True)
class LabelRequest:
    """Asks whether a transaction was fraud."""

    transaction_id: str
    """The transaction's id."""
    transaction: Transaction
    """Its features."""
    shown: dict[str, str]
    """The further fields that the settings list for display."""
    card: str | None
    """A keyed hash of its card, if the settings name a card field."""
    reason: Reason
    """Why it is asked about. Only `flagged` is outside the label budget."""
    chance: Chance
    """The probability with which it was drawn."""
    priority: Share
    """From 0 to 1. Answer the lowest first: what is answered then stays a random sample."""
    amount: Amount
    """The money at risk, or 0 if the model has no amount."""
    probability: Share
    """The model's probability of fraud."""
    tree_probability: Share
    """That probability before any grafted rule."""
    flagged: bool
    """Whether it was flagged."""
    leaf: Id
    """The id of its leaf in the tree."""
    model_version: Serial
    """The version that decided it."""
    requested_at_ms: WallTime
    """When it was asked about."""
    lead: Id | None = None
    """For a follow-up, the id of the plan's lead that drew it."""


@dataclass(frozen=True)
class Label:
    """The outcome of a transaction. The latest label for a transaction is the one that counts."""

    transaction_id: str
    """The transaction's id."""
    verdict: Verdict
    """`unknown` is "can't tell". `withdrawn` takes back an answer and reopens the request."""
    labelled_by: str
    """Who gave it."""
    labelled_at_ms: WallTime
    """When it was given."""
    transaction: Transaction | None = None
    """The features, so that the label outlives its request. Needed if there was no request."""
    requested: bool = True
    """False for an outcome that nobody asked for, such as a chargeback: a lead, not evidence."""


@dataclass(frozen=True)
class Lead:
    """A place to spend labels. A transaction's score there, from 0 to 1, sets its chance."""

    id: Id
    """The id of the case that it follows up, or a negative number for other purposes."""
    labels: NotNegative
    """The most labels that all scorers together may buy for it under this plan."""
    chances: Annotated[list[Share], NotEmpty()]
    """The chance of a request at evenly spaced scores from 0 to 1, joined by straight lines."""
    regions: list[Region]
    """The score is the share of these that hold."""
    leaves: list[Id]
    """The score is 1 in these leaves."""
    candidate: Serial | None = None
    """Always null."""


@dataclass(frozen=True)
class SamplingPlan:
    """Tells scorers how to spend the label budget. The latest plan is the one in force."""

    expires_at_ms: WallTime
    """After this, scorers go back to a plain audit."""
    audit_share: Share
    """The share of the budget that goes to the random audit."""
    watched: list[Region]
    """Regions whose traffic has grown, which the audit favours."""
    watched_leaves: list[Id]
    """Leaves whose traffic has grown, likewise."""
    leads: list[Lead]
    """Where the saved budget goes."""
    usual_low: list[Bound] = field(default_factory=list)
    """For each of the model's features, the value below which it is unusual in recent traffic."""
    usual_high: Annotated[list[Bound], AsLongAs("usual_low")] = field(default_factory=list)
    """Likewise above. The audit favours transactions with many unusual values."""
