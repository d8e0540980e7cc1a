"""A batch of the user's messages as columns for a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from regraft.arrays import Codes, Floats, Ints
from regraft.input_fields import InputFields
from regraft.model.batch import Batch
from regraft.model.columns import Categories, Column, Texts
from regraft.model.history import Examples
from regraft.model.model import Model
from regraft.profiles import CARD
from regraft.settings import InputSettings
from regraft.streaming.formats.avro_input import AvroReader
from regraft.streaming.formats.cells import MAX_TEXT_BYTES, Cells, shortened
from regraft.streaming.formats.completeness import (
    sparse_rows,
    unfit_record,
    usually_named,
    values_needed,
)
from regraft.streaming.formats.events import NO_TYPE, may_be_shown, outcome_of_event
from regraft.streaming.formats.framing import Record
from regraft.streaming.formats.json_input import JsonReader
from regraft.streaming.formats.machine import MISSING
from regraft.streaming.formats.program import TOP
from regraft.streaming.formats.reading import Reading, Wanted
from regraft.streaming.formats.shown import ShownTexts, without_card_numbers
from regraft.streaming.formats.spans import digits, overlay
from regraft.streaming.formats.writers import WriterSchemas

MAX_MESSAGE_BYTES = 8 * 2**20


@dataclass(frozen=True, eq=False)
class Decoded:
    """Each message is kept, refused, a tombstone or an event that the settings skip."""

    batch: Batch
    kept: Ints
    """The places of the batch's transactions among the messages."""
    partitions: Codes
    offsets: Ints
    """Like `partitions`, for all the messages."""
    refused: list[tuple[int, str]]
    """Places, with reasons that quote nothing from the message but the name of its event type."""
    tombstones: int
    other_events: int
    absent: frozenset[str]
    """The features scored as missing: those that a kept message's schema lacks, and the card.
    With them, each entity that no message names, though nearly all in the history did."""


class TransactionDecoder:
    def __init__(self, settings: InputSettings, schemas: WriterSchemas) -> None:
        self._settings = settings
        self._reader = (
            JsonReader(settings) if settings.format == "json" else AvroReader(settings, schemas)
        )
        self._wanted = Wanted({}, 0, InputFields(settings))
        self._wanted_for: object = None
        self._needed: tuple[Examples | None, int] = None, 0
        self._usually_named: list[str] = []

    def decode(self, records: Sequence[Record], model: Model) -> Decoded:
        """Waits at most a second for a new schema, and then raises SchemaUnavailable."""
        values, tombstones, oversized = _values(records)
        partitions = np.array([record.partition() for record in records], np.int32)
        offsets = np.array([record.offset() for record in records], np.int64)
        wanted = self._wanted_by(model)
        reading = self._reader.read(records, values, wanted)
        cards = _take_cards(reading.cells, wanted)
        entities = {
            name: reading.cells.texts(wanted.slots[field])
            for name, field in wanted.fields.entities.items()
        }
        ids = self._ids(reading.cells, partitions, offsets)
        bad_values = self._misfits(reading.cells, model, ids)
        columns = self._columns(reading.cells, model)
        sparse = sparse_rows(columns, self._values_needed(model))
        no_rate = self._convert_amounts(columns, reading.cells, model)
        self._sort_events(reading, wanted)

        # Of several reasons, the last here is the one to mend first.
        misfits = no_rate | sparse
        misfits |= self._unfit(reading, wanted) | bad_values | reading.misfits
        refused = {row: why for row, why in misfits.items() if not reading.skipped[row]}
        refused |= reading.refused | oversized
        for row in tombstones:
            refused.pop(row, None)
        dropped = reading.skipped.copy()
        dropped[[*refused, *tombstones]] = True
        kept = np.flatnonzero(~dropped)
        rows = kept if dropped.any() else slice(None)

        cells, slots = reading.cells, wanted.slots
        batch = Batch(
            ids[rows],
            self._times_ms(cells, records)[rows],
            partitions[rows],
            {name: column[rows] for name, column in columns.items()},
            {name: _shown(cells, slots[name])[rows] for name in wanted.fields.shown},
            None if cards is None else cards[rows],
            {name: texts[rows] for name, texts in entities.items()},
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
            frozenset(model.input_kinds.keys() & wanted.card_slots).union(
                self._unnamed_entities(batch, model),
                *(gap.features for gap in reading.gaps if not dropped[gap.rows].all()),
            ),
        )

    def event_types(self, records: Sequence[Record], model: Model) -> list[str | None]:
        """Of each message. None where it cannot be read, or its type may be private."""
        wanted = self._wanted_by(model)
        reading = self._reader.read(records, _values(records)[0], wanted)
        types = reading.cells.categories(wanted.slots[self._settings.event_field or TOP]).tolist()
        return [
            event if row not in reading.refused and may_be_shown(event, reading.records) else None
            for row, event in enumerate(each or NO_TYPE for each in types)
        ]

    def _wanted_by(self, model: Model) -> Wanted:
        """The same object for as long as the fields are the same, so that programs are kept."""
        needs = list(model.input_kinds), model.id_field, model.time_field, model.amount, model.money
        if (needs, model.entities) != self._wanted_for:
            fields = InputFields(self._settings, model)
            others = [fields.id, fields.time, fields.card, *fields.shown]
            others += [self._settings.event_field, fields.money.field, *fields.entities.values()]
            names = dict.fromkeys([*model.input_kinds, *filter(None, others), TOP])
            slots = {name: slot for slot, name in enumerate(names)}
            self._wanted = Wanted(slots, len(model.input_kinds), fields)
            self._wanted_for = needs, model.entities
        return self._wanted

    def _values_needed(self, model: Model) -> int:
        if self._needed[0] is not model.history:
            self._needed = model.history, values_needed(model, self._settings)
            self._usually_named = usually_named(model)
        return self._needed[1]

    def _unnamed_entities(self, batch: Batch, model: Model) -> list[str]:
        named = {CARD: batch.cards, **batch.entities}
        return [
            entity.column
            for entity in model.entities
            if entity.name in self._usually_named
            and (texts := named[entity.name])
            and (texts.starts == texts.ends).all()
        ]

    def _sort_events(self, reading: Reading, wanted: Wanted) -> None:
        settings = self._settings
        slot = wanted.slots[settings.event_field or TOP]
        if settings.events or settings.skip_events:
            rows = np.arange(len(reading.skipped))
            reading.settle_by(
                slot, rows, lambda event: outcome_of_event(event, settings, reading.records)
            )
        elif settings.format != "json":  # Every record is scored, but a union may hold others.
            untyped = np.flatnonzero(reading.cells.kinds[slot] == MISSING)
            reading.settle(untyped, outcome_of_event(NO_TYPE, settings, ()))

    def _unfit(self, reading: Reading, wanted: Wanted) -> dict[int, str]:
        return {
            row: reason
            for gap in reading.gaps
            if (reason := unfit_record(gap, wanted.features, self._settings))
            for row in gap.rows.tolist()
        }

    def _misfits(self, cells: Cells, model: Model, ids: Texts) -> dict[int, str]:
        names = list(model.input_kinds)
        numeric = [slot for slot, kind in enumerate(model.input_kinds.values()) if kind == "number"]
        reasons = {
            row: f"its field {names[slot]!r} is not a number"
            for row, slot in cells.complete_numbers(numeric).items()
        }
        long_ids = np.flatnonzero(ids.ends - ids.starts > MAX_TEXT_BYTES).tolist()
        return reasons | dict.fromkeys(long_ids, f"its id has over {MAX_TEXT_BYTES:,} bytes")

    def _columns(self, cells: Cells, model: Model) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for slot, feature in enumerate(model.inputs):
            name = feature.name
            if feature.kind == "category":
                columns[name] = without_card_numbers(cells.categories(slot), feature)
            elif self._settings.amount_decimals and name in (model.amount, model.money.original):
                columns[name] = cells.numbers[slot] / 10**self._settings.amount_decimals
            else:
                columns[name] = cells.numbers[slot]
        return columns

    def _convert_amounts(
        self, columns: dict[str, Column], cells: Cells, model: Model
    ) -> dict[int, str]:
        """Returns the rows whose amount cannot be put into the model's currency."""
        money = self._wanted.fields.money
        if not (model.amount and money.changes_amounts):
            return {}
        given = columns.get(money.field or "")
        if not isinstance(given, Categories):
            given = cells.categories(self._wanted.slots[money.field]) if money.field else None
        columns[model.amount], reasons = money.convert(cast(Floats, columns[model.amount]), given)
        fix = "see input.rates and input.currency"
        return {row: f"{reason}: {fix}" for row, reason in reasons.items()}

    def _ids(self, cells: Cells, partitions: Codes, offsets: Ints) -> Texts:
        """Partition and offset stand in for a missing id."""
        if not (name := self._wanted.fields.id):
            return digits(partitions, offsets)
        ids = cells.texts(self._wanted.slots[name])
        if len(rows := np.flatnonzero(ids.starts == ids.ends)):
            return overlay(ids, rows, digits(partitions[rows], offsets[rows]))
        return ids

    def _times_ms(self, cells: Cells, records: Sequence[Record]) -> Ints:
        """Kafka's timestamp stands in for a time that is missing or cannot be read."""
        if not (name := self._wanted.fields.time):
            return np.array([record.timestamp()[1] for record in records], np.int64)
        times, known = cells.times_ms(self._wanted.slots[name])
        rows = np.flatnonzero(~known)
        times[rows] = [records[row].timestamp()[1] for row in rows.tolist()]
        return times


def _shown(cells: Cells, slot: int) -> ShownTexts:
    texts = shortened(cells.texts(slot))
    return ShownTexts(texts.data, texts.starts, texts.ends)


def _take_cards(cells: Cells, wanted: Wanted) -> Texts | None:
    """Leaves the card missing in the cells, so that it is never an id, a time or a feature."""
    if not wanted.fields.card:
        return None
    cards, slots = cells.texts(wanted.slots[wanted.fields.card]), [*wanted.card_slots.values()]
    cells.kinds[slots], cells.numbers[slots] = MISSING, np.nan
    return cards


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
