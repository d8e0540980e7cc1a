"""Private columns, spellings, ids, times and codes, through the commands and the Python API."""

import json
import re
from dataclasses import replace
from datetime import date, time
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import pytest

import regraft
from regraft import RegraftError, Roles
from regraft.cli.app import build_app
from regraft.durations import DAY, HOUR
from regraft.model.features import Feature
from regraft.offline.replay import _prepare
from regraft.offline.tables import load_dataset, reading
from regraft.privacy import holds_card_numbers
from regraft.settings import InputSettings
from tests.support.cards import card_numbers, grouped
from tests.support.models import FEATURES, boosted_model, plain_model, table

ROWS = 1000
TABLE = table(ROWS)
CARDS = pl.Series(card_numbers(40) * 25)
HOURS = pl.Series(np.sort(np.random.default_rng(0).integers(1, 744, ROWS)))
TRAIN = "train t.parquet --label fraud --id payment --base none --out model"


def train(frame, **options):
    roles = {"label": "fraud", "id": "payment", "time": "at", "base": "none"}
    return regraft.train(frame, **roles | options)


def remarks(trained):
    return {suspect.column: suspect.looks_like for suspect in trained.report.suspects}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, frame):
        frame.write_parquet("t.parquet")
        build_app()(command.split(), result_action="return_value", exit_on_error=False)
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("base", ["none", "one-scan"])
def test_cards_are_left_out_in_every_type_even_if_there_is_only_one(base, monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_CELLS", 3000)
    hidden = {
        "whole": CARDS.cast(pl.UInt64),
        "float": CARDS.cast(pl.Float64),
        "decimal": CARDS.cast(pl.Decimal(22, 2)),
        "last": pl.Series([*np.arange(ROWS - 1) % 7, int(CARDS[0])]),
        "stray": pl.Series([*map(str, np.arange(ROWS - 1) / 4), grouped(CARDS[0], "-")]),
        "note": pl.Series(["none"] * 990 + [f"read out {grouped(CARDS[0])}"] * 10),
    }
    trained = train(TABLE.with_columns(**hidden, seen_ms=pl.col("at").reverse() * 1000), base=base)
    assert set(trained.model.kinds) == {"amount", "country", "risk", "seen_ms"}
    assert remarks(trained).items() >= dict.fromkeys(hidden, "card").items()


@pytest.mark.parametrize("role", ["id", "keep", "label", "weight", "base_field"])
def test_cards_can_have_no_role(role):
    with pytest.raises(RegraftError, match=r"^Column 'x' holds card numbers\D*$"):
        train(TABLE.with_columns(x=CARDS), **{role: "x"}, base="auto")


def test_cards_as_ids_reach_no_output():
    frame = TABLE.with_columns(payment=CARDS.cast(pl.Binary))
    with pytest.raises(RegraftError, match="holds card numbers"):
        regraft.decide(plain_model(), frame, id="payment")
    with pytest.raises(RegraftError, match="holds card numbers"):
        regraft.backtest(frame, label="fraud", id="payment")
    with pytest.raises(RegraftError, match="holds card numbers"):
        regraft.plan_acquisition(frame, Roles("fraud", id="payment"), {"risk": 1}, 9)
    with pytest.raises(RegraftError, match="holds card numbers"):
        _prepare(frame, Roles(id="payment"), InputSettings(), None)


def test_a_card_is_masked_in_explanations_notes_and_errors(run):
    card, model = CARDS[0], boosted_model()
    learnt = Feature("country", "category", ("GB", "FR", card, "US"))
    earlier = replace(model, features=(FEATURES[0], learnt, FEATURES[2]))
    frame = TABLE.with_columns(country=pl.lit(card))
    regraft.save(model, "model")
    with pytest.raises(RegraftError) as refusal:
        regraft.decide(model, TABLE.with_columns(risk=pl.lit(grouped(card, "-"))))
    for said in (
        str(regraft.explain(earlier, frame, 0)),
        run("score t.parquet --model model --out d.csv", frame),
        str(refusal.value).replace("-", ""),
    ):
        assert "*" * 12 + card[-4:] in said
        assert card not in said


def test_replay_sends_a_token_for_each_card():
    frame = TABLE.with_columns(text=CARDS, whole=CARDS.cast(pl.UInt64))
    sent = _prepare(frame, Roles(), InputSettings(), plain_model()).frame
    assert not any(map(holds_card_numbers, sent))
    assert sent["text"].equals(sent["whole"].cast(pl.String))
    assert sent["text"].to_list() == sent["text"][:40].to_list() * 25
    assert sent["text"].n_unique() == 40


def test_a_backtest_counts_by_a_card_column_that_holds_the_numbers():
    frame = TABLE.with_columns(pan=CARDS, email=pl.lit("a@example.com"))
    result = regraft.backtest(frame, label="fraud", id="payment", time="at", card="pan")
    assert set(result.first_model.input_kinds) == {"amount", "country", "risk"}
    assert "'email' looks like e-mail addresses" in result.summary()["notes"][0]


def test_personal_details_stay_out_of_the_model_unless_kept(run):
    who = pl.Series(np.arange(ROWS) % 40).cast(pl.String)
    frame = TABLE.with_columns(email="p" + who + "@example.com", street=who + " Invented Lane")
    printed = run(f"{TRAIN} --keep street", frame)
    assert "'email' looks like e-mail addresses, and was left out" in printed
    assert set(regraft.load("model").kinds) == {"amount", "at", "country", "risk", "street"}
    assert set(train(frame, keep="EMAIL").model.kinds) == {"amount", "country", "email", "risk"}


def test_other_spellings_of_a_category_are_decided_alike():
    model = plain_model()
    frame = TABLE.with_columns(pl.col("country").str.to_lowercase() + " ")
    assert regraft.decide(model, frame).equals(regraft.decide(model, TABLE))


def test_score_counts_unseen_categories_and_repeated_ids(run):
    regraft.save(plain_model(), "model")
    frame = TABLE.with_columns(pl.col("country").replace("NG", "Nigeria"))
    frame = pl.concat([frame, frame.filter(country="GB")[:7]])
    command = "score t.parquet --model model --out d.csv --id payment"
    rows = int((frame["country"] == "Nigeria").sum())
    printed = run(command, frame)
    assert f"'Nigeria', in {rows} rows" in printed
    assert "Ids repeat: 7 " in printed
    found = json.loads(run(f"{command} --json", frame))
    assert (found["unseen"][0]["rows"], found["repeated_ids"]) == (rows, 7)
    with pytest.warns(UserWarning, match="'Nigeria'"):
        regraft.decide(plain_model(), frame)


def test_a_column_in_another_coding_is_refused(run):
    regraft.save(plain_model(), "model")
    frame = TABLE.with_columns(pl.col("country") + "R")
    command = "score t.parquet --model model --out d.csv"
    with pytest.raises(RegraftError, match=r"no category in column 'country'.*'GBR'.*'GB'"):
        run(command, frame)
    assert not Path("d.csv").exists()
    assert "100" in run(f"{command} --allow-unseen", frame)
    assert len(regraft.decide(plain_model(), frame[:5])) == 5


@pytest.mark.parametrize("base", ["none", "one-scan"])
def test_training_counts_repeated_ids(base):
    options = {"stopping": "never"} if base == "one-scan" else {}
    trained = train(pl.concat([TABLE, TABLE[:30]]), base=base, **options)
    assert trained.report.repeated_ids == 30
    assert "Ids repeat: 30 " in str(trained)


@pytest.mark.parametrize("base", ["none", "one-scan"])
@pytest.mark.parametrize(("name", "scale"), [("t", 1), ("step", 12), ("TX_TIME_DAYS", 9)])
def test_counts_that_are_unlikely_to_be_seconds_are_refused(base, name, scale):
    with pytest.raises(RegraftError, match=f"'{name}' counts seconds.*--time-unit"):
        train(TABLE.with_columns(**{name: HOURS * scale}), time=name, base=base)


def test_a_backtest_in_hours_gets_its_labels(run):
    command = "backtest t.parquet --label fraud --time at --base none --id payment --json"
    with pytest.raises(RegraftError, match=r"less than the label delay.*--time-unit"):
        run(command, TABLE.with_columns(at=pl.int_range(ROWS)))
    found = json.loads(run(f"{command} --time-unit hours", TABLE.with_columns(at=HOURS)))
    assert len(found["windows"]) == (HOURS[-1] - HOURS[200]) // 24 + 1
    assert found["notes"] == []


@pytest.mark.parametrize(
    ("values", "unit", "first_ms"),
    [
        ([2, 3], "hours", 2 * HOUR),
        (["1.5", "2"], "h", 1.5 * HOUR),
        ([45_292.25, 45_300], "day", 1_704_088_800_000),
        ([5, 6], "ms", 5),
        ([40_000, 40_001], "seconds", 40_000_000),
    ],
)
def test_a_stated_unit_is_used(values, unit, first_ms):
    roles = Roles(time="t", time_unit=unit)
    assert load_dataset(pl.DataFrame({"t": values}), roles).times_ms[0] == first_ms


@pytest.mark.parametrize("day", ["2024-01-31", "31/01/2024", 20240131, date(2024, 1, 31)])
@pytest.mark.parametrize("clock", ["14:05", "2:05 PM", "16:05:00+02:00", "140500", time(14, 5)])
def test_a_date_and_a_time_of_day_are_joined(day, clock):
    dataset = load_dataset(pl.DataFrame({"d": [day], "c": [clock]}), Roles.of(time=["d", "c"]))
    assert (dataset.times_ms.tolist(), dataset.columns) == ([1_706_709_900_000], {})


@pytest.mark.parametrize(
    ("day", "clock", "unit", "message"),
    [
        ("2024-01-31 09:00", "14:05", None, "a date alone"),
        ("2024-01-31", 1405, None, "holds '1405': not a time of day"),
        ("2024-01-31", "25:00", None, "holds '25:00': not a time of day"),
        ("2024-01-31", None, None, "is empty: not a time of day"),
        ("2024-01-31", "14:05", "days", "needs no --time-unit"),
        (3, "14:05", "fortnights", "--time-unit is one of"),
    ],
)
def test_times_that_cannot_be_joined_are_refused(day, clock, unit, message):
    roles = Roles.of(time=["d", "c"], time_unit=unit)
    with pytest.raises(RegraftError, match=re.escape(message)):
        load_dataset(pl.DataFrame({"d": [day], "c": [clock]}), roles)


def test_scorers_are_not_told_to_read_a_date_alone_as_the_time(run):
    moment = pl.from_epoch("at")
    frame = TABLE.with_columns(day=moment.dt.date(), clock=moment.dt.time()).drop("at")
    assert "Reviews a day  unknown" not in run(f"{TRAIN} --time day --time clock", frame)
    assert regraft.load("model").time_field is None
    sent = _prepare(frame, Roles.of(time=["day", "clock"]), InputSettings(), None)
    assert sent.times_ms.tolist() == (TABLE["at"] * 1000).to_list()
    in_days = Roles(time="at", time_unit="days")
    sent = _prepare(TABLE.with_columns(at=HOURS), in_days, InputSettings(), None)
    assert sent.times_ms[-1] == HOURS[-1] * DAY


@pytest.mark.parametrize("base", ["none", "one-scan"])
def test_whole_number_ids_are_named_and_can_be_declared_categories(base, tmp_path):
    path = tmp_path / "t.csv"
    TABLE.with_columns(customer_id=pl.int_range(ROWS) % 9, items=HOURS % 9).write_csv(path)
    assert remarks(train(path, base=base)) == {"customer_id": "code"}
    trained = train(path, base=base, category="customer id")
    feature = next(each for each in trained.model.features if each.name == "customer_id")
    assert (set(feature.categories), remarks(trained)) == (set("012345678"), {})


def test_a_column_with_a_role_cannot_be_a_category():
    with pytest.raises(RegraftError, match="cannot be a --category"):
        train(TABLE, amount="amount", review_cost=5, category="amount")


def test_an_existing_model_settles_what_is_a_category_and_must_not_read_private_columns():
    frame = TABLE.with_columns(email=pl.lit("a@example.com"))
    learner = lightgbm.LGBMClassifier(n_estimators=2, n_jobs=1, verbose=-1)
    learner.fit(TABLE[["risk"]].to_pandas(), TABLE["fraud"].to_numpy())
    with pytest.raises(RegraftError, match="reads 'risk' as a number"):
        regraft.import_model(learner, frame, label="fraud", category="risk")
    with pytest.raises(RegraftError, match="--keep email"):
        load_dataset(frame, Roles(ignore=("email",)), {"email": "category"})


def test_codes_that_a_file_writes_as_floats_are_learnt_as_whole_numbers(tmp_path):
    frame = TABLE.with_columns(mcc=5411 + pl.col("fraud") * (pl.int_range(ROWS) % 2))
    frame.cast({"mcc": pl.Float64}).write_csv(tmp_path / "t.csv")
    model = train(tmp_path / "t.csv", category="mcc").model
    assert model.features[2].categories == ("5411", "5412")
    assert regraft.decide(model, frame).equals(regraft.decide(model, tmp_path / "t.csv"))
