"""Saves a scorer's profiles to `profile-state`, a few shards between two batches.

Snapshots only shorten the log that a restore must read, so scoring never waits for one.
"""

import logging
import threading
from collections import deque
from concurrent.futures import Future

from regraft.durations import MINUTE, SECOND, wall_ms
from regraft.profiles import ROW
from regraft.scorer.replica import Replica, ShardName
from regraft.streaming.cluster import Cluster
from regraft.streaming.profile_state import STATE, Shard, ShardWriter
from regraft.streaming.sessions import TRANSIENT, reason_for

log = logging.getLogger(__name__)

PAYMENTS_A_ROW, FEWEST_PAYMENTS = 2, 1_000_000
"""A round of saving starts once the log has grown by so much. Replaying that takes about as long
as loading the snapshot does, and saving writes about as many bytes as the log has."""
QUIET_BYTES_A_SECOND, SHORTEST_INTERVAL_MS = 100_000, MINUTE
"""With less traffic, rounds are spaced to write about this much."""
BYTES_AT_ONCE = 4 * 2**20
RETRY_AFTER_MS = 10 * SECOND


class ProfileSaver:
    def __init__(self, cluster: Cluster, replica: Replica) -> None:
        self._cluster, self._replica = cluster, replica
        self._writer: ShardWriter | None = None
        self._writing: Future[None] | None = None
        self._round: deque[ShardName] = deque()
        self._in_flight = 0
        saved_at_ms = dict.fromkeys(replica.shards, 0)
        saved_at_ms |= {name: header.saved_at_ms for name, header in replica.saved.items()}
        # The oldest first, so that restarts cannot keep a round from ever reaching some.
        self._order = sorted(saved_at_ms, key=saved_at_ms.__getitem__)
        self._began_ms, self._retry_at_ms = min(saved_at_ms.values()), 0
        self._topic = cluster.last_seen.get(cluster.topic(STATE))
        self.unsaved = 0
        """What a restore would replay, in payments, since the last round began."""

    def step(self) -> None:
        """Call it between batches, on one scorer of the deployment. It never waits for Kafka."""
        now_ms = wall_ms()
        if not self._last_write_ended(now_ms) or now_ms < self._retry_at_ms:
            return
        if self._was_lost() or (not self._round and self._is_due(now_ms)):
            self._round, self._began_ms, self.unsaved = deque(self._order), now_ms, 0
        shards: list[Shard] = []
        size = 0
        while len(shards) < len(self._round) and size < BYTES_AT_ONCE:
            shards.append(self._replica.export(self._round[len(shards)]))
            size += shards[-1][1].nbytes
        if shards:
            self._writing, self._in_flight = Future(), len(shards)
            work = threading.Thread(target=self._write, args=(shards, self._writing), daemon=True)
            work.start()

    def _is_due(self, now_ms: int) -> bool:
        rows = self._replica.rows
        interval_ms = max(SHORTEST_INTERVAL_MS, SECOND * rows * ROW.itemsize / QUIET_BYTES_A_SECOND)
        enough = self.unsaved >= FEWEST_PAYMENTS + PAYMENTS_A_ROW * rows
        return enough or (self.unsaved > 0 and now_ms - self._began_ms >= interval_ms)

    def _was_lost(self) -> bool:
        """True once, when the topic has been deleted and made again."""
        before, now = self._topic, self._cluster.last_seen.get(self._cluster.topic(STATE))
        self._topic = now or before
        return bool(before and now and before.id != now.id)

    def _last_write_ended(self, now_ms: int) -> bool:
        if self._writing is None:
            return True
        if not self._writing.done():
            return False
        writing, self._writing = self._writing, None
        try:
            writing.result()
        except TRANSIENT as error:
            log.warning("cannot save profiles for now: %s", reason_for(error, self._cluster))
            self._writer, self._retry_at_ms = None, now_ms + RETRY_AFTER_MS
        else:
            for _ in range(self._in_flight):
                self._round.popleft()
            if not self._round:
                log.debug("saved %d profiles and outcomes", self._replica.rows)
        return True

    def _write(self, shards: list[Shard], done: Future[None]) -> None:
        try:
            self._writer = self._writer or ShardWriter(self._cluster, "scorer-profiles")
            self._writer.write(shards)
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)
