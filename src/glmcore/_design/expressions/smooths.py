"""The bases of `s` and `te`. They span mgcv's functions and have its penalties (Wood 2017, chapter 5).

Each is written in the eigenvectors of its penalty. So every penalty is diagonal, even a tensor's, and the constant
and the straight line, which it leaves free, are columns of their own.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ..._messages import choose
from ..._types import Floats
from ..blocks import Spline
from ..pieces import CUBIC, Pieces
from .summaries import Observed
from .transforms import Learned, Roughness, cardinal_splines, whole_number

SMOOTHS = ("s", "te")
SHAPES = {"increasing": 1, "decreasing": -1, "convex": 1, "concave": -1}  # the sign of each one's coefficients
USUAL_K = {"s": 10, "te": 5}
MOST_K = 1000  # functions in one smooth, whose products are dense
WIDENING = 0.001  # of a P-spline's range at each end, as in mgcv
GAUSS_POINTS = (1 + np.array([-1, 1]) / np.sqrt(3)) / 2  # in (0, 1). They integrate a squared line exactly.


class Margin(NamedTuple):
    """Functions of one number that add up to 1."""

    knots: Floats
    coefficients: Floats  # of the B-splines, a column for each function
    outside: str
    line: Floats | None  # the combination that is a straight line, unless they are cyclic
    root: Floats  # R, where the penalty is R'R

    def eigenbasis(self) -> tuple[Floats, Floats]:
        """Orthonormal combinations, with the constant and any line first, and the penalty on each."""
        ones = np.ones(self.coefficients.shape[1])
        free = np.column_stack([ones] if self.line is None else [ones, self.line])
        count = free.shape[1]
        basis = np.linalg.qr(free, mode="complete").Q
        basis[:, :count] *= np.sign((basis[:, :count] * free).sum(axis=0))
        # The root keeps the small eigenvalues accurate, even where the knots are very uneven.
        _, sizes, vectors = np.linalg.svd(self.root @ basis[:, count:], full_matrices=False)
        wiggles = basis[:, count:] @ vectors[::-1].T
        basis[:, count:] = wiggles * np.sign(np.cos(np.arange(len(ones))) @ wiggles)  # LAPACK's signs are arbitrary.
        return basis, np.r_[np.zeros(count), sizes[::-1] ** 2]

    def constants(self, combinations: Floats) -> tuple[Floats, Floats, int, str]:
        """Those functions, as `learned.spline` takes them."""
        return self.knots, self.coefficients @ combinations, CUBIC, self.outside


def _curvature_root(knots: Floats, coefficients: Floats) -> Floats:
    """For the integral of f''(x)^2, with x scaled to run from 0 to 1."""
    from scipy.interpolate import BSpline

    unit = (knots - knots[CUBIC]) / (knots[-CUBIC - 1] - knots[CUBIC])
    breaks = unit[CUBIC:-CUBIC]
    lengths = np.diff(breaks)
    points = (breaks[:-1, None] + lengths[:, None] * GAUSS_POINTS).ravel()
    return np.asarray(BSpline(unit, coefficients, CUBIC)(points, nu=2) * np.sqrt(lengths / 2).repeat(2)[:, None])


def _regression_spline(points: Floats, is_cyclic: bool) -> Margin:
    length = points[-1] - points[0]
    unit = (points - points[0]) / length
    spline = cardinal_splines(unit, is_cyclic)
    knots = points[0] + length * spline.t
    root = _curvature_root(spline.t, spline.c)
    return Margin(knots, spline.c, "periodic" if is_cyclic else "linear", None if is_cyclic else unit, root)


def _b_splines(knots: Floats, by_differences: bool) -> Margin:
    count = len(knots) - CUBIC - 1
    each = np.eye(count)
    line = np.convolve(knots[1:-1] - knots[0], np.ones(CUBIC), "valid")  # Greville's abscissae
    root = np.diff(each, 2, axis=0) if by_differences else _curvature_root(knots, each)
    return Margin(knots, each, "linear", (line - line[0]) / np.ptp(line), root)


def _margin(x: Observed, k: Any, usual: int, kind: str, ends: Sequence[Any], has_shape: bool = False) -> Margin:
    """A shape is a bound on differences of B-splines' coefficients, so it takes those in place of `cr`'s functions."""
    fewest = 3 if kind == "cr" and not has_shape else 4
    count = usual if k is None else whole_number("k", k, fewest, MOST_K)
    distinct = len(x.distinct(count))
    if distinct < 3 or (kind != "ps" and distinct < (fewest if k is None else count)):
        remedy = f"Give k={distinct} or less." if distinct >= fewest else "Make it a plain term, or a factor."
        raise ValueError(f"a column has {distinct} distinct values, which is too few for k={count}. {remedy}")
    count = max(min(count, distinct), fewest) if k is None else count
    lower, upper = (end if given is None else float(given) for given, end in zip(ends, x.range, strict=True))
    if not lower <= x.range[0] <= x.range[1] <= upper:
        raise ValueError(f"its values run from {x.range[0]:g} to {x.range[1]:g}, which is beyond its bounds.")
    if kind == "ps":
        places = np.arange(-CUBIC, count + 1) / (count - CUBIC)
        return _b_splines(lower + (upper - lower) * ((1 + 2 * WIDENING) * places - WIDENING), by_differences=True)
    points = x.even_knots(count - 2 * has_shape, lower, upper)
    if has_shape:
        return _b_splines(np.pad(points, CUBIC, mode="edge"), by_differences=False)
    return _regression_spline(points, kind == "cc")


def _totals(margins: Sequence[Pieces], x: Observed) -> Floats:
    arguments = x.values.reshape(len(x.values), len(margins)).T
    return Spline.of(list(arguments), margins).totals(x.counts)


def _means(x: Observed, constants: Sequence[tuple[Any, ...]]) -> Floats:
    """Of every product of the margins' functions, over all rows."""
    return np.asarray(x.summed(partial(_totals, [Pieces.of(*each) for each in constants])) / x.size)


def _bounded_form(line: Floats, shape: str) -> tuple[Floats, Floats]:
    """Combinations of B-splines that have the shape if their coefficients have these signs. 0 is either sign."""
    if shape in ("increasing", "decreasing"):
        return np.tri(len(line))[:, 1:], np.full(len(line) - 1, float(SHAPES[shape]))
    hinges = (line[:, None] - line[:-1]).clip(0)
    return hinges, np.r_[0.0, np.full(len(line) - 2, SHAPES[shape])]


def s(
    x: Observed,
    k: int | None = None,
    bs: str = "cr",
    shape: str | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Learned:
    """A curve that sums to 0 over the rows."""
    if str(bs).lower() == "re":
        raise ValueError("a random effect is written (1 | g).")
    kind = choose("bs", bs, ("cr", "ps", "cc"))
    shape = None if shape is None else choose("shape", shape, SHAPES)
    margin = _margin(x, k, USUAL_K["s"], kind, (lower_bound, upper_bound), shape is not None)
    basis, penalty = margin.eigenbasis()
    columns = basis[:, 1:]
    roughness = Roughness(penalty[None, 1:])
    if shape is not None:
        if margin.line is None or kind == "cc":
            raise ValueError(f"a cyclic curve cannot be {shape}.")
        columns, signs = _bounded_form(margin.line, shape)
        roughness = Roughness(roughness.penalties, basis[:, 1:].T @ columns, signs)
    return Learned("spline", margin.constants(columns - _means(x, [margin.constants(columns)])), roughness=roughness)


def _for_each(value: Any, name: str, count: int) -> list[Any]:
    values = [value] * count if value is None or np.isscalar(value) else list(value)
    if len(values) != count:
        raise ValueError(f"give one {name}, or one for each of its {count} columns.")
    return values


def te(
    each: Sequence[Observed],
    together: Observed,
    k: Any = None,
    bs: Any = "cr",
    lower_bound: Any = None,
    upper_bound: Any = None,
) -> Learned:
    """A surface that sums to 0 over the rows, with a penalty along each of its columns."""
    options = {"k": k, "bs": bs, "lower_bound": lower_bound, "upper_bound": upper_bound}
    given = zip(each, *(_for_each(value, name, len(each)) for name, value in options.items()), strict=True)
    margins = [_margin(x, own, USUAL_K["te"], choose("bs", kind, ("cr", "cc")), ends) for x, own, kind, *ends in given]
    bases, penalties = zip(*(margin.eigenbasis() for margin in margins), strict=True)
    if (width := int(np.prod([len(basis) for basis in bases], dtype=float))) > MOST_K:
        raise ValueError(f"it would have {width:,} functions, and the limit is {MOST_K:,}. Lower k.")
    constants = [margin.constants(basis) for margin, basis in zip(margins, bases, strict=True)]
    along = [reduce(np.kron, [p if p is own else np.ones(len(p)) for p in penalties]) for own in penalties]
    # The first product is the constant.
    return Learned("tensor", (constants, _means(together, constants)[1:]), roughness=Roughness(np.array(along)[:, 1:]))
