"""A scorer's memory with ten million cards, and how soon a new scorer has restored them.

    python -m benchmarks.scoring.many_cards [--cards 10000000]

The cards are published as a model's warm profiles. A scorer decides a backlog of their payments and
is killed. The next is timed from its start until it is ready, and must hold every profile.
"""

import argparse
import threading
import time
from dataclasses import replace

import numpy as np
import polars as pl
import psutil

from benchmarks.goals import report
from benchmarks.kafka.stage import Process
from benchmarks.kafka.workload import aside
from benchmarks.scoring.profiles import backlog, deployed, fill, model_for, regraft, watch
from benchmarks.scoring.stage import launched
from deploy.kafka.local import any_brokers, free_ports
from regraft.model.columns import Texts
from regraft.profiles import CARD, Key, Payments, ProfileTable, Warm
from regraft.scorer.outcomes import SLICE_RECORDS
from regraft.scorer.replica import Replica
from regraft.streaming.formats.profile_records import ChangesHeader
from regraft.streaming.offsets import scorers_lag
from regraft.streaming.profile_state import hand_over_profiles
from tests.support.kafka import wait_for

AT_ONCE = 1_000_000
PATIENCE_S = 900


def warm_cards(cards: int, key: Key, until_ms: int) -> Warm:
    table, rng = ProfileTable(2 * cards), np.random.default_rng(0)
    table.reserve(cards)
    for start in range(0, cards, AT_ONCE):
        names = Texts.of([f"c{n}" for n in range(start, min(cards, start + AT_ONCE))])
        for _ in range(2):
            times_ms = until_ms - rng.integers(30 * 86_400_000, size=len(names))
            table.add(Payments(key.hashes(names), times_ms, rng.lognormal(4, 1, len(names))))
    return Warm({CARD: table.export()}, {}, until_ms, key.fingerprint)


def cost_of_sharing_us(warm: Warm, frame: pl.DataFrame, key: Key) -> float:
    """The processor time in which a scorer counts one payment that another has decided."""
    replica = Replica([CARD, "merchant"], key.fingerprint)
    replica.profiles.table(CARD).reserve(2 * len(warm.payments[CARD]))
    replica.profiles.warm(warm)
    header = ChangesHeader(fingerprint=key.fingerprint, source="", entities=replica.entities)
    payments = np.zeros(len(frame), header.dtype)
    payments["offset"], payments["time_ms"] = np.arange(len(frame)), frame["time"].dt.epoch("ms")
    payments["amount"] = frame["amount"]
    payments["keys"] = np.column_stack([key.hashes(Texts.of(frame[n])) for n in header.entities])
    replica.add(header, payments[:SLICE_RECORDS])  # Compiles.
    began = time.thread_time()
    starts = range(SLICE_RECORDS, len(frame), SLICE_RECORDS)
    added = sum(replica.add(header, payments[at : at + SLICE_RECORDS]) for at in starts)
    return (time.thread_time() - began) / added * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cards", type=int, default=10_000_000)
    parser.add_argument("--payments", type=int, default=3_000_000, help="to replay from the log")
    arguments = parser.parse_args()
    frame, peak = backlog(arguments.payments, arguments.cards), 0

    def note_peak(stop: threading.Event) -> None:
        nonlocal peak
        while not stop.wait(0.02):
            peak = max(peak, process.memory_info().rss)

    with any_brokers() as brokers, deployed(brokers) as (cluster, folder):
        key, first_ms = cluster.settings.profile_key, frame["time"].dt.epoch("ms").min()
        model = replace(model_for(frame), warm=warm_cards(arguments.cards, key, first_ms))
        cost_us = cost_of_sharing_us(model.warm, frame, key)
        print(f"  Counting another scorer's payment takes {cost_us:.2f} µs of processor")
        began = time.monotonic()
        model = hand_over_profiles(cluster, model)
        print(f"  Published {arguments.cards:,} cards in {time.monotonic() - began:.1f} s")
        (port,) = free_ports(1)
        command = [*regraft(cluster, folder, fill(cluster, frame), model), "--port", str(port)]
        with launched(command, folder) as process, aside(note_peak):
            result = watch(process, cluster, len(frame))
            wait_for(lambda: scorers_lag(cluster) == 0, PATIENCE_S)
        print(f"  Decided {result.rate:,.0f} a second, at {result.cpu_us:.2f} µs of processor each")
        time.sleep(12)  # Until the group has noticed the kill, which is no part of a restore.
        began = time.monotonic()
        with launched(command, folder) as process, aside(note_peak):
            scorer = Process("scorer", port, process, folder / "log")
            wait_for(lambda: scorer.raise_if_crashed() or scorer.ready(), PATIENCE_S)
            seconds, cpu_s = (
                time.monotonic() - began,
                sum(psutil.Process(process.pid).cpu_times()[:2]),
            )
            held = {x.labels["entity"]: x.value for x in scorer.samples("regraft_profiles")}
    # No merchant was published, so these can only have come from the log or a later snapshot.
    assert held == {CARD: arguments.cards, "merchant": frame["merchant"].n_unique()}, held
    cards = f"{arguments.cards:,} cards"
    report(f"Scorer's peak memory, {cards}", f"{peak / 1e9:.2f} GB", "under 3 GB", peak < 3e9)
    figure = f"{seconds:.1f} s, with {cpu_s:.1f} s of processor"
    report(f"From start to ready, {cards}", figure, "under 60 s", seconds < 60)


if __name__ == "__main__":
    main()
