"""Keyed 64-bit hashes of cards, merchants and devices.

A hash is a value's SipHash-2-4 digest, encrypted with the block cipher Speck64/128. Without the key
it cannot be tested against a guess. With two keys, hashes can be moved from one to the other
without the values, which is how a model trained anywhere joins a deployment. 0 means missing.
"""

import hmac
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from regraft.arrays import Bytes, Ints, compiled

ROUNDS, WORD = 27, 0xFFFFFFFF
_DIGEST_KEY = np.uint64(0x0706050403020100), np.uint64(0x0F0E0D0C0B0A0908)
"""Public: the key of SipHash's published test vectors. All secrecy comes from the cipher."""


class Strings(Protocol):
    """UTF-8 strings, each in `data[starts[row]:ends[row]]`."""

    @property
    def data(self) -> Bytes: ...
    @property
    def starts(self) -> Ints: ...
    @property
    def ends(self) -> Ints: ...


def digests(texts: Strings) -> Ints:
    """Not keyed, so never store those of an entity. An empty text gives 0."""
    return _siphash(texts.data, texts.starts, texts.ends, *_DIGEST_KEY)


@dataclass(frozen=True)
class Key:
    material: str = field(repr=False)
    """128 bits, in hexadecimal."""

    @classmethod
    def of(cls, secret: str | bytes) -> Self:
        raw = secret.encode() if isinstance(secret, str) else secret
        return cls(hmac.digest(raw, b"profiles", "sha256")[:16].hex())

    @cached_property
    def fingerprint(self) -> str:
        """Tells one key from another, and may be shown."""
        return hmac.digest(self.material.encode(), b"fingerprint", "sha256")[:8].hex()

    def hashes(self, texts: Strings) -> Ints:
        return self.encrypt(digests(texts))

    def encrypt(self, values: Ints) -> Ints:
        return _encrypt(np.ascontiguousarray(values), self._round_keys)

    def decrypt(self, hashes: Ints) -> Ints:
        return _decrypt(np.ascontiguousarray(hashes), self._round_keys)

    @cached_property
    def _round_keys(self) -> Ints:
        *words, key = np.frombuffer(bytes.fromhex(self.material), ">u4").tolist()
        words, keys = words[::-1], [key]
        for step in range(ROUNDS - 1):
            words.append((key + (words[step] >> 8 | words[step] << 24)) & WORD ^ step)
            keys.append(key := (key << 3 | key >> 29) & WORD ^ words[-1])
        return np.array(keys, np.int64)


@compiled
def _encrypt(values: Ints, round_keys: Ints) -> Ints:
    # Round by round over all the rows, which the compiler turns into vector instructions.
    high, low = (values >> 32).astype(np.uint32), values.astype(np.uint32)
    for key in round_keys:
        for row in range(len(values)):
            x, y = high[row], low[row]
            mixed = np.uint32(((x >> 8 | x << 24) + y) ^ key)
            high[row], low[row] = mixed, (y << 3 | y >> 29) ^ mixed
    return np.where(values == 0, 0, high.astype(np.int64) << 32 | low.astype(np.int64))


@compiled
def _decrypt(hashes: Ints, round_keys: Ints) -> Ints:
    high, low = (hashes >> 32).astype(np.uint32), hashes.astype(np.uint32)
    for key in round_keys[::-1]:
        for row in range(len(hashes)):
            y = np.uint32(high[row] ^ low[row])
            y = np.uint32(y >> 3 | y << 29)
            x = np.uint32((high[row] ^ key) - y)
            high[row], low[row] = x << 8 | x >> 24, y
    return np.where(hashes == 0, 0, high.astype(np.int64) << 32 | low.astype(np.int64))


_State = tuple[np.uint64, np.uint64, np.uint64, np.uint64]


@compiled
def _rotated(word: np.uint64, bits: int) -> np.uint64:
    return word << np.uint64(bits) | word >> np.uint64(64 - bits)


@compiled
def _two_rounds(a: np.uint64, b: np.uint64, c: np.uint64, d: np.uint64) -> _State:
    for _ in range(2):
        a, c = a + b, c + d
        a, b, d = _rotated(a, 32), _rotated(b, 13) ^ a, _rotated(d, 16) ^ c
        a, c = a + d, c + b
        b, c, d = _rotated(b, 17) ^ c, _rotated(c, 32), _rotated(d, 21) ^ a
    return a, b, c, d


@compiled
def _siphash(data: Bytes, starts: Ints, ends: Ints, k0: np.uint64, k1: np.uint64) -> Ints:
    found = np.zeros(len(starts), np.int64)
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        if end <= start:
            continue
        a, b = k0 ^ np.uint64(0x736F6D6570736575), k1 ^ np.uint64(0x646F72616E646F6D)
        c, d = k0 ^ np.uint64(0x6C7967656E657261), k1 ^ np.uint64(0x7465646279746573)
        for at in range(start, end + 1, 8):
            word = np.uint64(end - start) << np.uint64(56) if end - at < 8 else np.uint64(0)
            for byte in range(min(8, end - at)):
                word |= np.uint64(data[at + byte]) << np.uint64(8 * byte)
            a, b, c, d = _two_rounds(a, b, c, d ^ word)
            a ^= word
        a, b, c, d = _two_rounds(a, b, c ^ np.uint64(0xFF), d)
        a, b, c, d = _two_rounds(a, b, c, d)
        found[row] = np.int64(a ^ b ^ c ^ d)
    return found
