"""Transforms that learn from the training rows: centring, orthogonal polynomials and splines.

Each learns once and names a function, with constants, that then treats every row by itself.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._messages import choose
from ..._types import Floats
from ..blocks import Spline
from .summaries import Observed

# Of a spline's range. A value at its end may come back just beyond it, as a float32 or a sum in another order does.
RANGE_ROUNDING = 1e-6
HIGHEST_DEGREE = 25  # Polynomials of a higher degree are inaccurate.
_MOST_DF = 1000  # A spline has a dense column for each, so more is likely to be a mistake that exhausts the memory.


@dataclass(frozen=True, eq=False)
class Roughness:
    """A smooth's penalties, a row for each. They are diagonal in its coefficients, or else in `root` times those.

    It has its shape if each coefficient has its sign in `signs`, where 0 allows both.
    """

    penalties: Floats
    root: Floats | None = None
    signs: Floats | None = None

    @property
    def width(self) -> int:
        return int(self.penalties.shape[1])

    def matrix(self, strengths: Floats) -> Floats:
        root = np.eye(self.width) if self.root is None else self.root
        return np.asarray(root.T * (strengths @ self.penalties) @ root)

    def after_free_column(self) -> Roughness:
        penalties = np.pad(self.penalties, ((0, 0), (1, 0)))
        if self.root is None or self.signs is None:
            return Roughness(penalties)
        root = np.pad(self.root, (1, 0))
        root[0, 0] = 1
        return Roughness(penalties, root, np.pad(self.signs, (1, 0)))


class Learned(NamedTuple):
    """The transform is APPLIERS[function](*columns, *constants). Its columns are labelled from `first_label`."""

    function: str
    constants: tuple[Any, ...]
    first_label: int = 1
    spans_intercept: bool = False
    roughness: Roughness | None = None


def whole_number(name: str, value: Any, least: int, most: int = _MOST_DF) -> int:
    if value != int(value) or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)


def scale(x: Observed, center: bool | float = True, scale: bool | float = True, ddof: float = 1) -> Learned:
    middle = x.mean() if center is True else float(center)
    spread = np.sqrt(x.variance(ddof, middle)) if scale is True else float(scale or 1)
    if not spread > 0 or (center is True and scale is True and np.ptp(x.range) == 0):
        raise ValueError("its values are all the same, so they cannot be scaled. Leave the term out.")
    return Learned("shifted", (middle, spread), 0)


def standardize(x: Observed, center: bool = True, rescale: bool = True, ddof: float = 0) -> Learned:
    return scale(x, center, rescale, ddof)


def _shifted(x: Floats, middle: Any, spread: Any) -> Any:
    return (x - middle) / spread


def _next_polynomial(x: Floats, columns: list[Floats], centres: Any, norms: Any, k: int) -> Any:
    """Stieltjes' recurrence for orthonormal q: norm[k+1] q[k+1] = (x - centre[k]) q[k] - norm[k] q[k-1]."""
    return (x - centres[k]) * columns[k] - (norms[k] * columns[k - 1] if k else 0.0)


def _polynomials(x: Floats, centres: Floats, norms: Floats) -> list[Floats]:
    columns = [np.full(len(x), 1 / norms[0])]
    for k in range(len(centres)):
        columns.append(_next_polynomial(x, columns, centres, norms, k) / norms[k + 1])
    return columns


def _last_moments(centres: Floats, norms: Floats, x: Floats) -> Any:
    square = _polynomials(x, centres, norms)[-1] ** 2
    return np.array([square, x * square]).T


def orthogonal_recurrence(x: Observed, degree: int) -> tuple[Floats, Floats]:
    """Each polynomial's norm and centre come from one sum, taken while its norm is still 1."""
    centres = np.empty(degree + 1)
    norms = np.ones(degree + 1)
    for k in range(degree + 1):
        square, moment = x.total(partial(_last_moments, centres[:k], norms))
        centres[k] = moment / square
        norms[k] = np.sqrt(square)
    return centres[:degree], norms


def orthogonal_columns(x: Floats, centres: Floats, norms: Floats) -> Floats:
    return np.array(_polynomials(x, centres, norms)[1:]).reshape(len(centres), len(x)).T


def poly(x: Observed, degree: int = 1, raw: bool = False) -> Learned:
    degree = whole_number("degree", degree, 1, HIGHEST_DEGREE)
    if raw:
        return Learned("powers", (np.arange(1.0, degree + 1),), 0)
    if (distinct := len(x.distinct(degree + 1))) <= degree:
        raise ValueError(f"the degree must be below the number of distinct values, which is {distinct}.")
    return Learned("orthogonal", orthogonal_recurrence(x, degree))


def _powers(x: Floats, exponents: Floats) -> Any:
    return np.array([x**exponent for exponent in np.asarray(exponents).tolist()]).T


def _quantile_knots(x: Observed, n_inner: int, lower: float, upper: float) -> Any:
    """Quantiles of the values or, if those tie with each other or with a bound, of the distinct values."""
    shares = np.linspace(0, 1, n_inner + 2)[1:-1]
    inner = x.quantiles(shares, lower, upper)
    if np.all(np.diff([lower, *inner, upper]) > 0):
        return inner
    distinct = x.distinct()
    if (count := np.count_nonzero((lower <= distinct) & (distinct <= upper))) < n_inner + 2:
        raise ValueError(f"it has many tied values, and {count} distinct ones are too few for its knots. Lower df.")
    return Observed(distinct).quantiles(shares, lower, upper)


def _knots(x: Observed, n_inner: int | None, knots: Any, lower: float | None, upper: float | None) -> Floats:
    """The two bounds, and between them the given knots or `n_inner` quantiles."""
    lower = x.range[0] if lower is None else lower
    upper = x.range[1] if upper is None else upper
    if knots is not None:
        if n_inner is not None:
            raise ValueError("give either df or knots, not both.")
        inner = np.sort(np.array(knots, dtype=float).ravel())
    else:
        inner = _quantile_knots(x, n_inner, lower, upper) if n_inner else np.empty(0)
    if not (lower < upper and np.all((lower < inner) & (inner < upper))):
        raise ValueError(f"the knots {inner.tolist()} must lie strictly between the bounds {lower:g} and {upper:g}.")
    return np.concatenate([[lower], inner, [upper]])


def accepted_range(knots: Floats, degree: int) -> tuple[float, float]:
    """The least and the greatest value that a spline takes if it refuses to extrapolate."""
    lower, upper = knots[degree], knots[-degree - 1]
    slack = RANGE_ROUNDING * (upper - lower)
    return lower - slack, upper + slack


def _spline(x: Floats, knots: Floats, coefficients: Floats, degree: int, outside: str) -> Any:
    """One column for each column of B-spline `coefficients`."""
    from scipy.interpolate import BSpline

    lower, upper = knots[degree], knots[-degree - 1]
    low, high = accepted_range(knots, degree) if outside == "raise" else (lower, upper)
    beyond = (x < low) | (x > high)
    if outside == "raise" and beyond.any():
        raise ValueError(
            f"{x[beyond][0]:g} lies outside the spline's range, {lower:g} to {upper:g}. Widen it with lower_bound and "
            'upper_bound, pass extrapolation="extend" or "clip", or use ns().'
        )
    spline = BSpline(knots, coefficients, degree, extrapolate="periodic" if outside == "periodic" else True)
    nearest = x.clip(lower, upper) if outside in ("raise", "clip", "linear") else x
    columns = spline(nearest)
    if outside == "linear" and beyond.any():
        columns[beyond] += (x - nearest)[beyond, None] * spline(nearest[beyond], nu=1)
    return columns


def _tensor(*arguments: Any) -> Floats:
    return Spline.tensor(arguments[:-2], *arguments[-2:]).matrix()


def bs(
    x: Observed,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "raise",
) -> Learned:
    """B-splines, as in R."""
    degree = whole_number("degree", degree, 0, HIGHEST_DEGREE)
    fewest = degree + bool(include_intercept)
    n_inner = None if df is None else whole_number("df", df, max(fewest, 1)) - fewest
    padded = np.pad(_knots(x, n_inner, knots, lower_bound, upper_bound), degree, mode="edge")
    dropped = int(not include_intercept)
    outside = choose("extrapolation", extrapolation, ("raise", "extend", "clip"))
    constants = padded, np.eye(len(padded) - degree - 1)[:, dropped:], degree, outside
    return Learned("spline", constants, dropped, bool(include_intercept))


def _orthogonal_to(constraints: Floats) -> Floats:
    """An orthonormal basis of the vectors that every row of `constraints` annihilates."""
    return np.linalg.qr(constraints.T, mode="complete").Q[:, len(constraints) :]


def ns(
    x: Observed,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Learned:
    """R's natural cubic splines: the B-splines with no curvature at the bounds, and straight beyond them."""
    from scipy.interpolate import BSpline

    n_inner = None if df is None else whole_number("df", df, 1) - 1
    padded = np.pad(_knots(x, n_inner, knots, lower_bound, upper_bound), 3, mode="edge")
    basis = np.eye(len(padded) - 4)[:, 1:]
    curvature = BSpline(padded, basis, 3)(padded[[0, -1]], nu=2)
    return Learned("spline", (padded, basis @ _orthogonal_to(curvature), 3, "linear"))


def cardinal_splines(points: Floats, is_cyclic: bool) -> Any:
    """Natural or cyclic cubics, as one BSpline. Each is 1 at one of the points and 0 at the others."""
    from scipy.interpolate import make_interp_spline

    count = len(points) - is_cyclic
    values = np.eye(count)[np.arange(len(points)) % count]
    return make_interp_spline(points, values, bc_type="periodic" if is_cyclic else "natural")


def _cardinal(cyclic: bool) -> Callable[..., Learned]:
    def learn(
        x: Observed,
        df: int | None = None,
        knots: Any = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: str | None = None,
    ) -> Learned:
        """mgcv's cubic regression splines, whose coefficients are the curve's values at the knots."""
        centred = constraints is not None and bool(choose("constraints", constraints, ("center",)))
        fewest = 2 - centred - cyclic
        n_inner = None if df is None else whole_number("df", df, max(fewest, 1)) - fewest
        points = _knots(Observed(x.distinct()) if n_inner else x, n_inner, knots, lower_bound, upper_bound)
        spline = cardinal_splines(points, cyclic)
        outside = "periodic" if cyclic else "linear"
        coefficients = spline.c
        if centred:
            totals = x.total(lambda values: _spline(values, spline.t, spline.c, 3, outside))
            coefficients = coefficients @ _orthogonal_to(totals[None, :])
        return Learned("spline", (spline.t, coefficients, 3, outside))

    return learn


SPLINES = ("bs", "ns", "cr", "cs", "cc")
LEARNERS: dict[str, Callable[..., Learned]] = {
    "center": lambda x: scale(x, scale=False),
    "scale": scale,
    "standardize": standardize,
    "poly": poly,
    "bs": bs,
    "ns": ns,
    "cr": _cardinal(cyclic=False),
    "cs": _cardinal(cyclic=False),
    "cc": _cardinal(cyclic=True),
}
APPLIERS: dict[str, Callable[..., Any]] = {
    "shifted": _shifted,
    "orthogonal": orthogonal_columns,
    "powers": _powers,
    "spline": _spline,
    "tensor": _tensor,
}
