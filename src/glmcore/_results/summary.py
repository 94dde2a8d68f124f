"""A fit as a report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from textwrap import fill
from typing import Any

import numpy as np

from .._inference.cautions import ratio_cautions
from .._inference.wald import se_name, t_pvalues
from .._messages import listed
from .._table import NO_MATHS, WIDTH, Table, printable
from ..families import Binomial, Distributional, NegativeBinomial, Poisson
from .absorbed import absorbed_facts
from .fitted_model import FittedModel
from .lazy import left_out, obtainable
from .outcomes import outcomes
from .parts import sections

MOST_COEFFICIENTS = 100  # that are printed
LONG_TERM, ENDS = 12, 3  # if there are more, a term with over 12 columns shows only 3 at each end
NOTICEABLE_WIDENING = 1.005  # Less is lost in the rounding of a printed t.

Facts = list[tuple[str, str]]


class Summary(Table):
    """The whole table of coefficients. It prints between the facts of the model and those of its fit.

    Smooths and random effects have no rows in it, and print as tables of their own. The coefficients of a
    likelihood in parts print in a section for each.
    """

    def __init__(
        self,
        columns: Mapping[str, Any],
        heading: str,
        model: Facts,
        fit: Facts,
        notes: list[str],
        shown: Sequence[int],
        tables: Sequence[Table],
        sections: Sequence[Table],
    ) -> None:
        super().__init__(columns, notes=notes)
        self.heading = heading
        self._model = model
        self._fit = fit
        self._shown = shown
        self._tables = tables
        self._sections = sections

    def _shown_rows(self) -> Sequence[int]:
        return self._shown

    def _text_blocks(self) -> list[str]:
        indent = max(len(name) for name, _ in self._model + self._fit) + 2

        def lines(facts: Facts) -> str:
            wrapped = (
                fill(name.ljust(indent) + printable(v), WIDTH, subsequent_indent=" " * indent) for name, v in facts
            )
            return "\n".join(wrapped)

        tables = [] if self._sections else super()._text_blocks()
        tables += [block for each in (*self._sections, *self._tables) for block in each._text_blocks()]
        return [f"{printable(self.heading)}\n{lines(self._model)}", *tables, lines(self._fit)]

    def _html_blocks(self) -> list[str]:
        def table(facts: Facts) -> str:
            left = 'style="text-align: left"'
            rows = (
                f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(value)}</td></tr>\n" for name, value in facts
            )
            return f"<table>\n{''.join(rows)}</table>"

        tables = [] if self._sections else super()._html_blocks()
        tables += [block for each in (*self._sections, *self._tables) for block in each._html_blocks()]
        return [f"<p><b>{escape(self.heading)}</b></p>", table(self._model), *tables, table(self._fit)]

    def _repr_html_(self) -> str:
        return f"<div {NO_MATHS}>\n{super()._repr_html_()}\n</div>"


def _count(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.2f}"


def _amount(value: float) -> str:
    return "NaN" if np.isnan(value) else f"{value:,.2f}" if 100 <= abs(value) < 1e15 else f"{value:.5g}"


def ratio_name(fit: FittedModel) -> str:
    """What exp(coefficient) is."""
    family = fit.family
    link = fit.family.link.name
    if len(family.parts) > 1:  # Each part has its own link.
        return "exp_estimate"
    if link == "logit":
        return "odds_ratio"
    if isinstance(family, Binomial):
        return {"log": "risk_ratio", "cloglog": "hazard_ratio"}.get(link, "exp_estimate")
    if link == "log":
        return "rate_ratio" if isinstance(family, Poisson | NegativeBinomial) else "mean_ratio"
    return "exp_estimate"


def _tests(fit: FittedModel, method: str) -> dict[str, Any]:
    """The statistics and p-values that agree with the method's limits."""
    if method == "wald" and fit._has_random:
        return {
            "t": fit._flat_statistic,
            "df": np.broadcast_to(fit._reference.df, len(fit.coef)),
            "pvalue": fit.pvalues,
        }
    if method == "wald":
        return {"z" if fit.reference_df == np.inf else "t": fit._flat_statistic, "pvalue": fit.pvalues.T.ravel()}
    from .._inference.profile import profile_statistics

    roots = profile_statistics(fit._estimate, fit._rows("A profile test").source())
    return {"z": roots, "pvalue": t_pvalues(np.inf, roots)}


@np.errstate(all="ignore")
def _coefficients(fit: FittedModel, exponentiate: bool, method: str) -> dict[str, Any]:
    scale = np.exp if exponentiate else np.asarray
    columns = {ratio_name(fit) if exponentiate else "estimate": scale(fit._estimate.coef)}
    if has_errors := not (fit._withheld or fit.boundary):
        columns[se_name(exponentiate)] = fit._flat_se
    if has_errors or method == "profile":
        lower, upper = scale(fit.conf_int(method=method).T.reshape(2, -1))
        columns |= _tests(fit, method) | {"lower": lower, "upper": upper}
    labels = fit._schema.unshrunk_names if fit._schema.shrunk else fit._labels
    return {"term": np.array(labels, dtype=object)} | {name: values[: len(labels)] for name, values in columns.items()}


def _shown(fit: FittedModel, count: int) -> list[int]:
    """The coefficients to print. Long terms are cut first, so that the others all appear."""
    shown = np.ones(count, dtype=bool)
    if len(shown) > MOST_COEFFICIENTS:
        for term in fit._schema.terms:
            if len(term.columns) > LONG_TERM and term.columns[0] < count:
                shown[fit._estimate.positions_of(np.array(term.columns[ENDS:-ENDS]))] = False
    rows: list[int] = np.flatnonzero(shown).tolist()
    return rows if len(rows) <= MOST_COEFFICIENTS else rows[:30] + rows[-10:]


def _model_facts(fit: FittedModel) -> Iterator[tuple[str, str]]:
    if fit.formula:
        yield "Formula", " ".join(fit.formula.split())
    for part, formula in fit._schema.part_formulas.items():
        yield part.title(), " ".join(formula.split())
    if modelled := fit.family._modelled(fit.classes):
        yield "Modelled", modelled
    elif fit.family.response == "binomial":
        yield "Modelled", "success (1) against failure (0)"
    dropped = f" ({fit.n_dropped:,} row{'s' * (fit.n_dropped > 1)} dropped for missing values)" if fit.n_dropped else ""
    yield "Observations", _count(fit.nobs) + dropped
    yield from absorbed_facts(fit._estimate, fit._schema)
    if fit._estimate.is_sampled:
        yield "Weights", "sampling weights, divided by their mean"
    if fit._has_exposure:
        yield "Exposure", fit._exposure_column or "given for each row"
    if (penalised := fit._estimate.penalised) is not None:
        yield "Penalty" if penalised.strengths is None else "Method", penalised.label
        if not penalised.is_firth:
            yield "Effective size", f"{_count(penalised.df)} of {len(fit._estimate.finite):,} coefficients"
    if fit._robust is not None:
        yield "Standard errors", f"robust ({fit._robust.label})"
        if fit._robust.clusters is not None:
            yield "Tests", f"t on {_count(fit.reference_df)} degrees of freedom"


def _fit_facts(fit: FittedModel, known: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    family = fit.family
    estimated = bool(fit._estimate.family_parameters)
    yield "Deviance", f"{_amount(fit.deviance)} on {_count(fit.df_resid)} degrees of freedom"
    if "null_deviance" in known:
        yield "Null deviance", f"{_amount(fit.null_deviance)} on {_count(fit.df_null)} degrees of freedom"
    strengths = fit._estimate.strengths
    source = (
        "Pearson estimate" if strengths is None or not strengths.gives_dispersion else "estimated with the variances"
    )
    if isinstance(family, Distributional):
        estimated = family.models_dispersion and family._has_counts
        family = family.base
    else:
        yield "Dispersion", f"{_amount(fit.dispersion)} ({'fixed' if family.fixed_dispersion else source})"
    if (name := family._parameter_name) and not family._is_open:
        error = f", se {_amount(fit.theta_se)}" if np.isfinite(fit.theta_se) else ""
        limit = ": the Poisson model" if family._parameter == np.inf else ""
        yield name.title(), f"{_amount(family._parameter)} ({'estimated' if estimated else 'fixed'}{error}){limit}"
    if "loglik" in known and not np.isnan(fit.loglik):
        is_restricted = strengths is not None and strengths.is_restricted and strengths.is_loglik_marginal
        yield (
            "Log-likelihood",
            _amount(fit.loglik) + " (restricted: it compares only the same fixed terms)" * is_restricted,
        )
        yield "AIC", _amount(fit.aic)
        yield "BIC", _amount(fit.bic)


def _penalty_notes(fit: FittedModel) -> Iterator[str]:
    estimate = fit._estimate
    if fit._has_random:
        yield "df is Satterthwaite's, which allows for the error of the variances."
    if np.max(fit._reference.widening) > NOTICEABLE_WIDENING:
        yield "t and the limits also allow for the bias of those under ML, so t is less than estimate / se."
    if estimate.penalised is not None and estimate.penalised.shrunk is not None and estimate.strengths is None:
        yield "They take the penalty as a prior. The coefficients that it shrinks have no tests."
    if estimate.fixed is None:
        return
    has_shape = np.zeros(len(estimate.fixed), bool) if fit._schema.signs is None else fit._schema.signs != 0
    if (by_bounds := estimate.fixed & ~has_shape).any():
        yield f"Fixed by bounds, and so not estimated: {listed(np.array(fit._labels)[by_bounds])}."
    if held := int((estimate.fixed & has_shape).sum()):
        yield f"A shape holds {held:,} of the coefficients at 0. All tests and limits take that as given."


def summarise(fit: FittedModel, exponentiate: bool, method: str) -> Summary:
    family = fit.family
    columns = _coefficients(fit, exponentiate, method)
    shown = _shown(fit, len(columns["term"]))
    name = (
        family.name.replace("zero_", "zero-")
        .replace("_", " ")
        .replace("gaussian", "Gaussian")
        .replace(" poisson", " Poisson")
    )
    notes = [f"lower and upper are 95% {method.replace('wald', 'Wald')} limits."] if "lower" in columns else []
    if method == "profile":
        notes.append(f"z and pvalue are from the {'penalised ' * fit._estimate.is_firth}likelihood ratio.")
        notes += ratio_cautions(fit._estimate, fit._rows("A profile test").dataset.source)
    elif "lower" in columns:
        notes += fit._wald_notes()
    notes += _penalty_notes(fit)
    if len(shown) < len(columns["term"]):
        notes.append("summary().to_pandas() holds every coefficient.")
    notes += [message for message, _ in outcomes(fit._estimate, fit._schema, fit.classes)]
    notes += [fit._withheld] if fit._withheld else []
    known = obtainable(fit, fit._KEPT)
    notes += left_out(fit._KEPT, known)
    tables = [table for table in (fit.smooths, fit.variances) if table.n_rows] if fit._schema.shrunk else []
    notes += [note for table in tables for note in table.notes]
    parts = sections(family, fit._schema, columns, shown) if isinstance(family, Distributional) else []
    heading = f"{name[:1].upper()}{name[1:]} {'model' if parts else 'GLM'}, {family.link.name} link"
    facts = list(_model_facts(fit)), list(_fit_facts(fit, known))
    return Summary(columns, heading, *facts, notes, shown, tables, parts)
