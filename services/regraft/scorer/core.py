"""The scorer's core: a batch goes in; decisions, label requests and summaries come out."""

import hashlib
import hmac
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from regraft.arrays import Bools, Floats, Ints
from regraft.durations import paid_ms
from regraft.estimation.audit import AuditWeights
from regraft.estimation.clock import EventTimeMeter
from regraft.estimation.draws import draws
from regraft.estimation.labelled import AUDIT
from regraft.estimation.reference import Reference
from regraft.messages import Label, LabelRequest, ModelVersion, SamplingPlan, Traffic, Transaction
from regraft.messages.labels import Reason
from regraft.model.batch import Batch
from regraft.model.columns import Categories, Columns
from regraft.model.features import encode, respelt
from regraft.model.model import Decisions, Model
from regraft.profiles import CARD, Payments, Profiles
from regraft.profiles.measures import suspicion
from regraft.scorer.sampler import Sampler, Scene
from regraft.scorer.summary import summarise
from regraft.scorer.traffic_sample import TrafficSample
from regraft.scorer.verdicts import outcomes_of
from regraft.settings import Settings


@dataclass(frozen=True)
class Scored:
    version: int
    decisions: Decisions
    requested: Bools
    messages: list[Traffic | LabelRequest]
    id_hashes: Floats
    """From 0 to 1."""
    columns: Columns
    """Every feature as it was decided on, derived ones included."""
    matrix: Floats
    """The same, encoded."""
    entities: dict[str, Ints]
    """The keyed hashes of each entity in the batch, by name. 0 is missing."""
    changes: dict[str, Payments]
    """What the batch added to each of the model's entities' profiles."""


class Scorer:
    def __init__(self, settings: Settings, profiles: Profiles | None = None) -> None:
        self._settings, self._key = settings, settings.profile_key
        self.profiles = profiles or Profiles()
        self._secret = settings.secret.get_secret_value().encode() if settings.secret else b""
        digest = hmac.digest(self._secret, f"draws {settings.seed}".encode(), hashlib.sha256)
        self._draw_key = int.from_bytes(digest[:8])
        self._sampler = Sampler(settings.labels.budget)
        self._sample = TrafficSample()
        self._meter = EventTimeMeter()
        self._scored_at_ms: int | None = None
        self.live: ModelVersion | None = None

    def accept(self, message: ModelVersion | SamplingPlan) -> None:
        """Takes effect from the next batch. The last live version given is the one that decides."""
        if isinstance(message, SamplingPlan):
            self._sampler.follow(message)
        elif message.status == "live":
            model, was = message.model, self.live and self.live.model
            if not was or not model.same_bare(was):
                self._reference, self._audit = _prepared(model)
            self.live = message

    def learn(self, labels: Sequence[Label]) -> None:
        """Their payments' profiles know the outcomes from the next batch. Repeats do no harm."""
        for name, outcomes in outcomes_of(labels).items():
            self.profiles.outcomes(name).learn(outcomes)

    def score(self, batch: Batch, now_ms: int, portion: float = 1.0) -> Scored:
        """Needs a live model and a transaction. `portion` is this scorer's share of partitions."""
        assert self.live is not None
        model, version = self.live.model, self.live.version
        named = batch.entities if batch.cards is None else {CARD: batch.cards, **batch.entities}
        hashes = {name: self._key.hashes(texts) for name, texts in named.items()}
        changes, suspects = {}, None
        if model.entities:
            amounts = model.amounts_in(batch.columns, len(batch))
            seen = self.profiles.observe(model.entities, hashes, batch.times_ms, amounts, now_ms)
            derived = {name: seen.columns[name] for name in model.derived}
            batch, changes = replace(batch, columns={**batch.columns, **derived}), seen.changes
            suspects = suspicion(model.entities, seen.columns)
        matrix = encode(model.features, batch.columns)
        decisions = model.decide(batch.columns, matrix)
        batch = replace(batch, columns=respelt(model.features, batch.columns))
        # With an amount, the review cost pays for the label of a flagged transaction.
        learnable = self._settings.labels.flagged_outcomes
        paid = decisions.flagged & (learnable and model.amount is not None)
        eligible = ~paid if learnable else ~decisions.flagged
        leaves = model.tree.ids[decisions.tree_place].astype(np.int64)
        weights = self._audit.of(matrix, decisions, self._sampler.plan)
        scene = Scene(batch.columns, decisions, leaves, weights, eligible, suspects)
        elapsed_ms = paid_ms(self._scored_at_ms, now_ms)
        self._scored_at_ms = now_ms
        chances, leads = self._sampler.chances(scene, now_ms, self._event_ms(batch), portion)
        chances[paid] = 1
        drawn = draws(batch.ids, self._draw_key)
        requested = drawn < chances
        rows = np.flatnonzero(requested)
        requests = [
            LabelRequest(
                transaction_id=transaction_id,
                transaction=transaction,
                shown=shown,
                card=card,
                reason=_reason(bool(paid[row]), int(leads[row])),
                chance=float(chances[row]),
                priority=float(drawn[row] / chances[row]),
                amount=float(decisions.amounts[row]),
                probability=float(decisions.probability[row]),
                tree_probability=float(decisions.tree_probability[row]),
                flagged=bool(decisions.flagged[row]),
                leaf=int(leaves[row]),
                model_version=version,
                requested_at_ms=now_ms,
                lead=None if leads[row] == AUDIT else int(leads[row]),
            )
            for row, transaction_id, transaction, shown, card in zip(
                rows.tolist(),
                batch.ids[rows].tolist(),
                _transactions(batch, model, matrix, hashes, decisions.amounts, rows),
                _shown(batch, rows),
                self._cards(batch, rows),
                strict=True,
            )
        ]
        bought, windows = requested & ~paid, self._settings.monitor
        summaries = summarise(batch, matrix, decisions, bought, self._reference, version, windows)
        sample = self._sample.of(batch, model, decisions, drawn, elapsed_ms * portion)
        summaries[0].sample.extend(sample)
        messages: list[Traffic | LabelRequest] = [*summaries, *requests]
        return Scored(
            version, decisions, requested, messages, drawn, batch.columns, matrix, hashes, changes
        )

    def _event_ms(self, batch: Batch) -> float:
        """The event time that the batch adds, by a few dozen of each partition's times."""
        if not self._settings.labels.budget.per_day:
            return 0
        times = {
            p: np.sort(batch.times_ms[batch.partitions == p])
            for p in np.unique(batch.partitions).tolist()
        }
        return self._meter.advance(
            (p, t) for p, own in times.items() for t in own[:: 1 + len(own) // 64].tolist()
        )

    def _cards(self, batch: Batch, rows: Ints) -> list[str | None]:
        if batch.cards is None:
            return [None] * len(rows)
        return [
            hmac.digest(self._secret, card.encode(), hashlib.sha256)[:16].hex() if card else None
            for card in batch.cards[rows].tolist()
        ]


@lru_cache(maxsize=2)
def _prepared(model: Model) -> tuple[Reference, AuditWeights]:
    """Cached, so that the thread which loads a model can do this before the swap."""
    reference = Reference(model)
    return reference, AuditWeights(reference)


def _reason(paid: bool, lead: int) -> Reason:
    return "flagged" if paid else "audit" if lead == AUDIT else "follow_up"


def _transactions(
    batch: Batch, model: Model, matrix: Floats, hashes: dict[str, Ints], amounts: Floats, rows: Ints
) -> list[Transaction]:
    entities = {name: own[rows].tolist() for name, own in hashes.items()}
    is_number = [kind == "number" for kind in model.kinds.values()]
    number_names = [name for name, kind in model.kinds.items() if kind == "number"]
    numbers = matrix[rows][:, is_number].tolist()
    categories = {
        name: column[rows].tolist()
        for name in model.kinds
        if isinstance(column := batch.columns[name], Categories)
    }
    return [
        Transaction(
            time_ms,
            dict(zip(number_names, numbers[index], strict=True)),
            {
                name: text
                for name, texts in categories.items()
                if (text := texts[index]) is not None
            },
            {name: own[index] for name, own in entities.items() if own[index]},
            amount,
        )
        for index, (time_ms, amount) in enumerate(
            zip(batch.times_ms[rows].tolist(), amounts[rows].tolist(), strict=True)
        )
    ]


def _shown(batch: Batch, rows: Ints) -> list[dict[str, str]]:
    fields = {name: texts[rows].tolist() for name, texts in batch.shown.items()}
    return [{name: texts[index] for name, texts in fields.items()} for index in range(len(rows))]
