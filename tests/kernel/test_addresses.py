"""Arrays that do not begin at a multiple of their item size, as those received over a network."""

import numpy as np
import pytest

import glmcore


def at_odd_address(array):
    moved = np.ndarray(array.shape, array.dtype, np.empty(array.nbytes + 3, np.uint8), 3, array.strides)
    moved[...] = array
    assert not moved.flags.aligned
    return moved


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
@pytest.mark.parametrize("order", "CF")
def test_they_give_the_same_bits(dtype, order):
    rng = np.random.default_rng(0)
    X = np.asarray(10 * rng.normal(size=(9000, 6)), dtype, order=order)
    y, weights = rng.poisson(np.exp(X[:, 0] / 20)) * 1.0, rng.uniform(1, 2, 9000)
    moved = glmcore.fit(at_odd_address(X), at_odd_address(y), "poisson", weights=at_odd_address(weights))
    plain = glmcore.fit(X, y, "poisson", weights=weights)
    np.testing.assert_array_equal(moved.cov, plain.cov)
    np.testing.assert_array_equal(moved.residuals(), plain.residuals())
