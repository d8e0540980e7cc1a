"""When to fit the model again, and on what."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regraft.arrays import Floats
from regraft.core import Job, Rebuilt
from regraft.estimation.evidence import Evidence
from regraft.learning.refit import refit
from regraft.model.features import encode
from regraft.model.history import Examples
from regraft.model.model import Model

PERIOD_SHARE, PERIOD_BOUNDS = 0.004, (35, 5000)
"""A period is as many bought labels as this share of the training rows, within these bounds."""
MOST_PERIODS = 8
"""Each trial in a row that shows no clear gain adds a period to the wait, up to this."""
LABELS = 6000, 12_000
"""The latest bought labels and reviews that a rebuild uses."""
EMPHASES = (3.0, 30.0), (4.0, 6.0)
"""A recent label's weight, and its half-life in periods: as more data, or as news of a changed
world. A lost trial switches between them."""


def period(model: Model) -> int:
    return int(np.clip(model.tree.seen[0] * PERIOD_SHARE, *PERIOD_BOUNDS))


@dataclass
class Rebuilds:
    started: int = 0
    running: bool = False
    labels_since: int = 0
    lost: int = 0
    needless_in_a_row: int = 0

    def due(self, model: Model) -> bool:
        # A job that has failed never answers, so it is not waited for without end.
        periods = MOST_PERIODS if self.running else min(1 + self.needless_in_a_row, MOST_PERIODS)
        return self.labels_since >= periods * period(model)

    def start(self) -> None:
        self.started, self.running, self.labels_since = self.started + 1, True, 0

    def job(self, model: Model, evidence: Evidence, seed: int) -> Job:
        # The job runs aside, while the ledger's own dictionaries go on changing.
        evidence = replace(evidence, fields=dict(evidence.fields), names=dict(evidence.names))
        weight, half_life = EMPHASES[self.lost % len(EMPHASES)]
        age = np.cumsum(evidence.bought[::-1])[::-1] / period(model)
        return partial(
            _rebuild, self.started, model, evidence, weight * 0.5 ** (age / half_life), seed
        )

    def judged(self, won: bool, gained: bool) -> None:
        self.lost += not won
        self.needless_in_a_row = 0 if gained else self.needless_in_a_row + 1


def _rebuild(job: int, model: Model, evidence: Evidence, emphasis: Floats, seed: int) -> Rebuilt:
    history, columns = model.history, evidence.columns(model.kinds)
    # Labels were chosen by their features alone, so any weights are fair. The root of the usual
    # 1 / chance keeps one audited fraud from bending the model.
    weights = emphasis / np.sqrt(evidence.rows["chance"])
    examples = Examples(
        np.asfortranarray(np.concatenate([history.matrix, encode(model.features, columns)])),
        np.concatenate([history.labels, evidence.labels]),
        np.concatenate([history.weights, weights]),
    )
    return Rebuilt(job, refit(model, examples, seed + job))
