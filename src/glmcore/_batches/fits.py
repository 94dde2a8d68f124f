"""The result of many fits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import index
from typing import Any

import numpy as np

from .._design.formulas.spelling import find_name
from .._design.schema import Schema
from .._inference.wald import table_columns
from .._messages import listed, nearest
from .._results.fit import Fit
from .._results.lazy import lazy
from .._table import Table
from .._types import Array, Floats, Mask
from ..errors import ConvergenceError, InputError, RowsUnavailableError
from ..families import Family
from .batch import Batch
from .cautions import separation_cautions, skew_cautions
from .progress import Progress
from .reference import Reference, known_dispersion, reference_of
from .results import Results
from .running import Work, run_batch
from .scans import Scan
from .score_tests import score_alone
from .status import Status

Runner = Callable[[Work, Any, Progress], Results]
# A profile's shape is known from the estimate to 0. It is carried no further than this many times that far.
FARTHEST_PROFILE = 2.0
LEAST_ROOT = 0.01  # Below this, the ratio of Wald's root to the likelihood ratio's is noise.
SLACK = 100  # tolerances by which a refit may differ before the data are taken to have changed
ROUNDING = 1e-7  # the same as a share of the largest coefficient, for exact fits
_SHOWN = ("coef", "se", "aliased", "separated", "deviance", "dispersion", "nobs", "df_resid", "theta_se")


class Fits:
    """Many fits with the same `names`. Arrays have a row for each fit, in the order of `labels`. It is immutable."""

    _results: Results
    _batch: Batch | None  # the caller's data, not copied
    _runner: Runner | None  # None after score tests
    _reference: Reference
    _schema: Schema
    family: Family
    names: tuple[str, ...]
    labels: Array
    coef: Floats
    se: Floats
    aliased: Mask
    separated: Mask
    deviance: Floats
    dispersion: Floats
    nobs: Floats
    df_resid: Floats
    theta: Floats
    theta_se: Floats

    def __init__(self, batch: Batch, results: Results, runner: Runner | None) -> None:
        arrays = {name: getattr(results, name) for name in _SHOWN} | {"labels": batch.labels}
        family = batch.request.family
        arrays["theta"] = np.where(family._parameter_name == "theta", results.parameter, np.nan)
        for array in arrays.values():
            array.setflags(write=False)
        reference = known_dispersion(results.dispersion) if runner is None else reference_of(batch, results)
        vars(self).update(arrays, family=family, names=batch.names, _schema=batch.schema)
        vars(self).update(_results=results, _batch=batch, _runner=runner, _reference=reference)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A Fits is immutable, so {name} cannot be changed.")

    def __getstate__(self) -> dict[str, Any]:
        """A pickle or a copy holds no rows."""
        return vars(self) | {"_batch": None}

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        counts = np.bincount(self._results.status).tolist()
        outcomes = ", ".join(f"{count:,} {Status(code).name}" for code, count in enumerate(counts) if count)
        return f"<Fits of {self.family.name}: {len(self):,} fits of {len(self.names)} coefficients; {outcomes}>"

    @lazy
    def status(self) -> Array:
        """A `Status` for each fit."""
        return np.fromiter(Status, object)[self._results.status]

    @property
    def errors(self) -> dict[int, str]:
        """For the position of each fit that failed, what `fit` would have said."""
        return dict(sorted(self._results.errors.items()))

    @property
    def notes(self) -> list[str]:
        """Why some of `pvalues` are not to be trusted. The batch's tables print them."""
        return separation_cautions(self.family, self._results) + skew_cautions(self.family, self._results)

    @lazy
    def _roots(self) -> Floats:
        """The signed root of each test's chi-square, at dispersion 1."""
        results = self._results
        with np.errstate(all="ignore"):
            wald = np.where(results.untested, np.nan, self.coef / results.unit_se)
        return np.where(np.isnan(results.roots), wald, results.roots)

    @lazy
    def statistic(self) -> Floats:
        """z, or t where the dispersion or theta is estimated: Wald's, or the signed root of the test in its place.

        A coefficient that a quadratic penalty shrinks has none.
        """
        return self._reference.statistics(self._roots)

    @lazy
    def pvalues(self) -> Floats:
        pvalues = self._reference.pvalues(self._roots)
        exact = self._results.saddle_point[:, None]
        np.copyto(pvalues[:, -1:], exact, where=~np.isnan(exact))
        return pvalues

    @np.errstate(all="ignore")
    def _limits(self, level: float, chosen: Any = slice(None)) -> tuple[Floats, Floats]:
        """Wald's limits, bent to follow the profile likelihood where a likelihood ratio has measured it at 0.

        To first order, log(Wald's root / the ratio's root) grows in step with the ratio's root. The limit towards 0
        follows that, so it passes 0 as the p-value passes 1 - level. The other limit only ever moves outwards.
        """
        coef = self.coef[:, chosen]
        unit_se = self._results.unit_se[:, chosen]
        roots = np.abs(self._results.roots[:, chosen])
        critical = self._reference.critical_roots(level)
        stretch = (np.abs(coef) / unit_se / roots) ** np.minimum(critical / roots, FARTHEST_PROFILE)
        stretch = np.where((roots > LEAST_ROOT * np.sqrt(self._reference.scale)) & (stretch > 0), stretch, 1.0)
        near = critical * unit_se * stretch
        far = critical * unit_se / np.minimum(stretch, 1)
        return coef - np.where(coef > 0, near, far), coef + np.where(coef > 0, far, near)

    def _whole_fits(self, wanted: str) -> Runner:
        if self._runner is None:
            raise InputError(f"{wanted} needs whole fits, which a score test does not make. Scan with test='wald'.")
        return self._runner

    def _allow_inference(self, wanted: str) -> None:
        """If only some fits lack a covariance, their results are NaN."""
        self._whole_fits(wanted)
        if self._results.withheld and np.isnan(self.se).all():
            raise InputError(f"{wanted} is not available. {self._results.withheld}")

    def conf_int(self, level: float = 0.95) -> Floats:
        """Limits that agree with `pvalues`, of shape (fits, coefficients, 2)."""
        self._allow_inference("A confidence interval")
        return np.stack(self._limits(level), axis=-1)

    # What needs the rows.

    def _rows(self, wanted: str) -> Batch:
        if self._batch is None:
            raise RowsUnavailableError(f"{wanted} needs the rows, which a pickled or copied Fits leaves behind.")
        return self._batch

    @np.errstate(all="ignore")
    def _check_unchanged(self, which: slice, again: Results, tol: float) -> None:
        """Two routes to one maximum agree to about `tol` standard errors, or to rounding where those vanish."""
        before = self._results
        slack = SLACK * tol
        sizes = np.abs(np.nan_to_num(again.coef, posinf=0, neginf=0)).max(axis=1, keepdims=True, initial=0)
        allowed = slack * np.where(np.isnan(again.se), sizes, again.se) + ROUNDING * sizes
        moved = np.abs(again.coef - before.coef[which]) > allowed
        differs = np.abs(again.deviance - before.deviance[which]) > slack * (np.abs(again.deviance) + 1)
        if self._runner is None:
            moved = np.abs(again.roots - before.roots[which]) > slack * np.sqrt(again.dispersion[:, None])
        if moved.any() or differs.any() or (again.status != before.status[which]).any():
            raise RowsUnavailableError(
                "The data have changed since these fits, which refer to them without copying. "
                "Fit again, or ask for this result before you change the data."
            )

    def _position(self, key: int | str) -> int:
        """Numbers are always positions, even where the labels are numbers too."""
        if not isinstance(key, str):
            try:
                return range(len(self))[index(key)]
            except TypeError:
                raise TypeError(f"Fits are chosen by position or by a label that is text, not by {key!r}.") from None
        labels = self.labels.tolist()
        if key not in labels:
            raise InputError(f"No fit is labelled {key!r}.{nearest(key, list(map(str, labels)))}")
        return int(labels.index(key))

    def __getitem__(self, key: int | str) -> Fit:
        """The whole Fit at a position, or with a label that is text, made now. One that failed raises its error."""
        k = self._position(key)
        if k in self._results.errors:
            kind = InputError if self._results.status[k] == Status.BAD_INPUT else ConvergenceError
            raise kind(self._results.errors[k])
        batch = self._rows("A whole Fit")
        again = Results(1, len(self.names))
        fit = batch.solve(k, batch.one(k))
        if self._runner is None and isinstance(batch, Scan):
            score_alone(batch, k, again, 0)
        else:
            again.set_from_fit(0, fit)
        self._check_unchanged(slice(k, k + 1), again, batch.request.control.tol)
        return fit

    def __iter__(self) -> Iterator[Fit]:
        return map(self.__getitem__, range(len(self)))

    def _again(self, work: Work, wanted: str) -> Results:
        """The results of work that begins by making these fits again."""
        runner = self._whole_fits(wanted)
        batch = self._rows(wanted)
        again = runner(work, batch, Progress(len(self)))
        self._check_unchanged(slice(None), again, batch.request.control.tol)
        return again

    def _linear(self, functions: Floats, wanted: str) -> Results:
        """The results again, with each fit's values and covariance of these functions of its coefficients.

        Keeping every covariance would take p times the memory of the results, so the batch is run again.
        """
        self._allow_inference(wanted)
        return self._again(partial(run_batch, functions=functions), wanted)

    @lazy
    def cov(self) -> Floats:
        """Of shape (fits, coefficients, coefficients). The first use costs as much as the fits did."""
        cov = self._linear(np.eye(len(self.names)), "cov").covariances
        unknown = np.isnan(self.se)
        cov *= self.dispersion[:, None, None]
        cov[unknown[:, None] | unknown[..., None]] = np.nan
        return cov

    # Tables.

    def _tidy(self, heading: str, items: Array, columns: dict[str, Array]) -> dict[str, Array]:
        """A row for each fit and item, from arrays with a row for each fit and one column, or one for each item."""
        names = np.array([status.name for status in Status])[self._results.status]
        every = {"label": self.labels[:, None], heading: items, **columns, "status": names[:, None]}
        return {name: np.broadcast_to(values, (len(self), len(items))).ravel() for name, values in every.items()}

    def _columns_of(self, name: str) -> Sequence[int]:
        known: dict[str, Sequence[int]] = {term.name: term.columns for term in self._schema.terms}
        known |= {each: [j] for j, each in enumerate(self.names)}
        if (found := find_name(name, known)) is None:
            raise InputError(
                f"No coefficient or term is called {name!r}.{nearest(name, known)} They are {listed(known)}."
            )
        return known[found]

    def to_table(self, terms: Any = None, *, level: float = 0.95, exponentiate: bool = False) -> Table:
        """A row for each fit and coefficient, or only for the coefficients and terms that `terms` names."""
        wanted = () if terms is None else [terms] if isinstance(terms, str) else terms
        chosen = slice(None) if terms is None else [column for name in wanted for column in self._columns_of(name)]
        tests = self.coef[:, chosen], self.se[:, chosen], self.statistic[:, chosen], self.pvalues[:, chosen]
        each = table_columns(*tests, self._limits(level, chosen), exponentiate)
        return Table(self._tidy("term", np.array(self.names)[chosen], each), notes=self.notes)

    def to_pandas(self) -> Any:
        return self.to_table().to_pandas()

    def to_polars(self) -> Any:
        return self.to_table().to_polars()
