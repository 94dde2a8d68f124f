"""A finished fit can be summarised, saved and pickled whatever has become of its rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glmcore


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    return rng.normal(size=(300, 2)), rng.poisson(2, 300).astype(float)


def assert_kept_without_the_likelihood(fit, X, path):
    fit.save(path)
    report = str(fit.summary())
    assert "leaves out null_deviance and loglik" in report
    assert "Deviance" in report and "Null deviance" not in report and "AIC" not in report
    for again in (glmcore.load(path), pickle.loads(pickle.dumps(fit))):
        assert str(again.summary()) == report
        assert_array_equal(again.predict_interval(X)["upper"], fit.predict_interval(X)["upper"])
        with pytest.raises(glmcore.RowsUnavailableError, match="loglik needs the training rows"):
            _ = again.aic


def test_the_responses_buffer_was_reused(rows, tmp_path):
    X, y = rows
    fit = glmcore.fit(X, y, "poisson")
    y += 1
    assert_kept_without_the_likelihood(fit, X, tmp_path / "model.glm")
    with pytest.raises(glmcore.RowsUnavailableError, match="have changed"):
        _ = fit.loglik


def test_the_file_has_gone(rows, tmp_path):
    np.save(file := tmp_path / "rows.npy", np.column_stack(rows))
    fit = glmcore.fit_chunks(lambda: [(np.load(file)[:, :2], np.load(file)[:, 2])], "poisson")
    file.unlink()
    assert_kept_without_the_likelihood(fit, rows[0], tmp_path / "model.glm")


def test_the_cluster_has_closed(rows, tmp_path):
    da, distributed = pytest.importorskip("dask.array"), pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, **options) as cluster, distributed.Client(cluster):
        fit = glmcore.fit(da.from_array(rows[0], (150, 2)), rows[1], "poisson")
    assert_kept_without_the_likelihood(fit, rows[0], tmp_path / "model.glm")


def test_what_was_asked_for_in_time_is_kept(rows):
    X, y = rows
    fit = glmcore.fit(X, y, "poisson")
    aic = fit.aic
    y += 1
    again = pickle.loads(pickle.dumps(fit))
    assert again.aic == aic
    assert "leaves out null_deviance, which" in str(again.summary())


def test_a_path(rows):
    X, y = rows
    kept, lost = (glmcore.fit_path(X, y, "poisson", alphas=[0.1, 0.01], cv=2, rng=0) for _ in range(2))
    X *= 2  # The criteria need only the response.
    assert "aic" in kept.table()
    y += 1
    for path in (lost, pickle.loads(pickle.dumps(lost))):
        assert "aic" not in path.table() and "leaves out aic and bic" in str(path.table())
        assert_array_equal(path.table()["cv_deviance"], kept.cv_deviance)


def test_a_batch(rows):
    X, y = rows
    responses = np.column_stack([y, y[::-1]])
    expected = glmcore.fit_many(X, responses, "poisson").to_table()
    fits = glmcore.fit_many(X, responses, "poisson")
    X[:] = responses[:] = np.nan
    assert fits.to_table() == expected
    assert pickle.loads(pickle.dumps(fits)).to_table() == expected
