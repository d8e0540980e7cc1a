"""A model as bytes, in a file or as parts for Kafka.

A part is a zip archive of packed data, and a file is a zip archive of the parts. The archives'
checksums are verified on reading. The base and the history are parts of their own, and equal
content gives equal bytes, so a repair changes only the part named `tree`.
"""

import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from regraft.errors import RegraftError
from regraft.files import replacing
from regraft.model.base import Base
from regraft.model.history import Examples
from regraft.model.keys import for_file
from regraft.model.model import Model
from regraft.packing import pack, unpack
from regraft.profiles import Key, Warm

FORMAT = 3
"""Format 2 converts amounts and format 3 keeps profiles, which an earlier reader would silently
fail to do. A model is written in the lowest that it needs, so scorers can upgrade one by one."""
MAX_MODEL_BYTES = 256 * 2**20
MAX_FILE_BYTES = 4 * 2**30
"""A file holds warm profiles too."""
WARM, KEY = "warm", "key"


@dataclass(frozen=True)
class _BasePart:
    base: Base | None


def to_parts(model: Model) -> dict[str, bytes]:
    """They never hold the key of the profiles."""
    no_history = Examples(*(getattr(model.history, field.name)[:0] for field in fields(Examples)))
    parts = {
        "format": str(3 if model.entities else 2 if model.money.changes_amounts else 1).encode(),
        "tree": _zip(pack(replace(model, base=None, history=no_history, warm=None))),
        "base": _zip(pack(_BasePart(model.base))),
        "history": _zip(pack(model.history)),
    }
    _check_size(sum(map(len, parts.values())))
    if model.warm is not None:
        parts[WARM] = _zip(pack(replace(model.warm, key=None)))
    return parts


def from_parts(parts: Mapping[str, bytes]) -> Model:
    """Raises RegraftError, with the reason, for a model that is damaged, too large or too new."""
    try:
        if (found := int(parts["format"])) > FORMAT:
            raise RegraftError(
                f"the model has format {found} and this version reads {FORMAT}: upgrade Regraft"
            )
        model = replace(
            unpack(Model, _unzip(parts["tree"])),
            base=_shared_part(_BasePart, parts["base"]).base,
            history=_shared_part(Examples, parts["history"]),
            warm=_warm(parts),
        )
        model.check()
        model.money.check()
    except (KeyError, ValueError, EOFError, MemoryError) as error:
        raise RegraftError(f"the model is damaged: {error}") from error
    return model


def save(model: Model, path: Path) -> None:
    parts = to_parts(model := for_file(model))
    if model.warm and model.warm.key:
        parts[KEY] = bytes.fromhex(model.warm.key.material)
    _check_size(sum(map(len, parts.values())), MAX_FILE_BYTES)
    try:
        with replacing(path) as draft:
            draft.write_bytes(_zip(parts, zipfile.ZIP_DEFLATED))
    except OSError as error:
        raise RegraftError(f"cannot write {path}: {error.strerror}") from error


def load(path: Path) -> Model:
    try:
        _check_size(path.stat().st_size, MAX_FILE_BYTES)
        return from_parts(_unzip(path.read_bytes(), spared=WARM))
    except OSError as error:
        raise RegraftError(f"cannot read {path}: {error.strerror}") from error
    except RegraftError as error:
        raise RegraftError(f"{path}: {error}") from error


def _warm(parts: Mapping[str, bytes]) -> Warm | None:
    if WARM not in parts:
        return None
    warm = unpack(Warm, _unzip(parts[WARM], limit=MAX_FILE_BYTES))
    return replace(warm, key=Key(parts[KEY].hex()) if KEY in parts else None)


@lru_cache(maxsize=4)
def _shared_part(kind: type[Any], data: bytes) -> Any:
    """Versions share their base and history, so these are opened and held once."""
    return unpack(kind, _unzip(data))


def _check_size(size: int, limit: int | None = None) -> None:
    if size > (limit := limit or MAX_MODEL_BYTES):
        raise RegraftError(f"the model takes {size:,} bytes; the limit is {limit:,}")


def _zip(entries: Mapping[str, bytes], compression: int = zipfile.ZIP_STORED) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in entries.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression, compresslevel=1)
    return buffer.getvalue()


def _unzip(data: bytes, limit: int | None = None, spared: str = "") -> dict[str, bytes]:
    """The entry named `spared` counts only towards the limit of a file."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
            _check_size(sum(each.file_size for each in entries if each.filename != spared), limit)
            _check_size(sum(each.file_size for each in entries), MAX_FILE_BYTES)
            return {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise RegraftError(f"not a Regraft model, or a damaged one: {error}") from error
