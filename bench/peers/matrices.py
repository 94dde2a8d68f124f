"""Peers on dense and sparse matrices."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bench.peers import models
from bench.peers.models import glum_model, sklearn_model
from bench.problems import MatrixProblem
from bench.timing import Call, Contender, decades

_Test = Callable[[MatrixProblem], bool]


def _dense_and(test: _Test) -> _Test:
    return lambda problem: not sparse.issparse(problem.X) and test(problem)


def _estimator_call(model: Any, problem: MatrixProblem, y: Any, **keywords: Any) -> Call:
    def deviance(fitted: Any) -> float:
        coef = np.column_stack([np.atleast_1d(fitted.intercept_), np.atleast_2d(fitted.coef_)]).T
        return problem.deviance(coef[:, 1:] - coef[:, :1] if problem.family == "multinomial" else coef[:, 0])

    return Call(lambda: model.fit(problem.X, y, **keywords), deviance)


def _sklearn(solver: str, problem: MatrixProblem, tol: float) -> Call:
    y, weights = models.as_rates(problem.y, problem.weights, problem.offset)
    return _estimator_call(sklearn_model(problem.family, solver, tol, problem.link), problem, y, sample_weight=weights)


def _is_least_squares(problem: MatrixProblem) -> bool:
    return (problem.family, problem.link) == ("gaussian", "identity")


def _ridge(problem: MatrixProblem, tol: None) -> Call:
    from sklearn.linear_model import Ridge

    y = problem.y if problem.offset is None else problem.y - problem.offset
    return _estimator_call(Ridge(alpha=0, solver="cholesky"), problem, y, sample_weight=problem.weights)


def _glum(solver: str, problem: MatrixProblem, tol: float) -> Call:
    model = glum_model(problem.family, solver, tol, problem.link)
    y, weights, offset = (
        None if vector is None else vector.astype(problem.X.dtype, copy=False)
        for vector in (problem.y, problem.weights, problem.offset)
    )
    return _estimator_call(model, problem, y, sample_weight=weights, offset=offset)


def _rustystats(problem: MatrixProblem, tol: float) -> Call:
    from rustystats import _rustystats as native

    X, y = np.ascontiguousarray(problem.with_intercept()), problem.y
    keywords = {"weights": problem.weights, "offset": problem.offset, "tol": tol}
    if problem.family == "multinomial":
        classes = int(y.max()) + 1
        return Call(
            lambda: native.fit_multinomial_py(y, X, classes, 0, **keywords),
            lambda fitted: problem.deviance(fitted.params.T),
        )
    if problem.family == "negative_binomial":
        return Call(
            lambda: native.fit_negbinomial_py(y, X, problem.link, theta_tol=100 * tol, **keywords),
            lambda fitted: problem.deviance(fitted[0].params, fitted[1]["theta"]),
        )
    return Call(
        lambda: native.fit_glm_py(y, X, **models.rustystats_model(problem), **keywords),
        lambda fitted: problem.deviance(fitted.params),
    )


def _glmm(problem: MatrixProblem, tol: None) -> Call:
    import glmm

    columns = {f"x{j}": column for j, column in enumerate(np.asfortranarray(problem.X, float).T)}
    formula = "y ~ " + " + ".join(columns)
    columns["y"] = problem.y
    return Call(
        lambda: glmm.fit(columns, formula, offset=problem.offset, **models.glmm_model(problem)),
        lambda fitted: problem.deviance(fitted.beta, fitted.dispersion),
    )


def _statsmodels_irls(problem: MatrixProblem, tol: float) -> Call:
    import statsmodels.api as sm

    family, X = models.statsmodels_family(problem), problem.with_intercept()
    return Call(
        lambda: sm.GLM(problem.y, X, family, problem.offset, var_weights=problem.weights, hasconst=True).fit(tol=tol),
        lambda fitted: problem.deviance(fitted.params),
    )


def _is_discrete(problem: MatrixProblem) -> bool:
    counts = problem.family in ("poisson", "negative_binomial") and problem.link == "log"
    return problem.weights is None and (counts or problem.link in ("logit", "probit", "multinomial"))


def _statsmodels_discrete(method: str, problem: MatrixProblem, tol: float) -> Call:
    """The models of statsmodels.discrete avoid the least-squares steps of its GLM."""
    import statsmodels.api as sm

    named = {"poisson": sm.Poisson, "negative_binomial": sm.NegativeBinomial, "multinomial": sm.MNLogit}
    model, X = named.get(problem.family) or getattr(sm, problem.link.title()), problem.with_intercept()
    if problem.offset is not None:
        model = partial(model, offset=problem.offset)
    stop = {"newton": {"tol": tol}, "lbfgs": {"pgtol": tol, "factr": 10}}[method]

    def deviance(fitted: Any) -> float:
        if problem.family == "negative_binomial":
            return problem.deviance(fitted.params[:-1], 1 / fitted.params[-1])
        return problem.deviance(fitted.params)

    return Call(
        lambda: model(problem.y, X, hasconst=True, check_rank=False).fit(method=method, maxiter=500, disp=0, **stop),
        deviance,
    )


_SKLEARN, _GLUM = models.in_sklearn, models.in_glum
_RUSTYSTATS, _DISCRETE = _dense_and(models.in_rustystats), _dense_and(_is_discrete)
_LINEAR = "sklearn.linear_model"

PEERS = [
    Contender("scikit-learn Ridge", _LINEAR, _ridge, supports=_dense_and(_is_least_squares)),
    Contender("scikit-learn newton-cholesky", _LINEAR, partial(_sklearn, "newton-cholesky"), decades(-1, -8), _SKLEARN),
    Contender("scikit-learn L-BFGS", _LINEAR, partial(_sklearn, "lbfgs"), decades(-2, -9), _SKLEARN),
    Contender("rustystats", "rustystats", _rustystats, decades(0, -9), _RUSTYSTATS),
    Contender("glmm", "glmm", _glmm, supports=_dense_and(models.in_glmm)),
    Contender("glum IRLS", "glum", partial(_glum, "irls-ls"), decades(0, -8), _GLUM),
    Contender("glum L-BFGS", "glum", partial(_glum, "lbfgs"), decades(-2, -9), _GLUM),
    Contender(
        "statsmodels Newton", "statsmodels.api", partial(_statsmodels_discrete, "newton"), decades(0, -6), _DISCRETE
    ),
    Contender(
        "statsmodels L-BFGS", "statsmodels.api", partial(_statsmodels_discrete, "lbfgs"), decades(-2, -9), _DISCRETE
    ),
    Contender(
        "statsmodels GLM", "statsmodels.api", _statsmodels_irls, decades(4, -4), _dense_and(models.has_one_predictor)
    ),
]
