"""Average marginal effects, with standard errors by the delta method."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._design.blocks import Rows
from .._design.columns.values import Column, Factor
from .._design.inputs import bit_extents, training_input
from .._design.schema import Prepared, Schema, Term, Variable
from .._design.variation import Seen, Variation
from .._host.threads import serial_blas
from .._inference.cautions import effect_cautions
from .._inference.intervals import separation_probe
from .._inference.wald import WaldReference, check_level, wald_columns
from .._messages import listed, nearest
from .._optimise.estimate import Estimate
from .._results.fit import Fit, require_fit
from .._results.variables import baseline, indirect_uses
from .._table import Table
from .._types import Array, Floats, Indices
from ..errors import GLMWarning, InputError, warn
from .counterfactuals import Counterfactuals, Effect, exposed_rows

MOST_LEVELS = 100  # each costs a pass, so a larger factor takes part only when it is named


def _chosen(fit: Fit, names: Any) -> list[Variable]:
    known = {variable.name: variable for variable in fit._schema.variables if variable.terms}
    if names is None:  # The levels of a random effect are no contrasts that anyone chose.
        return [known[each.name] for each in fit._schema.without_random.variables if each.terms]
    names = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise InputError(f"No term reads a variable {name!r}.{nearest(name, known)} They read {listed(known)}.")
    return [known[name] for name in names]


def _own_columns(schema: Schema, variables: list[Variable], terms: dict[str, Term]) -> dict[str, int]:
    """The column of the design of each variable that is one itself, and that nothing else reads."""
    read = indirect_uses(schema)[0]
    alone = [v.name for v in variables if v.levels is None and v.terms == (v.name,) and v.name not in read]
    return {name: terms[name].columns[0] for name in alone if len(terms[name].columns) == 1}


def _look(own: list[str], others: list[str], prepared: Prepared, threads: int | None) -> dict[str, Seen]:
    """What these rows show of some numbers, of which those that have their `own` column need little."""
    variation = Variation(prepared, exposed_rows(prepared.rows))
    if isinstance(variation.live, np.ndarray) and not len(variation.live):
        return {}
    seen = {name: Seen(extent, {}) for name, extent in bit_extents(prepared, own, variation.live).items()}
    return seen | {name: variation.look_at(name) for name in others}


def _seen_together(first: dict[str, Seen], second: dict[str, Seen]) -> dict[str, Seen]:
    return {name: seen.merged(second[name]) for name, seen in first.items()} if first and second else first or second


class _Sums(NamedTuple):
    weight: float
    information: float
    effects: list[Effect]


def _add_sums(first: _Sums | None, second: _Sums | None) -> _Sums | None:
    if first is None or second is None:
        return first or second
    effects = list(map(Effect.plus, first.effects, second.effects))
    return _Sums(first.weight + second.weight, first.information + second.information, effects)


@dataclass(frozen=True)
class _Changes:
    """What to do to each variable. It holds no rows, and travels to wherever they are."""

    estimate: Estimate
    seen: dict[str, Seen]  # of each that is not a factor
    own: dict[str, int]  # the column of each that is one, and that nothing else reads
    levels: dict[str, dict[str, Any]]  # of each that has differences: the values to compare, the baseline first
    curved: list[str]  # those with a slope that have no column of their own
    directions: Floats  # of the predictors, along which the others move them

    def _setting(self, rows: Counterfactuals, name: str) -> Callable[[Any], Rows]:
        """The rows as a function of the variable's column."""
        if name in self.own:
            return partial(rows.variation.with_column, self.own[name])
        is_banded = name in self.seen and not self.seen[name].own.is_indicator  # and has no value for an offset
        moved = self.seen[name].steps if is_banded else rows.variation.readers(name)
        return partial(rows.checked.with_variable, name, moved=moved)

    def _differences(self, rows: Counterfactuals, name: str) -> Iterator[Effect]:
        n = len(rows.weights)
        is_label = name not in self.seen and isinstance(rows.variation.inputs[name], Factor)

        def constant(value: Any) -> Column:
            return Factor(np.zeros(n, np.int8), (value,), None, True) if is_label else np.full(n, value)

        return rows.level_effects(map(self._setting(rows, name), map(constant, self.levels[name].values())))

    def _slope(self, rows: Counterfactuals, name: str) -> Effect:
        seen = self.seen[name]
        values = np.asarray(rows.variation.inputs[name], float)
        if values.ndim != 1 or seen.has_only_steps:
            return rows.undefined
        moved = [part for part in rows.variation.readers(name) if part not in seen.steps]
        return rows.slope(values, seen.own, partial(rows.shift, name, moved=moved))

    def sums(self, prepared: Prepared, threads: int | None) -> _Sums | None:
        """The differences, then the curved slopes, and last the derivatives along the directions."""
        with np.errstate(all="ignore"):
            rows = Counterfactuals(self.estimate, prepared, threads)
            if not len(rows.weights):
                return None
            effects = [effect for name in self.levels for effect in self._differences(rows, name)]
            effects += [self._slope(rows, name) for name in self.curved]
            effects += [rows.along(self.directions)] if len(self.directions) else []
            information = rows.total_information() if self.estimate.aliasing is not None else np.nan
        return _Sums(rows.weights.sum(), information, effects)


class _Margins:
    """The effects of some variables, from one pass that looks at them and one that sums."""

    def __init__(self, fit: Fit, variables: list[Variable], most_levels: float) -> None:
        self.fit = fit
        self.training = fit._rows("A marginal effect")
        self.layout = self.training.source().sample(fit._estimate.basis).layout
        self.terms = {term.name: term for term in fit._schema.terms}
        self.variables = {variable.name: variable for variable in variables}
        self.own = _own_columns(fit._schema, variables, self.terms)
        others = [variable.name for variable in variables if variable.levels is None and variable.name not in self.own]
        self.seen = self.training.dataset.reduce(partial(_look, list(self.own), others), _seen_together)
        levels = {variable.name: found for variable in variables if (found := self._levels(variable)) is not None}
        self.large = [name for name, found in levels.items() if len(found) > most_levels]
        self.levels = {name: found for name, found in levels.items() if name not in self.large}
        self.curved = [name for name in others if name not in levels]
        self.straight = [name for name in self.own if name not in levels]

    def _levels(self, variable: Variable) -> dict[str, Any] | None:
        """The values to compare under their labels, with the model's baseline first."""
        if variable.levels is not None:
            first = baseline(self.fit._schema, variable, self.terms[variable.terms[0]])
            return {str(level): level for level in (*first, *variable.levels)}
        prepared = self.training.prepared
        seen = self.seen[variable.name]
        if seen.own.is_indicator:
            is_boolean = np.asarray(training_input(prepared, variable.name, slice(1))).dtype == bool
            return {str(level): level for level in ((False, True) if is_boolean else (0, 1))}
        return None if seen.bands is None else Variation(prepared, slice(0)).bands(seen)

    def positions(self, name: str) -> Indices:
        """Of the coefficients of a variable's terms."""
        columns = [j for term in self.variables[name].terms for j in self.terms[term].columns]
        return self.fit._estimate.positions_of(np.array(columns))

    def _with_errors(self, name: str, values: Floats, gradients: Floats) -> tuple[Floats, Floats]:
        """An average rests a little on every coefficient, so only its own decide whether clusters are blind to it."""
        fit = self.fit
        estimate = fit._estimate
        is_known = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        gradients = np.where(is_known[:, None], gradients, 0.0)
        if estimate.separation is not None:
            unit_errors = np.sqrt(np.vecdot(gradients, estimate.inverse.times(gradients)))
            is_known &= ~(np.abs(gradients @ separation_probe(estimate)) > unit_errors)
        if fit._robust is not None and fit._robust.probes is not None:
            is_own = np.isin(np.arange(len(estimate.finite)), self.positions(name))
            own = estimate.basis.row_from_caller(estimate.basis.row_to_caller(gradients) * is_own)
            is_known &= ~fit._robust.is_blind_to(own)
        return values, np.where(is_known, np.sqrt(np.vecdot(gradients, fit._raw_covariance_times(gradients))), np.nan)

    def _slopes_of_one_mean(self, columns: Indices, m: float, q: Floats) -> Iterator[tuple[Floats, Floats]]:
        """b_j m, where m is the average mu'. Columns may be many, so the gradient b_j q + m e_j is not written out."""
        fit = self.fit
        estimate = fit._estimate
        vq = fit._raw_covariance_times(q)
        unit = np.where(estimate.is_fixed, 1.0, estimate.unit_se)[columns]  # in which squares cannot overflow
        shared = estimate.basis.to_caller(vq)[columns] / unit
        size = estimate.finite[columns] / unit
        errors = unit * np.sqrt(size**2 * (q @ vq) + 2 * size * m * shared + (m * fit._flat_se[columns] / unit) ** 2)
        return zip(estimate.finite[columns, None] * m, errors[:, None], strict=True)

    def _slopes_of_several(self, coef: Floats, slopes: Floats, bends: Floats) -> Iterator[tuple[Floats, Floats]]:
        """M b_j, where M is the average derivative of the means in the predictors, and `bends` the gradient of that."""
        estimate = self.fit._estimate
        for k, name in enumerate(self.straight):
            picks = np.zeros((*slopes.shape, estimate.width))
            picks[..., self.own[name]] = slopes
            gradients = np.tensordot(coef[k], bends, 1) if len(coef) >= coef.shape[1] else bends[k]
            gradients = gradients + estimate.basis.row_from_caller(self.layout.total(picks))
            yield self._with_errors(name, slopes @ coef[k], gradients)

    def _can_move(self, name: str, information: float) -> bool:
        """Not if it diverges. Nor can a column in a relation move by its own spread while the others stay."""
        estimate = self.fit._estimate
        if estimate.is_regular:
            return True
        positions = self.positions(name)
        if estimate.aliasing is None or name not in self.own:
            return not estimate.separated[positions].any()
        spread = 1 / (np.where(estimate.is_fixed, 1.0, estimate.unit_se)[positions[0]] * np.sqrt(information))
        breaks_relation = not abs(estimate.aliasing.probe[self.own[name]]) * spread <= 1
        return bool(np.isfinite(estimate.coef[positions]).all()) and not breaks_relation

    def effects(self) -> list[tuple[str, str, Floats, Floats]]:
        """Each variable and change, with its effects and their standard errors: one of each, or one for each class."""
        estimate = self.fit._estimate
        columns = np.array([self.own[name] for name in self.straight], np.intp)
        coef = self.layout.by_predictor(estimate.finite)[:, columns].T
        is_shared = len(coef) >= coef.shape[1]  # Each direction costs its passes.
        directions = np.eye(coef.shape[1]) if is_shared else coef
        changes = _Changes(estimate, self.seen, self.own, self.levels, self.curved, directions)
        sums = self.training.dataset.reduce(changes.sums, _add_sums)
        assert sums is not None
        averages = (Effect(one.values / sums.weight, one.gradients / sums.weight, one.moved) for one in sums.effects)
        found: dict[str, list[tuple[str, Floats, Floats]]] = {}
        for name, (first, *others) in self.levels.items():
            found[name] = [(f"{label} - {first}", *self._with_errors(name, *next(averages)[:2])) for label in others]
        for name, (values, se) in self._slopes(averages, columns, coef):
            unknown = 0.0 if self._can_move(name, sums.information) else np.nan
            found[name] = [("slope", values + unknown, se + unknown)]
        return [(name, *row) for name in self.variables for row in found.get(name, ())]

    def _slopes(
        self, averages: Iterator[Effect], columns: Indices, coef: Floats
    ) -> Iterator[tuple[str, tuple[Floats, Floats]]]:
        """Each number's slope and its errors, from the averages that follow the differences."""
        estimate = self.fit._estimate
        for name, (values, gradients, moved) in zip(self.curved, averages, strict=False):
            is_staircase = not moved and estimate.working.any()  # as floor(x) is, which has an effect and no slope
            yield name, self._with_errors(name, values + (np.nan if is_staircase else 0), gradients)
        for values, gradients, _ in averages:
            if values.size > 1:
                each = self._slopes_of_several(coef, values, gradients)
            else:
                each = self._slopes_of_one_mean(columns, values[0, 0], gradients[0, 0])
            yield from zip(self.straight, each, strict=True)

    def assumed(self) -> list[str]:
        """The variables whose coefficients are all fixed, so that the data cannot test their effects."""
        is_fixed = self.fit._estimate.fixed
        return [] if is_fixed is None else [name for name in self.variables if is_fixed[self.positions(name)].all()]


def _title(fit: Fit, level: float, large: list[str]) -> str:
    left_out = f"\nLeft out unless named, for having over {MOST_LEVELS} levels: {listed(large)}" if large else ""
    subject = "rate" if fit._has_exposure else "mean"
    return f"Average marginal effects on the {subject}, with {100 * level:.10g}% intervals{left_out}"


def _reference(fit: Fit, names: Array) -> WaldReference:
    """Beside random effects, a variable's is the most cautious among the coefficients of its terms."""
    if not fit._has_random:
        return fit._reference
    columns = {term.name: term.columns for term in fit._schema.terms}
    own = {each.name: [j for term in each.terms for j in columns[term]] for each in fit._schema.variables}
    cautious = {name: fit._reference.most_cautious(own[name]) for name in set(names.tolist())}
    return WaldReference(*np.reshape([cautious[name] for name in names.tolist()], (-1, 2)).T)


def marginal_effects(fit: Fit, variables: str | Iterable[str] | None = None, *, level: float = 0.95) -> Table:
    """How the mean changes with each variable, through every term that reads it, averaged over the rows by weight.

    A factor, a column of only 0 and 1, or a number cut into bands has a difference for each level from the baseline.
    Any other number has a slope. A fit of classes has an effect on the probability of each `class`.
    With `exposure=`, effects are on the rate, and rows count by their exposure too.
    """
    require_fit(fit, "marginal_effects")._allow_inference("A marginal effect")
    if fit._estimate.absorbed is not None:
        raise InputError("A marginal effect rests on every absorbed level. Write them as terms, such as C(firm).")
    check_level(level)
    chosen = _chosen(fit, variables)
    with serial_blas, np.errstate(all="ignore"):
        margins = _Margins(fit, chosen, MOST_LEVELS if variables is None else np.inf)
        found = margins.effects()
    classes = fit._likelihood.headings(fit.classes, mean=True)
    names, changes = (np.array([row[k] for row in found], object).repeat(len(classes or [0])) for k in (0, 1))
    values, se = (np.array([row[k] for row in found], float).ravel() for k in (2, 3))
    columns = {"variable": names, "change": changes}
    if classes:
        columns["class"] = np.array(classes * len(found), object)
    columns |= wald_columns(values, se, _reference(fit, names), level)
    is_assumed = np.isin(names, margins.assumed())
    columns["statistic"][is_assumed] = columns["pvalue"][is_assumed] = np.nan
    if np.isnan(se).any():
        warn(
            f"No effect or no standard error for {listed(dict.fromkeys(names[np.isnan(se)]))}: the change involves "
            "aliased or separated columns, or ones that the clusters say nothing about, or the mean has no derivative "
            "in that variable.",
            GLMWarning,
        )
    notes = fit._wald_notes() + effect_cautions(fit._estimate, margins.training.dataset.source)
    if fit._blind.any():
        notes.append("The other effects' errors leave out the uncertainty in those coefficients.")
    return Table(columns, _title(fit, level, margins.large), notes=notes)
