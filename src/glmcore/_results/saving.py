"""What a saved model holds: a codec for each field of a Fit and of its parts. docs/saving.md describes the file.

To save a new field, give it a default in its class and a line below. Until then, saving raises.
"""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from .._design.expression_state import value_state
from .._inference.sandwich import Robust
from .._solver.estimate import Aliasing, Estimate, Separation
from .._sources.basis import Basis
from ..errors import InputError
from .fit import Fit
from .multinomial import MultinomialFit
from .saving_archive import as_path, read_archive, reporting_damage, write_archive
from .saving_codecs import COUNT, FLAG, NUMBER, TEXT, Codec, Reader, array, group, optional, plain, record, unsaved
from .saving_families import family_from_state, family_state
from .saving_layout import INVERSE, MATRIX, SCHEMA, check_basis

# The axes: "columns" of the design, and "coefficients", which are the columns once for each linear predictor.
_BASIS = record(
    Basis,
    centre=array(np.float64, "columns", finite=True),
    predictors=plain(int, least=1),
    eliminate=FLAG,
    derived=optional(array(np.int64, "derived")),
    combinations=optional(array(np.float64, "derived", "columns", finite=True)),
    direction=optional(array(np.float64, "coefficients", finite=True)),
)
_ALIASING = record(Aliasing, columns=array(np.bool_, "coefficients"), probe=array(np.float64, "columns"))
_ESTIMATE = record(
    Estimate,
    family=Codec(family_state, lambda state, path, reader: family_from_state(state, reader.functions)),
    working=array(np.float64, "coefficients", finite=True),
    basis=Codec(_BASIS.write, lambda state, path, reader: check_basis(_BASIS.read(state, path, reader), reader)),
    free=optional(array(np.bool_, "coefficients")),
    finite=array(np.float64, "coefficients"),
    unit_se=array(np.float64, "coefficients"),
    inverse=INVERSE,
    deviance=NUMBER,
    pearson=NUMBER,
    nobs=plain(float, int, least=0),
    n_iter=COUNT,
    fingerprints=unsaved(lambda reader: (0, 0)),  # they would let a reader test a guess at the rows
    aliasing=optional(_ALIASING),
    separation=optional(record(Separation, signs=array(np.float64, "coefficients"), rows=COUNT)),
    boundary=FLAG,
    family_parameters=COUNT,
    theta_se=NUMBER,
)
_ROBUST = record(
    Robust, label=TEXT, inverse=unsaved(lambda reader: reader.found["estimate.inverse"]), meat=MATRIX, is_difference=FLAG
)
_CLASSES = Codec(value_state, lambda state, path, reader: tuple(plain(list).read(state, path, reader)))

# The attributes that a pickle of the Fit keeps, without their leading underscores.
_FIT = group(
    schema=SCHEMA,
    estimate=_ESTIMATE,
    robust=optional(_ROBUST),
    withheld=optional(TEXT),
    has_offset=FLAG,
    classes=optional(_CLASSES),
    n_dropped=COUNT,
    null_deviance=NUMBER,
    loglik=NUMBER,
)
_PUBLIC = ("classes", "n_dropped", *Fit._KEPT)
_REQUIRED = ("schema", "estimate", "has_offset", "classes", "n_dropped", "null_deviance", "loglik")


def save_fit(fit: Fit, path: str | PathLike[str]) -> None:
    target = as_path(path)
    attributes = {name.lstrip("_"): value for name, value in fit.__getstate__().items() if name != "_training"}
    try:
        model = _FIT.write(attributes)
    except TypeError as error:
        raise InputError(f"The model cannot be saved. {error} Make its labels text or numbers, and fit again.") from error
    write_archive(target, model)


def _assemble(attributes: dict[str, Any]) -> Fit:
    if lacking := [name for name in _REQUIRED if name not in attributes]:
        raise KeyError(lacking[0])
    estimate, classes = attributes["estimate"], attributes["classes"]
    is_multinomial = estimate.family.response == "multinomial"
    if estimate.basis.predictors != (len(classes) - 1 if is_multinomial or classes is not None else 1):
        raise ValueError("its classes do not suit its coefficients")
    if estimate.basis.predictors > 1 and not is_multinomial:
        raise ValueError("its family has only one linear predictor")
    fit = object.__new__(MultinomialFit if is_multinomial else Fit)
    vars(fit).update({name if name in _PUBLIC else f"_{name}": value for name, value in attributes.items()}, _training=None)
    return fit


def load(path: str | PathLike[str], functions: Mapping[str, Any] | None = None) -> Fit:
    """Read a model that `Fit.save` wrote. Nothing in the file is run as code.

    `functions` hands back what was your own: a formula's functions under the names that it used, and an instance
    of a link or a family under the name of its class.
    """
    source = as_path(path)
    if functions is not None and not isinstance(functions, Mapping):
        raise InputError(f"functions must be a dict from names to your own functions, not {type(functions).__name__}.")
    model, arrays = read_archive(source)
    with reporting_damage(source):
        return _assemble(_FIT.read(model, "", Reader(arrays, functions or {})))
