"""The simulated business: its first model, its payments, and which of them were fraud."""

import itertools
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from regraft.learning.sampling import thinned
from regraft.model.model import Model
from regraft.offline.planting import plant
from regraft.offline.replay import Feeder
from regraft.offline.simulator import PROFILED_ROLES, REVIEW_COST, ROLES, START, Attack, simulate
from regraft.offline.training import TrainOptions, train
from regraft.offline.training.options import OutcomeTiming
from regraft.streaming.cluster import Cluster

HISTORY_ROWS, HISTORY_DAYS = 140_000, 35
FIRST_DAY = START + timedelta(days=HISTORY_DAYS)
LABEL_BUDGET = 0.03
KEPT_ROWS = 5000
"""Of the history, in a model with profiles. The built-in cluster keeps only 5 MiB of a topic."""
PAYMENTS_REMEMBERED = 200_000


def first_model() -> Model:
    """A plain tree, so that the whole model can be seen in the console."""
    history = simulate(HISTORY_ROWS, days=HISTORY_DAYS)
    return train(history, ROLES, TrainOptions(review_cost=REVIEW_COST, base="none")).model


def profiled_model() -> Model:
    """As `first_model`, for payments with schemes."""
    history = simulate(HISTORY_ROWS, days=HISTORY_DAYS, schemes=True)
    timing = OutcomeTiming(audit_share=LABEL_BUDGET)
    options = TrainOptions(review_cost=REVIEW_COST, base="none", timing=timing)
    model = train(history, PROFILED_ROLES, options).model
    return replace(model, history=thinned(model.history, KEPT_ROWS, seed=0))


def days_with_schemes() -> Iterator[pl.DataFrame]:
    """One day after another, without end. Their cards and merchants are those of the history."""
    for period in itertools.count(1):
        start = START + period * timedelta(days=HISTORY_DAYS)
        table = simulate(
            HISTORY_ROWS, days=HISTORY_DAYS, seed=period, start=start, schemes=True, truth=True
        )
        table = table.filter(pl.col("time") < start + timedelta(days=HISTORY_DAYS))
        yield from (day for _, day in table.group_by_dynamic("time", every="1d"))


def attacked(day: pl.DataFrame, attack: Attack) -> pl.DataFrame:
    first = day["id"][0]
    table = plant(day, attack, np.random.default_rng(list(first.encode())))
    added = ~pl.col("id").is_first_distinct()
    return table.with_columns(
        id=pl.when(added).then(pl.format(f"{first}-{{}}", pl.int_range(pl.len()))).otherwise("id"),
        scheme=pl.when(pl.col("planted") == 0).then("scheme"),
    )


def payments(
    rows: int, start: datetime, days: float, attacks: Sequence[Attack] = ()
) -> pl.DataFrame:
    """Periods that start at different seconds share no id and no card."""
    seed = round(start.timestamp())
    table = simulate(rows, days=days, seed=seed, start=start, attacks=attacks, truth=True)
    return table.with_columns(card=pl.col("card") + f"-{seed % 10_000:04}")


class Shop:
    """Sends payments to the input topic, and keeps the truth about them to itself."""

    def __init__(self, cluster: Cluster, schemes: bool = False) -> None:
        self._feeder = Feeder(cluster, _visible(simulate(100, schemes=schemes)).schema)
        self._labels = OrderedDict[str, int]()

    def send(self, table: pl.DataFrame) -> None:
        self._labels |= zip(table["id"], table["label"], strict=True)
        while len(self._labels) > PAYMENTS_REMEMBERED:
            self._labels.popitem(last=False)
        self._feeder.send(_visible(table), table["card"])

    def label_of(self, transaction_id: str) -> int | None:
        return self._labels.get(transaction_id)


def _visible(table: pl.DataFrame) -> pl.DataFrame:
    return table.drop("label", "planted", "scheme", strict=False)
