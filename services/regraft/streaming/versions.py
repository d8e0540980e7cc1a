"""The published versions of the model, read from the end of `models` backwards."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing

from regraft.errors import RegraftError
from regraft.messages import ModelVersion
from regraft.streaming.cluster import Cluster, Place
from regraft.streaming.model_store import ModelStore
from regraft.streaming.raw import watermarks
from regraft.streaming.reader import Reader, read

Versions = Mapping[int, ModelVersion]

VERSIONS_SEARCHED = 1000
"""For those that wait: refinements of other rules go on being published meanwhile."""


def read_versions(
    cluster: Cluster, last: int | None = 50, *, models: bool = True
) -> list[ModelVersion]:
    """The newest versions in ascending order, each with its latest status.

    With `models=False` each holds only a reference to its model, which is much quicker.
    """
    if last is None:
        found = _by_number(read(cluster, ModelVersion, models=False))
    else:
        found = _tail_until(cluster, lambda versions: len(versions) >= 2 * last)
    newest = [found[number] for number in sorted(found)[-last if last else 0 :]]
    return _opened(cluster, newest) if models else newest


def live_version(cluster: Cluster, *, models: bool = True) -> ModelVersion | None:
    found = _tail_until(cluster, lambda versions: bool(live_first(versions)))
    live = live_first(found)[:1]
    return next(iter(_opened(cluster, live) if models else live), None)


def find_version(cluster: Cluster, number: int | None, *, models: bool = True) -> ModelVersion:
    """With no number, the live one."""
    if number is None:
        if (live := live_version(cluster, models=models)) is None:
            raise RegraftError("no version is live yet; `regraft model publish MODEL` makes one")
        return live
    found = _tail_until(cluster, lambda versions: number in versions)
    if number not in found:
        raise RegraftError(f"there is no version {number}; `regraft model list` shows them")
    return _opened(cluster, [found[number]])[0] if models else found[number]


def live_first(versions: Versions) -> list[ModelVersion]:
    """Those that have been live, the one that is now first."""
    return [versions[n] for n in sorted(versions, reverse=True) if versions[n].status == "live"]


def tails(cluster: Cluster) -> Iterator[tuple[Versions, dict[Place, int]]]:
    """Ever longer ends of the topic, up to all of it, each with the offsets that follow it."""
    last = 64
    while True:
        with Reader(cluster, [ModelVersion], last=last, models=False) as reader:
            first, end = watermarks(reader.consumer, cluster.topic(ModelVersion))
            versions = _by_number(record.message for record in reader.to_end())
            positions = reader.positions
        yield versions, positions
        if last >= end - first:
            return
        last *= 8


def _tail_until(cluster: Cluster, enough: Callable[[Versions], bool]) -> Versions:
    versions: Versions = {}
    for versions, _ in tails(cluster):
        if enough(versions):
            break
    return versions


def _by_number(versions: Iterable[ModelVersion]) -> Versions:
    return {each.version: each for each in versions}


def _opened(cluster: Cluster, versions: list[ModelVersion]) -> list[ModelVersion]:
    with closing(ModelStore(cluster)) as store:
        return [store.opened(each) for each in versions]


def way_back(live: ModelVersion, known: Versions) -> int | None:
    """The version before the latest change and its refinements. None where that would be a guess.

    Undoing a refinement alone would leave the repair that it refines in place.
    """
    first = live
    while first.change.kind == "refine" and first.parent and first.parent in known:
        first = known[first.parent]
        if first.change.leaves != live.change.leaves:
            return None
    return None if first.change.kind in ("refine", "rollback") else first.parent
