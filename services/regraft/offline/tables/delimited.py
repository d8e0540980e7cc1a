"""CSV and its relatives. Polars parses; Python's reader takes the blocks that Polars cannot."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import polars as pl

from regraft.errors import RegraftError
from regraft.offline.tables.cells import NO_VALUE
from regraft.offline.tables.frames import check_width
from regraft.offline.tables.header import HEAD_ROWS, data_rows, find_header, refuse_totals
from regraft.offline.tables.inference import Inference
from regraft.offline.tables.streams import as_text, count_of, line_blocks

SEPARATORS = "\t;,|"
"""In order of preference: a file that splits as evenly at commas has decimal commas."""

_PLAIN = re.compile(r"-?\d*\.?\d+(?:[eE][+-]?\d+)?")
_NOT_THOUSANDS = re.compile(r"-?(?:\d*\.(?:\d\d?|\d{4,})|(?:0|\d{4,})\.\d+)")


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    head_lines: int
    """Lines before the first row of data."""
    fields: int
    """In a row; more than there are names if rows end in a separator."""
    floats: list[str]
    """Columns that start out as plain decimals, which Polars is quickest to read as such.

    Whole numbers are read as text first, or a late 007 would pass for 7.
    """


def delimited_chunks(path: Path, text: Collection[str]) -> Iterator[pl.DataFrame]:
    with as_text(path) as stream:
        blocks = line_blocks(stream, quoted=True)
        first = next(blocks, b"")
        layout = _find_layout(first)
        inference = Inference(text, layout.separator)
        floats = [name for name in layout.floats if not inference.stays_text(name)]
        start = sum(map(len, islice(io.BytesIO(first), layout.head_lines)))
        lines_before = layout.head_lines
        for block in chain([first[start:]], blocks):
            cells = _parse_quickly(block, layout, floats)
            if cells is None:
                cells = _parse_carefully(block, layout, lines_before)
            chunk = data_rows(cells)
            yield inference.typed(chunk)
            lines_before += count_of("\n", block)
        refuse_totals(chunk)


def _find_layout(block: bytes) -> Layout:
    lines = [line.decode() for line in islice(io.BytesIO(block), HEAD_ROWS)]
    if any("\0" in line for line in lines[:1]):
        raise RegraftError("it is not UTF-8 text. Does its name end as its format's should?")
    separator = max(SEPARATORS, key=lambda separator: _even_rows(lines, separator))
    numbered = list(_rows(lines, separator, strict=False))
    rows = [row for _, row in numbered]
    check_width(max(map(len, rows), default=0))
    header = find_header(rows)
    data = [row for row in rows[header.first_row :] if len(row) >= len(header.names)]
    return Layout(
        separator,
        header.names,
        head_lines=numbered[header.first_row - 1][0] if header.first_row else 0,
        fields=len(data[0] if data else header.names),
        floats=[n for at, n in enumerate(header.names) if _are_floats(row[at] for row in data)],
    )


def _rows(
    lines: Iterable[str], separator: str, *, strict: bool, lines_before: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of the line that it ends on."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = lines_before
    try:
        for row in reader:
            line = lines_before + reader.line_num
            yield line, row
    except csv.Error as error:
        raise RegraftError(
            f"line {line + 1} has a stray quote or an overlong field ({error})."
        ) from error


def _even_rows(lines: list[str], separator: str) -> int:
    """How many rows this separator splits into the same number of fields."""
    try:
        widths = Counter(len(row) for _, row in _rows(lines, separator, strict=False))
    except RegraftError:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)


def _are_floats(cells: Iterable[str]) -> bool:
    values = [cell for cell in cells if cell not in NO_VALUE]
    return all(map(_PLAIN.fullmatch, values)) and any(map(_NOT_THOUSANDS.fullmatch, values))


def _parse_quickly(block: bytes, layout: Layout, floats: list[str]) -> pl.DataFrame | None:
    """None unless the block is regular."""
    spare = [f"\0{at}" for at in range(len(layout.names), layout.fields)]
    for numeric in (floats, []):
        with suppress(pl.exceptions.PolarsError, OSError):
            chunk = pl.read_csv(
                block,
                has_header=False,
                separator=layout.separator,
                schema=dict.fromkeys(layout.names + spare, pl.String)
                | dict.fromkeys(numeric, pl.Float64),
                null_values=dict.fromkeys(numeric, "NA") or None,
                missing_columns="raise",
            )
            overflows = any(chunk[name].null_count() < chunk.height for name in spare)
            padded = b'"' in block and _has_padded_quotes(chunk)
            if overflows or padded or _has_short_rows(block, chunk, layout):
                return None
            return chunk.drop(spare)
    return None


def _has_padded_quotes(chunk: pl.DataFrame) -> bool:
    """Polars does not take the quotes of `1, "a"` for quotes."""
    return any(text.str.starts_with(' "').any() for text in chunk.select(pl.col(pl.String)))


def _has_short_rows(block: bytes, chunk: pl.DataFrame, layout: Layout) -> bool:
    """Polars pads a short row without a word, and its values may be in the wrong columns."""
    if not chunk[layout.names[-1]].has_nulls():
        return False
    separators = count_of(layout.separator, block)
    if b'"' in block:
        for column in chunk.select(pl.col(pl.String)):
            separators -= int(column.str.count_matches(layout.separator, literal=True).sum())
    return separators != chunk.height * (layout.fields - 1)


def _parse_carefully(block: bytes, layout: Layout, lines_before: int) -> pl.DataFrame:
    lines = io.StringIO(block.decode(), newline="\n")
    width = len(layout.names)
    rows = []
    for line, row in _rows(lines, layout.separator, strict=True, lines_before=lines_before):
        if not "".join(row).strip():
            continue
        if len(row) < width or "".join(row[width:]).strip():
            raise RegraftError(
                f"the table has {width} columns, but line {line} has {len(row)}. Is it cut short, "
                f"not part of the table, or lacking quotes around a {layout.separator!r}?"
            )
        rows.append([cell or None for cell in row[:width]])
    return pl.DataFrame(rows, schema=dict.fromkeys(layout.names, pl.String), orient="row")
