"""How many rows a backtest scores before it lets the monitor and the updater react."""

import numpy as np

from regraft.arrays import Ints
from regraft.monitor.plan import ROUND
from regraft.offline.loop import Loop
from regraft.settings import Budget

SHORT_SHARE, SHORT_BOUNDS = 1 / 1500, (16, 400)
"""A short batch is this share of the rows, within these bounds."""
GROWTH, MOST_GROWTH = 1.5, 8
PROMISING_BELIEF, SETTLED_LABELS = 0.1, 60


class Pace:
    """Batches are short while something is being found out, and grow while nothing changes.

    It goes by what the loop has already said, so it tells the loop nothing of the rows to come.
    """

    def __init__(self, times_ms: Ints, budget: Budget) -> None:
        self._short = self._rows = int(np.clip(len(times_ms) * SHORT_SHARE, *SHORT_BOUNDS))
        labels = budget.income(len(times_ms), int(times_ms[-1] - times_ms[0]))
        # One plan buys at most a round of labels for each lead.
        a_round = ROUND * len(times_ms) / max(labels, 1)
        self._long = int(np.clip(a_round, self._short, MOST_GROWTH * self._short))
        self._version = 0

    def rows(self, loop: Loop) -> int:
        assert loop.scorer.live is not None
        cases = loop.report.cases if loop.report else []
        young = any(c.belief > PROMISING_BELIEF and c.labels < SETTLED_LABELS for c in cases)
        changed, self._version = loop.scorer.live.version != self._version, loop.scorer.live.version
        self._rows = self._short if young or changed else min(int(GROWTH * self._rows), self._long)
        return self._rows
