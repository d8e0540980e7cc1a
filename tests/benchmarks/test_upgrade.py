import polars as pl
import pytest

from benchmarks.kafka.stage import Process
from benchmarks.kafka.upgrade import CHECKOUT, code_run, rules_kept

CAUGHT = pl.DataFrame({"leaf": [3, -1], "flagged": [False, True]})


def test_a_rule_that_stays_and_catches_payments_passes(version):
    assert rules_kept(version(2, -1), [version(1), version(3, -1, -2)], CAUGHT).wrong == 0


def test_a_rule_that_is_lost_for_one_version_fails(version):
    assert rules_kept(version(2, -1), [version(3), version(4, -1)], CAUGHT).wrong == 1


def test_a_rule_that_scorers_no_longer_apply_fails(version):
    assert rules_kept(version(2, -1), [version(3, -1)], CAUGHT.filter(leaf=3)).wrong == 1


@pytest.mark.parametrize(("on_the_release", "wrong"), [(5, 0), (0, 1), (11, 1), (4, 1)])
def test_the_first_processes_must_run_the_release_and_the_rest_this_checkout(
    tmp_path, on_the_release, wrong
):
    release, processes = tmp_path / "release", []
    for number in range(11):
        source = release if number < on_the_release else CHECKOUT / "services"
        log = tmp_path / f"{number}.log"
        log.write_text(f"{source / 'regraft'}\nready\n")
        processes.append(Process("scorer", 0, None, log))
    assert code_run(processes, release).wrong == wrong
