"""The arguments that have a value for each row: what each means for the rows that the kernel reads.

They travel as one mapping, which holds only those that were given.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from .._messages import at_row
from .._types import Array, Mask
from ..errors import InputError
from ..families import Family
from .blocks import Rows
from .checks import check_exposure, check_part_offsets, check_weights, check_whole_counts
from .columns.grouping import LONG
from .columns.values import Column, Factor, decoded, either, first, missing_rows
from .columns.vectors import check_length, read_column, read_vector
from .response import set_response
from .schema import Labels

PER_ROW = ("weights", "freq_weights", "sampling_weights", "offset", "exposure", "subset")
# A response of counts brings one more vector, which says whether each row has any trials.
VECTORS = (*PER_ROW, "trials")
# A row in which any of these is 0 is left out.
SELECTING = ("weights", "freq_weights", "sampling_weights", "trials", "exposure", "subset")
_WEIGHING = tuple(argument for argument in SELECTING if argument != "subset")
# Under these links a small mean is proportional to exp(eta), and so to the exposure.
RATE_LINKS = ("log", "logit", "cloglog")

Vectors: TypeAlias = Mapping[str, Array]


def gather(*arguments: Any) -> dict[str, Any]:
    """Those that were given of a call's per-row arguments, which come in the order of `PER_ROW`."""
    return {PER_ROW[k]: values for k, values in enumerate(arguments) if values is not None}


def only_given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: values for name, values in arguments.items() if values is not None}


def read_per_row(argument: str, values: Any, title: str, n: int) -> Array:
    """One of the arguments as numbers, with NaN where it is missing."""
    if isinstance(values, str):
        raise InputError(f"{argument} is the text {values!r:.60}, and only glm looks columns up. Give a value a row.")
    return _read_subset(values, title, n) if argument == "subset" else read_vector(values, title, n)


def _read_subset(values: Any, title: str, n: int) -> Array:
    """Whole numbers are refused, since they could be either flags or positions."""
    column = read_column(values, title, as_labels=True)
    flags = decoded(column)
    is_blank = isinstance(column, Factor) and not column.levels
    if flags.ndim != 1 or not (flags.dtype.kind == "b" or is_blank or not len(flags)):
        raise InputError(f"{title} must be True or False for each row. For positions, use np.isin(np.arange(n), ...).")
    check_length(flags, title, n)
    if (gaps := missing_rows(column)) is None:
        return np.asarray(flags, bool)
    return np.where(gaps, np.nan, flags.astype(bool))


def trials_of(y: Column) -> dict[str, Array]:
    """The vector that a response adds to the arguments if it is columns of counts."""
    if isinstance(y, Factor) or y.ndim == 1:
        return {}
    return {"trials": reduce(np.logical_or, y.T)}  # Several times faster than `any` along a short axis.


def has_zero(vector: Array) -> bool:
    # `all` is the faster on a long vector, and takes three times as long to start.
    return bool(np.count_nonzero(vector) < len(vector) if len(vector) < LONG else not vector.all())


def _zeros(vectors: Vectors, arguments: Sequence[str]) -> Mask | None:
    """The rows in which any of these arguments is 0, or None if there are none."""
    rows = None
    for argument, vector in vectors.items():
        if argument in arguments and has_zero(vector):
            rows = either(rows, vector == 0)
    return rows


def left_out(vectors: Vectors) -> Mask | None:
    """The rows that lie outside the subset, or have no weight or no exposure. They may hold anything."""
    return _zeros(vectors, SELECTING)


def weightless(vectors: Vectors) -> Mask | None:
    """The rows that are left out though they are in the subset."""
    rows = _zeros(vectors, _WEIGHING)
    return rows if rows is None or "subset" not in vectors else rows & (vectors["subset"] == 1)


def count_rows(vectors: Vectors, labels: Labels, skip: Mask | None, n: int) -> tuple[float, float]:
    """How many observations the rows in use are, by their frequency weights, and how many they were sampled from."""
    counts = vectors.get("freq_weights")
    kept = True if skip is None else ~skip
    check_weights(counts, labels.freq_weights, skip)
    if counts is None:
        size = float(n if skip is None else np.count_nonzero(kept))
    else:
        size = float(counts.sum(dtype=np.float64, where=kept))
    if (sampling := vectors.get("sampling_weights")) is None:
        return size, size
    # Their product would hide two negative weights from the kernel, so they are checked here.
    check_weights(sampling, labels.sampling_weights, skip)
    check_weights(vectors.get("weights"), labels.weights, skip)
    with np.errstate(all="ignore"):
        units = sampling if counts is None else np.multiply(sampling, counts, dtype=np.float64)
    return size, float(units.sum(dtype=np.float64, where=kept))


def rescaled(vectors: Vectors, mean: float) -> Vectors:
    """The vectors with any sampling weights divided by their mean, so that their scale changes nothing."""
    if "sampling_weights" not in vectors:
        return vectors
    with np.errstate(all="ignore"):
        return {**vectors, "sampling_weights": np.divide(vectors["sampling_weights"], mean, dtype=np.float64)}


def normalised(vectors: Vectors, labels: Labels, skip: Mask | None, n: int) -> Vectors:
    """`rescaled`, for vectors that hold all of the rows."""
    if "sampling_weights" not in vectors:
        return vectors
    size, population = count_rows(vectors, labels, skip, n)
    return rescaled(vectors, population / size)


def set_vectors(rows: Rows, vectors: Vectors, labels: Labels) -> None:
    """Give the rows their weights and offsets. They have their design, `skip` and the offsets that a schema finds."""
    rows.weights = vectors.get("weights")
    rows.freq_weights = vectors.get("freq_weights")
    rows.sampling_weights = sampling = vectors.get("sampling_weights")
    if sampling is not None:
        with np.errstate(all="ignore"):
            rows.weights = sampling if rows.weights is None else rows.weights * sampling
    rows.left_out = None if rows.skip is None else left_out(vectors)
    if "offset" in vectors:
        rows.set_offsets(rows.offsets._replace(given=vectors["offset"]))
    if "exposure" in vectors:
        check_exposure(vectors["exposure"], labels.exposure, rows.skip)
        rows.set_offsets(rows.offsets._replace(exposure=vectors["exposure"]))


def complete_rows(
    rows: Rows,
    y: Column,
    vectors: Vectors,
    family: Family,
    labels: Labels,
    headings: Sequence[str] = (),
    classes: tuple[Any, ...] | None = None,
) -> tuple[Any, ...] | None:
    """`set_vectors` and then `set_response`, whose classes are returned."""
    set_vectors(rows, vectors, labels)
    classes = set_response(rows, y, family, labels, headings, classes)
    check_whole_counts(rows, labels, family)
    check_part_offsets(rows, family)
    if "exposure" in vectors:
        if len(family.parts) == 1:  # In a likelihood of several, it is the offset of the first.
            family._require_one_mean("An exposure")
        if family.link.name not in RATE_LINKS:
            raise InputError(
                f"The log of an exposure scales the mean only under a link such as log, and this is {family.link.name}."
                ' Give link="log", or an offset on the scale of the link.'
            )
        assert rows.y is not None
        events = rows.y if not isinstance(y, Factor) or y.missing is None else np.where(y.missing, 0, rows.y)
        refuse_unexposed_events(events, vectors, labels.y, labels)
    return classes


def refuse_unexposed_events(y: Any, vectors: Vectors, name: str, labels: Labels) -> None:
    """A row with no exposure has a mean of 0, so no event. `y` is a vector, or has a column for each of many fits."""
    if (unexposed := _zeros(vectors, ["exposure"])) is None:
        return
    ignored = _zeros(vectors, [argument for argument in SELECTING if argument != "exposure"])
    places = np.flatnonzero(unexposed if ignored is None else unexposed & ~ignored)
    events = y[places] > 0
    events = np.asarray(events if events.ndim == 1 else events.sum(axis=1) > 0).ravel()
    if events.any():
        raise InputError(
            f"{labels.exposure} is 0 {at_row(int(places[first(events)]))}, where {name} is above 0. Events need "
            "some exposure: correct it, or leave such rows out with subset=."
        )
