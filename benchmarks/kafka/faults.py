"""Breaks a running system again and again, and then audits its topics: `make faults`.

Three Kafka nodes carry simulated payments with planted attacks, a few damaged messages, labels
through the console's API and commands. A control run with Kafka transactions off must fail.
"""

import argparse
import itertools
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from benchmarks.kafka.audit import Audit
from benchmarks.kafka.checks import Check, run_checks
from benchmarks.kafka.drills import Drills
from benchmarks.kafka.logged import logged_once, read_log
from benchmarks.kafka.mishaps import Mishaps
from benchmarks.kafka.profiled import counted_once, lag_of
from benchmarks.kafka.stage import (
    PATIENCE_S,
    Stage,
    attacked_payments,
    first_model,
    training_payments,
)
from benchmarks.kafka.workload import RUNNING, Workload, all_running, aside, topics_of
from deploy.kafka.local import LocalKafka, free_ports
from regraft.errors import RegraftError
from regraft.model.model import Model
from regraft.streaming.cluster import Cluster
from regraft.streaming.commands import submit
from regraft.streaming.sessions import TRANSIENT
from regraft.streaming.topics import create_input_topic, ensure_topics
from tests.support.kafka import fresh_settings
from tests.support.registry import SchemaRegistry

NODES = 3
SECONDS_A_FAULT = 6
EPISODE_ROWS = 200_000


class Size(NamedTuple):
    rounds: int
    """Of the faults that overlap: each kind comes once in a round."""
    payments_a_second: int
    least_payments: int


SHORT, FULL = Size(1, 500, 100_000), Size(5, 2200, 1_000_000)


def deploy(stage: Stage, model: Model, rate: int) -> Workload:
    cluster = Cluster(stage.settings)
    create_input_topic(cluster, partitions=6)
    ensure_topics(cluster)
    for part in RUNNING:
        stage.start(part)
    episodes = (
        attacked_payments(n, EPISODE_ROWS, 10, bool(model.entities)) for n in itertools.count()
    )
    workload = Workload(stage, episodes, rate)
    submit(cluster, "publish", "faults", model=model, timeout_s=PATIENCE_S)
    stage.wait_until_ready()
    return workload


def give_commands(cluster: Cluster, model: Model, stop: threading.Event) -> None:
    while not stop.wait(40):
        with suppress(RegraftError, *TRANSIENT):
            submit(cluster, "publish", "faults", model=model, timeout_s=5)


def strike_all(mishaps: Mishaps, plan: list[str]) -> None:
    with ThreadPoolExecutor(len(plan)) as pool:
        struck = []
        for kind in plan:
            time.sleep(SECONDS_A_FAULT)
            struck.append(pool.submit(mishaps.strike, kind))
        for each in struck:
            each.result()


def break_and_mend(
    kafka: LocalKafka, folder: Path, model: Model, size: Size, seed: int
) -> Iterator[Check]:
    with SchemaRegistry() as registry:
        settings = fresh_settings(
            kafka.brokers,
            # A scorer that loses its place then skips the backlog, and so loses payments.
            kafka={"start": "latest"},
            # Keyed by id, so both scorers see payments of every card and merchant.
            input={"card": "card", "entities": ["merchant"]},
            secret="faults",
            registry={"url": registry.url},
            console={"port": free_ports(1)[0]},
        )
        with Stage(settings, folder) as stage:
            workload = deploy(stage, model, size.payments_a_second)
            mishaps = Mishaps(stage, kafka, registry, seed)
            with (
                workload.flowing(probed=True),
                aside(partial(give_commands, Cluster(settings), model)),
            ):
                strike_all(mishaps, mishaps.plan(size.rounds))
                yield mishaps.hits()
                yield from Drills(stage, kafka, NODES).run()
                stage.wait_for(lambda: workload.feed.payments_sent >= size.least_payments)
                yield lag_of(stage.running("scorer"))
            yield all_running(stage)
        log = read_log(Path(settings.decision_log.location))
        yield from workload.checks(audit := Audit(topics_of(stage)), log)
        yield logged_once(log, audit.decisions)
        history = (
            training_payments(profiles=True).drop("label").with_columns(id=pl.lit(-1, pl.Int64))
        )
        yield counted_once(pl.concat([history, workload.feed.payments()]), log)


def control(kafka: LocalKafka, folder: Path, model: Model) -> Iterator[Check]:
    """Scorers that are killed with Kafka transactions off must be seen to repeat decisions."""
    settings = fresh_settings(
        kafka.brokers, kafka={"delivery": "at-least-once"}, console={"port": free_ports(1)[0]}
    )
    with Stage(settings, folder) as stage, deploy(stage, model, 2000).flowing():
        for _ in range(2):
            time.sleep(3)
            for scorer in stage.running("scorer"):
                scorer.kill()
                stage.start("scorer")
            stage.wait_until_ready()
    outcomes = Audit(topics_of(stage)).outcomes()
    yield Check("The audit fails with Kafka transactions off", outcomes.figure, not outcomes.wrong)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--short", action="store_true", help="each fault once and no control, as in CI"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    size, model = SHORT if arguments.short else FULL, first_model(profiles=True)

    def checks(folder: Path) -> Iterator[Check]:
        with LocalKafka(NODES) as kafka:
            yield from break_and_mend(kafka, folder / "run", model, size, arguments.seed)
            if not arguments.short:
                yield from control(kafka, folder / "control", first_model())

    run_checks(checks)


if __name__ == "__main__":
    main()
