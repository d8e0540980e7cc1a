"""Chooses the base on a holdout, and fits the model to the whole table."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from regraft.arrays import Bools
from regraft.errors import RegraftError
from regraft.learning.boosting import Recipe, fit_boosted, telling_sample, tune
from regraft.learning.measures import Figures
from regraft.learning.ratios import find_ratios
from regraft.learning.sampling import part, rare_count, thinned
from regraft.learning.suspects import find_suspects
from regraft.learning.trees import PLAIN_ROWS, fit_plain_tree, fit_tree, measured
from regraft.learning.upstream import fit_upstream
from regraft.model.history import Examples
from regraft.model.model import Model
from regraft.offline.bought import with_rows_as_they_came
from regraft.offline.currencies import Converter, load_converted, with_currency_as_category
from regraft.offline.ids import repeats
from regraft.offline.tables import Dataset, Roles, Source, open_batches
from regraft.offline.time_units import check_unit
from regraft.offline.training.assembly import (
    DRIFT_LEAF_SHARE,
    DRIFT_LEAVES,
    draft,
    holdout_of,
    with_ensemble,
    with_history,
)
from regraft.offline.training.examples import (
    choose_features,
    examples_of,
    labelled,
    need_both_classes,
)
from regraft.offline.training.options import TrainOptions, benefit_matrix
from regraft.offline.training.profiled import History
from regraft.offline.training.report import Trained, TrainingReport, days_covered, reviews_a_day
from regraft.offline.training.scan import batch_count, dealt, train_by_scan

Progress = Callable[[str], None]

HELD_OUT = 0.25
FEWEST_TO_HOLD_OUT = 8
FEWEST_TO_BOOST = 20
FEWEST_TO_JUDGE = 30
"""All count the rows of the rarer class: the last in the holdout, the others in the table."""


def train(
    source: Source, roles: Roles, options: TrainOptions, progress: Progress = lambda _: None
) -> Trained:
    """A one-scan base never holds the whole table in memory, unless it has profiles."""
    _check(roles, options)
    progress("Reading")
    if options.base != "one-scan" or roles.profiled:
        dataset, money = load_converted(source, roles, options.money)
        return train_dataset(dataset, replace(options, money=money), progress)
    converter = Converter(roles.amount, options.money)
    roles = with_currency_as_category(roles, options.money)
    count = partial(batch_count, options=options)
    batches = open_batches(source, roles, count, options.seed, converter.chunks)
    options = replace(options, money=converter.money)
    rest = iter(batches)
    first = next(rest)
    check_unit(first.roles.time, roles.time_unit, first.times_ms)
    return train_by_scan(chain([first], rest), batches.count, batches.rows, options, progress)


def train_dataset(
    dataset: Dataset, options: TrainOptions, progress: Progress = lambda _: None
) -> Trained:
    """Chooses and measures on the last rows, then fits the chosen model to all of them."""
    _check(dataset.roles, options)
    known = labelled(dataset)
    need_both_classes(Examples(np.zeros((len(known), 0)), known.labels, known.weights), known.roles)
    if not dataset.roles.profiled:
        return _fitted(dataset, options, progress)
    history = History(dataset, options)
    trained = _fitted(history.replayed_by_pilots(progress), options, progress)
    return replace(trained, model=history.completed(trained.model))


def _fitted(dataset: Dataset, options: TrainOptions, progress: Progress) -> Trained:
    known, seed = labelled(dataset), options.seed
    if options.base == "one-scan":
        count = batch_count(len(dataset), options)
        return train_by_scan(dealt(dataset, count, seed), count, len(dataset), options, progress)
    features, suspects = choose_features([known])
    examples = examples_of(features, with_rows_as_they_came(known))
    trial = _Trial(draft(features, examples, known.roles, options), known.roles, options)
    held, holdout = _held_out(examples)
    figures = None
    if rare_count(examples) >= FEWEST_TO_HOLD_OUT:
        progress("Measuring on a holdout")
        figures = trial.choose(part(examples, ~held), part(examples, held))
    progress("Fitting to all the rows")
    report = TrainingReport(
        rows=len(known),
        frauds=int(known.labels.sum()),
        unlabelled=len(dataset) - len(known),
        weight=known.roles.weight,
        holdout=holdout,
        figures=figures,
        reviews_a_day=reviews_a_day(figures, dataset.weights.sum(), days_covered(dataset)),
        candidates=trial.saved,
        suspects=(*suspects, *find_suspects(features, examples)),
        skipped=dataset.skipped,
        repeated_ids=repeats(dataset.ids) if dataset.roles.id else 0,
    )
    return Trained.of(with_history(trial.fit(examples), examples, seed), report)


def _check(roles: Roles, options: TrainOptions) -> None:
    benefit_matrix(roles, options)
    if roles.base_field and options.base != "auto":
        raise RegraftError("--base-field is the base, so leave out --base.")


def _held_out(examples: Examples) -> tuple[Bools, str]:
    """The last rows, unless the table is sorted by label or its fraud is all at one end."""
    held = np.arange(len(examples)) >= (1 - HELD_OUT) * len(examples)
    classes = [np.flatnonzero(examples.labels == label) for label in (0, 1)]
    if all(0.05 < held[rows].mean() < 0.8 for rows in classes):
        return held, "the last quarter, held out"
    for rows in classes:
        held[rows] = np.arange(len(rows)) >= (1 - HELD_OUT) * len(rows)
    return held, "the last quarter of each class, held out"


class _Trial:
    """The kind of model to fit, and what a holdout has said about it."""

    def __init__(self, model: Model, roles: Roles, options: TrainOptions) -> None:
        self.saved: dict[str, float] = {}
        self._model, self._seed, self._score = model, options.seed, roles.base_field
        self._recipe = Recipe(ratios=find_ratios(model.features, model.history, model.amount))
        self._base = options.base
        if self._base == "auto" and (self._score or rare_count(model.history) < FEWEST_TO_BOOST):
            self._base = "none"

    def choose(self, early: Examples, late: Examples) -> Figures:
        holdout = holdout_of(self._model, late)
        if self._base == "none":
            return holdout.figures(self.fit(early).decide({}, late.matrix).probability)
        features, ratios = self._model.features, self._recipe.ratios
        sample = telling_sample(features, early, ratios, self._seed)
        self._recipe, base = tune(features, sample, late, ratios, self._seed)
        chances = {"boosted": base.probability(late.matrix)}
        if self._base == "auto" and rare_count(late) < FEWEST_TO_JUDGE:
            self._base = "boosted"
        if self._base == "auto":
            chances["none"] = self._plain(early).decide({}, late.matrix).probability
            self.saved = {name: float(holdout.savings(p).sum()) for name, p in chances.items()}
            enough = holdout.about_as_good(chances["none"], chances["boosted"])
            self._base = "none" if enough else "boosted"
        return holdout.figures(chances[self._base])

    def fit(self, examples: Examples) -> Model:
        if self._score:
            return self._upstream(examples, list(self._model.kinds).index(self._score))
        if self._base == "none":
            return self._plain(examples)
        features = self._model.features
        sample = telling_sample(features, examples, self._recipe.ratios, self._seed)
        base = fit_boosted(features, sample, self._seed, self._recipe)
        return with_ensemble(self._model, base, examples, self._seed)

    def _plain(self, examples: Examples) -> Model:
        return replace(self._model, tree=fit_plain_tree(self._model.features, examples, self._seed))

    def _upstream(self, examples: Examples, place: int) -> Model:
        """The tree is fitted without the score, so that it can decide where that is missing."""
        blind = thinned(examples, PLAIN_ROWS, self._seed)
        blind = replace(blind, matrix=blind.matrix.copy("F"))
        blind.matrix[:, place] = np.nan
        features = self._model.features
        tree = fit_tree(features, blind, DRIFT_LEAVES, self._seed, min_share=DRIFT_LEAF_SHARE / 4)
        base = fit_upstream(place, examples)
        return replace(self._model, base=base, tree=measured(tree.nodes, examples))
