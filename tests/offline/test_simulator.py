import numpy as np
import polars as pl
import pytest

from regraft.cli.app import build_app
from regraft.errors import RegraftError
from regraft.offline.planting import holds
from regraft.offline.schemes import SCHEMES
from regraft.offline.simulator import REGIONS, ROLES, Attack, simulate
from regraft.offline.tables import load_dataset


@pytest.fixture(scope="module")
def calm():
    return simulate(200_000, days=14)


def progress(table):
    times = table["time"].to_physical().to_numpy()
    return (times - times[0]) / np.ptp(times)


def test_the_same_seed_gives_the_same_payments_and_another_shares_no_id():
    assert simulate(2000, seed=1).equals(simulate(2000, seed=1))
    assert not set(simulate(2000, seed=1)["id"]) & set(simulate(2000, seed=2)["id"])


def test_volume_and_mix_follow_the_day_and_the_week(calm):
    night, afternoon = calm.filter(hour=3), calm.filter(hour=15)
    assert len(night) < len(afternoon) / 3
    assert (night["channel"] == "in store").mean() < (afternoon["channel"] == "in store").mean()
    weekday = calm["time"].dt.weekday()
    assert (weekday == 6).sum() > 1.15 * (weekday == 2).sum()


def test_everyday_fraud_rises_with_the_amount_and_clusters_by_card(calm):
    large = pl.col("amount") > 100
    assert calm.filter(large)["label"].mean() > 2 * calm.filter(~large)["label"].mean()
    frauds = calm.filter(label=1)
    assert frauds["card"].n_unique() < 0.7 * len(frauds)


def test_a_sale_adds_traffic_and_changes_its_mix():
    table = simulate(100_000, sale=(0.5, 1))
    during = progress(table) > 0.5
    electronics = (table["merchant_category"] == "electronics").to_numpy()
    assert during.mean() > 0.6
    assert electronics[during].mean() > 2 * electronics[~during].mean()


@pytest.mark.parametrize("region", REGIONS.values(), ids=list(REGIONS))
def test_a_burst_adds_fraud_only_in_its_region_and_period(region):
    attack = Attack(region, start=0.4, end=0.8, added=0.02)
    table = simulate(20_000, attacks=[attack], truth=True)
    planted = table["planted"].to_numpy() > 0
    assert len(table) - 20_000 == pytest.approx(160, rel=0.3)
    assert table["label"].filter(planted).sum() >= len(table) - 20_000
    assert holds(region, table)[planted].all()
    assert 0.4 <= progress(table)[planted].min() < progress(table)[planted].max() <= 0.8
    assert table["id"].is_unique().all()
    assert table["time"].is_sorted()


def test_a_hidden_gradual_attack_changes_labels_alone_and_grows(calm):
    attack = Attack(REGIONS["category"], start=0, hidden=0.8, ramp=1)
    table = simulate(200_000, days=14, attacks=[attack])
    assert table.drop("label").equals(calm.drop("label"))
    inside, late = holds(attack.region, table), progress(table) > 0.5
    assert table["label"].filter(inside & ~late).mean() == pytest.approx(0.2, abs=0.05)
    assert table["label"].filter(inside & late).mean() == pytest.approx(0.6, abs=0.05)


def test_an_attack_cannot_hide_where_there_is_no_traffic():
    with pytest.raises(RegraftError, match="gift cards"):
        simulate(2000, attacks=[Attack(REGIONS["unseen-category"], hidden=0.5)])


def test_noise_features_widen_the_table_and_have_gaps():
    table = simulate(2000, noise_features=108)
    assert len(load_dataset(table, ROLES).columns) == 120
    assert table.select("^signal_.*$").null_count().to_numpy().mean() > 600


def test_the_command_writes_a_file_that_loads(tmp_path):
    out = tmp_path / "payments.csv"
    build_app()(["simulate", "--out", str(out), "--rows", "5000"], result_action="return_value")
    dataset = load_dataset(out, ROLES)
    assert len(dataset) > 5000
    assert len(dataset.columns) == 12


def test_each_scheme_recurs_and_shows_in_the_past_of_a_card_or_a_merchant():
    table = simulate(100_000, days=25, schemes=True, truth=True).with_columns(
        on_card=pl.col("time").diff().over("card").dt.total_minutes(),
        at_merchant=pl.col("time").diff().over("merchant").dt.total_minutes(),
        after_fraud=pl.col("label").shift().over("merchant"),
    )
    assert table["time"].is_sorted()
    assert table["id"].is_unique().all()
    usual = table.filter(pl.col("label") == 0)
    of = {name: table.filter(pl.col("scheme") == name) for name in SCHEMES}
    for frauds in of.values():
        assert frauds["label"].min() == 1
        assert 150 < len(frauds) < 250
        assert frauds["time"].dt.week().n_unique() >= 3
    assert of["stolen card"]["on_card"].median() < 60 < 1000 < usual["on_card"].median()
    assert of["card testing"]["at_merchant"].median() < 2 < 60 < usual["at_merchant"].median()
    assert of["compromised merchant"]["after_fraud"].mean() > 0.9
    assert usual["after_fraud"].mean() < 0.02
    assert "scheme" not in simulate(100, schemes=True).columns
