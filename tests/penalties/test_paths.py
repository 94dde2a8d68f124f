import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from penalty_tools import MODELS, class_violation, draw, gradient, textbook, violation
from scipy import optimize, sparse

import glmcore
from glmcore import ElasticNet, InputError


@pytest.mark.parametrize("ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("family", "link"), MODELS)
def test_every_stage_is_optimal(family, link, ratio):
    X, y = draw(family, link)
    path = glmcore.fit_path(X, y, family, link=link, l1_ratio=ratio, alphas=12, tol=1e-6)
    for alpha, coef in zip(path.alphas, path.coef, strict=True):
        assert violation(gradient(X, y, coef, family, link), coef, alpha * ratio, alpha * (1 - ratio)) < 1e-6
    assert not ratio or (path.n_nonzero[0] == 0 and path.fit_at(0.999 * path.alphas[0]).coef[1:].any())


@pytest.mark.parametrize("alphas", [60, [0.2, 0.01]])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, np.float32])
def test_screening_misses_no_column(storage, alphas):
    X, y = draw(n=80, p=1200)
    X = X.astype(np.float32).astype(float) + 1 / 4
    path = glmcore.fit_path(storage(X), y, "binomial", alphas=alphas, tol=1e-6)
    for alpha, coef in zip(path.alphas, path.coef, strict=True):
        assert violation(gradient(X, y, coef), coef, alpha) < 1e-6


def test_a_sparse_lasso_with_many_active_twins():
    rng, n, p = np.random.default_rng(0), 4000, 1500
    X = sparse.random_array((n, p), density=0.004, format="csr", random_state=rng)
    y = rng.poisson(np.exp(X @ rng.normal(0, 0.5, p))) * 1.0
    X = sparse.hstack([X, X[:, :300]], format="csr")
    fit = glmcore.fit_path(X, y, "poisson", alphas=[2e-3, 5e-4, 3e-4]).fit_at(3e-4)
    residuals = (y - np.exp(fit.coef[0] + X @ fit.coef[1:])) / n
    assert np.count_nonzero(fit.coef) > 750 and violation(np.r_[residuals.sum(), residuals @ X], fit.coef, 3e-4) < 1e-9


@pytest.mark.filterwarnings("ignore::glmcore.BoundaryWarning")
@pytest.mark.parametrize(("family", "link"), [("binomial", "log"), ("poisson", "sqrt")])
def test_a_path_along_the_edge_of_the_valid_means(family, link):
    X, y = draw(family, "logit" if family == "binomial" else "log", n=120, p=4)
    y *= X[:, 0] > -0.5
    path = glmcore.fit_path(X, y, family, link=link, l1_ratio=0, alphas=np.geomspace(1, 1e-3, 20))
    design, sign = np.c_[np.ones(120), X], -1 if link == "log" else 1

    def loss(coef):
        eta = sign * np.maximum(sign * design @ coef, 1e-12)
        return path.best.family.deviance(y, path.best.family.link.inverse(eta)) / 120 + 1e-3 * coef[1:] @ coef[1:]

    valid = optimize.LinearConstraint(sign * design, 0)
    least = optimize.minimize(loss, np.r_[sign, np.zeros(4)], method="SLSQP", constraints=valid, tol=1e-13)
    assert -1e-12 < (sign * design @ path.coef[-1]).min() < 1e-8 and loss(path.coef[-1]) < least.fun + 1e-8


def test_wide_multinomial():
    X, counts = draw("poisson", "log", 90, 250)
    y = counts.clip(0, 2).astype(int)
    path = glmcore.fit_path(X, y, "multinomial", alphas=10, min_ratio=0.1, cv=3, tol=1e-6)
    assert path.coef.shape == (10, 251, 2)
    for alpha, coef in zip(path.alphas, path.coef, strict=True):
        assert class_violation(X, y, coef, alpha) < 1e-6


def test_the_default_tolerance_is_kept_and_the_best_is_exact():
    X, y = draw(n=6000, p=30)
    path, exact = (glmcore.fit_path(X, y, "binomial", **options) for options in ({}, {"tol": 1e-8}))
    assert (np.abs(path.coef - exact.coef) < 0.05 * glmcore.fit(X, y, "binomial").se).all()
    assert violation(gradient(X, y, path.best.coef), path.best.coef, path.alpha) < 1e-8
    assert path.alpha == path.alphas[path.bic.argmin()]


def test_against_glmnet():
    """glmnet(X, y, "binomial", weights=w, alpha=.5)$lambda, and cv.glmnet's cvm, cvsd, lambda.min and lambda.1se."""
    X, y, k, w = textbook()
    path = glmcore.fit_path(X, y, "binomial", weights=w, l1_ratio=0.5, standardize=True)
    assert_allclose(path.alphas[:2], [0.402445076, 0.366692964], rtol=2e-6)
    alphas, folds = [0.5, 0.2, 0.1, 0.03, 0.01], np.arange(1, 41) % 4
    path = glmcore.fit_path(X, k, "poisson", weights=w, alphas=alphas, cv=folds, standardize=True, tol=1e-7)
    assert_allclose(path.cv_deviance, [1.0380046, 0.948193689, 0.908296688, 0.909114506, 0.913598793], rtol=1e-6)
    assert_allclose(path.cv_se, [0.6404147, 0.575378227, 0.552094603, 0.537529048, 0.534224909], rtol=1e-6)
    assert (path.alpha, path.alpha_min, path.alpha_1se) == (0.1, 0.1, 0.5)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "negative_binomial"])
def test_criteria_are_those_of_single_fits(family):
    X, y = draw("poisson", "log", p=4)
    y *= 1 + np.arange(200) % 3
    path = glmcore.fit_path(X, y, family, l1_ratio=0.5, alphas=4, rule="AIC", tol=1e-6)
    fits = [glmcore.fit(X, y, family, penalty=ElasticNet(alpha, 0.5)) for alpha in path.alphas]
    assert_allclose([path.aic, path.bic], [[fit.aic for fit in fits], [fit.bic for fit in fits]], rtol=1e-6)
    assert path.n_nonzero[0] == 0 and path.table().n_rows == 4


def test_groups_splitters_and_dropped_rows():
    selection = pytest.importorskip("sklearn.model_selection")
    X, y = draw(p=3)
    data = pd.DataFrame(X, columns=[*"abc"]).assign(y=y, site=[*"pqrs"] * 50)
    data.loc[5, "a"] = np.nan

    def doubled(values):
        return 2 * values

    expected = glmcore.glm_path("y ~ doubled(a) + b", data.dropna(), "binomial", alphas=8, cv="site")
    for cv in (4, selection.LeaveOneGroupOut()):
        with pytest.warns(glmcore.MissingDataWarning):
            path = glmcore.glm_path("y ~ doubled(a) + b", data, "binomial", alphas=8, cv=cv, groups="site", rule="1se")
        assert_allclose(path.cv_deviance, expected.cv_deviance, rtol=1e-4)
        assert path.alpha == expected.alpha_1se


def test_a_split_is_judged_on_its_own_rows():
    X, y = draw("gaussian", "identity")
    path = glmcore.fit_path(X, y, alphas=[0.1], cv=[(np.arange(100), np.arange(150, 200))])
    fit = glmcore.fit(X[:100], y[:100], penalty=ElasticNet(0.1))
    assert path.cv_deviance[0] == pytest.approx(((y[150:] - fit.predict(X[150:])) ** 2).mean())


def test_a_fold_without_events_is_not_judged():
    X, _ = draw(p=3)
    y, rows = np.arange(200) == 3, np.arange(200)
    splits = [(rows[rows % 3 != k], rows[rows % 3 == k]) for k in range(3)]
    with pytest.warns(glmcore.SeparationWarning, match="leaves out 67"):
        path = glmcore.fit_path(X, y, "binomial", alphas=4, cv=splits)
    assert_allclose(path.cv_deviance, glmcore.fit_path(X, y, "binomial", alphas=4, cv=splits[1:]).cv_deviance)


@pytest.mark.parametrize("events", [0, 1])
def test_held_out_rows_that_a_free_column_separates(events):
    X, y = draw("poisson", "log", p=3)
    X[:, 2], y[::10], y[190] = np.arange(200) % 10 == 0, 0, events
    options = {"alphas": [0.05], "factors": [1, 1, 0], "cv": [(np.arange(150), np.arange(150, 200))], "tol": 1e-8}
    with pytest.warns(glmcore.SeparationWarning):
        path = glmcore.fit_path(X, y, "poisson", **options)
    training, held_out = (np.flatnonzero((X[:, 2] == 0) & ((np.arange(200) < 150) == side)) for side in (True, False))
    fit = glmcore.fit(X[training, :2], y[training], "poisson", penalty=ElasticNet(0.05 * 150 / 135))
    deviance = fit.family.deviance(y[held_out], fit.predict(X[held_out, :2]))
    assert path.cv_deviance[0] == pytest.approx(deviance / (45 if events else 50))


def test_a_class_that_a_fold_never_sees():
    X, counts = draw("poisson", "log", p=3)
    y = np.r_[3, counts[1:].clip(0, 2)].astype(int)
    with pytest.warns(glmcore.SeparationWarning, match="leaves out 1\\."):
        path = glmcore.fit_path(X, y, "multinomial", alphas=[0.05], cv=[(np.arange(50, 200), np.arange(50))])
    rest = glmcore.fit_path(X[1:], y[1:], "multinomial", alphas=[0.05], cv=[(np.arange(49, 199), np.arange(49))])
    assert_allclose(path.cv_deviance, rest.cv_deviance, rtol=1e-3)


@pytest.mark.parametrize(("family", "most"), [("gaussian", 0), ("binomial", 70)])
def test_short_stages_take_no_pass(family, most):
    X, y = draw(family, "identity" if family == "gaussian" else "logit", n=20_000)
    records = []
    path = glmcore.fit_path(X, y, family, progress=records.append)
    assert sum(record.iteration > 1 for record in records) <= most + 3
    exact = np.array([path.fit_at(alpha).coef for alpha in path.alphas[::9]])
    assert (np.abs(path.coef[::9] - exact) < 0.05 * glmcore.fit(X, y, family).se).all()


def test_data_in_pieces():
    arrays = pytest.importorskip("dask.array")
    X, y = draw(p=220)
    forms = X, arrays.from_array(X, (100, -1))
    whole, pieces = (glmcore.fit_path(each, y, "binomial", alphas=3, min_ratio=0.6, tol=1e-6) for each in forms)
    assert_allclose(pieces.coef, whole.coef, atol=1e-6)
    assert_allclose(pieces.fit_at(0.07).coef, whole.fit_at(0.07).coef, atol=1e-6)


def test_progress_pickle_and_plot(capsys):
    figures = pytest.importorskip("matplotlib.figure")
    pytest.importorskip("tqdm")
    X, y = draw()
    path = glmcore.fit_path(X, y, "binomial", alphas=6, cv=3, progress=True)
    assert "24/24" in capsys.readouterr().err
    copy = pickle.loads(pickle.dumps(path))
    assert_allclose(copy.best.predict(X), path.best.fitted)
    axes = figures.Figure().subplots(1, 2)
    glmcore.plot.path(copy, ax=axes)
    assert any(np.array_equal(line.get_ydata(), path.coef[:, 1]) for line in axes[0].lines)
    assert_allclose(axes[1].lines[0].get_ydata(), path.cv_deviance)
    glmcore.plot.coefficients(path.best, ax=(ax := figures.Figure().subplots()))
    assert any(np.array_equal(line.get_xdata(), path.best.coef[1:]) for line in ax.lines)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"alphas": [0.1, 0]}, "positive"),
        ({"alphas": 0.1}, "vector"),
        ({"alphas": 10**9}, "10,000"),
        ({"cv": 1}, "between 2"),
        ({"cv": True}, "number of folds"),
        ({"cv": [0, 1]}, "length"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "also fits"),
        ({"rule": "1se"}, "cross-validation"),
        ({"penalty": ElasticNet(1)}, "takes no penalty"),
        ({"factors": np.zeros(8)}, "No column is penalised"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(InputError, match=words):
        glmcore.fit_path(*draw(), "binomial", **options)


def test_a_pickled_path_keeps_its_table():
    path = glmcore.fit_path(*draw(), "binomial", alphas=3, cv=2)
    assert str(pickle.loads(pickle.dumps(path)).table()) == str(path.table())


def test_a_misspelt_keyword_is_matched_among_those_of_the_function():
    X, y = draw(p=1)
    with pytest.raises(TypeError, match="Did you mean 'weights'"):
        glmcore.fit_path(X, y, weight=y)
    with pytest.raises(TypeError, match=r"keyword 'intercept'\.$"):
        glmcore.glm_path("y ~ x", {"x": X[:, 0], "y": y}, intercept=False)


@pytest.mark.parametrize("choice", [{"cv": 3}, {"rule": "aic"}])
def test_a_ridge_path_goes_on_to_its_best_strength(choice):
    rng = np.random.default_rng(0)
    level, x = rng.integers(300, size=30_000), rng.normal(size=30_000)
    data = {"g": [f"L{k}" for k in level], "x": x}
    y = rng.poisson(0.2 * np.exp(rng.normal(0, 0.4, 300)[level] + 0.3 * x))
    path = glmcore.fit_path(data, y, "poisson", l1_ratio=0, alphas=25, **choice)
    wide = glmcore.fit_path(data, y, "poisson", l1_ratio=0, alphas=np.geomspace(1e-1, 1e-6, 21), **choice)
    assert 0.5 < path.alpha / wide.alpha < 2 and path.alpha > path.alphas[-1]
    assert np.ptp(np.diff(np.log(path.alphas))) < 1e-9 and path.table().n_rows == len(path.alphas)


def test_a_column_in_large_units_does_not_end_the_path_before_the_others_enter():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    y = rng.poisson(np.exp(X @ [0.3, 0.5, -0.5]))
    path = glmcore.fit_path(X * [1e7, 1, 1], y, "poisson", cv=3)
    assert np.allclose(path.best.coef[2:], glmcore.fit(X, y, "poisson").coef[2:], atol=0.05)


def test_a_ridge_paths_degrees_of_freedom_are_the_trace_of_the_hat_matrix():
    """Under a link that is not canonical, quasi-Newton updates would turn the information into the curvature."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 150))
    y = np.exp(1 + X[:, :5].sum(axis=1) / 5) + rng.normal(size=300)
    path = glmcore.fit_path(X, y, "gaussian", link="log", l1_ratio=0, alphas=np.geomspace(100, 0.3, 60))
    design = np.c_[np.ones(300), X]
    for alpha, coef, edf in zip(path.alphas, path.coef, path.edf, strict=True):
        information = design.T * np.exp(2 * design @ coef) @ design
        ridge = 300 * alpha * np.diag(np.arange(151) > 0)
        assert abs(edf - np.trace(np.linalg.solve(information + ridge, information))) < 1.5


@pytest.mark.filterwarnings("ignore::glmcore.BoundaryWarning")
def test_a_wide_path_under_a_link_with_an_edge_keeps_valid_means_and_falls():
    """Rows of 0 have no observed information under this link, so its quadratic model has no minimum."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 80))
    path = glmcore.fit_path(X, rng.poisson(np.exp(0.5 * X[:, 0])), "poisson", link="identity", alphas=20)
    assert (path.coef[:, :1] + path.coef[:, 1:] @ X.T > 0).all()
    assert (np.diff(path.deviance) < 0).all()
