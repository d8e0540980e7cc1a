"""Columns to leave out or to look at: ids, private details, clocks, leaks and misspellings."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from regraft.arrays import Floats, Ints
from regraft.learning.measures import log_loss
from regraft.learning.sampling import rare_count, thinned
from regraft.model.columns import Categories, Column
from regraft.model.features import Feature
from regraft.model.history import Examples
from regraft.privacy.personal import words

FEWEST_ROWS = 200
FEWEST_FRAUDS = 20
LEAK_SHARE = 0.85
"""A column that alone removes this much of the doubt about the label is too good to be true."""
BINS = 32
KEY_CATEGORIES = 200
MAX_SPELLINGS = 10_000
FEWEST_CODES = 5
_ENTITY = "customer|client|user|account|card|merchant|terminal|device|store|shop|product"
_CODE_NAME = re.compile(
    rf"\b(id|key|code|mcc|bin|zip|postcode)$|^({_ENTITY}) ?(id|no|num|number)?$"
)


@dataclass(frozen=True)
class Suspect:
    column: str
    looks_like: Literal[
        "id", "key", "card", "personal", "empty", "clock", "leak", "misspelt", "code"
    ]
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        return {
            "id": "{!r} looks like an id, and was left out. If it is the transaction's, use --id.",
            "key": "{!r} has many values that each repeat a little, like a card's or customer's "
            "id. A model may only memorise them: try --card or --entity, or --ignore.",
            "code": "{!r} holds whole numbers that look like ids or codes, and is used as a "
            "quantity. If their order means nothing, use --category, or --ignore.",
            "card": "{!r} looks like card numbers, and was left out.",
            "personal": "{!r} looks like {}, and was left out. --keep makes it a feature, and "
            "stores its values in the model.",
            "empty": "{!r} is empty, and was left out.",
            "clock": "{!r} only rises, like a clock. Use it as --time, or --ignore it.",
            "leak": "{!r} all but gives the label away. Unless it is known when a transaction "
            "is decided, it is a leak: --ignore it.",
            "misspelt": "{!r} holds both {!r} and {!r}, which count as two categories. If they "
            "are one, correct the table.",
        }[self.looks_like].format(self.column, *self.values)


def left_out(name: str, parts: Sequence[Column]) -> Suspect | None:
    """Why a column must not be a feature, if it must not. `parts` are fair samples of it."""
    if all(map(_is_empty, parts)):
        return Suspect(name, "empty")
    return Suspect(name, "id") if _is_id(parts[0]) else None


def misspelt(name: str, parts: Sequence[Column]) -> Suspect | None:
    """Look-alike categories are not merged, since letter case may tell two codes apart."""
    spellings = {s for part in parts if isinstance(part, Categories) for s in part.names}
    if len(spellings) > MAX_SPELLINGS:
        return None
    first: dict[str, str] = {}
    for spelling in sorted(spellings):
        plain = " ".join(unicodedata.normalize("NFKC", spelling).casefold().rstrip(".").split())
        if first.setdefault(plain, spelling) != spelling:
            return Suspect(name, "misspelt", (first[plain], spelling))
    return None


def coded(name: str, parts: Sequence[Column]) -> Suspect | None:
    """A tree can single out a few codes whatever their order, but not many."""
    if isinstance(parts[0], Categories) or not _CODE_NAME.search(" ".join(words(name))):
        return None
    values = np.unique(parts[0][np.isfinite(parts[0])])
    return Suspect(name, "code") if len(values) >= FEWEST_CODES and not (values % 1).any() else None


def _is_empty(column: Column) -> bool:
    return bool((column.codes < 0 if isinstance(column, Categories) else np.isnan(column)).all())


def _is_id(column: Column) -> bool:
    """Text that hardly repeats, or whole numbers that were dealt out one after another."""
    if isinstance(column, Categories):
        codes = column.codes[column.codes >= 0]
        distinct = int(np.count_nonzero(np.bincount(codes)))
        return len(codes) >= FEWEST_ROWS and distinct > 0.9 * len(codes)
    if len(column) < FEWEST_ROWS or not np.isfinite(column).all() or (column % 1).any():
        return False
    # Among this many independent draws from a range this narrow, some would be equal.
    return float(np.ptp(column)) < len(column) ** 2 / 50 and len(np.unique(column)) == len(column)


def find_suspects(features: Sequence[Feature], examples: Examples) -> list[Suspect]:
    sample, suspects = thinned(examples, 20_000, 0), []
    for feature, values in zip(features, sample.matrix.T, strict=True):
        if feature.derived:
            continue
        if feature.kind == "number" and _only_rises(values):
            suspects.append(Suspect(feature.name, "clock"))
        if len(feature.categories) >= KEY_CATEGORIES and np.mean(values == feature.unseen) > 0.2:
            suspects.append(Suspect(feature.name, "key"))
        if rare_count(sample) >= FEWEST_FRAUDS and _explained(feature, values, sample) > LEAK_SHARE:
            suspects.append(Suspect(feature.name, "leak"))
    return suspects


def _only_rises(values: Floats) -> bool:
    rises = values[1:] > values[:-1]
    return bool((values[1:] >= values[:-1]).all() and rises.sum() >= FEWEST_ROWS // 2)


def _explained(feature: Feature, values: Floats, examples: Examples) -> float:
    """The share of log loss that the column removes, on rows that it was not fitted to."""
    bins = _bins(feature, values, examples.labels)
    by_label = np.argsort(examples.labels, kind="stable")
    learn, test = by_label[::2], by_label[1::2]
    weights, size = examples.weights[learn], bins.max() + 1
    frauds = np.bincount(bins[learn], weights * examples.labels[learn], size)
    seen = np.bincount(bins[learn], weights, size)
    overall, strength = frauds.sum() / seen.sum(), 0.1 * weights.min()
    rates = (frauds + strength * overall) / (seen + strength)
    tried = Examples(np.zeros((len(test), 0)), examples.labels[test], examples.weights[test])
    return 1 - log_loss(tried, rates[bins[test]]) / log_loss(tried, np.full(len(test), overall))


def _bins(feature: Feature, values: Floats, labels: Floats) -> Ints:
    """Each class brings its own edges, so that a rare one is not lost in a bin of the other."""
    known = ~np.isnan(values)
    if feature.kind == "category":
        return np.where(known, values + 1, 0).astype(np.int64)
    edges = [np.zeros(0)]
    for label in (0, 1):
        own = np.sort(values[known & (labels == label)])
        count = min(len(own), BINS, 2 + len(own) // 20)
        edges.append(own[np.linspace(0, len(own) - 1, count).astype(int)])
    cuts = np.unique(np.concatenate(edges))
    return np.where(
        known, 1 + np.searchsorted(cuts, values) + np.searchsorted(cuts, values, "right"), 0
    )
