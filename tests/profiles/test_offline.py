"""Profiles through training, model files, `score`, `explain` and the backtest."""

import zipfile
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import RandomForestClassifier

import regraft
from regraft.cli.score import score
from regraft.durations import DAY, HOUR
from regraft.errors import RegraftError
from regraft.model import storage
from regraft.model.batch import Batch
from regraft.model.columns import Texts
from regraft.model.keys import for_deployment
from regraft.offline.backtest import BacktestOptions, backtest
from regraft.offline.loop import Loop
from regraft.offline.tables import Roles, load_dataset
from regraft.offline.training.options import OutcomeTiming, TrainOptions
from regraft.offline.training.profiled import History
from regraft.settings import Settings
from tests.support.raw_payments import OPTIONS, raw_payments

TABLE = raw_payments()
HISTORY, LATER = TABLE[:9000], TABLE[9000:9400]
SINCE_FRAUD = "days since the last known fraud at this merchant"


@pytest.fixture(scope="module")
def model():
    return regraft.train(HISTORY, **OPTIONS, chargeback_delay="2d").model


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.delenv("REGRAFT_SECRET", raising=False)


def as_card_numbers(table):
    def valid(number):
        digits = f"4{number * 7_919_113 % 10**14:014}"
        doubled = (sum(divmod(int(d) * (2 - at % 2), 10)) for at, d in enumerate(digits))
        return int(digits + str(-sum(doubled) % 10))

    return table.with_columns(card=pl.Series([valid(1 + int(c[7:])) for c in table["card"]]))


def test_a_model_knows_the_merchants_that_its_history_left_compromised(model):
    decided = regraft.decide(model, LATER)
    assert decided["flagged"].filter(LATER["fraud"] == 1).mean() > 0.7
    assert decided["flagged"].filter(LATER["fraud"] == 0).mean() < 0.3
    assert list(model.input_kinds) == ["amount"]
    reasons = regraft.explain(model, LATER, int(decided["probability"].arg_max()))
    assert "at this merchant" in str(reasons)


@pytest.mark.parametrize(("chance", "delay_ms"), [(0, 3 * DAY), (1, 2 * HOUR)])
def test_training_knows_a_fraud_only_after_its_review_or_its_chargeback(chance, delay_ms):
    roles = Roles.of(**{name: value for name, value in OPTIONS.items() if name != "review_cost"})
    timing = OutcomeTiming(2 * HOUR, (3 * DAY, 5 * DAY), audit_share=0)
    history = History(load_dataset(TABLE, roles), TrainOptions(5, timing=timing))
    ages = history.replayed(np.full(len(TABLE), chance)).columns[SINCE_FRAUD]
    assert delay_ms <= np.nanmin(ages) * DAY < 1.2 * delay_ms


def test_a_saved_model_scores_a_csv_file_in_any_order_alike(model, tmp_path):
    regraft.save(model, tmp_path / "m.regraft")
    LATER.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "later.csv")
    score(tmp_path / "later.csv", model=f"{tmp_path}/m.regraft", out=tmp_path / "o.parquet")
    found = pl.read_parquet(tmp_path / "o.parquet").sort("id")
    assert found.equals(regraft.decide(model, LATER).sort("id"))


def test_scoring_the_history_again_does_not_see_its_future(model):
    first_hour = HISTORY.filter(pl.col("at") < pl.col("at").min().dt.offset_by("1h"))
    assert len(first_hour) > 1
    alone = regraft.decide(model, first_hour)["probability"]
    cold = regraft.decide(replace(model, warm=None), first_hour)["probability"]
    assert alone.equals(cold)


def test_a_scorer_under_the_deployments_key_decides_as_score_does(model):
    settings = Settings(secret="a deployment's own")
    parts = storage.to_parts(for_deployment(model, settings.profile_key))
    published = storage.from_parts(parts)
    times = LATER["at"].dt.epoch("ms").to_numpy()
    loop = Loop(settings, published, int(times[0]))
    loop.scorer.profiles.warm(published.warm)
    cards, merchants, ids = (Texts.of(LATER[name].to_list()) for name in ("card", "merchant", "id"))
    columns, partitions = {"amount": LATER["amount"].to_numpy()}, np.zeros(len(times), np.int32)
    batch = Batch(ids, times, partitions, columns, cards=cards, entities={"merchant": merchants})
    found = loop.score(batch, int(times[-1])).decisions.probability
    assert found.tolist() == regraft.decide(model, LATER)["probability"].to_list()


def test_no_part_holds_a_value_or_the_key_and_only_profiles_raise_the_format(model):
    parts, key = storage.to_parts(model), model.warm.key.material
    for hidden in (b"holder-", b"shop-", key.encode(), bytes.fromhex(key)):
        assert not any(hidden in part for part in parts.values())
    plain = regraft.train(HISTORY, label="fraud", id="id", base="none").model
    assert (parts["format"], storage.to_parts(plain)["format"]) == (b"3", b"1")


@pytest.mark.parametrize("secret", [None, "a long random text"])
def test_the_key_to_card_numbers_stays_out_of_the_file(secret, tmp_path, monkeypatch):
    if secret:
        monkeypatch.setenv("REGRAFT_SECRET", secret)
    table, path = as_card_numbers(TABLE[:3200]), tmp_path / "m.regraft"
    model = regraft.train(table[:3000], **OPTIONS, base="none").model
    regraft.save(model, path)
    assert storage.KEY not in zipfile.ZipFile(path).namelist()
    as_text = table[3000:].cast({"card": pl.String})
    assert regraft.decide(regraft.load(path), as_text).equals(regraft.decide(model, table[3000:]))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another machine"))
    monkeypatch.delenv("REGRAFT_SECRET", raising=False)
    with pytest.raises(RegraftError, match="key that is not on this machine"):
        regraft.decide(regraft.load(path), as_text)


def test_an_imported_base_keeps_its_probabilities_and_gains_profiles():
    forest = RandomForestClassifier(5, max_depth=3, random_state=0)
    forest.fit(HISTORY.select("amount").to_numpy(), HISTORY["fraud"].to_numpy())
    model = regraft.import_model(forest, HISTORY, **OPTIONS).model
    expected = forest.predict_proba(LATER.select("amount").to_numpy())[:, 1]
    assert regraft.decide(model, LATER)["probability"].to_numpy() == pytest.approx(expected)
    assert np.isfinite(model.history.matrix[:, list(model.kinds).index(SINCE_FRAUD)]).any()


def test_the_backtest_catches_a_merchants_frauds_once_one_is_confirmed():
    result = regraft.backtest(TABLE, **OPTIONS, history=0.6, label_budget=0.05, frozen=True)
    after_one = (result.live.columns[SINCE_FRAUD] < 2) & (result.live.labels == 1)
    assert after_one.sum() > 40
    assert result.flagged[after_one].mean() > 0.85
    assert np.nanmin(result.live.columns[SINCE_FRAUD][200:]) >= 1 / 24


def test_a_backtest_with_no_time_keeps_the_card_only_to_tell_frauds_apart():
    result = regraft.backtest(
        TABLE[:5000], label="fraud", card="card", ignore="id", base="none", frozen=True, history=0.9
    )
    assert not result.first_model.entities
    assert any("Profiles need --time" in note for note in result.notes)


@pytest.mark.parametrize(
    ("table", "changes", "words"),
    [
        (HISTORY, {"time": None}, "Profiles need --time"),
        (HISTORY, {"entity": "merchnat"}, "Did you mean 'merchant'"),
        (HISTORY, {"entity": "id"}, "can have no other role"),
        (HISTORY, {"card": None, "entity": "card"}, "as --card"),
        (HISTORY, {"chargeback_delay": "soon"}, "'soon' is not a"),
        (HISTORY.with_columns(merchant=None), {}, "'merchant' is empty"),
        (HISTORY.with_columns(card=6.011e18), {}, "lost their last digits"),
        (HISTORY.with_columns(sample_weight=10 - 9 * pl.col("fraud")), {}, "is a sample"),
    ],
)
def test_what_cannot_have_profiles_is_refused_with_its_cause(table, changes, words):
    with pytest.raises(RegraftError, match=words):
        regraft.train(table, **OPTIONS | changes)


def test_scoring_without_an_entitys_column_is_refused(model):
    with pytest.raises(RegraftError, match="profiles need 'merchant'"):
        regraft.decide(model, LATER.drop("merchant"))


def test_no_profile_in_a_backtest_knows_a_label_before_it_arrives(model):
    roles = Roles.of(**{name: value for name, value in OPTIONS.items() if name != "review_cost"})
    options = BacktestOptions.parse(TrainOptions(5), 0.75, 0.05, "6h", None, True, False, "1d")
    dataset, cut = load_dataset(TABLE[:10_000], roles), 8800
    flipped = replace(dataset, labels=np.append(dataset.labels[:cut], 1 - dataset.labels[cut:]))
    # The model's history overlaps the live rows, so its warm profiles are left out.
    one, other = (backtest(each, options, replace(model, warm=None)) for each in (dataset, flipped))
    early = one.live.times_ms <= dataset.times_ms[cut] + 6 * HOUR
    for name in model.derived:
        np.testing.assert_array_equal(
            one.live.columns[name][early], other.live.columns[name][early]
        )
    assert (one.probability != other.probability).any()
