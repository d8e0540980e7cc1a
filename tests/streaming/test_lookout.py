"""`status`, the console and the alerts' metric say the same, and none is green without Kafka."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx2
import polars as pl
import pytest

from deploy.kafka.local import LocalKafka, free_ports
from regraft import parts
from regraft.console.service import Console
from regraft.durations import wall_ms
from regraft.messages import Label
from regraft.metrics import PARTS
from regraft.operations.status import read_status
from regraft.streaming.cluster import Cluster
from regraft.streaming.sender import Sender
from regraft.streaming.topics import create_input_topic, ensure_topics
from tests.support.console import request
from tests.support.kafka import (
    concerns,
    fresh_settings,
    metric,
    ready,
    running,
    wait_for,
)
from tests.support.kafka_payments import collect, decided_ids, feed, once_each, payments, publish


def test_a_stopped_scorer_is_on_the_one_list_that_all_three_show(settings, cluster):
    publish(cluster)
    with running(settings, "monitor", "updater", "recorder"), Console(settings) as console:
        headers = {"Authorization": f"Bearer {console.token('ana', 'operator')}"}

        def on_the_console():
            overview = httpx2.get(f"{console.url}/api/overview", headers=headers, trust_env=False)
            return [(each["level"], each["detail"]) for each in overview.json()["findings"]]

        with running(settings, "scorer"):
            Sender(cluster).send(
                request("1", reason="audit"), Label("1", "genuine", "ana", wall_ms())
            )
            wait_for(lambda: [level for level, _ in on_the_console()] == ["good"])
            wait_for(lambda: concerns(cluster) == {})
        said = concerns(cluster)
        assert list(said) == ["ScoringStopped"]
        wait_for(lambda: on_the_console() == [("alarm", said["ScoringStopped"])])
        wait_for(lambda: metric("concern", name="ScoringStopped", severity="page", subject=""))


def test_wrong_amounts_times_and_ids_are_each_reported(settings, cluster):
    frame = payments(6000)
    publish(cluster)
    with running(settings, "scorer", "monitor") as healths:
        ready(healths)
        feed(cluster, frame[:2000])
        wait_for(lambda: read_status(cluster).window)
        assert not {"WrongTimes", "RepeatedIds", "FlagsJumped"} & concerns(cluster).keys()

        repeats = metric("repeated_ids_total")
        feed(cluster, frame[2000:2200].with_columns(id=pl.lit(7, frame["id"].dtype)))
        wait_for(lambda: "RepeatedIds" in concerns(cluster))
        wait_for(lambda: metric("repeated_ids_total") == repeats + 199)

        later = pl.col("time") + (datetime(2099, 1, 1, tzinfo=UTC) - frame["time"][0])
        for piece in frame[2200:2800].with_columns(later).iter_slices(200):
            feed(cluster, piece)
        wait_for(lambda: "WrongTimes" in concerns(cluster))

        feed(cluster, frame[2800:].with_columns(pl.col("amount") * 100))
        wait_for(lambda: "FlagsJumped" in concerns(cluster))
        collect(cluster, count=6000)
        found = read_status(cluster)
    assert max(found.window.start_ms, found.drift.time_ms) <= frame["time"].dt.epoch("ms").max()


@pytest.mark.usefixtures("kafka_tools")
def test_without_its_only_broker_every_part_is_unready_and_none_stops_the_scorer():
    ports = dict(zip(PARTS, free_ports(len(PARTS)), strict=True))

    def get(part, path):
        try:
            return httpx2.get(f"http://127.0.0.1:{ports[part]}/{path}", trust_env=False)
        except httpx2.TransportError:
            return httpx2.Response(599)

    def all_answer(status):
        return all(get(part, "readyz").status_code == status for part in PARTS)

    with LocalKafka() as kafka:
        settings = fresh_settings(kafka.brokers, health=ports)
        create_input_topic(cluster := Cluster(settings))
        ensure_topics(cluster)
        publish(cluster)
        stop = threading.Event()
        with parts.started(settings, *PARTS) as children, ThreadPoolExecutor() as pool:
            first = dict(children.processes)
            supervising = pool.submit(children.supervise, stop)
            try:
                wait_for(lambda: all_answer(200), 180, pause_s=0.5)
                kafka.kill(0)
                wait_for(lambda: all_answer(503), 30, pause_s=0.5)
                first["console"].kill()
                alarm = 'regraft_concern{name="KafkaUnreachable",severity="page",subject=""} 1'
                wait_for(lambda: alarm in get("scorer", "metrics").text)
                wait_for(lambda: "regraft_lag_messages{" not in get("scorer", "metrics").text)
                wait_for(lambda: get("console", "readyz").status_code == 503, pause_s=0.5)
                kafka.start(0)
                wait_for(lambda: all_answer(200), 180, pause_s=0.5)
                feed(cluster, payments(50))
                assert decided_ids(cluster, 50) == once_each(payments(50))
                assert children.processes["scorer"] is first["scorer"]
            finally:
                stop.set()
                supervising.result()
