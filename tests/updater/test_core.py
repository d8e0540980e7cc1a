import math
from dataclasses import replace

import numpy as np
import pytest

from regraft.estimation.labelled import LabelledBatch
from regraft.learning.repairs import repair_leaf
from regraft.messages import Command
from regraft.model.model import Graft
from regraft.model.rules import Condition, Rule
from regraft.monitor.core import Monitor
from regraft.updater.refits import RefitSchedule
from tests.support.loop import ATTACK, World, batch, model
from tests.support.models import boosted_model, examples, plain_model

WIDE, EVERYTHING = Rule((Condition("country", category="GB"),)), Rule(())
SHAPES = {
    "a number and a category": ATTACK,
    "a band": Rule((Condition("risk", above=-0.53, at_most=-0.46),)),
    "a gap": Rule(
        (Condition("risk", math.inf, or_missing=True), Condition("country", category="US"))
    ),
}


def grafted(world):
    return bool(world.live.model.grafts)


def command(world, action, **fields):
    world.loop.command(Command(f"{action} {world.now_ms}", action, "ana", **fields))
    world.run(1, ATTACK)


@pytest.mark.parametrize("shape", SHAPES)
def test_an_attack_is_grafted_and_pruned_when_it_ends(shape):
    caught = pruned = 0
    for seed in range(3):
        world = World(seed).run(10).run(120, SHAPES[shape])
        caught += world.share_flagged_in(SHAPES[shape]) > 0.8
        pruned += not grafted(world.run(60))
    assert (caught >= 2, pruned >= 2) == (True, True)


def test_a_repair_that_would_flood_reviews_waits_until_it_is_approved():
    world = World().run(10)
    world.run(150, WIDE, until=lambda: world.versions("waiting"))
    (waiting,) = world.versions("waiting")
    assert "would flag a further" in waiting.change.evidence
    assert world.share_flagged_in(WIDE) < 0.4
    world.loop.command(Command("1", "approve", "ana", version=waiting.version))
    world.run(1, WIDE)
    assert world.loop.versions[waiting.version].status == "closed"
    assert set(waiting.model.grafts) & set(
        world.loop.versions[
            max(v.version for v in world.versions("live") if v.author == "ana")
        ].model.grafts
    )


def test_a_setting_makes_every_repair_wait_and_a_rejected_one_is_not_proposed_again():
    world = World(repairs={"mode": "approve", "kinds": ["graft"]}).run(120, ATTACK)
    waiting = world.versions("waiting")[0]
    command(world, "reject", version=waiting.version)
    world.run(30, ATTACK)
    assert world.live.version == 1
    assert waiting.change.leaves not in [v.change.leaves for v in world.versions("waiting")]


def test_a_rollback_is_not_undone_by_the_next_automatic_repair():
    world = World().run(100, ATTACK)
    assert world.share_flagged_in(ATTACK) > 0.8
    command(world, "rollback", version=1, model=model())
    world.run(100, ATTACK)
    assert world.share_flagged_in(ATTACK) < 0.2
    assert "rolled back" in world.versions("waiting")[0].change.evidence


def test_a_leaf_whose_fraud_has_gone_is_repaired_after_a_trial():
    risky = Rule((Condition("risk", above=1), Condition("country", category="NG")))
    repaired = 0
    for seed in range(3):
        world = World(seed, repairs={"kinds": ["replace", "expand"]})
        assert world.share_flagged_in(risky) > 0.9
        repaired += world.run(100, risky, rate=0.0).share_flagged_in(risky) < 0.3
    assert repaired >= 2


def test_fraud_that_rises_everywhere_raises_the_level():
    world = World(repairs={"kinds": ["replace"], "max_extra_flagged": 1}).run(60, odds=2.5)
    assert 1.7 < world.live.model.level < 5


def test_a_rebuild_learns_a_change_that_the_tree_has_no_leaf_for():
    changed = Rule((Condition("risk", at_most=-1.3),))
    world = World(repairs={"kinds": ["rebuild"], "max_extra_flagged": 1}).run(130, changed)
    assert World().share_flagged_in(changed) < 0.1
    assert world.share_flagged_in(changed) > 0.6
    assert not set(world.live.model.tree.ids) & set(model().tree.ids)


def test_cores_restored_at_every_step_do_just_what_unbroken_ones_do():
    settings = {"repairs": {}}
    steady, broken = World(**settings).run(60, ATTACK), World(**settings)
    for _ in range(60):
        broken.run(1, ATTACK)
        for part in ("monitor", "updater"):
            restored = type(core := getattr(broken.loop, part))(broken.settings)
            restored.restore(core.snapshot())
            setattr(broken.loop, part, restored)
    changes = [[v.change for v in world.loop.versions.values()] for world in (steady, broken)]
    assert len(changes[0]) > 2
    assert changes[0] == changes[1]
    assert steady.loop.windows == broken.loop.windows


def test_a_graft_stays_while_nobody_answers():
    world = World().run(100, ATTACK)
    for seed in range(40):
        world.now_ms += 60_000
        world.loop.score(batch(5000, seed, world.now_ms), world.now_ms)
        world.loop.step([], world.now_ms)
    assert world.share_flagged_in(ATTACK) > 0.8


def test_a_rule_is_refined_only_a_few_times():
    worlds = [World(seed).run(10).run(120, ATTACK) for seed in range(4)]
    kinds = [each.change.kind for world in worlds for each in world.versions("live")]
    assert kinds.count("refine") <= 4 * kinds.count("graft")


def test_a_live_rule_outlasts_the_monitors_state():
    world = World().run(100, ATTACK)
    world.loop.monitor = Monitor(world.settings)
    world.loop.monitor.step([world.live], world.now_ms)
    world.run(60, ATTACK, until=lambda: world.share_flagged_in(ATTACK) < 0.8)
    assert world.share_flagged_in(ATTACK) > 0.8
    assert not world.loop.report.loss_alarm


def test_the_alarm_stays_on_while_only_a_part_of_an_attack_is_repaired():
    world = World().run(10)
    world.run(150, WIDE, until=lambda: world.versions("waiting"))
    (waiting,) = world.versions("waiting")
    part = Rule((*WIDE.conditions, Condition("risk", above=1.5)))
    narrow = replace(model(), grafts=(Graft(waiting.change.leaves[0], part, 0.8),))
    world.loop.command(Command("narrow", "publish", "ana", model=narrow))
    assert world.run(30, WIDE).loop.report.loss_alarm


def test_an_operator_who_calls_everything_genuine_cannot_turn_protection_off():
    world = World(repairs={}).run(150, odds=0)
    assert world.share_flagged_in(EVERYTHING) > World().share_flagged_in(EVERYTHING) / 2.5
    assert "under half as much" in world.versions("waiting")[0].change.evidence


def test_a_rejected_level_is_not_proposed_again():
    world = World(repairs={"mode": "approve", "kinds": ["replace"]})
    world.run(60, odds=0.3, until=lambda: levels(world))
    world.loop.command(Command("1", "reject", "ana", version=levels(world)[0].version))
    assert not levels(world.run(40, odds=0.3))


def levels(world):
    return [each for each in world.versions("waiting") if each.model.level != 1]


def test_fraud_everywhere_makes_no_empty_rule():
    world, rules = World(repairs={"kinds": ["graft"], "max_extra_flagged": 1}), []
    for _ in range(60):
        rules += [each.rule for each in world.run(1, EVERYTHING, rate=1.0).loop.report.cases]
    assert rules
    assert all(rule.conditions for rule in rules)


def test_a_tree_published_after_an_expansion_keeps_its_nodes_through_a_refit():
    live = boosted_model()
    leaf = int(live.tree.ids[live.tree.leaves[0]])
    rows = examples(400, 3)
    rows = replace(rows, labels=1.0 * (rows.matrix[:, 0] > 50))
    expanded = repair_leaf(live, leaf, rows, np.full(400, 0.01), 1000, may_expand=True).tree
    assert len(expanded.ids) > len(live.tree.ids)
    none = LabelledBatch()
    for tree in (expanded, live.tree, plain_model(30).tree):
        refitted = RefitSchedule().job(replace(live, tree=tree), none, none, 0)().model
        assert refitted.tree.ids.tolist() == (live.tree if tree is expanded else tree).ids.tolist()
