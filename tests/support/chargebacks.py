"""Simulated decisions in a log, with the chargebacks' core beside it."""

from dataclasses import replace
from datetime import date
from itertools import count

import numpy as np

from regraft.chargebacks.core import Chargebacks
from regraft.decision_log import MemoryLog
from regraft.durations import DAY, MINUTE
from regraft.messages import Chargeback, ChargebackReport, WindowChargebacks
from regraft.model.features import Feature
from regraft.settings import Settings
from tests.support.blocks import block
from tests.support.console import small_model, version

START_MS, SINCE = 1_704_067_200_000, date(2024, 1, 1)
FEATURES = (Feature("amount"), Feature("risk"), Feature("country", "category"))
REVIEW_COST = 5


def a_day(day, rows, rng, rate=0.01, flagged=0.0):
    """A block whose probabilities are right, and its frauds."""
    ids = [f"{day}-{row}" for row in range(rows)]
    risk, amounts = rng.normal(size=rows), rng.lognormal(4, 1, rows)
    features = {
        "amount": amounts,
        "risk": risk,
        "country": rng.choice([*"ABCDEFGH"], rows).tolist(),
    }
    entities = {"card": rng.integers(1, 10**5, rows), "merchant": rng.zipf(1.3, rows) % 500 + 1}
    times_ms = START_MS + day * DAY + np.sort(rng.integers(DAY, size=rows))
    made = block(ids, int(times_ms[-1]), times_ms, features, entities)
    probability = np.minimum(rate * np.exp(risk - 0.5), 1)
    facts = {"probability": probability, "amount": amounts, "flagged": rng.random(rows) < flagged}
    return replace(made, facts=made.facts | facts), rng.random(rows) < probability


class Shop:
    """Windows are a day long."""

    def __init__(self, seed=0, **chargebacks):
        self.settings = Settings(chargebacks=chargebacks, monitor={"window": DAY})
        self.log, self.rng = MemoryLog(120 * DAY), np.random.default_rng(seed)
        self.core = Chargebacks(self.settings, self.log)
        self.now_ms, self.days, self.outputs, self._imports = START_MS, [], [], count()
        self.step(version(1, model=small_model(features=FEATURES)))

    def trade(self, rows=1000, **options):
        """Logs the next day, and returns its block and its frauds."""
        self.days.append(day := a_day(len(self.days), rows, self.rng, **options))
        self.log.add(day[0])
        self.now_ms = max(self.now_ms, START_MS + len(self.days) * DAY)
        return day

    def step(self, *inputs):
        self.now_ms += MINUTE
        self.outputs += (outputs := self.core.step(inputs, self.now_ms))
        return outputs

    def send(self, *rows):
        """Ids or chargebacks, as one import. Returns its receipt."""
        rows = [Chargeback(each) if isinstance(each, str) else each for each in rows]
        name = str(next(self._imports))
        self.step(*(replace(each, import_id=name, import_size=len(rows)) for each in rows))
        return self.report.receipts[-1]

    def wait(self):
        """Until all that can mature has done so."""
        for _ in range(25):
            self.step()

    def restart(self):
        snapshot, self.core = self.core.snapshot(), Chargebacks(self.settings, self.log)
        self.core.restore(snapshot)

    def all(self, kind):
        return [each for each in self.outputs if isinstance(each, kind)]

    @property
    def report(self):
        return self.all(ChargebackReport)[-1]

    @property
    def windows(self):
        """By the number of the day."""
        return {(each.start_ms - START_MS) // DAY: each for each in self.all(WindowChargebacks)}


def ids_where(made, chosen):
    return made.ids[np.flatnonzero(chosen)].tolist()
