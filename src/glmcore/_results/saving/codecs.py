"""How each kind of field is written, and checked as it is read. A check that fails raises ValueError."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from ..._design.expressions.state import value_from_state, value_state
from ..._types import Array


@dataclass(eq=False)
class Reader:
    """What a field may need while it is read."""

    arrays: Mapping[str, Array]
    functions: Mapping[str, Any]
    sizes: dict[str, int] = field(default_factory=dict)  # of named axes; the first array with a new name sets its size
    found: dict[str, Any] = field(default_factory=dict)  # what was read so far, by its path, such as "estimate.basis"


class Codec(NamedTuple):
    """`write(value)` gives JSON values and arrays. `read(state, path, reader)` gives the value back."""

    write: Callable[[Any], Any]
    read: Callable[[Any, str, Reader], Any]


def plain(*types: type, least: float | None = None) -> Codec:
    def read(state: Any, path: str, reader: Reader) -> Any:
        value = value_from_state(state)
        if type(value) is int and value.bit_length() > 63:
            raise ValueError(f"{path} is too large")
        if type(value) not in types or (least is not None and not value >= least):
            raise ValueError(f"{path} cannot be {value!r:.60}")
        return value

    return Codec(value_state, read)


NUMBER = plain(float, int)
COUNT = plain(int, least=0)
FLAG = plain(bool)
TEXT = plain(str)


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda value: None if value is None else codec.write(value),
        lambda state, path, reader: None if state is None else codec.read(state, path, reader),
    )


def unsaved(restore: Callable[[Reader], Any]) -> Codec:
    return Codec(lambda value: None, lambda state, path, reader: restore(reader))


def array(dtype: type, *axes: str, finite: bool = False) -> Codec:
    def read(state: Any, path: str, reader: Reader) -> Array:
        values = reader.arrays[state]
        shape = tuple(reader.sizes.setdefault(axis, size) for axis, size in zip(axes, values.shape, strict=False))
        if values.dtype != dtype or values.ndim != len(axes) or values.shape != shape:
            raise ValueError(f"{path}, an array of {values.dtype} with shape {values.shape}, does not suit the model")
        if finite and not np.isfinite(values).all():
            raise ValueError(f"{path} is not finite")
        return values

    return Codec(lambda values: np.asarray(values, dtype), read)


def group(**codecs: Codec) -> Codec:
    """A dict with no keys but these, which are read in this order. A key that has no codec stops the save."""

    def write(values: Mapping[str, Any]) -> dict[str, Any]:
        if forgotten := sorted(values.keys() - codecs.keys()):
            raise NotImplementedError(f"A file has no place for {forgotten}. Add one in _results/saving/fields.py.")
        return {key: codec.write(values[key]) for key, codec in codecs.items() if key in values}

    def read(state: Any, path: str, reader: Reader) -> dict[str, Any]:
        if unknown := sorted(state.keys() - codecs.keys()):
            raise ValueError(f"{path or 'it'} has {unknown[0]!r:.60}, which this version of glmcore does not know")
        values = {}
        for key, codec in codecs.items():
            if key in state:
                inner = f"{path}.{key}".lstrip(".")
                values[key] = reader.found[inner] = codec.read(state[key], inner, reader)
        return values

    return Codec(write, read)


def record(cls: type, **codecs: Codec) -> Codec:
    """A dataclass, with a codec for each field. One that a file lacks takes its default, so older files still load."""
    inner = group(**codecs)
    return Codec(
        lambda value: inner.write({each.name: getattr(value, each.name) for each in fields(value)}),
        lambda state, path, reader: cls(**inner.read(state, path, reader)),
    )
