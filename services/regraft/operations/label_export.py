"""The labels topic as a table, weighted so that it can be trained on."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import polars as pl

from regraft.console.masking import Mask
from regraft.messages import Label, LabelRequest, Transaction
from regraft.offline.currencies import CONVERTED
from regraft.operations.outcomes import DECIDED
from regraft.streaming.cluster import Cluster
from regraft.streaming.reader import read
from regraft.streaming.versions import live_version

WEIGHT = "sample_weight"
BATCH_LABELS = 10_000
"""A label takes ten times the memory as objects that it does as a row."""

_TIME = pl.Datetime("ms", "UTC")
_FEATURE = "feature:"
"""Keeps the features' columns apart from the label's own, whatever they are called."""
_OWN = pl.Schema(
    {
        "id": pl.String(),
        "verdict": pl.String(),
        "labelled_by": pl.String(),
        "labelled_at": pl.Int64(),
        "requested": pl.Boolean(),
    }
)


@dataclass(frozen=True)
class Exported:
    table: pl.DataFrame
    left_out: int
    """Labels with no verdict or no features."""
    masked: list[str]
    """The columns that are left out."""
    weighted: int
    """The rows with a weight above zero. If there is none, the table has no such column."""


def export_labels(
    cluster: Cluster, *, everything: bool = False, unmasked: bool = False
) -> Exported:
    """A table to train on, in time order. `everything` makes it a record of all labels instead."""
    live = live_version(cluster)
    model = live.model if live else None
    labels = _rows(read(cluster, Label), model.kinds if model else {})
    known = (
        _latest(labels)
        .filter(pl.col("verdict") != "withdrawn")
        .sort(pl.coalesce("time", "labelled_at"), maintain_order=True)
    )
    decided = pl.col("verdict").is_in(DECIDED)
    rows = known if everything else known.filter(decided & pl.col("time").is_not_null())
    # An answer stays in the sample when its chargeback follows, or the sample would lose frauds.
    answered = set(_latest(labels.filter("requested")).filter(decided)["id"])

    mask = Mask(cluster.settings, model)
    id_name, time_name = mask.fields.id_column, mask.fields.time_column
    own = {
        id_name: pl.col("id"),
        time_name: pl.col("time").cast(_TIME),
        "label": pl.when(decided).then(pl.col("verdict") == "fraud").cast(pl.Int8),
    }
    if (money := mask.fields.money).changes_amounts:
        own[CONVERTED] = pl.lit(money.currency, pl.String)
    weights: Mapping[str, float] = {}
    if everything:
        own |= {name: pl.col(name) for name in _OWN if name != "id"}
        own["labelled_at"] = pl.col("labelled_at").cast(_TIME)
    elif weights := sample_weights(read(cluster, LabelRequest), answered & set(rows["id"])):
        own[WEIGHT] = pl.col("id").replace_strict(weights, default=0.0)

    names = [name.removeprefix(_FEATURE) for name in rows.columns if name.startswith(_FEATURE)]
    masked = [] if unmasked else sorted(set(filter(mask.hides, [id_name, time_name, *names])))
    own = {name: values for name, values in own.items() if name not in masked}
    table = rows.select(
        *(values.alias(_unused(name, names)) for name, values in own.items()),
        *(pl.col(_FEATURE + name).alias(name) for name in names if name not in masked),
    )
    return Exported(table, known.height - rows.height, masked, len(weights))


def sample_weights(requests: Iterable[LabelRequest], answered: Collection[str]) -> dict[str, float]:
    """How many transactions each answer stands for. Empty if the answers are no fair sample.

    A request is drawn with a known chance, and the queue is served in random order, so the answers
    stand in for the unanswered too. Reviews and bought labels are answered at different rates.
    """
    reviews: dict[str, float] = {}
    bought: dict[str, float] = {}
    for request in requests:
        (reviews if request.reason == "flagged" else bought)[request.transaction_id] = (
            request.chance
        )
    weights: dict[str, float] = {}
    for chances in (bought, reviews) if reviews else (bought,):
        if not (keys := [key for key in chances if key in answered]):
            return {}
        weights |= {key: len(chances) / len(keys) / chances[key] for key in keys}
    return weights


def _rows(labels: Iterable[Label], kinds: Mapping[str, str]) -> pl.DataFrame:
    """With the live model's features in its order, and then those of earlier models."""
    labels, kinds = iter(labels), dict(kinds)
    frames = [_frame([], kinds)]
    while batch := list(islice(labels, BATCH_LABELS)):
        for given in filter(None, (label.transaction for label in batch)):
            for name in given.numbers:
                kinds.setdefault(name, "number")
            for name in given.categories:
                kinds.setdefault(name, "category")
        frames.append(_frame(batch, kinds))
    return pl.concat(frames, how="diagonal")


def _frame(labels: Sequence[Label], kinds: Mapping[str, str]) -> pl.DataFrame:
    """`time` is null where a label has no features."""
    own = [
        (x.transaction_id, x.verdict, x.labelled_by, x.labelled_at_ms, x.requested) for x in labels
    ]
    times = [x.transaction.time_ms if x.transaction else None for x in labels]
    given = [x.transaction or Transaction(0, {}, {}) for x in labels]
    return pl.DataFrame(own, _OWN, orient="row").hstack(
        [pl.Series("time", times, pl.Int64)]
        + [_feature(name, kind, given).alias(_FEATURE + name) for name, kind in kinds.items()]
    )


def _feature(name: str, kind: str, transactions: Sequence[Transaction]) -> pl.Series:
    if kind == "number":
        numbers = [each.numbers.get(name) for each in transactions]
        return pl.Series(numbers, dtype=pl.Float64).fill_nan(None)
    return pl.Series([each.categories.get(name) for each in transactions], dtype=pl.String)


def _latest(rows: pl.DataFrame) -> pl.DataFrame:
    """Each transaction's latest label, with the features of the latest that had any."""
    rows = rows.sort("labelled_at", maintain_order=True)
    labels = rows.select(*_OWN).unique("id", keep="last", maintain_order=True)
    features = rows.drop(_OWN.keys() - {"id"}).drop_nulls("time").unique("id", keep="last")
    return labels.join(features, "id", "left", maintain_order="left")


def _unused(name: str, taken: Collection[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name
