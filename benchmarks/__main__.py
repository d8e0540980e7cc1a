"""Runs every benchmark of a speed goal, one after another: python -m benchmarks [DATA]"""

import os
import platform
import subprocess
import sys
from pathlib import Path

import psutil

from deploy.kafka.local import RUNNING_BROKERS, any_brokers

ON_KAFKA = [
    "benchmarks.scoring.throughput",
    "benchmarks.scoring.profiles",
    "benchmarks.scoring.many_cards",
    "benchmarks.scoring.delay",
    "benchmarks.kafka.keeping_up",
    "benchmarks.label_queue",
]
BENCHMARKS = [
    "benchmarks.deciding",
    "benchmarks.commands",
    "benchmarks.decision_log",
]
ON_DATA = ["benchmarks.drift.speed", "benchmarks.one_scan"]
"""These take a folder of public data. Each names the files that it needs."""


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return (
        f"{names[0] if names else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def crashed(modules: list[str], *arguments: str, **variables: str) -> list[str]:
    failures = []
    for module in modules:
        print(f"\n# {module}", flush=True)
        command = [sys.executable, "-m", module, *arguments]
        if subprocess.run(command, env=os.environ | variables).returncode:
            failures.append(module)
    return failures


def main() -> None:
    print(f"Hardware: {hardware()}", flush=True)
    with any_brokers() as brokers:
        failures = crashed(ON_KAFKA, **{RUNNING_BROKERS: brokers})
    failures += crashed(BENCHMARKS)
    if data := sys.argv[1:]:
        failures += crashed(ON_DATA, *data)
    else:
        print("\nThe backtest's goals were not measured. They need `make bench DATA=FOLDER`.")
    if failures:
        sys.exit(f"These did not run to their end: {', '.join(failures)}")


if __name__ == "__main__":
    main()
