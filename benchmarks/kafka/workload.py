"""A deployment at work: payments flow in, an operator labels, and all that was sent is noted."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx2
import polars as pl
from confluent_kafka import Producer

from benchmarks.kafka.audit import Audit
from benchmarks.kafka.checks import Check
from benchmarks.kafka.profiled import probes
from benchmarks.kafka.rescoring import rescore
from benchmarks.kafka.stage import Stage, say
from benchmarks.kafka.topics import Topics
from regraft.streaming.cluster import Cluster
from regraft.streaming.formats.frames import FrameEncoder
from regraft.streaming.formats.registry import Registry
from regraft.streaming.offsets import group_lag
from regraft.streaming.sessions import TRANSIENT
from regraft.streaming.versions import read_versions

RUNNING = ["console", "monitor", "recorder", "scorer", "scorer", "updater"]
TICKS_A_SECOND = 20


class Feed:
    """Sends payments at a steady rate, and each second two damaged messages and a tombstone."""

    def __init__(self, cluster: Cluster, episodes: Iterable[pl.DataFrame], rate: int) -> None:
        self._cluster, self._episodes, self._rate = cluster, episodes, rate
        self._begun: list[pl.DataFrame] = []
        self._probes: list[pl.DataFrame] = []
        self._frames: FrameEncoder | None = None
        self.payments_sent = 0
        self.frauds: set[str] = set()
        self.sent: Counter[tuple[bytes, bytes | None]] = Counter()
        self.damaged: set[bytes] = set()
        # It never gives up on a message and never repeats one, so what it sent is not in doubt.
        self._producer = Producer(
            {
                "bootstrap.servers": cluster.settings.kafka.brokers,
                "enable.idempotence": True,
                # With more, retries can arrive out of order after an outage. The client then starts
                # its sequence numbers afresh, and repeats what the brokers already had.
                "max.in.flight": 1,
                "message.timeout.ms": 0,
                "queue.buffering.max.messages": 0,
                # So it writes to a new partition at once, before scorers know of it.
                "topic.metadata.refresh.interval.ms": 500,
                "reconnect.backoff.max.ms": 1000,
                "log_level": 0,
            }
        )

    def payments(self) -> pl.DataFrame:
        """Those that were sent."""
        return pl.concat([pl.concat(self._begun).head(self.payments_sent), *self._probes])

    def probe(self, payments: pl.DataFrame, partition: int) -> None:
        """Once the flow has ended."""
        self._probes.append(payments)
        for key, value in self._encoded(payments):
            self._producer.produce(self._cluster.settings.input.topic, value, key, partition)
            self.sent[key, value] += 1
        self._producer.flush(60)

    def run(self, stop: threading.Event) -> None:
        began, unsent = time.monotonic(), self._records()
        for tick in itertools.count():
            if stop.wait(max(0, began + tick / TICKS_A_SECOND - time.monotonic())):
                break
            records = list(itertools.islice(unsent, self._rate // TICKS_A_SECOND))
            if not records:
                raise RuntimeError("the run outlasted its payments")
            self.payments_sent += len(records)
            if tick % TICKS_A_SECOND == 0:
                damaged = b"not a payment", records[0][1][:-3]
                self.damaged.update(damaged)
                records += [*((b"damaged", each) for each in damaged), (b"tombstone", None)]
            for key, value in records:
                self._producer.produce(self._cluster.settings.input.topic, value, key)
            self._producer.poll(0)
            self.sent.update(records)
        self._producer.flush(60)

    def _records(self) -> Iterator[tuple[bytes, bytes]]:
        for episode in self._episodes:
            self.frauds |= set(episode.filter(label=1)["id"].cast(pl.String))
            self._begun.append(payments := episode.drop("label"))
            yield from self._encoded(payments)

    def _encoded(self, payments: pl.DataFrame) -> Iterator[tuple[bytes, bytes]]:
        self._frames = self._frames or self._encoder(payments.schema)
        keys = payments["id"].cast(pl.String).cast(pl.Binary)
        return zip(keys, self._frames.encode(payments), strict=True)

    def _encoder(self, columns: pl.Schema) -> FrameEncoder:
        settings = self._cluster.settings
        encoder = FrameEncoder(columns, settings.input, Registry.of(settings.registry))
        if encoder.announcement:
            fingerprint, schema = encoder.announcement
            self._producer.produce(self._cluster.topic("schemas"), schema, fingerprint)
            self._producer.flush()
        return encoder


class Operator:
    """Answers label requests truthfully, through the console's API."""

    def __init__(self, stage: Stage, feed: Feed) -> None:
        self._feed = feed
        self._address = f"http://127.0.0.1:{stage.settings.console.port}/api"
        self._token = stage.command("users", "token", "operator").strip()
        self.confirmed: dict[str, str] = {}

    def run(self, stop: threading.Event) -> None:
        """Once stopped, it goes on until the console has nothing more for it."""
        headers = {"Authorization": f"Bearer {self._token}"}
        with httpx2.Client(
            base_url=self._address, headers=headers, timeout=60, trust_env=False
        ) as api:
            while not stop.wait(0.5):
                with suppress(httpx2.HTTPError):
                    self._answer_some(api)
            with suppress(httpx2.HTTPError):
                while self._answer_some(api):
                    pass

    def _answer_some(self, api: httpx2.Client) -> int:
        leased = api.post("/leases", json={"count": 200}).raise_for_status().json()
        names = [request["transaction_id"] for request in leased["requests"]]
        verdicts = {name: "fraud" if name in self._feed.frauds else "genuine" for name in names}
        answers = [{"transaction_id": n, "verdict": v} for n, v in verdicts.items()]
        receipt = api.post("/labels", json={"answers": answers}).raise_for_status().json()
        self.confirmed |= {name: verdicts[name] for name in receipt["confirmed"]}
        return len(names)


class Workload:
    def __init__(self, stage: Stage, episodes: Iterable[pl.DataFrame], rate: int) -> None:
        self._stage, self._cluster = stage, Cluster(stage.settings)
        self.feed = Feed(self._cluster, episodes, rate)
        self._operator = Operator(stage, self.feed)

    @contextmanager
    def flowing(self, probed: bool = False) -> Iterator[None]:
        """On leaving, the flow ends, profiles are probed if asked, and every part catches up."""
        with aside(self._operator.run):
            with aside(self.feed.run):
                yield
            say("waiting for every part to catch up")
            self._stage.wait_until_ready()
            self._wait_until_read("scorer", self._stage.settings.input.topic)
            if probed:
                self._probe_profiles()
            time.sleep(2)  # For the last label requests to reach the console.
        self._wait_until_read("updater", self._cluster.topic("commands"))
        # The marker of the last Kafka transaction may stay unread, so lag can rest at 1.
        self._wait_until_read("monitor", self._cluster.topic("traffic"), resting_lag=1)
        self._wait_until_read("monitor", self._cluster.topic("labels"))
        self._wait_until_read("recorder", self._cluster.topic("decision-blocks"))
        time.sleep(8)  # For the monitor's next report and commit.

    def _probe_profiles(self) -> None:
        """The first partition is one scorer's and the last the other's. Then new ones restore."""
        topic = self._stage.settings.input.topic
        for round_, partition in enumerate([0, self._cluster.partitions(topic)[-1], 0]):
            if round_ == 2:
                for scorer in self._stage.running("scorer"):
                    scorer.stop()
                    self._stage.start("scorer")
                self._stage.wait_until_ready()
            time.sleep(2)  # Each reads what the other has just counted.
            self.feed.probe(probes(self.feed.payments(), round_), partition)
            self._wait_until_read("scorer", topic)

    def checks(self, audit: Audit, log: pl.DataFrame | None = None) -> list[Check]:
        """A model with profiles needs the decision log."""
        versions = read_versions(self._cluster, last=None)
        return [
            audit.inputs(self.feed.sent),
            audit.outcomes(),
            audit.dead_letters(self.feed.damaged),
            rescore(self.feed.payments(), audit.decisions, versions, log),
            audit.traffic(),
            audit.labels(self._operator.confirmed),
            audit.versions(),
        ]

    def _wait_until_read(self, part: str, topic: str, resting_lag: int = 0) -> None:
        def is_read() -> bool:
            with suppress(*TRANSIENT):
                return group_lag(self._cluster, self._cluster.name(part), topic) <= resting_lag
            return False

        self._stage.wait_for(is_read)


@contextmanager
def aside(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """Runs it on a thread. Leaving sets its event, waits for it, and raises its error."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work, stop)
        try:
            yield
        finally:
            stop.set()
            running.result()


def topics_of(stage: Stage) -> Topics:
    kafka, registry = stage.settings.kafka, stage.settings.registry
    return Topics(kafka.brokers, kafka.prefix, stage.settings.input.topic, registry.url)


def all_running(stage: Stage) -> Check:
    alive = sorted(each.part for each in stage.running())
    return Check("Running at the end", ", ".join(alive), int(alive != RUNNING))
