"""A batch's decisions as columns, the form in which a scorer hands them to the log."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regraft.arrays import Floats, Ints
from regraft.model.columns import Categories, Texts

FACTS: dict[str, np.dtype[Any]] = {
    "time_ms": np.dtype("<i8"),
    "probability": np.dtype("<f8"),
    "expected_benefit": np.dtype("<f8"),
    "flagged": np.dtype("?"),
    "leaf": np.dtype("<i4"),
    "amount": np.dtype("<f8"),
    "source_partition": np.dtype("<i4"),
    "source_offset": np.dtype("<i8"),
}
"""What is kept of every decision, whatever its model."""


@dataclass(frozen=True, eq=False)
class Block:
    """An entry for each decision in every array. It shares its arrays with the scored batch."""

    model_version: int
    decided_at_ms: int
    ids: Texts
    facts: Mapping[str, NDArray[Any]]
    """One for each of `FACTS`."""
    numbers: Mapping[str, int]
    """For each feature that is a number, its row in `by_feature`."""
    by_feature: Floats
    """Of (features, decisions), with NaN where missing."""
    categories: Mapping[str, Categories]
    entities: Mapping[str, Ints]
    """Keyed hashes, 0 where missing."""
    key_fingerprint: str = ""
    """Of the key of those hashes."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def cells(self) -> int:
        """About how many values it holds."""
        columns = (self.facts, self.numbers, self.categories, self.entities)
        return len(self) * sum(map(len, columns))
