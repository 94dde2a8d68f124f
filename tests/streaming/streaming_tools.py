"""Data for the tests of fits in pieces. The law is that such a fit equals the fit to the same rows in memory."""

import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from numpy.testing import assert_allclose


def matrix(n=6000, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, 0.3 + X @ np.linspace(0.4, -0.3, p), rng


def policies(n=6000, seed=0):
    """The region 'annex', which sorts first, occurs only in the last rows."""
    rng = np.random.default_rng(seed)
    region = rng.choice(["north", "south", "east"], n).astype(object)
    region[-12:] = "annex"
    age, exposure = rng.uniform(18, 80, n), rng.uniform(0.5, 2, n)
    mean = exposure * np.exp(0.01 * age + 0.3 * (region == "south"))
    return pd.DataFrame(
        {
            "claims": rng.poisson(mean),
            "cost": rng.gamma(3, mean / 3),
            "lapsed": np.where(rng.random(n) < mean / (2 + mean), "yes", "no"),
            "age": age,
            "region": region,
            "band": rng.integers(1, 6, n),
            "size": pd.Categorical(rng.choice(["small", "mid", "big"], n), ["small", "mid", "big"], ordered=True),
            "exposure": exposure,
            "repeats": rng.integers(0, 4, n),
            "agent": rng.integers(0, 40, n),
        }
    )


def cuts(n, count):
    return [slice(*ends) for ends in pairwise(np.linspace(0, n, count + 1).astype(int))]


def chunked(count=7, **arguments):
    n = arguments["X"].shape[0]
    return lambda: ({k: getattr(v, "iloc", v)[rows] for k, v in arguments.items()} for rows in cuts(n, count))


def write_files(frame, folder, count=4):
    for i, rows in enumerate(cuts(len(frame), count)):
        pq.write_table(pa.Table.from_pandas(frame.iloc[rows], preserve_index=False), folder / f"part-{i}.parquet")
    return ds.dataset(folder)


def with_warnings(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return call(), [str(warning.message) for warning in caught]


def assert_same_fit(found, expected):
    assert (found.names, found.classes) == (expected.names, expected.classes)
    assert (found.nobs, found.rank, found.n_dropped) == (expected.nobs, expected.rank, expected.n_dropped)
    finite = np.isfinite(expected.se)
    assert np.abs((found.coef[finite] - expected.coef[finite]) / expected.se[finite]).max(initial=0) < 1e-6
    assert_allclose(found.coef[~finite], expected.coef[~finite], rtol=1e-6, atol=1e-8)
    assert_allclose(found.se, expected.se, rtol=2e-6)
    assert_allclose(found.deviance, expected.deviance, rtol=1e-9, atol=1e-9)
