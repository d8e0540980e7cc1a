"""Whether a part is alive and ready, and the HTTP endpoint that says so and serves its metrics."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from regraft import metrics
from regraft.concerns import Concern
from regraft.errors import RegraftError

STUCK_AFTER_S = 180
"""Longer than any one call to Kafka may take."""
EVIDENCE_LASTS_S = 15
"""How long a turn of the part's loop, or a write that Kafka confirmed, shows that all is well."""
FAILURE_LASTS_S = 10
"""Long enough that a part which fails at every batch is never ready in between."""


class Health:
    """A part calls `beat` or `waiting` on every turn of its loop. Its lookout tells the rest."""

    def __init__(self, part: str) -> None:
        self.part = part
        self.model_version: int | None = None
        self.missing_topics: list[str] = []
        """Of those that the part cannot work without."""
        self.concerns = [Concern("StateUnknown", f"The {part} is starting.")]
        self._waiting_for: str | None = "starting"
        self._began_at = self._heard_at = time.monotonic()
        self._failure, self._failed_at = "", -math.inf
        self._kafka_failure, self._kafka_answered_at = "", -math.inf
        self._tasks: list[Health] = []
        if part in metrics.PARTS:
            metrics.HEARTBEAT.labels(part)

    def of_task(self, name: str) -> "Health":
        """For a further loop in the part's process. The part is no healthier than that is."""
        self._tasks.append(task := Health(name))
        return task

    def beat(self) -> None:
        self._waiting_for, self._heard_at = None, time.monotonic()

    def waiting(self, reason: str) -> None:
        self._waiting_for, self._heard_at = reason, time.monotonic()

    def failed(self, reason: str) -> None:
        """The part is unready until it commits a batch, or has not failed for a while."""
        self._failure, self._failed_at = reason, time.monotonic()
        self.waiting(reason)
        metrics.LAG.labels(self.part).set(math.nan)

    def committed(self) -> None:
        self._failed_at = -math.inf

    def kafka_answered(self) -> None:
        self._kafka_failure, self._kafka_answered_at = "", time.monotonic()

    def kafka_failed(self, reason: str) -> None:
        self._kafka_failure = reason

    @property
    def kafka_trouble(self) -> str | None:
        if _age(max(self._kafka_answered_at, self._began_at)) < EVIDENCE_LASTS_S:
            return None
        return self._kafka_failure or "Kafka does not confirm what is written"

    @property
    def reason(self) -> str | None:
        """Why the part is not ready, or None if it is."""
        if trouble := self.kafka_trouble:
            return trouble
        if missing := self.missing_topics:
            return f"there is no topic {', '.join(missing)}, or no right to see it"
        if trouble := self._work_trouble:
            return trouble
        for task in self._tasks:
            if trouble := task._work_trouble:
                return f"{task.part}: {trouble}"
        return "waiting for Kafka to confirm a write" if self._kafka_answered_at < 0 else None

    @property
    def _work_trouble(self) -> str | None:
        if self._waiting_for:
            return self._waiting_for
        if _age(self._failed_at) < FAILURE_LASTS_S:
            return self._failure
        if _age(self._heard_at) >= EVIDENCE_LASTS_S:
            return f"its work has stood still for over {EVIDENCE_LASTS_S} s"
        return None

    @property
    def alive(self) -> bool:
        return all(_age(each._heard_at) < STUCK_AFTER_S for each in (self, *self._tasks))

    def set_lag(self, messages: int) -> None:
        """What a client last heard is no measure while Kafka does not answer."""
        metrics.LAG.labels(self.part).set(math.nan if self.kafka_trouble else messages)


def _age(moment: float) -> float:
    return time.monotonic() - moment


def _answer(health: Health, path: str) -> tuple[HTTPStatus, bytes]:
    if path == "/metrics":
        return HTTPStatus.OK, metrics.exposition()
    if path not in ("/healthz", "/readyz"):
        return HTTPStatus.NOT_FOUND, b"try /healthz, /readyz or /metrics\n"
    if not health.alive:
        return HTTPStatus.SERVICE_UNAVAILABLE, b"stuck\n"
    if path == "/readyz" and (reason := health.reason):
        return HTTPStatus.SERVICE_UNAVAILABLE, f"{reason}\n".encode()
    return HTTPStatus.OK, b"ok\n"


@contextmanager
def health_endpoint(health: Health, host: str, port: int) -> Iterator[int]:
    """Serves from a thread, and gives the port."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = _answer(health, self.path.partition("?")[0])
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Probes come every few seconds, and would drown the log."""

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise RegraftError(
            f"the {health.part} cannot serve its health on {host}:{port}: {error.strerror}. "
            f"Choose another port with --port or health.{health.part}; 0 takes any free one."
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, name="health", daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
