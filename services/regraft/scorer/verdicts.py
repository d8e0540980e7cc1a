"""Labels as outcomes for profiles. A label carries its payment's entities, so nothing is joined."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from regraft.arrays import Records
from regraft.durations import DAY
from regraft.messages import Label
from regraft.model.columns import Texts
from regraft.profiles import OUTCOME, digests
from regraft.profiles.outcomes import CHARGEBACK, FRAUD, GENUINE, UNKNOWN, payment_keys
from regraft.profiles.state import EARLIEST_MS

WILD = 365 * DAY
"""No payment is dated this long after its label, even in a simulation that runs ahead."""


def outcomes_of(labels: Sequence[Label]) -> dict[str, Records]:
    """For each entity's name, in the labels' order."""
    known = [(x, x.transaction) for x in labels if x.transaction and x.transaction.entities]
    if not known:
        return {}
    ids = digests(Texts.of([label.transaction_id for label, _ in known]))
    keys = payment_keys(ids, np.array([payment.time_ms for _, payment in known], np.int64))
    found = defaultdict(list)
    for key, (label, payment) in zip(keys.tolist(), known, strict=True):
        known_at_ms, paid_ms = label.labelled_at_ms, max(payment.time_ms, EARLIEST_MS)
        time_ms = known_at_ms if paid_ms > known_at_ms + WILD else paid_ms
        for name, entity in payment.entities.items():
            found[name].append((key, entity, time_ms, known_at_ms, payment.amount, _verdict(label)))
    return {name: np.array(rows, OUTCOME) for name, rows in found.items()}


def _verdict(label: Label) -> int:
    if label.verdict == "fraud":
        return FRAUD if label.requested else CHARGEBACK
    return GENUINE if label.verdict == "genuine" else UNKNOWN
