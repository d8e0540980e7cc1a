"""Runs a second session in a part's process, so that neither waits for the other."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from regraft.streaming.cluster import Cluster
from regraft.streaming.health import Health
from regraft.streaming.sessions import keep_running

Session = Callable[[Cluster, threading.Event, Health], None]


@contextmanager
def beside(
    session: Session, cluster: Cluster, stop: threading.Event, health: Health, name: str
) -> Iterator[None]:
    """The part is ready only while this session is too. If the session fails for good, it sets
    `stop`, and its error is raised on leaving."""
    own, leaving = health.of_task(name), threading.Event()

    def run() -> None:
        try:
            keep_running(lambda: session(cluster, leaving, own), cluster, leaving, own)
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(1, name) as pool:
        running = pool.submit(run)
        try:
            yield
        finally:
            leaving.set()
        running.result()
