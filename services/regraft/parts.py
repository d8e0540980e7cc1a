"""Runs a part in this process, or several as child processes."""

import gc
import importlib
import logging
import multiprocessing
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from multiprocessing.process import BaseProcess
from typing import cast

from regraft.errors import Fenced, RegraftError
from regraft.metrics import PARTS
from regraft.settings import Settings
from regraft.streaming.health import Health, health_endpoint

__all__ = ["PARTS", "Parts", "log_to_stderr", "run_part", "service_of", "started", "stop_signal"]

log = logging.getLogger(__name__)
Service = Callable[[Settings, threading.Event, Health], None]

REFUSED, FENCED = 2, 3
"""Exit codes of a child that has said why it cannot run, and of one that another has replaced."""
RESTART_AFTER_S, LONGEST_PAUSE_S = 5, 60
STOP_TIMEOUT_S = 25
GC_THRESHOLD = 200_000
"""Above one batch. Each polled message counts towards a collection, and at Python's default the
collections take a third of the time."""


def service_of(part: str) -> Service:
    return cast(Service, importlib.import_module(f"regraft.{part}.service").serve)


def log_to_stderr(name: str, level: str = "INFO") -> None:
    logging.basicConfig(format=f"%(asctime)s {name:<7} %(levelname)-7s %(message)s")
    logging.getLogger("regraft").setLevel(level)


def stop_signal() -> threading.Event:
    """Set by Ctrl-C or SIGTERM."""
    stop = threading.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        # A handler can interrupt `stop.wait` while that holds the lock that `set` needs.
        signal.signal(each, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def run_part(settings: Settings, part: str, stop: threading.Event, port: int | None = None) -> None:
    if part == "scorer":
        settings.check_secret()
    health, host = Health(part), settings.health.host
    asked = getattr(settings.health, part) if port is None else port
    with health_endpoint(health, host, asked) as bound:
        log.info("health and metrics on http://%s:%d", host, bound)
        serve = service_of(part)
        gc.freeze()  # A full collection would otherwise walk every imported library.
        gc.set_threshold(GC_THRESHOLD)
        serve(settings, stop, health)
    log.info("stopped")


class Parts:
    """Child processes, so that no part's work holds up the scorer's."""

    def __init__(self, settings: Settings, log_level: str) -> None:
        self._settings, self._log_level = settings, log_level
        self.processes: dict[str, BaseProcess] = {}

    def start(self, part: str) -> None:
        arguments = (self._settings, part, self._log_level)
        process = multiprocessing.get_context("spawn").Process(target=_child, args=arguments)
        # Ctrl-C reaches the whole process group, and would break off a child's imports with a
        # traceback. So the child inherits it blocked, and is stopped by its parent's SIGTERM.
        resource_tracker.ensure_running()  # Its first start would unblock the signal.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        self.processes[part] = process

    def check(self) -> None:
        for part, process in self.processes.items():
            if process.exitcode is not None:
                raise RegraftError(f"the {part} stopped, with exit code {process.exitcode}")

    def supervise(self, stop: threading.Event) -> None:
        """Starts again each part that ends, unless another has taken its place.

        Raises RegraftError only if the scorer refuses its set-up at the first try. Nothing that
        befalls another part may stop scoring.
        """
        failures: Counter[str] = Counter()
        started_at = dict.fromkeys(self.processes, time.monotonic())
        due_at: dict[str, float] = {}
        while not stop.wait(0.2):
            now = time.monotonic()
            for part, process in list(self.processes.items()):
                if (code := process.exitcode) is None:
                    continue
                del self.processes[part]
                lasted = now - started_at[part] > LONGEST_PAUSE_S
                if (part, code) == ("scorer", REFUSED) and not (lasted or failures[part]):
                    raise RegraftError("the scorer could not run, so all parts were stopped")
                if code != FENCED:
                    failures[part] = 1 if lasted else failures[part] + 1
                    pause_s = min(RESTART_AFTER_S * failures[part], LONGEST_PAUSE_S)
                    log.error(
                        "the %s exited with %d, and starts again in %d s", part, code, pause_s
                    )
                    due_at[part] = now + pause_s
            for part in [part for part, at in due_at.items() if at <= now]:
                self.start(part)
                started_at[part] = due_at.pop(part)

    def stop(self) -> None:
        for process in self.processes.values():
            process.terminate()
        deadline = time.monotonic() + STOP_TIMEOUT_S
        for process in self.processes.values():
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
            process.join()


@contextmanager
def started(settings: Settings, *names: str, log_level: str = "INFO") -> Iterator[Parts]:
    parts = Parts(settings, log_level)
    try:
        for name in names:
            parts.start(name)
        yield parts
    finally:
        parts.stop()


def _child(settings: Settings, part: str, log_level: str) -> None:
    stop = stop_signal()
    log_to_stderr(part, log_level)
    threading.Thread(target=_stop_with_parent, args=(stop,), daemon=True).start()
    try:
        run_part(settings, part, stop)
    except RegraftError as error:
        log.error("%s", error)
        sys.exit(FENCED if isinstance(error, Fenced) else REFUSED)


def _stop_with_parent(stop: threading.Event) -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        stop.set()
