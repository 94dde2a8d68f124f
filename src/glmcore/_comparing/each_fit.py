"""Tests of terms in each fit of a batch."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .._batches.cautions import event_cautions, separation_cautions, skew_cautions
from .._batches.fits import Fits
from .._batches.reduced import has_likelihood_ratios, run_with_terms
from .._batches.reference import is_estimated
from .._design.schema import Term
from .._inference.significance import gaussian_chi_square, significance
from .._linalg.unit_rows import unit_rows
from .._types import Array, Floats
from ..errors import InputError
from ..families import Gaussian
from .terms import droppable, read_terms


@np.errstate(all="ignore")
def wald_chi_squares(gaps: Floats, covariances: Floats, rank: int) -> Floats:
    """For each fit, over the `rank` leading axes of the correlation matrix: the others repeat a hypothesis."""
    se = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    known = np.isfinite(gaps / se).all(axis=1)
    chi_squares = np.full(len(gaps), np.nan)
    spectrum, axes = np.linalg.eigh((covariances / se[:, None] / se[..., None])[known])
    along = np.einsum("kij,ki->kj", axes[..., -rank:], (gaps / se)[known])
    chi_squares[known] = (along**2 / spectrum[:, -rank:]).sum(axis=1)
    return chi_squares


@np.errstate(all="ignore")
def referred(fits: Fits, chi_squares: Floats, df: Any, as_f: bool) -> tuple[Floats, Floats]:
    """Statistics and p-values, from chi-squares at dispersion 1 with a row for each fit."""
    reference = fits._reference
    statistic, pvalue = significance(chi_squares / reference.scale, df, reference.df if as_f else None)
    return statistic, reference.bounded(pvalue, significance(chi_squares, df, None)[1], chi_squares)


def _wald_tests(fits: Fits, terms: list[Term]) -> dict[str, Floats]:
    df = np.array([len(term.columns) for term in terms])
    columns = np.array([column for term in terms for column in term.columns], np.intp)
    found = fits._linear(unit_rows(len(fits.names), columns), "drop1")
    values = np.where(found.known, found.values, np.nan)
    chi_squares = np.empty((len(fits), len(terms)))
    for j, end in enumerate(df.cumsum()):
        own = slice(end - df[j], end)
        chi_squares[:, j] = wald_chi_squares(values[:, own], found.covariances[:, own, own], df[j])
    statistic, pvalue = referred(fits, chi_squares, df, is_estimated(fits.family))
    return {"df": df, "statistic": statistic, "pvalue": pvalue}


def _deviance_tests(fits: Fits, terms: list[Term], test: str) -> dict[str, Floats]:
    if not has_likelihood_ratios(fits._rows("drop1")):
        raise InputError(
            f"drop1 with test={test!r} rests on the likelihood without a penalty or bounds, which these fits do not "
            "maximise. Use test='wald', or fits without them."
        )
    found = fits._again(partial(run_with_terms, dropped=[term.columns for term in terms]), "drop1")
    rises = found.term_deviance
    df = found.term_df
    if test == "lrt" and isinstance(fits.family, Gaussian):
        exact = gaussian_chi_square(rises, fits.deviance[:, None], fits.nobs[:, None])
        statistic, pvalue = significance(exact, df, None)
    elif test == "lrt" and fits.family.fixed_dispersion:  # which takes theta as known
        statistic, pvalue = significance(rises, df, None)
    else:
        statistic, pvalue = referred(fits, rises, df, test == "f")
    df = np.where(np.isnan(df), [len(term.columns) for term in terms], df).astype(int)
    return {"df": df, "deviance": rises, "statistic": statistic, "pvalue": pvalue}


def cautions_of_each(fits: Fits, test: str, df: int) -> list[str]:
    """The notes of a table of tests on at most `df` degrees of freedom."""
    results = fits._results
    notes = skew_cautions(fits.family, results, df)
    if test != "wald":
        notes += separation_cautions(fits.family, results) + event_cautions(fits._rows("drop1"), results, df)
    return notes


def default_test(fits: Fits) -> str:
    return "f" if is_estimated(fits.family) else "lrt"


def drop1_each(fits: Fits, terms: Any, test: str) -> dict[str, Array]:
    """The columns of a table with a row for each fit and term."""
    if test == "score":
        raise InputError("Batches have no score test of terms. Use test='lrt', or scan with test='score'.")
    every = fits._schema.terms
    chosen = droppable(every) if terms is None else read_terms(terms, "terms", every)
    columns = _wald_tests(fits, chosen) if test == "wald" else _deviance_tests(fits, chosen, test)
    return fits._tidy("term", np.array([term.name for term in chosen], dtype=str), columns)
