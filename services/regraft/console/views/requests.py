"""A label request as an operator may see it."""

import math
from typing import Literal

import numpy as np

from regraft.console.history import History
from regraft.console.masking import Mask
from regraft.console.views import View
from regraft.input_fields import MASK
from regraft.messages import LabelRequest, Transaction
from regraft.model.base import Upstream
from regraft.model.columns import Categories, Columns
from regraft.model.explain import explain
from regraft.model.model import Model
from regraft.profiles import words


class Influence(View):
    """How one feature moved the base's probability."""

    feature: str
    """The feature's name."""
    odds_factor: float
    """The factor on the odds of fraud, against a typical value."""
    words: str | None = None
    """For a feature from a profile or the time, its value as a phrase."""


class Score(View):
    """What the model thought of a flagged transaction."""

    probability: float
    """Its probability of fraud."""
    model_version: int
    """The version that flagged it."""
    leaf: int
    """Its leaf in the tree."""
    graft: list[str]
    """The conditions of the grafted rule that caught it, if one did."""
    path: list[str]
    """The conditions that lead to its leaf. Reasons are empty once the version is too old."""
    influences: list[Influence]
    """The features that moved the base most."""


class Request(View):
    """A label request."""

    transaction_id: str
    """The transaction's id or, if that is masked, a stand-in to answer with."""
    kind: Literal["flagged", "audit"]
    """`audit` is any request from the label budget, at random or to follow up a suspicion."""
    time_ms: int | None
    """When the transaction took place, in milliseconds since 1970. Null if that is masked."""
    requested_at_ms: int | None
    """When it was asked about. Null if the time is masked, as the two are moments apart."""
    amount: float | None
    """Null if the model has no amount, or if it is missing or masked."""
    fields: dict[str, float | str | None]
    """The fields listed for display, then the features. Null is a missing value."""
    profiles: list[str]
    """What was known of its card, merchant and so on, such as "no known fraud on this card"."""
    score: Score | None
    """Null for an audit, so that the model does not lead the answer."""


def request_view(request: LabelRequest, history: History, mask: Mask, reasons: bool) -> Request:
    deciding = history.versions.get(request.model_version)
    model = version.model if (version := deciding or history.live) else None
    flagged = request.reason == "flagged"
    fields = _fields(request, model, mask)
    if not flagged and model and isinstance(model.base, Upstream):
        score = model.features[model.base.feature].name
        fields = {name: x for name, x in fields.items() if not mask.fields.same(name, score)}
    amount = fields.get(model.amount) if model and model.amount else None
    derived = model.derived if model else ()
    return Request(
        transaction_id=request.transaction_id,
        kind="flagged" if flagged else "audit",
        time_ms=None if mask.hides_time else request.transaction.time_ms,
        requested_at_ms=None if mask.hides_time else request.requested_at_ms,
        amount=amount if isinstance(amount, float) else None,
        fields={name: x for name, x in fields.items() if name not in derived},
        profiles=_profiles({name: fields[name] for name in derived}),
        score=_score(request, model if deciding and reasons else None, mask) if flagged else None,
    )


def warm_up(model: Model) -> None:
    """Loads the compiled code for reasons, which would keep the first operator waiting."""
    explain(model, _columns(Transaction(0, {}, {}), model))


def _fields(
    request: LabelRequest, model: Model | None, mask: Mask
) -> dict[str, float | str | None]:
    fields: dict[str, float | str | None] = {k: text or None for k, text in request.shown.items()}
    fields |= dict.fromkeys(model.kinds if model else ())
    fields |= request.transaction.categories
    fields |= {k: x if math.isfinite(x) else None for k, x in request.transaction.numbers.items()}
    return {name: MASK if mask.hides(name) else value for name, value in fields.items()}


def _profiles(derived: dict[str, float | str | None]) -> list[str]:
    said = (
        words.of_value(name, math.nan if value is None else value)
        for name, value in derived.items()
        if not isinstance(value, str) and (found := words.measure_of(name)) and found[0].shown
    )
    return list(dict.fromkeys(filter(None, said)))


def _score(request: LabelRequest, model: Model | None, mask: Mask) -> Score:
    graft, path, influences = [], [], []
    if model:
        reasons = explain(model, _columns(request.transaction, model))
        graft = [c for g in model.grafts if g.id == reasons.leaf for c in mask.rule(g.rule)]
        path = [mask.text(condition) for condition in reasons.path]
        influences = [
            Influence(feature=each.feature, odds_factor=each.odds_factor, words=each.words)
            for each in mask.explanation(reasons).influences
        ]
    return Score(
        probability=request.probability,
        model_version=request.model_version,
        leaf=request.leaf,
        graft=graft,
        path=path,
        influences=influences,
    )


def _columns(transaction: Transaction, model: Model) -> Columns:
    return {
        name: np.array([transaction.numbers.get(name, math.nan)])
        if kind == "number"
        else Categories.of([transaction.categories.get(name)])
        for name, kind in model.kinds.items()
    }
