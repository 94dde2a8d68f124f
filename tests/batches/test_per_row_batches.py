"""Exposures, subsets, rows of weight 0 and fractional counts in batches."""

import dask.array as da
import numpy as np
import pytest
from batch_tools import responses
from numpy.testing import assert_allclose
from scipy import sparse

import glmcore
from glmcore import FractionalCountWarning, InputError, Status

X, Y = responses("poisson", 120, 40)
RNG = np.random.default_rng(1)
YEARS = RNG.uniform(0.5, 2, 120)
G = RNG.binomial(2, 0.3, (120, 5))
GROUPS = np.arange(120) % 3
SOUND = np.arange(120) >= 6

pytestmark = pytest.mark.filterwarnings("error")


def spoilt(values):
    values = values.astype(float)
    values.T[..., :6] = np.nan, np.inf, 1e300, -1, 0.5, 7
    return values


def assert_same(found, expected):
    for name in ("coef", "se", "pvalues", "nobs", "deviance"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-4, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("argument", ["subset", "weights", "freq_weights"])
@pytest.mark.parametrize(
    ("function", "arrays", "options"),
    [
        (glmcore.fit_many, (X, Y), {"family": "poisson"}),
        (glmcore.fit_many, (X, Y**2), {"family": "negative_binomial"}),
        (glmcore.fit_groups, (X, Y[:, 0], GROUPS), {"family": "poisson"}),
        *[(glmcore.scan, (X, Y[:, 0], G), {"family": "poisson", "test": test}) for test in ("wald", "lrt", "score")],
        (glmcore.scan, (X, Y[:, 0], G), {"family": "poisson", "missing": "mean"}),
    ],
)
def test_rows_that_are_left_out_may_hold_anything(function, arrays, options, argument):
    found = function(*map(spoilt, arrays), exposure=spoilt(YEARS), **{argument: SOUND}, **options)
    assert_same(found, function(*(each[SOUND] for each in arrays), offset=np.log(YEARS[SOUND]), **options))
    assert (found[0].n_dropped, found[0].nobs) == (0, found.nobs[0])


def test_each_response_may_have_its_own_offset_and_weights_of_zero():
    offset = RNG.normal(0, 0.2, Y.shape)
    weights = np.ones(Y.shape)
    weights[3, 0] = 0
    counts = np.where(weights, Y, np.nan)
    fits = glmcore.fit_many(X, counts, "poisson", exposure=YEARS, offset=offset, weights=weights)
    fit = glmcore.fit(X, counts[:, 0], "poisson", exposure=YEARS, offset=offset[:, 0], weights=weights[:, 0])
    assert_allclose(fits.coef[0], fit.coef, rtol=1e-5)
    assert_allclose(fits[0].predict(exposure=1), fit.predict(exposure=1), rtol=1e-5)
    assert_allclose(fits[0].predict(X, exposure=2, offset=0), fit.predict(X, exposure=2, offset=0), rtol=1e-5)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array, lambda Y: da.from_array(Y, (120, 10))])
def test_one_warning_for_all_fractional_counts(convert):
    counts = Y.astype(float)
    counts[-1, [25, 39]] = 0.5
    with pytest.warns(FractionalCountWarning) as said:
        glmcore.fit_many(X, convert(counts), "poisson")
    assert len(said) == 1
    with pytest.raises(InputError, match="exposure is 0 at row 119"):
        glmcore.fit_many(X, convert(counts), "poisson", exposure=np.arange(120) < 119)


def test_groups_and_scans_warn_of_fractional_counts():
    for function, third in ((glmcore.fit_groups, GROUPS), (glmcore.scan, G)):
        with pytest.warns(FractionalCountWarning) as said:
            function(X, Y[:, 0] / YEARS, third, "poisson")
        assert len(said) == 1
        with pytest.raises(InputError, match="Call fit for each model"):
            function(X, Y[:, 0], third, "poisson", sampling_weights=YEARS)


def test_frequencies_that_are_shares_of_a_group_are_bad_input():
    with pytest.warns(glmcore.GLMWarning, match="add up to 1 observations"):
        fits = glmcore.fit_groups(X, Y[:, 0], GROUPS, freq_weights=np.where(GROUPS, 1, 1 / 40))
    assert list(fits.status) == [Status.BAD_INPUT, Status.OK, Status.OK]


@pytest.mark.parametrize("convert", [np.ascontiguousarray, np.asfortranarray, sparse.csc_array])
def test_only_the_gaps_of_g_in_the_subset_are_refused(convert):
    gappy = spoilt(G)
    assert (glmcore.scan(X, Y[:, 0], convert(gappy), "poisson", subset=SOUND).status == Status.OK).all()
    gappy[50, 3] = np.nan
    with pytest.raises(InputError, match="'3' of G is missing at row 50"):
        glmcore.scan(X, Y[:, 0], convert(gappy), "poisson", subset=SOUND)
