"""The engine for other packages: the C function table, and its two smaller pieces in Python."""

from __future__ import annotations

import os

import numpy as np

from ._design.arrays import matrix_design
from ._design.blocks import Rows
from ._kernel import kernel
from .errors import InputError
from .families import NegativeBinomial, Tweedie, get_family


def get_include() -> str:
    """The folder that holds glmcore.h."""
    return os.path.join(os.path.dirname(__file__), "include")


def _describe(
    name: str | None, link: str | None, parameter: float, columns: int, intercept: bool
) -> tuple[kernel.Data, kernel.Model]:
    """What a C workspace is made from: rows of the right shape, which each call points at its own arrays."""
    family, with_theta = get_family(name), False
    if family.response == "multinomial" or columns < 0:
        raise InputError("The C interface needs a family with one linear predictor, and 0 or more columns.")
    if isinstance(family, NegativeBinomial):
        with_theta = parameter == 0
        family = NegativeBinomial(1.0 if with_theta else parameter)
    elif isinstance(family, Tweedie):
        family = Tweedie(parameter)
    rows = Rows(matrix_design(np.broadcast_to(0.0, (256, columns)), intercept))
    return kernel.Data(rows, with_theta=with_theta), get_family(family, link)._model


_TABLE = kernel.function_table(_describe)
