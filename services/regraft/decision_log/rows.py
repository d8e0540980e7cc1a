"""The log's columns, and the way between them and blocks or a model's features.

A feature's column is named for its kind too, so that no feature can take the name of a fixed
column, and two models may give one name different kinds.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import numpy as np
import polars as pl

from regraft.arrays import Ints
from regraft.decision_log.block import FACTS, Block
from regraft.model.columns import Categories, Column, Columns
from regraft.model.features import Kind

FIXED = pl.Schema(
    {
        "id": pl.String(),
        "decided_at_ms": pl.Int64(),
        "model_version": pl.Int64(),
        **{name: pl.Series(np.empty(0, dtype)).dtype for name, dtype in FACTS.items()},
        "key_fingerprint": pl.String(),
    }
)
NO_ROWS = FIXED.to_frame()
_TYPES = {"entity": pl.Int64(), "number": pl.Float64(), "category": pl.String()}


def entity_column(name: str) -> str:
    return f"entity_{name}"


def feature_column(name: str, kind: Kind) -> str:
    return f"{kind}_{name}"


def schema_of(columns: Iterable[str]) -> pl.Schema:
    """The fixed columns, and then those of `columns` that belong to entities and features."""
    own = {name: _TYPES[name.partition("_")[0]] for name in columns if name not in FIXED}
    return pl.Schema({**FIXED, **own})


def to_rows(blocks: Iterable[Block]) -> pl.DataFrame:
    """A row for each decision. A feature is null if it is missing, or not of the row's model."""
    runs = [_alike_to_rows([*run]) for _, run in groupby(blocks, _layout)]
    return pl.concat([NO_ROWS, *runs], how="diagonal")


def features_of(rows: pl.DataFrame, kinds: Mapping[str, Kind]) -> Columns:
    """As a model takes them. A feature that was not logged is missing."""
    return {name: _feature(rows, feature_column(name, kind), kind) for name, kind in kinds.items()}


def entities_of(rows: pl.DataFrame) -> dict[str, Ints]:
    """The keyed hashes by entity, 0 where missing."""
    prefix = entity_column("")
    return {
        column.removeprefix(prefix): rows[column].fill_null(0).to_numpy()
        for column in rows.columns
        if column.startswith(prefix)
    }


def _feature(rows: pl.DataFrame, column: str, kind: Kind) -> Column:
    if (values := rows.get_column(column, default=None)) is None:
        values = pl.Series(dtype=_TYPES[kind]).clear(rows.height)
    return values.to_numpy(writable=True) if kind == "number" else Categories.of(values.to_list())


def _layout(block: Block) -> object:
    names = block.numbers, [*block.categories], [*block.entities]
    return names, len(block.by_feature), block.key_fingerprint


def _alike_to_rows(blocks: Sequence[Block]) -> pl.DataFrame:
    """Arrays are joined before Polars sees them, as a quiet scorer's blocks have a row each."""
    first, sizes = blocks[0], [len(block) for block in blocks]
    columns = [
        pl.Series("id", [text for block in blocks for text in block.ids.tolist()], pl.String),
        pl.Series("decided_at_ms", np.repeat([block.decided_at_ms for block in blocks], sizes)),
        pl.Series("model_version", np.repeat([block.model_version for block in blocks], sizes)),
        pl.Series("key_fingerprint", [first.key_fingerprint]).new_from_index(0, sum(sizes)),
    ]
    for name, dtype in FACTS.items():
        columns.append(
            pl.Series(name, np.concatenate([b.facts[name] for b in blocks], dtype=dtype))
        )
    for name in first.entities:
        hashes = pl.Series(entity_column(name), np.concatenate([b.entities[name] for b in blocks]))
        columns.append(hashes.set(hashes == 0, None))
    by_feature = np.concatenate([block.by_feature for block in blocks], axis=1)
    for name, place in first.numbers.items():
        columns.append(
            pl.Series(feature_column(name, "number"), by_feature[place], nan_to_null=True)
        )
    for name in first.categories:
        texts = _texts([block.categories[name] for block in blocks])
        columns.append(texts.alias(feature_column(name, "category")))
    return pl.DataFrame(columns)


def _texts(parts: Sequence[Categories]) -> pl.Series:
    names: list[str | None] = []
    places = []
    for part in parts:
        places.append(part.codes + (len(names) + 1))
        names += [None, *part.names]
    return pl.Series(names, dtype=pl.String).gather(np.concatenate(places))
