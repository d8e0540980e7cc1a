"""Which rows and columns of a table a model learns from."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from regraft.errors import RegraftError
from regraft.learning.sampling import rare_count
from regraft.learning.suspects import Suspect, coded, left_out, misspelt
from regraft.model.category_codes import plain_spelling
from regraft.model.columns import Categories, Column
from regraft.model.features import Feature, encode
from regraft.model.history import Examples
from regraft.offline.bought import BOUGHT
from regraft.offline.tables import Dataset, Roles
from regraft.offline.tables.names import folded
from regraft.privacy import CARD_NUMBERS

MAX_FEATURES = 2000
MAX_CATEGORIES = 1000


def labelled(dataset: Dataset) -> Dataset:
    if dataset.roles.label is None:
        raise RegraftError("Training needs --label: the column that says what was fraud.")
    usable = ~np.isnan(dataset.labels) & (dataset.weights > 0)
    return dataset if usable.all() else dataset[usable]


def need_both_classes(examples: Examples, roles: Roles) -> None:
    if not rare_count(examples):
        lacking = "genuine transaction" if examples.labels.any() else "fraud"
        raise RegraftError(
            f"Column {roles.label!r} marks no {lacking} among {len(examples):,} labelled rows. "
            "A model needs both classes."
        )


def choose_features(datasets: Sequence[Dataset]) -> tuple[tuple[Feature, ...], list[Suspect]]:
    """The features, and the columns left out or misspelt. The datasets are of one table."""
    roles, private = datasets[0].roles, datasets[0].private
    columns = {name: [each.columns[name] for each in datasets] for name in datasets[0].columns}
    derived = tuple(Feature(name, derived=True) for name in datasets[0].derived)
    for name in (BOUGHT, *datasets[0].derived):
        columns.pop(name, None)
    useless = [
        Suspect(name, "card" if held == CARD_NUMBERS else "personal", (held,))
        for name, held in private.items()
        if name in columns
    ]
    free = [name for name in columns if name not in {*roles.named, *private}]
    wanted = {*roles.keep, *roles.category}
    useless += [
        why
        for name in free
        if (why := left_out(name, columns[name]))
        and not (why.looks_like == "id" and name in wanted)
    ]
    names = sorted(columns.keys() - {suspect.column for suspect in useless}, key=_name_order)
    if not names and not derived:
        reasons = "".join(f" Column {suspect}" for suspect in useless[:3])
        raise RegraftError(f"No column is left to learn from.{reasons}")
    if len(names) > MAX_FEATURES:
        raise RegraftError(f"There are {len(names):,} features; the limit is {MAX_FEATURES:,}.")
    doubtful = [why for name in names if (why := misspelt(name, columns[name]))]
    doubtful += [why for name in names if name in free and (why := coded(name, columns[name]))]
    return (*(_feature(name, columns[name]) for name in names), *derived), useless + doubtful


def _name_order(name: str) -> tuple[str, str]:
    """V2 before V10. The order of a table's columns then has no bearing on the model."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), folded(name)), name


def _feature(name: str, parts: Sequence[Column]) -> Feature:
    """Rare categories are not kept: they teach the model what an unseen one is like."""
    counts: Counter[str] = Counter()
    for column in parts:
        if not isinstance(column, Categories):
            return Feature(name)
        codes, seen = np.unique(column.codes[column.codes >= 0], return_counts=True)
        counts.update({column.names[c]: n for c, n in zip(codes, seen.tolist(), strict=True)})
    if all(name.endswith(".0") and name[:-2].isdigit() for name in counts):
        # pandas writes codes so once one is missing. A message has the whole number.
        counts = Counter({plain_spelling(name): count for name, count in counts.items()})
    fewest = min(5, 1 + counts.total() // 500)
    known = sorted((c for c in counts if counts[c] >= fewest), key=lambda c: (-counts[c], c))
    return Feature(name, "category", tuple(known[:MAX_CATEGORIES]))


def examples_of(features: Sequence[Feature], dataset: Dataset) -> Examples:
    return Examples(encode(features, dataset.columns), dataset.labels, dataset.weights)
