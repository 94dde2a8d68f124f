"""Every form of response as the numbers that the kernel reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._messages import listed, nearest
from .._types import Array, Mask
from ..errors import GLMWarning, InputError, warn
from ..families import Family
from .blocks import Rows
from .checks import check_weights, refuse_non_finite, refuse_where
from .columns.text_checks import check_spelling
from .columns.values import Column, Factor, as_factor, positions
from .columns.vectors import read_column, read_numbers
from .schema import Labels


def wants_labels(family: Family) -> bool:
    """Whether a vector of numbers would stand for classes."""
    return family.has_classes or family.success is not None


def warn_of_lost_order(dtype: object, name: str, family: Family) -> None:
    """For a response of that type. Polars reads pandas' categoricals from a file as its own, which have no order."""
    takes_sorted = family.response in ("binomial", "multinomial")  # An ordinal response is refused without an order.
    if type(dtype).__name__ == "Categorical" and takes_sorted and family.success is None:
        is_binomial = family.response == "binomial"
        role = "the last is the success" if is_binomial else "the first is the baseline class"
        warn(
            f"{name} is a Polars Categorical, which keeps no order of its labels, even from a file that has one. They "
            f"are sorted, and {role}. Cast it to an Enum for another order, or to String for this one"
            f"{', or give Binomial(success=...)' * is_binomial}.",
            GLMWarning,
        )


def read_response(y: Any, name: str, family: Family) -> Column:
    """The response as it was given: a vector, labels, or columns of counts."""
    if y is None:
        raise InputError(f"{name} is None. Give the response, one value a row.")
    column = read_column(y, name, wants_labels(family))
    if isinstance(column, Factor):
        if family.response != "number" and column.levels:
            return column
        return read_numbers(column, name, "Convert it to a numeric type, or use the binomial or multinomial family.")
    if column.ndim == 1:
        return column
    width = column.shape[1] if column.ndim == 2 else 0
    if width == 1:
        return column[:, 0]
    if (family.response == "binomial" and width == 2) or (family.response == "multinomial" and width > 1):
        return column
    other = {"binomial": ", or two columns: successes and failures", "multinomial": ", or a column of counts a class"}
    raise InputError(
        f"{name} has shape {column.shape}. The {family.name} family needs one value a row"
        f"{other.get(family.response, '')}."
    )


def set_response(
    rows: Rows,
    y: Column,
    family: Family,
    labels: Labels,
    headings: Sequence[str] = (),
    classes: tuple[Any, ...] | None = None,
) -> tuple[Any, ...] | None:
    """Fill in `rows.y`, with trials and weights for counts, and return the classes.

    `rows.skip` must be final. `headings` name the columns of counts. `classes` are given if these are not all the rows.
    """
    multinomial = family.response == "multinomial"
    success = family.success
    if not isinstance(y, Factor):
        if y.ndim == 2:
            if success is not None:
                raise InputError(f"{labels.y} is counts, so success={success!r} names nothing. Put successes first.")
            _set_counts(rows, y, labels, multinomial)
            return tuple(headings if len(headings) == y.shape[1] else range(y.shape[1])) if multinomial else None
        if not wants_labels(family):
            rows.y = y
            return None
        refuse_non_finite(y, labels.y, rows.skip)
    factor = as_factor(y)
    if classes is None:
        if not factor.declared:
            check_spelling(factor.used_levels(rows.skip), factor, labels.y)
        if family.has_classes:
            classes = _several_classes(factor, labels.y, rows.skip, family)
        else:
            classes = _binomial_classes(factor, labels.y, rows.skip, success)
    rows.y = factor.recode(positions(classes))
    if rows.weightless is not None:  # A row that is of no class cannot be handed to the kernel.
        rows.weightless = rows.weightless & (rows.y >= 0) & (True if factor.missing is None else ~factor.missing)
    return classes


def _set_counts(rows: Rows, counts: Array, labels: Labels, multinomial: bool) -> None:
    # Sums and products would hide a negative count or weight from the kernel, so they are checked here.
    for column in counts.T:
        refuse_non_finite(column, labels.y, rows.skip)
        refuse_where(column, lambda part: part < 0, labels.y, rows.skip, "Counts cannot be negative.")
    check_weights(rows.weights, labels.weights, rows.skip)
    with np.errstate(all="ignore"):
        trials = counts.sum(axis=1, dtype=np.float64)
        divisor = np.where(trials > 0, trials, 1.0)
        rows.y = counts / divisor[:, None] if multinomial else counts[:, 0] / divisor
        rows.weights = trials if rows.weights is None else trials * rows.weights
    rows.trials = trials


def _check_order(factor: Factor, classes: tuple[Any, ...], name: str) -> None:
    if not factor.ranks(classes):
        raise InputError(
            f"{name} is text ({listed(classes, 4)}), which has no order. For the ordinal family give numbers, an "
            "ordered pandas Categorical or a Polars Enum, or in a formula C(y, levels=[...]) from the lowest class up."
        )


def _several_classes(factor: Factor, name: str, skip: Mask | None, family: Family) -> tuple[Any, ...]:
    classes = factor.used_levels(skip)
    if len(classes) < 2:
        raise InputError(f"{name} has only the class {listed(classes)}. The {family.name} family needs two or more.")
    if family.response == "ordinal":
        _check_order(factor, classes, name)
    elif any(isinstance(label, float) and not label.is_integer() for label in classes):
        raise InputError(
            f"{name} holds fractions ({listed(classes, 4)}), but the multinomial family needs classes. "
            "Give text, whole numbers or a column of counts a class, or choose another family."
        )
    return classes


def _binomial_classes(factor: Factor, name: str, skip: Mask | None, success: Any) -> tuple[Any, ...]:
    classes = factor.levels if factor.declared and len(factor.levels) == 2 else factor.used_levels(skip)
    if len(classes) > 2:
        raise InputError(
            f"{name} has {len(classes):,} different values ({listed(classes)}), but a binomial response has two. "
            "Merge or correct them, or use the multinomial family."
        )
    if success is None:
        if len(classes) == 2:
            return classes
        raise InputError(
            f"{name} has only the label {listed(classes)}, which could mean success or failure. Code it as 0 or 1."
        )
    if success not in classes:
        raise InputError(
            f"success={success!r} is not a value of {name}, which has {', '.join(map(repr, classes))}."
            f"{nearest(success, [label for label in classes if isinstance(label, str)])}"
        )
    chosen = classes.index(success)
    return (classes[1 - chosen] if len(classes) == 2 else f"not {success}"), classes[chosen]
