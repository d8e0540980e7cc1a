import numpy as np
import polars as pl
import pytest

import regraft
from regraft.errors import RegraftError
from regraft.model import storage
from regraft.offline.training import assembly
from tests.support.models import ROLES, examples, table, true_chance

TABLE, LATER = table(), table(20_000, 1)
TRUTH = true_chance(examples(20_000, 1).matrix)


def train(data=TABLE, **options):
    return regraft.train(data, **ROLES | options)


def chances(model, data=LATER):
    return regraft.decide(model, data)["probability"].to_numpy()


def saved(chance):
    amounts = LATER["amount"].to_numpy()
    return (LATER["fraud"].to_numpy() * amounts - 10) @ (chance * amounts > 10)


def parts(data, **options):
    return storage.to_parts(train(data, base="none", **options).model)


@pytest.mark.parametrize("base", ["auto", "none", "boosted", "one-scan"])
def test_each_base_earns_nearly_what_the_truth_would_and_is_calibrated(base):
    model = train(base=base).model
    assert saved(chances(model)) > 0.85 * saved(TRUTH)
    assert chances(model).mean() == pytest.approx(TRUTH.mean(), rel=0.15)
    assert (model.id_field, model.time_field, len(model.history)) == ("payment", "at", 6000)
    assert storage.to_parts(train(base=base).model) == storage.to_parts(model)


def test_with_a_base_the_tree_spreads_traffic_over_its_leaves():
    tree = train(base="boosted").model.tree
    shares = tree.seen[tree.leaves] / tree.seen[0]
    assert len(shares) >= 32
    assert 0.004 <= shares.min() < shares.max() < 0.3


def test_the_order_of_rows_and_columns_has_no_bearing():
    shuffled = TABLE.sample(fraction=1, shuffle=True, seed=0).select(TABLE.columns[::-1])
    assert parts(shuffled) == parts(TABLE)


def test_unlabelled_rows_are_unknown_not_genuine():
    unlabelled = table(3000, 2).with_columns(fraud=pl.lit(None, pl.Int64))
    trained = train(pl.concat([TABLE, unlabelled]), base="none")
    assert trained.report.unlabelled == 3000
    assert (chances(trained.model) == chances(train(base="none").model)).all()


@pytest.mark.parametrize(("base", "error"), [("none", 0.12), ("boosted", 0.12), ("one-scan", 0.25)])
def test_weights_correct_a_down_sampled_history(base, error):
    """Without its weights, this table's rate of fraud is seven times too high."""
    kept = table(120_000).filter((pl.col("fraud") == 1) | (pl.int_range(pl.len()) % 10 == 0))
    model = train(kept.with_columns(w=10 - 9 * pl.col("fraud")), base=base, weight="w").model
    assert chances(model).mean() == pytest.approx(TRUTH.mean(), rel=error)


@pytest.mark.parametrize("base", ["none", "one-scan"])
def test_exported_weights_are_used_unasked_and_are_never_a_feature(base):
    exported = TABLE[:1500].with_columns(sample_weight=10 - 9 * pl.col("fraud"))
    trained = train(exported, base=base)
    assert "sample_weight" not in trained.model.kinds
    assert trained.model.history.weights.sum() == exported["sample_weight"].sum()
    assert "weighted by 'sample_weight'" in str(trained)
    assert train(exported, base=base, ignore="sample_weight").model.history.weights.sum() == 1500


def test_the_report_is_of_a_model_that_never_saw_the_last_quarter():
    report = train(base="none").report
    held, early = TABLE[4500:], train(TABLE[:4500], base="none").model
    flagged = held.filter(regraft.decide(early, held)["flagged"])
    assert report.figures.saved == pytest.approx((flagged["fraud"] * flagged["amount"] - 10).sum())
    assert report.figures.precision == flagged["fraud"].mean()
    assert report.figures.recall == flagged["fraud"].sum() / held["fraud"].sum()
    assert report.reviews_a_day == pytest.approx(len(flagged) / len(held) * 1440, rel=0.001)


def rule_table(rows, chance):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(rows, 8))
    return pl.DataFrame(matrix).with_columns(fraud=rng.random(rows) < chance(matrix))


def test_auto_keeps_the_plain_tree_only_when_a_holdout_shows_it_is_as_good():
    def one_rule(matrix):
        return np.where(matrix[:, 0] > 1, 0.97, 0.01)

    def many_causes(matrix):
        return 1 / (1 + np.exp(3 - matrix.sum(axis=1)))

    assert regraft.train(rule_table(12_000, one_rule), label="fraud").model.base is None
    assert regraft.train(rule_table(3000, many_causes), label="fraud").model.base is not None
    assert regraft.train(rule_table(300, one_rule), label="fraud").model.base is not None


def test_a_table_sorted_by_label_still_gets_a_fair_holdout():
    figures = train(TABLE.sort("fraud").drop("at"), time=None, base="none").report.figures
    assert figures.frauds / figures.transactions == pytest.approx(TABLE["fraud"].mean(), rel=0.02)


def test_a_large_history_is_cut_down_but_stands_for_the_whole(monkeypatch):
    monkeypatch.setattr(assembly, "HISTORY_CELLS", 9000)
    history = train(LATER, base="none").model.history
    assert len(history) == 3000
    assert history.labels.sum() == LATER["fraud"].sum()
    assert history.weights.sum() == pytest.approx(20_000, rel=0.05)


@pytest.mark.parametrize("base", ["auto", "none", "boosted", "one-scan"])
@pytest.mark.parametrize(("rows", "frauds"), [(2, 1), (12, 1), (40, 9)])
def test_a_tiny_table_gives_a_sound_model(base, rows, frauds):
    trained = train(TABLE[:rows].with_columns(fraud=pl.int_range(rows) < frauds), base=base)
    trained.model.check()
    assert 0 < chances(trained.model).min() <= chances(trained.model).max() < 1
    assert f"{frauds} of them fraud" in str(trained)


def test_ids_clocks_and_leaks_are_named_and_honest_columns_are_not():
    rng = np.random.default_rng(0)
    suspicious = TABLE.with_columns(
        policy=rng.permutation(6000) + 70_000,
        reference=pl.col("payment") + "x",
        seconds=pl.col("at") // 600,
        refunded=pl.when(pl.col("fraud") == 1).then("amount"),
        notes=None,
        token=pl.Series([f"c{card}" for card in rng.integers(1500, size=6000)]),
        card=rng.choice([4111111111111111, 5555555555554444, 378282246310005], 6000),
        pan=rng.choice(["4242 4242 4242 4242", "5105-1051-0510-5100"], 6000),
        shop=rng.choice(["in store", "in\u00a0store", "web"], 6000),
        grade=rng.choice(["A", "A-", "A+"], 6000),
        balance=rng.integers(10**9, size=6000),
    )
    trained = train(suspicious, base="none")
    assert {suspect.column: suspect.looks_like for suspect in trained.report.suspects} == {
        "policy": "id", "reference": "id", "seconds": "clock", "refunded": "leak", "notes": "empty",
        "card": "card", "pan": "card", "token": "key", "shop": "misspelt",
    }  # fmt: skip
    assert not {"policy", "reference", "notes", "card", "pan"} & trained.model.kinds.keys()


def scored(data, seed, transform):
    return data.with_columns(score=transform(true_chance(examples(len(data), seed).matrix)))


def test_an_honest_upstream_probability_is_used_as_given():
    model = train(scored(TABLE, 0, np.array), base_field="score").model
    assert chances(model, scored(LATER, 1, np.array)) == pytest.approx(TRUTH)


@pytest.mark.parametrize("transform", [np.sqrt, np.log, lambda p: np.round(999 - 999 * p)])
def test_any_other_upstream_score_is_calibrated(transform):
    model = train(scored(table(20_000, 2), 2, transform), base_field="score").model
    chance = chances(model, scored(LATER, 1, transform))
    assert np.median(np.abs(np.log(chance / TRUTH))) < 0.3
    assert saved(chance) > 0.95 * saved(TRUTH)


def test_where_the_upstream_score_is_missing_the_tree_decides():
    model = train(scored(TABLE, 0, np.array), base_field="score").model
    assert saved(chances(model, LATER.with_columns(score=None))) > 0.7 * saved(TRUTH)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (TABLE, {"review_cost": None}, "--amount needs --review-cost"),
        (TABLE, {"amount": None}, "--review-cost needs --amount"),
        (TABLE, {"review_cost": float("nan")}, "zero or more"),
        (
            TABLE,
            {"benefit": regraft.BenefitMatrix(passed_fraud=regraft.Payoff(share=1))},
            "negative",
        ),
        (TABLE, {"base": "forest"}, "not one of auto"),
        (TABLE, {"batches": 8}, "need --base one-scan"),
        (TABLE, {"base": "one-scan", "confidence": 99.7}, "such as 0.997"),
        (TABLE, {"base": "boosted", "base_field": "risk"}, "leave out --base"),
        (TABLE, {"label": "fruad"}, "Did you mean 'fraud'"),
        (TABLE.filter(fraud=0), {}, "marks no fraud"),
        (TABLE.filter(fraud=0), {"base": "one-scan"}, "marks no fraud"),
        (TABLE.with_columns(fraud=None), {"base": "one-scan"}, "holds no labels"),
        (TABLE.with_columns(amount=-pl.col("amount")), {}, "no amount above zero"),
        (TABLE.with_columns(score=None), {"base_field": "score"}, "needs a score"),
        (
            TABLE["payment", "at", "fraud"],
            {"amount": None, "review_cost": None},
            "No column is left",
        ),
    ],
)
def test_what_cannot_be_trained_is_refused_with_its_cause(data, options, cause):
    with pytest.raises(RegraftError, match=cause):
        train(data, **options)
