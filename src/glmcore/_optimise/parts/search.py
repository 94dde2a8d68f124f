"""The way past a stop, for a likelihood in parts. A column is compared only with those of its own part."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NoReturn, Self

import numpy as np

from ..._data.passes import sums_at
from ..._diagnose.conditioning import orthogonalise
from ..._diagnose.findings import Separation
from ..._diagnose.rank import unit_gram
from ..._diagnose.separation.parts import SUSPECT, propose_limit, rows_at_limit, undetermined
from ..._diagnose.separation.rows import Limit
from ..._diagnose.shape import can_peak_on_edge
from ..._kernel import kernel
from ..._types import Floats, Indices
from ...errors import NoPeakError
from ...families import Distributional
from ..run import Run
from ..search import SUSPECT_REBASES, Search
from ..starts import Target
from .collapse import refuse_collapse
from .start import RIVALS, USUAL, Starts

PATIENCE = 6  # iterations between two looks for a limit. Each takes a vanishing probability down about e-fold.
FAR_OUT = 12.0  # a predictor that makes its row a suspect, if the steps show none
# What a limit may still gain in deviance. Any finite peak on the way there is then within 0.001 standard errors of it.
LEFT_TO_GAIN = 1e-6
NEARLY_FLAT = 100  # times that, for what a step gains in all parts together
LOSS_ROUNDING = 1e-12  # relative
WELL_ON_THE_WAY = 8.0  # times a direction, where a search that is to find that limit for itself begins
NEARLY_LOG_SERIES = 6.0  # log(1 / theta), beyond which the loss is a parabola in theta
LINEAR_STEP = 0.9  # Newton's step in that logarithm is then near 1 only if theta = 0 is a peak.
LOG_SERIES = 25.0  # log(1 / theta), where the likelihood cannot tell theta from 0
INVOLVED = 1e-9  # a term of a relation, beside its largest
CURES = {
    "zero": "The inflation may not be told apart from the rest: give zero= fewer terms, or fit without it.",
    "hurdle": "Give the parts fewer terms, or look for outlying rows.",
    "dispersion": "Give the dispersion fewer terms, or look for outlying rows.",
}


class PartSearch(Search):
    starts = (Target.MEAN, Target.VALID)
    has_edge = False  # A maximum on one is refused.
    has_corners = True
    is_log_series = False

    @property
    def family(self) -> Distributional:
        assert isinstance(self.problem.family, Distributional)
        return self.problem.family

    @cached_property
    def owners(self) -> Indices:
        return self.problem.source.sample(self.basis).rows.design.column_owners

    @cached_property
    def _starts(self) -> Starts:
        return Starts(self.problem)

    def begin_at(self, plain: Floats) -> None:
        """Stand there, and at no limit."""
        intercepts = self._series_intercepts
        if intercepts is not None and (beyond := plain[intercepts[1]] - NEARLY_LOG_SERIES) > 0:
            plain = plain.copy()
            plain[intercepts] += beyond, -beyond  # From farther out, no step shows whether that limit is the best.
        self.basis = replace(self.basis, direction=None)
        self.separation = None
        self.is_log_series = False
        self.patience = 0
        self.rebases = 0
        self.free = None
        self.working = self.basis.from_plain(plain)
        self.rank_is_settled = False

    def start_at(self, target: Target) -> bool:
        start = self._starts.at() if target is Target.MEAN else self._starts.with_mean(self._starts.constant_mean)
        self.begin_at(self.basis.plain().from_caller(start))
        return True

    def stand_with(self, other: Search) -> None:
        direction = 0.0 if other.basis.direction is None else other.basis.direction
        self.begin_at(other.basis.to_plain(other.working) + WELL_ON_THE_WAY * direction)

    def own_starts(self) -> Iterator[Self]:
        """Peaks differ in which zeros they put down to inflation. A limit may also have been taken too early."""
        choices = [*RIVALS] if self.family.zeros == "zero" else []
        if self.problem.control.start is not None:
            choices.append(USUAL)
        others = [self._starts.at(*choice) for choice in choices]
        others += map(self._starts.with_mean, self._starts.other_means())
        starts = [self.basis.plain().from_caller(start) for start in others]
        if self.basis.direction is not None:
            starts.append(self.basis.to_plain(self.working))
        for plain in starts:
            rival = self.fork(self.problem.with_control(start=None))
            rival.begin_at(plain)
            yield rival

    def drop_aliases(self, run: Run | None) -> bool:
        if self.rank_is_settled or (run is not None and run.status != kernel.SINGULAR):
            return False
        if self.rescale(unit_gram(self.problem.source, self.basis.of_columns())[0].diagonal() == 0):
            return True
        self.rank_is_settled = True
        basis = replace(self.basis, direction=None)
        if (relations := undetermined(self.problem.source, self.family, basis, self.width_mask(True))) is not None:
            self.alias(relations)
        return True

    def take_limit(self, run: Run | None) -> bool:
        """The last step shows the way. Once it is lost in rounding, the coefficients do."""
        if not self.iterations:
            return False
        if run is not None and self._take_log_series(run):
            return True
        if run is None:
            guide = self.basis.to_plain(self.working) * (SUSPECT / FAR_OUT)
        elif run.step is not None and self._is_flat(run):
            guide = self.basis.to_plain(run.step)
        else:
            return False
        self.drop_aliases(None)
        slack = NEARLY_FLAT if run is None else 1  # A search that rounding has stopped can come no nearer.
        taken = [self._follow(part, guide, slack) for part in range(len(self.family.parts))]
        return any(taken)

    def _take_log_series(self, run: Run) -> bool:
        """As theta and mu vanish together, a truncated negative binomial becomes Fisher's logarithmic series.

        No predictor has that limit by itself, so theta is held at a value that the likelihood cannot tell from 0.
        """
        intercepts = self._series_intercepts
        if intercepts is None or run.step is None:
            return False
        log_excess = self.working[intercepts[1]]
        if not (log_excess > NEARLY_LOG_SERIES and run.step[intercepts[1]] > LINEAR_STEP):
            return False
        shift = np.zeros(len(self.working))
        shift[intercepts] = log_excess - LOG_SERIES, LOG_SERIES - log_excess
        at_limit = self.working + self.basis.from_plain(shift)
        if not self.deviance_sums(at_limit)[kernel.DEVIANCE] <= run.loss + self._negligible(run.loss):
            return False
        self.drop_aliases(None)
        self.working += self.basis.from_plain(shift)
        self.is_log_series = True
        self._hold_theta()
        return True

    @cached_property
    def _series_intercepts(self) -> list[int] | None:
        """The places of the mean's and the dispersion's, if the model has that limit."""
        design = self.problem.source.sample(self.basis).rows.design
        if not (self.family._is_truncated and self.family.models_dispersion and design.intercept):
            return None
        first = design.intercept_of(len(self.family.parts) - 1)
        return None if first is None else [0, first]

    def _hold_theta(self) -> None:
        intercepts = self._series_intercepts
        assert intercepts is not None
        self.free = self.estimated & (np.arange(len(self.working)) != intercepts[1])
        self.working[intercepts[1]] = LOG_SERIES
        old = self.separation or Separation(np.zeros(len(self.working)), 0)
        signs = old.signs.copy()
        signs[intercepts] = -1, 1
        self.separation = Separation(signs, old.rows)

    def _is_flat(self, run: Run) -> bool:
        """Whether the last step gains so little that a limit could be confirmed. This spares a diagnosis."""
        score = self.problem.source.sample(self.basis).score_of(run.sums)
        assert run.step is not None
        return run.status != kernel.DIVERGING or not score @ run.step > NEARLY_FLAT * self._negligible(run.loss)

    @staticmethod
    def _negligible(loss: float) -> float:
        return max(LEFT_TO_GAIN, LOSS_ROUNDING * abs(loss))

    def _follow(self, part: int, guide: Floats, slack: float) -> bool:
        """Go to the limit that the guide leads to in that part, if it is new and the search has all but reached it."""
        source = self.problem.source
        limit = propose_limit(source, self.family, self.simplest_basis, part, guide, self.unaliased)
        if limit is None:
            return False
        old = np.zeros(len(guide)) if self.basis.direction is None else self.basis.direction
        direction = np.where(self.owners == part, limit.direction, old)
        counts = rows_at_limit(source, self.basis, direction)
        if counts[part] <= rows_at_limit(source, self.basis, old)[part]:
            return False
        here = self.deviance_sums()[kernel.DEVIANCE]
        at_limit = sums_at(
            source, self.family, replace(self.basis, direction=direction), self.working, kernel.WITH_DEVIANCE
        )
        if not -LOSS_ROUNDING * abs(here) <= here - at_limit[kernel.DEVIANCE] <= slack * self._negligible(here):
            return False
        self._go_to(direction, part, limit, counts[-1])
        return True

    def _go_to(self, direction: Floats, part: int, limit: Limit, rows: int) -> None:
        """A column that the limit leaves undetermined, in any part, is separated. It has a sign if it diverges."""
        self.change_basis(replace(self.simplest_basis, direction=direction))
        relations = undetermined(self.problem.source, self.family, self.basis, self.unaliased) or limit.relations
        old = 0.0 if self.separation is None else self.separation.signs
        signs = np.where(self.owners == part, limit.separation.signs, old)
        terms = abs(relations.vectors).multiply(np.where(relations.sizes > 0, relations.sizes, 1.0)).tocoo()
        is_involved = terms.data > INVOLVED * terms.max(axis=1).toarray().ravel()[terms.row]
        signs[np.isin(np.arange(len(signs)), terms.col[is_involved]) & (signs == 0)] = np.nan
        self.separation = Separation(signs, rows)
        held = np.isin(np.arange(len(signs)), relations.pivots)
        self.hold_at_zero(relations.remove_from(self.basis.to_plain(self.working)), held)
        if self.is_log_series:
            self._hold_theta()
        self.patience = 0
        self.rebases = 0

    def is_held_by_edge(self, run: Run) -> bool:
        return False

    def mend_progress(self, run: Run) -> bool:
        if run.status == kernel.DIVERGING:
            self.patience = PATIENCE
            return True
        return self.rebase(run)

    def rebase(self, run: Run) -> bool:
        self.rebases += 1
        gram = unit_gram(self.problem.source, self.basis.of_columns())[0]
        return self.rebases <= SUSPECT_REBASES and self.change_basis(orthogonalise(self.basis, gram, self.estimated))

    def _cure(self) -> str:
        family = self.family
        if family.zeros is None and can_peak_on_edge(family.base._first_guess, self.problem.survey):
            return f"The maximum may lie on the edge of the means that the link {family.link.name} gives. Try the log."
        if family._is_truncated and family.models_dispersion:
            return "Theta may be going to 0 in some rows. Give it a value, or give the parts fewer terms."
        return CURES[family.parts[1]]

    def fail(self, run: Run) -> NoReturn:
        if not run.has_begun:
            super().fail(run)
        refuse_collapse(self, has_failed=True)
        limit = self.problem.control.max_iter
        reason = f"within max_iter={limit} iterations" if run.status == kernel.EXHAUSTED else "to a proper peak"
        raise NoPeakError(
            f"The fit did not converge {reason}. {self._cure()} The error's `coef` is the last iterate.",
            self.basis.to_caller(self.working),
            self.iterations,
        )
