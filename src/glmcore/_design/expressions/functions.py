"""Every function that an expression may call without the caller's help.

This table is the whole reach of a saved formula, so each entry only computes a new value from its arguments.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .transforms import APPLIERS, Observed


def _is_text(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "OUS"


def as_floats(value: Any) -> Any:
    """Arithmetic is in float64, so that whole numbers cannot overflow and True + True is 2."""
    if _is_text(value):
        raise TypeError("it does arithmetic on text. Convert the column to numbers.")
    return np.asarray(value, dtype=np.float64)


def _elementwise(ufunc: Any) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        if len(operands) != ufunc.nin:  # NumPy would write into a further one.
            raise TypeError(f"{ufunc.__name__} takes {ufunc.nin} argument(s), not {len(operands)}.")
        return ufunc(*map(as_floats, operands))

    return apply


def _on_floats(function: Callable[..., Any], **defaults: Any) -> Callable[..., Any]:
    return lambda x, *options, **named: function(as_floats(x), *options, **(defaults | named))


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


def _log(x: Any, base: Any = None) -> Any:
    return np.log(as_floats(x)) if base is None else np.log(as_floats(x)) / np.log(as_floats(base))


def _as_type(x: Any, kind: Any) -> Any:
    if kind not in (float, int, bool, "float", "int", "bool"):
        raise TypeError("astype takes float, int or bool. To make a factor, use C().")
    numbers = np.asarray(x, dtype=np.float64)
    return numbers != 0 if kind in (bool, "bool") else np.trunc(numbers) if kind in (int, "int") else numbers


_UFUNCS = {
    name: _elementwise(value)
    for name, value in vars(np).items()
    if isinstance(value, np.ufunc) and value.signature is None and value.nout == 1
}
_NUMPY: dict[str, Callable[..., Any]] = _UFUNCS | {
    "equal": _equal,
    "not_equal": lambda a, b: ~_equal(a, b),
    "isin": _is_in,
    "where": lambda condition, x, y: np.where(condition, x, y),
    "clip": lambda x, a_min=None, a_max=None: np.clip(as_floats(x), a_min, a_max),
    "round": lambda x, decimals=0: np.round(as_floats(x), decimals),
    "select": lambda conditions, choices, default=0: np.select(conditions, choices, default),
    "column_stack": lambda columns: np.column_stack(columns),
    "digitize": lambda x, bins, right=False: np.digitize(as_floats(x), bins, right),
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
    "[]": lambda *items: list(items),
    "c": lambda *values: np.hstack(values).tolist(),
    "cbind": lambda *columns: np.column_stack(np.broadcast_arrays(*map(as_floats, columns))),
}

# Summaries of a column. They become constants when a model is fitted, so a saved formula never holds one.
SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": _on_floats(np.mean),
    "median": _on_floats(np.median),
    "quantile": _on_floats(np.quantile),
    "sum": _on_floats(np.sum),
    "sd": _on_floats(np.std, ddof=1),
    "var": _on_floats(np.var, ddof=1),
    "min": lambda x: as_floats(x).min(),
    "max": lambda x: as_floats(x).max(),
}


def _mean(x: Observed) -> Any:
    return x.total(np.positive) / x.size


def _variance(x: Observed, ddof: float = 1) -> Any:
    mean = _mean(x)
    return x.total(lambda values: (values - mean) ** 2) / (x.size - ddof)


def _quantile(x: Observed, q: Any) -> Any:
    return x.quantiles(np.asarray(q, dtype=float), *x.ranges[0])


# The same, of values that are not all at hand.
OBSERVED_SUMMARIES: dict[str, Callable[..., Any]] = {
    "mean": _mean,
    "median": lambda x: _quantile(x, 0.5),
    "quantile": _quantile,
    "sum": lambda x: x.total(np.positive),
    "sd": lambda x, ddof=1: np.sqrt(_variance(x, ddof)),
    "var": _variance,
    "min": lambda x: x.ranges[0, 0],
    "max": lambda x: x.ranges[0, 1],
}

# x.name(...) means function(x, ...), as it would for a pandas series.
METHODS = {name: name for name in (*SUMMARIES, "abs", "round", "clip", "astype") if name != "sd"} | {
    "std": "sd",
    "isin": "np.isin",
}
