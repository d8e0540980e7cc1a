"""Whether a message has enough of the model's features for a decision to mean anything.

A model gives every empty row one probability, which is nearly always a pass. A dead letter can be
replayed once the features are found; a decision cannot be taken back.
"""

import math

import numpy as np

from regraft.model.columns import Categories, Columns
from regraft.model.model import Model
from regraft.settings import InputSettings
from regraft.streaming.formats.events import quoted
from regraft.streaming.formats.reading import Gap

_STRAY_ROWS = 0.001
"""This share of the history may be junk, and says nothing of how sparse a transaction can be."""


def values_needed(model: Model, settings: InputSettings) -> int:
    """Half of the features or, where the history is as sparse as that, half of its sparsest rows'.

    One missing value is never too many.
    """
    known = ~np.isnan(model.history.typical[:, [not each.derived for each in model.features]])
    features = known.shape[1]
    if settings.min_features is not None:
        return min(settings.min_features, features)
    sparsest = int(np.quantile(known.sum(axis=1), _STRAY_ROWS, method="lower"))
    half = math.ceil(features / 2)
    return min(half if sparsest > half else math.ceil(sparsest / 2), features - 1)


def usually_named(model: Model) -> list[str]:
    """The entities that nine in ten of the history's transactions name."""
    known = ~np.isnan(model.history.typical)
    shares = dict(zip(model.kinds, known.mean(axis=0).tolist(), strict=True))
    return [e.name for e in model.entities if max(shares.get(f, 0) for f in e.places) > 0.9]


def sparse_rows(columns: Columns, needed: int) -> dict[int, str]:
    """The rows with too few values, and the reason for each."""
    known = [
        each.codes >= 0 if isinstance(each, Categories) else each == each
        for each in columns.values()
    ]
    counts = np.sum(known, axis=0, dtype=np.int32)
    reason = (
        f"it has values for fewer than {needed} of the model's {len(columns)} features: "
        "if they have moved, map them in input.fields; to score it as it is, lower "
        "input.min_features; if it is another event, name its type in input.skip_events"
    )
    return dict.fromkeys(np.flatnonzero(counts < needed).tolist(), reason)


def unfit_record(gap: Gap, features: int, settings: InputSettings) -> str | None:
    """Why no message of this Avro record can be scored, however sparse the history is."""
    needed = math.ceil(features / 2) if settings.min_features is None else settings.min_features
    if features - len(gap.features) >= min(max(needed, 1), features):
        return None
    return (
        f"its record {quoted(gap.record[:200])} lacks {len(gap.features)} of the model's "
        f"{features} features, such as {min(gap.features)!r}: if they have moved, map them in "
        "input.fields; if it is another event, name its type in input.skip_events"
    )
