"""Small tables, and the input layer's results in forms that are easy to compare."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from glmcore import get_family
from glmcore._design.formulas.prepare import prepare_formula

GAUSSIAN, POISSON, BINOMIAL, MULTINOMIAL = map(get_family, ["gaussian", "poisson", "binomial", "multinomial"])
LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table, "dict": dict}


def sample_columns(n=60, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "y": rng.poisson(3.0, n),
        "x": rng.uniform(1, 5, n),
        "z": rng.normal(size=n),
        "k": rng.integers(1, 5, n),
        "flag": rng.random(n) < 0.5,
        "a": rng.choice(["north", "east", "south"], n).tolist(),
        "b": rng.choice(["u", "v"], n).tolist(),
        "g": rng.choice(["p", "q", "r", "s"], n).tolist(),
    }


def dense(rows):
    """The model matrix of the rows that have values."""
    rows = rows.with_weightless()
    matrix = rows.design.matrix()
    matrix = matrix.toarray() if hasattr(matrix, "toarray") else matrix
    return matrix if rows.skip is None else matrix[~rows.skip]


def design(formula, data, family=GAUSSIAN, **options):
    return prepare_formula(formula, data, family, **options)
