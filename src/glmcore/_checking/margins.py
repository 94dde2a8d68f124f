"""Average marginal effects, with standard errors by the delta method."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._design.columns.values import Factor
from .._design.expressions.trees import Lookup, lookups
from .._design.inputs import training_input
from .._design.schema import Prepared, Term, Variable
from .._design.terms.parts import FactorPart
from .._inference.influence import informative_values
from .._inference.intervals import critical_value, separation_probe, two_sided_pvalues
from .._kernel import kernel
from .._messages import listed, nearest
from .._results.fit import Fit, require_fit
from .._table import Table
from .._types import Floats, Indices
from ..errors import GLMWarning, InputError, warn
from ..families.base import overrides
from ..links import Link
from .counterfactuals import UNDEFINED, Counterfactuals, Effect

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


def _levels(prepared: Prepared, variable: Variable) -> tuple[Any, ...] | None:
    if variable.levels is None and prepared.inputs is not None:
        column = training_input(prepared, variable.name)
        return (False, True) if not isinstance(column, Factor) and column.dtype == bool else None
    return variable.levels


def _indirect_uses(fit: Fit) -> tuple[set[str], set[str]]:
    """The variables that some expression or offset reads, and those among them that an expression cuts into levels."""
    offsets, read, cut = getattr(fit._schema, "offsets", ()), set(), set()
    for part in (*getattr(fit._schema, "parts", ()), *offsets):
        if part.node is not None and (part in offsets or not isinstance(part.node, Lookup)):
            names = {lookup.name for lookup in lookups(part.node)}
            read |= names
            cut |= names if isinstance(part, FactorPart) else set()
    return read, cut


def _own_column(variable: Variable, terms: dict[str, Term]) -> int | None:
    """The column of the design that is this variable itself, if no other reads it."""
    if variable.levels is None and variable.terms == (variable.name,) and len(terms[variable.name].columns) == 1:
        return terms[variable.name].columns[0]
    return None


def _linear_effects(fit: Fit, rows: Counterfactuals, columns: Indices) -> tuple[Floats, Floats]:
    """Of plain columns, all from one pass: b_j m, where m is the average mu'. The gradient is b_j q + m e_j."""
    estimate, piece = fit._estimate, rows.piece
    slopes = rows.weighted(piece, kernel.ROW_SLOPE, rows.eta, rows.shares)
    if overrides(estimate.family.link, Link, "inverse_second_derivative"):
        bends = rows.weighted(piece, kernel.ROW_SECOND_DERIVATIVE, rows.eta, rows.shares)
    else:
        step = 1e-5 * np.maximum(np.abs(np.nan_to_num(rows.eta, posinf=1, neginf=1)), 1e-2)
        high, low = (rows.weighted(piece, kernel.ROW_SLOPE, rows.eta + side * step, rows.shares) for side in (1, -1))
        bends = (high - low) / (2 * step)
    m, q = slopes.sum(), piece.score_of(piece.products(u=bends))
    vq, b, se = fit._working_covariance_times(q), estimate.coef[columns], fit._flat_se[columns]
    unit = estimate.unit_se[columns]  # in which squares cannot overflow
    shared, size = estimate.basis.to_caller(vq)[columns] / unit, b / unit
    errors = unit * np.sqrt(size * size * (q @ vq) + 2 * size * m * shared + (m * se / unit) ** 2)
    known = np.isfinite(b)
    if estimate.aliasing is not None:  # a column in a relation cannot move by its own spread while the others stay
        total = informative_values(estimate, piece, kernel.ROW_EXPECTED, rows.eta, piece.rows.total_weights()).sum()
        spread = 1 / (unit * np.sqrt(total))
        known &= np.abs(estimate.aliasing.probe[columns]) * spread <= 1
    return np.where(known, b * m, np.nan), np.where(known, errors, np.nan)


def _standard_error(fit: Fit, effect: Effect) -> float:
    estimate, gradient = fit._estimate, effect.gradient
    if gradient is None or not np.isfinite(effect.value):
        return np.nan
    if estimate.separation is not None:
        unit_variance = gradient @ estimate.inverse.times(gradient)
        if abs(gradient @ separation_probe(estimate)) > np.sqrt(unit_variance):
            return np.nan
    return float(np.sqrt(gradient @ fit._working_covariance_times(gradient)))


def _effects(fit: Fit, rows: Counterfactuals, variables: list[Variable]) -> Iterator[tuple[str, str, float, float]]:
    terms, (read, cut) = {term.name: term for term in fit._schema.terms}, _indirect_uses(fit)
    own = {v.name: j for v in variables if v.name not in read and (j := _own_column(v, terms)) is not None}
    linear = _linear_effects(fit, rows, np.array(list(own.values()))) if own else ((), ())
    plain = dict(zip(own, zip(*linear, strict=True), strict=True))
    for variable in variables:
        name = variable.name
        if (levels := _levels(rows.prepared, variable)) is not None:
            first, *others = (terms[term] for term in variable.terms)
            alone = None if others or name in read or len(first.factors) > 1 else first
            for level, effect in zip(levels[1:], rows.level_effects(name, levels, alone), strict=True):
                yield name, f"{level} - {levels[0]}", effect.value, _standard_error(fit, effect)
        elif name in plain:
            yield name, "slope", plain[name][0], plain[name][1]
        else:
            diverges = any(fit._estimate.separated[list(terms[term].columns)].any() for term in variable.terms)
            effect = UNDEFINED if diverges or name in cut else rows.slope(name)
            yield name, "slope", effect.value, _standard_error(fit, effect)


def marginal_effects(fit: Fit, variables: str | Iterable[str] | None = None, *, level: float = 0.95) -> Table:
    """How the mean changes with each variable, through every term that reads it, averaged over the training rows.

    A number has a slope. A factor or Boolean has a difference for each level from the first.
    """
    training = require_fit(fit, "marginal_effects")._diagnosed("A marginal effect").whole("A marginal effect")
    reach, (chosen, large) = critical_value(training.estimate, level), _chosen(fit, variables)
    with np.errstate(all="ignore"):
        found = list(_effects(fit, Counterfactuals(training), chosen))
        names, changes, values, se = (
            np.array([row[k] for row in found], dtype=kind) for k, kind in enumerate((object, object, float, float))
        )
        columns = {"variable": names, "change": changes, "estimate": values, "se": se, "statistic": values / se}
        columns["pvalue"] = two_sided_pvalues(training.estimate, values / se)
        columns["lower"], columns["upper"] = values - reach * se, values + reach * se
    if np.isnan(se).any():
        warn(
            f"No effect or no standard error for {listed(dict.fromkeys(names[np.isnan(se)]))}: the change involves "
            "aliased or separated columns, or the mean has no derivative in that variable.",
            GLMWarning,
        )
    left_out = f"\nLeft out unless named, for having over {MOST_LEVELS} levels: {listed(large)}" if large else ""
    return Table(columns, f"Average marginal effects on the mean, with {100 * level:.10g}% intervals{left_out}")
