"""A model whose base comes from another library. A labelled table gives it a tree and a history."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl
from scipy.stats import mannwhitneyu

from regraft.errors import RegraftError
from regraft.learning.imports import Imported, read_model
from regraft.learning.suspects import find_suspects
from regraft.model.features import Feature, encode
from regraft.offline.currencies import Converter
from regraft.offline.ids import repeats
from regraft.offline.tables import Roles, Source, find_column, load_dataset, to_frame
from regraft.offline.tables.cells import is_text
from regraft.offline.training.agreement import check_agreement, nameless_categories
from regraft.offline.training.assembly import draft, holdout_of, with_ensemble, with_history
from regraft.offline.training.examples import examples_of, labelled, need_both_classes
from regraft.offline.training.options import TrainOptions, benefit_matrix
from regraft.offline.training.profiled import History
from regraft.offline.training.report import Trained, TrainingReport, days_covered, reviews_a_day
from regraft.privacy import private_columns, refuse_private


def import_model(
    model: Any, source: Source, roles: Roles, options: TrainOptions, missing: float | None = None
) -> Trained:
    """`model` is a LightGBM or XGBoost file, or a fitted model. Its probabilities are kept.

    `missing` is the number that XGBoost was told to take for a missing value, or NaN for none.
    """
    if roles.base_field or options.base != "auto":
        raise RegraftError("The imported model is the base, so leave out --base and --base-field.")
    benefit_matrix(roles, options)
    imported = read_model(model, missing)
    text = [imported.names[place] for place in imported.categories] if imported.names else []
    frame = to_frame(source, [*text, *roles.entity_columns])
    roles = roles.for_learning(frame.columns, source)
    features = _features(imported, frame.columns, roles)
    money = options.money
    is_read = any(each.name == roles.amount for each in features[: imported.feature_count])
    if is_read and (money.minor_units or len(money.rates) > 1):
        # The base was fitted to amounts as they come, so the converted ones are a new feature.
        money = replace(money, original=roles.amount)
        roles = replace(roles, amount=f"{roles.amount} in {money.currency or 'whole units'}")
        features = (*features, Feature(str(roles.amount)))
    converter = Converter(roles.amount, money)
    frame, options = converter.frame(frame), replace(options, money=converter.money)
    # The model may know categories that this table lacks, and they are stored all the same.
    known = (pl.Series(each.name, each.categories) for each in features if each.categories)
    refuse_private(private_columns(known, roles.keep))
    for name in (f.name for f in features if f.kind == "number" and f.name in roles.category):
        raise RegraftError(f"The model reads {name!r} as a number, so leave out --category.")
    for place in imported.nameless:
        if is_text(frame[features[place].name]):
            raise nameless_categories(features[place].name)
    dataset = load_dataset(frame, roles, {feature.name: feature.kind for feature in features})
    check_agreement(imported, features, dataset.columns)
    history = History(dataset, options) if roles.profiled else None
    if history:
        # The base reads no profile, so it says by itself which payments are reviewed.
        dataset = history.replayed(imported.base.probability(encode(features, dataset.columns)))
        features = (*features, *(Feature(name, derived=True) for name in history.derived))
    examples = examples_of(features, labelled(dataset))
    need_both_classes(examples, roles)
    chance = imported.base.probability(examples.matrix)
    fraud = examples.labels == 1
    # By ranks, since a few frauds of a kind that is new to the model can have a low mean.
    if mannwhitneyu(chance[fraud], chance[~fraud], alternative="less").pvalue < 0.05:
        raise RegraftError(
            "The imported model gives fraud a lower probability than genuine transactions. "
            "Its class 1 must be fraud, and its columns must be this table's."
        )
    made = with_ensemble(
        draft(features, examples, roles, options), imported.base, examples, options.seed
    )
    figures = holdout_of(made, examples).figures(chance)
    report = TrainingReport(
        rows=len(examples),
        frauds=int(examples.labels.sum()),
        unlabelled=len(dataset) - len(examples),
        weight=roles.weight,
        holdout="the whole table, which flatters the model if it was fitted to it",
        figures=figures,
        reviews_a_day=reviews_a_day(figures, dataset.weights.sum(), days_covered(dataset)),
        suspects=tuple(find_suspects(features, examples)),
        repeated_ids=repeats(dataset.ids),
    )
    made = with_history(made, examples, options.seed)
    return Trained.of(history.completed(made) if history else made, report)


def _features(imported: Imported, columns: Sequence[str], roles: Roles) -> tuple[Feature, ...]:
    """The imported model's features in its order, and then the amount if it is not among them."""
    apart = {*roles.named, *roles.ignore, *roles.entity_columns} - {roles.amount}
    if imported.names is not None:
        names = [find_column(columns, name) for name in imported.names]
    else:
        names = [name for name in columns if name not in apart]
        if len(names) == imported.feature_count + 1 and roles.amount in roles.ignore:
            names.remove(roles.amount)
    if len(set(names)) != imported.feature_count:
        raise RegraftError(
            f"The model has {imported.feature_count} features and no names for them, so they are "
            f"the table's columns in order, but the table has {len(names)}. --ignore the others."
        )
    if roles.label in names:
        raise RegraftError(f"The model has the label, {roles.label!r}, among its features.")
    features = [
        Feature(name, "category", imported.categories[place])
        if place in imported.categories
        else Feature(name)
        for place, name in enumerate(names)
    ]
    if roles.amount and roles.amount not in names:
        features.append(Feature(roles.amount))
    return tuple(features)
