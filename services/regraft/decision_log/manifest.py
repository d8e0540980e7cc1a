"""The list of a stored log's files. Replacing it is the one step that changes the log.

It also says how far Kafka has been read, so that rows and offsets commit together, and a crash can
neither lose a decision nor double one.
"""

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from regraft.decision_log.log import Extent, Gap
from regraft.errors import RegraftError

NAME = "_manifest.json"
"""Spark, Arrow and Hive pass over a name that starts with an underscore."""
FORMAT = 1
FILE_PATTERN = r"^day=\d{4}-\d\d-\d\d/decisions-[0-9a-f]{16}\.parquet$"


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class LogFile(_Frozen):
    name: str = Field(pattern=FILE_PATTERN)
    rows: int
    columns: int
    bytes: int
    first_time_ms: int
    last_time_ms: int
    first_decided_at_ms: int
    last_decided_at_ms: int


class Progress(_Frozen):
    """How far the topic of blocks has been written to the log."""

    topic_id: str | None = None
    offsets: dict[int, int] = {}
    """For each partition, the next to read."""
    complete_until_ms: int | None = None


class _Versioned(_Frozen):
    format: int = FORMAT


class Manifest(_Versioned):
    deployment: str
    """Its `kafka.prefix`."""
    writer: str = ""
    """Random, and new each time that a recorder takes the log over."""
    progress: Progress = Progress()
    gaps: tuple[Gap, ...] = ()
    columns: dict[str, int] = {}
    """Each that any file has, with the latest time at which it was written."""
    files: tuple[LogFile, ...] = ()

    @property
    def extent(self) -> Extent:
        first_ms = min((file.first_decided_at_ms for file in self.files), default=None)
        rows = sum(file.rows for file in self.files)
        return Extent(rows, first_ms, self.progress.complete_until_ms, self.gaps)


def parse(data: bytes, location: str, deployment: str) -> Manifest:
    """Raises RegraftError if it is damaged, too new, or another deployment's."""
    try:
        if (found := _Versioned.model_validate_json(data).format) > FORMAT:
            raise RegraftError(
                f"the decision log in {location} has format {found} and this version reads "
                f"{FORMAT}: upgrade Regraft"
            )
        manifest = Manifest.model_validate_json(data)
    except ValidationError:
        raise RegraftError(
            f"{NAME} in {location} is damaged. Restore the folder from a backup, or move it aside "
            "and the recorder starts a new log from what Kafka still holds."
        ) from None
    if manifest.deployment != deployment:
        raise RegraftError(
            f"the decision log in {location} is that of kafka.prefix {manifest.deployment!r}, not "
            f"{deployment!r}. Give each deployment its own decision_log.location."
        )
    return manifest
