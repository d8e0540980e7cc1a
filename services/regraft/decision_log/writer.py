"""Changes a stored log: appends decisions, joins small files, and deletes what has expired.

Each change writes its files, replaces the manifest, and only then deletes. So a crash leaves at
worst a file that the manifest does not name, which the next writer deletes.
"""

import io
import math
import re
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import date, timedelta
from itertools import accumulate

import polars as pl

from regraft.decision_log import manifest
from regraft.decision_log.log import Gap
from regraft.decision_log.manifest import FILE_PATTERN, LogFile, Manifest, Progress
from regraft.decision_log.rows import FIXED
from regraft.decision_log.stored import UNREADABLE, folder_of, scan, unreadable
from regraft.durations import DAY
from regraft.errors import Fenced, RegraftError
from regraft.files import DRAFT_PREFIX
from regraft.settings import Settings

FILE_CELLS = 2**25
"""The most in one file: 256 MB in memory, which bounds what writing and compaction take."""
GROUP_ROWS = 2**14
"""Files are sorted by id, so a look-up reads one row group of each."""
FAN_IN = 8
"""Today's files are joined once there are this many of about one size. A row is then written
about five times, however often decisions are appended."""


class LogWriter:
    """Making one fences any other. After any exception but `Unreadable`, make a new one."""

    def __init__(self, settings: Settings) -> None:
        self._folder, self._retention_ms = folder_of(settings), settings.decision_log.retention
        self.location = self._folder.location
        # Listed first: a file that appears later may be that of a writer which fences this one.
        names = self._folder.names()
        if found := self._folder.read(manifest.NAME):
            self.manifest = manifest.parse(found.data, self.location, settings.kafka.prefix)
        elif any(re.match(FILE_PATTERN, name) for name in names):
            raise RegraftError(
                f"the decision log in {self.location} has lost its {manifest.NAME}. Restore the "
                "whole folder, or move it aside and the recorder starts anew from what Kafka has."
            )
        else:
            self.manifest = Manifest(deployment=settings.kafka.prefix)
        self._tag = found.tag if found else None
        self._commit(writer=secrets.token_hex(8))
        for name in set(names) - {file.name for file in self.manifest.files}:
            if re.match(FILE_PATTERN, name) or name.rpartition("/")[2].startswith(DRAFT_PREFIX):
                self._folder.delete(name)

    def append(self, rows: pl.DataFrame, progress: Progress, gaps: Iterable[Gap] = ()) -> None:
        """The rows and the progress are stored together, or neither is."""
        days = [day for _, day in rows.group_by(day=pl.col("decided_at_ms") // DAY)]
        files, columns = [self._write(day) for day in days], dict(self.manifest.columns)
        for file in files:
            for name in rows.columns:
                columns[name] = max(columns.get(name, 0), file.last_decided_at_ms)
        self._commit(
            files=(*self.manifest.files, *files),
            columns=columns,
            progress=progress,
            gaps=(*self.manifest.gaps, *gaps),
        )

    def expire(self, now_ms: int) -> None:
        """A file goes once all of its decisions are older than the retention."""
        oldest_ms, listed = now_ms - self._retention_ms, self.manifest
        if expired := [file for file in listed.files if file.last_decided_at_ms < oldest_ms]:
            kept = (
                f.first_decided_at_ms for f in listed.files if f.last_decided_at_ms >= oldest_ms
            )
            first_ms = min(kept, default=now_ms)
            self._replace(
                expired,
                [],
                columns={
                    name: at_ms for name, at_ms in listed.columns.items() if at_ms >= first_ms
                },
                gaps=tuple(gap for gap in listed.gaps if gap.end_ms >= first_ms),
            )

    def forget_missing(self) -> int:
        """Makes a gap of each file that something else has deleted. Returns the decisions lost."""
        present = set(self._folder.names())
        if missing := [file for file in self.manifest.files if file.name not in present]:
            gaps = [Gap(file.first_decided_at_ms, file.last_decided_at_ms) for file in missing]
            self._replace(missing, [], gaps=(*self.manifest.gaps, *gaps))
        return sum(file.rows for file in missing)

    def compact(self, now_ms: int) -> bool:
        """Joins one set of small files, so that appending never waits long. False if none was."""
        if not (files := _due(self.manifest.files, now_ms)):
            return False
        try:
            rows = scan(self._folder, files, self.manifest.columns).collect()
        except UNREADABLE as error:
            raise unreadable(self._folder, files) from error
        used = [each for each in rows if each.name in FIXED or each.null_count() < rows.height]
        self._replace(files, [self._write(pl.DataFrame(used))])
        return True

    def _write(self, rows: pl.DataFrame) -> LogFile:
        times_ms, decided_ms = rows["time_ms"].to_numpy(), rows["decided_at_ms"].to_numpy()
        day = date(1970, 1, 1) + timedelta(int(decided_ms[0] // DAY))
        buffer = io.BytesIO()
        rows.sort("id").write_parquet(buffer, compression_level=1, row_group_size=GROUP_ROWS)
        file = LogFile(
            name=f"day={day}/decisions-{secrets.token_hex(8)}.parquet",
            rows=rows.height,
            columns=rows.width,
            bytes=buffer.tell(),
            first_time_ms=int(times_ms.min()),
            last_time_ms=int(times_ms.max()),
            first_decided_at_ms=int(decided_ms.min()),
            last_decided_at_ms=int(decided_ms.max()),
        )
        self._folder.write(file.name, buffer.getvalue())
        return file

    def _replace(self, old: Collection[LogFile], new: Iterable[LogFile], **changes: object) -> None:
        gone = set(old)
        self._commit(files=(*(f for f in self.manifest.files if f not in gone), *new), **changes)
        for file in old:
            self._folder.delete(file.name)

    def _commit(self, **changes: object) -> None:
        changed = self.manifest.model_copy(update=changes)
        data = changed.model_dump_json().encode()
        if (tag := self._folder.swap(manifest.NAME, data, self._tag)) is None:
            if (found := self._folder.read(manifest.NAME)) is None:
                raise RegraftError(f"the decision log in {self.location} was deleted")
            # If only the answer to a write was lost, its retry is refused for the write itself.
            if found.data != data:
                raise Fenced(
                    f"another recorder has taken over the decision log in {self.location}. "
                    "Only one may write it, so this one stops."
                )
            tag = found.tag
        self.manifest, self._tag = changed, tag


def _due(files: Iterable[LogFile], now_ms: int) -> Sequence[LogFile]:
    """Small files to join: any of a day that is over, or enough of today's of about one size."""
    alike: dict[tuple[int, int], list[LogFile]] = defaultdict(list)
    today = now_ms // DAY
    for file in files:
        if (cells := file.rows * file.columns) <= FILE_CELLS // 2:
            day = file.last_decided_at_ms // DAY
            alike[day, 0 if day < today else int(math.log(cells, FAN_IN))].append(file)
    for (day, _), small in sorted(alike.items(), reverse=True):
        if len(small) >= (2 if day < today else FAN_IN):
            totals = accumulate(file.rows * file.columns for file in small)
            return small[: sum(total <= FILE_CELLS for total in totals)]
    return []
