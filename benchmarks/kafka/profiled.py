"""Checks from outside that the scorers' profiles have counted every payment once.

Probes are payments that name only a card or only a merchant. The decision log shows the count that
each one found, which is set against a sum made here from all that was sent. Every merchant is
probed, so every payment is in one of the sums.
"""

import math
from collections import Counter
from collections.abc import Iterable

import polars as pl

from benchmarks.kafka.checks import Check
from benchmarks.kafka.stage import Process

COUNTS = {
    "card": "number_payments on this card in about a month",
    "merchant": "number_payments at this merchant in about a month",
}
MONTH_MS = 28 * 86_400_000
MOST_CARDS = 2000
TOLERANCE = 0.01
"""Of one payment. That is what a payment still weighs after 129 days, which no run lasts."""
FIRST_PROBE_ID = 10**15


def probes(payments: pl.DataFrame, round_: int) -> pl.DataFrame:
    """One for each merchant and for some of the cards, all at the time of the latest payment."""
    latest = payments.sort("time").tail(1)
    merchants = payments.select(pl.col("merchant").drop_nulls().unique().sort())
    cards = payments.select(pl.col("card").drop_nulls().unique().sort().head(MOST_CARDS))
    named = pl.concat([merchants, cards], how="diagonal")
    ids = FIRST_PROBE_ID * (round_ + 1) + pl.int_range(pl.len())
    rest = latest.drop("id", *COUNTS)
    return named.join(rest, how="cross").with_columns(id=ids).select(payments.columns)


def counted_once(payments: pl.DataFrame, log: pl.DataFrame) -> Check:
    """`payments` are the history's, then those that were sent, and last the probes in order."""
    time_ms = pl.col("time").dt.epoch("ms")
    weight = ((time_ms - time_ms.max()) / MONTH_MS).exp()
    named = payments.with_columns(transaction_id=pl.col("id").cast(pl.String), weight=weight)
    errors = []
    for entity, feature in COUNTS.items():
        due = named.drop_nulls(entity).with_columns(due=pl.col("weight").cum_sum().over(entity))
        found = due.filter(pl.col("id") >= FIRST_PROBE_ID).join(
            log.select("transaction_id", feature), on="transaction_id", how="left"
        )
        errors.append((found[feature] - found["due"]).fill_null(-math.inf).fill_nan(-math.inf))
    error = pl.concat(errors)
    over, under = (error > TOLERANCE).sum(), (error < -TOLERANCE).sum()
    figure = f"{len(error):,} probes, {over:,} found too many payments, {under:,} too few"
    return Check("Profiles count each payment once", figure, over + under + error.is_empty())


def lag_of(scorers: Iterable[Process]) -> Check:
    """By the scorers' own histograms, so each figure is the upper edge of a bucket."""
    within: Counter[float] = Counter()
    for scorer in scorers:
        for bucket in scorer.samples("regraft_profile_lag_seconds_bucket"):
            within[float(bucket.labels["le"])] += bucket.value
    total = within[math.inf]
    median, p99, longest = (
        min(edge for edge, count in within.items() if count >= share * total)
        for share in (0.5, 0.99, 1)
    )
    figure = f"of {total:,.0f} batches, half within {median:g} s, 99% {p99:g} s, all {longest:g} s"
    return Check("Scorers count each other's payments", figure, int(not total or longest > 60))
