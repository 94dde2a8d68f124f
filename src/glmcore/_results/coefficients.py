"""The part of a fit that needs no rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._data.piece import Piece
from .._design.schema import Schema
from .._inference.bands import cautious_inverse
from .._inference.cautions import variance_cautions, wald_cautions
from .._inference.intervals import widening
from .._inference.sandwich import LEFT_BEHIND, Robust, is_blind
from .._inference.satterthwaite import satterthwaite
from .._inference.wald import WaldReference, reference_df, t_pvalues
from .._likelihoods import Likelihood, likelihood_of
from .._linalg.symmetric import Symmetric
from .._linalg.unit_rows import unit_rows
from .._messages import listed
from .._optimise.estimate import Estimate
from .._types import Array, Floats, Mask
from ..errors import GLMWarning, InputError, warn
from ..families import Family
from .lazy import lazy


class Coefficients:
    """An estimate with its names and covariance, and the rules for which inferences it allows."""

    _estimate: Estimate
    _schema: Schema
    classes: tuple[Any, ...] | None
    _robust: Robust | None = None

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A Fit is immutable, so {name} cannot be changed.")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    @property
    def _withheld(self) -> str | None:
        """Why this kind of fit has no tests or intervals."""
        return None if self._estimate.penalised is None else self._estimate.penalised.withheld

    def _refuse_penalty(self, wanted: str) -> None:
        if self._estimate.strengths is not None:
            raise InputError(
                f"{wanted} rests on the likelihood without a penalty, and smooths and random effects have one. "
                "Use this fit's own tests and limits, or fit with ns() and plain factors."
            )
        if (penalised := self._estimate.penalised) is not None:
            profile = "summary(method='profile'), test='lrt', " * penalised.is_firth
            raise InputError(
                f"{wanted} rests on the likelihood without a penalty, which this fit does not maximise. "
                f"Use {profile}a Wald test, or a fit without the penalty."
            )

    def _allow_inference(self, wanted: str, *, likelihood: bool = False) -> None:
        """Every test and interval asks here first. Those that compare likelihoods say so."""
        if self._withheld:
            raise InputError(f"{wanted} is not available. {self._withheld}")
        if likelihood:
            self._refuse_penalty(wanted)
        if likelihood and self._robust is not None:
            raise InputError(
                f"{wanted} trusts the likelihood, which a robust covariance ({self._robust.label}) does not. "
                f"Use Wald tests and limits{'' if self._estimate.is_sampled else ', or the fit from before robust()'}."
            )
        if self.boundary and not likelihood:
            raise InputError(
                f"{wanted} needs standard errors, and there are none: the maximum lies on the edge of the valid means. "
                "Fit with a link that cannot leave them, such as the canonical one."
            )

    def _working_covariance_times(self, vectors: Floats) -> Floats:
        """`_raw_covariance_times`, with NaN for each linear function about which the clusters say nothing."""
        products = self._raw_covariance_times(vectors)
        if self._robust is not None:
            products[self._robust.is_blind_to(vectors)] = np.nan
        return products

    def _raw_covariance_times(self, vectors: Floats) -> Floats:
        """vectors @ the covariance of the working coefficients, robust or not, with the dispersion in it."""
        if self._withheld:
            return np.full(vectors.shape, np.nan)
        if self._robust is not None:
            return self._robust.times(vectors)
        return self._estimate.inverse.times(vectors) * self.dispersion

    @lazy
    def _blind(self) -> Mask:
        """The flat coefficients about which the clusters say nothing."""
        estimate = self._estimate
        if self._robust is None or self._robust.probes is None:
            return np.zeros(len(estimate.finite), bool)
        return is_blind(estimate.basis.to_caller(self._robust.probes), estimate.unit_se) & ~estimate.without_error

    def _blind_notes(self) -> list[str]:
        if not self._blind.any():
            return []
        labels = self._labels
        return [
            f"The clusters say nothing about {listed(labels[j] for j in np.flatnonzero(self._blind).tolist())}, so "
            "whatever rests on them has no standard error. They could not be estimated with one of the clusters left "
            "out, as when a factor is the cluster or is nested in it, or a single cluster is treated."
        ]

    def _few_cluster_notes(self) -> list[str]:
        if self._robust is None or self._robust.on_few_clusters is None:
            return []
        labels = self._labels
        few = np.flatnonzero(self._robust.on_few_clusters & (self._flat_se > 0)).tolist()
        if not few:
            return []
        return [
            f"A few of the clusters hold most of the information on {listed(labels[j] for j in few)}, as when few are "
            "treated or a few are much the largest. Tests that rest on those coefficients can reject far too often, "
            "and limits be too narrow."
        ]

    def _wald_notes(self, df: Iterable[float] = ()) -> list[str]:
        """For a table of Wald tests, some perhaps joint ones on `df`: why any is NaN, or may reject too often."""
        notes = self._blind_notes() + self._few_cluster_notes() + variance_cautions(self._estimate, self._schema.shrunk)
        sizes = {1, *map(int, df)}
        if untestable := {size for size in sizes if size > self._most_constraints}:
            notes.append(
                f"The clusters can test at most {self._most_constraints:,} constraints at once, one less than their "
                f"number, so a joint test of {listed(sorted(untestable))} is NaN."
            )
        return notes + wald_cautions(self._estimate, self._robust, max(sizes - untestable))

    @property
    def _most_constraints(self) -> float:
        """In one Wald test. The clusters' scores add up to 0, so they span one dimension less than their number."""
        return np.inf if self._robust is None or self._robust.clusters is None else self._robust.clusters - 1

    @property
    def _has_random(self) -> bool:
        return self._estimate.strengths is not None and bool(self._estimate.strengths.is_random.any())

    def _reference_of(self, functions: Floats) -> WaldReference:
        """For a Wald test of each linear function of the working coefficients."""
        if not self._has_random or self._withheld:
            return WaldReference(self.reference_df)
        return satterthwaite(self._estimate, self._schema.shrunk, functions)

    @lazy
    def _reference(self) -> WaldReference:
        """The same for each coefficient. Those that are shrunk, or in a large factor, keep `reference_df`."""
        if not self._has_random or self._withheld:
            return WaldReference(self.reference_df)
        estimate = self._estimate
        chosen = np.flatnonzero(~(estimate.is_untested | estimate.without_error | estimate.inverse.in_tail))
        df = np.full(estimate.width, self.reference_df)
        widening = np.ones(estimate.width)
        functions = estimate.basis.row_from_caller(unit_rows(estimate.width, chosen))
        df[chosen], widening[chosen] = self._reference_of(functions)
        return WaldReference(df, widening)

    @lazy
    def _cautious_inverse(self) -> Symmetric:
        return cautious_inverse(self._estimate, self._schema.shrunk)

    def _prediction_reach(self, piece: Piece, level: float) -> Floats | float:
        """In standard errors. A level's own rows inform its prediction, but any other may rest on few levels."""
        reach: Floats | float = WaldReference(self.reference_df).reach(level)
        if self._has_random:
            reach = np.where(piece.rows.design.lacks_level(), self._reference.most_cautious().reach(level), reach)
        if not all(group.is_random for group in self._schema.shrunk):
            reach = reach * widening(self._estimate, self._cautious_inverse, piece)
        return reach

    @property
    def _likelihood(self) -> Likelihood:
        return likelihood_of(self._estimate)

    def _shaped(self, flat: Array) -> Array:
        return self._estimate.layout.shaped(flat)

    @property
    def _labels(self) -> Sequence[str]:
        """A name for each flat coefficient."""
        return self._estimate.layout.labels(self._schema.names, self.classes)

    # What the fit's own passes gave.

    @property
    def family(self) -> Family:
        return self._estimate.family

    @property
    def names(self) -> tuple[str, ...]:
        return self._estimate.layout.names(self._schema.names, self.classes)

    @property
    def terms(self) -> tuple[str, ...]:
        return tuple(term.name for term in self._schema.terms)

    @property
    def formula(self) -> str | None:
        """As it was given to `glm`, or as `step` has left it."""
        return getattr(self._schema, "formula", None)

    @lazy
    def coef(self) -> Floats:
        return self._shaped(self._estimate.coef)

    @lazy
    def se(self) -> Floats:
        return self._shaped(self._flat_se)

    @lazy
    def _flat_se(self) -> Floats:
        estimate = self._estimate
        if self._withheld:
            return np.full(len(estimate.finite), np.nan)
        if self._robust is not None:
            se = np.where(self._blind, np.nan, self._robust.standard_errors(estimate.basis))
        else:
            se = estimate.unit_se if estimate.family.fixed_dispersion else estimate.unit_se * self.dispersion**0.5
        return se if estimate.is_regular else np.where(estimate.without_error, np.nan, se)

    @lazy
    def cov(self) -> Floats:
        estimate = self._estimate
        if self._withheld:
            return np.broadcast_to(np.nan, (len(estimate.finite),) * 2)
        with np.errstate(all="ignore"):
            cov = estimate.covariance(self._robust.working) if self._robust else estimate.covariance() * self.dispersion
        unknown = estimate.without_error | self._blind
        cov[unknown] = cov[:, unknown] = np.nan
        if self._robust is not None and self._robust.is_folded:
            everything = np.arange(len(cov))
            cov[~estimate.inverse.holds(everything[:, None], everything)] = np.nan
            warn(f"cov is NaN between the levels of the largest factor. {LEFT_BEHIND}", GLMWarning)
        return cov

    @lazy
    def statistic(self) -> Floats:
        """t on `reference_df` degrees of freedom, which is z if they are infinite."""
        return self._shaped(self._flat_statistic)

    @lazy
    def _flat_statistic(self) -> Floats:
        with np.errstate(all="ignore"):
            ratios: Floats = self._estimate.coef / (self._flat_se * self._reference.widening)
        ratios[self._estimate.is_untested] = np.nan
        return ratios

    @lazy
    def pvalues(self) -> Floats:
        return t_pvalues(self._reference.df, self.statistic)

    @lazy
    def information(self) -> Floats:
        """The expected information at the estimate, divided by the dispersion. It includes a quadratic penalty."""
        if self._withheld:
            return self.cov
        basis = self._estimate.basis
        with np.errstate(all="ignore"):
            full = basis.row_to_caller(basis.row_to_caller(self._estimate.inverse.of.dense()).T)
            return (full + full.T) / (np.nan if self.boundary else 2 * np.float64(self.dispersion))

    @lazy
    def aliased(self) -> Mask:
        return self._shaped(self._estimate.aliased)

    @lazy
    def separated(self) -> Mask:
        return self._shaped(self._estimate.separated)

    @property
    def boundary(self) -> bool:
        return self._estimate.boundary

    @property
    def deviance(self) -> float:
        return self._estimate.deviance

    @property
    def dispersion(self) -> float:
        return self._estimate.dispersion

    @property
    def nobs(self) -> float:
        """The rows of positive weight, each counted by its frequency weight."""
        return self._estimate.nobs

    @property
    def rank(self) -> int:
        return self._estimate.rank

    @property
    def edf(self) -> float:
        """The effective number of coefficients: the rank, or under a penalty the trace of the hat matrix."""
        return self._estimate.df

    @property
    def df_resid(self) -> float:
        return self._estimate.df_resid

    @property
    def reference_df(self) -> float:
        """The degrees of freedom of every Wald test and interval: one less than the fewest clusters, or else `df_resid`
        if the dispersion is estimated, or else infinity. Beside random effects, each test has at most so many."""
        return reference_df(self._estimate, self._robust)

    @property
    def df_null(self) -> float:
        has_constant = self._schema.intercept or self._estimate.absorbed is not None
        return (self.nobs - has_constant) * self._estimate.layout.predictors - (len(self.family.parts) - 1)

    @property
    def theta_se(self) -> float:
        """The standard error of an estimated negative binomial theta, with the means held fixed; otherwise NaN."""
        return self._estimate.theta_se

    @property
    def n_iter(self) -> int:
        """The steps that were taken from all rows."""
        return self._estimate.n_iter
