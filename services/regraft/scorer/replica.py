"""One scorer's copy of the deployment's profiles, and exactly what it has counted. No I/O."""

from collections.abc import Sequence

import numpy as np

from regraft.arrays import Ints, Records
from regraft.durations import wall_ms
from regraft.profiles import Payments, Profiles
from regraft.scorer.counted import CountedOffsets, ends_of
from regraft.scorer.label_feed import LabelsRead
from regraft.streaming.formats.profile_records import SHARDS, ChangesHeader, ShardHeader
from regraft.streaming.gaps import Bookmark
from regraft.streaming.profile_state import Shard

ShardName = tuple[str, int | None]
"""An entity, with the number of a shard of its payments, or None for its outcomes."""


class Replica:
    def __init__(self, entities: Sequence[str], fingerprint: str) -> None:
        self.entities, self.fingerprint = tuple(entities), fingerprint
        self.profiles = Profiles()
        self.log_read: Bookmark | None = None
        """All before this in `profile-changes` is counted. None is the topic's beginning."""
        self.labels_read = LabelsRead()
        self.saved: dict[ShardName, ShardHeader] = {}
        """What it was restored from."""
        self._counted = {entity: CountedOffsets() for entity in entities}

    @property
    def shards(self) -> list[ShardName]:
        return [(entity, shard) for entity in self.entities for shard in (*range(SHARDS), None)]

    @property
    def rows(self) -> int:
        tables = self.profiles.table, self.profiles.outcomes
        return sum(len(table(entity)) for table in tables for entity in self.entities)

    def load(self, header: ShardHeader, rows: Records) -> None:
        if header.entity not in self.entities:
            return
        if header.kind == "outcomes":
            self.profiles.outcomes(header.entity).learn(rows)
            self.saved[header.entity, None] = header
            return
        table = self.profiles.table(header.entity)
        table.reserve(1 << header.table_rows.bit_length())
        table.restore(rows)
        self._counted[header.entity].restore(header.shard, header.counted)
        self.saved[header.entity, header.shard] = header

    def rewind_to_oldest_shard(self, log_id: str) -> None:
        """Once all are loaded. A shard that is missing needs all that the logs still hold."""
        payments = [self.saved.get(name) for name in self.shards if name[1] is not None]
        if all(each and each.log_id == log_id for each in payments):
            self.log_read = Bookmark(min(each.log_offsets[0] for each in payments if each), log_id)
        outcomes = [self.saved.get((entity, None)) for entity in self.entities]
        read = [LabelsRead(h.log_id, h.log_offsets) if h else LabelsRead() for h in outcomes]
        if len({each.topic_id for each in read}) == 1:
            ends = zip(*(each.offsets for each in read), strict=False)
            self.labels_read = LabelsRead(read[0].topic_id, tuple(map(min, ends)))

    def export(self, name: ShardName) -> Shard:
        """Only between batches, when all that is counted is on Kafka."""
        assert self.log_read is not None
        entity, shard = name
        if shard is None:
            rows = self.profiles.outcomes(entity).export()
            log_id, log_offsets = self.labels_read
        else:
            rows = self.profiles.table(entity).export(shard, SHARDS)
            log_id, log_offsets = self.log_read.topic_id or "", (self.log_read.offset,)
        header = ShardHeader(
            fingerprint=self.fingerprint,
            entity=entity,
            kind="outcomes" if shard is None else "payments",
            shard=shard or 0,
            table_rows=len(self.profiles.table(entity)),
            saved_at_ms=wall_ms(),
            log_id=log_id,
            log_offsets=log_offsets,
            counted={} if shard is None else self._counted[entity].of_shard(shard),
        )
        return header, rows

    def add(self, header: ChangesHeader, payments: Records) -> int:
        """Counts those of the payments that are not counted yet, and says how many there were."""
        ends, firsts = ends_of(payments)
        added = 0
        for entity, keys in self._keys(header, payments):
            new = firsts & self._counted[entity].are_new(header.source, payments, keys)
            if count := int(np.count_nonzero(new)):
                facts = keys[new], payments["time_ms"][new], payments["amount"][new]
                self.profiles.table(entity).add(Payments(*facts))
                self._counted[entity].advance(header.source, ends)
            added = max(added, count)
        return added

    def commit(self, header: ChangesHeader, payments: Records) -> None:
        """For the payments that scoring has counted since the last commit, now that they are on
        Kafka. Any that were decided before, as after a reset of the offsets, count only once."""
        if all(
            self._counted[entity].are_new(header.source, payments, keys).all()
            for entity, keys in self._keys(header, payments)
        ):
            self.profiles.commit()
            ends = ends_of(payments)[0]
            for counted in self._counted.values():
                counted.advance(header.source, ends)
        else:
            self.profiles.rollback()
            self.add(header, payments)

    def _keys(self, header: ChangesHeader, payments: Records) -> list[tuple[str, Ints]]:
        return [
            (entity, np.ascontiguousarray(payments["keys"][:, place]))
            for place, entity in enumerate(header.entities)
            if entity in self._counted and header.fingerprint == self.fingerprint
        ]
