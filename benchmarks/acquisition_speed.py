"""How long `regraft acquire` takes, from CSV to CSV, on 1,000,000 simulated rows of 30 attributes.

python -m benchmarks.acquisition_speed
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.goals import report

ROWS, NUMBERS, CATEGORIES = 1_000_000, 22, 8
GAPS = 0.3
BUDGET_SHARE = 0.2
GOAL_SECONDS = 60


def simulated_table(rng: np.random.Generator) -> pl.DataFrame:
    """Correlated attributes that all bear on a rare label, so none is skipped as worthless."""
    values = rng.standard_normal((NUMBERS + CATEGORIES, ROWS)) + 0.5 * rng.standard_normal(ROWS)
    labels = rng.random(ROWS) < expit(-5.5 + rng.uniform(0, 0.25, len(values)) @ values)
    numbers = [pl.Series(f"number_{at}", row.round(3)) for at, row in enumerate(values[:NUMBERS])]
    categories = [
        "c" + pl.Series((3 * row).astype(int)).cast(pl.String) for row in values[NUMBERS:]
    ]
    columns = numbers + [each.alias(f"category_{at}") for at, each in enumerate(categories)]
    gappy = [column.set(pl.Series(rng.random(ROWS) < GAPS), None) for column in columns]
    return pl.DataFrame([*gappy, pl.Series("label", labels.astype(int))])


def main() -> None:
    rng = np.random.default_rng(0)
    table = simulated_table(rng)
    prices = rng.permutation(np.geomspace(1, 100, table.width - 1)).round(2)
    budget = BUDGET_SHARE * GAPS * ROWS * prices.sum()
    with tempfile.TemporaryDirectory() as folder:
        file, costs, out = (Path(folder, f"{name}.csv") for name in ("table", "costs", "list"))
        table.write_csv(file)
        pl.DataFrame({"attribute": table.columns[:-1], "cost": prices}).write_csv(costs)
        command = [Path(sys.executable).with_name("regraft"), "acquire", file, "--label", "label"]
        command += ["--costs", costs, "--budget", f"{budget:.0f}", "--out", out]
        for method in ("uncertainty", "aera"):
            before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
            subprocess.run([*command, "--method", method], check=True, stdout=subprocess.DEVNULL)
            seconds = time.perf_counter() - start
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            listed = pl.scan_csv(out).select(pl.len()).collect().item()
            figure = f"{listed:,} values listed in {seconds:.1f} s ({cpu:.1f} s of the processor)"
            report(f"`--method {method}`", figure, f"{GOAL_SECONDS} s", seconds < GOAL_SECONDS)


if __name__ == "__main__":
    main()
