"""Arrays, sparse matrices and responses on their way to the kernel."""

import tracemalloc
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from design_tools import BINOMIAL, GAUSSIAN, MULTINOMIAL, POISSON, dense
from numpy.testing import assert_array_equal
from scipy import sparse

from glmcore import Binomial
from glmcore._design.checks import explain_bad_values
from glmcore._design.columns.vectors import read_vector
from glmcore._design.prepare import prepare
from glmcore.errors import InputError, MissingDataWarning

X = np.arange(12.0).reshape(6, 2)
Y = np.array([0.0, 1, 1, 0, 1, 0])


def checked(X, y, family=GAUSSIAN, **options):
    prepared = prepare(X, y, family, **options)
    explain_bad_values(prepared, family)
    return prepared


def changed(array, where, value):
    array = array.copy()
    array[where] = value
    return array


@pytest.mark.parametrize("dtype", "?bBhHiIlLfd")
def test_real_arrays_of_any_layout_are_not_copied(dtype, tmp_path):
    values = X.astype(dtype)
    np.save(tmp_path / "X.npy", values)
    for matrix in values, np.asfortranarray(values), values[::-1, ::2], np.load(tmp_path / "X.npy", mmap_mode="r"):
        rows = checked(matrix, matrix[:, 0]).rows
        assert np.shares_memory(rows.design.blocks[0].values, matrix)
        assert np.shares_memory(rows.y, matrix)


@pytest.mark.parametrize(
    "matrix",
    [
        X.tolist(),
        X.astype(">f8"),
        X.astype(">i2"),
        X.astype(np.float16),
        X.astype(np.longdouble),
        X.astype(object),
        X.astype(int).astype(object),
        [[Decimal(value) for value in row] for row in X],
        np.ma.array(X, mask=False),
        np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
    ],
)
def test_other_numbers_are_converted(matrix):
    values = checked(matrix, Y).rows.design.blocks[0].values
    assert type(values) is np.ndarray and values.dtype.isnative
    assert_array_equal(values, X)


def test_shapes_and_names():
    assert checked(X, Y[:, None]).schema.names == ("Intercept", "x0", "x1")
    assert checked(X[:, 0], Y, intercept=False).schema.names == ("x0",)
    assert checked(None, Y).schema.names == checked(X[:, :0], Y).schema.names == ("Intercept",)
    assert [(term.name, term.columns) for term in checked(X, Y).schema.terms] == [("x0", (1,)), ("x1", (2,))]


def test_a_scalar_takes_no_memory():
    vector = read_vector(2.5, "offset", 10**12)
    assert vector.strides == (0,) and vector[-1] == 2.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": X[:0], "y": Y[:0]}, "no rows"),
        ({"X": [], "y": []}, "no rows"),
        ({"y": Y[1:]}, "y has length 5.* 6 rows"),
        ({"y": None}, "y is None"),
        ({"y": 1.0}, r"y has shape \(\)"),
        ({"y": X}, r"y has shape \(6, 2\)"),
        ({"y": list("ababab")}, "y holds labels"),
        ({"y": iter(Y)}, "y must be an array"),
        ({"weights": [1.0]}, "weights has length 1"),
        ({"weights": "w"}, "weights .*'w'"),
        ({"offset": X}, "offset has shape"),
        ({"X": X[:, :, None]}, "X has shape"),
        ({"X": [[1, 2], [3]]}, "not a rectangular"),
        ({"X": X + 0j}, "X holds complex"),
        ({"X": (X + 0j).astype(object)}, "X holds complex"),
        ({"X": X.astype("datetime64[D]")}, "X holds dates"),
        ({"y": Y.astype("timedelta64[s]")}, "y holds dates or durations"),
        ({"X": [date(2020, 1, 1)] * 6}, "dates"),
        ({"X": changed(X.astype(object), (4, 1), "1.5")}, "'1.5' at row 4"),
        ({"X": changed(X, ([4, 2], [0, 1]), np.nan)}, "'x1' is missing .* row 2"),
        ({"X": np.ma.masked_equal(X.astype(int), 7)}, "'x1' is missing .* row 3"),
        ({"X": changed(X, (3, 0), np.inf), "missing": "drop"}, "'x0' is inf at row 3"),
        ({"X": sparse.csr_array(changed(X, (3, 1), np.nan))}, "'x1' is missing .* row 3"),
        ({"X": sparse.csr_array(X + 1j)}, "X holds complex"),
        ({"X": sparse.csr_array((np.ones(6), np.full(6, 9), np.arange(7)), (6, 2))}, "not a valid sparse"),
        ({"y": [1, None, 0, 1, 1, 1]}, "y is missing .* row 1"),
        ({"y": changed(Y, 5, -1), "family": POISSON}, r"y is -1.0 at row 5.*\[0, inf\)"),
        ({"offset": changed(Y, 2, -np.inf)}, "offset is -inf at row 2"),
        ({"weights": changed(Y, 2, -1)}, "weights is -1.0 at row 2"),
        ({"freq_weights": changed(Y, 2, np.nan)}, "freq_weights is missing"),
        ({"weights": 0}, "zero weight"),
        ({"weights": Y, "freq_weights": 1 - Y}, "weights times freq_weights"),
        ({"y": Y * np.nan, "missing": "drop"}, "No row is complete"),
        ({"missing": "dorp"}, "Did you mean 'drop'"),
        ({"intercept": "no"}, "intercept must be"),
        ({"y": pd.Series(Y), "weights": pd.Series(Y)[::-1]}, "indexes of y and weights disagree at row 0"),
        ({"X": pd.DataFrame(X), "y": pd.Series(Y, [0, 1, 2, 3, 5, 4])}, "indexes .* disagree at row 4"),
        ({"y": Y + 1, "family": BINOMIAL}, r"coded 1 and 2.*success=2"),
        ({"y": Y * 7, "family": BINOMIAL}, "two columns"),
        ({"y": list("abcabc"), "family": BINOMIAL}, "3 different values"),
        ({"y": list("aaaaaa"), "family": BINOMIAL}, "only the label 'a'"),
        ({"y": ["no", "yes", np.nan] * 2, "family": BINOMIAL}, "y is missing .* row 2"),
        ({"y": ["no", "NA"] * 3, "family": BINOMIAL}, "looks like a missing value"),
        ({"y": ["ill", "well"] * 3, "family": Binomial(success="Ill")}, "Did you mean 'ill'"),
        ({"y": changed(X, 2, [1, -1]), "family": BINOMIAL}, "row 2.*negative"),
        ({"y": X * 0, "family": BINOMIAL}, r"zero weight \(trials\)"),
        ({"y": Y / 2, "family": MULTINOMIAL}, "fractions"),
        ({"y": Y * 0, "family": MULTINOMIAL}, "two or more"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        checked(**{"X": X, "y": Y} | options)


def test_incomplete_rows_are_marked_and_not_copied():
    matrix = changed(X, ([1, 4], 1), np.nan)
    with pytest.warns(MissingDataWarning, match="3 of 6 rows .* in weights, x1") as caught:
        prepared = checked(matrix, changed(Y, 1, -5), POISSON, weights=[1, 1, 1, 1, None, None], missing="Drop")
    assert len(caught) == 1 and prepared.n_dropped == 3
    assert np.flatnonzero(prepared.rows.skip).tolist() == [1, 4, 5]
    assert prepared.rows.design.blocks[0].values is matrix


def test_scans_take_far_less_memory_than_the_matrix():
    matrix = np.ones((100_000, 100), np.float32)
    matrix[-1, -1] = np.nan
    tracemalloc.start()
    with pytest.raises(InputError, match=r"'x99'.*row 99999"):
        checked(matrix, matrix[:, 0])
    with pytest.warns(MissingDataWarning):
        checked(matrix, matrix[:, 0], missing="drop")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.size / 4


@pytest.mark.parametrize(
    ("y", "success", "classes"),
    [
        (Y, None, None),
        (Y > 0, None, None),
        (Y + 1, 2, (1, 2)),
        (1 - Y, 0, (1, 0)),
        (Y == 0, False, (True, False)),
        (np.where(Y, "yes", "no"), None, ("no", "yes")),
        (np.where(Y, b"yes", b"no"), None, ("no", "yes")),
        (np.where(Y, "case", "control").tolist(), "case", ("control", "case")),
        (pd.Categorical(np.where(Y, "high", "low"), ["low", "unused", "high"]), None, ("low", "high")),
    ],
)
def test_binary_responses(y, success, classes):
    prepared = checked(X, y, Binomial(success=success))
    assert_array_equal(prepared.rows.y, Y)
    assert prepared.classes == classes


def test_a_label_seen_only_in_dropped_rows_is_no_class():
    with pytest.warns(MissingDataWarning):
        assert checked(changed(X, 0, np.nan), list("abcbcb"), BINOMIAL, missing="drop").classes == ("b", "c")


def test_binomial_counts_become_weighted_proportions():
    rows = checked(None, np.array([[100, 100], [0, 0], [1, 3]], np.int8), BINOMIAL, weights=[1, 1, 2]).rows
    assert (rows.y.tolist(), rows.trials.tolist(), rows.weights.tolist()) == ([0.5, 0, 0.25], [200, 0, 4], [200, 0, 8])


def test_multinomial_responses():
    labels = checked(None, [30, 10, 20, 10], MULTINOMIAL)
    assert (labels.classes, labels.rows.y.tolist()) == ((10, 20, 30), [2, 0, 1, 0])
    counts = checked(None, pd.DataFrame({"bus": [1, 0], "car": [2, 0], "foot": [1, 0]}), MULTINOMIAL)
    assert counts.classes == ("bus", "car", "foot")
    assert (counts.rows.y.tolist(), counts.rows.weights.tolist()) == ([[0.25, 0.5, 0.25], [0, 0, 0]], [4, 0])


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix])
def test_sparse_formats(kind):
    prepared = checked(kind(X), Y, intercept=False)
    assert_array_equal(dense(prepared.rows), X)
    assert_array_equal(dense(prepared.schema.encode(X)), X)
    assert_array_equal(dense(checked(X, Y, intercept=False).schema.encode(kind(X))), X)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_unsorted_and_repeated_entries_are_summed_in_a_copy(index_type):
    indices = np.array([1, 0, 1, 0], index_type)
    matrix = sparse.csr_array((np.array([1.0, 2, 3, 4]), indices, np.array([0, 3, 4], index_type)), (2, 2))
    csr = checked(matrix, [0, 1]).rows.design.blocks[0].csr
    assert (csr.indices.tolist(), csr.data.tolist()) == ([0, 1, 0], [2, 4, 4])
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([1, 0, 1, 0], [1, 2, 3, 4])


def test_a_tidy_csr_matrix_is_not_copied():
    matrix = sparse.csr_matrix(X)
    csr = checked(matrix, Y).rows.design.blocks[0].csr
    assert np.shares_memory(csr.data, matrix.data) and np.shares_memory(csr.indices, matrix.indices)


def test_new_rows_need_the_same_width():
    with pytest.raises(InputError, match=r"1 columns.*fitted to 2.*\[\[...\]\]"):
        checked(X, Y).schema.encode(X[0])
