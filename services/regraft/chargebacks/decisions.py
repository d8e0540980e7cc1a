"""Rows of the decision log, in the forms that the work on chargebacks needs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from regraft.arrays import Ints
from regraft.chargebacks.ledger import keys_of
from regraft.decision_log import entities_of
from regraft.decision_log.rows import feature_column
from regraft.messages import Transaction
from regraft.model.features import Kind
from regraft.profiles import CARD


def cards_of(rows: pl.DataFrame) -> Ints:
    """A number for each card. A transaction with no card is taken to have one of its own."""
    keys = keys_of(rows["id"])
    cards = entities_of(rows).get(CARD, keys)
    return np.where(cards != 0, cards, keys)


def transactions_of(rows: pl.DataFrame, kinds: Mapping[str, Kind]) -> list[Transaction]:
    """With these features, and with the entities whose profiles are to learn the outcome."""
    logged = set(rows.columns)

    def by_name(kind: Kind) -> list[dict[str, Any]]:
        columns = {feature_column(n, kind): n for n, own in kinds.items() if own == kind}
        names = {column: name for column, name in columns.items() if column in logged}
        return [{n: row[c] for c, n in names.items() if row[c] is not None} for row in cells]

    cells, entities = rows.to_dicts(), entities_of(rows)
    return [
        Transaction(
            row["time_ms"],
            numbers,
            categories,
            {name: int(hashes[place]) for name, hashes in entities.items() if hashes[place]},
            row["amount"],
        )
        for place, (row, numbers, categories) in enumerate(
            zip(cells, by_name("number"), by_name("category"), strict=True)
        )
    ]
