"""Labelled streams for the benchmarks: public data or simulated, with attacks planted or not."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from regraft.durations import DAY, HOUR, MINUTE, WEEK
from regraft.model.benefit import BenefitMatrix
from regraft.model.model import Model
from regraft.model.rules import Condition, Rule
from regraft.offline import simulator
from regraft.offline.backtest import Backtest, BacktestOptions, backtest
from regraft.offline.planting import Attack, holds, plant
from regraft.offline.tables import Dataset, Roles, load_dataset, read_table
from regraft.offline.training import TrainOptions, train, train_dataset
from regraft.settings import Budget

ATTACK_PERIODS = ((0.33, 0.5), (0.57, 0.74), (0.81, 0.98))


@dataclass(frozen=True, eq=False)
class Stream:
    """A table with `time`, `label`, `planted` and perhaps `amount`, and the terms of its labels."""

    name: str
    table: pl.DataFrame
    review_cost: float | None
    budget: float = 0.01
    delay_ms: int = HOUR
    retrain_every_ms: int = DAY
    window_ms: int = WEEK
    history: float = 0.2

    @cached_property
    def dataset(self) -> Dataset:
        amount = None if self.review_cost is None else "amount"
        card = "card" if "card" in self.table else None
        visible = self.table.drop("planted", "id", strict=False)
        return load_dataset(visible, Roles(label="label", amount=amount, time="time", card=card))

    def backtest(self, model: Model | None = None, on_step=None, **changes) -> Backtest:
        """Regraft's run, with default settings but for `changes`."""
        options = BacktestOptions(
            TrainOptions(review_cost=self.review_cost),
            self.history,
            Budget(share=self.budget),
            self.delay_ms,
            window_ms=self.window_ms,
        )
        if model is None:
            # The rivals keep no profiles, so the card only tells one card's frauds apart.
            history = self.dataset[: self.first_live]
            history = replace(history, roles=replace(history.roles, card=None))
            model = train_dataset(history, options.training).model
        return backtest(self.dataset, replace(options, **changes), model, on_step)

    @property
    def first_live(self) -> int:
        return int(len(self.table) * self.history)

    @property
    def benefit(self) -> BenefitMatrix:
        cost = self.review_cost
        return BenefitMatrix() if cost is None else BenefitMatrix.with_review_cost(cost)

    def live(self, column: str) -> np.ndarray:
        values = (
            self.table[column] if column in self.table else pl.zeros(len(self.table), eager=True)
        )
        return values[self.first_live :].to_physical().to_numpy()

    def flags(self, probability: np.ndarray) -> np.ndarray:
        return self.benefit.of_flagging(probability, self.live("amount")) > 0

    def earned(self, flagged: np.ndarray) -> float:
        """Fraud stopped less review costs. With no amounts, the accuracy in percent."""
        if self.review_cost is None:
            return float(100 * np.mean(flagged == self.live("label")))
        return float(self.benefit.of_flagging(self.live("label"), self.live("amount")) @ flagged)


def simulated(name: str, rows: int = 300_000, days: float = 30, **options) -> Stream:
    table = simulator.simulate(rows, days=days, truth=True, **options)
    return Stream(name, table, simulator.REVIEW_COST)


def simulated_model(seed: int, base: str = "auto") -> Model:
    """Trained on four weeks of calm payments that no stream replays."""
    history = simulator.simulate(150_000, days=28, seed=1_000_000 + seed)
    options = TrainOptions(review_cost=simulator.REVIEW_COST, base=base, seed=seed)
    return train(history, simulator.ROLES, options).model


def _table(features: pl.DataFrame, seconds: pl.Series, label: pl.Series) -> pl.DataFrame:
    time = (seconds * 1000).cast(pl.Int64) + round(simulator.START.timestamp() * 1000)
    return features.with_columns(
        time=time.cast(pl.Datetime("ms", "UTC")), label=label.cast(pl.Int8), planted=0.0
    ).sort("time", maintain_order=True)


def _half_hours(raw: pl.DataFrame) -> pl.Series:
    return pl.int_range(len(raw), eager=True) * 1800


def ulb(raw: pl.DataFrame) -> Stream:
    table = _table(raw.select(r"^V\d+$", amount="Amount"), raw["Time"], raw["Class"])
    return Stream("ulb", table, 10, delay_ms=5 * MINUTE, retrain_every_ms=HOUR, window_ms=4 * HOUR)


def handbook(raw: pl.DataFrame, days: range = range(120, 170)) -> Stream:
    raw = raw.filter(pl.col("TX_TIME_DAYS").is_between(days.start, days.stop, closed="left"))
    features = raw.select("^TX_DURING_.*$", "^.*_WINDOW$", amount="TX_AMOUNT")
    return Stream("handbook", _table(features, raw["TX_TIME_SECONDS"], raw["TX_FRAUD"]), 10)


def electricity(raw: pl.DataFrame) -> Stream:
    table = _table(raw.drop("date", "class"), _half_hours(raw), raw["class"] == "UP")
    return Stream("electricity", table, None, budget=0.05, retrain_every_ms=WEEK)


def bank(raw: pl.DataFrame) -> Stream:
    # A call's duration is known only after its outcome.
    table = _table(raw.drop("duration", "y"), _half_hours(raw), raw["y"].is_in(["yes"]))
    return Stream("bank", table, None, budget=0.05, retrain_every_ms=WEEK)


FILES = {
    "ulb-creditcard.parquet": ulb,
    "handbook.parquet": handbook,
    "electricity.parquet": electricity,
    "bank-additional-full.csv": bank,
}


def public(folder: Path) -> Iterator[Stream]:
    """Each data set as published."""
    for name, prepare in FILES.items():
        if (folder / name).exists():
            yield prepare(read_table(folder / name))
        else:
            print(f"Skipping {name}, which is not in {folder}.", file=sys.stderr)


def attacked(stream: Stream, kind: str, seed: int, **strength: float) -> Stream:
    """The stream with three attacks in turn, each in a region of its own."""
    rng, table = np.random.default_rng([seed, *kind.encode()]), stream.table
    for start, end in ATTACK_PERIODS:
        table = plant(table, Attack(random_region(stream.table, rng), start, end, **strength), rng)
    return replace(stream, name=f"{stream.name} {kind} {seed}", table=table)


def random_region(table: pl.DataFrame, rng: np.random.Generator) -> Rule:
    """The tails of two features, with 1-2% of traffic, little fraud and amounts worth stealing."""
    sample = table.gather_every(max(len(table) // 20_000, 1))
    numbers = sample.drop("label", "planted").select(pl.selectors.numeric())
    varied = [column for column in numbers if column.n_unique() > 100]
    for _ in range(1000):
        region = Rule(tuple(_tail(varied[n], rng) for n in rng.permutation(len(varied))[:2]))
        inside = sample.filter(holds(region, sample))
        if (
            0.01 < len(inside) / len(sample) < 0.02
            and inside["label"].mean() < 0.05
            and inside["amount"].median() > sample["amount"].quantile(0.4)
        ):
            return region
    raise ValueError("No two features give a region to attack.")


def _tail(column: pl.Series, rng: np.random.Generator) -> Condition:
    share = rng.uniform(0.06, 0.25)
    if rng.random() < 0.5:
        return Condition(column.name, at_most=column.quantile(share))
    return Condition(column.name, above=column.quantile(1 - share))
