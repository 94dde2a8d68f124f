"""Peers on data frames. Coding the factors is part of the timed call, as it is for glmcore."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.peers import models
from bench.peers.models import glum_model, sklearn_model
from bench.problems import INVERSE_LINKS, FrameProblem
from bench.timing import Call, Contender, decades

_MOST_DENSE_BYTES = 2e9


def _dummies_fit_and(test: Callable[[FrameProblem], bool]) -> Callable[[FrameProblem], bool]:
    return lambda problem: test(problem) and 8 * len(problem.frame) * problem.width < _MOST_DENSE_BYTES


def _glum(solver: str, problem: FrameProblem, tol: float, formula: bool = False) -> Call:
    model = glum_model(problem.family, solver, tol, problem.link, formula=problem.formula if formula else None)
    # Always pandas: its formulas fail on Polars 2.
    X, y = (problem.frame, None) if formula else (problem.frame[problem.terms], problem.y)
    offset = problem.offset_values
    return Call(
        lambda: model.fit(X, y, problem.weights, offset=offset),
        lambda fitted: problem.deviance(fitted.predict(X, offset=offset)),
    )


def _sklearn(solver: str, problem: FrameProblem, tol: float) -> Call:
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    # Newton needs full rank; L-BFGS converges sooner with every level kept and the numbers standardised.
    encoder = OneHotEncoder(drop=None if solver == "lbfgs" else "first")
    columns = make_column_transformer((encoder, problem.factors), (StandardScaler(), problem.numbers))
    model = make_pipeline(columns, sklearn_model(problem.family, solver, tol, problem.link))
    X, offset = problem.table(problem.terms), problem.offset_values
    y, weights = models.as_rates(problem.y, problem.weights, offset)
    exposure, keywords = 1.0 if offset is None else np.exp(offset), {f"{model.steps[-1][0]}__sample_weight": weights}

    def deviance(fitted: Any) -> float:
        binary = problem.family == "binomial"
        return problem.deviance(fitted.predict_proba(X)[:, 1] if binary else fitted.predict(X) * exposure)

    return Call(lambda: model.fit(X, y, **keywords), deviance)


def _rustystats(problem: FrameProblem, tol: float) -> Call:
    import rustystats

    table = problem.table(polars=True)
    terms = {name: {"type": "categorical" if name in problem.factors else "linear"} for name in problem.terms}
    model = {"offset": problem.offset, "weights": problem.weights, **models.rustystats_model(problem)}
    return Call(
        lambda: rustystats.glm_dict("y", terms, table, **model).fit(tol=tol),
        # Its own means are clipped into the valid range, which would let it pass the constrained maximum.
        lambda fitted: problem.deviance(INVERSE_LINKS[problem.link](np.asarray(fitted.linear_predictor))),
    )


def _glmm(problem: FrameProblem, tol: None) -> Call:
    import glmm

    # It has no C(), so it is handed categorical columns.
    table = problem.frame.astype(dict.fromkeys(problem.factors, "category"))
    formula, offset = "y ~ " + " + ".join(problem.terms), problem.offset_values
    return Call(
        lambda: glmm.fit(table, formula, offset=offset, **models.glmm_model(problem)),
        lambda fitted: problem.deviance(fitted.fitted) if len(fitted.fitted) else np.inf,  # empty under separation
    )


def _statsmodels(problem: FrameProblem, tol: float) -> Call:
    import statsmodels.api as sm

    family, formula = models.statsmodels_family(problem), problem.formula
    model = {"family": family, "offset": problem.offset_values, "var_weights": problem.weights}
    return Call(
        lambda: sm.GLM.from_formula(formula, problem.frame, **model).fit(tol=tol),
        lambda fitted: problem.deviance(fitted.fittedvalues),
    )


def fereg_call(
    formula: str, frame: Any, family: str, tol: float, offset: str | None = None, cluster: str | None = None
) -> Call:
    """It keeps nothing for each row, so the deviance is its own."""
    import fereg

    fastest = {"vcov": {"CRV1": cluster} if cluster else "iid", "copy_data": False, "store_data": False, "lean": True}
    fastest["fixef_tol"] = min(100 * tol, 0.1)  # The inner loop can be far looser.
    if family == "gaussian":
        return Call(lambda: fereg.feols(formula, frame, **fastest), lambda fitted: fitted._N * fitted._rmse**2)
    family = family.replace("binomial", "logit")
    return Call(
        lambda: fereg.feglm(formula, frame, family, offset=offset, iwls_tol=tol, **fastest),
        lambda fitted: fitted.deviance,
    )


def _fereg(problem: FrameProblem, tol: float) -> Call:
    formula = f"y ~ {' + '.join(problem.numbers)} | {' + '.join(problem.factors)}"
    return fereg_call(formula, problem.frame, problem.family, tol, problem.offset)


def _has_fixed_effects(problem: FrameProblem) -> bool:
    return (problem.family, problem.link) == ("poisson", "log") and bool(problem.factors) and problem.weights is None


_SKLEARN, _GLUM = models.in_sklearn, models.in_glum
_LINEAR = "sklearn.linear_model"
STATSMODELS = Contender(
    "statsmodels", "statsmodels.api", _statsmodels, decades(4, -4), _dummies_fit_and(models.has_one_predictor)
)
_GLUM_FORMULA = Contender("glum formula", "glum", partial(_glum, "irls-ls", formula=True), decades(-1, -9), _GLUM)
_OTHERS = [
    Contender("scikit-learn newton-cholesky", _LINEAR, partial(_sklearn, "newton-cholesky"), decades(-2, -9), _SKLEARN),
    Contender("scikit-learn L-BFGS", _LINEAR, partial(_sklearn, "lbfgs"), decades(-4, -10), _SKLEARN),
    Contender("rustystats", "rustystats", _rustystats, decades(-1, -9), _dummies_fit_and(models.in_rustystats)),
    Contender("glmm", "glmm", _glmm, supports=_dummies_fit_and(models.in_glmm)),
    STATSMODELS,
]

FEREG = Contender("fereg", "fereg", _fereg, decades(-1, -8), _has_fixed_effects)
FRAME_PEERS = [
    Contender("glum IRLS", "glum", partial(_glum, "irls-ls"), decades(-1, -9), _GLUM),
    Contender("glum L-BFGS", "glum", partial(_glum, "lbfgs"), decades(-3, -9), _GLUM),
    *_OTHERS,
]
FORMULA_PEERS = [_GLUM_FORMULA, *_OTHERS]
