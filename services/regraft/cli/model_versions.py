"""`regraft model list|diff|export|publish|approve|reject|rollback`: the versions on Kafka."""

import getpass
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from regraft.cli.config_option import Config
from regraft.cli.model_option import noting_cold_profiles, open_model
from regraft.cli.printing import Json, print_json, print_lines, printable
from regraft.console.masking import Mask
from regraft.durations import utc
from regraft.files import check_destination
from regraft.messages import ModelVersion
from regraft.model import storage
from regraft.model.describe import describe_changes
from regraft.model.model import Model
from regraft.operations.preflight import check_model, reads_as_live_model
from regraft.settings import load_settings
from regraft.streaming.cluster import Cluster
from regraft.streaming.commands import NoAnswer, previous_version, submit, updater_has_run
from regraft.streaming.topics import ensure_topics
from regraft.streaming.versions import find_version, live_version, read_versions

Reason = Annotated[str, Parameter(help="Why, for the model's history.")]
Author = Annotated[str | None, Parameter(help="Who, for the history. By default your login.")]
Force = Annotated[bool, Parameter(negative="", help="Do not check the model against the messages.")]


def list_(
    *,
    last: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 20,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """List the published versions, oldest first.

    Parameters
    ----------
    last
        How many of the newest to show.
    """
    cluster = Cluster(load_settings(config))
    live = live_version(cluster, models=False)
    mask = Mask(cluster.settings)
    rows = [_row(each, live, mask) for each in read_versions(cluster, last, models=False)]
    if as_json:
        print_json(rows)
    elif not rows:
        print("There is no version yet. A published model goes live once `regraft run` runs.")
    else:
        print_lines([line for row in rows for line in _lines(row)])


def diff(old: str, new: str | None = None, *, as_json: Json = False, config: Config = None) -> None:
    """Say what differs between two models.

    Parameters
    ----------
    old
        A version's number, or a model file.
    new
        The same. By default, the live version.
    """
    before, after = open_model(old, config), open_model(new, config)
    changes = list(map(Mask(load_settings(config), after).text, describe_changes(before, after)))
    if as_json:
        print_json(changes)
    else:
        print_lines(changes or ["No difference."])


def export(version: int | None = None, *, out: Path | None = None, config: Config = None) -> None:
    """Write a published version as a model file, with its repairs and its sample of the history.

    Parameters
    ----------
    version
        By default, the live one.
    out
        The file. By default `version-N.regraft`.
    """
    found = find_version(Cluster(load_settings(config)), version)
    check_destination(out := out or Path(f"version-{found.version}.regraft"))
    storage.save(noting_cold_profiles(found.model), out)
    print(f"Wrote version {found.version} to {out}.")


def publish(
    model: Path,
    *,
    reason: Reason = "",
    author: Author = None,
    force: Force = False,
    config: Config = None,
) -> None:
    """Make a model file the live model. Scorers take it up with no restart.

    Live rules stay on it, unless it lacks their features.
    It is refused if `regraft doctor --model` would fail it on the input topic's latest messages.
    """
    loaded, cluster = storage.load(model), Cluster(load_settings(config))
    if not force:
        _check(cluster, loaded)
    ensure_topics(cluster)
    first = not updater_has_run(cluster)
    try:
        live = submit(cluster, "publish", _who(author), reason, None, loaded, 3 if first else 30)
        print(f"Version {live} is live.")
        change = find_version(cluster, live, models=False).change
        if change.leaves:  # What became of each rule that was live before.
            print_lines([Mask(cluster.settings, loaded).text(change.summary)])
    except NoAnswer:
        if not first:
            raise
        print("The model is queued. It goes live when `regraft run` starts.")


def approve(
    version: int, *, reason: Reason = "", author: Author = None, config: Config = None
) -> None:
    """Publish a repair that waits for approval, or one that was rejected and still applies."""
    live = submit(Cluster(load_settings(config)), "approve", _who(author), reason, version)
    print(f"Version {version} is approved, and live as version {live}.")


def reject(
    version: int, *, reason: Reason = "", author: Author = None, config: Config = None
) -> None:
    """Drop a repair that waits for approval."""
    live = submit(Cluster(load_settings(config)), "reject", _who(author), reason, version)
    print(f"Version {version} is rejected. Version {live} stays live.")


def rollback(
    version: int | None = None,
    *,
    reason: Reason = "",
    author: Author = None,
    force: Force = False,
    config: Config = None,
) -> None:
    """Publish an earlier version's model again, under a new number.

    If its features are not the live model's, it is first checked as `publish` checks a file.

    Parameters
    ----------
    version
        By default, the one that was live before the latest change and its refinements.
    """
    cluster = Cluster(load_settings(config))
    version = previous_version(cluster) if version is None else version
    if not force and not reads_as_live_model(
        cluster, model := find_version(cluster, version).model
    ):
        _check(cluster, model)
    live = submit(cluster, "rollback", _who(author), reason, version)
    print(f"Version {version} is live again, as version {live}.")


def _check(cluster: Cluster, model: Model) -> None:
    for warning in check_model(cluster, model):
        print(printable(warning), file=sys.stderr)


def _who(author: str | None) -> str:
    try:
        return author or getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return "command line"


def _lines(row: dict[str, Any]) -> Iterator[str]:
    yield "{version:<6} {status:8} {created_at}  {author}: {summary}".format_map(row)
    # The reason of an ordinary repair is in --json: here it would bury those that raise a question.
    if row["status"] in ("waiting", "closed") or row["kind"] == "rollback":
        yield f"{'':15} {row['evidence']}"


def _row(version: ModelVersion, live: ModelVersion | None, mask: Mask) -> dict[str, Any]:
    replaced = version.status == "live" and live is not None and version.version < live.version
    return {
        "version": version.version,
        "parent": version.parent,
        "status": "replaced" if replaced else version.status,
        "author": version.author,
        "created_at": utc(version.created_at_ms),
        **asdict(version.change),
        "summary": mask.text(version.change.summary),
        "evidence": mask.text(version.change.evidence),
    }
