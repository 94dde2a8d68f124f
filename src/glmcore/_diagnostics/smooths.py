"""Whether each smooth's k was large enough: a score test of the functions that twice as many knots would add."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import inf, prod

import numpy as np

from .._data.basis import Basis
from .._data.passes import sums_at
from .._data.piece import Piece
from .._design.blocks import Design, Rows, Spline
from .._design.pieces import CUBIC, Pieces
from .._design.schema import Shrunk
from .._inference.absorbed import unseparated
from .._inference.significance import significance
from .._kernel import kernel
from .._linalg.semidefinite import block_solver
from .._linalg.unit_rows import unit_rows
from .._optimise.estimate import Estimate
from .._optimise.smoothing import penalty_blocks
from .._results.fit import Fit, require_fit
from .._table import Table
from ..errors import InputError

MOST_FUNCTIONS = 1500  # of a finer tensor. Beyond that its knots stay, and only its ends are freed.
LEAST_LEFT = 1e-7  # of a finer function's information, once the model's own columns are partialled out


def _finer(margin: Pieces, parts: int) -> Pieces:
    """Cubic B-splines, with each interval cut into so many."""
    breaks = margin.origins[1:]
    finer = np.interp(np.arange((len(breaks) - 1) * parts + 1) / parts, np.arange(len(breaks)), breaks)
    knots = np.pad(finer, CUBIC, mode="edge")
    return Pieces.of(knots, np.eye(len(finer) + CUBIC - 1), CUBIC, "linear")


def _with_finer(estimate: Estimate, curve: Shrunk, piece: Piece) -> Rows:
    """The rows with the fit as their offset, and a finer basis after their own columns."""
    design = piece.rows.design
    (block,) = design.select(np.array([curve.columns.stop - 1])).blocks
    assert isinstance(block, Spline)
    parts = 2 if prod(2 * len(margin.origins) for margin in block.margins) <= MOST_FUNCTIONS else 1
    finer = replace(Spline.of(block.arguments, [_finer(margin, parts) for margin in block.margins]), by=block.by)
    return replace(unseparated(estimate, piece), design=Design(design.n, design.intercept, (*design.blocks, finer)))


def _score_test(fit: Fit, curve: Shrunk) -> tuple[float, int]:
    """The chi-square and its degrees of freedom. The curve's own penalty is lifted, and the others stay."""
    from scipy.sparse import coo_array

    estimate = fit._estimate
    assert estimate.strengths is not None
    source = fit._rows("check_smooths").source().transform(estimate.basis, partial(_with_finer, estimate, curve))
    basis = Basis(source.sample(Basis()).data.centre)
    piece = source.sample(basis)
    width = piece.data.width
    sums = sums_at(source, estimate.family, basis, np.zeros(width), kernel.WITH_EXPECTED)
    score = piece.score_of(sums)
    matrix = piece.matrix_of(sums)
    for group, block in penalty_blocks(fit._schema.shrunk, estimate.strengths):
        if group is not curve:
            penalty = coo_array(block)
            first = group.columns.start
            matrix.add_entries(first + penalty.row, first + penalty.col, penalty.data)
            score[group.columns] -= block @ estimate.finite[group.columns]
    new = np.arange(estimate.width, width)
    crossed = matrix.times(unit_rows(width, new))
    shares = block_solver(matrix, np.arange(width) < estimate.width)(crossed)
    sizes = np.sqrt(np.where(crossed[:, new].diagonal() > 0, crossed[:, new].diagonal(), inf))
    values, vectors = np.linalg.eigh((crossed[:, new] - shares @ crossed.T) / sizes / sizes[:, None])
    is_tested = values > LEAST_LEFT
    left = (score[new] - shares @ score) / sizes @ vectors[:, is_tested]
    return float(left**2 @ (1 / values[is_tested])) / estimate.dispersion, int(is_tested.sum())


def check_smooths(fit: Fit) -> Table:
    """Test whether each smooth needs a larger k.

    `most_edf` is what its k allows. A small `pvalue` says that the residuals hold a pattern in its columns
    which it has too few knots to follow: double k, and see whether the curve changes by enough to matter.
    """
    require_fit(fit, "check_smooths")._allow_inference("check_smooths")
    curves = [group for group in fit._schema.shrunk if not group.is_random]
    if not curves:
        raise InputError("The model has no smooths to check. Write one as s(x) or te(x, z).")
    if fit._schema.absorbed_names:
        raise InputError("check_smooths does not allow for absorbed factors. Fit again with twice the k, and compare.")
    with np.errstate(all="ignore"):
        chi_square, df = np.array([_score_test(fit, curve) for curve in curves]).T
        statistic, pvalue = significance(chi_square, df, None if fit.reference_df == inf else fit.reference_df)
    columns = {name: fit.smooths[name] for name in ("term", "edf")}
    columns["most_edf"] = np.array([curve.width for curve in curves])
    tests = {"df": df.astype(int), "statistic": statistic, "pvalue": pvalue}
    return Table(columns | tests, "Score tests of what twice as many knots would add")
