"""Peers on dense and sparse matrices."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bench.problems import MatrixProblem
from bench.timing import Call, Contender, decades

MAX_ITER = 10_000  # only the tolerance stops a peer
_COMMON = ("gaussian", "binomial", "poisson", "gamma")


def _handles(*families: str, probit: bool = False, sparse_input: bool = False) -> Callable[[MatrixProblem], bool]:
    return lambda problem: (
        problem.family in families
        and (probit or problem.link != "probit")
        and (sparse_input or not sparse.issparse(problem.X))
    )


def _estimator_call(model: Any, problem: MatrixProblem) -> Call:
    def deviance(fitted: Any) -> float:
        coef = np.column_stack([np.atleast_1d(fitted.intercept_), np.atleast_2d(fitted.coef_)]).T
        return problem.deviance(coef[:, 1:] - coef[:, :1] if problem.family == "multinomial" else coef[:, 0])

    return Call(lambda: model.fit(problem.X, problem.y), deviance)


def sklearn_model(family: str, solver: str, tol: float) -> Any:
    from sklearn import linear_model

    if family in ("binomial", "multinomial"):
        return linear_model.LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=MAX_ITER)
    model = {"poisson": linear_model.PoissonRegressor, "gamma": linear_model.GammaRegressor}
    return model.get(family, linear_model.TweedieRegressor)(alpha=0, solver=solver, tol=tol, max_iter=MAX_ITER)


def _sklearn(solver: str, problem: MatrixProblem, tol: float) -> Call:
    return _estimator_call(sklearn_model(problem.family, solver, tol), problem)


def _ridge(problem: MatrixProblem, tol: None) -> Call:
    from sklearn.linear_model import Ridge

    return _estimator_call(Ridge(alpha=0, solver="cholesky"), problem)


def glum_model(family: str, solver: str, tol: float, **keywords: Any) -> Any:
    from glum import GeneralizedLinearRegressor

    return GeneralizedLinearRegressor(
        family=family, alpha=0, solver=solver, gradient_tol=tol, max_iter=MAX_ITER, drop_first=True, **keywords
    )


def _glum(solver: str, problem: MatrixProblem, tol: float) -> Call:
    return _estimator_call(glum_model(problem.family, solver, tol), problem)


def _rustystats(problem: MatrixProblem, tol: float) -> Call:
    from rustystats import _rustystats as native

    X, y = np.ascontiguousarray(problem.with_intercept()), problem.y
    if problem.family == "multinomial":
        classes = int(y.max()) + 1
        return Call(
            lambda: native.fit_multinomial_py(y, X, classes, 0, tol=tol),
            lambda fitted: problem.deviance(fitted.params.T),
        )
    if problem.family == "negative_binomial":
        return Call(
            lambda: native.fit_negbinomial_py(y, X, tol=tol, theta_tol=100 * tol),
            lambda fitted: problem.deviance(fitted[0].params, fitted[1]["theta"]),
        )
    return Call(
        lambda: native.fit_glm_py(y, X, problem.family, problem.link, tol=tol),
        lambda fitted: problem.deviance(fitted.params),
    )


def _glmm(problem: MatrixProblem, tol: None) -> Call:
    import glmm

    columns = {f"x{j}": column for j, column in enumerate(np.asfortranarray(problem.X).T)}
    formula, family = "y ~ " + " + ".join(columns), problem.family.replace("_", "")
    columns["y"] = problem.y
    return Call(
        lambda: glmm.fit(columns, formula, family, link=problem.link, anova_test="Wald"),
        lambda fitted: problem.deviance(fitted.beta, fitted.dispersion),
    )


def _statsmodels_irls(problem: MatrixProblem, tol: float) -> Call:
    import statsmodels.api as sm

    link = getattr(sm.families.links, problem.link.title())()
    family, X = getattr(sm.families, problem.family.title())(link), problem.with_intercept()
    return Call(
        lambda: sm.GLM(problem.y, X, family, hasconst=True).fit(tol=tol), lambda fitted: problem.deviance(fitted.params)
    )


def _statsmodels_discrete(method: str, problem: MatrixProblem, tol: float) -> Call:
    """The models of statsmodels.discrete avoid the least-squares steps of its GLM."""
    import statsmodels.api as sm

    models = {"poisson": sm.Poisson, "negative_binomial": sm.NegativeBinomial, "multinomial": sm.MNLogit}
    model, X = models.get(problem.family) or getattr(sm, problem.link.title()), problem.with_intercept()
    stop = {"newton": {"tol": tol}, "lbfgs": {"pgtol": tol, "factr": 10}}[method]

    def deviance(fitted: Any) -> float:
        if problem.family == "negative_binomial":
            return problem.deviance(fitted.params[:-1], 1 / fitted.params[-1])
        return problem.deviance(fitted.params)

    return Call(
        lambda: model(problem.y, X, hasconst=True, check_rank=False).fit(method=method, maxiter=500, disp=0, **stop),
        deviance,
    )


_SKLEARN = _handles(*_COMMON, "multinomial", sparse_input=True)
_GLUM = _handles(*_COMMON, sparse_input=True)
_RUSTYSTATS = _handles(*_COMMON, "negative_binomial", "multinomial")
_DISCRETE = _handles("binomial", "poisson", "negative_binomial", "multinomial", probit=True)
_LINEAR = "sklearn.linear_model"

PEERS = [
    Contender("scikit-learn Ridge", _LINEAR, _ridge, supports=_handles("gaussian")),
    Contender("scikit-learn newton-cholesky", _LINEAR, partial(_sklearn, "newton-cholesky"), decades(-1, -8), _SKLEARN),
    Contender("scikit-learn L-BFGS", _LINEAR, partial(_sklearn, "lbfgs"), decades(-2, -9), _SKLEARN),
    Contender("rustystats", "rustystats", _rustystats, decades(0, -9), _RUSTYSTATS),
    Contender("glmm", "glmm", _glmm, supports=_handles(*_COMMON, "negative_binomial", probit=True)),
    Contender("glum IRLS", "glum", partial(_glum, "irls-ls"), decades(0, -8), _GLUM),
    Contender("glum L-BFGS", "glum", partial(_glum, "lbfgs"), decades(-2, -9), _GLUM),
    Contender(
        "statsmodels Newton", "statsmodels.api", partial(_statsmodels_discrete, "newton"), decades(0, -6), _DISCRETE
    ),
    Contender(
        "statsmodels L-BFGS", "statsmodels.api", partial(_statsmodels_discrete, "lbfgs"), decades(-2, -9), _DISCRETE
    ),
    Contender("statsmodels GLM", "statsmodels.api", _statsmodels_irls, decades(4, -4), _handles(*_COMMON, probit=True)),
]
