"""Simulated fraud that no single payment gives away, only the past of its card or its merchant.

Each scheme recurs throughout the period, so that a history holds examples to learn from.
"""

import numpy as np
import polars as pl

from regraft.arrays import Floats, Ints
from regraft.durations import DAY, HOUR, MINUTE

STOLEN_CARD, COMPROMISED_MERCHANT, CARD_TESTING = SCHEMES = (
    "stolen card",
    "compromised merchant",
    "card testing",
)
MERCHANTS_IN_A_CATEGORY = 150
_CARD_COLUMNS = ("card", "country", "card_type", "account_age_days")
_SHARE_OF_TRAFFIC = 0.002
"""About what each scheme makes up."""
_SPREE_PAYMENTS, _TESTS_IN_A_BURST, _COMPROMISED_PAYMENTS = 8, 25, 30
_INFLATION = 4


def with_schemes(table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Adds the columns `merchant` and `scheme`, which is null but for a scheme's frauds."""
    size_rank = (MERCHANTS_IN_A_CATEGORY * rng.random(len(table)) ** 2).astype(np.int64)
    merchant = pl.col("merchant_category") + "-" + pl.Series(size_rank).cast(pl.String)
    table = table.insert_column(2, merchant.alias("merchant"))
    table = table.with_columns(scheme=pl.lit(None, pl.String))
    parts = [_compromised_merchants(table, rng), _sprees(table, rng), _card_testing(table, rng)]
    return (
        pl.concat(parts)
        .filter(pl.col("time") <= table["time"].max())
        .with_columns(hour=pl.col("time").dt.hour().cast(pl.Int64))
        .sort("time", maintain_order=True)
    )


def _compromised_merchants(table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """A run of one merchant's own payments turns to fraud, at amounts that have been inflated."""
    hit = np.zeros(len(table), bool)
    rows_of = (
        table.with_row_index()
        .group_by("merchant")
        .agg("index")
        .rows_by_key("merchant", unique=True)
    )
    for first in _occasions(table, _COMPROMISED_PAYMENTS, rng).tolist():
        own = np.array(rows_of[table["merchant"][first]][0])
        hit[own[own >= first][:_COMPROMISED_PAYMENTS]] = True
    return table.with_columns(
        amount=pl.col("amount") * pl.Series(np.where(hit, _INFLATION, 1)),
        label=pl.col("label") | pl.Series(hit).cast(pl.Int8),
        scheme=pl.when(pl.Series(hit)).then(pl.lit(COMPROMISED_MERCHANT)),
    )


def _sprees(table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """A stolen card pays at one merchant after another, some forty minutes apart."""
    victims = _occasions(table, _SPREE_PAYMENTS, rng)
    delays_ms = rng.exponential(40 * MINUTE, (len(victims), _SPREE_PAYMENTS)).cumsum(axis=1)
    rows = np.repeat(victims, _SPREE_PAYMENTS)
    spent = _frauds(table, STOLEN_CARD, rows, delays_ms.ravel(), rows, rng)
    return spent.with_columns(amount=(1.5 * pl.col("amount")).round(2))


def _card_testing(table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Many cards pay a trifle at one merchant within minutes. Hours later, a third pay a lot."""
    bursts = np.repeat(_occasions(table, _TESTS_IN_A_BURST * 4 / 3, rng), _TESTS_IN_A_BURST)
    cards = rng.integers(len(table), size=len(bursts))
    delays_ms = rng.uniform(0, 15 * MINUTE, len(bursts))
    tests = _frauds(table, CARD_TESTING, bursts, delays_ms, cards, rng).with_columns(
        table["merchant"][bursts],
        table["merchant_category"][bursts],
        amount=pl.Series(rng.uniform(0.5, 2, len(bursts))).round(2),
    )
    works = rng.random(len(bursts)) < 1 / 3
    delays_ms = rng.uniform(HOUR, DAY / 4, works.sum())
    spent = _frauds(table, CARD_TESTING, bursts[works], delays_ms, cards[works], rng)
    return pl.concat([tests, spent.with_columns(amount=(100 + pl.col("amount")).round(2))])


def _occasions(table: pl.DataFrame, frauds_each: float, rng: np.random.Generator) -> Ints:
    """The rows at which a scheme starts, one in each equal part of the table."""
    count = max(1, round(len(table) * _SHARE_OF_TRAFFIC / frauds_each))
    return ((np.arange(count) + rng.random(count)) * len(table) / count).astype(np.int64)


def _frauds(
    table: pl.DataFrame,
    scheme: str,
    after: Ints,
    delays_ms: Floats,
    cards_of: Ints,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """New payments on the cards of some rows, at delays after others, and otherwise ordinary."""
    return table[rng.integers(len(table), size=len(after))].with_columns(
        *table[cards_of].select(_CARD_COLUMNS),
        table["time"][after] + pl.Series(delays_ms.astype(np.int64)).cast(pl.Duration("ms")),
        label=pl.lit(1, pl.Int8),
        scheme=pl.lit(scheme),
    )
