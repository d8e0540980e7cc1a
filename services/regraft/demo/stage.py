"""The running system, and a hand on the payments that go into it."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from secrets import token_hex

import polars as pl
from confluent_kafka import Consumer, TopicPartition

from regraft.console.service import Console
from regraft.demo.books import READS, Books, Day
from regraft.demo.operator import Operator
from regraft.demo.shop import LABEL_BUDGET, Shop, attacked, days_with_schemes, profiled_model
from regraft.errors import RegraftError
from regraft.offline.simulator import Attack
from regraft.parts import PARTS, Parts, started
from regraft.settings import Settings
from regraft.streaming.cluster import Cluster
from regraft.streaming.commands import submit
from regraft.streaming.embedded import embedded_cluster
from regraft.streaming.formats.blocks import decode_block
from regraft.streaming.reader import Reader

BATCH_ROWS = 125
MOST_UNMONITORED, MOST_UNANSWERED = 1200, 40
"""Payments wait when the services are this far behind, so a slow machine tells the same story."""
PATIENCE_S = 300
TICK_S = 0.02


@dataclass
class Stage:
    books: Books
    console: Console
    shop: Shop
    operator: Operator
    reader: Reader
    blocks: Consumer
    parts: Parts
    days: Iterator[pl.DataFrame] = field(default_factory=days_with_schemes)

    def sign_in_link(self) -> str:
        return self.console.sign_in_link("you", "approver")

    def play_day(self, attack: Attack | None, rate: float) -> Iterator[None]:
        """Sends the next day's payments at up to `rate` a second, and yields after each batch."""
        books = self.books
        gone = books.days[-1].number if books.days else 0
        table = attacked(next(self.days), attack) if attack else next(self.days)
        books.days.append(Day(gone + 1, attacked=attack is not None))
        for batch in table.iter_slices(BATCH_ROWS):
            began = time.monotonic()
            books.expect(batch)
            self.shop.send(batch)
            self._wait(self._keeping_up, not_before=began + len(batch) / rate)
            yield

    def settle(self) -> None:
        """Waits until every payment so far is decided and reported on."""
        self._wait(lambda: not self.books.undecided and self.books.monitored >= self.books.sent)

    def _keeping_up(self) -> bool:
        books = self.books
        behind = books.sent - books.monitored
        return behind <= MOST_UNMONITORED and books.unanswered <= MOST_UNANSWERED

    def _wait(self, done: Callable[[], bool], not_before: float = 0) -> None:
        books, deadline = self.books, time.monotonic() + PATIENCE_S
        while True:
            self.parts.check()
            for record in self.reader.poll(TICK_S):
                books.take(record.message)
            for block in self.blocks.consume(100, 0):
                if block.error() is None:
                    books.take(decode_block(block.value() or b""))
            self.operator.work()
            if done() and time.monotonic() >= not_before:
                return
            if time.monotonic() > deadline:
                raise RegraftError(
                    f"the services have stood still for {PATIENCE_S} s, with "
                    f"{len(books.undecided):,} payments not decided, "
                    f"{books.sent - books.monitored:,} not reported on, and "
                    f"{books.unanswered:,} label requests not answered"
                )


@contextmanager
def staged() -> Iterator[Stage]:
    """Starts the built-in cluster and all the parts, and publishes a first model."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = _settings(stack.enter_context(embedded_cluster()), folder)
        cluster = Cluster(settings)
        parts = stack.enter_context(
            started(settings, "scorer", "monitor", "updater", "recorder", log_level="ERROR")
        )
        model, shop = profiled_model(), Shop(cluster, schemes=True)
        reader = stack.enter_context(Reader(cluster, READS, models=False))
        blocks, topic = (
            stack.enter_context(closing(cluster.consumer())),
            cluster.topic("decision-blocks"),
        )
        blocks.assign([TopicPartition(topic, each, 0) for each in cluster.partitions(topic)])
        console = stack.enter_context(Console(settings))
        parts.check()
        reason = "Trained on simulated payments."
        submit(cluster, "publish", "demo", reason, model=model, timeout_s=PATIENCE_S)
        token = console.token("simulated-operator", "operator")
        operator = Operator(console.url, token, shop.label_of)
        yield Stage(Books(model), console, shop, operator, reader, blocks, parts)


def _settings(brokers: str, folder: Path) -> Settings:
    """The defaults, but for addresses, budget and window. The user's settings are not read."""
    return Settings.model_validate(
        {
            "kafka": {"brokers": brokers},
            "input": {"card": "card", "entities": ["merchant"]},
            "labels": {"budget": LABEL_BUDGET},
            "monitor": {"window": "1d"},
            "console": {"port": 0, "users_file": folder / "users.json"},
            "decision_log": {"location": str(folder / "decisions")},
            "health": dict.fromkeys(PARTS, 0),
            "secret": token_hex(),
        }
    )
