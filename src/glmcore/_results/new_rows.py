"""The rows that a prediction is for, with the offset and the exposure that it should use."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from .._data.piece import Piece
from .._data.training_table import training_table
from .._design.checks import check_exposure, check_part_offsets
from .._design.columns.tables import open_table
from .._design.columns.vectors import read_vector
from .._design.schema import Schema
from .._messages import check_indexes
from .._types import Array
from ..errors import InputError
from .fitted_model import FittedModel

UNSEEN = ("raise", "nan", "base")
_RATES = "Give exposure= for the new rows; exposure=1 gives rates."


def schema_for(fit: FittedModel, offset: Any) -> Schema:
    """The schema that reads new rows which come with that `offset=`."""
    if offset is not None:
        return fit._schema.beside_offset
    if fit._has_offset and not fit._schema.has_offset:
        raise InputError("The model was fitted with an offset. Give offset= for the new rows; offset=0 omits it.")
    return fit._schema


def _refuse_exposure(fit: FittedModel, exposure: Any) -> None:
    if exposure is not None and not fit._has_exposure:
        raise InputError("The model was fitted without exposure=, so it takes none. For an offset, give offset=.")


def exposure_for(fit: FittedModel, exposure: Any) -> Any:
    """The exposure of new rows, as it was given or else as the name of the fit's own column."""
    _refuse_exposure(fit, exposure)
    if exposure is None and fit._has_exposure and fit._exposure_column is None:
        raise InputError(f"The model was fitted with an exposure. {_RATES}")
    return fit._exposure_column if exposure is None else exposure


def _vector(values: Any, argument: str, data: Any, n: int) -> Array:
    """A number, a vector or the name of a column of the data, as a vector."""
    if not isinstance(values, str):
        return read_vector(values, argument, n)
    if (table := open_table(data, "X")) is None:
        raise InputError(f"{argument}={values!r} names a column, but there is no table to find it in. Give its values.")
    if values not in table and argument == "exposure":
        raise InputError(f"{table.unknown(values)} {_RATES}")
    table.check_indexes(table.names, {})
    return read_vector(table.read(values), f"{argument} {values!r}", n)


def check_labels(fit: FittedModel, X: Any, **arguments: Any) -> None:
    """Refuse pandas arguments that label the rows otherwise than X does, or without X the training rows did."""
    if X is None:
        check_indexes(arguments, fit._rows("A prediction without X").prepared.index)
    elif any(hasattr(type(values), "iloc") for values in arguments.values()):
        table = open_table(X, "X")
        if table is None:
            check_indexes({"X": X, **arguments})
        else:
            table.check_indexes([each.name for each in fit._schema.variables], arguments)


def new_piece(fit: FittedModel, X: Any, offset: Any, exposure: Any, unseen: str) -> Piece:
    """New data, or without X the training rows. Neither `offset` nor `exposure` changes the other's share."""
    fit.family._check_model(fit._schema.intercept, offset)
    if X is None:
        _refuse_exposure(fit, exposure)
        training = fit._rows("predict without X")
        if isinstance(offset, str) or isinstance(exposure, str):
            X = training_table(training.prepared, "offset" if isinstance(offset, str) else "exposure").native
        rows = replace(training.source().sample(fit._estimate.basis).rows.with_weightless())
        offsets = rows.offsets
        if offset is not None and offsets.given is None:
            offsets = offsets._replace(formula=None)
    else:
        exposure = exposure_for(fit, exposure)
        rows = schema_for(fit, offset).encode(X, unseen=unseen)
        check_part_offsets(rows, fit.family, allow_nan=True)
        offsets = rows.offsets
    if offset is not None:
        offsets = offsets._replace(given=_vector(offset, "offset", X, rows.design.n))
    if exposure is not None:
        offsets = offsets._replace(exposure=_vector(exposure, "exposure", X, rows.design.n))
        check_exposure(offsets.exposure, "exposure", rows.skip, allow_nan=True)
    if offset is not None or exposure is not None:
        rows.set_offsets(offsets)
    return Piece(rows, fit._estimate.basis, None if fit._training is None else fit._training.dataset.source.threads)
