"""Blocks of simulated decisions, for the decision log."""

import numpy as np

from regraft.decision_log import Block
from regraft.model.columns import Categories, Texts

NOON_MS = 1_800_014_400_000
"""On 15 January 2027."""


def block(ids, at_ms=NOON_MS, times_ms=None, features=None, entities=None, version=1):
    """`features` are lists of numbers or of texts. By default, one of each."""
    rows = np.arange(len(ids))
    if features is None:
        features = {"risk": rows / 10, "country": [("GB", "FR", None)[n % 3] for n in rows]}
    texts = {n: v for n, v in features.items() if any(isinstance(each, str) for each in v)}
    numbers = {name: values for name, values in features.items() if name not in texts}
    facts = {
        "time_ms": at_ms - 1000 + rows if times_ms is None else np.array(times_ms),
        "probability": rows / (1 + len(rows)),
        "expected_benefit": rows - 1.5,
        "flagged": rows % 2 == 1,
        "leaf": rows.astype(np.int32),
        "amount": rows + 0.01,
        "source_partition": np.zeros(len(rows), np.int32),
        "source_offset": rows,
    }
    return Block(
        version,
        at_ms,
        Texts.of(ids),
        facts,
        {name: place for place, name in enumerate(numbers)},
        np.array([*numbers.values()], float).reshape(len(numbers), len(ids)),
        {name: Categories.of(values) for name, values in texts.items()},
        {name: np.array(hashes, np.int64) for name, hashes in (entities or {}).items()},
    )
