"""Equal integers found by hashing, in a few nanoseconds a row.

A long column of labels is factorised through a key for each row (an address, a hash, a number's bits). Only one row of
each group is then looked at.
"""

from __future__ import annotations

import numpy as np

from ..._types import Array, Indices

LONG = 2048  # rows: a shorter column is factorised sooner without its keys
_CHUNK = 1 << 14  # keys that are looked up together, so that the temporary arrays stay in the cache
_SAMPLE_STEP = 61  # rows: a sparse sample keeps the table small, and a prime step avoids most cycles in the data
_SLOTS_PER_KEY = 4  # A roomier table has fewer collisions, and a smaller one stays in the cache.
_GOLDEN = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio, the multiplier of Fibonacci hashing


def code_type(n_levels: int) -> type[np.signedinteger]:
    """The narrowest signed type that holds the codes of so many levels."""
    return np.int8 if n_levels < 2**7 else np.int16 if n_levels < 2**15 else np.int32 if n_levels < 2**31 else np.int64


def group(keys: Array, attempt: int = 1) -> tuple[Array, Indices]:
    """Number the different uint64 keys, in no particular order. Gives each row's number, and a row for each number.

    Keys claim slots of a table, at first from a sample. Rows whose key holds no slot try again under another hash.
    """
    n = len(keys)
    claimants = np.arange(0, n, _SAMPLE_STEP if attempt == 1 else 1)
    bits = (_SLOTS_PER_KEY * len(claimants)).bit_length()
    multiplier = np.uint64(pow(_GOLDEN, attempt, 2**64))
    shift = np.uint64(64 - bits)

    def slots(some: Array) -> Indices:
        return (some * multiplier >> shift).view(np.int64)

    holder = np.full(2**bits, -1)
    holder[slots(keys[claimants])] = claimants
    held = np.flatnonzero(holder >= 0)
    rows = holder[held]
    key_at = keys[holder]
    key_at[holder < 0] = keys[0]  # No row can match this, since the first key's own slot is never empty.
    code_at = np.zeros(2**bits, code_type(len(rows)))
    code_at[held] = np.arange(len(rows))

    codes = np.empty(n, code_at.dtype)
    missed = np.empty(n, bool)
    for start in range(0, n, _CHUNK):
        part = slice(start, start + _CHUNK)
        at = slots(keys[part])
        codes[part] = code_at.take(at, mode="clip")
        missed[part] = key_at.take(at, mode="clip") != keys[part]
    rest = np.flatnonzero(missed)
    if not len(rest):
        return codes, rows
    later_codes, later_rows = group(keys[rest], attempt + 1)
    codes = codes.astype(code_type(len(rows) + len(later_rows)), copy=False)
    codes[rest] = later_codes.astype(codes.dtype) + len(rows)
    return codes, np.concatenate([rows, rest[later_rows]])
