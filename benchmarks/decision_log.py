"""Look-ups in a decision log of simulated decisions, and what writing it costs.

python -m benchmarks.decision_log [--decisions 10000000]

The decisions fill the retention of 120 days, and take the way of real ones from a scorer's block to
Parquet, without Kafka. Their ids and their profiles' values are random, which is the worst case for
finding and for compression. The whole log takes about 3 GB of the temporary folder.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.goals import report
from regraft.chargebacks.core import Chargebacks, State
from regraft.core import save_state
from regraft.decision_log import Block, StoredLog, entities_of, features_of
from regraft.decision_log.block import FACTS
from regraft.decision_log.manifest import Progress
from regraft.decision_log.rows import to_rows
from regraft.decision_log.writer import LogWriter
from regraft.durations import DAY, wall_ms
from regraft.messages import Chargeback
from regraft.model.columns import Categories, Texts
from regraft.operations.lookups import history_of
from regraft.profiles import CARD, Entity
from regraft.settings import Settings
from regraft.streaming.formats.blocks import compile_encoder, decode_block, encode_block

DAYS, BATCH_ROWS, APPENDS_TODAY = 120, 5000, 500
PAYMENTS_A_CARD, MERCHANTS = 50, 10_000
LOOK_UPS, CHARGEBACKS = 10, 10_000
SECRET = "only for this benchmark"
NUMBERS = [
    "amount",
    *(name for each in (CARD, "merchant") for name in Entity(each, each).features(True)),
]
CATEGORIES = {"country": 60, "channel": 4, "category": 300}
KINDS = dict.fromkeys(NUMBERS, "number") | dict.fromkeys(CATEGORIES, "category")


def simulated(rng: np.random.Generator, settings: Settings, rows: int, cards: int, at_ms: int):
    key, digits = settings.profile_key, rng.bytes(16 * rows).hex()
    by_feature = rng.lognormal(size=(len(NUMBERS), rows)).astype(np.float32).astype(float)
    by_feature[0] = (50 * by_feature[0]).round(2)
    facts = {name: (1000 * rng.random(rows)).astype(dtype) for name, dtype in FACTS.items()}
    facts["flagged"] = rng.random(rows) < 0.01
    entities = {
        name: key.hashes(Texts.of([f"{name}-{n}" for n in rng.integers(count, size=rows)]))
        for name, count in ((CARD, cards), ("merchant", MERCHANTS))
    }
    return Block(
        1,
        at_ms,
        Texts.of([digits[32 * row : 32 * row + 32] for row in range(rows)]),
        facts | {"time_ms": at_ms - rng.integers(1000, size=rows), "probability": rng.random(rows)},
        {name: place for place, name in enumerate(NUMBERS)},
        by_feature,
        {
            name: Categories(rng.integers(n, size=rows, dtype="i4"), [*map(str, range(n))])
            for name, n in CATEGORIES.items()
        },
        entities,
        key.fingerprint,
    )


def write_log(settings: Settings, decisions: int) -> list[str]:
    """Past days as compaction leaves them, and today in many appends. Returns a sample of ids."""
    rng, writer, cpu_s = np.random.default_rng(0), LogWriter(settings), Counter()
    today_ms, ids, sent = wall_ms() // DAY * DAY, [], 0

    @contextmanager
    def charged(whom: str) -> Iterator[None]:
        began_s = time.process_time()
        yield
        cpu_s[whom] += time.process_time() - began_s

    compile_encoder()
    for day, of_day in enumerate(np.diff(np.linspace(0, decisions, DAYS + 1, dtype=int))):
        at_ms, is_today = today_ms - int(DAYS - 1 - day) * DAY, day == DAYS - 1
        appends = APPENDS_TODAY if is_today else 1
        for rows in np.diff(np.linspace(0, of_day, appends + 1, dtype=int)).tolist():
            messages = []
            for start in range(0, rows, BATCH_ROWS):
                size = min(BATCH_ROWS, rows - start)
                block = simulated(rng, settings, size, decisions // PAYMENTS_A_CARD, at_ms)
                ids += block.ids[rng.random(size) < 2 * CHARGEBACKS / decisions].tolist()
                with charged("" if is_today else "scorer"):
                    messages += encode_block(block)
            sent += 0 if is_today else sum(map(len, messages))
            with charged("" if is_today else "recorder"):
                rows = to_rows(map(decode_block, messages))
                writer.append(rows, Progress(complete_until_ms=wall_ms()))
            writer.compact(today_ms)
    files, past = writer.manifest.files, decisions - of_day
    print(
        f"{writer.manifest.extent.rows:,} decisions with {len(KINDS)} features, in {len(files)} "
        f"files.\nEach takes {sent / past:.0f} bytes on Kafka and "
        f"{sum(file.bytes for file in files) / decisions:.0f} in Parquet, and of the processor "
        f"{1e6 * cpu_s['scorer'] / past:.2f} µs to encode and {1e6 * cpu_s['recorder'] / past:.1f} "
        "µs to record."
    )
    return rng.permutation(ids)[:CHARGEBACKS].tolist()


def measure(what: str, goal_s: float | None, work: Callable[[str], bool], values: list) -> None:
    """`work` says whether it found what it should. The slowest run is held to the goal."""
    seconds, began_cpu_s = [], sum(os.times()[:4])
    for value in values:
        began_s = time.perf_counter()
        if not work(value):
            sys.exit(f"{what}: the answer was wrong")
        seconds.append(time.perf_counter() - began_s)
    cpu_s = (sum(os.times()[:4]) - began_cpu_s) / len(values)
    figure = (
        f"median {statistics.median(seconds):.2f} s, slowest of {len(values)} {max(seconds):.2f} s "
        f"({cpu_s:.2f} s of the processor)"
    )
    if goal_s is None:
        print(f"{what}: {figure}")
    else:
        report(what, figure, f"{goal_s} s", max(seconds) < goal_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=10_000_000)
    decisions = parser.parse_args().decisions
    with tempfile.TemporaryDirectory(prefix="regraft-log-") as folder:
        settings = Settings(decision_log={"location": f"{folder}/regraft-decisions"}, secret=SECRET)
        ids, cards = write_log(settings, decisions), [f"card-{n}" for n in range(LOOK_UPS)]

        def by_id(id: str) -> bool:
            return StoredLog(settings).find([id])["id"].to_list() == [id]

        def by_card(card: str) -> bool:
            return history_of(settings, CARD, card, 50).total > 0

        def by_command(card: str) -> bool:
            command = [Path(sys.executable).with_name("regraft"), "lookup"]
            options = {"cwd": folder, "env": os.environ | {"REGRAFT_SECRET": SECRET}}
            return "Verdict" in subprocess.check_output(command, input=card, text=True, **options)

        def join(ids: list[str]) -> bool:
            rows = StoredLog(settings).find(ids)
            joined = [*features_of(rows, KINDS).values(), *entities_of(rows).values()]
            return {len(column) for column in joined} == {CHARGEBACKS}

        def import_(ids: list[str]) -> bool:
            core, now_ms = Chargebacks(settings, StoredLog(settings)), wall_ms()
            core.restore(save_state(State(kinds=KINDS)))
            rows = [Chargeback(id, import_id="file", import_size=len(ids)) for id in ids]
            return core.step(rows, now_ms)[-1].receipts[0].matched == CHARGEBACKS

        measure("One decision by id", 1, by_id, ids[:LOOK_UPS])
        measure("A card's decisions", 1, by_card, cards)
        measure("`regraft lookup`, with Python's start", None, by_command, cards[:3])
        measure(f"{CHARGEBACKS:,} ids joined to their features", 30, join, [ids] * 3)
        measure(f"{CHARGEBACKS:,} chargebacks joined and searched", 30, import_, [ids] * 3)


if __name__ == "__main__":
    main()
