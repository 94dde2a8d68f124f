"""The estimators keep scikit-learn's contract, and agree with its own models."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet, LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import glmcore
from glmcore.sklearn import GLMClassifier, GLMRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
ETA = 0.3 + X @ [0.5, -0.4, 0.2]
WEIGHTS, OFFSET = RNG.uniform(0.5, 2, 300), RNG.normal(size=300)
COUNTS = RNG.poisson(np.exp(ETA + OFFSET))
LATENT = ETA + RNG.logistic(size=300)
REGION = RNG.choice(["north", "south", "west"], 300)


def labels(count):
    return np.array(["low", "mid", "top"])[np.digitize(LATENT, [0, 1][: count - 1])]


# The checks' tiny data sets are often separated, or wider than they are long.
@pytest.mark.filterwarnings("ignore::glmcore.GLMWarning")
@parametrize_with_checks(
    [GLMRegressor(), GLMRegressor("poisson", alpha=0.01, l1_ratio=0.5), GLMClassifier(), GLMClassifier(alpha=0.01)]
)
def test_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("family", "peer"), [("gaussian", LinearRegression()), ("poisson", PoissonRegressor(alpha=0, tol=1e-10))]
)
def test_regressor_agrees_with_scikit_learn(family, peer, intercept):
    ours = GLMRegressor(family, fit_intercept=intercept).fit(X, COUNTS, WEIGHTS)
    peer.set_params(fit_intercept=intercept).fit(X, COUNTS, WEIGHTS)
    assert_allclose([ours.intercept_, *ours.coef_], [peer.intercept_, *peer.coef_], atol=1e-6)
    assert ours.score(X, COUNTS, WEIGHTS) == pytest.approx(peer.score(X, COUNTS, WEIGHTS))


def test_alpha_is_scikit_learns():
    ours = GLMRegressor(alpha=0.2, l1_ratio=0.6).fit(X, LATENT, WEIGHTS)
    peer = ElasticNet(alpha=0.2, l1_ratio=0.6, tol=1e-12).fit(X, LATENT, WEIGHTS)
    assert_allclose([ours.intercept_, *ours.coef_], [peer.intercept_, *peer.coef_], atol=1e-6)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize("count", [2, 3])
def test_classifier_agrees_with_scikit_learn(count):
    y = labels(count)
    ours, peer = GLMClassifier().fit(X, y, WEIGHTS), LogisticRegression(C=1e12, tol=1e-10).fit(X, y, WEIGHTS)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-6)
    assert_array_equal(ours.predict(X), peer.predict(X))
    assert_allclose(ours.decision_function(X), np.squeeze(X @ ours.coef_.T + ours.intercept_), atol=1e-12)
    assert ours.fit_.classes == tuple(peer.classes_)


def test_the_decision_function_changes_sign_with_the_class_under_any_link():
    model = GLMClassifier("cloglog").fit(X, labels(2))
    assert_array_equal(model.decision_function(X) > 0, model.predict(X) == "mid")


def test_separated_classes_can_be_scored():
    with pytest.warns(glmcore.SeparationWarning):
        scores = cross_val_score(GLMClassifier(), np.sign(X[:, :1]), X[:, 0] > 0, scoring="roc_auc", cv=2)
    assert_array_equal(scores, 1.0)


def test_a_row_without_probabilities_gets_the_commonest_class():
    with pytest.warns(glmcore.AliasingWarning):
        model = GLMClassifier().fit(X[:, [0, 0]], LATENT > -1)
    with pytest.warns(glmcore.AliasingWarning):
        assert model.predict([[-50.0, -50.0], [-50.0, 0.0]]).tolist() == [False, True]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_keeps_its_factors(frame):
    table = frame({"x": X[:, 0], "region": REGION})
    model = GLMRegressor("poisson").fit(table, COUNTS)
    dummies = np.column_stack([X[:, 0], REGION == "south", REGION == "west"])
    assert model.fit_.names == ("Intercept", "x", "region[T.south]", "region[T.west]")
    assert model.feature_names_in_.tolist() == ["x", "region"]
    assert_allclose(
        model.predict(table), PoissonRegressor(alpha=0, tol=1e-10).fit(dummies, COUNTS).predict(dummies), 1e-5
    )
    for incomplete in ({"x": [0.0, np.nan], "region": ["west"] * 2}, {"x": [0.0, 1.0], "region": ["west", None]}):
        with pytest.raises(glmcore.InputError, match="row 1"):
            model.predict(frame(incomplete))


def test_weights_and_offsets_are_routed_through_a_search_and_a_pipeline():
    with sklearn.config_context(enable_metadata_routing=True):
        model = GLMRegressor("poisson").set_fit_request(sample_weight=True, offset=True)
        model.set_score_request(sample_weight=True, offset=True).set_predict_request(offset=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        search = GridSearchCV(
            pipeline, {"glmregressor__fit_intercept": [False, True]}, cv=KFold(2), error_score="raise"
        )
        search.fit(X, COUNTS, sample_weight=WEIGHTS, offset=OFFSET)
        predicted = search.best_estimator_.predict(X, offset=OFFSET)
    # A Poisson model with an offset is one of rates, weighted by their exposures.
    rates, exposure = COUNTS / np.exp(OFFSET), WEIGHTS * np.exp(OFFSET)
    peer = PoissonRegressor(alpha=0, tol=1e-10)
    assert_allclose(predicted, peer.fit(X, rates, exposure).predict(X) * np.exp(OFFSET), 1e-5)
    expected = peer.fit(X[150:], rates[150:], exposure[150:]).score(X[:150], rates[:150], exposure[:150])
    assert search.cv_results_["split0_test_score"][1] == pytest.approx(expected, 1e-5)


def test_an_offset_must_be_given_again():
    with pytest.raises(glmcore.InputError, match="offset"):
        GLMClassifier().fit(X, labels(2), offset=OFFSET).predict(X)


@pytest.mark.parametrize(("model", "y"), [(GLMRegressor("poisson"), COUNTS), (GLMClassifier(), labels(3))])
def test_a_pickle_holds_no_rows_and_outlives_the_callers_buffers(model, y):
    reused, weights = X.copy(), WEIGHTS.copy()
    expected = model.fit(reused, y, weights).predict(X)
    reused[:], weights[:] = 0, 1
    pickled = pickle.dumps(model)
    assert len(pickled) < X.nbytes / 2
    assert_array_equal(pickle.loads(pickled).predict(X), expected)


@pytest.mark.parametrize(
    ("model", "word"),
    [
        (GLMRegressor(alpha=-1), "alpha"),
        (GLMRegressor(l1_ratio=7), "l1_ratio"),
        (GLMRegressor("multinomial"), "GLMClassifier"),
        (GLMRegressor("poison"), "poisson"),
    ],
)
def test_bad_parameters_are_named(model, word):
    with pytest.raises(glmcore.InputError, match=word):
        model.fit(X, COUNTS)


@pytest.mark.parametrize("offset", [None, OFFSET])
def test_a_binomial_regressor_scores_labels_as_it_fitted_them(offset):
    low = LATENT < 0
    expected = GLMRegressor("binomial").fit(X, low * 1.0, offset=offset).score(X, low * 1.0, offset=offset)
    for success, y in [(0, 1 - low), ("low", labels(2)), (None, np.where(low, "yes", "no"))]:
        model = GLMRegressor(glmcore.Binomial(success=success)).fit(X, y, offset=offset)
        assert model.score(X, y, offset=offset) == pytest.approx(expected)
    with pytest.raises(glmcore.InputError, match="fitted to the labels"):
        model.score(X, labels(2), offset=offset)


@pytest.mark.parametrize("model", [GLMRegressor(), GLMClassifier()])
def test_a_missing_value_is_refused_in_any_form(model):
    y, gap = (LATENT > 0) * 1.0, np.arange(300) == 7
    masked = np.ma.masked_array(X, gap[:, None] & [False, True, False])
    for given in [(masked, y), (X, np.ma.masked_array(y, gap)), (X, np.where(gap, None, labels(2)))]:
        with pytest.raises(glmcore.InputError, match="missing value at row 7"):
            model.fit(*given)
    with pytest.raises(glmcore.InputError, match="missing value at row 7"):
        model.fit(X, y).predict(masked)


def test_a_missing_response_has_no_score():
    with pytest.raises(glmcore.InputError, match="missing value at row 0"):
        GLMRegressor().fit(X, LATENT).score(X, np.r_[np.nan, LATENT[1:]])
