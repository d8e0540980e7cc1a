"""Simulated card payments, for the demo, the tests and a first try with no data of one's own.

>>> attack = Attack(REGIONS["two-features"], start=0.6, added=0.01)
>>> payments = simulate(50_000, days=14, seed=1, attacks=[attack])
>>> dataset = load_dataset(payments, ROLES)
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl

from regraft.arrays import Bools, Floats, Ints
from regraft.durations import DAY, HOUR
from regraft.model.rules import Condition, Rule
from regraft.offline.planting import Attack, plant
from regraft.offline.schemes import with_schemes
from regraft.offline.tables import Roles

__all__ = ["PROFILED_ROLES", "REGIONS", "REVIEW_COST", "ROLES", "START", "Attack", "simulate"]

START = datetime(2025, 3, 3, tzinfo=UTC)
ROLES = Roles(label="label", amount="amount", time="time", id="id", ignore=("card",))
PROFILED_ROLES = replace(ROLES, ignore=(), card="card", entity=("merchant",))
"""For payments with schemes."""
REVIEW_COST = 5.0

REGIONS = {
    "two-features": Rule(
        (Condition("account_age_days", above=2400), Condition("basket_items", above=5))
    ),
    "one-feature": Rule((Condition("distance_km", above=110),)),
    "category": Rule((Condition("merchant_category", category="jewellery"),)),
    "unseen-category": Rule((Condition("merchant_category", category="gift cards"),)),
    "missing": Rule((Condition("merchant_age_days", above=math.inf, or_missing=True),)),
}
"""Places to attack, with 1-2% of traffic each. The unseen category has none, so needs a burst."""

# Share of traffic, median amount, share online, log-odds of fraud, and pull at night, at the
# weekend and in a sale.
_MERCHANTS = {
    "groceries": (0.27, 38, 0.10, -1.0, 0.4, 1.2, 1),
    "restaurants": (0.18, 30, 0.25, -0.7, 1.0, 1.5, 1),
    "fuel": (0.10, 52, 0.00, -0.2, 0.8, 0.9, 1),
    "transport": (0.10, 16, 0.50, -0.5, 1.2, 0.6, 1),
    "fashion": (0.10, 70, 0.55, 0.2, 0.8, 1.4, 5),
    "digital": (0.09, 18, 1.00, 0.7, 3.0, 1.0, 1),
    "home": (0.06, 85, 0.45, 0.0, 0.6, 1.5, 2),
    "electronics": (0.05, 160, 0.70, 1.2, 1.0, 1.1, 7),
    "travel": (0.035, 240, 0.90, 0.8, 1.2, 0.8, 1),
    "jewellery": (0.015, 140, 0.40, 0.3, 0.5, 1.3, 1),
}
_COUNTRIES = {"GB": 0.62, "DE": 0.11, "FR": 0.10, "ES": 0.07, "NL": 0.05, "US": 0.04, "BR": 0.01}
_CARD_TYPES = {"debit": 0.58, "credit": 0.34, "business": 0.05, "prepaid": 0.03}
_SALE_VOLUME = 2.0


def simulate(
    rows: int = 100_000,
    *,
    days: float = 14,
    seed: int = 0,
    start: datetime = START,
    attacks: Sequence[Attack] = (),
    sale: tuple[float, float] | None = None,
    noise_features: int = 0,
    schemes: bool = False,
    truth: bool = False,
) -> pl.DataFrame:
    """Payments in time order: `id`, `time`, `card`, twelve features and a 0 or 1 `label`.

    Bursts come on top of `rows`. `sale` is its start and end, as shares of the period.
    `schemes` adds `merchant`, and stolen cards, compromised merchants and card testing.
    `truth` adds `planted` and any `scheme`, which give the fraud away: no learner may see them.
    """
    rng = np.random.default_rng(seed)
    start_ms = round(start.timestamp() * 1000)
    times_ms, on_sale = _arrivals(rows, start_ms, days * DAY, sale, rng)
    table = _with_fraud(_payments(times_ms, on_sale, rng), rng).with_columns(planted=0.0)
    if schemes:
        table = with_schemes(table, rng)
    for attack in attacks:
        table = plant(table, attack, rng)
    hidden = ["planted", "scheme"] if schemes else ["planted"]
    number = pl.int_range(pl.len()).cast(pl.String).str.zfill(7)
    return table.select(
        pl.format(f"t{seed}-{{}}", number).alias("id"),
        pl.exclude("label", *hidden),
        *(_noise(f"signal_{n + 1:03}", len(table), rng) for n in range(noise_features)),
        "label",
        *(hidden if truth else ()),
    )


def _night(times_ms: Ints | Floats) -> Floats:
    """From 0 in the afternoon to 1 at three in the morning."""
    return np.asarray((0.5 + 0.5 * np.cos(2 * np.pi * (times_ms - 3 * HOUR) / DAY)) ** 2)


def _weekend(times_ms: Ints | Floats) -> Bools:
    return np.asarray((times_ms // DAY + 3) % 7 >= 5)  # 1 January 1970 was a Thursday.


def _arrivals(
    rows: int,
    start_ms: int,
    span_ms: float,
    sale: tuple[float, float] | None,
    rng: np.random.Generator,
) -> tuple[Ints, Bools]:
    """The time of each payment, and whether it falls in the sale."""
    opens, closes = sale or (0, 0)
    grid = np.linspace(0, 1, max(1000, int(4 * span_ms / HOUR)))
    grid_ms = start_ms + grid * span_ms
    volume = (1 - 0.85 * _night(grid_ms)) * np.where(_weekend(grid_ms), 1.25, 1)
    volume[(grid >= opens) & (grid < closes)] *= _SALE_VOLUME
    passed = np.cumsum(volume) - volume[0]
    progress = np.interp(np.sort(rng.random(rows)) * passed[-1], passed, grid)
    times_ms = start_ms + (progress * span_ms).astype(np.int64)
    return times_ms, (progress >= opens) & (progress < closes)


def _payments(times_ms: Ints, on_sale: Bools, rng: np.random.Generator) -> pl.DataFrame:
    rows, night = len(times_ms), _night(times_ms)
    share, median, online_share, _, *pulls = np.array(list(_MERCHANTS.values())).T
    moods = np.column_stack([night, _weekend(times_ms), on_sale])
    appeal = np.cumsum(share * np.exp(moods @ np.log(pulls)), axis=1)
    merchant = (appeal < rng.random((rows, 1)) * appeal[:, -1:]).sum(axis=1)
    online = rng.random(rows) < online_share[merchant] ** (1 - 0.6 * np.maximum(night, on_sale))
    channel = np.where(online, 1 + (rng.random(rows) < 0.4), 0)
    items = rng.geometric(np.where(on_sale, 0.3, 0.36))
    cards = max(rows // 10, 1000)
    card = rng.integers(cards, size=rows)

    def spread(middle: float | Floats, sigma: float, gaps: float | Floats = 0.0) -> Floats:
        values = middle * rng.lognormal(0, sigma, rows)
        return np.where(rng.random(rows) < gaps, np.nan, values)

    def by_card(shares: dict[str, float]) -> pl.Series:
        return pl.Series(list(shares))[rng.choice(len(shares), cards, p=[*shares.values()])[card]]

    return pl.DataFrame(
        {
            "time": pl.Series(times_ms).cast(pl.Datetime("ms", "UTC")),
            "card": ("c" + pl.Series(card).cast(pl.String).str.zfill(6)),
            "amount": (0.5 + spread(median[merchant] * (items / 2) ** 0.3, 0.7)).round(2),
            "merchant_category": pl.Series(list(_MERCHANTS))[merchant],
            "channel": pl.Series(["in store", "web", "app"])[channel],
            "country": by_card(_COUNTRIES).scatter(np.flatnonzero(rng.random(rows) < 0.02), None),
            "card_type": by_card(_CARD_TYPES),
            "hour": times_ms % DAY // HOUR,
            "basket_items": items,
            "account_age_days": rng.gamma(1.6, 850, cards).astype(np.int64)[card],
            "merchant_age_days": spread(900, 1.0, gaps=0.015).round(),
            "device_age_days": spread(120, 1.4, gaps=np.where(online, 0.05, 1)).round(),
            "distance_km": spread(np.where(online, 14.0, 5.0), 1.2, gaps=0.04).round(1),
            "payments_24h": rng.poisson(rng.gamma(2, 0.8, rows)),
        },
        nan_to_null=True,
    )


def _with_fraud(table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Adds the everyday fraud. A stolen card is used twice on average, in quick succession."""
    risks = {name: traits[3] for name, traits in _MERCHANTS.items()}
    log_odds = pl.sum_horizontal(
        -7.6 + 0.6 * (pl.col("amount") / 40).log(),
        pl.col("merchant_category").replace_strict(risks, return_dtype=pl.Float64),
        4.2 * (pl.col("device_age_days") < 10),
        2.8 * (pl.col("payments_24h") >= 6),
        2.0 * (pl.col("account_age_days") < 90),
        1.6 * (pl.col("merchant_age_days") < 150),
        1.5 * (pl.col("card_type") == "prepaid"),
        1.0 * (pl.col("hour") < 5),
    )
    rows = len(table)
    chance = 1 / (1 + np.exp(-table.select(log_odds).to_series().to_numpy()))
    stolen = np.flatnonzero(rng.random(rows) < chance / 2)
    first = np.repeat(stolen, rng.geometric(0.5, len(stolen)) - 1)
    again = np.minimum(first + rng.integers(1, 60, len(first)), rows - 1)
    source, label, scale = np.arange(rows), np.zeros(rows, np.int8), np.ones(rows)
    source[again], scale[again] = first, rng.lognormal(0, 0.3, len(again))
    label[stolen] = label[again] = 1
    return table[source].with_columns(
        table["time"],
        table["hour"],
        amount=(pl.col("amount") * pl.Series(scale)).round(2),
        label=label,
    )


def _noise(name: str, rows: int, rng: np.random.Generator) -> pl.Series:
    """A feature that says nothing about fraud, and is missing in up to 90% of rows."""
    values = rng.standard_normal(rows).round(3)
    values[rng.random(rows) < rng.uniform(0, 0.9)] = np.nan
    return pl.Series(name, values, nan_to_null=True)
