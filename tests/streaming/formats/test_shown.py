"""Card numbers that arrive in a category."""

import json

import pytest

from regraft.input_fields import MASK
from regraft.model.features import Feature
from tests.support.formats import decoder, messages, reading, table

CARD = "4111111111111111"


@pytest.mark.parametrize(
    ("known", "given", "read"),
    [
        (("Shop",), [CARD, int(CARD), "Shop 12"], [MASK, MASK, "Shop 12"]),
        (("Shop",), ["Ref 4111 1111 1111 1111 ok"], [f"Ref {MASK} ok"]),
        (("700000000000001",), ["700000000000002", CARD], ["700000000000002", MASK]),
        (("5555555555554444",), [CARD], [MASK]),
    ],
)
def test_a_long_number_in_a_new_category_is_masked_unless_the_feature_has_such_ids(
    known, given, read
):
    model = reading(categories=["merchant"])
    model.features = model.inputs = [Feature("merchant", "category", known)]
    values = [json.dumps({"merchant": each}).encode() for each in given]
    assert table(decoder(format="json").decode(messages(values), model)) == {"merchant": read}
