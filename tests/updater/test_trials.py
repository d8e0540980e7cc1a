from dataclasses import replace

from regraft.messages import Change, Command
from regraft.updater.level import Level
from regraft.updater.lineage import TREE
from regraft.updater.trials import LEAF_BAR, REBUILD_BAR, Trial
from tests.support.loop import World, model


def test_a_published_repair_is_withdrawn_when_the_model_that_it_displaced_does_better():
    world = World(repairs={"kinds": ["expand"], "max_extra_flagged": 1}).run(2)
    updater, tree = world.loop.updater, model().tree
    harmful = replace(model(), tree=replace(tree, multiplier=tree.multiplier * 30))
    won_by_luck = Trial(harmful, Change("replace", "", "", []), LEAF_BAR, 100)
    updater._state.repairs._publish(won_by_luck, updater._workshop())
    world.run(10)
    first, repair, withdrawal, *_ = world.versions("live")
    assert (withdrawal.change.kind, withdrawal.parent) == ("rollback", repair.version)
    assert withdrawal.model.same_bare(first.model)
    assert withdrawal.change.gain.low > 0


def test_a_new_tree_cannot_bring_back_a_level_that_a_person_rolled_back():
    world = World(repairs={"kinds": ["replace"]}).run(40, odds=0.1)
    assert world.live.model.level < 1
    world.loop.command(Command("undo", "rollback", "ana", version=1, model=model()))
    world.run(1)
    updater = world.loop.updater
    updater._state.lineage.held.pop(TREE, None)
    winner = Trial(
        replace(model(), level=0.2), Change("rebuild", "", "", []), REBUILD_BAR, 100, Level()
    )
    updater._state.repairs._publish(winner, updater._workshop())
    assert world.run(1).live.model.level == 1
    assert "rebuild" in [version.change.kind for version in world.versions("waiting")]


def test_a_leaf_candidate_cannot_win_on_a_level_that_a_person_holds():
    world = World(repairs={"kinds": ["replace"], "max_extra_flagged": 1}).run(1)
    world.loop.command(Command("1", "rollback", "ana", version=1, model=replace(model(), level=6)))
    updater = world.run(1).loop.updater
    unchanged = Change("replace", "Changes nothing.", "", [])
    updater._state.repairs._start_trial(world.live.model, unchanged, LEAF_BAR, updater._workshop())
    live = world.run(20).versions("live")
    assert "Changes nothing." not in [version.change.summary for version in live]
    assert world.live.model.level == 6
