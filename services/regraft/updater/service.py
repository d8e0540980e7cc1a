"""The updater on Kafka."""

from collections.abc import Sequence
from contextlib import closing

from regraft.messages import (
    Command,
    CommandResult,
    DriftReport,
    MaturedRows,
    Message,
    ModelVersion,
    SettledLabels,
    Traffic,
)
from regraft.streaming.cluster import Cluster
from regraft.streaming.model_store import ModelStore
from regraft.streaming.offsets import committed_offsets, kept_offsets
from regraft.streaming.outbox import Offsets
from regraft.streaming.reader import Reader, read
from regraft.streaming.stateful import StatefulPart
from regraft.streaming.versions import VERSIONS_SEARCHED, live_version, read_versions
from regraft.updater.core import Updater


def _first_inputs(cluster: Cluster) -> tuple[Sequence[Message], Offsets]:
    """If the state was lost, the updater takes up the live version and the last number used. It
    closes what was waiting or on trial, and repeats no old command or repair."""
    known, live = read_versions(cluster, VERSIONS_SEARCHED, models=False), live_version(cluster)
    unsettled = [
        each for each in known if each.status in ("waiting", "shadow") or each is known[-1]
    ]
    with closing(ModelStore(cluster)) as store:
        versions = [*filter(None, [live]), *map(store.opened, unsettled)]
    # Old findings would repeat old repairs.
    with Reader(cluster, [Command, SettledLabels], last=0) as reader:
        offsets = reader.positions
    commands = cluster.topic(Command), 0
    done = {} if cluster.embedded else committed_offsets(cluster, cluster.name("updater"))
    if commands in done:
        kept = kept_offsets(cluster, [commands])[commands]
        offsets[commands] = min(max(done[commands], kept.start), kept.stop)
    elif not versions:
        del offsets[commands]
    used: list[Message] = [*read(cluster, DriftReport, last=4), *read(cluster, Traffic, last=64)]
    return [*versions, *used], offsets


serve = StatefulPart(
    "updater",
    Updater,
    reads=(Command, SettledLabels, MaturedRows),
    writes=(ModelVersion, CommandResult),
    first_inputs=_first_inputs,
).serve
