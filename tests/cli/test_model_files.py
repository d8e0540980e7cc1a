"""train, score, explain, model show and model import."""

import json
import subprocess
import sys
from pathlib import Path

import lightgbm
import polars as pl
import pytest

import regraft
from regraft.cli.app import build_app
from tests.support.models import table

TRAIN = "--label fraud --amount amount --id payment --time at --review-cost 10 --out model"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table(2000).write_csv("payments.csv")

    def run(command):
        build_app()(command.split(), result_action="return_value", exit_on_error=False)
        return capsys.readouterr().out

    return run


def test_train_ends_with_its_figures_and_score_and_explain_agree(run):
    printed = run(f"train payments.csv {TRAIN}")
    for figure in ("Money saved", "Precision", "Recall", "Calibration", "Reviews a day"):
        assert figure in printed
    counts = json.loads(run("score payments.csv --model model --out decided.csv --json"))
    decided = pl.read_csv("decided.csv")
    assert decided.equals(regraft.decide(regraft.load("model"), table(2000)))
    assert counts["flagged"] == decided["flagged"].sum() > 0
    first = decided.filter("flagged").row(0, named=True)
    explain = f"explain payments.csv --model model --id {first['id']}"
    assert json.loads(run(f"{explain} --json"))["probability"] == first["probability"]
    assert run(explain).startswith("Flagged")


def test_the_whole_benefit_matrix_is_set_and_shown(run):
    cells = "--benefit passed-fraud -25 -1 --benefit flagged-genuine -10 -0.02"
    assert (
        json.loads(run(f"train payments.csv {TRAIN} --base none {cells} --json"))["base"] == "none"
    )
    shown = json.loads(run("model show model --json"))
    assert [list(cell.values()) for cell in shown["benefit"].values()] == [
        [-10, 0], [-10, -0.02], [-25, -1], [0, 0],
    ]  # fmt: skip
    assert sum(leaf["share"] for leaf in shown["leaves"]) == pytest.approx(1)
    assert "-25 - 1 x amount" in run("model show model")


def test_codes_and_ids_that_look_like_numbers_keep_their_spelling(run):
    spelt = table(2000).with_columns(
        country=pl.col("country").replace({"NG": "1.10", "FR": "1.1"}),
        payment=pl.col("payment").str.replace("p", "1."),
    )
    spelt.write_csv("payments.csv")
    (digits := spelt.filter(pl.col("country").str.starts_with("1"))).write_csv("digits.csv")
    run(f"train payments.csv {TRAIN} --base none")
    run("score digits.csv --model model --out decided.parquet")
    assert pl.read_parquet("decided.parquet").equals(regraft.decide(regraft.load("model"), digits))


def test_a_category_cannot_send_codes_to_the_terminal(run):
    table(2000).with_columns(pl.col("country") + "\x1b[2J").write_csv("payments.csv")
    run(f"train payments.csv {TRAIN} --base none")
    assert "\\x1b[2J" in run("model show model")


def test_an_imported_file_scores_as_its_source_does(run):
    frame = table(2000).to_pandas()
    source = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)
    source.fit(frame[["risk"]], frame.fraud).booster_.save_model("light.txt")
    assert "imported, 5 trees" in run(f"model import light.txt payments.csv {TRAIN}")
    run("score payments.csv --model model --out decided.csv")
    expected = source.predict_proba(frame[["risk"]])[:, 1]
    assert pl.read_csv("decided.csv")["probability"].to_numpy() == pytest.approx(expected)


def test_a_sound_model_is_imported_though_the_few_frauds_in_the_table_are_new_to_it():
    frame = table(2000).to_pandas()
    source = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1)
    chance = source.fit(frame[["risk"]], frame.fraud).predict_proba(frame[["risk"]])[:, 1]
    frame["fraud"] = frame.index.isin(chance.argsort()[998:1002])
    assert chance[frame.fraud].mean() < chance[~frame.fraud].mean()
    assert regraft.import_model(source, frame, label="fraud").report.frauds == 4


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train payments.csv --label fraud --out payments.csv", "overwrite the input"),
        ("train payments.csv --label fraud --out nowhere/model", "no folder"),
        ("train payments.csv --label fraud --out .", "a folder"),
        ("score payments.csv --model other --out payments.csv", "overwrite the input"),
        ("score payments.csv --model payments.csv --out decided.csv", "not a Regraft model"),
        ("model show absent", "cannot read absent"),
    ],
)
def test_a_bad_path_is_refused_and_the_input_is_unharmed(run, command, cause):
    with pytest.raises(regraft.RegraftError, match=cause):
        run(command)
    assert pl.read_csv("payments.csv").equals(table(2000))


def test_commands_that_fit_nothing_do_not_wait_for_scikit_learn():
    modules = ", ".join(f"regraft.cli.{name}" for name in ("score", "simulate", "acquire_merge"))
    program = f"import sys, {modules}; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_reader_that_leaves_early_causes_no_traceback(run):
    run(f"train payments.csv {TRAIN} --base none")
    command = [Path(sys.executable).with_name("regraft"), "model", "show", "model"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as shown:
        shown.stdout.close()
        assert (shown.stderr.read(), shown.wait()) == (b"", 1)
