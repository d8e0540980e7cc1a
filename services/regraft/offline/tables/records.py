"""Files of records: Avro containers and JSON."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import fastavro
import polars as pl
from pydantic_core import from_json

from regraft.errors import RegraftError
from regraft.offline.tables.frames import FieldPath, check_width, from_records
from regraft.offline.tables.streams import as_text, line_blocks, unpacked

CHUNK_RECORDS = 20_000


def avro_chunks(path: Path) -> Iterator[pl.DataFrame]:
    with unpacked(path) as stream:
        try:
            reader = fastavro.reader(stream)
            schema = reader.writer_schema
            maps = set(_map_paths(schema, {}))
            records = list(islice(reader, CHUNK_RECORDS))
            if not records and isinstance(schema, dict):
                yield pl.DataFrame(schema=[field["name"] for field in schema["fields"]])
            while records:
                yield from_records(records, maps)
                records = list(islice(reader, CHUNK_RECORDS))
        except RegraftError:
            raise
        except Exception as error:  # Each codec and logical type fails in a way of its own.
            raise RegraftError(f"it is not a sound Avro container file ({error}).") from error


def _map_paths(schema: Any, named: dict[str, list[FieldPath]]) -> list[FieldPath]:
    """Maps decode to dicts as records do, but their keys are data and not column names."""
    if isinstance(schema, list):
        return [path for branch in schema for path in _map_paths(branch, named)]
    if isinstance(schema, str):
        return named.get(schema, [])
    if schema["type"] != "record":
        return [()] if schema["type"] == "map" else []
    named[schema["name"]] = paths = [
        (field["name"], *below)
        for field in schema["fields"]
        for below in _map_paths(field["type"], named)
    ]
    check_width(len(paths))
    return paths


def json_chunks(path: Path) -> Iterator[pl.DataFrame]:
    """One object on each line, or one array of objects."""
    with as_text(path) as stream:
        is_array = stream.read(64).lstrip().startswith("[")
        stream.seek(0)
        if is_array:
            yield from_records([_object(item, "an item") for item in _decoded(stream.read(), 0)])
            return
        lines_before, found = 0, False
        for block in line_blocks(stream, quoted=False):
            lines = block.split(b"\n")
            for start in range(0, len(lines), CHUNK_RECORDS):
                numbered = enumerate(lines[start : start + CHUNK_RECORDS], lines_before + start)
                records = [
                    _object(_decoded(line, at), f"line {at + 1}")
                    for at, line in numbered
                    if line.strip()
                ]
                if records:
                    found = True
                    yield from_records(records)
            lines_before += len(lines) - 1
        if not found:
            raise RegraftError("it is empty.")


def _decoded(document: str | bytes, lines_before: int) -> Any:
    try:
        return from_json(document)
    except ValueError as error:
        problem, _, place = str(error).partition(" at line ")
        line = lines_before + int(place.split()[0] if place else 1)
        raise RegraftError(f"line {line} is not valid JSON ({problem}).") from error


def _object(record: Any, place: str) -> Any:
    if not isinstance(record, dict):
        raise RegraftError(f"{place} is not a JSON object.")
    return record
