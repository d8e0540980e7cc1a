"""False alarms and harm when nothing is wrong: python -m benchmarks.drift.calm"""

import sys
from collections import Counter
from dataclasses import replace
from functools import cache

import cyclopts
import numpy as np

from benchmarks import goals
from benchmarks.drift.streams import simulated, simulated_model

ROWS, DAYS = 75_000, 14
RUNS_PER_MODEL = 10


def main(*, runs: int = 200, first_seed: int = 0, cards: bool = True) -> None:
    """Each run is two weeks of simulated payments with a two-day sale, and no attack.

    With --no-cards the loop is not told which field names the card.
    """
    model_of, alarmed, earned, repairs = cache(simulated_model), 0, [], Counter()
    for seed in range(first_seed, first_seed + runs):
        opens = np.random.default_rng(seed).uniform(0.1, 0.8)
        stream = simulated("calm", ROWS, DAYS, seed=seed, sale=(opens, opens + 2 / DAYS))
        stream, model = replace(stream, history=2 / ROWS), model_of(seed // RUNS_PER_MODEL)
        if not cards:
            stream = replace(stream, table=stream.table.drop("card"))
        result = stream.backtest(model)
        summary = result.summary()
        earned.append((summary["benefit"], summary["frozen_benefit"]))
        repairs.update({v.change.kind for v in result.versions[1:] if v.status == "live"})
        alarmed += bool(result.alarms_ms)
        line = "Seed {}: benefit {:,.0f}, frozen {:,.0f}".format(seed, *earned[-1])
        print(line + ", ALARM" * bool(result.alarms_ms), file=sys.stderr)
    ours, frozen = np.transpose(earned)
    change, changes = ours.mean() / frozen.mean() - 1, (ours - frozen) / frozen.mean()
    margin = 1.96 * changes.std() / np.sqrt(runs)
    goals.report(
        "Calm runs with an alarm", f"{alarmed} of {runs}", "at most 5%", alarmed <= runs / 20
    )
    figure = f"{change:+.2%} ± {margin:.2%}, and {changes.min():+.1%} in the worst run"
    goals.report("Benefit against the frozen model", figure, "-1% or better", change >= -0.01)
    print("Runs that published each kind of change:", dict(repairs.most_common()))


if __name__ == "__main__":
    cyclopts.run(main)
