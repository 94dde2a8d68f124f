"""Small tables, and the input layer's results in forms that are easy to compare."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from glmcore._design.formulas.prepare import prepare_formula


class Interval:
    def __init__(self, low, high):
        self.low, self.high = low, high

    def contains(self, values):
        return (self.low <= values) & (values <= self.high)

    def __str__(self):
        return f"[{self.low}, {self.high}]"


def rules(name, response="number", low=-np.inf, high=np.inf, success=None):
    """All that the input layer asks of a family."""
    return SimpleNamespace(name=name, response=response, support=Interval(low, high), success=success)


GAUSSIAN = rules("gaussian")
POISSON = rules("poisson", low=0)
BINOMIAL = rules("binomial", "binomial", 0, 1)
MULTINOMIAL = rules("multinomial", "multinomial")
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
    """The model matrix of the rows that are not skipped."""
    matrix = rows.design.matrix()
    matrix = matrix.toarray() if hasattr(matrix, "toarray") else matrix
    return matrix if rows.skip is None else matrix[~rows.skip]


def design(formula, data, family=GAUSSIAN, **options):
    return prepare_formula(formula, data, family, **options)
