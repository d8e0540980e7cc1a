"""Checks the decision log against the topic of decisions, with none of Regraft's code."""

from collections import Counter
from pathlib import Path

import polars as pl

from benchmarks.kafka.checks import Check


def read_log(folder: Path) -> pl.DataFrame:
    """Every Parquet file, as a user's tool would read them. The recorder must have stopped."""
    files = [pl.scan_parquet(path) for path in folder.glob("day=*/*.parquet")]
    return pl.concat(files, how="diagonal").rename({"id": "transaction_id"}).collect()


def logged_once(log: pl.DataFrame, decisions: pl.DataFrame) -> Check:
    columns = [name for name in decisions.columns if name in log.columns]
    found, made = (Counter(rows.select(columns).iter_rows()) for rows in (log, decisions))
    missing, extra = (made - found).total(), (found - made).total()
    figure = f"{made.total():,} decisions, {missing:,} missing or changed, {extra:,} extra"
    return Check("The decision log holds each decision once", figure, missing + extra + (not made))
