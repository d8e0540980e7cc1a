from functools import cache

import numpy as np
import polars as pl
import pytest

from regraft.chargebacks.concentrations import search
from regraft.messages import Chargeback, ChargebackReport
from regraft.model.rules import RuleSet
from tests.support.chargebacks import FEATURES, Shop
from tests.support.loop import ATTACK, World, batch

KINDS = {feature.name: feature.kind for feature in FEATURES}


@cache
def shop():
    made = Shop()
    for _ in range(10):
        made.trade(4000)
    return made


@cache
def logged():
    return shop().log.query(lambda rows: rows)


def calm(count, seed, by_model=True):
    chance = logged()["probability"].to_numpy() ** by_model
    return logged()[
        np.random.default_rng(seed).choice(len(chance), count, False, chance / sum(chance))
    ]


def found_in(*parts):
    return search(pl.concat(parts).unique("id"), shop().log, KINDS, shop().now_ms, 1)


def test_275_of_439_at_one_merchant_are_found_there():
    there = logged().filter(entity_merchant=12)
    (found,) = found_in(there[:275], calm(400, 0).filter(pl.col("entity_merchant") != 12)[:164])
    assert (found.entity, found.chargebacks, found.searched) == ("merchant", 275, 439)
    assert found.example.entities["merchant"] == 12
    assert found.traffic_share == pytest.approx(there.height / logged().height, rel=0.3)


@pytest.mark.parametrize(
    "region",
    [
        (pl.col("category_country") == "C") & (pl.col("number_risk") < -1),
        pl.col("number_amount").is_between(48, 50),
    ],
)
def test_a_region_of_features_is_found_and_described(region):
    for seed in range(3):
        (found,) = found_in(logged().filter(region).sample(150, seed=seed), calm(290, seed))
        assert found.entity is None
        assert found.chargebacks >= 135
        assert found.traffic_share < 0.04


def test_over_seeds_a_calm_import_gives_none():
    imports = [calm(size, seed, seed % 2) for size in (20, 439, 3000) for seed in range(20)]
    assert sum(bool(found_in(each)) for each in imports) == 0


def test_one_stolen_card_does_not_make_its_merchant_suspect():
    spree = logged().filter(entity_merchant=12)[:100].with_columns(entity_card=pl.lit(7, pl.Int64))
    assert found_in(spree, calm(100, 0)) == []


def test_chargebacks_that_come_one_by_one_are_searched_too():
    own = Shop()
    made, _ = own.trade(40_000)
    for key in made.ids[np.flatnonzero(made.entities["merchant"] == 12)[:260]].tolist()[::-1]:
        own.core.step([Chargeback(key)], own.now_ms)
    own.step(), own.step()
    assert [each.entity for each in own.report.concentrations] == ["merchant"]


def world_with_chargebacks(seed, goes_on):
    """The labels of the first 40 minutes show no attack, and their chargebacks do."""
    world = World(seed, chargebacks={"delay": "1h"})
    first = world.batches + 1
    world.run(40)
    batches = [batch(seed=number) for number in range(first, world.batches + 1)]
    ids = [key for b in batches for key in b.ids[RuleSet([ATTACK]).holds(b.columns)[0]].tolist()]
    world.loop.step([], world.now_ms, [Chargeback(key, None, False, "f", len(ids)) for key in ids])
    assert isinstance(world.loop.chargeback_report, ChargebackReport)
    asked = len(world.requests)
    world.run(6 if goes_on else 25, attack=ATTACK if goes_on else None, rate=0.5)
    return world, [each for each in world.requests[asked:] if each.reason == "follow_up"]


def test_a_region_gets_follow_up_labels_and_a_rule_only_if_the_fraud_goes_on():
    attacked = [world_with_chargebacks(seed, goes_on=True) for seed in range(3)]
    assert all(len(follow_ups) >= 5 for _, follow_ups in attacked)
    assert sum(world.share_flagged_in(ATTACK) > 0.8 for world, _ in attacked) >= 2
    world, follow_ups = world_with_chargebacks(0, goes_on=False)
    assert follow_ups
    assert world.live.model.grafts == ()
