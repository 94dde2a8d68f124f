"""Families' functions, on arrays as users hold them."""

import numpy as np
import pandas as pd
import pytest

from glmcore import InputError, Multinomial, Poisson


@pytest.mark.parametrize("method", ["deviance", "loglik", "unit_deviance", "residuals"])
def test_a_column_beside_a_vector_is_refused(method):
    values = np.array([1.0, 2, 3])
    for y, mu in ((values[:, None], values), (values, values[:, None])):
        with pytest.raises(InputError, match="every row with every other"):
            getattr(Poisson(), method)(y, mu)
    assert Poisson().unit_deviance(values[:, None], values[None, :]).shape == (3, 3)


def test_masked_entries_are_not_read():
    y = np.ma.array([2, -999], mask=[False, True])
    np.testing.assert_array_equal(Poisson().unit_deviance(y, [2.0, 2.0]), [0, np.nan])


def test_a_bad_seed_is_named():
    with pytest.raises(InputError, match="rng must be"):
        Poisson().sample([1.0], rng="seed")


@pytest.mark.parametrize("method", ["deviance", "loglik", "unit_deviance", "residuals"])
def test_pandas_indexes_must_agree(method):
    y, shares = pd.Series([0, 1, 1]), pd.DataFrame([[0.2, 0.8], [0.5, 0.5], [0.9, 0.1]])
    for family, mu in ((Poisson(), shares[0]), (Multinomial(), shares)):
        call = getattr(family, method)
        np.testing.assert_array_equal(call(y, mu), call(y.to_numpy(), mu.to_numpy()))
        with pytest.raises(InputError, match="indexes of y and mu disagree"):
            call(y, mu[::-1])
        with pytest.raises(InputError, match="indexes of mu and weights disagree"):
            family.sample(mu, y[::-1] + 1)
