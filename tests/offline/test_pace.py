import numpy as np

from regraft.offline.pace import Pace
from regraft.settings import Budget
from tests.support.loop import ATTACK, World

TIMES_MS = np.arange(150_000) * 1000


def test_batches_grow_while_nothing_changes_and_shrink_for_a_young_case():
    world, pace = World(), Pace(TIMES_MS, Budget(share=0.01))
    calm = [pace.rows(world.loop) for _ in range(10)]
    assert (calm[0], calm[-1]) == (100, 800)
    world.run(100, ATTACK, until=lambda: any(c.belief > 0.5 for c in world.loop.report.cases))
    assert pace.rows(world.loop) == 100


def test_a_large_budget_keeps_batches_short_enough_for_plans_to_spend_it():
    loop, pace = World().loop, Pace(TIMES_MS, Budget(share=0.08))
    assert max(pace.rows(loop) for _ in range(10)) == 200
