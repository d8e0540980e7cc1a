"""Summaries of a scored batch, which are all that the other parts learn of unlabelled traffic."""

import numpy as np

from regraft.arrays import Bools, Codes, Floats, Ints, compiled
from regraft.estimation.reference import Reference
from regraft.messages import Totals, Traffic
from regraft.model.batch import Batch
from regraft.model.model import Decisions
from regraft.settings import MonitorSettings

MAX_WINDOWS = 64
"""A batch whose times are scattered over more windows than this is summarised in as many runs."""


def summarise(
    batch: Batch,
    matrix: Floats,
    decisions: Decisions,
    bought: Bools,
    reference: Reference,
    version: int,
    settings: MonitorSettings,
) -> list[Traffic]:
    tree, benefit = reference.model.tree, reference.model.benefit
    summaries = []
    for rows in _by_window(batch.times_ms, settings):
        flagged, amounts = decisions.flagged[rows], decisions.amounts[rows]
        times, partitions = batch.times_ms[rows], batch.partitions[rows]
        place = decisions.tree_place[rows]
        counts = np.bincount(place)
        reached = np.flatnonzero(counts)
        sums = _sums(flagged, decisions.probability[rows], benefit.stake(flagged, amounts))
        present = np.flatnonzero(np.bincount(partitions)).tolist()
        totals = Totals(
            len(flagged),
            int(np.count_nonzero(flagged)),
            float(amounts.sum()),
            float(benefit.loss_if_genuine(flagged, amounts).sum()),
            *sums,
        )
        summaries.append(
            Traffic(
                time_ms=_median(times),
                partitions=present,
                partition_times_ms=[_median(times[partitions == one]) for one in present],
                model_version=version,
                totals=totals,
                labels_bought=int(np.count_nonzero(bought[rows])),
                leaves=tree.ids[reached].tolist(),
                leaf_counts=counts[reached].tolist(),
                leaf_amounts=np.bincount(place, amounts)[reached].tolist(),
                histograms=reference.histograms(np.asfortranarray(matrix[rows])).ravel().tolist(),
            )
        )
    return summaries


def _by_window(times_ms: Ints, settings: MonitorSettings) -> list[slice] | list[Ints]:
    if settings.window_start(int(times_ms.min())) == settings.window_start(int(times_ms.max())):
        return [slice(None)]
    windows = (times_ms - settings.window_origin_ms) // settings.window
    order = np.argsort(windows, kind="stable")
    breaks = np.flatnonzero(np.diff(windows[order])) + 1
    return np.split(order, breaks[:: 1 + len(breaks) // MAX_WINDOWS])


def _median(times_ms: Ints | Codes) -> int:
    # Some dozens of evenly spaced times are as proof against a wild one as all of them.
    spaced = np.sort(times_ms[:: 1 + len(times_ms) // 64])
    return int(spaced[(len(spaced) - 1) // 2])


@compiled
def _sums(flagged: Bools, probability: Floats, stakes: Floats) -> tuple[float, ...]:
    """The fields of Totals from `passed_stake` on."""
    passed_stake = missed_loss = variance = caught_loss = missed = caught = 0.0
    for row in range(len(flagged)):
        p, stake = probability[row], stakes[row]
        if flagged[row]:
            caught_loss += p * stake
            caught += p
        else:
            passed_stake += stake
            missed_loss += p * stake
            variance += p * (1 - p) * stake * stake
            missed += p
    return passed_stake, missed_loss, variance, caught_loss, missed, caught
