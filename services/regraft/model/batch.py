"""A batch of transactions, as the scorer takes it."""

from dataclasses import dataclass, field

from regraft.arrays import Codes, Ints
from regraft.model.columns import Columns, Texts


@dataclass(frozen=True, eq=False)
class Batch:
    """An entry for each transaction in every column."""

    ids: Texts
    times_ms: Ints
    partitions: Codes
    columns: Columns
    """Each of the model's inputs, in its kind. One that the input lacks is all missing."""
    shown: dict[str, Texts] = field(default_factory=dict)
    """The fields listed for display, as text. Empty where missing."""
    cards: Texts | None = None
    entities: dict[str, Texts] = field(default_factory=dict)
    """Besides the card, by their names in the model. Empty where missing, as cards are."""

    def __len__(self) -> int:
        return len(self.ids)
