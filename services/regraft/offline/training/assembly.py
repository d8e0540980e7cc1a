"""What every model gets, whatever its base: a cost rule, a tree for drift and a history."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regraft.durations import SECOND
from regraft.errors import RegraftError
from regraft.learning.measures import Holdout
from regraft.learning.sampling import interest_of, thinned
from regraft.learning.trees import fit_tree, measured
from regraft.model.base import Ensemble, log_odds
from regraft.model.features import Feature
from regraft.model.history import Examples
from regraft.model.model import Model
from regraft.model.nodes import LEAF, Nodes
from regraft.offline.tables import Roles
from regraft.offline.time_units import unit_ms
from regraft.offline.training.options import TrainOptions, benefit_matrix

HISTORY_CELLS = 800_000
DRIFT_LEAVES = 48
DRIFT_ROWS = 8000
DRIFT_LEAF_SHARE = 0.004


def draft(
    features: tuple[Feature, ...], examples: Examples, roles: Roles, options: TrainOptions
) -> Model:
    """A model with its cost rule in place, and a tree of one leaf."""
    typical = 0.0
    if roles.amount:
        place = [feature.name for feature in features].index(roles.amount)
        typical = typical_amount(examples, place, roles.amount)
    leaf = measured(Nodes.of_numbers([LEAF], [0], [LEAF], [LEAF], [False]), examples)
    benefit = benefit_matrix(roles, options)
    return Model(
        features, leaf, examples, benefit, roles.amount, typical,
        id_field=roles.id, time_field=_live_time(roles), money=options.money,
    )  # fmt: skip


def typical_amount(examples: Examples, place: int, name: str) -> float:
    amounts = examples.typical[:, place]
    if not len(amounts := amounts[np.isfinite(amounts) & (amounts > 0)]):
        raise RegraftError(f"Column {name!r} holds no amount above zero.")
    return float(np.median(amounts))


def _live_time(roles: Roles) -> str | None:
    """Scorers read one field as an instant, so a date alone or a count of hours would mislead."""
    in_parts = roles.time_of_day or unit_ms(roles.time_unit or "s") > SECOND
    return None if in_parts else roles.time


def holdout_of(model: Model, examples: Examples) -> Holdout:
    return Holdout(examples, model.amounts(examples.matrix), model.benefit)


def history_rows(features: Sequence[Feature]) -> int:
    return int(np.clip(HISTORY_CELLS // len(features), 3000, 25_000))


def with_history(model: Model, examples: Examples, seed: int) -> Model:
    """Keeps the rare class and the rows that resemble it, since a rebuild learns most from them."""
    interest = interest_of(examples, model.decide({}, examples.matrix).probability)
    return replace(model, history=thinned(examples, history_rows(model.features), seed, interest))


def with_ensemble(model: Model, base: Ensemble, examples: Examples, seed: int) -> Model:
    """The tree follows the base's odds. Labels would leave most traffic in one leaf."""
    sample = thinned(examples, min(history_rows(model.features), DRIFT_ROWS), seed)
    guide = np.clip(log_odds(base.probability(sample.matrix)), -12, 12)
    tree = fit_tree(
        model.features, sample, DRIFT_LEAVES, seed, min_share=DRIFT_LEAF_SHARE, guide=guide
    )
    return replace(model, base=base, tree=measured(tree.nodes, examples))
