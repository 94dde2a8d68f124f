"""Finding the values that a fit cannot use, and saying where they are.

The kernel notices a bad value for free but cannot name it. These scans run afterwards, in bounded memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .._messages import at_row
from .._types import Array, Mask
from ..errors import InputError
from ..families import Family
from ..families.distributional import Beta, Distributional
from .blocks import Design, Numeric, Rows, Sparse, row_chunks
from .columns.values import first
from .counts import are_fractions, fractions
from .schema import Labels, Prepared

_MISSING_REMEDY = 'Fill it in, or leave incomplete rows out with missing="drop".'
_INFINITE_REMEDY = "Infinity, often from the log of zero or a division by zero, is never usable: correct or remove it."
Test = Callable[[Array], Mask]
Cells = Iterator[tuple[Array, Array, Array]]


def _find(values: Array, is_bad: Test, skip: Mask | None) -> int | None:
    for rows in row_chunks(len(values)):
        bad = is_bad(values[rows]) if skip is None else is_bad(values[rows]) & ~skip[rows]
        if bad.any():
            return int(rows.start) + first(bad)
    return None


def refuse_where(values: Array, is_bad: Test, name: str, skip: Mask | None, remedy: str) -> None:
    """Raise at the first bad value of a vector."""
    if (row := _find(values, is_bad, skip)) is not None:
        raise InputError(f"{name} is {values[row]} {at_row(row)}. {remedy}")


def _not_finite(values: Array) -> Mask:
    return ~np.isfinite(values)


def non_finite_error(name: str, value: float, row: int) -> InputError:
    if np.isnan(value):
        return InputError(f"{name} is missing (NaN or null) {at_row(row)}. {_MISSING_REMEDY}")
    return InputError(f"{name} is {value} {at_row(row)}. {_INFINITE_REMEDY}")


def refuse_non_finite(values: Array | None, name: str, skip: Mask | None, *, allow_nan: bool = False) -> None:
    """Raise at the first infinity, or NaN unless it is allowed, of a vector or of each column of a narrow matrix."""
    if values is None or values.dtype.kind != "f":
        return
    for vector in [values] if values.ndim == 1 else values.T:
        if (row := _find(vector, np.isinf if allow_nan else _not_finite, skip)) is not None:
            raise non_finite_error(name, vector[row], row)


def check_weights(weights: Array | None, name: str, skip: Mask | None) -> None:
    if weights is not None:
        refuse_non_finite(weights, name, skip)
        refuse_where(weights, lambda part: part < 0, name, skip, "A weight cannot be negative; 0 leaves a row out.")


def check_exposure(exposure: Array | None, name: str, skip: Mask | None, *, allow_nan: bool = False) -> None:
    if exposure is not None:
        refuse_non_finite(exposure, name, skip, allow_nan=allow_nan)
        refuse_where(exposure, lambda part: part < 0, name, skip, "An exposure cannot be negative, and is not a log.")


def flagged_cells(design: Design, is_bad: Test) -> Cells:
    """The rows, columns and values of the design's floating-point entries that fail a test, a chunk at a time."""
    start = int(design.intercept)
    for block in design.blocks:
        if isinstance(block, Sparse):
            cells = _flagged_sparse(block, is_bad)
        elif isinstance(block, Numeric):
            cells = _flagged_dense(block.values, block.columns, is_bad)
        else:
            cells = iter(()) if block.by is None else _flagged_dense(block.by[:, None], None, is_bad)
        for rows, columns, values in cells:
            yield rows, start + columns, values
        start += block.width


def _flagged_sparse(block: Sparse, is_bad: Test) -> Cells:
    csr = block.csr
    position = np.full(csr.shape[1], -1)
    position[block.columns] = np.arange(block.width)
    for part in row_chunks(csr.nnz):
        entries = part.start + np.flatnonzero(is_bad(csr.data[part]))
        entries = entries[position[csr.indices[entries]] >= 0]
        yield csr.indptr.searchsorted(entries, side="right") - 1, position[csr.indices[entries]], csr.data[entries]


def _flagged_dense(values: Array, columns: Array | None, is_bad: Test) -> Cells:
    if values.dtype.kind != "f":
        return
    for part in row_chunks(*values.shape):
        chunk = values[part] if columns is None else values[part][:, columns]
        if (bad := is_bad(chunk)).any():
            rows, found = bad.nonzero()
            yield part.start + rows, found, chunk[rows, found]


def check_design(design: Design, names: Sequence[str], skip: Mask | None, *, allow_nan: bool = False) -> None:
    """Raise at the first row of the design that holds infinity or, unless it is allowed, NaN."""
    worst: tuple[int, int, float] | None = None
    for rows, columns, values in flagged_cells(design, np.isinf if allow_nan else _not_finite):
        kept = np.arange(len(rows)) if skip is None else np.flatnonzero(~skip[rows])
        if len(kept) and (worst is None or rows[kept[0]] < worst[0]):
            worst = int(rows[kept[0]]), int(columns[kept[0]]), float(values[kept[0]])
    if worst is not None:
        raise non_finite_error(f"Column {names[worst[1]]!r}", worst[2], worst[0])


def _support_remedy(y: Array, family: Family, skip: Mask | None) -> str:
    needs = f"The {family.name} family needs a response in {family.support}."
    if isinstance(family, Beta) and _find(y, lambda part: (part < 0) | (part > 1), skip) is None:
        return (
            f"{needs} Its density is 0 or infinite at exactly 0 and 1. Use the quasibinomial family, which allows "
            "them; or model those rows apart; or, if they are only rounded, move all n responses inwards with "
            "(y * (n - 1) + 0.5) / n."
        )
    if family.response != "binomial":
        return f"{needs} Correct or remove such rows, or choose a family that allows them."
    if _find(y, lambda part: (part != 1) & (part != 2), skip) is None:
        return f"{needs} This one is coded 1 and 2: subtract 1, or name the success, as in Binomial(success=2)."
    return (
        f"{needs} Give 0 and 1, proportions with the trials as weights, or two columns (successes, failures); "
        "for any other two values, name the success with Binomial(success=...)."
    )


def _has_weight(rows: Rows) -> bool:
    weights = Rows(Design(rows.design.n, False, ()), None, rows.weights, rows.freq_weights, skip=rows.skip)
    with np.errstate(all="ignore"):
        return any((weights.take(part).total_weights() > 0).any() for part in row_chunks(rows.design.n))


def check_part_offsets(rows: Rows, family: Family, *, allow_nan: bool = False) -> None:
    """The kernel's survey sees only the mean's."""
    for part, offset in zip(family.parts[1:], rows.design.offsets, strict=True):
        refuse_non_finite(offset, f"The offset of {part}=", rows.skip, allow_nan=allow_nan)


def check_whole_counts(rows: Rows, labels: Labels, family: Family) -> None:
    """Where the zeros have a part of their own, the likelihood is of the counts themselves and not only their mean."""
    if not (isinstance(family, Distributional) and family.zeros and family._has_counts):
        return
    if rows.y is not None and rows.y.dtype.kind == "f" and are_fractions(rows.y, None, rows.skip):
        remedy = (
            f"With {family.zeros}=, the {family.base.name} family needs whole counts. For rates, give the counts with "
            "exposure=; for amounts, use the gamma family with hurdle=."
        )
        refuse_where(rows.y, fractions, labels.y, rows.skip, remedy)


def refuse_bad_vectors(rows: Rows, labels: Labels, family: Family) -> None:
    """Raise at the first bad value of the response, the weights or the offset. Counts and labels come checked."""
    skip = rows.skip
    if rows.y is not None and rows.trials is None and not family.has_classes:
        refuse_non_finite(rows.y, labels.y, skip)
        if (row := _find(rows.y, lambda part: ~family.support.contains(part), skip)) is not None:
            raise InputError(f"{labels.y} is {rows.y[row]} {at_row(row)}. {_support_remedy(rows.y, family, skip)}")
    check_weights(rows.weights, labels.weights, skip)
    check_weights(rows.freq_weights, labels.freq_weights, skip)
    refuse_non_finite(rows.offset, labels.offset, skip)


def explain_bad_values(prepared: Prepared, family: Family) -> None:
    """Raise the InputError for the first value that the kernel cannot use, if there is one."""
    rows = prepared.rows
    labels = prepared.labels
    refuse_bad_vectors(rows, labels, family)
    check_design(rows.design, prepared.schema.names, rows.skip)
    if not _has_weight(rows):
        weights = labels.weights if rows.trials is None else f"the trials of {labels.y}, or {labels.weights}"
        given = [(weights, rows.weights), (labels.freq_weights, rows.freq_weights)]
        culprits = " times ".join(name for name, vector in given if vector is not None)
        raise InputError(f"Every row has zero weight ({culprits}), so there is nothing to fit. Give some row weight.")
