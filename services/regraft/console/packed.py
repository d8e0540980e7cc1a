"""A label request in a quarter of the memory, for the many that wait."""

import pickle
from dataclasses import fields
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from regraft.messages import LabelRequest, Transaction

_Names = tuple[tuple[str, ...], tuple[str, ...]]
_PLAIN = [field.name for field in fields(LabelRequest) if field.name != "transaction"]
_plain_values = attrgetter(*_PLAIN)


class PackedRequest(NamedTuple):
    priority: float
    requested_at_ms: int
    names: _Names
    """Those of the numbers and of the categories, shared between requests."""
    values: bytes
    """A pickle that never leaves this process."""

    @classmethod
    def of(cls, request: LabelRequest) -> "PackedRequest":
        numbers, categories = request.transaction.numbers, request.transaction.categories
        features = [*numbers.values()], [*categories.values()]
        profiled = request.transaction.entities, request.transaction.amount
        time_ms = request.transaction.time_ms
        values = pickle.dumps((_plain_values(request), time_ms, features, profiled))
        names = _shared((tuple(numbers), tuple(categories)))
        return cls(request.priority, request.requested_at_ms, names, values)

    def unpacked(self) -> LabelRequest:
        plain, time_ms, features, profiled = pickle.loads(self.values)
        numbers, categories = (
            dict(zip(*each, strict=True)) for each in zip(self.names, features, strict=True)
        )
        transaction = Transaction(time_ms, numbers, categories, *profiled)
        return LabelRequest(transaction=transaction, **dict(zip(_PLAIN, plain, strict=True)))


@lru_cache(maxsize=256)
def _shared(names: _Names) -> _Names:
    return names
