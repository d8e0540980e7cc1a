import numpy as np
import polars as pl
import pytest

from regraft.errors import RegraftError
from regraft.offline.acquiring.merge import merge_bought
from regraft.offline.acquiring.plan import plan_acquisition
from regraft.offline.tables import Roles

ROLES = Roles(label="fraud", id="ref", time="at")
COSTS = {"bureau score": 2.5, "device": 0.4}


@pytest.mark.parametrize("method", ["uncertainty", "aera"])
def test_the_list_names_priced_gaps_by_their_place_in_the_file(gappy, method):
    plan = plan_acquisition(gappy, ROLES, COSTS, 200, method=method)

    assert plan.table.columns == ["row", "id", "attribute", "cost", "reason"]
    for row, id, attribute, cost, reason in plan.table.iter_rows():
        assert gappy[row, attribute] is None
        assert (id, cost) == (gappy[row, "ref"], COSTS[attribute])
        assert reason.startswith(attribute)
    assert set(plan.table["attribute"]) == set(COSTS)
    assert 200 - 0.4 < plan.spent <= 200
    assert plan.table["cost"].sum() == pytest.approx(plan.spent)
    assert plan.attributes["spent"].sum() == pytest.approx(plan.spent)


def test_the_same_seed_gives_the_same_list_and_a_larger_budget_continues_it(gappy):
    costs = dict.fromkeys(COSTS, 1)
    short, long = (plan_acquisition(gappy, ROLES, costs, budget).table for budget in (50, 90))
    assert long.head(50).equals(short)


def test_ids_that_look_like_decimals_are_listed_as_they_were_spelt(gappy, tmp_path):
    table = gappy.with_columns(pl.col("ref").str.replace("t", "1."))
    table.write_csv(path := tmp_path / "table.csv")
    listed = plan_acquisition(path, ROLES, COSTS, 200).table
    assert listed["id"].to_list() == table["ref"].gather(listed["row"]).to_list()


def test_nothing_is_bought_for_rows_without_a_label(gappy):
    table = gappy.with_columns(fraud=pl.when(pl.int_range(pl.len()) >= 500).then("fraud"))
    plan = plan_acquisition(table, ROLES, COSTS, 1e6)
    assert plan.table["row"].min() >= 500
    assert (plan.unused_rows, plan.unaffordable) == (500, 0)


def test_a_budget_of_zero_buys_only_what_is_free(gappy):
    assert plan_acquisition(gappy, ROLES, COSTS, 0).table.is_empty()
    free = plan_acquisition(gappy, ROLES, COSTS | {"device": 0}, 0).table
    assert free["attribute"].to_list() == ["device"] * gappy["device"].null_count()


def test_a_price_list_as_people_save_it_gives_the_same_list(gappy, tmp_path):
    costs = tmp_path / "costs.csv"
    costs.write_text("Attribute;Cost;Vendor\n\nBureau_Score;2,50 €;A\n DEVICE ;0,40 €;B\nage;;\n")
    expected = plan_acquisition(gappy, ROLES, COSTS, 50).table
    assert plan_acquisition(gappy, ROLES, costs, 50).table.equals(expected)


def test_a_second_round_asks_for_nothing_from_the_first_even_if_it_came_back_empty(gappy, complete):
    first = plan_acquisition(gappy, ROLES, COSTS, 100).table
    cells = first.select("row", "attribute").rows()
    values = [str(complete[row, name]) if row % 2 else None for row, name in cells]
    merged = merge_bought(gappy, first.with_columns(value=pl.Series(values)))

    second = plan_acquisition(merged.table, ROLES, COSTS, 1e6, asked=[first]).table

    assert merged.unanswered == values.count(None) > 0
    assert not set(cells) & set(second.select("row", "attribute").rows())
    assert first.height + second.height == sum(gappy[name].null_count() for name in COSTS)


@pytest.mark.parametrize("method", ["uncertainty", "aera"])
def test_a_tiny_table_with_an_empty_column_and_one_fraud_still_gets_a_list(method):
    table = pl.DataFrame({"a": [1.0, None, np.inf, 4], "b": [None] * 4, "y": [0, 0, 0, 1]})
    plan = plan_acquisition(table, Roles(label="y"), {"a": 1, "b": 1}, 9, method=method)
    assert plan.table.height == 5
    assert plan.table["reason"].str.contains("too seldom known").all()


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"device": -1}, "price of 'device' is -1. A price cannot be negative"),
        ({"device": float("inf")}, "price of 'device' is infinite"),
        ({"devise": 1}, "unknown attribute.*'devise'. Did you mean 'device'"),
        ({"device": "cheap"}, "'cheap': not a number"),
        ({"device": 1, "Device": 2}, "two prices, 1 and 2"),
        ({"fraud": 1}, "'fraud' has a price, but a model does not learn from it"),
        ({}, "no prices"),
        ({"amount": 1}, "only gaps are in 'age', 'bureau score', 'device', with no price"),
        (pl.DataFrame({"attribute": ["age"], "fee": [1]}), "price list needs a column 'cost'"),
        (pl.DataFrame({"attribute": [None], "cost": [1]}), "a row with no attribute"),
    ],
)
def test_a_bad_price_list_is_refused_with_its_cause(gappy, costs, message):
    with pytest.raises(RegraftError, match=message):
        plan_acquisition(gappy, ROLES, costs, 10)


@pytest.mark.parametrize("budget", [-1, float("nan"), float("inf")])
def test_a_bad_budget_is_refused(gappy, budget):
    with pytest.raises(RegraftError, match="budget must be"):
        plan_acquisition(gappy, ROLES, COSTS, budget)


def test_a_table_with_no_gaps_or_of_one_class_is_refused(complete, gappy):
    with pytest.raises(RegraftError, match="no gaps"):
        plan_acquisition(complete, ROLES, COSTS, 10)
    with pytest.raises(RegraftError, match="both fraud and genuine"):
        plan_acquisition(gappy.filter(fraud=0), ROLES, COSTS, 10)
