"""Turns a concentration into the start of one of the monitor's suspected patterns."""

from dataclasses import replace

import numpy as np

from regraft.arrays import Floats, Ints
from regraft.estimation.boxes import BETWEEN, DOWNWARD, OFF, SLOTS, UPWARD
from regraft.estimation.grid import TOP, Grid
from regraft.estimation.labelled import ROW, LabelledBatch
from regraft.messages import Transaction
from regraft.model.features import Kind
from regraft.model.rules import Condition, Rule
from regraft.profiles import Entity
from regraft.profiles.decay import MONTH_MS
from regraft.profiles.measures import MONTHS_FRAUDS

POSTERIOR = 0.5
"""The fraud was real, but chargebacks are weeks old, and it is as likely as not to be over."""


def by_profile(
    entity: str, example: Transaction, times_ms: Ints, time_ms: int
) -> tuple[Rule, Transaction]:
    """A region that holds an entity's next payments, and the example as one of them would look.

    No rule can name an entity, but its profile is about to count the chargebacks of `times_ms`. A
    model that has never seen such a count would not act on it unless a rule did.
    """
    feature = Entity(entity, entity).feature(MONTHS_FRAUDS)
    count = float(np.exp((times_ms - time_ms) / MONTH_MS).sum())
    numbers = example.numbers | {feature: count}
    return Rule((Condition(feature, above=count / 2),)), replace(example, numbers=numbers)


def grid_of(rule: Rule, example: Transaction, kinds: dict[str, Kind], traffic: Floats) -> Grid:
    """Around the example, with edges where the rule has them: traffic may come nowhere near."""
    grid = Grid.around(LabelledBatch.of(np.zeros(1, ROW), [example]), kinds, traffic)
    edges, names = grid.edges.copy(), list(grid.kinds)
    for condition in rule.conditions:
        own = edges[names.index(condition.feature)]
        bounds = [each for each in (condition.above, condition.at_most) if np.isfinite(each)]
        others = np.setdiff1d(own[np.isfinite(own)], bounds)[: TOP - len(bounds)]
        own[:] = np.inf
        own[: len(others) + len(bounds)] = np.sort(np.r_[others, bounds])
    return replace(grid, edges=edges)


def box_of(rule: Rule, grid: Grid) -> Ints:
    """The grid must have the rule's edges, and its seed must be within the rule."""
    box, names = np.tile([OFF, 0, TOP], (SLOTS, 1)), list(grid.kinds)
    for slot, condition in zip(box, rule.conditions, strict=False):
        place = names.index(condition.feature)
        edges = grid.edges[place]
        high = TOP if condition.at_most == np.inf else np.sum(edges < condition.at_most)
        low = np.sum(edges <= condition.above)
        slot[:] = (place, 1, 1) if grid.matched[place] else (place, low, high)
    return box


def favouring(box: Ints, prior: Floats, grid: Grid) -> Floats:
    """The prior, with each of the box's conditions about as likely as all others together.
    A handful of labels would otherwise outweigh what hundreds of chargebacks have shown."""
    prior = prior.copy()
    for place, low, high in box[box[:, 0] != OFF]:
        if high == TOP or grid.matched[place]:
            prior[UPWARD, place, low] += len(grid.kinds)
        elif low == 0:
            prior[DOWNWARD, place, high] += len(grid.kinds)
        else:
            prior[BETWEEN, place, [low, high]] += len(grid.kinds) ** 0.5
    return prior
