"""Fitting one model, from arrays or a formula."""

from __future__ import annotations

from collections import ChainMap
from typing import Any, Unpack

from .._data.opening import open_arrays, open_formula
from .._design.per_row import gather, only_given
from .._optimise.control import Options, read_options
from .._results.fit import Fit
from ..errors import callers_frame
from ..families import Family, get_family
from ..families.distributional import with_parts
from ..links import Link
from .conclude import Request, conclude, fit_callers_data


def callers_names() -> ChainMap[str, Any]:
    """What a formula may refer to beside the data."""
    caller = callers_frame()[0]
    return ChainMap(caller.f_locals, caller.f_globals)


def fit(
    X: Any,
    y: Any,
    family: str | Family = "gaussian",
    *,
    link: str | Link | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subset: Any = None,
    intercept: bool = True,
    absorb: Any = None,
    zero: Any = None,
    hurdle: Any = None,
    dispersion: Any = None,
    missing: str = "raise",
    penalty: Any = None,
    bounds: Any = None,
    persist: bool | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Fit a generalized linear model of y on the columns of X: an array, a sparse matrix or a table.

    `weights` are precisions, or a binomial proportion's trials. `freq_weights` count repeated rows.
    `sampling_weights` are inverse probabilities of selection, and make the errors robust. The log of `exposure` is an
    offset apart from `offset`. Rows where `subset` is False, or any weight is 0, are left out unchecked.
    `absorb` has factors whose levels each get a coefficient that is not reported: a table, a vector or names in X.
    `zero` has the columns for the logit of an extra zero, `hurdle` those for the logit of a positive response, and
    `dispersion` those for the log of the dispersion: a matrix or a table, which gets an intercept if X does, or "~ 1".
    For Dask and files, `persist` says whether the rows are kept in memory or read again in each pass.
    The options are `start`, `tol`, `max_iter`, `threads`, `progress` and `subsample`.
    """
    parts = only_given({"zero": zero, "hurdle": hurdle, "dispersion": dispersion})
    request = Request(with_parts(get_family(family, link), **parts), read_options(options), penalty, bounds)
    per_row = gather(weights, freq_weights, sampling_weights, offset, exposure, subset)
    wanted = request.of_data(missing)
    return fit_callers_data(
        request, lambda: open_arrays(wanted, X, y, intercept, per_row, persist, absorb, parts), conclude
    )


def glm(
    formula: str,
    data: Any,
    family: str | Family = "gaussian",
    *,
    link: str | Link | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    subset: Any = None,
    zero: str | None = None,
    hurdle: str | None = None,
    dispersion: str | None = None,
    missing: str = "drop",
    method: str | None = None,
    penalty: Any = None,
    bounds: Any = None,
    persist: bool | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Fit the model that a formula such as "claims ~ age + region" describes. The keywords are those of `fit`.

    Factors after a bar, as in "y ~ x | firm + year", are absorbed. Smooths such as s(x) and te(x, z), and random
    effects such as (1 | g), choose their own strengths by `method`: "reml", which is the default with any smooth or a
    Gaussian response, or "ml".
    `zero`, `hurdle` and `dispersion` are formulas without a left side, such as "~ age + offset(log(t))" or "~ 1".
    The weights, `offset` and `exposure` may name columns of the data, and `subset` may be an expression such as
    "age >= 18". A Polars lazy frame, a PyArrow dataset or a Dask frame is read in pieces.
    """
    parts = only_given({"zero": zero, "hurdle": hurdle, "dispersion": dispersion})
    request = Request(with_parts(get_family(family, link), **parts), read_options(options), penalty, bounds, method)
    context = callers_names()
    per_row = gather(weights, freq_weights, sampling_weights, offset, exposure, subset)
    wanted = request.of_data(missing)
    return fit_callers_data(
        request, lambda: open_formula(wanted, formula, data, context, per_row, persist, parts), conclude
    )
