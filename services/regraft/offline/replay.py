"""Sends a table to the input topic at a chosen pace, and answers label requests from its labels."""

import hmac
import math
import secrets
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from regraft.arrays import Floats, Ints
from regraft.durations import wall_ms
from regraft.errors import RegraftError
from regraft.input_fields import InputFields
from regraft.messages import Label, LabelRequest
from regraft.messages.labels import Verdict
from regraft.model.columns import Categories
from regraft.model.features import Kind
from regraft.model.model import Model
from regraft.model.money import Money
from regraft.offline.currencies import as_messages_give
from regraft.offline.ids import repeats, repeats_note
from regraft.offline.tables import (
    Roles,
    Source,
    find_column,
    to_columns,
    to_frame,
    to_labels,
)
from regraft.offline.tables.names import listed, matching
from regraft.offline.tables.numbers import whole_if_exact
from regraft.offline.time_units import check_unit
from regraft.privacy import CARD_NUMBERS, holds_card_numbers, refuse_private
from regraft.profiles import CARD
from regraft.settings import InputSettings
from regraft.streaming.cluster import Cluster
from regraft.streaming.formats.frames import FrameEncoder
from regraft.streaming.formats.registry import Registry
from regraft.streaming.offsets import scorers_lag
from regraft.streaming.reader import Reader
from regraft.streaming.sender import Sender
from regraft.streaming.topics import create_input_topic, ensure_topics
from regraft.streaming.versions import live_version

SEND_ROWS = 10_000
TICK_S = 0.05
MODEL_WAIT_S = 30
SCORERS_SILENT_S = 60


class Feeder:
    """Sends frames that have the same columns to the input topic, in the configured format."""

    def __init__(self, cluster: Cluster, columns: Mapping[str, pl.DataType]) -> None:
        settings = cluster.settings
        self._topic, self._sender = settings.input.topic, Sender(cluster)
        self._encoder = FrameEncoder(columns, settings.input, Registry.of(settings.registry))
        if announcement := self._encoder.announcement:
            self._sender.send_raw(cluster.topic("schemas"), [(*announcement, None)], partition=0)

    def send(self, frame: pl.DataFrame, keys: pl.Series) -> dict[str, str]:
        """Waits for Kafka. Returns each key by its partition and offset, as in `0-1234`: what
        scorers call a transaction that has no id."""
        pairs = zip(keys.cast(pl.String).cast(pl.Binary), self._encoder.encode(frame), strict=True)
        written = self._sender.send_raw(self._topic, ((key, value, None) for key, value in pairs))
        return {f"{m.partition()}-{m.offset()}": (m.key() or b"").decode() for m in written}


class Answerer:
    """Plays the operators: answers each label request from now on, after a delay.

    `label_of` gives 1, 0 or NaN for a transaction's id, or None to leave the request alone.
    """

    def __init__(
        self, cluster: Cluster, label_of: Callable[[str], float | None], delay_s: float = 0
    ) -> None:
        self._label_of, self._delay_s = label_of, delay_s
        self._sender = Sender(cluster)
        self._reader = Reader(cluster, [LabelRequest], last=0)
        self.waiting: deque[tuple[float, LabelRequest, Verdict]] = deque()
        self.answered = 0

    def poll(self, timeout_s: float = 0) -> int:
        """Returns how many requests came."""
        records = self._reader.poll(timeout_s)
        for record in records:
            if (label := self._label_of(record.message.transaction_id)) is not None:
                verdict: Verdict = (
                    "unknown" if math.isnan(label) else "fraud" if label else "genuine"
                )
                self.waiting.append((time.monotonic() + self._delay_s, record.message, verdict))
        labels, now_ms = [], wall_ms()
        while self.waiting and self.waiting[0][0] <= time.monotonic():
            _, asked, verdict = self.waiting.popleft()
            labels.append(Label(asked.transaction_id, verdict, "replay", now_ms, asked.transaction))
        self._sender.send(*labels)
        self.answered += len(labels)
        return len(records)

    def close(self) -> None:
        self._reader.close()


@dataclass(frozen=True)
class Speed:
    """So many times faster than the events happened, or so many rows a second."""

    times: float = math.inf
    rows_per_s: float = math.inf

    @classmethod
    def parse(cls, text: str) -> Self:
        word = text.strip().lower()
        try:
            number = math.inf if word == "max" else float(word.removesuffix("/s").removesuffix("x"))
        except ValueError:
            number = 0
        if not number > 0:
            raise RegraftError(f"{text!r} is not a speed such as 3600x, 500/s or max")
        return cls(rows_per_s=number) if word.endswith("/s") else cls(times=number)

    def schedule(self, rows: int, times_ms: Ints | None) -> Floats:
        """The seconds after the start at which each row is due."""
        if math.isinf(self.times):
            return np.arange(rows) / self.rows_per_s
        if times_ms is None:
            raise RegraftError(
                "this --speed needs a time column: name it with --time, or use 500/s"
            )
        return np.asarray((times_ms - times_ms[0]) / 1000 / self.times)


@dataclass(frozen=True)
class Replayed:
    transactions: int
    labels: int
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Table:
    """In time order, without the labels among its columns."""

    frame: pl.DataFrame
    keys: pl.Series
    has_ids: bool
    times_ms: Ints | None
    labels: Floats | None
    notes: tuple[str, ...]


def replay(
    cluster: Cluster,
    source: Source,
    roles: Roles = Roles(),  # noqa: B008
    speed: Speed = Speed(),
    label_delay_ms: int = 0,
    progress: Callable[[Replayed, int], None] = lambda *_: None,
    money: Money | None = None,
) -> Replayed:
    """With `roles.label` it answers label requests, and goes on until the scorers have caught up.

    The delay is in event time when the speed is a multiple of that, and else in wall time.
    """
    create_input_topic(cluster)
    ensure_topics(cluster)
    model = _live_model(cluster, needed=roles.label is not None)
    secret = cluster.settings.secret
    key = secret.get_secret_value().encode() if secret else None
    table = _prepare(source, roles, cluster.settings.input, model, key, money)
    rows, labels = table.frame.height, {}
    due_s = speed.schedule(rows, table.times_ms)
    feeder, answerer = Feeder(cluster, table.frame.schema), None
    with ExitStack() as stack:
        if table.labels is not None:
            labels = dict(zip(table.keys, table.labels.tolist(), strict=True))
            delay_s = label_delay_ms / 1000 / (1 if math.isinf(speed.times) else speed.times)
            answerer = stack.enter_context(closing(Answerer(cluster, labels.get, delay_s)))
        sent, began = 0, time.monotonic()
        while sent < rows:
            due = int(np.searchsorted(due_s, time.monotonic() - began, "right"))
            if (until := min(due, sent + SEND_ROWS)) > sent:
                keys = feeder.send(table.frame[sent:until], table.keys[sent:until])
                if answerer and not table.has_ids:
                    labels |= {name: labels.pop(key) for name, key in keys.items()}
            sent, pause_s = until, TICK_S * (until == due)
            if answerer:
                answerer.poll(pause_s)
            else:
                time.sleep(pause_s)
            progress(Replayed(sent, answerer.answered if answerer else 0), rows)
        if answerer:
            _answer_the_rest(cluster, answerer)
    return Replayed(rows, answerer.answered if answerer else 0, table.notes)


def _answer_the_rest(cluster: Cluster, answerer: Answerer) -> None:
    lag, moved_at = -1, time.monotonic()
    while True:
        before, lag = lag, scorers_lag(cluster)
        if not answerer.poll(1.0) and not answerer.waiting and lag <= 0:
            return
        if lag != before:
            moved_at = time.monotonic()
        elif lag > 0 and time.monotonic() - moved_at > SCORERS_SILENT_S:
            raise RegraftError(
                f"everything is sent, but no scorer has read the last {lag:,} transactions, so "
                "their label requests were not answered. Is `regraft run` running, with a model?"
            )


def _live_model(cluster: Cluster, needed: bool) -> Model | None:
    """Label requests name transactions as the model does, so answering them needs it."""
    deadline = time.monotonic() + MODEL_WAIT_S
    while (live := live_version(cluster)) is None and needed:
        if time.monotonic() > deadline:
            raise RegraftError(
                "no model is live, so no label request would come. Give one with "
                "`regraft model publish MODEL`, and start `regraft run`."
            )
        time.sleep(0.5)
    return live.model if live else None


def _prepare(
    source: Source,
    roles: Roles,
    settings: InputSettings,
    model: Model | None,
    key: bytes | None = None,
    money: Money | None = None,
) -> _Table:
    """Reads the model's fields as `regraft score` would, and names them as scorers expect."""
    kinds = dict(model.input_kinds if model else {})
    if model and model.amount and model.money.original:
        del kinds[model.amount]  # Scorers work it out.
    id_field = settings.id or (model.id_field if model else None)
    time_field = settings.time or (model.time_field if model else None)
    frame = to_frame(source, text=[name for name, kind in kinds.items() if kind == "category"])
    if frame.is_empty():
        raise RegraftError("The table has a header but no rows.")
    roles = roles.resolved(frame.columns)
    usual = Roles(time=time_field, id=id_field).among(frame.columns)
    roles = replace(roles, time=roles.time or usual.time, id=roles.id or usual.id)

    used = {find_column(frame.columns, name) for name in kinds} | roles.named
    cards = [values.name for values in frame if holds_card_numbers(values)]
    refuse_private({name: CARD_NUMBERS for name in cards if name in used})
    key = key or secrets.token_bytes()
    frame = frame.with_columns(_tokens(frame[name], key) for name in cards)
    notes = [f"Tokens were sent in place of the card numbers in {listed(cards)}."] if cards else []

    fields = {}
    if model:
        live = InputFields(settings, model).money
        frame = as_messages_give(frame, model, money or Money(), live)
        fields = _features(frame, kinds, model.money.original or model.amount, settings)
        if live.field and (named := matching(frame.columns, live.field)):
            fields.setdefault(live.field, frame[named[0]])
        moved = _entities(frame, model, settings)
        fields |= {field: frame[column] for column, field in moved.items()}
        used |= moved.keys()
    keys, order = pl.Series(np.arange(frame.height)), np.arange(frame.height)
    check_unit(roles.time, roles.time_unit, times_ms := roles.times_ms(frame))
    if roles.time and times_ms is not None:
        fields[time_field or roles.time] = pl.Series(times_ms).cast(pl.Datetime("ms", "UTC"))
        order = np.argsort(times_ms, kind="stable")
        times_ms = times_ms[order]
    if roles.id:
        fields[id_field or roles.id] = ids = whole_if_exact(frame[roles.id]).cast(pl.String)
        keys = ids if id_field else keys
        notes += repeats_note(repeats(ids))
    labels = to_labels(frame[roles.label], roles.positive)[order] if roles.label else None

    frame = frame.drop(used)
    frame = frame.with_columns(
        values.alias(settings.fields.get(name, name)) for name, values in fields.items()
    )
    has_ids = bool(roles.id and id_field)
    return _Table(
        frame[order], keys.cast(pl.String)[order], has_ids, times_ms, labels, tuple(notes)
    )


def _entities(frame: pl.DataFrame, model: Model, settings: InputSettings) -> dict[str, str]:
    """For each column that names one of the model's entities, the field that scorers read."""
    known = InputFields(settings, model)
    fields = known.entities | ({CARD: known.card} if known.card else {})
    return {
        columns[0]: fields[entity.name]
        for entity in model.entities
        if (columns := matching(frame.columns, entity.column))
    }


def _tokens(cards: pl.Series, key: bytes) -> pl.Series:
    """A keyed hash of each value, so that scorers can still tell one card from another.

    It is 18 digits starting with 7, which fits a field of either type and is no issuer's.
    """
    if cards.dtype.is_nested():
        return cards.clear(len(cards))
    tokens = {
        card: 7 * 10**17 + int.from_bytes(hmac.digest(key, str(card).encode(), "sha256")) % 10**17
        for card in cards.drop_nulls().unique()
    }
    numbers = pl.Series(cards.name, list(map(tokens.get, cards)), pl.Int64)
    return numbers if cards.dtype.is_numeric() else numbers.cast(pl.String)


def _features(
    frame: pl.DataFrame, kinds: Mapping[str, Kind], amount: str | None, settings: InputSettings
) -> dict[str, pl.Series]:
    features = {}
    for name, column in to_columns(frame, kinds).items():
        if isinstance(column, Categories):
            features[name] = pl.Series([*column.names, None], dtype=pl.String)[column.codes]
        else:
            scale = 10**settings.amount_decimals if name == amount else 1
            features[name] = pl.Series(column * scale, nan_to_null=True)
    return features
