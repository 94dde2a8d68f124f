"""Tests of the terms of a model that has smooths or random effects, and of such models against each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import comb, inf
from typing import NamedTuple

import numpy as np

from .._design.schema import Term
from .._inference.cautions import smooth_cautions
from .._inference.hypotheses import wald_statistic
from .._inference.likelihood import conditional_loglik, marginal_loglik
from .._inference.significance import significance
from .._inference.smooths import smooth_test
from .._linalg.unit_rows import unit_rows
from .._optimise.parameters.saturated import has_density
from .._optimise.problem import pose
from .._optimise.shapes import solve_without_shapes
from .._optimise.smoothing import Smoothing, with_positions
from .._results.fit import Fit
from .._table import Table
from ..errors import InputError
from .likelihoods import check_comparable
from .nesting import find_embedding, model_of
from .wald import wald_significance

NO_GAIN = 1e-5  # a likelihood ratio that is only the tolerance of the two fits
_NOTES = {
    "variance": "A variance is tested by its likelihood ratio, allowing for the bound at 0.",
    "Bonferroni": "Variances and other terms are tested apart. The row has the stronger test, with twice its p-value.",
    "deviance": "A test by deviance takes the strengths as known, and so is approximate.",
}


class Test(NamedTuple):
    term: str
    test: str
    df: float
    statistic: float
    pvalue: float


def _joined(terms: Sequence[Term]) -> str:
    return " + ".join(term.name for term in terms)


def _wald(fit: Fit, terms: Sequence[Term]) -> Test:
    estimate = fit._estimate
    columns = np.concatenate([term.columns for term in terms])
    rows = unit_rows(estimate.width, columns[estimate.is_counted[columns]])
    chi_square, df = wald_statistic(estimate, fit._working_covariance_times, rows, np.zeros(len(rows)))
    statistic, pvalue, name = wald_significance(fit, chi_square, df, rows)
    return Test(_joined(terms), name, df, float(statistic), float(pvalue))


def _curves(fit: Fit, term: Term) -> list[Test]:
    table = fit.smooths
    curves = [group for group in fit._schema.shrunk if not group.is_random]
    rows = zip(curves, table["df"], table["statistic"], table["pvalue"], strict=True)
    return [Test(curve.name, "smooth", *found) for curve, *found in rows if curve.term == term.name]


def _variances(fit: Fit, terms: Sequence[Term]) -> Test:
    """The model is fitted again with those variances at 0. Each of them is 0 in half of the fits under the null.

    The test leaves out any shapes, as the choice of the variances did.
    """
    estimate = fit._estimate
    strengths = estimate.strengths
    assert strengths is not None
    names = [term.name for term in terms]
    name = _joined(terms)
    is_held = np.zeros(len(strengths.values), bool)
    for group, own in with_positions(fit._schema.shrunk):
        is_held[own] = group.term in names
    source = fit._rows("A test of a variance").source()
    family = estimate.family._with_parameter(None) if estimate.family_parameters else estimate.family
    given = None if has_density(estimate.family) else strengths.dispersion
    problem = pose(source, family)
    smoothing = Smoothing(fit._schema.shrunk, strengths.is_restricted, dispersion=given)
    full = estimate if fit._schema.signs is None else solve_without_shapes(problem, smoothing)
    held = solve_without_shapes(problem, replace(smoothing, is_held=is_held))
    ratio = 2 * (marginal_loglik(full, source) - marginal_loglik(held, source))
    if ratio < NO_GAIN:
        return Test(name, "variance", len(terms), 0.0, 1.0)
    counts = range(1, len(terms) + 1)
    pvalue = sum(comb(len(terms), k) * significance(ratio, k, None)[1] for k in counts) / 2 ** len(terms)
    return Test(name, "variance", len(terms), ratio, float(pvalue))


def _kinds(fit: Fit) -> dict[str, str]:
    shrunk = {group.term: "random" if group.is_random else "smooth" for group in fit._schema.shrunk}
    return {term.name: shrunk.get(term.name, "plain") for term in fit._schema.terms}


def _table(title: str, tests: Sequence[Test], fit: Fit) -> Table:
    columns = {name: np.array([test[k] for test in tests]) for k, name in enumerate(Test._fields)}
    notes = [note for kind, note in _NOTES.items() if kind in columns["test"].tolist()]
    notes += smooth_cautions(fit._estimate) if "smooth" in columns["test"].tolist() else []
    return Table(columns, title, notes=notes + fit._wald_notes())


def check_test(test: str | None, fits: Sequence[Fit], wanted: str) -> None:
    if test is not None and str(test).lower() != "wald":
        raise InputError(f"With smooths or random effects, {wanted} chooses the test for each term. Leave test out.")
    for fit in fits:
        fit._allow_inference(wanted)


def each_term(fit: Fit, terms: Sequence[Term]) -> Table:
    kinds = _kinds(fit)
    tests = []
    for term in terms:
        if kinds[term.name] == "smooth":
            tests += _curves(fit, term)
        else:
            tests.append((_wald if kinds[term.name] == "plain" else _variances)(fit, [term]))
    return _table("Each term beside all the others", tests, fit)


def _test_df(fit: Fit) -> float:
    """The edf, with each smooth counted as its own test counts it."""
    return float(fit.edf + (fit.smooths["df"] - fit.smooths["edf"]).sum())


def _by_likelihood(small: Fit, big: Fit, name: str) -> Test:
    if any(each is not None and each.is_restricted for each in (small._estimate.strengths, big._estimate.strengths)):
        raise InputError("Restricted likelihoods of different fixed terms cannot be compared. Fit with method='ml'.")
    df = big._estimate.n_parameters - small._estimate.n_parameters
    return Test(name, "likelihood ratio", df, *map(float, significance(2 * (big.loglik - small.loglik), df, None)))


def _by_deviance(small: Fit, big: Fit, name: str) -> Test:
    df = max(_test_df(big) - _test_df(small), 1.0)
    chi_square = (small.deviance - big.deviance) / big.dispersion
    if big._estimate.family_parameters:  # The deviances are on different scales.
        before, after = (conditional_loglik(fit._estimate, fit._rows("anova").source()) for fit in (small, big))
        chi_square = 2 * (after - before)
    denominator = None if big.reference_df == inf else big.reference_df
    return Test(name, "deviance", df, *map(float, significance(chi_square, df, denominator)))


def _together(fit: Fit, terms: Sequence[Term]) -> Test:
    """That all these terms are zero."""
    kinds = _kinds(fit)
    random = [term for term in terms if kinds[term.name] == "random"]
    fixed = [term for term in terms if kinds[term.name] != "random"]
    if random and fixed:
        stronger = min(_together(fit, fixed), _variances(fit, random), key=lambda test: test.pvalue)
        return stronger._replace(term=_joined(terms), test="Bonferroni", pvalue=min(2 * stronger.pvalue, 1))
    if random:
        return _variances(fit, random)
    if all(kinds[term.name] == "plain" for term in fixed):
        return _wald(fit, fixed)
    found = smooth_test(fit._estimate, fit._schema.shrunk, np.concatenate([term.columns for term in fixed]))
    return Test(_joined(terms), "smooth", found.df, found.statistic, found.pvalue)


def _added(small: Fit, big: Fit) -> Test:
    check_comparable(small, big)
    find_embedding(model_of(small, "anova"), model_of(big, "anova"))
    added = [term for term in big._schema.terms if term.name not in small.terms]
    if not added or small._schema.absorbed_names != big._schema.absorbed_names:
        raise InputError("The fits must differ in their terms, and absorb the same factors. Compare them by AIC.")
    if set(small.terms) <= set(big.terms):
        return _together(big, added)
    is_by_deviance = "smooth" in _kinds(big).values() or not has_density(big._estimate.family)
    return (_by_deviance if is_by_deviance else _by_likelihood)(small, big, _joined(added))


def nested_fits(fits: Sequence[Fit]) -> Table:
    """In order of their columns."""
    return _table("Nested fits", [_added(*pair) for pair in pairwise(fits)], fits[-1])
