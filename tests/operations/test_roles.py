import random

import pytest

from regraft.operations.roles import are_card_numbers, guess_roles

ROWS = range(200)


@pytest.mark.parametrize(
    "value", ["4111111111111111", "5555 5555 5555 4444", "3782-822463-10005", 6011111111111117]
)
def test_a_card_number_is_left_out_whatever_its_field_is_called(value):
    roles = guess_roles({"x7": [value] * 50, "amount": [1.5] * 50})
    assert (roles.features, roles.card) == (["amount"], "x7")


def test_fields_that_name_an_entity_are_proposed_and_those_that_describe_one_are_features():
    texts = [f"v{row % 40}" for row in ROWS]
    roles = guess_roles(
        {
            "card_id": texts,
            "merchant.country": texts,
            "merchant.id": [row % 30 for row in ROWS],
            "device_age_days": list(ROWS),
            "deviceFingerprint": texts,
            "new_device": [True, False] * 100,
            "buyer.email": [f"{each}@example.com" for each in texts],
            "ip_address": [f"192.0.2.{row % 50}" for row in ROWS],
        }
    )
    assert roles.entities == ["merchant.id", "deviceFingerprint", "buyer.email", "ip_address"]
    assert roles.features == ["merchant.country", "device_age_days", "new_device"]
    assert not roles.left_out


def test_random_long_ids_are_not_taken_for_card_numbers():
    draw = random.Random(0)
    samples = ([draw.randrange(4 * 10**15, 5 * 10**15) for _ in range(30)] for _ in range(200))
    assert not any(map(are_card_numbers, samples))


@pytest.mark.parametrize("name", ["is_fraud", "isFraud", "Class", "label", "review.outcome"])
def test_labels_are_left_out(name):
    assert guess_roles({name: [0, 1] * 50}).features == []


def test_personal_details_are_left_out():
    roles = guess_roles({"card.cvv": [123, 907] * 50, "buyer": ["a@example.com"] * 100})
    assert roles.left_out == {
        "card.cvv": "it looks like security codes",
        "buyer": "it looks like e-mail addresses",
    }


@pytest.mark.parametrize("name", ["fraud_score", "prior_chargeback_count", "email_domain", "span"])
def test_what_only_sounds_like_them_is_kept(name):
    assert guess_roles({name: [0, 1] * 50}).features == [name]


def test_roles_follow_the_values_as_well_as_the_names():
    roles = guess_roles(
        {
            "order_id": [row // 4 for row in ROWS],
            "TransactionID": list(ROWS),
            "settled_on": ["2026-01-02"] * 200,
            "created_at": [1_700_000_000_000 + row for row in ROWS],
            "amount_band": ["low"] * 200,
            "avg_amount_30d": [row / 3 for row in ROWS],
            "amount": [f"{row}.50" for row in ROWS],
            "customer_id": [f"c{row % 90}" for row in ROWS],
        }
    )
    assert (roles.id, roles.time) == ("TransactionID", "created_at")
    assert (roles.amount, roles.card) == ("amount", "customer_id")
    assert roles.features == ["order_id", "amount_band", "avg_amount_30d", "amount"]
