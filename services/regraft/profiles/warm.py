"""Profiles as a model's history left them, so that its first decisions are like its training's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from regraft.arrays import Ints, Records
from regraft.profiles.hashing import Key
from regraft.profiles.outcomes import OUTCOME
from regraft.profiles.payments import ROW


@dataclass(frozen=True, eq=False)
class Warm:
    payments: dict[str, Records]
    """For each entity's name, rows of type ROW."""
    outcomes: dict[str, Records]
    """Likewise, of type OUTCOME, in the order in which training took them to become known."""
    until_ms: int
    """The time of the history's last payment."""
    fingerprint: str
    """Of the key that its hashes are under."""
    key: Key | None = None
    """That key, if the model brings its own. A model's file holds it, and no topic does."""
    private: bool = False
    """Whether the hashes are of card numbers or personal details. Then no file holds the key."""

    def of(self, hashes: Mapping[str, Ints]) -> Self:
        """Only what concerns these entities, by name."""

        def own(tables: dict[str, Records], field: str) -> dict[str, Records]:
            return {n: r.compress(np.isin(r[field], hashes[n])) for n, r in tables.items()}

        return replace(
            self, payments=own(self.payments, "key"), outcomes=own(self.outcomes, "entity")
        )

    def rekeyed(self, old: Key, new: Key) -> Self:
        def moved(records: Records, field: str) -> Records:
            records = records.copy()
            records[field] = new.encrypt(old.decrypt(records[field]))
            return records

        return replace(
            self,
            payments={name: moved(rows, "key") for name, rows in self.payments.items()},
            outcomes={name: moved(rows, "entity") for name, rows in self.outcomes.items()},
            fingerprint=new.fingerprint,
            key=None,
        )

    def check(self, names: set[str]) -> None:
        """Raises ValueError if it could not safely be loaded."""
        for tables, kind in ((self.payments, ROW), (self.outcomes, OUTCOME)):
            if tables.keys() - names or any(
                rows.dtype != kind or rows.ndim != 1 for rows in tables.values()
            ):
                raise ValueError("its profiles do not match its entities")
