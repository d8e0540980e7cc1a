"""One way in for every table."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import fastexcel
import polars as pl

from regraft.errors import RegraftError
from regraft.offline.tables.delimited import delimited_chunks
from regraft.offline.tables.frames import PandasFrame, check_width, flattened, from_pandas
from regraft.offline.tables.names import folded
from regraft.offline.tables.numbers import whole_if_exact
from regraft.offline.tables.records import avro_chunks, json_chunks
from regraft.offline.tables.sheets import read_workbook
from regraft.offline.tables.streams import UNPACKING_ERRORS, format_suffix

CHUNK_CELLS = 4_000_000

Source = str | os.PathLike[str] | pl.DataFrame | PandasFrame

T = TypeVar("T")

_FILE_ERRORS = (
    RegraftError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    fastexcel.FastExcelError,
    *UNPACKING_ERRORS,
)


def read_table(path: str | os.PathLike[str], text: Collection[str] = ()) -> pl.DataFrame:
    """The whole file. Columns named in `text` keep their spelling even if it is a number's."""
    path = Path(path)
    if _is_parquet(path):
        with _explained(path):
            return flattened(_scan_parquet(path).collect())
    chunks = with_chunks(path, list, text)
    with _explained(path):
        return joined(chunks)


def to_frame(source: Source, text: Collection[str] = (), id: str | None = None) -> pl.DataFrame:
    """A file, a Polars frame or a pandas frame, as a flat Polars frame.

    A file's `id` column is whole numbers or else text, since 1.1 and 1.10 are two ids.
    """
    if isinstance(source, pl.DataFrame):
        return flattened(source)
    if isinstance(source, str | os.PathLike):
        frame = read_table(source, text)
        ids = (column for column in frame if id is not None and folded(column.name) == folded(id))
        floats = [column.name for column in ids if whole_if_exact(column).dtype.is_float()]
        return read_table(source, [*text, *floats]) if floats else frame
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return from_pandas(source)
    raise RegraftError(
        f"Expected a path, or a pandas or Polars frame, not {type(source).__name__}."
    )


def with_chunks(
    source: Source, consume: Callable[[Iterator[pl.DataFrame]], T], text: Collection[str] = ()
) -> T:
    """Hands `consume` the table in chunks of bounded size, and returns what it does.

    If a column began as numbers and turned out to be text, `consume` is called a second time, so
    that the early values keep their spelling. Chunks of records may differ in their columns.
    """
    if not isinstance(source, str | os.PathLike):
        frame = to_frame(source)
        return consume(iter(_slices(frame.lazy(), frame.height, frame.width)))
    path = Path(source)
    is_text: dict[str, set[bool]] = defaultdict(set)

    def watched() -> Iterator[pl.DataFrame]:
        for chunk in _chunks(path, text):
            for name, dtype in chunk.schema.items():
                is_text[name].update([] if dtype == pl.Null else [dtype == pl.String])
            yield chunk

    result = consume(watched())
    if mixed := [name for name, seen in is_text.items() if len(seen) > 1]:
        del result
        return consume(_chunks(path, [*text, *mixed]))
    return result


def joined(chunks: Iterable[pl.DataFrame]) -> pl.DataFrame:
    frame = pl.concat(chunks, how="diagonal_relaxed")
    check_width(frame.width)
    # A nested record that was null throughout some chunk left a column under its own name.
    empty = [name for name, dtype in frame.schema.items() if dtype == pl.Null]
    return frame.drop(n for n in empty if any(c.startswith(f"{n}.") for c in frame.columns))


def _chunks(path: Path, text: Collection[str]) -> Iterator[pl.DataFrame]:
    suffix = format_suffix(path)
    with _explained(path):
        if _is_parquet(path):
            table = _scan_parquet(path)
            rows = table.select(pl.len()).collect().item()
            yield from map(flattened, _slices(table, rows, len(table.collect_schema())))
        elif suffix == ".avro":
            yield from avro_chunks(path)
        elif suffix in (".jsonl", ".ndjson", ".json"):
            yield from json_chunks(path)
        elif suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            yield read_workbook(path, text)
        else:
            yield from delimited_chunks(path, text)


def _slices(table: pl.LazyFrame, rows: int, width: int) -> Iterator[pl.DataFrame]:
    step = CHUNK_CELLS // max(width, 1)
    for start in range(0, max(rows, 1), step):
        yield table.slice(start, step).collect()


def _is_parquet(path: Path) -> bool:
    return format_suffix(path) in (".parquet", ".pq") or os.path.isdir(path)


def _scan_parquet(path: Path) -> pl.LazyFrame:
    """One file, or a folder of parts as Spark leaves it."""
    path.stat()  # Says plainly that the file is missing.
    parts = sorted(path.rglob("[!._]*.parquet")) if path.is_dir() else [path]
    if not parts:
        raise RegraftError("it is a folder, and has no Parquet files in it.")
    table = pl.scan_parquet(parts, glob=False, hive_partitioning=path.is_dir())
    check_width(len(table.collect_schema()))
    return table


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turns whatever a bad file raises into one line that names the file."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise RegraftError(
            f"Cannot read {path}: it is not UTF-8 text. Save it as CSV UTF-8 or, if it is in "
            "another format, end its name accordingly."
        ) from error
    except (OSError, *_FILE_ERRORS) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise RegraftError(f"Cannot read {path}: {cause}") from error
