"""The analysis of deviance: terms in sequence, terms one at a time, and nested fits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from .._batches.fits import Fits
from .._design.schema import Term
from .._inference.cautions import ratio_cautions
from .._inference.hypotheses import estimable_part, score_statistic, sequential_wald, wald_statistic
from .._inference.likelihood import loglik
from .._inference.refit import DEVIANCE_TOL, refit, with_fixed
from .._inference.significance import boundary_pvalue, gaussian_chi_square, significance
from .._linalg.unit_rows import unit_rows
from .._messages import choose
from .._optimise.control import DEFAULT
from .._results.fit import Fit, require_fit
from .._table import Table
from .._types import Floats, Indices
from ..errors import InputError, NoPeakError
from ..families import Gaussian
from . import shrunk
from .each_fit import cautions_of_each, default_test, drop1_each
from .extensions import Extension, find_extension, highest_loglik
from .likelihoods import check_comparable, check_same_rows
from .nesting import ComparedModel, Embedding, find_embedding, model_of
from .terms import droppable, read_terms
from .wald import wald_significance

TESTS = {"lrt": "likelihood-ratio chi-square", "f": "F", "score": "score chi-square", "wald": "Wald"}
R_SPELLINGS = {"chisq": "lrt", "rao": "score"}
NO_GAIN = 1e-6  # Fits that are the same but for their convergence differ by less in twice the log-likelihood.
LOGLIK_ROUNDING = 1e-12  # relative


class Change(NamedTuple):
    """What a term brings to the model without it."""

    df: int
    deviance: float
    evidence: float  # the test's chi-square at dispersion 1


def _read_test(test: str) -> str:
    return choose("test", R_SPELLINGS.get(str(test).lower(), test), TESTS)


def _choose_test(test: str | None, fits: Sequence[Fit], wanted: str) -> str:
    if test is None:
        robust = any(fit._robust is not None for fit in fits)
        test = "wald" if robust else "lrt" if any(fit.family.fixed_dispersion for fit in fits) else "f"
    test = _read_test(test)
    if test != "wald":
        are_firth = test == "lrt" and all(fit._estimate.is_firth for fit in fits)
        for fit in fits:
            fit._allow_inference(f"{wanted} with test={test!r}", likelihood=not are_firth)
    return test


def _change(embedding: Embedding, test: str) -> Change:
    small = embedding.small.estimate
    big = embedding.big.estimate
    df = big.rank - small.rank
    deviance = max(small.deviance - big.deviance, 0.0) if df else 0.0
    if test != "score" or not df:
        return Change(df, deviance, deviance)
    statistic = score_statistic
    if big.absorbed is not None:
        from .._inference.absorbed import absorbed_score_statistic as statistic
    return Change(df, deviance, statistic(small, big, embedding.big.source, embedding.embed))


def _without(
    fit: Fit, term: Term, big: ComparedModel | None, kept: Indices, test: str
) -> tuple[ComparedModel | None, Change]:
    """The model with only the `kept` columns and any fixed ones, if it has valid means, and what the term adds."""
    if big is not None:
        columns = with_fixed(big.estimate, kept)
        tol = DEFAULT.tol if test == "score" else DEVIANCE_TOL
        try:
            small = ComparedModel(*refit(big.estimate, big.source, columns, tol))
        except (InputError, NoPeakError):
            pass
        else:
            return small, _change(Embedding(small, big, columns), test)
    return None, Change(int((~fit._estimate.aliased[_positions(fit, term)]).sum()), np.nan, np.nan)


def _table(title: str, names: Iterable[str], changes: Sequence[Change], test: str, fit: Fit, **more: Any) -> Table:
    """`fit` is the largest model, whose dispersion divides the evidence."""
    df, deviance, evidence = np.array(changes, dtype=float).reshape(-1, 3).T
    with np.errstate(all="ignore"):
        statistic, pvalue = significance(evidence / fit.dispersion, df, fit.reference_df if test == "f" else None)
    columns = {"term": np.array(list(names), dtype=str), "df": df.astype(int), "deviance": deviance}
    columns |= more | {"statistic": statistic, "pvalue": pvalue}
    notes = ratio_cautions(fit._estimate, fit._rows(title).dataset.source, int(df.max(initial=1)), test)
    if len(fit.family.parts) > 1 and np.isnan(deviance).any():
        notes.append("A smaller model that has no proper peak gives no test. Use test='wald' for those terms.")
    elif len(fit.family.parts) > 1 and np.isnan(evidence).any():
        notes.append(
            "A score test needs a likelihood that is concave at the smaller model. Use test='lrt' for the rest."
        )
    return Table(columns, f"{title}: {TESTS[test]} tests", notes=notes)


def _wald_table(title: str, names: Iterable[str], results: Sequence[tuple[float, int]], fit: Fit) -> Table:
    chi_square, df = np.array(results, dtype=float).reshape(-1, 2).T
    statistic, pvalue, name = wald_significance(fit, chi_square, df)
    columns = {"term": np.array(list(names), dtype=str), "df": df.astype(int), "statistic": statistic, "pvalue": pvalue}
    return Table(columns, f"{title}: {name} tests", notes=fit._wald_notes(df))


def _wald_test(fit: Fit, rows: Floats, wanted: str, null: Floats | None = None) -> tuple[float, int]:
    """That the linear functions are zero, or as at the coefficients `null`, as far as aliasing lets that be told."""
    fit._allow_inference(wanted)
    rows = estimable_part(fit._estimate, rows)
    values = np.zeros(len(rows)) if null is None else rows @ null
    return wald_statistic(fit._estimate, fit._working_covariance_times, rows, values)


def _firth_test(big: ComparedModel, rows: Floats) -> tuple[float, int]:
    """As `_wald_test`, by the penalised likelihood ratio."""
    from .._inference.held_firth import firth_chi_square  # which loads the penalised solver

    rows = estimable_part(big.estimate, rows)
    return firth_chi_square(big.estimate, big.source, rows), len(rows)


def _firth_table(title: str, names: Iterable[str], results: Iterable[Any], fit: Fit) -> Table:
    changes = [Change(df, chi_square, chi_square) for chi_square, df in results]
    return _table(f"{title}, under Firth's penalty", names, changes, "lrt", fit)


def _positions(fit: Fit, term: Term) -> Indices:
    """Of the term's coefficients that are not fixed."""
    positions = fit._estimate.positions_of(np.array(term.columns, dtype=np.intp))
    return positions[~fit._estimate.is_fixed[positions]]


def anova(fit: Fit, *others: Fit, test: str | None = None) -> Table:
    """Test a fit's terms in order, each after those before it; or test nested fits, each against the next smaller.

    `test` is "lrt", "f", "score" or "wald". The default is "lrt" if the dispersion is fixed, "f" if it is estimated,
    and "wald" for a robust fit. `df` and `deviance` are the change due to the term. Under Firth's penalty, "lrt" is
    the penalised likelihood ratio. With smooths or random effects, each term is tested beside all the others.
    In a model with several parts, the order runs within each part, and the other parts stay whole.
    """
    fits = [require_fit(each, "anova") for each in (fit, *others)]
    if any(each._schema.shrunk for each in fits):
        shrunk.check_test(test, fits, "anova")
        fits.sort(key=lambda each: each._estimate.width)
        return shrunk.nested_fits(fits) if others else shrunk.each_term(fit, fit._schema.terms)
    test = _choose_test(test, (fit, *others), "anova")
    return _nested(sorted(fits, key=_parameter_count), test) if others else _sequential(fit, test)


def _parameter_count(fit: Fit) -> int:
    return fit.rank + (not fit.family.fixed_dispersion) + fit._estimate.family_parameters


def _by_part(fit: Fit) -> list[list[Term]]:
    return [list(terms) for _, terms in groupby(fit._schema.terms, lambda term: term.part)]


def _sequential_wald(title: str, fit: Fit) -> Table:
    """Each hypothesis rests a little on the later terms, so only a term's own coefficients can leave it untested."""
    fit._allow_inference("anova")
    groups = []
    results = []
    for terms in _by_part(fit):
        own = [_positions(fit, term) for term in terms]
        groups += own
        results += sequential_wald(fit._estimate, fit._raw_covariance_times, own)
    is_blind = [fit._blind[group].any() for group in groups]
    results = [(np.nan if blind else value, df) for blind, (value, df) in zip(is_blind, results, strict=True)]
    table = _wald_table(title, fit.terms, results, fit)
    if any(is_blind[1:]):
        table.notes.append("Tests of earlier terms leave out that uncertainty, and can reject too often. Use drop1.")
    return table


def _sequential_firth(title: str, fit: Fit) -> Table:
    """A term adds what it costs to hold it at 0 beside those after it."""
    big = model_of(fit, "anova")
    held = (unit_rows(big.width, np.arange(term.columns[0], big.width)) for term in fit._schema.terms)
    totals = np.array([*(_firth_test(big, rows) for rows in held), (0, 0)])
    return _firth_table(title, fit.terms, totals[:-1] - totals[1:], fit)


def _sequential(fit: Fit, test: str) -> Table:
    title = "Terms added in order"
    if test == "wald":
        return _sequential_wald(title, fit)
    if fit._estimate.is_firth:
        return _sequential_firth(title, fit)
    whole = model_of(fit, "anova")
    changes = []
    left = []
    df_resid = []
    for terms in reversed(_by_part(fit)):
        model: ComparedModel | None = whole
        df = fit.df_resid
        later = whole.width - terms[-1].columns[-1] - 1  # the columns of the parts that follow
        for term in reversed(terms):  # Going backwards lets each fit start from the one before.
            left.append(np.nan if model is None else model.estimate.deviance)
            df_resid.append(df)
            width = (model or whole).width
            model, change = _without(fit, term, model, np.r_[: term.columns[0], width - later : width], test)
            changes.append(change)
            df += change.df
    return _table(title, fit.terms, changes[::-1], test, fit, df_resid=df_resid[::-1], resid_deviance=left[::-1])


def _added(big: Fit, embedding: Embedding) -> str:
    """The big fit's terms that have a column of their own."""
    shared = set(embedding.shared.tolist())
    names = [term.name for term in big._schema.terms if not shared.issuperset(term.columns)]
    names += [name for name in embedding.big.absorbed if name not in embedding.small.absorbed]
    parts = embedding.small.estimate.family.parts
    owners = embedding.big.owners
    intercepts = [big._schema.names[j] for j in big._schema.intercepts if j not in shared and owners[j] in parts]
    return " + ".join(intercepts + names)


def _nested_wald(fits: Sequence[Fit], embeddings: Sequence[Embedding]) -> Iterator[tuple[float, int]]:
    """Each fit's test of what it adds, at the largest fit's dispersion unless it is robust."""
    kinds = {fit._robust and fit._robust.label for fit in fits[1:]}
    if len(kinds) > 1 or (fits[0]._robust and not fits[-1]._robust):
        raise InputError("Wald tests use the larger fit's covariance. Call robust() on every fit in the same way.")
    for (small, big), embedding in zip(pairwise(fits), embeddings, strict=True):
        chi_square = _wald_test(big, embedding.constraints(), "anova", embedding.fixed_part())[0]
        with np.errstate(all="ignore"):
            rescale = 1.0 if big._robust else np.float64(big.dispersion) / fits[-1].dispersion
        yield chi_square * rescale, big.rank - small.rank


def _nested_changes(fits: Sequence[Fit], embeddings: Sequence[Embedding], test: str) -> list[Change]:
    """Deviances at different thetas or powers are on different scales, so then likelihoods are compared."""
    changes = [_change(embedding, test) for embedding in embeddings]
    if not fits[-1]._estimate.family_parameters:
        return changes
    if test == "score":
        return [change._replace(deviance=np.nan) for change in changes]
    gains = 2 * np.diff([fit.loglik for fit in fits]) * fits[-1].dispersion
    return [Change(change.df, gain, gain) for change, gain in zip(changes, gains, strict=True)]


def _across_families(fits: Sequence[Fit], extensions: Sequence[Extension | None], test: str) -> Table:
    """Deviances in different families are on different scales, so the likelihoods are compared."""
    if test != "lrt":
        raise InputError("Only test='lrt', on fits that are not robust, compares fits of different families.")
    logliks = np.array([highest_loglik(fit) for fit in fits])
    gains = 2 * np.diff(logliks)
    gains[gains < NO_GAIN + LOGLIK_ROUNDING * np.abs(logliks[1:])] = 0
    df = np.diff([_parameter_count(fit) for fit in fits])
    statistic, pvalue = significance(gains, df, None)
    models = [model_of(fit, "anova") for fit in fits]
    names = []
    notes = []
    for k, extension in enumerate(extensions):
        added = _added(fits[k + 1], find_embedding(models[k], models[k + 1]))
        if extension is not None and extension.on_boundary:
            added = " + ".join(filter(None, [added, extension.on_boundary]))
            pvalue[k] = boundary_pvalue(gains[k], df[k])
            notes.append(
                f"In the smaller fit {extension.on_boundary} is at the end of its range, so that p-value is from an "
                f"even mixture of chi-squares on {df[k] - 1} and {df[k]} df."
            )
        names.append(added)
    columns = {"term": np.array(names, dtype=str), "df": df, "loglik": logliks[1:], "statistic": statistic}
    notes += ratio_cautions(fits[-1]._estimate, models[-1].source, int(df.max()))
    return Table(columns | {"pvalue": pvalue}, f"Nested fits: {TESTS[test]} tests", notes=notes)


def _nested(fits: Sequence[Fit], test: str) -> Table:
    title = "Nested fits"
    largest = fits[-1]
    extensions = [find_extension(*pair) for pair in pairwise(fits)]
    for pair, extension in zip(pairwise(fits), extensions, strict=True):
        (check_comparable if extension is None else check_same_rows)(*pair)
    if any(each is not None for each in extensions):
        return _across_families(fits, extensions, test)
    models = [model_of(fit, "anova") for fit in fits]
    if test in ("wald", "score") and len({model.absorbed for model in models}) > 1:
        raise InputError("Only test='lrt' or 'f' compares fits that absorb different factors, or in another order.")
    embeddings = [find_embedding(*pair) for pair in pairwise(models)]
    names = list(map(_added, fits[1:], embeddings))
    if test == "wald":
        return _wald_table(title, names, list(_nested_wald(fits, embeddings)), largest)
    if largest._estimate.is_firth:
        return _firth_table(title, names, [_firth_test(each.big, each.constraints()) for each in embeddings], largest)
    changes = _nested_changes(fits, embeddings, test)
    more = {"df_resid": [fit.df_resid for fit in fits[1:]], "resid_deviance": [fit.deviance for fit in fits[1:]]}
    return _table(title, names, changes, test, largest, **more)


def drop1(fit: Fit | Fits, terms: Any = None, *, test: str | None = None) -> Table:
    """Test each term against the model without it: those in `terms`, or else all that no other term contains.

    `test` is as in `anova`. `df_resid`, `resid_deviance` and `aic` describe the model without the term.
    A Fits gives a row for each fit and term, by F where the dispersion or theta is estimated.
    """
    title = "Each term dropped in turn"
    if isinstance(fit, Fits):
        test = default_test(fit) if test is None else _read_test(test)
        tests = drop1_each(fit, terms, test)
        notes = cautions_of_each(fit, test, int(tests["df"].max(initial=1)))
        return Table(tests, f"{title}: {TESTS[test]} tests", notes=notes)
    every = require_fit(fit, "drop1")._schema.terms
    chosen = droppable(every) if terms is None else read_terms(terms, "terms", every)
    if fit._schema.shrunk:
        shrunk.check_test(test, (fit,), "drop1")
        return shrunk.each_term(fit, chosen)
    test = _choose_test(test, (fit,), "drop1")
    names = [term.name for term in chosen]
    rows = (unit_rows(len(fit._estimate.finite), _positions(fit, term)) for term in chosen)
    if test == "wald":
        return _wald_table(title, names, [_wald_test(fit, each, "drop1") for each in rows], fit)
    big = model_of(fit, "drop1")
    if fit._estimate.is_firth:
        return _firth_table(title, names, [_firth_test(big, each) for each in rows], fit)
    changes, more = _refit_without_each(fit, big, chosen, test)
    return _table(title, names, changes, test, fit, **more)


def _refit_without_each(
    fit: Fit, big: ComparedModel, terms: Sequence[Term], test: str
) -> tuple[list[Change], dict[str, Floats]]:
    """What each term adds, and the columns that describe the model without it."""
    changes = []
    logliks = []
    for term in terms:
        small, change = _without(fit, term, big, np.setdiff1d(np.arange(fit._estimate.width), term.columns), test)
        changes.append(change)
        if small is None or fit.family.fixed_dispersion:
            logliks.append(fit.loglik - change.deviance / 2)
        else:
            logliks.append(loglik(small.estimate, small.source))
    df, deviance, _ = np.array(changes, dtype=float).reshape(-1, 3).T
    aic = 2 * (fit._estimate.n_parameters - df) - 2 * np.array(logliks)
    if test == "lrt" and isinstance(fit.family, Gaussian):
        with np.errstate(all="ignore"):
            exact = fit.dispersion * gaussian_chi_square(deviance, fit.deviance, fit.nobs)
        changes = [change._replace(evidence=ratio) for change, ratio in zip(changes, exact, strict=True)]
    return changes, {"df_resid": fit.df_resid + df, "resid_deviance": fit.deviance + deviance, "aic": aic}
