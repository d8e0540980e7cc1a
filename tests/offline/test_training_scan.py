import numpy as np
import polars as pl
import pytest

import regraft
from regraft.offline.tables import Roles, load_dataset
from regraft.offline.training import TrainOptions, assembly, train_dataset
from tests.support.models import ROLES, examples, table, true_chance

TABLE = table(96_000)
UNSEEN = examples(5000, 1).matrix


def scan(data=TABLE, **options):
    return regraft.train(data, **ROLES | {"base": "one-scan", "batches": 32} | options)


def regret(model):
    """The share of the best possible expected benefit that the model gives up."""
    gain = true_chance(UNSEEN) * UNSEEN[:, 0] - 10
    return 1 - gain @ model.decide({}, UNSEEN).flagged / gain[gain > 0].sum()


def test_stopping_early_keeps_the_benefit_and_reports_the_share_read():
    early, whole = scan(), scan(stopping="never")
    assert (whole.report.scan.trees, whole.report.scan.share_read) == (32, 1)
    assert early.report.scan.share_read == early.report.rows / len(TABLE) < 0.8
    assert regret(early.model) < regret(whole.model) + 0.01 < 0.03


def test_more_confidence_reads_more():
    assert scan(confidence=0.8).report.scan.trees < scan(confidence=0.9999).report.scan.trees


@pytest.mark.parametrize("by", ["fraud", "risk"])
def test_a_sorted_file_gives_a_sound_model(tmp_path, by):
    TABLE.sort(by).drop("at").write_parquet(path := tmp_path / "sorted.parquet")
    model = scan(path, time=None).model
    assert regret(model) < 0.03
    assert model.decide({}, UNSEEN).probability.mean() == pytest.approx(
        TABLE["fraud"].mean(), rel=0.1
    )


def test_the_history_is_bounded_in_time_order_and_stands_for_the_whole_file(monkeypatch):
    monkeypatch.setattr(assembly, "HISTORY_CELLS", 12_000)
    model = scan(TABLE.with_columns(when=pl.col("at") + 0.5).reverse()).model
    assert len(model.history) == 3000
    assert (np.diff(model.history.matrix[:, list(model.kinds).index("when")]) > 0).all()
    assert model.history.weights.sum() == pytest.approx(len(TABLE), rel=0.1)


def test_a_holdout_file_is_measured_on_and_never_fitted():
    holdout = table(4000, 2).with_columns(country=pl.col("country").replace("US", "BR"))
    trained = scan(TABLE[:8000], batches=8, holdout=holdout, stopping="never")
    flagged = regraft.decide(trained.model, holdout)["flagged"]
    assert (trained.report.rows, trained.report.scan.trees) == (8000, 8)
    assert trained.report.figures.flagged == flagged.sum()


def test_a_table_in_memory_is_scanned_too():
    dataset = load_dataset(TABLE, Roles("fraud", "amount", "at", "payment"))
    assert regret(train_dataset(dataset, TrainOptions(10, base="one-scan")).model) < 0.03
