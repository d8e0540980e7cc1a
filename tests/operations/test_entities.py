"""How the messages' fields meet a model's entities, in the decoder and in `doctor`."""

from functools import cache

import polars as pl
import pytest

from regraft.offline.simulator import PROFILED_ROLES, REVIEW_COST, ROLES, simulate
from regraft.offline.training import TrainOptions, train
from regraft.operations.suitability import check_messages
from regraft.profiles import Entity
from regraft.settings import InputSettings
from tests.support.formats import decode, decoder, messages, reading, record_schema

PAYMENTS = simulate(4300, days=10, schemes=True)
LIVE = PAYMENTS[4000:].drop("label")


@cache
def model():
    options = TrainOptions(review_cost=REVIEW_COST, base="none")
    return train(PAYMENTS[:4000], PROFILED_ROLES, options).model


def as_json(frame):
    return messages(frame.write_ndjson().encode().splitlines())


def problems(frame, **source):
    found = check_messages(as_json(frame), InputSettings(format="json", **source), None, model())
    return [f"{each.result}: {each.detail}. {each.fix}" for each in found if each.result != "ok"]


@pytest.mark.parametrize("format_", ["avro", "json"])
def test_the_card_and_the_entities_are_all_that_the_settings_need(format_):
    entities = Entity("card", "card_token"), Entity("merchant_id", "merchant_id")
    trained = reading(["amount"], entities=entities)
    source = {"card": "payer", "entities": ["merchant.id", "device"]}
    rows = [
        {"amount": 1.0, "payer": "p", "merchant": {"id": 17}, "device": "d"},
        {"amount": 2.0, "payer": "q", "merchant": {"id": None}, "device": None},
    ]
    if format_ == "json":
        batch = decoder(format="json", **source).decode(as_json(pl.DataFrame(rows)), trained).batch
    else:
        shop, text = record_schema("Shop", id=["null", "long"]), ["null", "string"]
        schema = record_schema(amount="double", payer="string", merchant=shop, device=text)
        batch = decode(schema, rows, trained, **source).batch
    assert batch.cards.tolist() == ["p", "q"]
    named = {name: texts.tolist() for name, texts in batch.entities.items()}
    assert named == {"merchant_id": ["17", ""], "device": ["d", ""]}


def test_fields_with_the_names_of_the_historys_columns_need_no_setting():
    assert problems(LIVE) == problems(LIVE, card="card", entities=["merchant"]) == []


def test_an_entity_that_has_moved_fails_and_the_suggested_mapping_mends_it():
    moved = LIVE.rename({"merchant": "merchant_ref"})
    (found,) = problems(moved)
    assert found.startswith("failed")
    assert '"merchant" = "merchant_ref"' in found
    assert problems(moved, fields={"merchant": "merchant_ref"}, entities=["merchant_ref"]) == []
    assert decoder(format="json").decode(as_json(moved), model()).absent == {"merchant"}


@pytest.mark.parametrize(
    ("change", "source", "words"),
    [
        ({"card": pl.lit(None, pl.String)}, {}, "failed: 'card' is empty in every message"),
        (
            {"card": "x" + pl.col("card")},
            {},
            "warning: no 'card' of the messages is in the model's",
        ),
        ({"device": pl.col("card") + "d"}, {"entities": ["device"]}, "no profiles of 'device'"),
        ({}, {"entities": ["terminal"]}, "failed: no message has the entity 'terminal'"),
    ],
)
def test_what_would_leave_a_profile_empty_is_found(change, source, words):
    (found,) = problems(LIVE.with_columns(**change), **source)
    assert words in found


def test_a_model_that_was_trained_on_exported_profile_features_is_told_so():
    table = PAYMENTS.drop("merchant").rename({"hour": "payments on this card in about a day"})
    trained = train(table, ROLES, TrainOptions(review_cost=REVIEW_COST, base="none")).model
    found = check_messages(as_json(LIVE), InputSettings(format="json", card="card"), None, trained)
    (failure,) = [each for each in found if each.result == "failed"]
    assert "exported labels" in failure.fix
