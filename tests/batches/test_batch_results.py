import pickle

import numpy as np
import pandas as pd
import pytest
from batch_tools import quietly, responses
from numpy.testing import assert_allclose, assert_array_equal

import glmcore
from glmcore import contrast, fit_many


def test_a_whole_fit_on_demand():
    X, Y = responses("quasipoisson")
    fits, single = fit_many(X, Y, "quasipoisson"), glmcore.fit(X, Y[:, -1], "quasipoisson")
    assert str(fits[-1].summary()) == str(single.summary()) and len(list(fits)) == len(fits) == 8
    assert_allclose(fits.conf_int(0.9)[-1], single.conf_int(0.9))
    assert_allclose(fits.cov[-1], single.cov)
    with pytest.raises(IndexError):
        fits[8]
    with pytest.raises(TypeError, match="by position"):
        fits[1.5]


@pytest.mark.parametrize("test", ["wald", "score"])
def test_changed_data_are_noticed(test):
    X, Y = responses("poisson")
    fits = glmcore.scan(X, Y[:, 0], Y[:, 1:], "poisson", test=test)
    Y[0, 1] += 1
    assert fits[1].nobs == 60
    with pytest.raises(glmcore.RowsUnavailableError, match="changed"):
        fits[0]


def test_a_pickle_holds_no_rows_and_nothing_can_be_changed():
    X, Y = responses("poisson", n=5000, count=2)
    fits = fit_many(X, Y, "poisson")
    copy = pickle.loads(dumped := pickle.dumps(fits))
    assert len(dumped) < 5000 and copy.to_table() == fits.to_table()
    with pytest.raises(glmcore.RowsUnavailableError):
        copy[0]
    with pytest.raises(AttributeError, match="immutable"):
        fits.coef = 0
    with pytest.raises(ValueError, match="read-only"):
        fits.coef[0] = 0


def test_the_tidy_table():
    X, Y = responses("poisson", count=3)
    Y[0, 1] = -1
    fits = quietly(fit_many, X, Y, "poisson")
    frame = fits.to_pandas()
    assert list(frame) == ["label", "term", "estimate", "se", "statistic", "pvalue", "lower", "upper", "status"]
    assert_array_equal(frame.pivot(index="label", columns="term", values="se")[list(fits.names)], fits.se)
    assert fits.to_polars().shape == (12, 9)
    assert_allclose(fits.to_table("x1", level=0.9, exponentiate=True)["upper"], np.exp(fits.conf_int(0.9)[:, 2, 1]))
    assert fits.to_table("x1")["status"].tolist() == ["OK", "BAD_INPUT", "OK"]
    assert repr(fits) == "<Fits of poisson: 3 fits of 4 coefficients; 2 OK, 1 BAD_INPUT>"
    with pytest.raises(glmcore.InputError, match="No coefficient or term is called 'x9'"):
        fits.to_table("x9")


def test_fits_by_label_and_tables_by_term():
    X, Y = responses("poisson", count=2)
    fits = fit_many(
        {"x": X[:, 0], "dose": np.resize(list("abc"), len(X))}, pd.DataFrame(Y, columns=["p53", "myc"]), "poisson"
    )
    assert_allclose(fits["myc"].coef, fits.coef[1])
    assert fits.to_table("dose")["term"].tolist() == ["dose[T.b]", "dose[T.c]"] * 2
    with pytest.raises(glmcore.InputError, match=r"No fit is labelled 'p54'. Did you mean 'p53'"):
        fits["p54"]


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
@pytest.mark.parametrize("hypotheses", ["x0 - x1 = 0.1", "x0 = x1, Intercept + 100*x2 = 1, 2*x0 = 2*x1"])
def test_contrasts_are_those_of_single_fits(family, hypotheses):
    X, Y = responses(family, count=3)
    table = contrast(fit_many(X, Y, family), hypotheses, level=0.9, exponentiate=True)
    for k in range(3):
        single = contrast(glmcore.fit(X, Y[:, k], family), hypotheses, level=0.9, exponentiate=True)
        for name in list(single)[1:]:
            assert_allclose(table[name][table["label"] == k], single[name], rtol=1e-6)
        assert_allclose([table.joint.statistic[k], table.joint.df, table.joint.pvalue[k]], single.joint, rtol=1e-6)


def test_contrasts_under_separation():
    level = np.array(list("abc"))[np.arange(60) % 3]
    Y = (responses("poisson", count=5)[1] + 1) * (level != "a")[:, None]
    Y[:, 3], Y[0, 4] = 0, -1
    fits = quietly(fit_many, {"g": level}, Y, "poisson")
    table = contrast(fits, "g[T.b] - g[T.c], g[T.b]")
    estimate, se = (table[name].reshape(5, 2) for name in ("estimate", "se"))
    b, c = Y[level == "b", :3].sum(axis=0), Y[level == "c", :3].sum(axis=0)
    assert_allclose([estimate[:3, 0], se[:3, 0]], [np.log(b / c), np.sqrt(1 / b + 1 / c)], rtol=1e-6)
    assert np.isnan([*estimate[:, 1], *estimate[3:, 0], *table.joint.pvalue]).all()


def test_contrasts_of_groups_with_many_levels():
    rng = np.random.default_rng(0)
    X, y = {"g": np.char.add("g", (np.arange(900) % 45).astype(str)), "x": rng.normal(size=900)}, rng.poisson(9, 900)
    fits = glmcore.fit_groups(X, y, np.arange(900) // 450, "poisson")
    assert_allclose(contrast(fits, "g[T.g7] - g[T.g8]")["se"][1], contrast(fits[1], "g[T.g7] - g[T.g8]")["se"][0])


def test_a_lasso_has_no_contrasts():
    with pytest.raises(glmcore.InputError, match="not available"):
        contrast(fit_many(*responses("poisson", count=2), "poisson", penalty=glmcore.ElasticNet(0.1)), "x0")


def test_aliased_columns_in_covariances_and_contrasts():
    X, Y = responses("poisson", count=3)
    X = np.c_[X, 2 * X[:, 0]]
    fits = quietly(fit_many, X, Y, "poisson")
    assert_allclose(fits.cov, [fit.cov for fit in fits], rtol=1e-6)
    se = contrast(fits, "x0, x0 + 2*x3")["se"].reshape(3, 2)
    assert_allclose(se, np.c_[np.full(3, np.nan), fits.se[:, 1]])


def test_a_batch_withholds_what_a_single_fit_withholds():
    X, Y = responses("poisson", count=2)
    fits = fit_many(X, Y, "poisson", penalty=glmcore.Quadratic(np.arange(X.shape[1], dtype=float)))
    assert np.isfinite(fits.pvalues[:, :2]).all() and np.isnan(fits.pvalues[:, 2:]).all()
    assert_allclose(fits.pvalues[1], fits[1].pvalues)
    with pytest.raises(glmcore.InputError, match="elastic net biases"):
        fit_many(X, Y, "poisson", penalty=glmcore.ElasticNet(0.1)).conf_int()
