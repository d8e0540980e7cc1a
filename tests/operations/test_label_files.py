import json

import numpy as np
import polars as pl
import pytest

from regraft.cli import labels as command
from regraft.errors import RegraftError
from regraft.messages import Label, Transaction
from regraft.model.money import Money
from regraft.offline.currencies import converted_for
from regraft.offline.tables import Roles, load_dataset, read_table
from regraft.operations import label_export
from regraft.operations.label_export import sample_weights
from regraft.operations.label_import import OutcomeColumns, import_outcomes
from regraft.streaming.cluster import Cluster
from regraft.streaming.reader import read
from regraft.streaming.sender import Sender
from tests.support.console import EMAIL, label, request, small_model, version
from tests.support.kafka import fresh_settings, write_settings


@pytest.fixture
def settings(brokers):
    return fresh_settings(brokers, console={"mask": ["email"]})


@pytest.fixture
def config(cluster, tmp_path):
    Sender(cluster).send(version(1))
    return write_settings(cluster.settings, tmp_path / "regraft.toml")


@pytest.fixture
def send(config, capsys):
    def send(text, **options):
        (path := config.with_name("outcomes.csv")).write_text(text)
        command.import_(path, json=True, config=config, **options)
        return json.loads(capsys.readouterr().out)

    return send


def test_an_import_reports_each_row_and_is_safe_to_repeat(cluster, send):
    asked = [request("007"), request("8", reason="audit"), request("9")]
    Sender(cluster).send(*asked, label("9", "genuine"))
    text = (
        "ID;Label;Time;Amount;Balance;Email\n007;Genuine;2025-01-01;1;2;x\n8;fraud;2025-01-01;1;2;x\n"
        "9;fraud;2025-01-01;1;2;x\n 10;FRAUD;2025-01-02;12.5;3;y\n11;Can't tell;2025-01-01;1;2;x\n"
    )
    first, second = send(text), send(text)
    counts = {"matched": 2, "unmatched": 1, "conflicting": 1, "undecided_rows": 1}
    assert first | counts | {"answers_sent": 1, "leads_sent": 2} == first
    assert second == first | {"answers_sent": 0, "leads_sent": 0}
    own = Transaction(1735776000000, {"amount": 12.5, "balance": 3}, {"email": "y"})
    assert [(x.transaction_id, x.requested, x.transaction) for x in read(cluster, Label)][1:] == [
        ("007", True, asked[0].transaction),
        ("8", False, asked[1].transaction),
        ("10", False, own),
    ]


def test_amounts_are_imported_in_the_models_currency_and_exported_as_converted(cluster, send):
    model = small_model(money=Money.stated("ccy", {"USD": 1, "JPY": 0.01}))
    Sender(cluster).send(version(2, model=model))
    send("id,label,time,amount,ccy,balance,email\na,1,3,500,jpy,2,x\n", time_unit="hours")
    ((time_ms, amount),) = [
        (x.transaction.time_ms, x.transaction.numbers["amount"]) for x in read(cluster, Label)
    ]
    assert (time_ms, amount) == (3 * 3_600_000, 5)
    exported = label_export.export_labels(cluster, unmasked=True).table
    assert converted_for(model, exported, Money())["amount"].to_list() == [5]


def test_a_file_is_refused_whole_unless_its_meaning_is_plain(cluster, send):
    for text, cause in (
        ("id,result\na,0\n", "--chargebacks"),
        ("id,label\na,won\nb,lost\n", "--positive"),
        ("id,label\na,1\n,1\n", "needs a transaction id"),
    ):
        with pytest.raises(RegraftError, match=cause):
            send(text)
    assert list(read(cluster, Label)) == []
    report = send("id,amount\na,5\n", chargebacks=True)
    assert (report["without_features"], report["absent_features"]) == (1, ["balance", "email"])


def test_an_export_is_a_training_table_or_else_the_whole_record(cluster, config, send):
    def given(key, verdict, at_ms):
        return label(key, verdict, at_ms, transaction=request(key).transaction)

    Sender(cluster).send(
        *(given("a", "fraud", 1), given("a", "genuine", 2), given("b", "fraud", 3)),
        *(given("c", "fraud", 4), given("c", "withdrawn", 5), given("d", "unknown", 6)),
        label("bare", requested=False),
    )
    out = config.with_name("labels.csv")
    command.export(out=out, config=config)
    dataset = load_dataset(out, Roles(label="label", id="id", time="time"))
    assert dict(zip(dataset.ids, dataset.labels, strict=True)) == {"a": 0, "b": 1}
    assert list(dataset.columns) == ["amount", "balance"]
    assert send(out.read_text())["leads_sent"] == 0

    command.export(out=out, all=True, unmasked=True, config=config)
    assert read_table(out).sort("id").select("id", "verdict", pl.col("email")).rows() == [
        ("a", "genuine", EMAIL),
        ("b", "fraud", EMAIL),
        ("bare", "fraud", None),
        ("d", "unknown", EMAIL),
    ]


def test_an_export_weighs_answers_by_their_chance_and_keeps_earlier_features(
    cluster, config, monkeypatch
):
    monkeypatch.setattr(label_export, "BATCH_LABELS", 2)
    audits = [request(key, reason="audit", chance=0.01) for key in ("audit", "unanswered")]
    features = audits[0].transaction
    Sender(cluster).send(
        *audits,
        request("review"),
        label("audit", "fraud", 1, transaction=features),
        label("audit", "genuine", 2),
        label("review", transaction=features),
        label("review", requested=False),
        label("unanswered", requested=False, transaction=features),
        label("expired", transaction=Transaction(0, {"label": 7}, {})),
    )
    command.export(out=(out := config.with_name("labels.parquet")), config=config)
    assert read_table(out).select("id", "label_", "sample_weight", "amount", "label").rows() == [
        ("expired", 1, 0, None, 7),
        ("audit", 0, 200, 250, None),
        ("review", 1, 1, 250, None),
        ("unanswered", 1, 0, 250, None),
    ]


def test_weights_recover_the_traffic_and_its_fraud_though_operators_fall_behind():
    draw, totals = np.random.default_rng(0), []
    flagged, favoured = np.arange(4000) < 100, np.arange(4000) < 600
    fraud = np.arange(4000) % np.where(flagged, 2, np.where(favoured, 10, 100)) == 0
    chances = np.where(flagged, 1, np.where(favoured, 0.3, 0.03))
    every = [
        request(str(row), reason="flagged" if flagged[row] else "audit", chance=chances[row])
        for row in range(4000)
    ]
    for _ in range(200):
        priority = draw.random(4000) / chances
        answered = set(map(str, np.flatnonzero(priority < np.where(flagged, 0.9, 0.4))))
        weights = sample_weights([every[row] for row in np.flatnonzero(priority < 1)], answered)
        totals.append((sum(weights.values()), sum(w * fraud[int(k)] for k, w in weights.items())))
    assert np.mean(totals, axis=0) == pytest.approx([4000, fraud.sum()], rel=0.08)


@pytest.mark.parametrize(
    ("asked", "answered"),
    [(["flagged"], "flagged"), (["flagged", "audit"], "flagged"), (["flagged", "audit"], "audit")],
)
def test_answers_of_one_kind_alone_get_no_weights(asked, answered):
    assert sample_weights([request(each, reason=each) for each in asked], {answered}) == {}


def test_an_export_leaves_out_what_is_masked_by_its_path(cluster, config, changed):
    Sender(cluster).send(label("a", transaction=request("a").transaction))
    source = {"id": "order.key", "time": "order.at", "fields": {"email": "customer.email"}}
    masked = Cluster(
        changed(cluster.settings, input=source, console={"mask": ["customer", "order"]})
    )
    exported = label_export.export_labels(masked)
    assert exported.table.columns == ["label", "amount", "balance"]
    assert exported.masked == ["email", "order.at", "order.key"]
    assert label_export.export_labels(masked, unmasked=True).table.width == 6


def test_an_import_sends_no_card(cluster, config, changed):
    source = {"card": "customer.email", "fields": {"email": "customer.email"}}
    by_email = Cluster(changed(cluster.settings, input=source))
    frame = pl.DataFrame({"id": "a", "label": 1, "amount": 1, "balance": 2, "Email": EMAIL})
    with pytest.raises(RegraftError, match="'Email' is the card"):
        import_outcomes(by_email, frame, OutcomeColumns(id="Email"), "ana")
    cards = pl.DataFrame({"id": ["4111111111111111", "5555555555554444", "378282246310005"]})
    with pytest.raises(RegraftError, match="'id' holds card numbers"):
        import_outcomes(by_email, cards, OutcomeColumns(label=None), "ana")
    import_outcomes(by_email, frame, OutcomeColumns(), "ana")
    (sent,) = (each.transaction for each in read(cluster, Label))
    assert (sent.numbers, sent.categories) == ({"amount": 1, "balance": 2}, {})
