"""Seconds for each file command and Python call, by size: python -m benchmarks.commands

A command's time includes starting Python. A call's does not, and the libraries are loaded already.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cyclopts
import lightgbm

import regraft
from benchmarks.goals import report
from regraft.offline import simulator
from regraft.offline.tables import write_table

PROGRAM = Path(sys.executable).with_name("regraft")
COLUMNS = "--label label --time time --id id --ignore card"
TRAINING = f"{COLUMNS} --amount amount --review-cost 5"
ROLES = regraft.Roles(label="label", time="time", id="id", ignore=("card",))
OPTIONS = vars(ROLES) | {"amount": "amount", "review_cost": 5}
BASES = ("boosted", "none", "one-scan")
ATTACK = simulator.Attack(simulator.REGIONS["two-features"], end=0.85, added=0.01)


@dataclass(frozen=True)
class Case:
    by: str
    rows: int
    format: str
    skips: tuple[str, ...] = ()
    """The beginnings of the names of the jobs that only `--all` times."""
    features: int = 12

    @property
    def file(self) -> str:
        return f"payments.{self.format.lower()}"

    @property
    def history(self) -> float:
        """The first fifth of a small file may hold no fraud."""
        return 0.2 if self.rows > 10_000 else 0.6


SECONDARY = ("train --", "model", "acquire-")
CASES = (
    Case("command", 1000, "CSV", ("train --",)),
    Case("command", 100_000, "CSV", SECONDARY),
    Case("command", 1_000_000, "CSV", (*SECONDARY, "acquire", "backtest")),
    Case("Python", 1000, "CSV"),
    Case("Python", 100_000, "Parquet"),
    Case("Python", 1_000_000, "Parquet", ("train --base boosted", "backtest")),
    Case("Python", 3000, "CSV", ("train --base boosted", "backtest"), features=200),
)


def commands(case: Case) -> dict[str, str]:
    """In an order in which each finds the files that it needs."""
    file = case.file
    train = f"train {file} {TRAINING} --out"
    return {
        "simulate": f"simulate --out {file} --rows {case.rows}",
        "train": f"{train} model",
        **{f"train --base {b}": f"{train} other --base {b}" for b in BASES},
        "train --base-field": f"{train} other --base-field distance_km",
        "model import": f"model import light.txt {file} {TRAINING} --out other",
        "model show": "model show model",
        "model diff": "model diff model other",
        "score": f"score {file} --model model --out decisions.csv",
        "explain": f"explain {file} --model model --row 0",
        "acquire": f"acquire {file} {COLUMNS} --costs costs.csv --budget 200 --out buy.csv",
        "acquire-merge": f"acquire-merge {file} bought.csv --out completed.csv",
        "backtest --report": f"backtest {file} {TRAINING} --history {case.history} --report r.html",
    }


def calls(case: Case) -> dict[str, Callable[[], object]]:
    """Under the names of the commands that do the same."""
    file, noise = case.file, case.features - 12
    payments = partial(simulator.simulate, case.rows, days=30, attacks=[ATTACK])
    train = partial(regraft.train, file, **OPTIONS)
    return {
        "simulate": lambda: write_table(payments(noise_features=noise), file),
        "train": lambda: regraft.save(train().model, "model"),
        **{f"train --base {b}": partial(train, base=b) for b in BASES},
        "train --base-field": partial(train, base_field="distance_km"),
        "model import": partial(regraft.import_model, "light.txt", file, **OPTIONS),
        "score": lambda: regraft.decide(regraft.load("model"), file),
        "explain": lambda: regraft.explain(regraft.load("model"), file, 0),
        "acquire": partial(regraft.plan_acquisition, file, ROLES, "costs.csv", 200),
        "acquire-merge": partial(regraft.merge_bought, file, "bought.csv"),
        "backtest": partial(regraft.backtest, file, history=case.history, **OPTIONS),
    }


def run(words: str) -> None:
    subprocess.run([PROGRAM, *words.split()], check=True, capture_output=True)


def seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def timed(case: Case, everything: bool) -> dict[str, float]:
    jobs = calls(case)
    if case.by == "command":
        jobs = {name: partial(run, words) for name, words in commands(case).items()}
    skips = () if everything else case.skips
    return {name: seconds(job) for name, job in jobs.items() if not name.startswith(skips)}


def write_small_inputs() -> None:
    Path("costs.csv").write_text("attribute,cost\ndevice_age_days,0.05\ndistance_km,0.02\n")
    Path("bought.csv").write_text("row,attribute,value\n0,distance_km,\n")
    payments, names = simulator.simulate(20_000), ["amount", "device_age_days", "payments_24h"]
    rows = lightgbm.Dataset(
        payments[names].to_numpy(), payments["label"].to_numpy(), feature_name=names
    )
    settings = {"objective": "binary", "lambda_l2": 5, "verbose": -1}
    lightgbm.train(settings, rows, 60).save_model("light.txt")


def main(*, all: bool = False) -> None:
    """`--all` also times the slow and the repetitive jobs, which takes some minutes."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        start_up = min(seconds(partial(run, "--help")) for _ in range(5))
        report("`regraft --help`", f"{start_up:.2f} s", "0.3 s", start_up <= 0.3)
        write_small_inputs()
        timed(Case("Python", 1000, "CSV"), everything=True)  # Imports and compiles.
        results = [timed(case, all) for case in CASES]
    table = {
        "Seconds, by": [case.by for case in CASES],
        "rows": [f"{case.rows:,}" for case in CASES],
        "features": [case.features for case in CASES],
        "format": [case.format for case in CASES],
    }
    for name in commands(CASES[0]) | calls(CASES[0]):
        table[name] = [f"{result[name]:.2f}" if name in result else "-" for result in results]
    for name, cells in table.items():
        print(f"  {name:21}" + "".join(f"{cell:>10}" for cell in cells))


if __name__ == "__main__":
    cyclopts.run(main)
