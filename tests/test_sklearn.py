"""The estimators keep scikit-learn's contract, and agree with its own models."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import ElasticNet, LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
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
    [
        GLMRegressor(),
        GLMRegressor("poisson", alpha=0.01, l1_ratio=0.5),
        GLMClassifier(),
        GLMClassifier(alpha=0.01),
        GLMClassifier("probit"),
    ]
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


@pytest.mark.filterwarnings("ignore::glmcore.AliasingWarning")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("count", [4, 300])
def test_aliased_columns_share_their_effect_as_in_least_squares(count, intercept):
    wide = np.c_[X, 2 * X[:, 0] - X[:, 1] + 3 * intercept, np.zeros(300), X[:, 2]][:count]
    ours = GLMRegressor(fit_intercept=intercept).fit(wide, LATENT[:count])
    peer = LinearRegression(fit_intercept=intercept).fit(wide, LATENT[:count])
    assert_allclose([ours.intercept_, *ours.coef_], [peer.intercept_, *peer.coef_], atol=1e-8)
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict(np.eye(6)), peer.predict(np.eye(6)), atol=1e-8)


@pytest.mark.filterwarnings("ignore::glmcore.AliasingWarning")
@pytest.mark.parametrize(
    ("model", "y", "method"),
    [(GLMRegressor("poisson"), COUNTS, "predict"), (GLMClassifier(), labels(3), "predict_proba")],
)
def test_after_an_encoder_a_new_level_gets_the_limit_of_a_ridge(model, y, method):
    def predictions(**penalty):
        pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), clone(model).set_params(**penalty))
        return getattr(pipeline.fit(REGION[:, None], y), method)([["east"], ["west"]])

    assert_allclose(predictions(), predictions(alpha=1e-7, l1_ratio=0), 1e-5)


@pytest.mark.filterwarnings("ignore::glmcore.GLMWarning")
def test_columns_that_are_aliased_and_separated_diverge_together():
    dummy = 1.0 * (REGION == "west")
    model = GLMRegressor("poisson").fit(np.c_[dummy, dummy, X[:, 0]], COUNTS * (1 - dummy))
    rest = PoissonRegressor(alpha=0, tol=1e-10).fit(X[dummy == 0, :1], COUNTS[dummy == 0])
    assert_allclose(model.coef_, [-np.inf, -np.inf, rest.coef_[0]], 1e-5)
    assert_allclose(model.predict(np.eye(3)), [0, 0, rest.predict([[1]])[0]], 1e-5, 1e-99)


def test_a_factor_has_one_coefficient_so_that_selectors_work():
    table = pd.DataFrame({"region": REGION, "same": "one", "west": np.where(REGION == "west", "yes", "no")[::-1]})
    y = 2.0 * (REGION == "south") - 1.0 * (REGION == "west") + 0.1 * (table["west"] == "yes") + 4 * X[:, 0]
    table["x"] = X[:, 0]
    for intercept in (True, False):
        assert_allclose(GLMRegressor(fit_intercept=intercept).fit(table, y).coef_, [-3, 0, 0.1, 4])
    assert SelectFromModel(GLMRegressor()).fit(table, y).get_feature_names_out().tolist() == ["region", "x"]
    assert SelectFromModel(GLMClassifier(alpha=0.05), max_features=1).fit(table, labels(3)).get_support()[3]


@pytest.mark.filterwarnings("ignore::glmcore.AliasingWarning")
def test_elimination_ranks_aliased_columns():
    selector = RFE(GLMRegressor(), n_features_to_select=2).fit(X[:, [0, 1, 2, 0]], 9 * X[:, 0] + ETA)
    assert selector.ranking_.tolist() == [1, 2, 3, 1]


@pytest.mark.parametrize(
    ("family", "name", "values", "make"),
    [
        ("tweedie", "power", [1.2, 1.8], glmcore.Tweedie),
        (glmcore.NegativeBinomial(link="log"), "theta", [0.5, 5.0], glmcore.NegativeBinomial),
        (glmcore.Tweedie(1.3, "log"), "link", ["log", "sqrt"], lambda link: glmcore.Tweedie(1.3, link)),
    ],
)
def test_a_search_sets_the_parameters_of_the_family(family, name, values, make):
    pipeline = make_pipeline(StandardScaler(), GLMRegressor(family))
    grid = {f"glmregressor__family__{name}": values}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, COUNTS)
    expected = [cross_val_score(GLMRegressor(make(value)), X, COUNTS, cv=2).mean() for value in values]
    assert_allclose(search.cv_results_["mean_test_score"], expected, 1e-5)
    assert pipeline[-1].family is family
    with pytest.raises(glmcore.InputError, match="no parameter 'shape'"):
        pipeline.set_params(glmregressor__family__shape=1)


@pytest.mark.parametrize("family", ["inverse_gaussian", "gamma", glmcore.Poisson("identity")])
def test_a_row_beyond_the_reach_of_the_link_has_a_prediction_and_the_worst_score(family):
    model = GLMRegressor(family).fit(X[:, :1], 10 + X[:, 0])
    far = [[-1e3], [1e3]]
    assert not np.isnan(model.predict(far)).any()
    assert model.score(far, [1, 2]) == -np.inf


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


def test_an_exposure_is_the_offset_of_its_log_and_is_matched_by_position():
    table, exposure = pd.DataFrame(X), pd.Series(np.exp(OFFSET), index=np.arange(300)[::-1])
    ours = GLMRegressor("poisson").fit(table, COUNTS, WEIGHTS, exposure=exposure)
    same = GLMRegressor("poisson").fit(table, COUNTS, WEIGHTS, offset=np.log(exposure))
    assert_allclose(ours.predict(table, exposure=1), same.predict(table, offset=0))
    assert_allclose(ours.predict(table, exposure=exposure), same.predict(table, offset=np.log(exposure)))
    assert ours.score(table, COUNTS, exposure=exposure) == pytest.approx(same.score(table, COUNTS, offset=OFFSET))


@pytest.mark.filterwarnings("ignore::glmcore.GLMWarning")
@pytest.mark.parametrize("kind", [str, "category"])
@pytest.mark.parametrize(("model", "y"), [(GLMRegressor("poisson"), COUNTS), (GLMClassifier(), labels(3))])
def test_a_rare_level_spoils_no_score_of_a_search(model, y, kind):
    table = pd.DataFrame({"x": X[:, 0], "region": pd.Series(["east", *REGION[1:]], dtype=kind)})
    search = GridSearchCV(model, {"alpha": [0, 0.01]}, cv=KFold(2), error_score="raise").fit(table, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


@pytest.mark.filterwarnings("ignore::glmcore.GLMWarning")
@pytest.mark.parametrize("scoring", [None, "neg_mean_poisson_deviance"])
def test_a_rare_level_with_no_events_in_one_fold_scores_badly_and_not_nan(scoring):
    table, y = pd.DataFrame({"region": ["east", *REGION[1:-1], "east"]}), np.r_[0, COUNTS[1:-1], 3]
    search = GridSearchCV(GLMRegressor("poisson"), {"alpha": [0, 0.01]}, cv=2, scoring=scoring).fit(table, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_params_ == {"alpha": 0.01}


def test_a_new_level_is_predicted_as_the_baseline_with_a_warning():
    model = GLMRegressor().fit(pd.DataFrame({"region": REGION}), LATENT)
    with pytest.warns(glmcore.GLMWarning, match="1 of the rows, the first at row 1"):
        predicted = model.predict(pd.DataFrame({"region": ["west", "east"]}))
    assert_allclose(predicted, [LATENT[name == REGION].mean() for name in ("west", "north")])


@pytest.mark.filterwarnings("ignore::glmcore.SeparationWarning")
def test_separation_leaves_no_coefficient_nan():
    model = GLMClassifier().fit(np.c_[np.sign(X[:, 0]), X[:, 1]], X[:, 0] > 0)
    assert np.isnan(model.fit_.coef).any()
    assert model.coef_[0, 0] == np.inf
    assert not np.isnan(model.coef_).any()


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


@pytest.mark.parametrize("absent", [0, 2])
def test_a_class_of_no_weight_is_no_class(absent):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(90, 2)), rng.integers(0, 3, 90)
    weighted = GLMClassifier().fit(X, y, sample_weight=y != absent)
    without = GLMClassifier().fit(X[y != absent], y[y != absent])
    np.testing.assert_array_equal(weighted.classes_, without.classes_)
    np.testing.assert_allclose(weighted.predict_proba(X), without.predict_proba(X), atol=1e-6)


def test_sampling_weights_give_the_fit_of_a_survey():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = rng.negative_binomial(2, 0.4, 200)
    weights = rng.uniform(100, 3000, 200)
    counts = GLMRegressor("negative_binomial").fit(X, y, sampling_weights=weights).fit_
    assert_allclose(counts.se, glmcore.fit(X, y, "negative_binomial", sampling_weights=weights).se)
    weights[y > 1] = 0
    classes = GLMClassifier().fit(X, y, sampling_weights=weights)
    assert classes.classes_.tolist() == [0, 1]
    assert_allclose(classes.fit_.se, glmcore.fit(X, y == 1, "binomial", sampling_weights=weights).se)
