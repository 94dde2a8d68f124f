"""What a saved model holds: a codec for each field of a Fit and of its parts. docs/saving.md describes the file.

To save a new field, give it a default in its class and a line below. Until then, saving raises.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from ..._data.basis import Basis
from ..._design.expressions.state import value_state
from ..._design.schema import Shrunk
from ..._diagnose.findings import Aliasing, Separation
from ..._inference.sandwich import Robust
from ..._linalg.symmetric import Inverse
from ..._optimise.absorption import Absorption
from ..._optimise.estimate import Estimate, Penalised, no_inverse
from ..._optimise.smoothing import Strengths, random_strengths
from ..._types import Array
from ..fitted_model import FittedModel
from .codecs import COUNT, FLAG, NUMBER, TEXT, Codec, Reader, array, group, optional, plain, record, unsaved
from .families import family_from_state, family_state
from .layout import INVERSE, MATRIX, check_basis
from .schemas import SCHEMA


def _no_inverse(reader: Reader) -> Inverse:
    if not getattr(reader.found.get("estimate.penalised"), "withheld", None):
        raise ValueError("it has no covariance, and no reason for that")
    return no_inverse()


# The axes: "columns" of the design, and "coefficients", which are the columns once for each linear predictor.
_BASIS = group(
    centre=array(np.float64, "columns", finite=True),
    predictors=plain(int, least=1),
    eliminate=FLAG,
    derived=optional(array(np.int64, "derived")),
    combinations=optional(array(np.float64, "derived", "columns", finite=True)),
    direction=optional(array(np.float64, "coefficients", finite=True)),
    with_theta=unsaved(lambda reader: False),  # it is set only while theta is sought
)


def _write_basis(basis: Basis) -> Any:
    values = {each.name: getattr(basis, each.name) for each in fields(basis)}
    values["predictors"] = values.pop("layout").predictors
    return _BASIS.write(values)


def _read_basis(state: Any, path: str, reader: Reader) -> Basis:
    values = _BASIS.read(state, path, reader)
    predictors = values.pop("predictors")
    layout = reader.found["estimate.family"]._layout(predictors + 1)
    if layout.predictors != predictors or predictors > max(reader.sizes["coefficients"], 1):
        raise ValueError("its family does not suit its coefficients")
    return check_basis(Basis(layout=layout, **values), reader)


_ALIASING = record(Aliasing, columns=array(np.bool_, "coefficients"), probe=array(np.float64, "columns"))
_INVERSE = Codec(
    lambda inverse: INVERSE.write(inverse) if inverse.size else None,
    lambda state, path, reader: _no_inverse(reader) if state is None else INVERSE.read(state, path, reader),
)
_STRENGTHS = record(
    Strengths,
    values=array(np.float64, "strengths", finite=True),
    is_random=array(np.bool_, "strengths"),
    is_infinite=array(np.bool_, "strengths"),
    is_vanishing=array(np.bool_, "strengths"),
    is_restricted=FLAG,
    is_loglik_marginal=FLAG,
    dispersion=NUMBER,
    loss=NUMBER,
    extra_df=NUMBER,
    covariance=array(np.float64, "strengths + 1", "strengths + 1"),
    shortfall=array(np.float64, "strengths + 1"),
    total_weight=NUMBER,
)
_PENALISED = record(
    Penalised,
    label=TEXT,
    df=NUMBER,
    withheld=optional(TEXT),
    shrunk=optional(array(np.bool_, "coefficients")),
    is_firth=FLAG,
    strengths=optional(_STRENGTHS),
)
_ABSORPTION = record(
    Absorption,
    effects=array(np.float64, "levels", finite=True),
    is_informed=array(np.bool_, "levels"),
    rank=COUNT,
    singletons=COUNT,
    level_weight=NUMBER,
    column_moves=optional(array(np.float64, "columns", finite=True)),
    level_moves=optional(array(np.float64, "levels", finite=True)),
    level_probe=optional(array(np.float64, "levels")),
    within=unsaved(lambda reader: None),
    covariance=unsaved(lambda reader: None),
    overlap=unsaved(lambda reader: None),
)
_ESTIMATE = record(
    Estimate,
    family=Codec(family_state, lambda state, path, reader: family_from_state(state, reader.functions)),
    working=array(np.float64, "coefficients", finite=True),
    basis=Codec(_write_basis, _read_basis),
    free=optional(array(np.bool_, "coefficients")),
    finite=array(np.float64, "coefficients"),
    unit_se=array(np.float64, "coefficients"),
    penalised=optional(_PENALISED),
    boundary=FLAG,
    inverse=_INVERSE,
    deviance=NUMBER,
    pearson=NUMBER,
    nobs=plain(float, int, least=0),
    n_iter=COUNT,
    fingerprints=unsaved(lambda reader: (0, 0)),
    aliasing=optional(_ALIASING),
    separation=optional(record(Separation, signs=array(np.float64, "coefficients"), rows=COUNT)),
    family_parameters=COUNT,
    theta_se=NUMBER,
    peaks=COUNT,
    fixed=optional(array(np.bool_, "coefficients")),
    is_sampled=FLAG,
    absorbed=optional(_ABSORPTION),
)
_ROBUST = record(
    Robust,
    label=TEXT,
    inverse=unsaved(lambda reader: reader.found["estimate.inverse"]),
    meat=optional(MATRIX),
    is_difference=FLAG,
    clusters=optional(plain(int, least=2)),
    probes=optional(array(np.float64, "probes", "coefficients", finite=True)),
    is_folded=FLAG,
    on_few_clusters=optional(array(np.bool_, "coefficients")),
    se=optional(array(np.float64, "coefficients")),
)


def _read_robust(state: Any, path: str, reader: Reader) -> Robust:
    """Format 1 has the counts of clusters only in the label, as in "HC0, 1,200 clusters of firm and 9 clusters"."""
    robust: Robust = _ROBUST.read(state, path, reader)
    if "clusters" not in state:
        counts = re.findall(r"(?:^HC\d,| and) (\d[\d,]{0,20}) clusters", robust.label)
        robust.clusters = min((int(count.replace(",", "")) for count in counts), default=None)
    return robust


_CLASSES = Codec(value_state, lambda state, path, reader: tuple(plain(list).read(state, path, reader)))

# The attributes that a pickle of the Fit keeps, without their leading underscores.
_FIT = group(
    schema=SCHEMA,
    estimate=_ESTIMATE,
    robust=optional(Codec(_ROBUST.write, _read_robust)),
    has_offset=FLAG,
    has_exposure=FLAG,
    exposure_column=optional(TEXT),
    classes=optional(_CLASSES),
    n_dropped=COUNT,
    null_deviance=NUMBER,
    loglik=NUMBER,
)
_PUBLIC = ("classes", "n_dropped", *FittedModel._KEPT)
_REQUIRED = ("schema", "estimate", "has_offset", "classes", "n_dropped")


def fit_state(fit: FittedModel) -> dict[str, Any]:
    attributes = {name.lstrip("_"): value for name, value in fit.__getstate__().items() if name != "_training"}
    state: dict[str, Any] = _FIT.write(attributes)
    return state


def _check_strengths(estimate: Estimate, groups: Sequence[Shrunk]) -> None:
    strengths = estimate.strengths
    if random_strengths(groups) != ([] if strengths is None else strengths.is_random.tolist()):
        raise ValueError("its smooths or random effects and their strengths do not go together")
    if strengths is None:
        return
    if (strengths.values < 0).any():
        raise ValueError("it has a negative strength")
    inverse = estimate.inverse
    if inverse.size and not (inverse.diagonal()[estimate.is_free].all() and np.isfinite(inverse.of.values).all()):
        raise ValueError("its covariance does not suit its smooths or random effects")


def attributes_from_state(state: Any, arrays: Mapping[str, Array], functions: Mapping[str, Any]) -> dict[str, Any]:
    attributes = _FIT.read(state, "", Reader(arrays, functions))
    if lacking := [name for name in _REQUIRED if name not in attributes]:
        raise KeyError(lacking[0])
    estimate = attributes["estimate"]
    classes = attributes["classes"]
    outcomes = 2 if classes is None and not estimate.family.has_classes else len(classes)
    if outcomes != estimate.layout.predictors + 1:
        raise ValueError("its family and classes do not suit its coefficients")
    if tuple(attributes["schema"].part_formulas) != estimate.family.parts[1:]:
        raise ValueError("its family and its columns do not have the same parts")
    if (estimate.absorbed is None) == bool(attributes["schema"].absorbed_names):
        raise ValueError("its absorbed factors and their levels do not go together")
    if not estimate.nobs or estimate.pearson < 0:
        raise ValueError("it has no observations, or a negative Pearson statistic")
    _check_strengths(estimate, attributes["schema"].shrunk)
    if (absorbed := estimate.absorbed) is not None:
        if (absorbed.column_moves is None) != (absorbed.level_moves is None):
            raise ValueError("it has only part of a separating direction")
        if max(absorbed.rank, absorbed.singletons) > len(absorbed.effects):
            raise ValueError("it counts more absorbed levels than it has")
    return {name if name in _PUBLIC else f"_{name}": value for name, value in attributes.items()}
