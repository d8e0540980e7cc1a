"""Gives the updater a command, and waits for its answer."""

import time
import uuid
from contextlib import closing

from regraft.errors import RegraftError
from regraft.messages import Command, CommandResult
from regraft.messages.models import Action
from regraft.model.model import Model
from regraft.streaming.cluster import Cluster
from regraft.streaming.profile_state import hand_over_profiles
from regraft.streaming.raw import log_consumer, watermarks
from regraft.streaming.reader import Reader
from regraft.streaming.sender import Sender
from regraft.streaming.versions import find_version, live_version, read_versions, way_back


class NoAnswer(RegraftError):  # noqa: N818
    """The command is on Kafka, and the updater will carry it out when it next runs."""


def submit(
    cluster: Cluster,
    action: Action,
    author: str,
    reason: str = "",
    version: int | None = None,
    model: Model | None = None,
    timeout_s: float = 30,
) -> int:
    """Returns the version that is now live. Raises RegraftError if the updater refuses."""
    if action == "rollback":
        if (earlier := find_version(cluster, version)).status != "live":
            raise RegraftError(
                f"version {version} was never live, so there is no going back to it: "
                "`regraft model list` shows those that were as `replaced`"
            )
        model = earlier.model
    elif isinstance(model, Model) and model.entities:
        model = hand_over_profiles(cluster, model)
    command = Command(uuid.uuid4().hex, action, author, reason, version, model)
    with Reader(cluster, [CommandResult], last=0) as results:
        Sender(cluster).send(command)
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            for record in results.poll(0.05):
                result: CommandResult = record.message
                if result.command_id != command.id:
                    continue
                if result.version is None:
                    raise RegraftError(f"the updater refused: {result.refusal}")
                return result.version
    raise NoAnswer(
        f"no updater answered in {timeout_s:g} s. The command stays queued, and is carried out "
        "when an updater runs (`regraft run updater`)."
    )


def updater_has_run(cluster: Cluster) -> bool:
    with closing(log_consumer(cluster)) as consumer:
        return watermarks(consumer, cluster.topic("updater-state"))[1] > 0


def previous_version(cluster: Cluster) -> int:
    """The one that was live before the latest change and its refinements."""
    live = live_version(cluster, models=False)
    if live is None or live.parent is None:
        raise RegraftError("there is no earlier version to roll back to")
    known = {version.version: version for version in read_versions(cluster, models=False)}
    if (previous := way_back(live, known)) is None:
        raise RegraftError("name the version to roll back to: `regraft model list` shows them")
    return previous
