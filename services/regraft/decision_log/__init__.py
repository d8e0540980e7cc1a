"""The decision log: every decision, with the features and the version that made it."""

from regraft.decision_log.block import Block
from regraft.decision_log.log import DecisionLog, Extent, Gap
from regraft.decision_log.memory import MemoryLog
from regraft.decision_log.rows import entities_of, entity_column, features_of
from regraft.decision_log.stored import StoredLog

__all__ = [
    "Block",
    "DecisionLog",
    "Extent",
    "Gap",
    "MemoryLog",
    "StoredLog",
    "entities_of",
    "entity_column",
    "features_of",
]
