"""Finds live decisions in the decision log, and explains them by the versions that made them."""

import math
from dataclasses import dataclass, fields
from typing import Self

import polars as pl

from regraft.decision_log import Extent, StoredLog, entity_column, features_of
from regraft.durations import MINUTE, format_age, format_duration, utc, wall_ms
from regraft.errors import RegraftError
from regraft.model.columns import Texts
from regraft.model.explain import Explanation, explain
from regraft.model.model import Model
from regraft.offline.scoring import without_cards
from regraft.privacy import masked
from regraft.settings import Settings
from regraft.streaming.cluster import Cluster
from regraft.streaming.versions import find_version

USUAL_DELAY_MS = MINUTE
"""A log that is further behind than this is said to be."""


@dataclass(frozen=True)
class Logged:
    id: str
    time_ms: int
    decided_at_ms: int
    model_version: int
    amount: float
    probability: float
    flagged: bool

    @classmethod
    def all_of(cls, rows: pl.DataFrame) -> list[Self]:
        return [cls(*row) for row in rows.select(each.name for each in fields(cls)).iter_rows()]


@dataclass(frozen=True)
class Explained:
    decision: Logged
    model: Model
    explanation: Explanation
    times_decided: int


@dataclass(frozen=True)
class History:
    decisions: list[Logged]
    """The latest by event time, oldest first."""
    total: int
    caveats: list[str]
    """Why there may be more than the log shows."""


def explain_logged(
    settings: Settings, id: str, row: int | None = None, model: Model | None = None
) -> Explained:
    """Of several decisions on the id, the latest or the one at `row`. Given a `model`, it says
    how that one would have decided on the same features."""
    log = StoredLog(settings)
    extent, rows = log.extent(), log.find([id])
    if rows.is_empty():
        opening = f"the decision log in {log.location} has no decision on {masked(id)!r}."
        closing = "A message that could not be scored has none: `regraft dead-letters list`."
        raise RegraftError(
            "\n".join([opening, _span(extent, settings), *_caveats(extent, settings), closing])
        )
    if not 0 <= (row := rows.height - 1 if row is None else row) < rows.height:
        raise RegraftError(
            f"there is no row {row}: the id's {rows.height} decision(s) count from 0"
        )
    (decision,) = Logged.all_of(one := rows[row])
    by = model or find_version(Cluster(settings), decision.model_version).model
    found = without_cards(explain(by, features_of(one, by.kinds)))
    if model is None and not math.isclose(found.probability, decision.probability, rel_tol=1e-9):
        raise RegraftError(
            f"it was {'flagged' if decision.flagged else 'passed'} at a probability of "
            f"{decision.probability:.6g} by version {decision.model_version}, but the version "
            f"that has that number now gives {found.probability:.6g}. Numbers start again if the "
            "updater's topics are lost. If you have the earlier model's file, give it as --model."
        )
    return Explained(decision, by, found, rows.height)


def history_of(settings: Settings, entity: str, value: str, last: int) -> History:
    """The decisions on one card or other entity. Only the value's keyed hash is used."""
    log, key = StoredLog(settings), settings.profile_key
    extent, columns = log.extent(), log.query(lambda rows: rows.head(0)).columns
    if extent.rows and entity_column(entity) not in columns:
        prefix = entity_column("")
        known = [name.removeprefix(prefix) for name in columns if name.startswith(prefix)]
        raise RegraftError(
            f"no logged decision has the entity {masked(entity)!r}. It has "
            f"{', '.join(known) or 'none'}: input.card and input.entities name them."
        )
    keys = log.query(lambda rows: rows.select(pl.col("key_fingerprint").unique())).to_series()
    if extent.rows and key.fingerprint not in keys:
        raise RegraftError(
            "the log's hashes were made with another secret. Set REGRAFT_SECRET as scorers have it."
        )
    rows = log.of_entity(entity, int(key.hashes(Texts.of([value]))[0]))
    caveats = [] if rows.height else [_span(extent, settings)]
    if len(keys) > 1:
        caveats.append("Some decisions were made under another secret, and only it finds those.")
    return History(
        Logged.all_of(rows.sort("time_ms", maintain_order=True).tail(last)),
        rows.height,
        caveats + _caveats(extent, settings),
    )


def _span(extent: Extent, settings: Settings) -> str:
    if extent.first_decided_at_ms is None:
        return "The log is empty."
    retention = format_duration(settings.decision_log.retention)
    return (
        f"The log holds {extent.rows:,} decisions, from {utc(extent.first_decided_at_ms)} on. They "
        f"arrive within seconds and expire after {retention}."
    )


def _caveats(extent: Extent, settings: Settings) -> list[str]:
    caveats, until_ms, now_ms = [], extent.complete_until_ms, wall_ms()
    if not settings.decision_log.enabled:
        caveats.append("decision_log.enabled is false, so scorers add nothing to the log.")
    if until_ms is None or now_ms - until_ms > USUAL_DELAY_MS:
        behind = f"is {format_age(until_ms, now_ms)} behind" if until_ms else "has yet to catch up"
        caveats.append(f"The log {behind}: `regraft status` says if the recorder is running.")
    if gaps := extent.gaps:
        start_ms, end_ms = min(g.start_ms for g in gaps), max(g.end_ms for g in gaps)
        span = f"between {utc(start_ms)} and" if start_ms else "before"
        caveats.append(f"Some decisions that were made {span} {utc(end_ms)} are lost.")
    return caveats
