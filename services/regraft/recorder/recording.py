"""Moves blocks from Kafka into the log every few seconds, and keeps the log tidy in between."""

import logging
import threading
import time
from contextlib import closing

from regraft import metrics
from regraft.decision_log import Block
from regraft.decision_log.rows import to_rows
from regraft.decision_log.stored import Unreadable
from regraft.decision_log.writer import FILE_CELLS, LogWriter
from regraft.durations import MINUTE, format_age, wall_ms
from regraft.recorder.blocks import BlockReader
from regraft.streaming.cluster import Cluster
from regraft.streaming.health import Health
from regraft.streaming.incidents import WHILE_IT_LASTS

log = logging.getLogger(__name__)

APPEND_EVERY_S = 3.0
"""About how soon a decision can be looked up. Each append is a file until compaction joins it."""
BEHIND_AFTER_MS = 2 * MINUTE


def record(cluster: Cluster, writer: LogWriter, stop: threading.Event, health: Health) -> None:
    """One session. What it has read and not stored when it raises is read again by the next."""
    began_ms = wall_ms()
    with closing(BlockReader(cluster, writer.manifest.progress)) as reader:
        log.info("writing the decision log in %s", writer.location)
        if reader.starts_afresh:
            _report_damage(
                cluster,
                f"The recorder found no decision log in {writer.location}, though it has written "
                "one before. It started a new one from what Kafka still holds.",
            )
        if missing := writer.forget_missing():
            _report_damage(
                cluster,
                f"Files with {missing:,} decisions are gone from the log in {writer.location}.",
            )
        while not stop.is_set():
            blocks = _gather(reader, stop)
            _append(blocks, reader, writer, health)
            _tidy(cluster, writer)
            health.set_lag(reader.lag)
            _report_progress(cluster, writer, began_ms)
            health.beat()


def _gather(reader: BlockReader, stop: threading.Event) -> list[Block]:
    """Until it is time to append, or there is enough for a file that needs no compaction."""
    blocks, cells, deadline = [], 0, time.monotonic() + APPEND_EVERY_S
    while cells <= FILE_CELLS // 2 and time.monotonic() < deadline and not stop.is_set():
        for block in reader.poll():
            blocks.append(block)
            cells += block.cells
    return blocks


def _append(blocks: list[Block], reader: BlockReader, writer: LogWriter, health: Health) -> None:
    with metrics.BATCH_SECONDS.labels("recorder").time():
        writer.append(rows := to_rows(blocks), *reader.checkpoint())
    reader.show_progress()
    health.committed()
    metrics.MESSAGES.labels("recorder").inc(len(blocks))
    metrics.LOGGED.inc(rows.height)


def _tidy(cluster: Cluster, writer: LogWriter) -> None:
    writer.expire(wall_ms())
    try:
        writer.compact(wall_ms())
    except Unreadable as error:
        _report_damage(cluster, f"The recorder {error}")


def _report_progress(cluster: Cluster, writer: LogWriter, began_ms: int) -> None:
    extent, now_ms = writer.manifest.extent, wall_ms()
    metrics.LOG_DECISIONS.set(extent.rows)
    metrics.LOG_BYTES.set(sum(file.bytes for file in writer.manifest.files))
    metrics.LOG_COMPLETE_UNTIL.set((extent.complete_until_ms or 0) / 1000)
    if now_ms - (since_ms := extent.complete_until_ms or began_ms) > BEHIND_AFTER_MS:
        detail = f"The decision log may lack decisions of the last {format_age(since_ms, now_ms)}."
        cluster.incidents.note("PartBehind", detail, "recorder", WHILE_IT_LASTS)


def _report_damage(cluster: Cluster, detail: str) -> None:
    if all(each.detail != detail for each in cluster.incidents.current()):
        log.error("%s", detail)
    cluster.incidents.note("DecisionLogDamaged", detail)
