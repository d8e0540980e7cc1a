"""Keeps each reporting window's chargebacks and matured loss, and says which have changed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from regraft.arrays import Records
from regraft.chargebacks.loss import Development
from regraft.chargebacks.maturity import Maturity, WindowSums
from regraft.messages import WindowChargebacks
from regraft.settings import MonitorSettings

LEAST_LOGGED = 0.999
"""The share of a window's decisions that the log must hold for its chargebacks to speak for it,
as a chargeback of any other is never joined."""


@dataclass
class Windows:
    """By start. They last as long as the log keeps their decisions, whatever the monitor keeps."""

    length_ms: int = 0
    written: dict[int, WindowChargebacks] = field(default_factory=dict)
    decided: dict[int, int] = field(default_factory=dict)
    """Their transactions, as the monitor counted them."""

    @property
    def latest_matured(self) -> WindowChargebacks | None:
        facts = (each for each in self.written.values() if each.matured_loss is not None)
        return max(facts, key=lambda each: each.start_ms, default=None)

    def restate(
        self, missed: Records, maturity: Maturity, settings: MonitorSettings, oldest_ms: int
    ) -> Iterator[WindowChargebacks]:
        """`missed` are the ledger's. Windows from before `oldest_ms` are forgotten."""
        missed = missed[np.argsort(missed["time_ms"], kind="stable")]
        times_ms = np.ascontiguousarray(missed["time_ms"])
        development = Development(missed[maturity.matured_among(times_ms)])
        charged = np.unique(times_ms - (times_ms - settings.window_origin_ms) % self.length_ms)
        for start_ms in sorted(
            {*charged.tolist(), *maturity.windows, *self.written, *self.decided}
        ):
            if start_ms < oldest_ms:
                for each in (self.written, self.decided, maturity.windows):
                    each.pop(start_ms, None)
                continue
            own = missed[slice(*times_ms.searchsorted([start_ms, start_ms + self.length_ms]))]
            window, was = self._of(start_ms, own, maturity, development), self.written.get(start_ms)
            # Each chargeback moves the development a little: no news for a matured window.
            same_fact = was and window.matured_loss is not None and _facts(was) == _facts(window)
            if window != was and not same_fact and (was or len(own) or window.transactions):
                self.written[start_ms] = window
                yield window

    def _of(
        self, start_ms: int, own: Records, maturity: Maturity, development: Development
    ) -> WindowChargebacks:
        end_ms, sums = start_ms + self.length_ms, maturity.windows.get(start_ms, WindowSums())
        # A window stays matured when its periods are forgotten.
        was = self.written.get(start_ms)
        matured = maturity.has_matured(start_ms, end_ms) or bool(
            was and was.matured_loss is not None
        )
        logged, stake = sums.matured if matured else sums.logged, float(own["stake"].sum())
        window = WindowChargebacks(start_ms, end_ms, logged, len(own), stake)
        if not logged or logged < LEAST_LOGGED * self.decided.get(start_ms, 0):
            return window
        if matured and not math.isnan(sums.other_loss):
            window = replace(window, matured_loss=sums.other_loss + stake)
        if (age_ms := maturity.age_ms(start_ms, end_ms)) is None:
            return window
        returned = development.returned_of(age_ms, self.length_ms)
        return replace(window, returned=returned, projected=development.project(own, age_ms))


def _facts(window: WindowChargebacks) -> tuple[float | None, int]:
    return window.matured_loss, window.chargebacks
