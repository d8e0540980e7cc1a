"""Runs the console: a web server on one thread, and a reader of Kafka on another."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from typing import Self

from confluent_kafka import KafkaException

from regraft import metrics
from regraft.console.access import Access
from regraft.console.desk import Desk
from regraft.console.history import MAX_VERSIONS, MAX_WINDOWS
from regraft.console.queue import RefusedError
from regraft.console.users import Role
from regraft.console.views.requests import warm_up
from regraft.console.web.server import listen, url_of, web_server
from regraft.errors import RegraftError
from regraft.messages import (
    Chargeback,
    ChargebackReport,
    DriftReport,
    ImportReceipt,
    Label,
    LabelRequest,
    ModelVersion,
    WindowChargebacks,
    WindowReport,
)
from regraft.messages.models import Action
from regraft.settings import Settings
from regraft.streaming.chargebacks import submit_chargebacks
from regraft.streaming.cluster import Cluster, KafkaUnavailable
from regraft.streaming.commands import NoAnswer, submit
from regraft.streaming.health import Health
from regraft.streaming.incidents import WHILE_IT_LASTS
from regraft.streaming.lookout import report_lag, watched
from regraft.streaming.raw import log_consumer, scan, watermarks
from regraft.streaming.reader import Reader
from regraft.streaming.sender import Sender
from regraft.streaming.sessions import TRANSIENT, keep_running
from regraft.streaming.versions import find_version, live_version

READS = (
    LabelRequest,
    Label,
    WindowReport,
    ModelVersion,
    DriftReport,
    WindowChargebacks,
    ChargebackReport,
)
MAX_REREAD = 1_000_000
"""How far back a restart reads label requests, in offsets, if they have not expired before."""
JOIN_WAIT_S = 15

log = logging.getLogger(__name__)


def serve(settings: Settings, stop: threading.Event, health: Health) -> None:
    Console(settings).run(stop, health)


class Console:
    """`run` blocks. As a context manager it runs aside, and entering waits until it is ready."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._cluster = settings, Cluster(settings)
        self._access = Access(settings.console.users_file)
        self._desk = Desk(settings, _KafkaBackend(self._cluster))
        self._socket = listen(settings.console)
        self.url = url_of(self._socket)

    def sign_in_link(self, name: str, role: Role) -> str:
        """Signs in once, within an hour, a user who is in no file."""
        return f"{self.url}/sign-in/link?code={self._access.guest_link_code(name, role)}"

    def token(self, name: str, role: Role) -> str:
        """An API token that lasts as long as this console."""
        return self._access.guest_token(name, role)

    def run(self, stop: threading.Event, health: Health) -> None:
        self._desk.health, cluster = health, self._cluster
        with web_server(self._desk, self._access, self._socket):
            log.info("the console is at %s", self.url)
            if not self._access.has_users:
                log.info("to sign in, first run `regraft users add NAME --role approver`")
            with watched(cluster, health, [cluster.topic(kind) for kind in READS], stop):
                keep_running(lambda: self._follow(stop, health), cluster, stop, health)

    def __enter__(self) -> Self:
        self._stop, self._aside = threading.Event(), ThreadPoolExecutor(1, "console")
        self._running = self._aside.submit(self.run, self._stop, Health("console"))
        try:
            while not self._desk.ready.wait(0.05) and not self._running.done():
                pass
        finally:
            if not self._desk.ready.is_set():
                self.__exit__()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._aside.shutdown()
        self._running.result()

    def _follow(self, stop: threading.Event, health: Health) -> None:
        """Reads all that is recent, and then what comes. Reading something twice does no harm."""
        desk = self._desk
        with ExitStack() as stack:
            readers = [stack.enter_context(reader) for reader in self._readers()]
            desk.start_from(live_version(self._cluster))
            while not stop.is_set():
                # Only the first reader waits, so that the others do not slow down its backlog.
                records = [x for n, each in enumerate(readers) for x in each.poll(0 if n else 0.05)]
                desk.take(record.message for record in records)
                metrics.MESSAGES.labels("console").inc(len(records))
                report_lag(self._cluster, health, sum(reader.lag for reader in readers))
                reason = next(
                    (reader.waiting_for for reader in readers if reader.waiting_for), None
                )
                if reason or not all(reader.caught_up for reader in readers):
                    health.waiting(reason or "reading the topics")
                    continue
                if not desk.ready.is_set():
                    self._get_ready()
                desk.update_metrics()
                self._check_answers()
                health.beat()

    def _check_answers(self) -> None:
        dropped, made = self._desk.unanswered()
        if 2 * dropped > made:
            detail = (
                f"In the last day {made:,} label requests came, and {dropped:,} went unanswered."
            )
            self._cluster.incidents.note("RequestsGoUnanswered", detail, lasts_ms=WHILE_IT_LASTS)

    def _readers(self) -> Iterator[Reader]:
        cluster, settings, now_ms = self._cluster, self._settings, self._desk.clock()
        expired_ms = now_ms - settings.labels.expiry
        charted_ms = now_ms - MAX_WINDOWS * settings.monitor.window
        reread_ms = max(expired_ms, _reread_from_ms(cluster))
        yield Reader(cluster, [LabelRequest, Label], since_ms=reread_ms)
        yield Reader(
            cluster, [WindowReport, WindowChargebacks], since_ms=min(expired_ms, charted_ms)
        )
        last = {ModelVersion: MAX_VERSIONS, DriftReport: 1, ChargebackReport: 1}
        yield Reader(cluster, list(last), last=last)

    def _get_ready(self) -> None:
        if live := self._desk.history().live:
            for name in self._desk.mask.idle(live.model.kinds):
                log.warning("console.mask names %r, which is no field that Regraft reads", name)
            warm_up(live.model)
        self._desk.ready.set()


class _KafkaBackend:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    @cached_property
    def _sender(self) -> Sender:
        """Made on first use, as that needs Kafka, which the console may have to wait for."""
        return Sender(self._cluster)

    def send(self, labels: list[Label]) -> None:
        self._sender.send(*labels)

    def command(self, action: Action, author: str, reason: str, version: int) -> int:
        with self._errors_sorted():
            return submit(self._cluster, action, author, reason, version)

    def charge_back(self, chargebacks: list[Chargeback]) -> ImportReceipt | None:
        with self._errors_sorted():
            return submit_chargebacks(self._cluster, chargebacks, JOIN_WAIT_S)

    def find_version(self, number: int) -> ModelVersion:
        with self._errors_sorted():
            return find_version(self._cluster, number)

    @contextmanager
    def _errors_sorted(self) -> Iterator[None]:
        """Tells a refusal from trouble that may pass."""
        try:
            yield
        except KafkaException as error:
            raise KafkaUnavailable(self._cluster.describe(error)) from error
        except (*TRANSIENT, NoAnswer):
            raise
        except RegraftError as error:
            raise RefusedError(str(error)) from error


def _reread_from_ms(cluster: Cluster) -> int:
    """A time, not an offset, so that each request that is read again comes with its labels."""
    topic = cluster.topic(LabelRequest)
    with closing(log_consumer(cluster)) as consumer:
        first, end = watermarks(consumer, topic)
        start = end - MAX_REREAD // len(cluster.partitions(topic))
        if start > first:
            for record in scan(consumer, topic, start):
                return record.timestamp()[1]
    return 0
