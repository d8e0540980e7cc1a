"""From a scorer's decisions to `status` and the console, on Apache Kafka."""

import json
from datetime import UTC, datetime

import httpx2
import polars as pl
import pytest

from regraft.chargebacks import maturity
from regraft.chargebacks.parameters import FeedParameters
from regraft.cli.app import build_app
from regraft.console.service import Console
from regraft.core import load_state
from regraft.decision_log import StoredLog
from regraft.durations import DAY, wall_ms
from regraft.messages import Label, MaturedRows
from regraft.offline.simulator import REVIEW_COST
from regraft.recorder import recording
from regraft.streaming.commands import submit
from regraft.streaming.raw import read_table
from regraft.streaming.reader import read
from regraft.streaming.snapshots import Snapshots
from regraft.updater.core import State
from tests.support.kafka import (
    concerns,
    deployment,
    fresh_settings,
    metric,
    ready,
    running,
    wait_for,
    write_settings,
)
from tests.support.kafka_payments import feed, payments, small_model

ROWS = 12_000


@pytest.fixture
def settings(brokers, monkeypatch):
    monkeypatch.setattr(recording, "APPEND_EVERY_S", 0.2)
    monkeypatch.setattr(maturity, "FEED", FeedParameters(settling_ms=0))
    since = datetime.fromtimestamp((wall_ms() - 13 * DAY) / 1000, UTC).date()
    chargebacks = {"delay": "3d", "complete_since": since}
    return fresh_settings(brokers, chargebacks=chargebacks, monitor={"window": "1d"})


def last_twelve_days():
    times_ms = wall_ms() - 12 * DAY + pl.int_range(ROWS) * (12 * DAY // ROWS)
    return payments(ROWS).with_columns(time=times_ms.cast(pl.Datetime("ms", "UTC")))


def updater_state(cluster):
    topic = cluster.topic("updater-state")
    return load_state(State, Snapshots(topic, read_table(cluster, topic), "").parts)


def test_chargebacks_by_file_api_and_topic_are_joined_and_mature(settings, tmp_path, capsys):
    def regraft(*words):
        build_app()([*map(str, words), "--config", str(config)], result_action="return_value")
        return capsys.readouterr().out

    config, file = write_settings(settings, tmp_path / "regraft.toml"), tmp_path / "bank.csv"
    parts = ("scorer", "monitor", "updater", "recorder")
    with deployment(settings) as cluster, running(settings, *parts) as healths:
        submit(cluster, "publish", "test", model=small_model())
        feed(cluster, frame := last_twelve_days())
        ready(healths)
        log = StoredLog(settings)
        wait_for(lambda: log.extent().rows == ROWS)
        logged = log.query(lambda rows: rows.select("id", "flagged", "time_ms", "amount"))
        rows = logged.join(frame.select(pl.col("id").cast(str), "label"), on="id")
        rows = rows.with_columns(date=(pl.col("time_ms") + 3 * DAY).cast(pl.Datetime("ms")))
        missed = rows.filter(label=1, flagged=False)
        come = missed.filter(pl.col("time_ms") + 3 * DAY < wall_ms()).sort("time_ms")
        come.select("id", pl.col("date").dt.date()).write_csv(file)
        file.write_text(file.read_text() + "nobody,2024-01-01\n")

        said = regraft("chargebacks", "import", file)
        assert f"{come.height} matched a logged decision" in said
        assert "1 are dated too early" in said
        assert "No concentration" in said
        assert f"{come.height} repeat" in regraft("labels", "import", file, "--chargebacks")
        labels = [each for each in read(cluster, Label) if each.transaction]
        assert {each.transaction_id for each in labels} == set(come["id"])

        wait_for(lambda: "Matured loss" in regraft("status"))

        def latest_matured():
            windows = json.loads(regraft("chargebacks", "losses", "--json"))
            return [each for each in windows if each["matured_loss"] is not None][-1]

        window = latest_matured()
        inside = pl.col("time_ms").is_between(window["start_ms"], window["end_ms"], "left")
        reviews = REVIEW_COST * rows.filter(inside)["flagged"].sum()
        assert window["matured_loss"] == pytest.approx(
            reviews + missed.filter(inside)["amount"].sum()
        )
        assert metric("chargebacks", state="joined") == come.height
        wait_for(lambda: metric("matured_end_timestamp_seconds") * 1000 >= window["end_ms"])
        wait_for(lambda: metric("matured_loss") == latest_matured()["matured_loss"])
        sent = sum(len(each.times_ms) for each in read(cluster, MaturedRows))
        wait_for(lambda: len(updater_state(cluster).matured) >= sent > 0)

        with Console(settings) as console:
            bearer = {"Authorization": f"Bearer {console.token('bank', 'approver')}"}
            api = httpx2.Client(base_url=console.url, headers=bearer, timeout=30)
            body = {"chargebacks": [{"transaction_id": come["id"][0], "reversed": True}]}
            assert api.post("/api/chargebacks", json=body).json()["receipt"]["reversed"] == 1
            value = json.dumps({"transaction_id": come["id"][1], "reversed": True})
            (producer := cluster.producer()).produce(cluster.topic("chargebacks"), value)
            producer.flush()
            wait_for(
                lambda: api.get("/api/overview").json()["chargebacks"]["joined"] == come.height - 2
            )
            assert any(api.get("/api/overview").json()["matured_losses"])
            assert "Matured loss:" in api.get("/").text

            rows = rows.join(frame.select(pl.col("id").cast(str), "merchant_category"), on="id")
            rarest = rows["merchant_category"].value_counts(sort=True)[-1, 0]
            there = rows.filter(merchant_category=rarest, flagged=False, label=0)
            there.select(transaction_id="id").write_csv(file)
            place = f'chargebacks are where merchant_category is "{rarest}"'
            assert place in regraft("chargebacks", "import", file)
            assert place in regraft("status")
            assert "ChargebacksConcentrated" in concerns(cluster)
            wait_for(lambda: rarest in str(api.get("/api/overview").json()["cases"]))
            shown = json.loads(regraft("status", "--json"))["chargebacks"]["concentrations"]
            assert shown[0]["example"] is None
