"""Upgrades a running deployment from the last release to this checkout: `make upgrade`.

The release trains the model, creates the topics and runs every part. Once a planted attack has put
a rule live, the parts are replaced one by one, while the attack and the labelling go on.
"""

import argparse
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from benchmarks.kafka.audit import Audit
from benchmarks.kafka.checks import Check, run_checks
from benchmarks.kafka.drills import is_green
from benchmarks.kafka.logged import logged_once, read_log
from benchmarks.kafka.stage import PATIENCE_S, Process, Stage, say, training_payments
from benchmarks.kafka.workload import RUNNING, Workload, all_running, topics_of
from deploy.kafka.local import LocalKafka, free_ports
from deploy.kafka.registry import local_registry
from regraft.messages import ModelVersion
from regraft.offline.simulator import REGIONS, REVIEW_COST, Attack, simulate
from regraft.settings import Settings
from regraft.streaming.cluster import Cluster
from regraft.streaming.topics import create_input_topic
from regraft.streaming.versions import live_version, read_versions
from tests.support.kafka import fresh_settings, wait_for

CHECKOUT = Path(__file__).resolve().parents[2]
RELEASE = "495804a"
ORDER = ("monitor", "console", "scorer", "updater")
RELEASED = [part for part in RUNNING if part in ORDER]
PAYMENTS_A_SECOND = 1000
MIXED_S, UPGRADED_S = 10, 30
"""How long the deployment runs after each step, and after the last."""
LATEST_PAYMENTS = 10_000
"""Fewer than come after the last step."""


def unpack(commit: str, folder: Path) -> Path:
    """Returns the folder that holds that commit's `regraft` package."""
    archive = folder.with_suffix(".tar")
    subprocess.run(["git", "archive", "--output", archive, commit], cwd=CHECKOUT, check=True)
    shutil.unpack_archive(archive, folder, filter="data")
    return folder / "services"


def deploy(stage: Stage) -> Workload:
    """With the release's own commands, so that nothing is stored as this checkout would."""
    create_input_topic(Cluster(stage.settings), partitions=6)
    for part in ORDER:
        stage.start(part)
    training_payments().write_parquet(stage.folder / "history.parquet")
    roles = ["--label", "label", "--id", "id", "--time", "time", "--amount", "amount"]
    options = ["--ignore", "card", "--review-cost", REVIEW_COST, "--out", "first.regraft"]
    stage.command("train", "history.parquet", *roles, *options)
    stage.command("model", "publish", "first.regraft")
    stage.wait_until_ready()
    # Two of the release's scorers that register a schema at once can be refused by the registry.
    stage.start("scorer")
    stage.wait_until_ready()
    attack = Attack(REGIONS["two-features"], start=0.02, added=0.01)
    payments = simulate(600_000, days=15, attacks=[attack])
    return Workload(stage, [payments], PAYMENTS_A_SECOND)


def version_with_a_rule(cluster: Cluster) -> ModelVersion | None:
    live = live_version(cluster)
    return live if live and live.model.grafts else None


def replace_parts(stage: Stage) -> None:
    for old in [each for part in ORDER for each in stage.running(part)]:
        say(f"upgrading {old.name}")
        old.stop()
        stage.start(old.part)
        stage.wait_until_ready()
        time.sleep(MIXED_S)
    stage.start("recorder")
    stage.wait_until_ready()


def code_run(processes: Sequence[Process], release: Path) -> Check:
    """The first process of each part ran the release, and its successor this checkout."""
    found = [each.code().parent.resolve() for each in processes]
    wanted = [release.resolve()] * len(RELEASED) + [CHECKOUT / "services"] * len(RUNNING)
    figure = ", ".join(f"{count} from {path}" for path, count in Counter(found).items())
    return Check("Processes ran the code that was meant", figure, found != wanted)


def rules_kept(
    before: ModelVersion, versions: Sequence[ModelVersion], latest_decisions: pl.DataFrame
) -> Check:
    """Each rule of `before` is in every later live version, and still catches payments."""
    rules = _rule_ids(before)
    later = [each for each in versions if each.version > before.version and each.status == "live"]
    without = sum(not rules <= _rule_ids(each) for each in later)
    caught = latest_decisions.filter(pl.col("leaf").is_in(rules), "flagged")
    figure = (
        f"{len(rules)} live in version {before.version}, missing from {without} of the "
        f"{len(later)} since, {len(caught)} flagged among the last {len(latest_decisions):,}"
    )
    return Check("Every live rule", figure, without + caught.is_empty())


def _rule_ids(version: ModelVersion) -> set[int]:
    return {graft.id for graft in version.model.grafts}


def upgrade(brokers: str, registry_url: str | None, release: Path, folder: Path) -> Iterator[Check]:
    fresh = fresh_settings(brokers)
    # Only what the release knows, so that the upgrade is seen to need no new setting.
    settings = Settings(
        kafka=fresh.kafka,
        input=fresh.input,
        registry={"url": registry_url},
        console={"port": free_ports(1)[0]},
    )
    cluster = Cluster(settings)
    with Stage(settings, folder, release) as stage:
        workload = deploy(stage)
        with workload.flowing():
            wait_for(lambda: version_with_a_rule(cluster), PATIENCE_S, pause_s=2)
            time.sleep(MIXED_S)
            before = wait_for(lambda: version_with_a_rule(cluster), PATIENCE_S, pause_s=2)
            stage.source = None
            replace_parts(stage)
            time.sleep(UPGRADED_S)
            green = is_green(stage)
            yield Check("Health after the upgrade", "green" if green else "red", not green)
        yield all_running(stage)
    yield code_run(stage.processes, release)
    audit = Audit(topics_of(stage))
    yield from workload.checks(audit)
    yield audit.requests_answered()
    latest_ids = workload.feed.payments()["id"].tail(LATEST_PAYMENTS)
    latest = audit.decisions.filter(pl.col("transaction_id").is_in(latest_ids.implode()))
    yield rules_kept(before, read_versions(cluster, last=None), latest)
    log = read_log(folder / f"{settings.kafka.prefix}-decisions")
    yield logged_once(log.filter(pl.col("transaction_id").is_in(latest_ids.implode())), latest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default=RELEASE, help="the commit to upgrade from")
    commit = parser.parse_args().release

    def checks(folder: Path) -> Iterator[Check]:
        release = unpack(commit, folder / "release")
        with LocalKafka() as kafka, local_registry() as registry_url:
            for name, url in (("with-no-registry", None), ("with-a-registry", registry_url)):
                say(f"upgrading from {commit} {name.replace('-', ' ')}")
                yield from upgrade(kafka.brokers, url, release, folder / name)

    run_checks(checks)


if __name__ == "__main__":
    main()
