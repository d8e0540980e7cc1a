import math
from dataclasses import replace

import pytest

from regraft.messages import CaseReport, Command, CommandResult, DriftReport, Estimate
from regraft.model.rules import Condition, Rule
from regraft.settings import Settings
from regraft.updater.core import Updater
from tests.support.loop import ATTACK, World, batch, model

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
def test_an_attack_is_grafted_on_fresh_labels_and_pruned_when_it_ends(shape):
    caught = pruned = 0
    for seed in range(3):
        world = World(seed).run(10).run(120, SHAPES[shape])
        caught += world.share_flagged_in(SHAPES[shape]) > 0.8
        for change in (v.change for v in world.versions("live") if v.change.kind == "graft"):
            assert change.labels > 0
            assert "not clear yet" in change.evidence or change.gain.value > 0
        pruned += not grafted(world.run(60))
    assert (caught >= 2, pruned >= 2) == (True, True)


def test_a_repair_that_would_flood_reviews_waits_until_it_is_approved():
    wide = Rule((Condition("country", category="GB"),))
    world = World().run(10)
    world.run(150, wide, until=lambda: world.versions("waiting"))
    (waiting,) = world.versions("waiting")
    assert "would flag a further" in waiting.change.evidence
    assert world.share_flagged_in(wide) < 0.4
    world.loop.command(Command("1", "approve", "ana", version=waiting.version))
    world.run(1, wide)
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


def test_a_leaf_whose_fraud_has_gone_is_repaired_after_a_trial_in_shadow():
    risky = Rule((Condition("risk", above=1), Condition("country", category="NG")))
    repaired = 0
    for seed in range(3):
        world = World(seed, repairs={"kinds": ["replace", "expand"]})
        assert world.share_flagged_in(risky) > 0.9
        repaired += world.run(100, risky, rate=0.0).share_flagged_in(risky) < 0.3
        assert any("it won its trial" in v.change.evidence for v in world.versions("closed"))
    assert repaired >= 2


def test_fraud_that_falls_everywhere_lowers_the_level():
    world = World(repairs={"kinds": ["replace"]}).run(40, odds=0.1)
    assert world.live.model.level < 0.4


def test_a_level_that_has_found_a_steady_change_stays_near_it():
    world = World(repairs={"kinds": ["replace"]}).run(30, odds=0.3)
    levels = [world.run(5, odds=0.3).live.model.level for _ in range(12)]
    assert sum(0.1 < level < 0.5 for level in levels) >= 10


def test_a_rebuild_learns_a_change_that_the_tree_has_no_leaf_for():
    changed = Rule((Condition("risk", at_most=-1.3),))
    world = World(repairs={"kinds": ["rebuild"], "max_extra_flagged": 1}).run(120, changed)
    assert world.share_flagged_in(changed) > 0.7
    assert not set(world.live.model.tree.ids) & set(model().tree.ids)


def test_commands_are_obeyed_once_and_refused_with_a_reason():
    updater, publish = Updater(World().settings), Command("1", "publish", "ana", model=model())
    assert updater.step([Command("0", "rollback", "ana", version=1, model=model())], 0) == [
        CommandResult("0", None, "no model has been published yet")
    ]
    assert updater.step([publish, publish], 0)[1:] == [CommandResult("1", 1, None)]
    assert updater.step([Command("2", "approve", "ana", version=1)], 0) == [
        CommandResult("2", None, "version 1 is not waiting for approval")
    ]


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


def graft_report(*cases):
    return DriftReport(0, 0, 1, False, None, 0, 0, [], [], list(cases))


def case(number, rate=0.8, extra_flagged=0.01):
    return CaseReport(
        number, 0.999, 20, ATTACK, rate, 0.02, 0, 30, 20, extra_flagged, 9, Estimate(9, 5, 13)
    )


def updater_with(**repairs):
    updater = Updater(Settings(repairs=repairs))
    updater.step([Command("first", "publish", "ana", model=model())], 0)
    return updater


def test_a_graft_whose_refinement_was_rejected_is_still_offered_for_pruning():
    updater = updater_with(mode="approve")
    for number, (action, rate) in enumerate([("approve", 0.8), ("reject", 0.3)]):
        (waiting,) = updater.step([graft_report(case(1, rate))], 0)
        updater.step([Command(str(number), action, "ana", version=waiting.version)], 0)
    assert updater.step([graft_report(case(1, 0.3))], 0) == []
    assert [version.change.kind for version in updater.step([graft_report()], 0)] == ["prune"]


def test_grafts_that_flood_reviews_only_together_wait_too():
    updater = updater_with(max_extra_flagged=0.3)
    cases = [case(number, extra_flagged=0.2) for number in (1, 2)]
    assert [version.status for version in updater.step([graft_report(*cases)], 0)] == [
        "live",
        "waiting",
    ]


def test_a_withdrawn_rule_does_not_come_back_while_its_gain_hovers_below_nothing():
    updater, kinds = updater_with(), []
    for z in (-0.3, -1.1, -0.9, -1.05, -0.8, 0.2):
        gain = Estimate(z, z - 1.96, z + 1.96)
        kinds += [
            v.change.kind for v in updater.step([graft_report(replace(case(1), gain=gain))], 0)
        ]
    assert kinds == ["graft", "prune", "graft"]
