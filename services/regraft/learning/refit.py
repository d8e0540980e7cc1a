"""The rebuild: a model fitted again to its history and recent labels."""

from dataclasses import replace

import numpy as np

from regraft.learning.boosting import STAGES, Recipe, fit_boosted
from regraft.learning.one_scan import averaged, batch_tree
from regraft.learning.sampling import interest_of, part, rare_count, thinned
from regraft.learning.trees import fit_plain_tree, measured
from regraft.model.base import Ensemble
from regraft.model.history import Examples
from regraft.model.model import Model

RECIPE = Recipe(trees=110, learning_rate=0.05, categories_by_rate=False)
"""No holdout stops a refit early, so it takes shorter steps than the first fit. It has this many
trees at least: a base may have been cut short because its history drifted. Most recent labels are
of flagged payments, so a category's rate among them is the old model's doing."""
LEAF_SCALES = RECIPE.leaf_scale, 0.9
"""Trees grow to the second where the first fit's holdout wanted as many as it could have. Where it
wanted few, fraud is simple, and large trees would learn noise."""
ROWS_A_FRAUD, FEWEST_ROWS = 7, 10_000
"""The old base knows which rows tell most, so a new one needs fewer than the first did."""
FRAUDS_A_BATCH = 100


def refit(model: Model, examples: Examples, seed: int) -> Model | None:
    """None where the base came from elsewhere, or the examples are all of one class.

    A base is fitted again under the same splits, ids and traffic reference, with multipliers of 1.
    With no base the tree is, and its ids start from 0. Grafts and history stay as they are.
    """
    examples = part(examples, examples.weights > 0)
    if not rare_count(examples):
        return None
    match model.base:
        case None:
            return replace(model, tree=fit_plain_tree(model.features, examples, seed))
        case Ensemble(kind="boosted") as old:
            rows = max(ROWS_A_FRAUD * rare_count(examples), FEWEST_ROWS)
            interest = interest_of(examples, old.probability(examples.matrix))
            count = max(len(old.roots), RECIPE.trees)
            scale = float(np.interp(count, (RECIPE.trees, STAGES[-1]), LEAF_SCALES))
            recipe = replace(
                RECIPE, trees=count, leaf_scale=scale, floor=old.floor, ratios=old.ratios
            )
            base = fit_boosted(
                model.features, thinned(examples, rows, seed, interest), seed, recipe
            )
        case Ensemble(kind="one-scan", ratios=ratios):
            count = int(np.clip(rare_count(examples) // FRAUDS_A_BATCH, 1, 32))
            dealt = np.array_split(np.random.default_rng(seed).permutation(len(examples)), count)
            trees = [batch_tree(model.features, part(examples, r), ratios, seed) for r in dealt]
            base = averaged(trees, ratios)
        case _:
            return None
    rate = measured(model.tree.nodes, examples).rate
    tree = replace(model.tree, rate=rate, multiplier=np.ones(len(rate)))
    return replace(model, tree=tree, base=base)
