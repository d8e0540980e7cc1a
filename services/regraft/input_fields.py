"""What each field of a transaction is, whatever it is called.

One field can have several names: its column in the training file, its path in the messages, and
that path inside a Debezium envelope. Whoever needs a field's path or its role asks here.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache

from regraft.model.model import Model
from regraft.model.money import Money
from regraft.profiles import CARD
from regraft.settings import InputSettings
from regraft.spelling import folded

DEBEZIUM_ROW = "after"
MASK = "••••"


class InputFields:
    """Messages are read by exact path. For roles, names are compared as a file's columns are."""

    def __init__(self, settings: InputSettings, model: Model | None = None) -> None:
        trained_id, trained_time = (model.id_field, model.time_field) if model else (None, None)
        # In messages. With none, the offset and Kafka's timestamp stand in.
        self.id, self.time = settings.id or trained_id, settings.time or trained_time
        # In tables.
        self.id_column = trained_id or settings.id or "id"
        self.time_column = trained_time or settings.time or "time"
        profiled = {entity.name: entity.column for entity in (model.entities if model else ())}
        trained_card = profiled.pop(CARD, None)
        self.card, self._moved = settings.card or trained_card, dict(settings.fields)
        trained_money = model.money if model else Money()
        # A model with no amount counts errors, in no currency.
        self.money = (
            Money() if model and not model.amount else trained_money.amended(settings.money)
        )
        if model and model.amount and (original := self.money.original):
            self._moved[model.amount] = self.paths(original)[0]
        self._synonyms: list[tuple[str, str]] = list(self._moved.items())
        if trained_money.field and settings.currency:
            self._synonyms.append((trained_money.field, settings.currency))
        if trained_card and settings.card:
            self._synonyms.append((trained_card, settings.card))
        self._card_keys = set(map(_key, self.names_of(self.card))) if self.card else set()
        self.shown = [name for name in settings.show if not self.is_card(name)]
        self.entities = self._entities(profiled, settings.entities)
        """The field of each entity but the card, by the entity's name."""
        # Only now, so that `input.id` can mend a model that was trained with the card as its id.
        self._synonyms += [
            (self.id_column, self.id or self.id_column),
            (self.time_column, self.time or self.time_column),
        ]

    def paths(self, name: str) -> list[str]:
        """Where to look for a field in a message, best first."""
        return [self._moved[name], name] if name in self._moved else [name]

    def path_among(self, name: str, present: Collection[str]) -> str | None:
        """Which of a message's paths holds the field. A Debezium row's may lack their prefix."""
        spellings = (each for path in self.paths(name) for each in (path, _within_row(path)))
        return next((path for path in spellings if path in present), None)

    def names_of(self, name: str) -> set[str]:
        """All that the field is called."""
        return self._with_synonyms(name, lambda other, known: _key(other) == _key(known))

    def names_within(self, name: str) -> set[str]:
        """As `names_of`. If it is a record, also all that its fields are called outside it."""
        return self._with_synonyms(name, is_within)

    def same(self, one: str, other: str) -> bool:
        return _key(one) in map(_key, self.names_of(other))

    def is_card(self, name: str) -> bool:
        """The card may leave a scorer only as a hash, so it can have no other role."""
        return _key(name) in self._card_keys

    def _entities(self, profiled: Mapping[str, str], listed: Sequence[str]) -> dict[str, str]:
        """A column `merchant_id` is the listed field `merchant.id`. An unlisted one is sought by
        its own name, and a field that the model has no profiles of is only hashed."""

        def field_of(column: str) -> str:
            names = {_key(name).replace(".", "") for name in self.names_of(column)}
            return next((f for f in listed if _key(f).replace(".", "") in names), column)

        fields = {name: field_of(column) for name, column in profiled.items()}
        others = (f for f in listed if f not in (CARD, *fields.values()) and not self.is_card(f))
        return {field: field for field in others} | fields

    def _with_synonyms(self, name: str, matches: Callable[[str, str], bool]) -> set[str]:
        names = [_within_row(name)]
        for known in names:  # It grows meanwhile.
            for pair in self._synonyms:
                if any(matches(each, known) for each in pair):
                    names += {_within_row(each) for each in pair}.difference(names)
        return set(names)


def is_within(name: str, record: str) -> bool:
    """Whether `name` is `record` itself or a path inside it."""
    return any(f"{each}.".startswith(f"{_key(record)}.") for each in (_key(name), folded(name)))


def _within_row(path: str) -> str:
    first, _, rest = path.partition(".")
    return rest if rest and folded(first) == DEBEZIUM_ROW else path


@lru_cache(maxsize=8192)
def _key(name: str) -> str:
    return folded(_within_row(name))
