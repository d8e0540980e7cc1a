"""Patterns that labels have confirmed, so that their frauds are not blamed on anything else."""

from collections.abc import Iterable, Mapping

import numpy as np

from regraft.arrays import Floats
from regraft.estimation.labelled import LabelledBatch
from regraft.estimation.parameters import PATTERNS, STRONG_NATS
from regraft.messages import CaseReport, ConfirmedPattern
from regraft.model.features import Kind
from regraft.model.rules import RuleSet


def is_confirmed(pattern: CaseReport) -> bool:
    return pattern.belief >= PATTERNS.confirming_posterior and pattern.evidence >= STRONG_NATS


def explained(
    confirmed: Iterable[ConfirmedPattern], batch: LabelledBatch, kinds: Mapping[str, Kind]
) -> Floats:
    """For each row, the rate of fraud that the patterns add at its time."""
    times, rates = batch.rows["time_ms"], np.zeros(len(batch))
    first_ms, last_ms = (times.min(), times.max()) if len(batch) else (np.inf, -np.inf)
    usable = (each for each in confirmed if each.rule.applies_to(kinds))
    current = [each for each in usable if (each.until_ms or last_ms) >= first_ms]
    if current:
        holds = RuleSet([each.rule for each in current]).holds(batch.columns(kinds))
        for pattern, inside in zip(current, holds, strict=True):
            inside &= (times >= pattern.since_ms) & (times <= (pattern.until_ms or last_ms))
            rates[inside] = np.maximum(rates[inside], pattern.rate)
    return rates
