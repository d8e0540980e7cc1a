"""What Regraft remembers of each card, merchant or device, and the features that it gives.

There is no I/O here and no clock. Training, `score`, the backtest and scorers all run this code.
"""

from regraft.profiles.hashing import Key, digests
from regraft.profiles.measures import CARD, Entity
from regraft.profiles.outcomes import OUTCOME, OutcomeTable
from regraft.profiles.payments import ROW, Payments, ProfileTable
from regraft.profiles.state import Observed, Profiles
from regraft.profiles.warm import Warm

__all__ = [
    "CARD",
    "OUTCOME",
    "ROW",
    "Entity",
    "Key",
    "Observed",
    "OutcomeTable",
    "Payments",
    "ProfileTable",
    "Profiles",
    "Warm",
    "digests",
]
