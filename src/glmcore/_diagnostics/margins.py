"""Average marginal effects, with standard errors by the delta method."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from .._design.blocks import Rows
from .._design.columns.values import Column, Factor
from .._design.inputs import indicators, training_input
from .._design.schema import Term, Variable
from .._design.variation import Shift
from .._host.threads import serial_blas
from .._inference.cautions import effect_cautions
from .._inference.intervals import separation_probe
from .._inference.wald import t_pvalues, t_reach, wald_columns
from .._messages import listed, nearest
from .._results.fit import Fit, require_fit
from .._results.variables import baseline, indirect_uses
from .._table import Table
from .._types import Floats
from ..errors import GLMWarning, InputError, warn
from .counterfactuals import ClassCounterfactuals, Counterfactuals, Effect
from .plain_slopes import class_slopes, mean_slopes

MOST_LEVELS = 100  # each costs a pass, so a larger factor takes part only when it is named


def _chosen(fit: Fit, names: Any) -> list[Variable]:
    known = {variable.name: variable for variable in fit._schema.variables if variable.terms}
    if names is None:
        return list(known.values())
    names = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise InputError(f"No term reads a variable {name!r}.{nearest(name, known)} They read {listed(known)}.")
    return [known[name] for name in names]


def _own_column(variable: Variable, terms: dict[str, Term]) -> int | None:
    """The column of the design that is this variable itself, if no other reads it."""
    if variable.levels is None and variable.terms == (variable.name,) and len(terms[variable.name].columns) == 1:
        return terms[variable.name].columns[0]
    return None


def _with_errors(fit: Fit, effect: Effect, columns: Iterable[int]) -> tuple[Floats, Floats]:
    """`columns` are those of the variable's terms.

    An average over the rows rests a little on every coefficient, so only these decide whether clusters are blind to it.
    """
    estimate, (values, gradients) = fit._estimate, effect
    if gradients is None:
        return values, np.full(len(values), np.nan)
    is_known = np.isfinite(values)
    if estimate.separation is not None:
        unit_errors = np.sqrt(np.vecdot(gradients, estimate.inverse.times(gradients)))
        is_known &= ~(np.abs(gradients @ separation_probe(estimate)) > unit_errors)
    if fit._robust is not None and fit._robust.probes is not None:
        is_own = np.tile(np.isin(np.arange(len(fit.names)), list(columns)), estimate.basis.predictors)
        own = estimate.basis.row_from_caller(estimate.basis.row_to_caller(gradients) * is_own)
        is_known &= ~fit._robust.is_blind_to(own)
    return values, np.where(is_known, np.sqrt(np.vecdot(gradients, fit._raw_covariance_times(gradients))), np.nan)


class _Margins:
    """The effects of some variables. One with `levels` has differences, and any other has a slope."""

    def __init__(self, fit: Fit, variables: list[Variable]) -> None:
        self.fit = fit
        self.has_classes = fit.family.response == "multinomial"
        training = fit._rows("A marginal effect").whole("A marginal effect")
        self.rows = (ClassCounterfactuals if self.has_classes else Counterfactuals)(training)
        self.terms = {term.name: term for term in fit._schema.terms}
        read = indirect_uses(fit._schema)[0]
        self.own = {
            v.name: j for v in variables if v.name not in read and (j := _own_column(v, self.terms)) is not None
        }
        numbers = [variable.name for variable in variables if variable.levels is None]
        self.indicators = indicators(training.prepared, numbers, self.rows.live)
        self.levels = {v.name: levels for v in variables if (levels := self._levels(v)) is not None}
        self.plain = self._plain_slopes()

    def _levels(self, variable: Variable) -> dict[str, Any] | None:
        """The values to compare under their labels, with the model's baseline first."""
        if variable.levels is not None:
            first = baseline(self.fit._schema, variable, self.terms[variable.terms[0]])
            return {str(level): level for level in (*first, *variable.levels)}
        if variable.name in self.indicators:
            is_boolean = np.asarray(training_input(self.rows.prepared, variable.name, slice(1))).dtype == bool
            return {str(level): level for level in ((False, True) if is_boolean else (0, 1))}
        return self.rows.variation.bands(variable.name)

    def _plain_slopes(self) -> dict[str, tuple[Floats, Floats]]:
        """The slopes that share their passes."""
        fit = self.fit
        names = [name for name in self.own if name not in self.levels]
        columns = np.array([self.own[name] for name in names])
        if names and not self.has_classes:
            return dict(zip(names, mean_slopes(fit, self.rows, columns), strict=True))
        if len(fit.classes or ()) < 6 * len(names) and fit._estimate.is_regular:  # K^3 / 6 passes, against K^2 a column
            slopes = class_slopes(fit, self.rows, columns)
            return {name: _with_errors(fit, each, [self.own[name]]) for name, each in zip(names, slopes, strict=True)}
        return {}

    def _columns(self, variable: Variable) -> list[int]:
        return [j for term in variable.terms for j in self.terms[term].columns]

    def is_fixed(self, variable: Variable) -> bool:
        """Whether bounds fix all its coefficients, so that the data cannot test its effect."""
        is_fixed = self.fit._estimate.is_fixed.reshape(-1, len(self.fit.names))
        return bool(is_fixed[:, self._columns(variable)].all())

    def _change(self, variable: Variable) -> Callable[[Any], Rows]:
        """Return the training rows as a function of the column of a variable that has levels."""
        name, variation = variable.name, self.rows.variation
        if name in self.own:
            return partial(variation.with_column, self.own[name])
        is_banded = variable.levels is None and name not in self.indicators
        moved = variation.steps(name) if is_banded else variation.readers(name)  # A band has no value for an offset.
        return partial(self.rows.checked.with_variable, name, moved=moved)

    def _differences(self, variable: Variable) -> Iterator[tuple[str, Effect]]:
        first, *others = levels = self.levels[variable.name]
        n = self.rows.variation.rows.design.n

        def constant(value: Any) -> Column:
            is_label = variable.levels is not None and isinstance(self.rows.variation.inputs[variable.name], Factor)
            return Factor(np.zeros(n, np.int8), (value,), None, True) if is_label else np.full(n, value)

        settings = map(self._change(variable), map(constant, levels.values()))
        return zip((f"{label} - {first}" for label in others), self.rows.level_effects(settings), strict=True)

    def _slope(self, variable: Variable) -> Effect:
        name, variation = variable.name, self.rows.variation
        diverges = self.fit.separated[self._columns(variable)].any()
        values = np.asarray(training_input(self.rows.prepared, name, self.rows.live), float)
        if diverges or values.ndim != 1 or variation.has_only_steps(name):
            return self.rows.undefined
        if name in self.own:
            return self.rows.slope(values, lambda new: Shift(np.array([self.own[name]]), (new - values)[:, None]))
        steps = variation.steps(name)
        moved = [part for part in variation.readers(name) if part not in steps]
        return self.rows.slope(values, partial(self.rows.checked.shift, name, moved=moved))

    def effects(self, variable: Variable) -> Iterator[tuple[str, Floats, Floats]]:
        """Each change, with its effects and their standard errors: one of each, or one for each class."""
        if variable.name in self.levels:
            for change, effect in self._differences(variable):
                yield change, *_with_errors(self.fit, effect, self._columns(variable))
        elif variable.name in self.plain:
            yield "slope", *self.plain[variable.name]
        else:
            yield "slope", *_with_errors(self.fit, self._slope(variable), self._columns(variable))


def marginal_effects(fit: Fit, variables: str | Iterable[str] | None = None, *, level: float = 0.95) -> Table:
    """How the mean changes with each variable, through every term that reads it, averaged over the rows by weight.

    A factor, a column of only 0 and 1, or a number cut into bands has a difference for each level from the baseline.
    Any other number has a slope. A multinomial fit has an effect on the probability of each `class`.
    With `exposure=`, effects are on the rate, and rows count by their exposure too.
    """
    require_fit(fit, "marginal_effects")._allow_inference("A marginal effect")
    reach = t_reach(fit.reference_df, level)
    chosen = _chosen(fit, variables)
    with serial_blas, np.errstate(all="ignore"):
        margins = _Margins(fit, chosen)
        large = [name for name, levels in margins.levels.items() if len(levels) > MOST_LEVELS and variables is None]
        found = [(v.name, *row) for v in chosen if v.name not in large for row in margins.effects(v)]
    classes = fit.classes if fit.family.response == "multinomial" else None
    names, changes = (np.array([row[k] for row in found], object).repeat(len(classes or [0])) for k in (0, 1))
    values, se = (np.array([row[k] for row in found], float).ravel() for k in (2, 3))
    columns = {"variable": names, "change": changes} | (
        {"class": np.array(classes * len(found), object)} if classes else {}
    )
    columns |= wald_columns(values, se, reach, partial(t_pvalues, fit.reference_df))
    is_assumed = np.isin(names, [variable.name for variable in chosen if margins.is_fixed(variable)])
    columns["statistic"][is_assumed] = columns["pvalue"][is_assumed] = np.nan
    if np.isnan(se).any():
        warn(
            f"No effect or no standard error for {listed(dict.fromkeys(names[np.isnan(se)]))}: the change involves "
            "aliased or separated columns, or ones that the clusters say nothing about, or the mean has no derivative "
            "in that variable.",
            GLMWarning,
        )
    left_out = f"\nLeft out unless named, for having over {MOST_LEVELS} levels: {listed(large)}" if large else ""
    subject = "rate" if fit._has_exposure else "mean"
    title = f"Average marginal effects on the {subject}, with {100 * level:.10g}% intervals{left_out}"
    notes = fit._wald_notes() + effect_cautions(fit._estimate, margins.rows.training.unchecked)
    if fit._blind.any():
        notes.append("The other effects' errors leave out the uncertainty in those coefficients.")
    return Table(columns, title, notes=notes)
