"""Turns a concentration into the start of one of the monitor's suspected patterns."""

import numpy as np

from regraft.arrays import Ints
from regraft.estimation.boxes import OFF, SLOTS
from regraft.estimation.grid import TOP, Grid
from regraft.estimation.labelled import ROW, LabelledBatch
from regraft.messages import Transaction
from regraft.model.rules import Rule

POSTERIOR = 0.5
"""The fraud was real, but chargebacks are weeks old, and it is as likely as not to be over."""


def seed_of(example: Transaction, time_ms: int) -> LabelledBatch:
    """Dated `time_ms`, as the question is whether the fraud goes on now."""
    rows = np.zeros(1, ROW)
    rows["label"], rows["time_ms"] = 1, time_ms
    return LabelledBatch.of(rows, [example])


def box_of(rule: Rule, grid: Grid) -> Ints:
    """The smallest box of the grid that holds the rule. The grid's seed must be within the rule."""
    box, names = np.tile([OFF, 0, TOP], (SLOTS, 1)), list(grid.kinds)
    for slot, condition in zip(box, rule.conditions, strict=False):
        place = names.index(condition.feature)
        edges = grid.edges[place]
        bins = np.sum(edges <= condition.above), np.sum(edges < condition.at_most)
        slot[:] = (place, 1, 1) if grid.matched[place] else (place, *bins)
    return box
