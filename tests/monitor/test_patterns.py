"""Suspected patterns and the sampling plan, given labels directly."""

import numpy as np
import pytest

from regraft.estimation.labelled import (
    AUDIT,
    ROW,
    LabelledBatch,
    LabelStore,
    category_value,
    portable,
)
from regraft.estimation.parameters import BUDGET
from regraft.messages import SuspiciousLeaf
from regraft.model.rules import RuleSet
from regraft.monitor.baseline import DriftBaseline
from regraft.monitor.patterns import Patterns
from regraft.monitor.plan import LEAVES, Planner, TokenBucket
from regraft.settings import Settings
from tests.support.kafka_payments import version
from tests.support.loop import ATTACK, START_MS, batch, model
from tests.support.models import COUNTRIES, examples, true_chance


class Audit:
    """An even sample of the traffic, 50 labels at a time."""

    def __init__(self, seed):
        self.patterns, self.store = Patterns(), LabelStore()
        self.baseline, self.turn = DriftBaseline.of(version(1, model())), 1000 * (seed + 1)

    def run(self, turns, rate=0.0, wrong=0.0):
        for self.turn in range(self.turn + 1, self.turn + 1 + turns):  # noqa: B020
            columns, rows = batch(50, self.turn).columns, np.zeros(50, ROW)
            chance = true_chance(examples(50, self.turn).matrix)
            chance += rate * RuleSet([ATTACK]).holds(columns)[0]
            chance += wrong * (1 - 2 * chance)
            rows["key"], rows["time_ms"] = 50 * self.turn + np.arange(50), START_MS + self.turn
            rows["label"] = np.random.default_rng([self.turn, 1]).random(50) < chance
            rows["chance"], rows["lead"] = 0.01, AUDIT
            rows["probability"] = rows["tree_probability"] = model().decide(columns).probability
            names = {category_value(name): name for name in COUNTRIES}
            fresh = LabelledBatch(rows, portable(columns), list(columns), names)
            self.store.add(fresh, 2000, 2000)
            self.patterns.learn(fresh, set(), self.baseline, widest=0.03)
            self.patterns.refit(self.store, self.baseline, Settings())
            self.patterns.report(START_MS + self.turn)
        return self


def test_calm_labels_seldom_confirm_a_pattern():
    assert sum(bool(Audit(seed).run(30).patterns.confirmed) for seed in range(10)) <= 1


def test_an_attack_is_confirmed_near_its_true_region_and_ends_when_labels_say_so():
    columns, found = batch(20_000, 1).columns, 0
    for seed in range(5):
        audit = Audit(seed).run(30, rate=0.8)
        rules = [each.rule for each in audit.patterns.confirmed.values()]
        truth, *ours = RuleSet([ATTACK, *rules]).holds(columns)
        found += any((own & truth).sum() > 0.7 * (own | truth).sum() for own in ours)
        assert all(each.until_ms for each in audit.run(40).patterns.confirmed.values())
    assert found >= 4


def test_wrong_answers_do_not_keep_an_attack_from_being_found():
    columns, found = batch(20_000, 1).columns, 0
    for seed in range(3):
        audit = Audit(seed).run(20, wrong=0.06)
        assert audit.patterns.noise > 0.04
        confirmed = audit.run(30, rate=0.8, wrong=0.06).patterns.confirmed.values()
        truth, *ours = RuleSet([ATTACK, *(each.rule for each in confirmed)]).holds(columns)
        found += any((own & truth).sum() > 0.5 * (own | truth).sum() for own in ours)
    assert found >= 2


def test_fraud_that_is_little_commoner_than_in_all_traffic_is_left_to_refits():
    audit = Audit(0).run(30, rate=0.8)
    assert audit.patterns.confirmed
    audit.baseline.recent.probability[:] = 0.4
    assert not any(each.until_ms is None for each in audit.run(20, 0.8).patterns.confirmed.values())


@pytest.fixture(scope="module")
def suspected():
    audit = Audit(0)
    while not audit.run(1, rate=0.8).patterns.open:
        pass
    return audit.patterns.open[:1]


def planned(patterns, saved, unanswered=()):
    planner = Planner(TokenBucket(saved, 10, 1000), np.array(unanswered, int))
    planner.follow(patterns)
    planner.probe(
        [SuspiciousLeaf(int(model().tree.ids[model().tree.leaves[0]]), 4, 0.6)], model().tree
    )
    return {each.id: each for each in planner.strata}


@pytest.mark.parametrize("saved", [-5, 0, 3, 50, 240])
def test_a_plan_never_spends_more_than_is_saved(suspected, saved):
    strata = planned(suspected, saved)
    assert sum(each.labels for each in strata.values()) <= max(saved, 0)
    assert (LEAVES in strata) == (saved >= 50)


def test_a_pattern_waits_for_its_answers_before_it_asks_for_more(suspected):
    (pattern,) = suspected
    assert planned(suspected, 240, [pattern.id] * 6)[pattern.id].labels == BUDGET.round - 6
    assert pattern.id not in planned(suspected, 240, [pattern.id] * BUDGET.round)


def test_follow_ups_keep_to_their_pace_and_skip_rows_that_are_surely_outside(suspected):
    (pattern,) = suspected
    chances = planned(suspected, 240)[pattern.id].chances
    assert chances[0] == 0 < chances @ pattern.regions[1] <= 0.01 * BUDGET.follow_up_pace + 1e-9
