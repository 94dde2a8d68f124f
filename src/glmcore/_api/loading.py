"""Loading a saved model."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import Any

from .._results.fit import Fit
from .._results.saving.archive import as_path, read_archive, reporting_damage
from .._results.saving.fields import attributes_from_state
from ..errors import InputError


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
        attributes = attributes_from_state(model, arrays, functions or {})
    return Fit._from_attributes(attributes, _training=None)
