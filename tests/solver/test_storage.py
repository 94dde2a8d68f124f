"""However the data are held, and however many threads read them, the fit is the same."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from solver_tools import assert_same_fit, counts, dummies, outcomes

import glmcore


def read_only(X):
    return np.broadcast_to(X, X.shape)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    **{name: lambda X, name=name: X.astype(name) for name in ("float32", "int8", "uint16", "int32", "int64", "bool")},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_types_are_read_in_place(layout):
    X, y = outcomes(20_001, 21)
    X = (X > 0).astype(float) if layout == "bool" else np.round(np.abs(X) * 3)
    held, expected = LAYOUTS[layout](X), glmcore.fit(X, y, "binomial")
    tracemalloc.start()
    fit = glmcore.fit(held, y, "binomial", threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    assert_same_fit(fit, expected, 1e-9)
    np.testing.assert_array_equal(held, X)


def three_storages(n, levels):
    (X, y), rng = counts(n), np.random.default_rng(1)
    first, second = rng.permutation(np.arange(n) % levels), rng.integers(3, size=n)
    table = pd.DataFrame({"a": pd.Categorical(first), "x": X[:, 0], "b": pd.Categorical(second)})
    written = np.column_stack([dummies(first), X[:, 0], dummies(second)])
    return {"codes": table, "dense": written, "sparse": sparse.csr_array(written)}, y + 1


@pytest.mark.parametrize("levels", [5, 70])
@pytest.mark.parametrize(("family", "link"), [("poisson", "log"), ("gamma", "sqrt"), ("gaussian", "identity")])
def test_codes_equal_dummies_equal_sparse(family, link, levels):
    designs, y = three_storages(1500, levels)
    extra = {"weights": np.arange(1500) % 4, "offset": np.linspace(0, 0.2, 1500)}
    fits = {name: glmcore.fit(X, y, family, link=link, **extra) for name, X in designs.items()}
    for name in ("codes", "sparse"):
        assert_same_fit(fits[name], fits["dense"])
        np.testing.assert_allclose(fits[name].cov, fits["dense"].cov, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("storage", ["codes", "dense", "sparse"])
@pytest.mark.parametrize("n", [6000, 90_000])
def test_the_same_bits_at_any_thread_count(storage, n):
    designs, y = three_storages(n, 45)
    first, *others = (glmcore.fit(designs[storage], y, "poisson", threads=threads) for threads in (1, 2, 5))
    for fit in others:
        for member in ("coef", "se", "deviance", "fitted"):
            np.testing.assert_array_equal(getattr(fit, member), getattr(first, member))


@pytest.mark.parametrize("changed", ["X", "y", "weights", "offset"])
def test_changed_arrays_raise(changed):
    X, y = counts(1000)
    arrays = {"X": X, "y": y, "weights": np.ones(1000), "offset": np.zeros(1000)}
    fit = glmcore.fit(family="poisson", **arrays)
    arrays[changed].flat[777] += 1
    for ask in (lambda: fit.fitted, fit.residuals, lambda: fit.score):
        with pytest.raises(glmcore.RowsUnavailableError, match="changed since the fit"):
            ask()


def test_a_huge_information_matrix_is_refused():
    with pytest.raises(glmcore.InputError, match=r"X'WX would be 1,000,0.* GB"):
        glmcore.fit(sparse.eye_array(10, 1_000_000, format="csr"), np.arange(10))


def test_more_than_two_billion_elements():
    """One column of a wide array of untouched zero pages, whose last rows lie beyond 2^31 bytes."""
    X = np.zeros((2**19 + 4096, 4096), np.int8)
    assert X.size > 2**31
    X, y = X[:, -1:], np.zeros(len(X))
    X[-3:], y[-3:] = 1, [4, 5, 9]
    np.testing.assert_allclose(glmcore.fit(X, y).coef, [0, 6], atol=1e-9)
