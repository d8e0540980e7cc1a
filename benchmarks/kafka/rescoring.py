"""Compares decisions from Kafka with what `regraft score` gives for the versions that they name."""

from collections.abc import Iterable

import polars as pl

from benchmarks.kafka.checks import Check
from regraft.messages import ModelVersion
from regraft.model.model import Model
from regraft.offline.scoring import OUTPUTS, score
from regraft.offline.tables import to_columns


def rescore(
    payments: pl.DataFrame,
    decisions: pl.DataFrame,
    versions: Iterable[ModelVersion],
    log: pl.DataFrame | None = None,
) -> Check:
    """A decision on an unknown payment, or by an unknown version, counts as different.

    Profiles depend on when outcomes came, so their features are taken from the decision `log`.
    """
    models = {each.version: each.model for each in versions}
    named = payments.with_columns(transaction_id=pl.col("id").cast(pl.String))
    if log is not None:
        derived = {name for model in models.values() for name in model.derived}
        features = (pl.col(f"number_{name}").alias(name) for name in derived)
        named = named.join(log.select("transaction_id", *features), on="transaction_id")
    by_version = decisions.join(named, on="transaction_id").partition_by(
        "model_version", as_dict=True
    )
    alike = 0
    for (number,), rows in by_version.items():
        if number in models:
            scored = _decided(models[number], rows)
            same = pl.DataFrame([scored[name] == rows[name] for name in OUTPUTS])
            alike += same.select(pl.all_horizontal(OUTPUTS)).to_series().sum()
    different = len(decisions) - alike
    figure = f"{different:,} of {len(decisions):,} differ, over {len(by_version)} versions"
    return Check("Decisions equal `regraft score`", figure, different + (not alike))


def _decided(model: Model, rows: pl.DataFrame) -> pl.DataFrame:
    if not model.entities:
        return score(model, rows).decisions
    decided = model.decide(to_columns(rows, model.kinds))
    return pl.DataFrame({name: getattr(decided, name) for name in OUTPUTS})
