"""Peers on data frames. Coding the factors is part of the timed call, as it is for glmcore."""

from functools import partial
from typing import Any

import numpy as np

from bench.peers.matrices import glum_model, sklearn_model
from bench.problems import FrameProblem
from bench.timing import Call, Contender, decades

_MOST_DENSE_BYTES = 2e9


def _dummies_fit_in_memory(problem: FrameProblem) -> bool:
    return 8 * len(problem.frame) * problem.width < _MOST_DENSE_BYTES


def _glum(solver: str, problem: FrameProblem, tol: float, formula: bool = False) -> Call:
    model = glum_model(problem.family, solver, tol, formula=problem.formula if formula else None)
    # Always pandas: its formulas fail on Polars 2.
    X, y = (problem.frame, None) if formula else (problem.frame[problem.terms], problem.y)
    offset = problem.offset_values
    return Call(
        lambda: model.fit(X, y, offset=offset), lambda fitted: problem.deviance(fitted.predict(X, offset=offset))
    )


def _sklearn(solver: str, problem: FrameProblem, tol: float) -> Call:
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    # Newton needs full rank; L-BFGS converges sooner with every level kept and the numbers standardised.
    encoder = OneHotEncoder(drop=None if solver == "lbfgs" else "first")
    columns = make_column_transformer((encoder, problem.factors), (StandardScaler(), problem.numbers))
    model = make_pipeline(columns, sklearn_model(problem.family, solver, tol))
    # It has no offsets, but a Poisson rate weighted by its exposure has the same likelihood.
    offset = problem.offset_values
    exposure = 1.0 if offset is None else np.exp(offset)
    weights = {} if offset is None else {"poissonregressor__sample_weight": exposure}
    X, y = problem.table(problem.terms), problem.y / exposure

    def deviance(fitted: Any) -> float:
        binary = problem.family == "binomial"
        return problem.deviance(fitted.predict_proba(X)[:, 1] if binary else fitted.predict(X) * exposure)

    return Call(lambda: model.fit(X, y, **weights), deviance)


def _rustystats(problem: FrameProblem, tol: float) -> Call:
    import rustystats

    table = problem.table(polars=True)
    terms = {name: {"type": "categorical" if name in problem.factors else "linear"} for name in problem.terms}
    return Call(
        lambda: rustystats.glm_dict("y", terms, table, family=problem.family, offset=problem.offset).fit(tol=tol),
        lambda fitted: problem.deviance(fitted.fittedvalues),
    )


def _glmm(problem: FrameProblem, tol: None) -> Call:
    import glmm

    # It has no C(), so it is handed categorical columns.
    table = problem.frame.astype(dict.fromkeys(problem.factors, "category"))
    formula, offset = "y ~ " + " + ".join(problem.terms), problem.offset_values
    return Call(
        lambda: glmm.fit(table, formula, problem.family, offset=offset, anova_test="Wald"),
        lambda fitted: problem.deviance(fitted.fitted) if len(fitted.fitted) else np.inf,  # empty under separation
    )


def _statsmodels(problem: FrameProblem, tol: float) -> Call:
    import statsmodels.api as sm

    family, formula = getattr(sm.families, problem.family.title())(), problem.formula
    return Call(
        lambda: sm.GLM.from_formula(formula, problem.frame, family=family, offset=problem.offset_values).fit(tol=tol),
        lambda fitted: problem.deviance(fitted.fittedvalues),
    )


def _pyfixest(problem: FrameProblem, tol: float) -> Call:
    from pyfixest import MapDemeaner, fepois

    formula = f"y ~ {' + '.join(problem.numbers)} | {' + '.join(problem.factors)}"
    fastest = {"fixef_rm": "none", "separation_check": [], "copy_data": False, "store_data": False}
    demeaner = MapDemeaner(fixef_tol=min(100 * tol, 0.1))  # the inner loop can be far looser
    return Call(
        lambda: fepois(
            formula, problem.frame, "iid", offset=problem.offset, iwls_tol=tol, demeaner=demeaner, **fastest
        ),
        lambda fitted: problem.deviance(fitted.predict(type="response")),
    )


_LINEAR = "sklearn.linear_model"
STATSMODELS = Contender("statsmodels", "statsmodels.api", _statsmodels, decades(4, -4), _dummies_fit_in_memory)
_GLUM_FORMULA = Contender("glum formula", "glum", partial(_glum, "irls-ls", formula=True), decades(-1, -9))
_OTHERS = [
    Contender("scikit-learn newton-cholesky", _LINEAR, partial(_sklearn, "newton-cholesky"), decades(-2, -9)),
    Contender("scikit-learn L-BFGS", _LINEAR, partial(_sklearn, "lbfgs"), decades(-4, -10)),
    Contender("rustystats", "rustystats", _rustystats, decades(-1, -9), _dummies_fit_in_memory),
    Contender("glmm", "glmm", _glmm, supports=_dummies_fit_in_memory),
    STATSMODELS,
]

PYFIXEST = Contender("pyfixest fepois", "pyfixest.estimation", _pyfixest, decades(-1, -8))
FRAME_PEERS = [
    Contender("glum IRLS", "glum", partial(_glum, "irls-ls"), decades(-1, -9)),
    Contender("glum L-BFGS", "glum", partial(_glum, "lbfgs"), decades(-3, -9)),
    *_OTHERS,
]
FORMULA_PEERS = [_GLUM_FORMULA, *_OTHERS]
