"""Sparse matrices by columns, against SciPy's conversion."""

import numpy as np
import pytest
from scipy import sparse

from glmcore._design.arrays import read_matrix


@pytest.mark.parametrize(("shape", "density"), [((30_000, 40), 0.1), ((7, 3), 0.0), ((50, 900), 0.9), ((1, 1), 1.0)])
@pytest.mark.parametrize(("values", "index"), [(float, np.int32), (np.float32, np.int64), (bool, np.int32)])
def test_it_gives_the_same_entries(shape, density, values, index):
    rng = np.random.default_rng(0)
    csc = sparse.csc_array((rng.random(shape) * (rng.random(shape) < density)).astype(values))
    csc.indices, csc.indptr = csc.indices.astype(index), csc.indptr.astype(index)
    got, want = read_matrix(csc), csc.tocsr()
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(got, part), getattr(want, part))


def test_unsorted_and_repeated_entries_are_added_in_a_copy():
    csc = sparse.csc_array((np.array([1.0, 2, 4, 8]), np.array([2, 0, 2, 1]), np.array([0, 3, 4])), shape=(3, 2))
    assert read_matrix(csc).toarray().tolist() == [[2, 0], [0, 8], [5, 0]]
    assert csc.indices.tolist() == [2, 0, 2, 1]
