"""A batch of the user's messages as columns for a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from regraft.arrays import Codes, Ints
from regraft.model.batch import Batch
from regraft.model.columns import Column, Texts
from regraft.model.model import Model
from regraft.settings import InputSettings
from regraft.streaming.formats.avro_input import AvroReader, is_listed
from regraft.streaming.formats.cells import MAX_TEXT_BYTES, Cells, shortened
from regraft.streaming.formats.framing import Record
from regraft.streaming.formats.json_input import JsonReader
from regraft.streaming.formats.program import TOP
from regraft.streaming.formats.reading import Reading, Wanted
from regraft.streaming.formats.spans import digits, overlay
from regraft.streaming.formats.writers import WriterSchemas

MAX_MESSAGE_BYTES = 8 * 2**20


@dataclass(frozen=True, eq=False)
class Decoded:
    """Each message is kept, refused, a tombstone or another event."""

    batch: Batch
    kept: Ints
    """The places of the batch's transactions among the messages."""
    partitions: Codes
    offsets: Ints
    """Like `partitions`, for all the messages."""
    refused: list[tuple[int, str]]
    """Places, with reasons that quote nothing from the message."""
    tombstones: int
    other_events: int
    absent: frozenset[str]
    """The features that a schema of the kept messages lacks. They are scored as missing."""


class TransactionDecoder:
    def __init__(self, settings: InputSettings, schemas: WriterSchemas) -> None:
        self._settings = settings
        self._reader = JsonReader() if settings.format == "json" else AvroReader(settings, schemas)
        self._wanted = Wanted({}, 0, {})

    def decode(self, records: Sequence[Record], model: Model) -> Decoded:
        """Waits at most a second for a new schema, and then raises SchemaUnavailable."""
        values, tombstones, oversized = _values(records)
        partitions = np.array([record.partition() for record in records], np.int32)
        offsets = np.array([record.offset() for record in records], np.int64)
        wanted = self._wanted_by(model)
        reading = self._reader.read(records, values, wanted)
        self._skip_unlisted_events(reading, wanted)
        ids = self._ids(reading.cells, model, partitions, offsets)

        misfits = reading.misfits | self._misfits(reading.cells, model, ids)
        refused = {row: why for row, why in misfits.items() if not reading.skipped[row]}
        refused |= reading.refused | oversized
        for row in tombstones:
            refused.pop(row, None)
        dropped = reading.skipped.copy()
        dropped[[*refused, *tombstones]] = True
        kept = np.flatnonzero(~dropped)
        rows = kept if dropped.any() else slice(None)

        cells, slots, card = reading.cells, wanted.slots, self._settings.card
        batch = Batch(
            ids[rows],
            self._times_ms(cells, model, records)[rows],
            partitions[rows],
            {name: column[rows] for name, column in self._columns(cells, model).items()},
            {name: shortened(cells.texts(slots[name]))[rows] for name in self._settings.show},
            cells.texts(slots[card])[rows] if card else None,
        )
        others = len(records) - len(kept) - len(refused) - len(tombstones)
        return Decoded(
            batch,
            kept,
            partitions,
            offsets,
            sorted(refused.items()),
            len(tombstones),
            others,
            frozenset(reading.absent),
        )

    def _wanted_by(self, model: Model) -> Wanted:
        """The same object for as long as the fields are the same, so that programs are kept."""
        settings = self._settings
        others = [settings.id or model.id_field, settings.time or model.time_field, settings.card]
        others += [*settings.show, settings.event_field]
        names = list(dict.fromkeys([*model.kinds, *filter(None, others), TOP]))
        if (names, len(model.kinds)) != (list(self._wanted.slots), self._wanted.features):
            slots = {name: slot for slot, name in enumerate(names)}
            self._wanted = Wanted(slots, len(model.kinds), settings.fields)
        return self._wanted

    def _skip_unlisted_events(self, reading: Reading, wanted: Wanted) -> None:
        if events := self._settings.events:
            types = reading.cells.categories(wanted.slots[self._settings.event_field or TOP])
            listed = np.array([*(is_listed(name, events) for name in types.names), False])
            reading.skipped |= ~listed[types.codes]

    def _misfits(self, cells: Cells, model: Model, ids: Texts) -> dict[int, str]:
        names = list(model.kinds)
        numeric = [slot for slot, kind in enumerate(model.kinds.values()) if kind == "number"]
        reasons = {
            row: f"its field {names[slot]!r} is not a number"
            for row, slot in cells.complete_numbers(numeric).items()
        }
        long_ids = np.flatnonzero(ids.ends - ids.starts > MAX_TEXT_BYTES).tolist()
        return reasons | dict.fromkeys(long_ids, f"its id has over {MAX_TEXT_BYTES:,} bytes")

    def _columns(self, cells: Cells, model: Model) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for slot, (name, kind) in enumerate(model.kinds.items()):
            if kind == "category":
                columns[name] = cells.categories(slot)
            elif name == model.amount and self._settings.amount_decimals:
                columns[name] = cells.numbers[slot] / 10**self._settings.amount_decimals
            else:
                columns[name] = cells.numbers[slot]
        return columns

    def _ids(self, cells: Cells, model: Model, partitions: Codes, offsets: Ints) -> Texts:
        """Partition and offset stand in for a missing id."""
        if not (name := self._settings.id or model.id_field):
            return digits(partitions, offsets)
        ids = cells.texts(self._wanted.slots[name])
        if len(rows := np.flatnonzero(ids.starts == ids.ends)):
            return overlay(ids, rows, digits(partitions[rows], offsets[rows]))
        return ids

    def _times_ms(self, cells: Cells, model: Model, records: Sequence[Record]) -> Ints:
        """Kafka's timestamp stands in for a time that is missing or cannot be read."""
        if not (name := self._settings.time or model.time_field):
            return np.array([record.timestamp()[1] for record in records], np.int64)
        times, known = cells.times_ms(self._wanted.slots[name])
        rows = np.flatnonzero(~known)
        times[rows] = [records[row].timestamp()[1] for row in rows.tolist()]
        return times


def _values(records: Sequence[Record]) -> tuple[list[bytes], list[int], dict[int, str]]:
    """With the rows of tombstones and of messages over the limit, whose values are left empty."""
    values = [record.value() for record in records]
    tombstones = [] if all(values) else [row for row, each in enumerate(values) if each is None]
    for row in tombstones:
        values[row] = b""
    present = cast(list[bytes], values)
    oversized = {}
    if max(map(len, present), default=0) > MAX_MESSAGE_BYTES:
        for row, value in enumerate(present):
            if len(value) > MAX_MESSAGE_BYTES:
                oversized[row] = f"it is larger than the limit of {MAX_MESSAGE_BYTES:,} bytes"
                present[row] = b""
    return present, tombstones, oversized
