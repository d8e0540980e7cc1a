"""When to fit the model again, and on what."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regraft.arrays import Floats
from regraft.chargebacks.sample import MaturedSample
from regraft.core import Job, Rebuilt
from regraft.durations import HOUR
from regraft.estimation.labelled import LabelledBatch
from regraft.estimation.parameters import REFITS
from regraft.learning.refit import refit
from regraft.learning.repairs import without_expansions
from regraft.learning.sampling import joined
from regraft.model.features import encode
from regraft.model.history import Examples
from regraft.model.model import Model


def period(model: Model, matured: float = 0) -> float:
    """In bought labels. A model that has seen more needs more before it has something to learn."""
    seen = model.tree.seen[0] + matured
    return float(np.clip(seen * REFITS.period_share, REFITS.shortest_period, REFITS.memory / 2))


@dataclass
class RefitSchedule:
    started: int = 0
    """The number of the last job. The result of any other is of no use."""
    running: bool = False
    labels_since: int = 0
    started_ms: int = 0

    def is_due(self, model: Model, time_ms: int, matured: MaturedSample) -> bool:
        """An hour of event time apart at least, as every version is kept."""
        # A job that has failed never answers, so it is waited for only until the next is overdue.
        enough = self.labels_since >= period(model, matured.transactions) * (1 + self.running)
        return (enough or matured.is_due) and abs(time_ms - self.started_ms) >= HOUR

    def start(self, time_ms: int) -> None:
        self.started, self.running = self.started + 1, True
        self.labels_since, self.started_ms = 0, time_ms

    def job(self, live: Model, labelled: LabelledBatch, matured: LabelledBatch, seed: int) -> Job:
        return partial(_refit, self.started, live.bare, labelled, matured, seed + self.started)


def _refit(
    job: int, model: Model, labelled: LabelledBatch, matured: LabelledBatch, seed: int
) -> Rebuilt:
    # Labels were chosen by their features alone, so any weights are fair.
    age = np.cumsum(labelled.bought[::-1])[::-1] / period(model)
    # Matured rows bring the recent past in full, so these need not stand in for it.
    weight = 1 if len(matured) else REFITS.weight
    recent = _examples(model, labelled, weight * 2 ** (-age / REFITS.half_life))
    examples = joined(
        [model.history, _examples(model, matured, 1 / matured.rows["chance"]), recent]
    )
    return Rebuilt(job, refit(replace(model, tree=without_expansions(model.tree)), examples, seed))


def _examples(model: Model, batch: LabelledBatch, weights: Floats) -> Examples:
    return Examples(encode(model.features, batch.columns(model.kinds)), batch.labels, weights)
