import math

import pytest

from regraft.model.rules import Condition
from regraft.profiles import Entity, words

SINCE_FRAUD = "days since the last known fraud at this merchant"


@pytest.mark.parametrize(
    ("feature", "value", "said"),
    [
        (
            "payments on this card in about an hour",
            14.2,
            "14 payments on this card in about an hour",
        ),
        ("payments on this card in about a day", 1.01, "1 payment on this card in about a day"),
        ("payments on this device in about a day", math.nan, "no device"),
        (SINCE_FRAUD, 2.01, "fraud confirmed at this merchant 2 days ago"),
        (SINCE_FRAUD, 1 / 24, "fraud confirmed at this merchant 1 hour ago"),
        (SINCE_FRAUD, math.nan, "no known fraud at this merchant"),
        ("usual amount on this card", 1234.5, "a usual amount of 1,234.50 on this card"),
        ("day of the week (Monday is 1)", 7, "paid on a Sunday"),
        ("amount", 5, None),
    ],
)
def test_values_read_as_phrases(feature, value, said):
    assert words.of_value(feature, value) == said


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        (
            Condition(SINCE_FRAUD, at_most=2.5),
            "fraud confirmed at this merchant at most 2.5 days ago",
        ),
        (
            Condition(SINCE_FRAUD, 9, or_missing=True),
            "fraud confirmed at this merchant more than 9 days ago "
            "(or no known fraud at this merchant)",
        ),
        (Condition("uncleared fraud on this card", 0.5), "uncleared fraud on this card"),
        (Condition("uncleared fraud on this card", at_most=0.5), "no uncleared fraud on this card"),
        (Condition("usual amount on this card", 20), "usual amount on this card > 20"),
    ],
)
def test_conditions_read_as_phrases(condition, said):
    assert str(condition) == said


def test_every_feature_has_words_whatever_its_entity_is_called():
    entity = Entity("{ip} (v4)", "{ip} (v4)")
    for feature in entity.places:
        assert all(entity.name in words.of_value(feature, x) for x in (0, 3.5, 1e9, math.nan))
