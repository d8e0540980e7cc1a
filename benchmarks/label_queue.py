"""The console's start, and every page and call of it: python -m benchmarks.label_queue

The console runs as a process of its own on Apache Kafka, first for a small deployment and then for
ten times a usual one. Every request is a flagged one under a boosted base, since those need their
reasons worked out.
"""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import httpx2
import numpy as np
import psutil

from benchmarks.goals import report
from deploy.kafka.local import any_brokers, free_ports
from regraft.console.history import MAX_VERSIONS, MAX_WINDOWS
from regraft.console.users import issue_token
from regraft.durations import HOUR, wall_ms
from regraft.messages import Transaction
from regraft.model.model import Model
from regraft.offline import simulator
from regraft.offline.training import TrainOptions, train
from regraft.streaming.cluster import Cluster
from regraft.streaming.sender import Sender
from tests.support.console import drift, label, request, version, window
from tests.support.kafka import deployment, fresh_settings, wait_for, write_settings


class Size(NamedTuple):
    waiting: int
    labels: int
    versions: int
    windows: int


SMALL, LARGE = Size(100, 100, 10, 24), Size(100_000, 20_000, 1000, 1680)
ROUNDS, REPEATS, BATCH, GOAL_MS = 200, 5, 100, 50
ANSWERED = ROUNDS + REPEATS * BATCH
"""The requests that the benchmark itself answers, which come on top of those that wait."""
LEASE, ANSWER = "POST /api/leases", "POST /queue/next, with an answer"
Times = dict[str, list[float]]


def transactions(model: Model, count: int) -> Iterator[tuple[str, Transaction]]:
    for row in simulator.simulate(count).iter_rows(named=True):
        known = {name: kind for name, kind in model.kinds.items() if row[name] is not None}
        numbers = {name: float(row[name]) for name in known if known[name] == "number"}
        categories = {name: row[name] for name in known if known[name] == "category"}
        yield row["id"], Transaction(wall_ms(), numbers, categories)


def fill(cluster: Cluster, model: Model, size: Size) -> None:
    sender, leaf = Sender(cluster), int(model.tree.ids[model.tree.leaves[0]])
    for number in range(1, size.versions + 1):
        tree = model.tree.with_multiplier(leaf, 1 + number / size.versions)
        kind = "refine" if number % 10 else "replace"
        sender.send(version(number, model=replace(model, tree=tree), kind=kind))
    sender.send(drift(), *(window(wall_ms() - n * HOUR) for n in range(size.windows)))
    rng, remembered = np.random.default_rng(0), min(size.versions, MAX_VERSIONS)
    requests = [
        request(key, rng.random(), transaction=each, model_version=size.versions - n % remembered)
        for n, (key, each) in enumerate(transactions(model, size.waiting + size.labels + ANSWERED))
    ]
    answered = requests[: size.labels]
    sender.send(*requests, *(label(x.transaction_id, transaction=x.transaction) for x in answered))


@contextmanager
def console(cluster: Cluster, size: Size, folder: Path) -> Iterator[httpx2.Client]:
    """Started as users start it, so that its memory holds nothing of the benchmark's."""
    settings = cluster.settings
    config = write_settings(settings, folder / "regraft.toml")
    command = [Path(sys.executable).with_name("regraft"), "run", "console", "--config", config]
    token = issue_token(settings.console.users_file, "benchmark", None)
    url, headers = f"http://127.0.0.1:{settings.console.port}", {"Authorization": f"Bearer {token}"}
    start = time.perf_counter()
    with (
        httpx2.Client(base_url=url, headers=headers, timeout=60) as api,
        psutil.Popen(command, stderr=subprocess.DEVNULL) as process,
    ):
        try:
            wait_for(lambda: is_ready(api, process), timeout_s=300)
            print(
                f"Start with {size.waiting:,} requests waiting, {size.labels:,} answered, "
                f"{size.versions:,} versions and {size.windows:,} windows: "
                f"{time.perf_counter() - start:.1f} s, {sum(process.cpu_times()[:2]):.1f} s of "
                f"processor time, {process.memory_info().rss / 2**20:.0f} MB"
            )
            yield api
        finally:
            process.kill()


def is_ready(api: httpx2.Client, process: psutil.Popen) -> bool:
    assert process.poll() is None, "the console stopped"
    try:
        return api.get("/health").is_success
    except httpx2.TransportError:
        return False


def measure(api: httpx2.Client, size: Size) -> Times:
    times: Times = defaultdict(list)

    def call(name: str, body: object = None) -> Any:
        method, path = name.partition(",")[0].replace("/N", f"/{size.versions}").split()
        start = time.perf_counter()
        reply = api.request(method, path, json=body).raise_for_status()
        times[name].append(1000 * (time.perf_counter() - start))
        return reply.json() if name.startswith(LEASE) else None

    def answers(leases: Any) -> list[dict[str, str]]:
        assert leases["queue"]["waiting"] >= size.waiting
        assert all(each["score"]["path"] for each in leases["requests"])
        keys = [each["transaction_id"] for each in leases["requests"]]
        return [{"transaction_id": key, "verdict": "genuine"} for key in keys]

    for _ in range(ROUNDS):
        call(ANSWER, *answers(call(LEASE)))
        call("DELETE /api/leases")
    pages = ["/", f"/?windows={MAX_WINDOWS}", "/queue", "/model", "/versions", "/versions/1"]
    calls = ["queue", "overview", "versions", "versions/N", "openapi.json"]
    for _ in range(REPEATS):
        call(f"{LEASE}, {BATCH}, no reasons", {"count": BATCH, "reasons": False})
        leases = call(f"{LEASE}, {BATCH}", {"count": BATCH})
        call(f"POST /api/labels, {BATCH}", {"answers": answers(leases)})
        for path in (*pages, "/docs", "/sign-in", *(f"/api/{each}" for each in calls)):
            call(f"GET {path}")
    return times


def run(brokers: str, model: Model, size: Size) -> Times:
    with tempfile.TemporaryDirectory() as folder:
        own = {"port": free_ports(1)[0], "users_file": Path(folder, "users.json")}
        with deployment(fresh_settings(brokers, console=own)) as cluster:
            fill(cluster, model, size)
            with console(cluster, size, Path(folder)) as api:
                return measure(api, size)


def main() -> None:
    options = TrainOptions(review_cost=simulator.REVIEW_COST, base="boosted")
    model = train(simulator.simulate(50_000), simulator.ROLES, options).model
    with any_brokers() as brokers:
        small, large = run(brokers, model, SMALL), run(brokers, model, LARGE)
    cells = [f"{x:35}{np.median(small[x]):5.0f}{np.median(large[x]):6.0f}" for x in small]
    cells = [f"{'Median ms':35}small large", *cells]
    half = (len(cells) + 1) // 2
    for left, right in zip(cells[:half], [*cells[half:], ""], strict=False):
        print(f"{left}    {right}".rstrip())
    for what, name in (("Lease the next", LEASE), ("Store an answer and show the next", ANSWER)):
        median, slow = np.percentile(large[name], (50, 99))
        figure, goal = f"median {median:.1f} ms, p99 {slow:.1f} ms", f"p99 under {GOAL_MS} ms"
        report(f"{what}, of {LARGE.waiting:,}", figure, goal, slow < GOAL_MS)


if __name__ == "__main__":
    main()
