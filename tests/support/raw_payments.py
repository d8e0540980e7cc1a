"""Simulated payments with no aggregates, in which merchants are compromised for a while."""

import numpy as np
import polars as pl

from regraft.durations import DAY

START_MS = 1_704_067_200_000
OPTIONS = {
    "label": "fraud", "amount": "amount", "time": "at", "id": "id", "review_cost": 5,
    "card": "card", "entity": "merchant",
}  # fmt: skip


def raw_payments(rows: int = 12_000, days: int = 60, seed: int = 0) -> pl.DataFrame:
    """Every payment at a merchant is fraud for ten days. Nothing else tells it from the rest."""
    rng = np.random.default_rng(seed)
    times, merchant = np.sort(rng.integers(days * DAY, size=rows)), rng.integers(100, size=rows)
    since = times - rng.integers(-10 * DAY, 3 * days * DAY, 100)[merchant]
    return pl.DataFrame(
        {
            "id": [f"p{row}" for row in range(rows)],
            "at": pl.Series(START_MS + times).cast(pl.Datetime("ms", "UTC")),
            "card": [f"holder-{number}" for number in rng.integers(400, size=rows)],
            "merchant": [f"shop-{number}" for number in merchant],
            "amount": rng.integers(20, 120, rows).astype(float),
            "fraud": ((since > 0) & (since < 10 * DAY)).astype(int),
        }
    )
