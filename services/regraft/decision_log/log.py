"""How the decision log is read, wherever it is kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import polars as pl

from regraft.decision_log.rows import FIXED, NO_ROWS, entity_column

Query = Callable[[pl.LazyFrame], pl.LazyFrame]
_AS_DECIDED = ("decided_at_ms", "source_partition", "source_offset")


@dataclass(frozen=True)
class Gap:
    """Some decisions that were made between these wall times never reached the log."""

    start_ms: int
    end_ms: int


@dataclass(frozen=True)
class Extent:
    """What the log holds. Its times are wall times, at which decisions were made."""

    rows: int
    first_decided_at_ms: int | None
    complete_until_ms: int | None
    """No decision from before this is still on its way. None until the log has caught up once."""
    gaps: tuple[Gap, ...] = ()


@dataclass(frozen=True)
class Period:
    """In event time, from `start_ms` to before `end_ms`. None leaves that side open."""

    start_ms: int | None = None
    end_ms: int | None = None

    def meets(self, first_ms: int, last_ms: int) -> bool:
        return (self.start_ms is None or last_ms >= self.start_ms) and (
            self.end_ms is None or first_ms < self.end_ms
        )

    def of(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        if self.start_ms is not None:
            rows = rows.filter(pl.col("time_ms") >= self.start_ms)
        return rows if self.end_ms is None else rows.filter(pl.col("time_ms") < self.end_ms)


class DecisionLog(ABC):
    """Rows have the columns of `rows.py`. Each call sees one state of the log, may block, and
    raises RegraftError if the log cannot be read."""

    @abstractmethod
    def extent(self) -> Extent: ...

    @abstractmethod
    def query(
        self, query: Query, start_ms: int | None = None, end_ms: int | None = None
    ) -> pl.DataFrame:
        """Runs a query, perhaps more than once, on the decisions in a period of event time.

        They come in no order. A feature or an entity that no logged model had has no column.
        """

    def find(
        self, ids: Iterable[str], start_ms: int | None = None, end_ms: int | None = None
    ) -> pl.DataFrame:
        """Every decision on these ids, oldest first. One call with many ids is far the quickest."""
        wanted = pl.col("id").is_in(pl.Series(list(ids), dtype=pl.String).implode())
        return self.query(lambda rows: rows.filter(wanted), start_ms, end_ms).sort(_AS_DECIDED)

    def of_entity(self, name: str, keyed_hash: int) -> pl.DataFrame:
        """The fixed columns of every decision on one card, merchant or the like, oldest first."""
        column = entity_column(name)

        def query(rows: pl.LazyFrame) -> pl.LazyFrame:
            if column not in rows.collect_schema():
                return NO_ROWS.lazy()
            return rows.filter(pl.col(column) == keyed_hash).select(*FIXED)

        return self.query(query).sort(_AS_DECIDED)
