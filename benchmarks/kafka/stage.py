"""A deployment whose parts are separate `regraft run` processes, and payments to feed it."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import httpx2
import polars as pl
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from deploy.kafka.local import free_ports
from regraft.offline.simulator import (
    PROFILED_ROLES,
    REGIONS,
    REVIEW_COST,
    ROLES,
    START,
    Attack,
    simulate,
)
from regraft.offline.training import TrainOptions, train
from regraft.settings import Settings
from tests.support.kafka import wait_for, write_settings

_SAY_WHICH_CODE = "import regraft, sys; print(regraft.__path__[0], file=sys.stderr)"
REGRAFT = [sys.executable, "-c", f"{_SAY_WHICH_CODE}; from regraft.cli.app import main; main()"]
PATIENCE_S = 300
Value = TypeVar("Value")
_PROBES = httpx2.Client(timeout=60, trust_env=False)


@dataclass(eq=False)
class Process:
    part: str
    port: int
    popen: subprocess.Popen
    log: Path
    may_exit: bool = False

    @property
    def name(self) -> str:
        """Also its `client.id` on Kafka."""
        return self.log.stem

    def code(self) -> Path:
        """The folder that it imported Regraft from, by its own word."""
        return Path(self.log.read_text().partition("\n")[0])

    def readiness(self) -> int | None:
        """The status that /readyz answers with, if it answers."""
        with suppress(httpx2.HTTPError):
            return self._get("readyz").status_code
        return None

    def ready(self) -> bool:
        return self.readiness() == 200

    def metric(self, name: str) -> float:
        """Summed over its labels."""
        return sum(each.value for each in self.samples(name))

    def concerns(self) -> dict[str, set[str]]:
        """For each concern that it exports, the subjects for which that is raised."""
        subjects: dict[str, set[str]] = {}
        for each in self.samples("regraft_concern"):
            raised = [each.labels["subject"]] if each.value else []
            subjects.setdefault(each.labels["name"], set()).update(raised)
        return subjects

    def raise_if_crashed(self) -> None:
        if (code := self.popen.poll()) is not None and not self.may_exit:
            raise RuntimeError(f"{self.name} exited by itself, with {code}: see {self.log}")

    def stop(self) -> None:
        self.may_exit = True
        self.popen.terminate()
        if code := self.popen.wait(PATIENCE_S):
            raise RuntimeError(f"{self.name} exited with {code} when it was asked to stop")

    def kill(self) -> None:
        self.may_exit = True
        self.popen.kill()
        self.popen.wait()

    def freeze(self) -> None:
        self.popen.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.popen.send_signal(signal.SIGCONT)

    def samples(self, name: str) -> list[Sample]:
        families = text_string_to_metric_families(self._get("metrics").text)
        return [each for family in families for each in family.samples if each.name == name]

    def _get(self, path: str) -> httpx2.Response:
        return _PROBES.get(f"http://127.0.0.1:{self.port}/{path}")


@dataclass
class Stage:
    """Leaving it stops every process that it started. Their logs stay in the folder."""

    settings: Settings
    folder: Path
    source: Path | None = None
    """Put first on the path of processes that start from now on, to run another release."""
    processes: list[Process] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __enter__(self):
        self.folder.mkdir(exist_ok=True)
        write_settings(self.settings, self.folder / "regraft.toml")
        return self

    def __exit__(self, *_):
        for process in self.running():
            process.thaw()
            process.popen.terminate()
        for process in self.running():
            with suppress(subprocess.TimeoutExpired):
                process.popen.wait(30)
            process.kill()

    def start(self, part: str) -> Process:
        with self._lock:
            (port,) = free_ports(1)
            path = self.folder / f"{part}-{len(self.processes)}.log"
            command = [*REGRAFT, "run", part, "--port", str(port)]
            env = self._environment() | {"REGRAFT_KAFKA__CLIENT__CLIENT_ID": path.stem}
            with path.open("w") as log:
                popen = subprocess.Popen(command, cwd=self.folder, env=env, stdout=log, stderr=log)
            self.processes.append(process := Process(part, port, popen, path))
            return process

    def running(self, part: str | None = None) -> list[Process]:
        alive = [each for each in self.processes if each.popen.poll() is None]
        return [each for each in alive if part in (None, each.part)]

    def wait_until_ready(self) -> None:
        self.wait_for(lambda: all(each.ready() for each in self.running()))

    def wait_for(self, condition: Callable[[], Value]) -> Value:
        """The condition's first true value. A crash of any process ends the wait at once."""

        def checked() -> Value:
            for each in self.processes:
                each.raise_if_crashed()
            return condition()

        return wait_for(checked, PATIENCE_S, pause_s=0.5)

    def command(self, *words: object) -> str:
        command = [*REGRAFT, *map(str, words)]
        say(" ".join(["regraft", *command[len(REGRAFT) :]]))
        done = subprocess.run(
            command, cwd=self.folder, env=self._environment(), capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"regraft {words[0]} failed: {done.stderr}")
        return done.stdout

    def _environment(self) -> dict[str, str]:
        path = {"PYTHONPATH": str(self.source)} if self.source else {}
        return os.environ | path | {"PYTHONFAULTHANDLER": "1"}


def training_payments(profiles: bool = False) -> pl.DataFrame:
    return simulate(60_000, days=3, start=START - timedelta(days=3), seed=1000, schemes=profiles)


def first_model(profiles: bool = False):
    options = TrainOptions(review_cost=REVIEW_COST, base="none")
    return train(training_payments(profiles), PROFILED_ROLES if profiles else ROLES, options).model


def attacked_payments(episode: int, rows: int, days: float, profiles: bool = False) -> pl.DataFrame:
    """Simulated payments that follow those of the episode before, with a planted attack.

    Ids count up from `episode` times a billion.
    """
    region = list(REGIONS.values())[episode % len(REGIONS)]
    frame = simulate(
        rows,
        days=days,
        seed=episode,
        start=START + timedelta(days=days * episode),
        attacks=[Attack(region, start=0.2, end=0.7, added=0.01)],
        schemes=profiles,
    )
    return frame[:rows].with_columns(id=pl.int_range(rows) + episode * 10**9)


def say(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)
