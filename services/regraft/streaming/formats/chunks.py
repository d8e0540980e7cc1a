"""A model as content-addressed chunks, each small enough for one Kafka message."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from regraft.errors import RegraftError
from regraft.model.model import Model
from regraft.model.storage import MAX_MODEL_BYTES, from_parts, to_parts

CHUNK_BYTES = 500_000


@dataclass(frozen=True)
class ModelRef:
    """Stands in for the model of a decoded message, until a reader wants the model itself."""

    parts: dict[str, list[str]]
    """For each part, the SHA-256 digests of its chunks in order."""

    @property
    def digests(self) -> list[str]:
        return [digest for digests in self.parts.values() for digest in digests]


def reference_to(model: Model | ModelRef) -> ModelRef:
    return model if isinstance(model, ModelRef) else split_model(model)[0]


@lru_cache(maxsize=2)
def split_model(model: Model) -> tuple[ModelRef, dict[str, bytes]]:
    """The chunks are by digest. A repair changes only those of the tree."""
    parts: dict[str, list[str]] = {}
    chunks: dict[str, bytes] = {}
    for name, data in to_parts(model).items():
        pieces = [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]
        parts[name] = [_digest(piece) for piece in pieces]
        chunks.update(zip(parts[name], pieces, strict=True))
    return ModelRef(parts), chunks


def join_model(ref: ModelRef, chunks: Mapping[str, bytes]) -> Model:
    """Raises RegraftError for a model that is incomplete, damaged, too large or too new."""
    if missing := [digest for digest in ref.digests if digest not in chunks]:
        raise RegraftError(f"{len(missing)} of the model's {len(ref.digests)} chunks are missing")
    if (size := sum(len(chunks[digest]) for digest in ref.digests)) > MAX_MODEL_BYTES:
        raise RegraftError(f"the model takes {size:,} bytes; the limit is {MAX_MODEL_BYTES:,}")
    if any(_digest(chunks[digest]) != digest for digest in ref.digests):
        raise RegraftError("the model is damaged: a chunk does not match its digest")
    return from_parts(
        {name: b"".join(map(chunks.__getitem__, digests)) for name, digests in ref.parts.items()}
    )


@lru_cache(maxsize=16)
def _digest(chunk: bytes) -> str:
    """Cached, as one version after another has the same base and history."""
    return hashlib.sha256(chunk).hexdigest()
