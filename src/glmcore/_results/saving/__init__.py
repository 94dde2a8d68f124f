"""Saving and loading a Fit. The parts are imported on first use, to keep them out of `import glmcore`."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import Any

from ...errors import InputError
from ..fit import Fit


def save_fit(fit: Fit, path: str | PathLike[str]) -> None:
    from .archive import as_path, write_archive
    from .fields import fit_state

    write_archive(as_path(path), fit_state(fit))


def load(path: str | PathLike[str], functions: Mapping[str, Any] | None = None) -> Fit:
    """Read a model that `Fit.save` wrote. Nothing in the file is run as code.

    `functions` hands back what was your own: a formula's functions under the names that it used, and an instance
    of a link or a family under the name of its class.
    """
    from .archive import as_path, read_archive, reporting_damage
    from .fields import fit_from_state

    source = as_path(path)
    if functions is not None and not isinstance(functions, Mapping):
        raise InputError(f"functions must be a dict from names to your own functions, not {type(functions).__name__}.")
    model, arrays = read_archive(source)
    with reporting_damage(source):
        return fit_from_state(model, arrays, functions or {})
