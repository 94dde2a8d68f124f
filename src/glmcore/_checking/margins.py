"""Average marginal effects, with standard errors by the delta method."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .._design.inputs import training_input
from .._design.schema import Prepared, Term, Variable
from .._inference.intervals import separation_probe
from .._inference.wald import t_pvalues, t_reach, wald_columns
from .._messages import listed, nearest
from .._results.fit import Fit, require_fit
from .._results.training import Training
from .._results.variables import baseline, indirect_uses
from .._table import Table
from .._types import Floats
from ..errors import GLMWarning, InputError, warn
from .counterfactuals import ClassCounterfactuals, Counterfactuals, Effect
from .plain_slopes import class_slopes, mean_slopes

MOST_LEVELS = 100  # each costs a pass, so a larger factor takes part only when it is named


def _chosen(fit: Fit, names: Any) -> tuple[list[Variable], list[str]]:
    """The variables to report, and the names of those left out for their size."""
    known = {variable.name: variable for variable in fit._schema.variables if variable.terms}
    if names is None:
        large = [name for name, variable in known.items() if len(variable.levels or ()) > MOST_LEVELS]
        return [variable for name, variable in known.items() if name not in large], large
    names = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise InputError(f"No term reads a variable {name!r}.{nearest(name, known)} They read {listed(known)}.")
    return [known[name] for name in names], []


def _levels(prepared: Prepared, variable: Variable, terms: dict[str, Term]) -> tuple[Any, ...] | None:
    """Of a factor or Boolean, with the model's baseline first."""
    if variable.levels is None:
        column = None if prepared.inputs is None else training_input(prepared, variable.name)
        return (False, True) if isinstance(column, np.ndarray) and column.dtype == bool else None
    first = baseline(prepared.schema, variable, terms[variable.terms[0]])
    return (*first, *(level for level in variable.levels if level not in first))


def _own_column(variable: Variable, terms: dict[str, Term]) -> int | None:
    """The column of the design that is this variable itself, if no other reads it."""
    if variable.levels is None and variable.terms == (variable.name,) and len(terms[variable.name].columns) == 1:
        return terms[variable.name].columns[0]
    return None


def _with_errors(fit: Fit, effect: Effect) -> tuple[Floats, Floats]:
    estimate, (values, gradients) = fit._estimate, effect
    if gradients is None:
        return values, np.full(len(values), np.nan)
    is_known = np.isfinite(values)
    if estimate.separation is not None:
        unit_errors = np.sqrt(np.vecdot(gradients, estimate.inverse.times(gradients)))
        is_known &= ~(np.abs(gradients @ separation_probe(estimate)) > unit_errors)
    return values, np.where(is_known, np.sqrt(np.vecdot(gradients, fit._working_covariance_times(gradients))), np.nan)


def _effects(fit: Fit, variables: list[Variable], training: Training) -> Iterator[tuple[str, str, Floats, Floats]]:
    """The variable, the change, and its effects and their standard errors: one of each, or one for each class."""
    terms, (read, cut) = {term.name: term for term in fit._schema.terms}, indirect_uses(fit._schema)
    has_classes, plain = fit.family.response == "multinomial", {}
    rows = (ClassCounterfactuals if has_classes else Counterfactuals)(training)
    own = {v.name: j for v in variables if v.name not in read and (j := _own_column(v, terms)) is not None}
    columns = np.array(list(own.values()))
    if own and not has_classes:
        plain = dict(zip(own, mean_slopes(fit, rows, columns), strict=True))
    elif len(fit.classes or ()) < 6 * len(own) and fit._estimate.is_regular:  # K^3 / 6 passes, against K^2 a column
        plain = dict(zip(own, map(partial(_with_errors, fit), class_slopes(fit, rows, columns)), strict=True))
    for variable in variables:
        name = variable.name
        if (levels := _levels(rows.prepared, variable, terms)) is not None:
            first, *others = (terms[term] for term in variable.terms)
            alone = None if others or name in read or len(first.factors) > 1 else first
            for level, effect in zip(levels[1:], rows.level_effects(name, levels, alone), strict=True):
                yield name, f"{level} - {levels[0]}", *_with_errors(fit, effect)
        elif name in plain:
            yield name, "slope", *plain[name]
        else:
            diverges = any(fit.separated[list(terms[term].columns)].any() for term in variable.terms)
            yield name, "slope", *_with_errors(fit, rows.undefined if diverges or name in cut else rows.slope(name))


def marginal_effects(fit: Fit, variables: str | Iterable[str] | None = None, *, level: float = 0.95) -> Table:
    """How the mean changes with each variable, through every term that reads it, averaged over the training rows.

    A number has a slope. A factor or Boolean has a difference for each level from the baseline.
    A multinomial fit has an effect on the probability of each `class`.
    """
    require_fit(fit, "marginal_effects")._allow_inference("A marginal effect")
    training = fit._rows("A marginal effect").whole("A marginal effect")
    reach, (chosen, large) = t_reach(fit.reference_df, level), _chosen(fit, variables)
    with np.errstate(all="ignore"):
        found = list(_effects(fit, chosen, training))
    classes = fit.classes if fit.family.response == "multinomial" else None
    names, changes = (np.array([row[k] for row in found], object).repeat(len(classes or [0])) for k in (0, 1))
    values, se = (np.array([row[k] for row in found], float).ravel() for k in (2, 3))
    columns = {"variable": names, "change": changes} | (
        {"class": np.array(classes * len(found), object)} if classes else {}
    )
    columns |= wald_columns(values, se, reach, partial(t_pvalues, fit.reference_df))
    if np.isnan(se).any():
        warn(
            f"No effect or no standard error for {listed(dict.fromkeys(names[np.isnan(se)]))}: the change involves "
            "aliased or separated columns, or the mean has no derivative in that variable.",
            GLMWarning,
        )
    left_out = f"\nLeft out unless named, for having over {MOST_LEVELS} levels: {listed(large)}" if large else ""
    return Table(columns, f"Average marginal effects on the mean, with {100 * level:.10g}% intervals{left_out}")
