"""Keeps the values of the fields in `console.mask` out of pages, the API, reports and exports."""

import hmac
import math
import re
import secrets
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import replace

from regraft.input_fields import MASK, InputFields, is_within
from regraft.messages import Concentration, ImportReceipt
from regraft.model.explain import Explanation
from regraft.model.model import Model
from regraft.model.rules import Condition, Rule
from regraft.profiles.measures import CALENDAR
from regraft.profiles.words import measure_of
from regraft.settings import Settings


class Mask:
    """Covers a field under each of its names. `card` covers `card.number` too."""

    def __init__(self, settings: Settings, model: Model | None = None) -> None:
        self.fields = InputFields(settings.input, model)
        self._given = {name: self.fields.names_within(name) for name in settings.console.mask}
        self._names = set().union(*self._given.values())
        self.hides_id = self.covers(self.fields.id_column)
        self.hides_time = self.covers(self.fields.time_column)
        self.hides_amount = bool(model and model.amount and self.covers(model.amount))
        # What is worked out from a masked field would give it away.
        for name in model.derived if model else ():
            found = measure_of(name)
            of_amount = found is not None and found[0].needs_amount
            if (of_amount and self.hides_amount) or (name in CALENDAR and self.hides_time):
                self._names.add(name)
        names = "|".join(map(_in_any_spacing, sorted(self._names))) or "(?!)"
        self._mention = re.compile(rf"(?<!\w)(?:{names})(?:\.\w+)*(?!\w)", re.IGNORECASE)

    def covers(self, field: str) -> bool:
        return _any_within([field], self._names)

    def hides(self, field: str) -> bool:
        """Also the card, which requests and labels hold if it was not always named as the card."""
        return self.covers(field) or self.fields.is_card(field)

    def idle(self, features: Collection[str]) -> list[str]:
        """The masked names that cover no field, and so may be misspelt."""
        fields = self.fields
        known = [*features, *fields.shown, fields.id_column, fields.time_column, fields.card or ""]
        return [name for name, names in self._given.items() if not _any_within(known, names)]

    def rule(self, rule: Rule) -> list[str]:
        """Each condition in words."""
        return [
            f"{condition.feature} {MASK}" if self.covers(condition.feature) else str(condition)
            for condition in rule.conditions
        ]

    def rule_as_data(self, rule: Rule) -> Rule:
        return Rule(
            tuple(
                Condition(each.feature, category=MASK) if self.covers(each.feature) else each
                for each in rule.conditions
            )
        )

    def concentration(self, found: Concentration) -> Concentration:
        example_id = MASK if self.hides_id else found.example_id
        return replace(found.shown, rule=self.rule_as_data(found.rule), example_id=example_id)

    def receipt(self, receipt: ImportReceipt) -> ImportReceipt:
        ids = [MASK if self.hides_id else each for each in receipt.not_found_ids]
        found = list(map(self.concentration, receipt.concentrations))
        return replace(receipt, not_found_ids=ids, concentrations=found)

    def explanation(self, found: Explanation) -> Explanation:
        influences = (
            replace(i, value=MASK, words=None) if self.hides(i.feature) else i
            for i in found.influences
        )
        found = replace(
            found,
            path=tuple(map(self.text, found.path)),
            graft=found.graft and self.text(found.graft),
            influences=tuple(influences),
        )
        # The costs would give the amount away.
        return (
            replace(found, arithmetic=(), expected_benefit=math.nan) if self.hides_amount else found
        )

    def text(self, text: str) -> str:
        """Words about a field put its name before its value, so all that follows a name goes.

        A value can hold any characters: there is no safe place to take the sentence up again.
        """
        found = self._mention.search(text)
        return text if found is None else f"{text[: found.end()]} {MASK}"


class StandIns:
    """Names for transactions whose ids are masked, by which operators can still answer."""

    def __init__(self, capacity: int) -> None:
        self._key, self._capacity = secrets.token_bytes(32), capacity
        self._ids: OrderedDict[str, str] = OrderedDict()

    def of(self, transaction_id: str) -> str:
        stand_in = f"masked-{hmac.digest(self._key, transaction_id.encode(), 'sha256')[:8].hex()}"
        self._ids[stand_in] = transaction_id
        self._ids.move_to_end(stand_in)
        if len(self._ids) > self._capacity:
            self._ids.popitem(last=False)
        return stand_in

    def id_for(self, name: str) -> str:
        """Any other name is taken for an id."""
        return self._ids.get(name, name)


def _any_within(fields: Collection[str], records: Collection[str]) -> bool:
    return any(is_within(field, record) for field in fields for record in records)


def _in_any_spacing(name: str) -> str:
    return r"[\s_-]*".join(map(re.escape, re.sub(r"[\s_-]", "", name) or name))
