"""Brings models and sampling plans to the scorer from a thread of their own, ready to use."""

import queue
import threading
from collections.abc import Iterator
from contextlib import closing
from typing import Self

import numpy as np

from regraft.durations import wall_ms
from regraft.errors import RegraftError
from regraft.messages import ModelVersion, SamplingPlan
from regraft.model.batch import Batch
from regraft.model.columns import Texts
from regraft.model.features import decode
from regraft.scorer.core import Scorer
from regraft.streaming.catalog import check_unchanged, existing
from regraft.streaming.cluster import Cluster, Place
from regraft.streaming.incidents import report_refusal, report_skip
from regraft.streaming.model_store import ModelStore
from regraft.streaming.profile_state import check_key
from regraft.streaming.reader import Reader
from regraft.streaming.sessions import TRANSIENT, keep_running
from regraft.streaming.versions import Versions, live_first, tails

REHEARSAL_ROWS = 8


class ModelFeed:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._ready: queue.SimpleQueue[ModelVersion | SamplingPlan | Exception] = (
            queue.SimpleQueue()
        )
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="models", daemon=True)
        self._understudy = Scorer(cluster.settings)
        self._live = 0

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def arrived(self) -> Iterator[ModelVersion | SamplingPlan]:
        """Never waits. Raises what stopped the thread, so no scorer goes on deaf to new models."""
        while not self._ready.empty():
            if isinstance(item := self._ready.get(), Exception):
                raise item
            yield item

    def _run(self) -> None:
        try:
            keep_running(self._follow, self._cluster, self._stop, health=None)
        except Exception as error:
            self._ready.put(error)

    def _follow(self) -> None:
        self._live = 0  # If the topic was made again, its numbers may have started afresh.
        topics = existing(self._cluster, [self._cluster.topic(ModelVersion)])
        with closing(ModelStore(self._cluster)) as store:
            offsets = self._catch_up(store)
            kinds = [ModelVersion, SamplingPlan]
            last: dict[type, int] = {SamplingPlan: 4}
            with Reader(self._cluster, kinds, last=last, offsets=offsets, models=False) as reader:
                while not self._stop.is_set():
                    check_unchanged(self._cluster, topics)
                    messages = [record.message for record in reader.poll(0.1)]
                    self._offer(
                        {m.version: m for m in messages if isinstance(m, ModelVersion)}, store
                    )
                    for plan in messages:
                        if isinstance(plan, SamplingPlan):
                            self._offer_plan(plan)

    def _catch_up(self, store: ModelStore) -> dict[Place, int]:
        """Reads back only as far as the last good live version."""
        tried: set[int] = set()
        for versions, offsets in tails(self._cluster):  # noqa: B007
            self._offer({n: each for n, each in versions.items() if n not in tried}, store)
            if self._live:
                break
            tried |= versions.keys()
        return offsets

    def _offer(self, versions: Versions, store: ModelStore) -> None:
        """Opens only the newest live version that is good."""
        for version in live_first(versions):
            if version.version <= self._live:
                break
            if self._offer_opened(version, store):
                self._live = version.version

    def _offer_opened(self, version: ModelVersion, store: ModelStore) -> bool:
        try:
            version = store.opened(version)
            if version.model.entities:
                check_key(self._cluster.settings, version.model)
            understudy = Scorer(self._cluster.settings)
            _rehearse(understudy, version)
        except TRANSIENT:
            raise
        except Exception as error:
            known = isinstance(error, RegraftError)
            reason = str(error) if known else f"it cannot decide ({type(error).__name__})"
            report_refusal(self._cluster.incidents, "scorer", version.version, reason)
            return False
        self._understudy = understudy
        self._ready.put(version)
        return True

    def _offer_plan(self, plan: SamplingPlan) -> None:
        try:
            _rehearse(self._understudy, plan)
        except Exception as error:
            what = f"a sampling plan that raised {type(error).__name__}"
            report_skip(self._cluster.incidents, "sampling-plans", what)
        else:
            self._ready.put(plan)


def _rehearse(understudy: Scorer, message: ModelVersion | SamplingPlan) -> None:
    """Shows that scoring works with the message, and compiles and caches what that needs."""
    understudy.accept(message)
    if understudy.live is not None:
        model, now_ms = understudy.live.model, wall_ms()
        features, names = model.inputs, Texts.of([str(row) for row in range(REHEARSAL_ROWS)])
        batch = Batch(
            names,
            np.full(REHEARSAL_ROWS, now_ms),
            np.zeros(REHEARSAL_ROWS, np.int32),
            decode(features, np.full((len(features), REHEARSAL_ROWS), np.nan).T),
            entities={entity.name: names for entity in model.entities},
        )
        understudy.score(batch, now_ms)
