"""The decision log as Parquet files, in a folder or an object store."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from regraft.decision_log import manifest
from regraft.decision_log.folder import Folder, LocalFolder
from regraft.decision_log.log import DecisionLog, Extent, Period, Query
from regraft.decision_log.manifest import LogFile, Manifest
from regraft.decision_log.rows import FIXED, schema_of
from regraft.errors import RegraftError
from regraft.settings import Settings

ATTEMPTS = 5
UNREADABLE = (OSError, pl.exceptions.ComputeError)
"""What Polars raises for a file that is missing or damaged."""


class Unreadable(RegraftError):  # noqa: N818
    """A file that the manifest names is missing, damaged or forbidden."""


def folder_of(settings: Settings) -> Folder:
    location = settings.decision_log.location or f"{settings.kafka.prefix}-decisions"
    if "://" not in location:
        return LocalFolder(Path(location))
    from regraft.decision_log.object_store import ObjectFolder  # Most logs never need its library.

    options = settings.decision_log.store
    return ObjectFolder(location, {name: text.get_secret_value() for name, text in options.items()})


def scan(folder: Folder, files: Iterable[LogFile], columns: Iterable[str]) -> pl.LazyFrame:
    schema = schema_of(columns)
    if not (paths := [f"{folder.location}/{file.name}" for file in files]):
        return schema.to_frame().lazy()
    return pl.scan_parquet(
        paths,
        schema=schema,
        missing_columns="insert",
        extra_columns="ignore",
        glob=False,
        hive_partitioning=False,
        storage_options=folder.options,
        credential_provider=None,
    )


def unreadable(folder: Folder, files: Iterable[LogFile]) -> Unreadable:
    """Polars does not always say which of several files it failed on."""
    for file in files:
        try:
            scan(folder, [file], FIXED).collect()
        except UNREADABLE:
            return Unreadable(
                f"cannot read {file.name} in {folder.location}. Check its permissions, or restore "
                "it. Failing that, delete it and restart the recorder, which notes the gap."
            )
    return Unreadable(f"cannot read the decision log in {folder.location}.")


class StoredLog(DecisionLog):
    """Any number of threads and processes may read while the recorder writes."""

    def __init__(self, settings: Settings) -> None:
        self._folder, self._deployment = folder_of(settings), settings.kafka.prefix
        self.location = self._folder.location

    def extent(self) -> Extent:
        return self._manifest().extent

    def query(
        self, query: Query, start_ms: int | None = None, end_ms: int | None = None
    ) -> pl.DataFrame:
        period, listed = Period(start_ms, end_ms), self._manifest()
        for _ in range(ATTEMPTS):
            files = [f for f in listed.files if period.meets(f.first_time_ms, f.last_time_ms)]
            try:
                return query(period.of(scan(self._folder, files, listed.columns))).collect()
            except UNREADABLE as error:
                # Compaction may have replaced a file since the manifest was read.
                if set(files) <= set((listed := self._manifest()).files):
                    raise unreadable(self._folder, files) from error
        raise RegraftError(f"the decision log in {self.location} changed too fast to be read")

    def _manifest(self) -> Manifest:
        if (found := self._folder.read(manifest.NAME)) is None:
            raise RegraftError(
                f"there is no decision log in {self.location}. Run this where the recorder runs, "
                "or set decision_log.location to the place that it writes to."
            )
        return manifest.parse(found.data, self.location, self._deployment)
