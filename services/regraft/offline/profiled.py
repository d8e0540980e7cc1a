"""The derived features of a table that is scored, or replayed in a backtest."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from regraft.arrays import Floats, Ints
from regraft.durations import wall_ms
from regraft.errors import RegraftError
from regraft.model.columns import Column, Columns
from regraft.model.keys import for_deployment, key_of
from regraft.model.model import Model
from regraft.offline.tables import Roles, find_column
from regraft.offline.tables.entities import to_entity
from regraft.profiles import Key, Profiles


def with_profiles(model: Model, frame: pl.DataFrame, inputs: Columns) -> dict[str, Column]:
    """Counts the payments in time order, and gives every feature in the table's order.

    Those after the model's history start from its warm profiles. Those within it would find their
    own future there, so they start from nothing, and learn the history's outcomes as training did.
    """
    if not model.entities:
        return dict(inputs)
    warm, times_ms = model.warm, _times_ms(model, frame)
    key = key_of(warm) if warm else Key.of("")
    hashes = {
        e.name: key.hashes(to_entity(frame[_needed(frame, e.column)])) for e in model.entities
    }
    amounts, order = model.amounts_in(inputs, frame.height), np.argsort(times_ms, kind="stable")
    derived: dict[str, Floats] = {name: np.empty(frame.height) for name in model.derived}
    within = int(times_ms[order].searchsorted(warm.until_ms, "right")) if warm else 0
    for rows, is_later in ((order[:within], False), (order[within:], True)):
        if not len(rows):
            continue
        profiles, own = Profiles(), {name: each[rows] for name, each in hashes.items()}
        known = warm.of(own) if warm else None
        if known and is_later:
            profiles.warm(known)
        outcomes = known.outcomes if known and not is_later else None
        payments = model.entities, own, times_ms[rows], amounts[rows]
        columns = profiles.observe(*payments, wall_ms(), outcomes).columns
        for name, values in derived.items():
            values[rows] = columns[name]
    return {**inputs, **derived}


class Replay:
    """Starts a backtest's profiles from the model's history, and keeps the features they give."""

    def __init__(self, model: Model, profiles: Profiles, key: Key, rows: int) -> None:
        self._profiles, warm = profiles, for_deployment(model, key).warm
        # The history's last frauds are charged back only in the live period.
        self._awaited = dict(warm.outcomes) if warm else {}
        if warm:
            profiles.warm(replace(warm, outcomes={}))
        # Singles hold them exactly, in half the memory.
        self.columns: dict[str, Any] = {name: np.empty(rows, np.float32) for name in model.derived}

    def reach(self, now_ms: int) -> None:
        for name, outcomes in self._awaited.items():
            if len(outcomes) and outcomes["known_at_ms"][0] <= now_ms:
                due = outcomes["known_at_ms"].searchsorted(now_ms, "right")
                self._profiles.outcomes(name).learn(outcomes[:due])
                self._awaited[name] = outcomes[due:]

    def keep(self, rows: slice, columns: Columns) -> None:
        for name, values in self.columns.items():
            values[rows] = columns[name]


def _times_ms(model: Model, frame: pl.DataFrame) -> Ints:
    names = [_needed(frame, name) for name in model.time_columns]
    times_ms = Roles.of(names, time_unit=model.time_unit).times_ms(frame)
    assert times_ms is not None
    return times_ms


def _needed(frame: pl.DataFrame, name: str) -> str:
    try:
        return find_column(frame.columns, name)
    except RegraftError as error:
        raise RegraftError(f"The model's profiles need {name!r}. {error}") from error
