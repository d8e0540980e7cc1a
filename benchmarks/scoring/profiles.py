"""Payments a second with card and merchant profiles, exactly once, against Kafka Streams.

    python -m benchmarks.scoring.profiles [--payments 3000000] [--all-rivals]

Each contender is one process that starts with no profiles and works through the same backlog, which
is keyed by card. It is timed from outside by its committed decisions, from a third of the way on,
so that Java has compiled its code. First the rival must be seen to make the scorer's decisions.
"""

import argparse
import io
import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import fastavro
import numpy as np
import polars as pl
import psutil
from confluent_kafka import TopicPartition
from sklearn.tree import DecisionTreeClassifier

from benchmarks.goals import report
from benchmarks.scoring.stage import launched, scorer_command
from benchmarks.scoring.throughput import Result
from benchmarks.scoring.workloads import LEAVES, as_tree
from deploy.kafka.local import any_brokers, jars
from regraft.messages import Decision
from regraft.model.features import encode
from regraft.model.history import Examples
from regraft.model.model import Model
from regraft.offline.profiled import with_profiles
from regraft.offline.simulator import PROFILED_ROLES, REVIEW_COST, simulate
from regraft.offline.tables import to_columns
from regraft.offline.training import TrainOptions, train
from regraft.profiles import Profiles, measures, payments
from regraft.streaming.cluster import Cluster
from regraft.streaming.formats.frames import FrameEncoder
from regraft.streaming.formats.framing import single_object_prefix
from regraft.streaming.formats.schemas import schema_of
from regraft.streaming.raw import watermarks
from tests.support.kafka import deployment, fresh_settings, wait_for

RIVAL = Path(__file__).with_name("kafka_streams")
CARDS = 1_000_000
CHECKED_PAYMENTS, FITTED_PAYMENTS = 50_000, 200_000
TIMED_FROM, TIMED_TO = 1 / 3, 0.95
GIVE_UP_S = 900
STREAMS = {
    "processing.guarantee": "exactly_once_v2",
    "commit.interval.ms": 200,
    "producer.batch.size": 512 * 1024,
    "consumer.max.poll.records": 10_000,
    "buffered.records.per.partition": 20_000,
    "statestore.cache.max.bytes": 256 * 2**20,
}
JAVA = ["java", "-Xms3g", "-Xmx3g", "-XX:+UseParallelGC"]
RIVALS = [("in memory", 1), ("in memory", 2), ("RocksDB", 1), ("RocksDB", 2)]
"""Its store, and its stream threads."""


@cache
def _trained() -> Model:
    history, options = (
        simulate(20_000, schemes=True),
        TrainOptions(review_cost=REVIEW_COST, base="none"),
    )
    return replace(train(history, PROFILED_ROLES, options).model, warm=None)


def model_for(frame: pl.DataFrame) -> Model:
    """Regraft's features and cost rule, with a tree of the size that the other benchmarks use.

    It is fitted to a sample of these payments, so that it flags an ordinary share of them.
    """
    model, rows = _trained(), np.arange(0, len(frame), 1 + len(frame) // FITTED_PAYMENTS)
    columns = with_profiles(model, frame, to_columns(frame, model.input_kinds))
    matrix = encode(model.features, {name: column[rows] for name, column in columns.items()})
    history = Examples(matrix, frame["label"].to_numpy()[rows].astype(float), np.ones(len(rows)))
    fitter = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=LEAVES,
        min_samples_leaf=20,
        max_features=12,
        random_state=0,
    )
    tree = as_tree(fitter.fit(matrix, history.labels))
    flagged = replace(model, tree=tree).decide({}, matrix).flagged.mean()
    print(f"  A tree of {len(tree.leaves)} leaves, which flags {flagged:.2%}", flush=True)
    kept = Examples(matrix[::20], history.labels[::20], history.weights[::20] * 20)
    return replace(model, tree=tree, history=kept)


def backlog(rows: int, cards: int) -> pl.DataFrame:
    """A busy stream: the payments vary as over a fortnight, and come a millisecond apart."""
    some = simulate(200_000, days=14, seed=1, schemes=True)
    rng, number = np.random.default_rng(1), pl.int_range(pl.len())
    return some[np.arange(rows) % len(some)].with_columns(
        id="t" + number.cast(pl.String),
        time=pl.col("time").min() + pl.duration(milliseconds=number, time_unit="ms"),
        card="c" + pl.Series(rng.integers(cards, size=rows)).cast(pl.String),
    )


@contextmanager
def deployed(brokers: str, topic: str = "", partitions: int = 4) -> Iterator[tuple[Cluster, Path]]:
    """`topic` is an input that exists."""
    source = {"card": "card", "entities": ["merchant"]} | ({"topic": topic} if topic else {})
    with (
        TemporaryDirectory() as folder,
        deployment(fresh_settings(brokers, input=source, secret="bench"), partitions) as cluster,
    ):
        yield cluster, Path(folder)


def fill(cluster: Cluster, frame: pl.DataFrame) -> FrameEncoder:
    frame = frame.drop("label")
    encoder = FrameEncoder(frame.schema, cluster.settings.input, None)
    producer, topic = cluster.producer(), cluster.settings.input.topic
    for piece in frame.iter_slices(50_000):
        pairs = zip(piece["card"].cast(pl.Binary), encoder.encode(piece), strict=True)
        assert producer.produce_batch(topic, [{"key": k, "value": v} for k, v in pairs]) == len(
            piece
        )
        producer.flush()
    return encoder


def regraft(cluster: Cluster, folder: Path, encoder: FrameEncoder, model: Model) -> list[str]:
    producer = cluster.producer()
    producer.produce(cluster.topic("schemas"), encoder.announcement[1], encoder.announcement[0])
    producer.flush()
    return scorer_command(cluster, folder, model)


def kafka_streams(
    cluster: Cluster, folder: Path, encoder: FrameEncoder, model: Model, store: str, threads: int
) -> list[str]:
    libraries = f"{jars(RIVAL / 'pom.xml')}/*"
    nodes = model.tree.nodes
    own = {
        "bootstrap.servers": cluster.settings.kafka.brokers,
        "application.id": cluster.name("streams"),
        "state.dir": folder / "state",
        "num.stream.threads": threads,
    }
    job = {
        "streams": {name: str(value) for name, value in (STREAMS | own).items()},
        "input": cluster.settings.input.topic,
        "output": cluster.topic(Decision),
        "store": store,
        "schema": encoder.schema,
        "decision_schema": schema_of(Decision),
        "decision_prefix": single_object_prefix(schema_of(Decision)).hex(),
        "review_cost": REVIEW_COST,
        "features": list(_features(model)),
        "feature": nodes.feature.tolist(),
        "left": nodes.children[0].tolist(),
        "right": nodes.children[1].tolist(),
        "threshold": np.nan_to_num(nodes.threshold).tolist(),
        "missing_left": nodes.missing_left.tolist(),
        "rate": model.tree.rate.tolist(),
    }
    (path := folder / "job.json").write_text(json.dumps(job))
    source = RIVAL / "ProfileScorer.java"
    subprocess.run(["javac", "-cp", libraries, "-d", folder, source], check=True)
    return [*JAVA, "-cp", f"{libraries}:{folder}", source.stem, str(path)]


def _features(model: Model) -> Iterator[dict]:
    calendar = {measures.HOUR_OF_DAY: "HOUR", measures.WEEKDAY: "WEEKDAY"}
    places = {f: (each.name, place) for each in model.entities for f, place in each.places.items()}
    one = np.ones(1, np.int64)
    hashes = {each.name: one for each in model.entities}
    nothing_known = Profiles().observe(model.entities, hashes, one, np.ones(1), 1).columns
    for place, feature in enumerate(model.features):
        if place not in model.tree.nodes.feature:
            yield {"source": "CONSTANT"}
        elif not feature.derived:
            yield {
                "source": "FIELD",
                "field": feature.name,
                "categories": feature.categories or None,
            }
        elif feature.name in calendar:
            yield {"source": calendar[feature.name]}
        elif (measure := places[feature.name][1]) < payments.MEASURES:
            yield {"source": places[feature.name][0].upper(), "measure": measure}
        elif feature.name.startswith("amount over the last payment"):
            yield {"source": places[feature.name][0].upper(), "measure": payments.MEASURES}
        else:
            value = float(nothing_known[feature.name][0])
            yield {"source": "CONSTANT", "constant": "NaN" if np.isnan(value) else value}


def watch(process: psutil.Popen, cluster: Cluster, total: int) -> Result:
    """Offsets stand in for decisions, of which the few markers among them are under 0.1%."""
    topic, deadline = cluster.topic(Decision), time.monotonic() + GIVE_UP_S
    partitions, timed, peak, done = cluster.partitions(topic), [], 0, 0
    with closing(cluster.consumer()) as watcher:
        while done < TIMED_TO * total:
            time.sleep(0.03)
            assert process.poll() is None, "the contender stopped"
            assert time.monotonic() < deadline, "the contender made too little progress"
            before, done = done, sum(watermarks(watcher, topic, n)[1] for n in partitions)
            peak = max(peak, process.memory_info().rss)
            if done > before and done >= TIMED_FROM * total:
                timed.append((time.monotonic(), done, sum(process.cpu_times()[:2])))
    seconds, decided, cpu_s = np.subtract(timed[-1], timed[0])
    return Result(decided / seconds, cpu_s / decided * 1e6, peak / 1e6)


def _probabilities(cluster: Cluster, command: list[str], folder: Path) -> dict[str, float]:
    schema, found = fastavro.parse_schema(schema_of(Decision)), {}
    topic = cluster.topic(Decision)

    def all_decided() -> bool:
        assert process.poll() is None, "the contender stopped"
        for record in consumer.consume(5000, 0.2):
            decision = fastavro.schemaless_reader(io.BytesIO(record.value()[10:]), schema)
            found[decision["transaction_id"]] = decision["probability"]
        return len(found) == CHECKED_PAYMENTS

    with launched(command, folder) as process, closing(cluster.consumer()) as consumer:
        consumer.assign([TopicPartition(topic, n, 0) for n in cluster.partitions(topic)])
        wait_for(all_decided, GIVE_UP_S)
    return found


def check_rival(brokers: str) -> None:
    """On one partition, where both see the payments in the same order."""
    frame = simulate(CHECKED_PAYMENTS, days=28, seed=2, schemes=True)[:CHECKED_PAYMENTS]
    model = model_for(frame)
    with deployed(brokers, partitions=1) as (source, folder):
        encoder = fill(source, frame)
        ours = _probabilities(source, regraft(source, folder, encoder, model), folder)
        with deployed(brokers, source.settings.input.topic) as (cluster, folder):
            command = kafka_streams(cluster, folder, encoder, model, *RIVALS[0])
            theirs = _probabilities(cluster, command, folder)
    same = np.mean([abs(theirs[name] - each) < 1e-6 for name, each in ours.items()])
    print(
        f"  The rival makes {same:.2%} of the scorer's decisions, of {len({*ours.values()})} kinds"
    )
    # The rival rounds fields to 32 bits, which moves the odd value across a threshold.
    assert same > 0.995, "the rival does another job"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--payments", type=int, default=3_000_000)
    parser.add_argument("--all-rivals", action="store_true", help="with RocksDB too")
    arguments = parser.parse_args()
    rivals, results = RIVALS if arguments.all_rivals else RIVALS[:2], {}
    with any_brokers() as brokers:
        check_rival(brokers)
        with deployed(brokers) as (source, _):
            frame = backlog(arguments.payments, CARDS)
            encoder, model = fill(source, frame), model_for(frame)
            for rival in [None, *rivals]:
                with deployed(brokers, source.settings.input.topic) as (cluster, folder):
                    if rival:
                        name = f"Kafka Streams, {rival[0]}, {rival[1]} thread(s)"
                        command = kafka_streams(cluster, folder, encoder, model, *rival)
                    else:
                        name, command = (
                            "Regraft",
                            regraft(cluster, folder, encoder, model),
                        )
                    with launched(command, folder) as process:
                        results[name] = result = watch(process, cluster, arguments.payments)
                print(
                    f"  {name:<38} {result.rate:>9,.0f} a second {result.cpu_us:>7.2f} µs of "
                    f"processor each {result.peak_mb:>5.0f} MB",
                    flush=True,
                )
    ratio = results.pop("Regraft").rate / max(each.rate for each in results.values())
    what = "Scorer with card and merchant profiles, against the fastest Kafka Streams"
    report(what, f"{ratio:.3g}x", "2x", ratio >= 2)


if __name__ == "__main__":
    main()
