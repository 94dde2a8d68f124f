"""The passes that expand the criterion about some parameters."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.basis import Basis
from ..._data.passes import take_pass
from ..._diagnose.shape import has_one_peak
from ..._kernel import kernel
from ..._types import Floats
from ...errors import InputError
from ...families import Family, Gamma, Tweedie
from ..parameters.saturated import saturated_loglik
from ..problem import Problem
from ..run import LinearSystem, Run, Shrinkage, Step, run_loop
from .expansion import Expansion, FamilySlopes, Parabola, Point
from .matrices import factorise
from .parameters import Parameters

DIFFERENCE = 1e-4  # in theta's entry of x, the power or log(dispersion). Rounding and curvature then both err little.
SHIFTS = DIFFERENCE * np.array([-1.0, 0.0, 1.0])
LOOSE_CHANGE = 0.1  # in the weights, that a step which is left to the expansion may cause


class Singular(InputError):
    """H + S is singular, even with the expected information in place of the observed."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "The smooths or random effects fit the response all but exactly, so their errors are lost in rounding. "
            "Drop a term, lower k, or make a random factor a plain one."
        )


class Modal(LinearSystem):
    """Newton's steps to the mode of the integrated coefficients. It keeps its last pass, and the factor from that."""

    factor: kernel.Factorisation
    coef: Floats

    def __init__(self, passes: Passes, x: Floats) -> None:
        problem = replace(passes.problem, family=passes.parameters.family(x))
        model = problem.family._model
        curvature = kernel.WITH_OBSERVED if model.has_observed and not model.canonical else kernel.WITH_EXPECTED
        super().__init__(problem, passes.basis, kernel.WITH_DEVIANCE | curvature)
        self.audited = passes.audited
        self.l2 = passes.parameters.l2(x)
        self.is_free = passes.parameters.is_integrated

    def evaluate(self, slot_coef: Floats, request: int, stride: int) -> Floats:
        """The columns were audited once, in the first fit."""
        super().evaluate(slot_coef, request & ~kernel.WITH_AUDIT, stride)
        moments = slice(kernel.HEADER + len(slot_coef), kernel.HEADER + 3 * len(slot_coef))
        self.sums[moments] = self.audited[moments]
        return self.sums

    def factorise(self, slot_coef: Floats) -> None:
        self.coef = slot_coef
        self.factor = factorise(self.piece.matrix_of(self.sums), self.l2, self.is_free)
        if not self.factor.is_definite and self.request & kernel.WITH_OBSERVED:
            self.sums = take_pass(
                self.problem.source, self.problem.family, self.basis, slot_coef, self.request | kernel.FLOORED
            )
            self.factor = factorise(self.piece.matrix_of(self.sums), self.l2, self.is_free)
        if not self.factor.is_definite:
            raise Singular

    def step(self, working: Floats, score: Floats) -> Step:
        self.factorise(self.piece.in_slots(working))
        direction = self.factor.solve(self.piece.in_slots(score))[self.piece.data.slots]
        self.decrement = float(direction @ score)
        return Step(direction, self.decrement, weight_change=None, error=0.0)


class Mode(NamedTuple):
    """A run that converged, and the system that it ended with."""

    run: Run
    system: Modal


def _differences(values: Floats) -> tuple[Floats, Floats]:
    """The first and second derivatives, from values at the SHIFTS."""
    return (values[2] - values[0]) / (2 * DIFFERENCE), (values[2] - 2 * values[1] + values[0]) / DIFFERENCE**2


class Passes:
    def __init__(self, problem: Problem, basis: Basis, parameters: Parameters, audited: Floats) -> None:
        """`audited` begins with the sums of a pass that took the columns' moments."""
        self.problem = problem.with_control(progress=False)
        self.basis = basis
        self.parameters = parameters
        self.audited = audited
        self.piece = problem.source.sample(basis)
        self.iterations = 0
        family = problem.family._first_guess
        self.is_concave = family._model.has_observed and has_one_peak(family)
        self.has_constant_weights = family._model.canonical and family.link.name == "identity"

    def mode(self, x: Floats, coef: Floats, tol: float | None = None) -> Mode | None:
        """From these coefficients, and None if there is no way. With a `tol`, the last step may be a long one."""
        slots = self.piece.data.slots
        system = Modal(self, x)
        system.change_tol = None if tol is None else LOOSE_CHANGE
        working = coef.copy()
        working[self.parameters.outer] = x[self.parameters.of_coef]
        problem = system.problem.with_control(start=working, tol=tol or self.problem.control.tol)
        try:
            run = run_loop(
                problem,
                self.basis,
                working[slots],
                free=system.is_free[slots],
                shrinkage=Shrinkage(l2=system.l2[slots]),
                patience=problem.control.max_iter,
                has_maximum=True,
                system=system,
            )
        except Singular:
            return None
        self.iterations += run.iterations
        return Mode(run, system) if run.has_converged else None

    def pass_at(self, x: Floats, coef: Floats) -> Modal:
        """One pass, at coefficients that are known to be all but the mode."""
        system = Modal(self, x)
        system.evaluate(coef, 0, 1)
        system.factorise(coef)
        return system

    def expand(self, x: Floats, system: Modal, with_tilt: bool = True) -> Point:
        """About the system's last pass."""
        expansion = self.untilted(x, system.coef, system.sums)
        family = system.problem.family
        if not self.is_concave:
            expansion.expected = self.piece.matrix_of(self._sums(family, system.coef, kernel.WITH_EXPECTED))
        determinant = expansion.determinant(x, system.factor)
        if not determinant.is_definite:
            raise Singular
        if self.has_constant_weights or not with_tilt:
            return Point(expansion, x, system.factor, determinant)
        request = kernel.LEVERAGES | (0 if self.is_concave else kernel.BY_EXPECTED)
        inverse = expansion.information.like(determinant.invert())
        given = np.concatenate([system.coef, inverse.values])
        expansion.tilt = self._score(self._sums(family, given, request))
        if self.problem.family._is_open:
            below, _, above = self._families(x)
            below_sum, above_sum = (self._sums(each, given, request)[kernel.WEIGHT] for each in (below, above))
            expansion.slopes.log_determinant[:] = (above_sum - below_sum) / (2 * DIFFERENCE)
        point = Point(expansion, x, system.factor, determinant)
        point.inverse = inverse
        return point

    def untilted(self, x: Floats, coef: Floats, sums: Floats) -> Expansion:
        found = sums[kernel.DEVIANCE], self._score(sums), self.piece.matrix_of(sums)
        return Expansion(self.parameters, x, coef, *found, self._saturated(x), self._family_slopes(x, coef))

    def _sums(self, family: Family, given: Floats, request: int) -> Floats:
        return take_pass(self.problem.source, family, self.basis, given, request)

    def _score(self, sums: Floats) -> Floats:
        return sums[kernel.HEADER : kernel.HEADER + self.piece.data.shape[0]]

    def _centre(self, x: Floats) -> Floats:
        """Of the differences. Theta cannot go beyond infinity."""
        centre = x.copy()
        centre[self.parameters.of_family] = x[self.parameters.of_family].clip(DIFFERENCE)
        return centre

    def _families(self, x: Floats) -> list[Family]:
        """At the SHIFTS of an open parameter, or else the one that there is."""
        shifts = SHIFTS if self.problem.family._is_open else [0.0]
        return [self.parameters.family(self._centre(x) + shift) for shift in shifts]

    def _family_slopes(self, x: Floats, coef: Floats) -> FamilySlopes:
        if not self.problem.family._is_open:
            return FamilySlopes(np.zeros(0), np.zeros(0), np.zeros((0, len(coef))), np.zeros(0))
        first, second = _differences(
            np.array([self._sums(each, coef, kernel.WITH_DEVIANCE) for each in self._families(x)])
        )
        bend = second[[kernel.DEVIANCE]]
        slope = first[[kernel.DEVIANCE]] + bend * (x - self._centre(x))[self.parameters.of_family]
        return FamilySlopes(slope, bend, self._score(first)[None], np.zeros(1))

    def _saturated(self, x: Floats) -> Parabola:
        """Up to a constant. Most families' is linear in log(dispersion), and needs no rows."""
        parameters = self.parameters
        problem = self.problem
        centre = self._centre(x)[parameters.of_likelihood]
        if not (len(centre) and (problem.family._is_open or isinstance(problem.family, Gamma | Tweedie))):
            slope = np.full(len(centre), -problem.observations / 2)
            return Parabola(centre, float(slope @ centre), slope, np.zeros((len(centre),) * 2))
        dispersions = parameters.dispersion(x) * np.exp(SHIFTS if len(x[parameters.of_dispersion]) else np.zeros(1))
        logliks = [saturated_loglik(problem.source, self.basis, family) for family in self._families(x)]
        grid = np.array([[loglik(dispersion) for loglik in logliks] for dispersion in dispersions.tolist()]).squeeze()
        if grid.ndim == 1:
            first, second = _differences(grid)
            return Parabola(centre, grid[1], first[None], second[None, None])
        (down, down_bend), (across, across_bend) = _differences(grid), _differences(grid[1])
        mixed = _differences(down)[0]
        return Parabola(
            centre, grid[1, 1], np.array([down[1], across]), np.array([[down_bend[1], mixed], [mixed, across_bend]])
        )
