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
from ..families import Binomial, NegativeBinomial, Poisson
from .absorbed import absorbed_facts
from .fitted_model import FittedModel
from .lazy import left_out, obtainable
from .outcomes import outcomes

MOST_COEFFICIENTS = 100  # that are printed
LONG_TERM, ENDS = 12, 3  # if there are more, a term with over 12 columns shows only 3 at each end

Facts = list[tuple[str, str]]


class Summary(Table):
    """The whole table of coefficients. It prints between the facts of the model and those of its fit."""

    def __init__(
        self, columns: Mapping[str, Any], heading: str, model: Facts, fit: Facts, notes: list[str], shown: Sequence[int]
    ) -> None:
        super().__init__(columns, notes=notes)
        self.heading = heading
        self._model = model
        self._fit = fit
        self._shown = shown

    def _shown_rows(self) -> Sequence[int]:
        return self._shown

    def _text_blocks(self) -> list[str]:
        indent = max(len(name) for name, _ in self._model + self._fit) + 2

        def lines(facts: Facts) -> str:
            wrapped = (
                fill(name.ljust(indent) + printable(v), WIDTH, subsequent_indent=" " * indent) for name, v in facts
            )
            return "\n".join(wrapped)

        return [f"{printable(self.heading)}\n{lines(self._model)}", *super()._text_blocks(), lines(self._fit)]

    def _html_blocks(self) -> list[str]:
        def table(facts: Facts) -> str:
            left = 'style="text-align: left"'
            rows = (
                f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(value)}</td></tr>\n" for name, value in facts
            )
            return f"<table>\n{''.join(rows)}</table>"

        return [f"<p><b>{escape(self.heading)}</b></p>", table(self._model), *super()._html_blocks(), table(self._fit)]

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
    if link == "logit":
        return "odds_ratio"
    if isinstance(family, Binomial):
        return {"log": "risk_ratio", "cloglog": "hazard_ratio"}.get(link, "exp_estimate")
    if link == "log":
        return "rate_ratio" if isinstance(family, Poisson | NegativeBinomial) else "mean_ratio"
    return "exp_estimate"


def _tests(fit: FittedModel, method: str) -> dict[str, Any]:
    """The statistics and p-values that agree with the method's limits."""
    if method == "wald":
        return {"z" if fit.reference_df == np.inf else "t": fit._flat_statistic, "pvalue": fit.pvalues.T.ravel()}
    from .._inference.profile import profile_statistics

    roots = profile_statistics(fit._estimate, fit._rows("A profile test").source())
    return {"z": roots, "pvalue": t_pvalues(np.inf, roots)}


@np.errstate(all="ignore")
def _coefficients(fit: FittedModel, exponentiate: bool, method: str) -> dict[str, Any]:
    scale = np.exp if exponentiate else np.asarray
    columns = {
        "term": np.array(fit._labels, dtype=object),
        ratio_name(fit) if exponentiate else "estimate": scale(fit._estimate.coef),
    }
    if has_errors := not (fit._withheld or fit.boundary):
        columns[se_name(exponentiate)] = fit._flat_se
    if has_errors or method == "profile":
        lower, upper = scale(fit.conf_int(method=method).T.reshape(2, -1))
        columns |= _tests(fit, method) | {"lower": lower, "upper": upper}
    return columns


def _shown(fit: FittedModel) -> list[int]:
    """The coefficients to print. Long terms are cut first, so that the others all appear."""
    shown = np.ones(len(fit._labels), dtype=bool)
    if len(shown) > MOST_COEFFICIENTS:
        for term in fit._schema.terms:
            if len(term.columns) > LONG_TERM:
                shown[fit._estimate.positions_of(np.array(term.columns[ENDS:-ENDS]))] = False
    rows: list[int] = np.flatnonzero(shown).tolist()
    return rows if len(rows) <= MOST_COEFFICIENTS else rows[:30] + rows[-10:]


def _model_facts(fit: FittedModel) -> Iterator[tuple[str, str]]:
    if fit.formula:
        yield "Formula", " ".join(fit.formula.split())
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
        yield "Penalty", penalised.label
        if not penalised.is_firth:
            yield "Effective size", f"{_count(penalised.df)} of {len(fit._labels):,} coefficients"
    if fit._robust is not None:
        yield "Standard errors", f"robust ({fit._robust.label})"
        if fit._robust.clusters is not None:
            yield "Tests", f"t on {_count(fit.reference_df)} degrees of freedom"


def _fit_facts(fit: FittedModel, known: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    family = fit.family
    estimated = fit._estimate.family_parameters
    yield "Deviance", f"{_amount(fit.deviance)} on {_count(fit.df_resid)} degrees of freedom"
    if "null_deviance" in known:
        yield "Null deviance", f"{_amount(fit.null_deviance)} on {_count(fit.df_null)} degrees of freedom"
    yield "Dispersion", f"{_amount(fit.dispersion)} ({'fixed' if family.fixed_dispersion else 'Pearson estimate'})"
    if name := family._parameter_name:
        error = f", se {_amount(fit.theta_se)}" if np.isfinite(fit.theta_se) else ""
        limit = ": the Poisson model" if family._parameter == np.inf else ""
        yield name.title(), f"{_amount(family._parameter)} ({'estimated' if estimated else 'fixed'}{error}){limit}"
    if "loglik" in known and not np.isnan(fit.loglik):
        yield "Log-likelihood", _amount(fit.loglik)
        yield "AIC", _amount(fit.aic)
        yield "BIC", _amount(fit.bic)


def summarise(fit: FittedModel, exponentiate: bool, method: str) -> Summary:
    family = fit.family
    columns = _coefficients(fit, exponentiate, method)
    shown = _shown(fit)
    name = family.name.replace("_", " ").replace("gaussian", "Gaussian")
    notes = [f"lower and upper are 95% {method.replace('wald', 'Wald')} limits."] if "lower" in columns else []
    if method == "profile":
        notes.append(f"z and pvalue are from the {'penalised ' * fit._estimate.is_firth}likelihood ratio.")
        notes += ratio_cautions(fit._estimate, fit._rows("A profile test").dataset.source)
    elif "lower" in columns:
        notes += fit._wald_notes()
    if fit._estimate.penalised is not None and fit._estimate.penalised.shrunk is not None:
        notes.append("They take the penalty as a prior. The coefficients that it shrinks have no tests.")
    if fit._estimate.fixed is not None:
        notes.append(f"Fixed by bounds, and so not estimated: {listed(np.array(fit._labels)[fit._estimate.fixed])}.")
    if len(shown) < len(fit._labels):
        notes.append("summary().to_pandas() holds every coefficient.")
    notes += [message for message, _ in outcomes(fit._estimate, fit._schema, fit.classes)]
    notes += [fit._withheld] if fit._withheld else []
    known = obtainable(fit, fit._KEPT)
    notes += left_out(fit._KEPT, known)
    heading = f"{name[:1].upper()}{name[1:]} GLM, {family.link.name} link"
    return Summary(columns, heading, list(_model_facts(fit)), list(_fit_facts(fit, known)), notes, shown)
