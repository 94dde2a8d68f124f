"""Choosing terms one at a time by an information criterion."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf, log
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._inference.likelihood import reads_design
from .._inference.refit import quadratic_start, solve_from
from .._messages import choose, listed
from .._results.fit import Fit, require_fit
from .._results.outcomes import warn_of_outcomes
from .._results.training import Training
from .._types import Floats
from ..errors import InputError, NoPeakError
from ..families import Family
from .likelihoods import check_comparable
from .nesting import find_embedding, model_of
from .terms import addable, droppable, read_terms

LEAST_GAIN = 1e-7  # in the criterion, as in R


def step(
    fit: Fit,
    *,
    direction: str = "both",
    criterion: str | float = "aic",
    lower: Any = (),
    upper: Any = None,
    start: Any = None,
    trace: bool = False,
) -> Fit:
    """Add or drop one term at a time while that lowers the criterion: "aic", "bic", or a price per parameter.

    `direction` is "both", "backward" or "forward". The model always has the terms in `lower`, and only those in
    `upper`, by default the fit's. Each of `lower`, `upper` and `start` is a list of terms, or a Fit; a Fit as `upper`
    may have terms that `fit` lacks. The search starts from `start`, or else from `fit`; forward, with nothing to add
    to `fit`, it starts from `lower`. `trace` prints each move.
    """
    require_fit(fit, "step")
    direction = choose("direction", direction, ("both", "backward", "forward"))
    price = _read_criterion(criterion, fit.nobs)
    pool = upper if isinstance(upper, Fit) else fit
    for each in (fit, pool):
        each._allow_inference("step", likelihood=True)
        if each._rows("step").prepared.is_bounded:
            raise InputError("step does not keep to bounds. Choose the terms without them, then fit again.")
    if np.isnan(fit.loglik):
        raise InputError(f"The {fit.family.name} family has no likelihood, and so no AIC. Choose terms with drop1.")

    def named(given: Any, argument: str) -> frozenset[str]:
        return frozenset(term.name for term in read_terms(given, argument, pool._schema.terms))

    least = named(lower, "lower")
    most = named(pool if upper is None else upper, "upper")
    own = fit.terms if pool is fit else _terms_within(fit, pool)
    current = named(own, "fit") & most if start is None else named(start, "start")
    if start is None and direction == "forward" and current == most:
        current = least
    if outside := (least | current) - most:
        raise InputError(f"upper lacks {listed(sorted(outside))}, which lower or start has. Add them to upper.")
    search = _Search(pool, price, least, most, direction)
    chosen = search.run(current | least, trace)
    if chosen is not pool:
        warn_of_outcomes(chosen._estimate, chosen._schema, chosen.classes)
    return chosen


def _terms_within(fit: Fit, pool: Fit) -> Sequence[str]:
    """The fit's terms as the pool names them. A column of an array is named by its position, which may differ."""
    check_comparable(fit, pool)
    ours, theirs = ([each._schema.names[j] for j in each._schema.intercepts] for each in (fit, pool))
    if ours != theirs:
        raise InputError("step does not add or drop the intercept. Give it to both fit and upper, or to neither.")
    if fit._schema.absorbed_names != pool._schema.absorbed_names:
        raise InputError("step does not add or drop absorbed factors. Give the same ones to both fit and upper.")
    matches = set(find_embedding(model_of(fit, "step"), model_of(pool, "step")).matches.tolist())
    same = [term.name for term in pool._schema.terms if matches.issuperset(term.columns)]
    return same if len(same) == len(fit.terms) else fit.terms


def _read_criterion(criterion: str | float, nobs: float) -> float:
    if not isinstance(criterion, Real):
        return 2.0 if choose("criterion", criterion, ("aic", "bic")) == "aic" else log(nobs)
    if not 0 <= float(criterion) < inf:
        raise InputError(f"criterion must be 'aic', 'bic' or a price per parameter of at least 0, not {criterion!r}.")
    return float(criterion)


def _as_requested(fit: Fit) -> Family:
    """The family with an estimated parameter open again, so that each candidate gets its own."""
    return fit.family._with_parameter(None) if fit._estimate.family_parameters else fit.family


def _start(near: Fit, names: tuple[str, ...]) -> Floats | None:
    """Coefficients for these columns, from a fit that has some of them."""
    position = {name: j for j, name in enumerate(near._schema.names)}
    shared = sorted((position[name], j) for j, name in enumerate(names) if name in position)
    theirs, ours = np.array(shared, dtype=np.intp).reshape(-1, 2).T
    if (known := quadratic_start(near._estimate, theirs)) is None:
        return None
    start = np.zeros((near._estimate.layout.predictors, len(names)))
    start[:, ours] = near._estimate.layout.by_predictor(known)
    return near._estimate.layout.flat(start)


def _is_outdone(fit: Fit, others: Sequence[tuple[int, float]]) -> bool:
    """Whether one of these ranks and deviances beats the fit's under any criterion, which saves its likelihood."""
    is_one_family = not (fit._estimate.family_parameters or reads_design(fit.family))
    return is_one_family and any(rank <= fit.rank and deviance <= fit.deviance for rank, deviance in others)


class _Move(NamedTuple):
    label: str
    terms: frozenset[str]
    fit: Fit


class _Search:
    def __init__(self, pool: Fit, price: float, least: frozenset[str], most: frozenset[str], direction: str) -> None:
        self.pool = pool
        self.price = price
        self.least = least
        self.most = most
        self.direction = direction
        self.family = _as_requested(pool)
        pool._rows("step").source()  # which checks the rows once

    def fit(self, terms: frozenset[str], near: Fit) -> Fit:
        """The model with these terms, on the pool's rows."""
        pool = self.pool
        if len(terms) == len(pool.terms):
            return pool
        dataset = pool._rows("step").dataset.with_terms(terms, pool._estimate.basis)
        start = _start(near, dataset.prepared.schema.names)
        return Fit(Training(solve_from(start, dataset.source, self.family, pool._estimate.layout), dataset))

    def criterion(self, fit: Fit) -> float:
        cost = self.price * fit._estimate.n_parameters
        if fit.family.fixed_dispersion and not fit._estimate.family_parameters:  # the likelihood needs no pass
            return fit.deviance - self.pool.deviance - 2 * self.pool.loglik + cost
        return cost - 2 * fit.loglik

    def moves(self, current: frozenset[str]) -> Iterator[tuple[str, frozenset[str]]]:
        terms = self.pool._schema.terms
        if self.direction != "forward":
            for term in droppable([term for term in terms if term.name in current]):
                if term.name not in self.least:
                    yield f"- {term.name}", current - {term.name}
        if self.direction != "backward":
            for term in addable([term for term in terms if term.name in self.most - current]):
                yield f"+ {term.name}", current | {term.name}

    def best_move(self, fit: Fit, terms: frozenset[str], visited: set[frozenset[str]]) -> _Move | None:
        """The move to a new model that lowers the criterion most, if any lowers it."""
        best = None
        bar = self.criterion(fit) - LEAST_GAIN
        judged = [(fit.rank, fit.deviance)]
        for label, others in self.moves(terms):
            if others in visited:
                continue
            try:
                candidate = self.fit(others, fit)
            except (InputError, NoPeakError):  # Those terms give no valid means, or no maximum.
                continue
            # A term that is wholly aliased goes first, the last such one before the others, and never comes in.
            is_aliased = candidate.rank == fit.rank
            if is_aliased and others < terms:
                best = _Move(label, others, candidate)
                bar = -inf
            elif not (is_aliased or _is_outdone(candidate, judged)):
                judged.append((candidate.rank, candidate.deviance))
                if (value := self.criterion(candidate)) < bar:
                    best = _Move(label, others, candidate)
                    bar = value
        return best

    def run(self, terms: frozenset[str], trace: bool) -> Fit:
        move = _Move("start", terms, self.fit(terms, self.pool))
        visited = set()
        while True:
            visited.add(move.terms)
            if trace:
                print(f"{self.criterion(move.fit):12.2f}  {move.label}")
            if (best := self.best_move(move.fit, move.terms, visited)) is None:
                return move.fit
            move = best
