"""Every function that an expression may call without the caller's help.

This table is the whole reach of a saved formula, so each entry only computes a new value from its arguments.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce, wraps
from inspect import signature
from itertools import pairwise
from operator import or_
from typing import Any

import numpy as np

from ..columns.grouping import code_type
from ..columns.values import Factor
from .summaries import SUMMARIES
from .transforms import APPLIERS

_LABEL_DIGITS = range(7, 18)  # Seven show a break as it was typed, and 17 tell any two float64 apart.


def call_as(name: str, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """The function's value. If the arguments do not fit it, the error gives it the name that it has in a formula."""
    try:
        return function(*args, **keywords)
    except TypeError:
        expected = signature(function)
        try:
            expected.bind(*args, **keywords)
        except TypeError as mismatch:
            names = ", ".join(each.name for each in expected.parameters.values() if each.kind != each.KEYWORD_ONLY)
            raise TypeError(f"the arguments do not fit {name}({names}): {mismatch}.") from None
        raise


def _is_text(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "OUS"


def as_floats(value: Any) -> Any:
    """Arithmetic is in float64, so that whole numbers cannot overflow and True + True is 2."""
    if _is_text(value):
        raise TypeError("it does arithmetic on text. Convert the column to numbers.")
    return np.asarray(value, dtype=np.float64)


def _elementwise(ufunc: Any) -> Callable[..., Any]:
    """The ufunc of its operands alone, since NumPy would write into a further argument."""
    if ufunc.nin == 1:
        return lambda x, /: ufunc(as_floats(x))
    return lambda a, b, /: ufunc(as_floats(a), as_floats(b))


def _check_comparable(a: Any, b: Any) -> None:
    if _is_text(a) != _is_text(b) and np.size(a) and np.size(b):
        raise TypeError("it compares text with a number, and they are never equal.")


def _equal(a: Any, b: Any) -> Any:
    _check_comparable(a, b)
    return np.asarray(a) == np.asarray(b)


def _is_in(x: Any, values: Any) -> Any:
    values = list(values)
    _check_comparable(x, values)
    return np.isin(x, values)


def _undefined(value: Any) -> Any:
    return np.isnan(value) if np.asarray(value).dtype.kind == "f" else False


def _with_nan(result: Any, undefined: Any) -> Any:
    return np.where(undefined, np.array(None if _is_text(result) else np.nan), result) if np.any(undefined) else result


def _keeping_nan(test: Callable[..., Any], n_tested: int = 2) -> Callable[..., Any]:
    """A test of NaN is NaN, as in R, so that log(-1) > 0 is reported and does not pass for false."""

    @wraps(test)
    def apply(*operands: Any, **options: Any) -> Any:
        return _with_nan(test(*operands, **options), reduce(or_, map(_undefined, operands[:n_tested]), False))

    return apply


def _rounded(value: Any, single: bool) -> Any:
    """Numbers as float32, if a comparison is to be made in `single` precision."""
    return np.asarray(value, dtype=np.float32) if single and not _is_text(value) else value


def _comparison(test: Callable[[Any, Any], Any], n_tested: int = 2) -> Callable[..., Any]:
    return _keeping_nan(lambda a, b, *, single=False: test(_rounded(a, single), _rounded(b, single)), n_tested)


def _digitize(x: Any, bins: Any, right: bool = False, *, single: bool = False) -> Any:
    return np.digitize(_rounded(as_floats(x), single), _rounded(bins, single), right)


def _connective(name: str) -> Callable[..., Any]:
    """`and` or `or`, which one decisive side settles even if the other is NaN."""

    def apply(a: Any, b: Any) -> Any:
        # Unless it is settled, the answer changes when NaN, which NumPy takes for true, is taken for false.
        result = _UFUNCS[name](a, b)
        return _with_nan(result, result != _UFUNCS[name](*(np.where(_undefined(x), False, x) for x in (a, b))))

    return apply


def _select(conditions: Any, choices: Any, default: Any = 0) -> Any:
    if len(conditions) != len(choices):
        raise ValueError("np.select takes one choice for each condition.")
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = _NUMPY["where"](condition, choice, default)
    return default


def _log(x: Any, base: Any = None) -> Any:
    return np.log(as_floats(x)) if base is None else np.log(as_floats(x)) / np.log(as_floats(base))


def _as_type(x: Any, kind: Any) -> Any:
    if kind not in (float, int, bool, "float", "int", "bool"):
        raise TypeError("astype takes float, int or bool. To make a factor, use C().")
    numbers = np.asarray(x, dtype=np.float64)
    return numbers != 0 if kind in (bool, "bool") else np.trunc(numbers) if kind in (int, "int") else numbers


def _cut(
    x: Any, breaks: Any, labels: Any = None, right: bool = True, include_lowest: bool = False, *, single: bool = False
) -> Factor:
    """R's bands. A value outside them is an error, where R would drop its row without a word."""
    values = as_floats(x)
    edges = as_floats(breaks)
    if values.ndim != 1 or edges.ndim != 1 or len(edges) < 2 or not np.all(edges[:-1] < edges[1:]):
        raise ValueError("cut takes a column and a list of increasing breaks, as in cut(age, [0, 25, 60, inf]).")
    n_bands = len(edges) - 1
    levels = _band_labels(edges, right, include_lowest) if labels is None else [str(label) for label in labels]
    if not len(set(levels)) == len(levels) == n_bands:
        raise ValueError(f"give a different label to each of the {n_bands} bands.")
    values = _rounded(values, single)
    edges = _rounded(edges, single)
    codes = edges.searchsorted(values, "left" if right else "right") - 1
    if include_lowest:
        codes[values == edges[0 if right else -1]] = 0 if right else n_bands - 1
    if (outside := (codes < 0) | (codes == n_bands)).any():
        raise ValueError(
            f"{values[outside][0]:g} lies in none of the bands. Add the break -inf or inf, or close the outer band "
            "with include_lowest=True."
        )
    return Factor(codes.astype(code_type(n_bands)), tuple(levels), declared=True, is_ordered=True)


def _band_labels(edges: Any, right: bool, include_lowest: bool) -> list[str]:
    """Such as (25, 60], with as many digits as tell the breaks apart."""
    for digits in _LABEL_DIGITS:
        words = [f"{edge:.{digits}g}" for edge in edges]
        if len(set(words)) == len(words):
            break
    labels = [f"({low}, {high}]" if right else f"[{low}, {high})" for low, high in pairwise(words)]
    if include_lowest:
        outer = 0 if right else -1
        labels[outer] = f"[{labels[outer][1:-1]}]"
    return labels


_UFUNCS = {
    name: _elementwise(value)
    for name, value in vars(np).items()
    if isinstance(value, np.ufunc) and value.signature is None and value.nout == 1
}
_ORDERINGS = ("less", "less_equal", "greater", "greater_equal")
_NUMPY: dict[str, Callable[..., Any]] = _UFUNCS | {
    **{name: _comparison(_UFUNCS[name]) for name in _ORDERINGS},
    "logical_not": _keeping_nan(_UFUNCS["logical_not"]),
    **{name: _connective(name) for name in ("logical_and", "logical_or")},
    "equal": _comparison(_equal),
    "not_equal": _comparison(lambda a, b: ~_equal(a, b)),
    "isin": _comparison(_is_in, 1),
    "where": _keeping_nan(lambda condition, x, y: np.where(condition, x, y), 1),
    "clip": lambda x, a_min=None, a_max=None: np.clip(as_floats(x), a_min, a_max),
    "round": lambda x, decimals=0: np.round(as_floats(x), decimals),
    "select": _select,
    "column_stack": lambda columns: np.column_stack(columns),
    "digitize": _keeping_nan(_digitize, 1),
}
_SHORT_NAMES = ("abs", "sqrt", "exp", "exp2", "expm1", "log2", "log10", "log1p", "sin", "cos", "tan", "floor", "round")

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"np.{name}": function for name, function in _NUMPY.items()},
    **{name: _NUMPY[name] for name in _SHORT_NAMES},
    **{f"learned.{name}": function for name, function in APPLIERS.items()},
    "I": lambda x: x,
    "log": _log,
    "exp10": lambda x: 10.0 ** as_floats(x),
    "ceiling": _NUMPY["ceil"],
    "pmin": _NUMPY["minimum"],
    "pmax": _NUMPY["maximum"],
    "ifelse": _NUMPY["where"],
    "clip": lambda x, lower=None, upper=None: np.clip(as_floats(x), lower, upper),
    "astype": _as_type,
    "cut": _cut,
    "[]": lambda *items: list(items),
    "c": lambda x, /, *more: np.hstack((x, *more)).tolist(),
    "cbind": lambda x, /, *more: np.column_stack(np.broadcast_arrays(*map(as_floats, (x, *more)))),
}

# These take the keyword `single`.
COMPARISONS = frozenset({"cut", *(f"np.{name}" for name in (*_ORDERINGS, "equal", "not_equal", "isin", "digitize"))})

# x.name(...) means function(x, ...), as it would for a pandas series.
METHODS = {name: name for name in (*SUMMARIES, "abs", "round", "clip", "astype") if name != "sd"} | {
    "std": "sd",
    "isin": "np.isin",
}
