import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import glmcore

VALUES = np.random.default_rng(0).poisson(3, (12, 12)) + 1.0
Y = VALUES[:, 0]
ENTRIES = {
    "X": lambda matrix: glmcore.fit(matrix, Y),
    "y": lambda matrix: glmcore.fit(None, matrix),
    "weights": lambda matrix: glmcore.fit_many(None, VALUES, weights=matrix),
    "Y": lambda matrix: glmcore.fit_many(None, matrix),
    "G": lambda matrix: glmcore.scan(None, Y, matrix),
    "groups": lambda matrix: glmcore.fit_groups(None, Y, matrix),
    "P": glmcore.Quadratic,
    "hypotheses": lambda matrix: glmcore.contrast(glmcore.fit(None, Y), matrix),
}


def broken(fault):
    matrix = sparse.coo_array(VALUES).asformat(fault.split()[0])
    if fault == "csr pointers":
        matrix.indptr[-1] = 0
    elif fault == "coo":
        matrix.coords[0][5] = 5_000_000
    elif fault == "lil":
        matrix.rows[3][-1] = 5_000_000
    elif fault == "lil lengths":
        matrix.data[3].extend([1.0] * 1000)
    elif fault == "dia":
        matrix.offsets = matrix.offsets[:2]
    else:
        matrix.indices[-1] = 5_000_000
    return matrix


@pytest.mark.parametrize("fault", ["csr", "csr pointers", "csc", "bsr", "coo", "lil", "lil lengths", "dia"])
def test_bad_sparse_indices_are_refused_before_any_conversion(fault):
    for name, call in ENTRIES.items():
        with pytest.raises(glmcore.InputError, match=f"{name} is not a valid sparse matrix"):
            call(broken(fault))


def test_estimators_check_sparse_indices_before_scikit_learn_converts_them():
    from glmcore.sklearn import GLMRegressor

    for call in (lambda X: GLMRegressor().fit(X, Y), GLMRegressor(alpha=1).fit(VALUES, Y).predict):
        with pytest.raises(glmcore.InputError, match="X is not a valid sparse matrix"):
            call(broken("coo"))


@pytest.mark.parametrize("layout", ["csr", "csc", "bsr", "coo", "lil", "dia", "dok"])
def test_every_sparse_format_is_read(layout):
    matrix = sparse.coo_array(VALUES).asformat(layout)
    assert_allclose(glmcore.fit_many(None, matrix).coef[:, 0], VALUES.mean(axis=0))
    assert_allclose(glmcore.scan(None, Y**2, matrix).coef, glmcore.scan(None, Y**2, VALUES).coef)


@pytest.mark.parametrize("wrap", [pd.DataFrame, dict])
@pytest.mark.parametrize(
    ("function", "arguments"),
    [(glmcore.fit_many, ["Y"]), (glmcore.fit_groups, ["y", "groups"]), (glmcore.scan, ["y", "G"])],
)
def test_rows_that_are_labelled_differently_are_refused(function, arguments, wrap):
    X, names = wrap({"x": pd.Series(VALUES[:, 1])}), [*arguments, "weights", "freq_weights", "offset"]
    for name in names:
        given = dict.fromkeys(names, Y) | {name: pd.Series(Y)[::-1]}
        with pytest.raises(glmcore.InputError, match=f"indexes of .* and {name} disagree"):
            function(X, **given)
