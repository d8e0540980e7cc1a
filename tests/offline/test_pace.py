import numpy as np

from regraft.durations import HOUR
from regraft.offline.pace import Pace
from regraft.settings import Budget
from tests.support.loop import ATTACK, World

TIMES_MS = np.arange(150_000) * 1000


def steps(pace, loop, rows=2000):
    starts = (batch.start for batch in pace.batches() if batch.start < rows)
    return [row for row in starts if pace.reacts(row, loop, False)]


def test_the_loop_rests_while_nothing_changes_and_not_for_a_young_case():
    world = World()
    assert steps(Pace(TIMES_MS, Budget(share=0.01)), world.loop) == [0, 800, 1600]
    world.run(100, ATTACK, until=lambda: any(c.belief > 0.5 for c in world.loop.report.cases))
    assert steps(Pace(TIMES_MS, Budget(share=0.01)), world.loop) == list(range(0, 2000, 100))


def test_a_missed_fraud_wakes_it():
    loop, pace = World().loop, Pace(TIMES_MS, Budget(share=0.01))
    woken = [pace.reacts(row, loop, missed_fraud=row == 200) for row in range(0, 400, 100)]
    assert woken == [True, False, True, False]


def test_a_large_budget_brings_plans_often_enough_to_spend_it():
    assert steps(Pace(TIMES_MS, Budget(share=0.08)), World().loop, 600) == [0, 200, 400]


def test_under_a_budget_for_each_day_it_never_rests_for_a_day():
    pace = Pace(np.arange(50_000) * HOUR, Budget.parse("3/day"))
    assert np.diff(steps(pace, World().loop)).max() < 24
