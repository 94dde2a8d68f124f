"""Smooths against mgcv and superglm, judged by AIC; random intercepts against glmm and GPBoost, by Laplace likelihood.

Each peer runs on two threads at the settings given here, since a search of them would take too long.
"""

import os
import shutil
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import glmcore
from bench import additive, mixed, ours
from bench.additive import Additive, aic
from bench.mixed import Mixed
from bench.options import Options
from bench.peers.r import require_r, run_r
from bench.problems import Array, deviance
from bench.timing import Call, Contender
from bench.workloads import Race

_THREADS = 2
_WARMING_ROWS = 5_000  # an untimed fit of these loads R's lazy code and compiles Numba's; they fill every basis
_BINNED_SLACK = 10.0  # of AIC: bam and superglm round the columns, and bam has stopped 8 above gam's fit
_EXACT_SLACK = 0.1  # of AIC: gam has glmcore's criterion, but AIC is not flat at that criterion's optimum
_LAPLACE_SLACK = 1.0  # the cost of one standard error in one parameter; GPBoost's crossed determinant is stochastic
_GPBOOST_TOLERANCES = (1e-6, 1e-8)  # its default, which is relative and can stop short on many rows, and a fallback


def _curves_for_r(n: int, options: Options, *, has_tensor: bool) -> Additive:
    require_r()
    return additive.curves(n, options, has_tensor=has_tensor)


def _our_smooths(problem: Additive) -> Call:
    def run() -> glmcore.Fit:
        return ours.with_errors(glmcore.glm(problem.formula, problem.frame, problem.family, offset=problem.offset))

    unpenalised = 1 + sum(problem.frame[name].nunique() - 1 for name in problem.factors)
    return Call(run, lambda fit: aic(fit.deviance, unpenalised + np.sum(fit.smooths["edf"])))


def _mgcv(function: str, settings: str, problem: Additive, tol: None) -> Call:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # a threaded BLAS would compete with bam's own threads
    others = problem.frame.drop(columns="y")
    others = others.assign(**{name: others[name].cat.codes for name in problem.factors})
    formula = problem.formula + (f" + offset({problem.offset})" if problem.offset else "")
    knots = ", ".join(
        f"{name} = c({', '.join(map(str, problem.knots(name)))})" for name in problem.smooths + problem.tensor
    )
    setup = f"""suppressMessages(library(mgcv))
names(data)[-1] <- c({", ".join(map(repr, others))})
for (name in c({", ".join(map(repr, problem.factors))})) data[[name]] <- factor(data[[name]])
knots <- list({knots})
fit <- function(rows) {function}({formula}, {problem.family}, rows, knots = knots, {settings})
invisible(fit(data[seq(1, nrow(data), length.out = min(nrow(data), {_WARMING_ROWS})), ]))"""
    table = SimpleNamespace(y=problem.frame["y"], X=others.to_numpy(float))
    timed = "with(fit(data), c(deviance, sum(edf)))"  # the covariance is part of the fit
    return Call(partial(run_r, table, setup, timed), lambda numbers: aic(*numbers))


def _superglm(problem: Additive, tol: None) -> Call:
    from superglm import Categorical, Spline, SuperGLM

    threadpool_limits(_THREADS)
    X = problem.frame[[*problem.smooths, *problem.factors]]
    y = problem.frame["y"].to_numpy()
    offset = problem.frame[problem.offset].to_numpy()
    knots = {name: problem.knots(name) for name in problem.smooths}

    def run(rows: slice = slice(None)) -> Any:
        features = {name: Spline("cr", knots=own[1:-1], boundary=(own[0], own[-1])) for name, own in knots.items()}
        features |= {name: Categorical() for name in problem.factors}
        model = SuperGLM(problem.family, selection_penalty=0.0, features=features, discrete=True)
        model.fit_reml(X.iloc[rows], y[rows], offset=offset[rows], runtime_validation="skip")
        _ = model._coef_covariance  # its public routes to standard errors compute much else
        return model

    def loss(model: Any) -> float:
        return aic(deviance(problem.family, y, model.predict(X, offset)), model.result.effective_df)

    run(slice(None, None, max(len(y) // _WARMING_ROWS, 1)))
    return Call(run, loss)


def _our_intercepts(problem: Mixed) -> Call:
    def loss(fit: glmcore.Fit) -> float:
        return problem.laplace(np.asarray(fit.coef)[: 1 + len(problem.numbers)], np.asarray(fit.variances["sd"]))

    return Call(lambda: ours.with_errors(glmcore.glm(problem.formula, problem.frame, problem.family)), loss)


def _glmm(problem: Mixed, tol: None) -> Call:
    import glmm

    os.environ["RAYON_NUM_THREADS"] = str(_THREADS)
    # Its defaults would refit a Poisson model to test each term, and give slower errors that allow for the variances.
    run = partial(glmm.fit, problem.frame, problem.formula, problem.family, anova_test="Wald", wald_se="rx")
    return Call(run, lambda fit: problem.laplace(fit.beta, np.sqrt(np.ravel(fit.varcorr))))


def _gpboost(problem: Mixed, tol: float) -> Call:
    from gpboost import GPModel

    likelihood = "bernoulli_logit" if problem.family == "binomial" else problem.family
    X = problem.with_intercept()
    y = problem.frame["y"].to_numpy()
    codes = problem.codes()

    def run() -> tuple[Array, Array]:
        model = GPModel(likelihood, group_data=codes, num_parallel_threads=_THREADS)  # iterative, if crossed
        model.fit(y, X, params={"delta_rel_conv": tol})
        coef, _ = model.get_coef(std_err=True, format_pandas=False)
        return coef, np.sqrt(np.ravel(model.get_cov_pars(format_pandas=False)))

    return Call(run, lambda estimates: problem.laplace(*estimates))


_BAM = Contender(
    "mgcv bam",
    "subprocess",
    partial(_mgcv, "bam", f"discrete = TRUE, nthreads = {_THREADS}"),
    supports=lambda _: bool(shutil.which("Rscript")),
    threaded=False,
)
_GAM = replace(_BAM, name="mgcv gam", prepare=partial(_mgcv, "gam", 'method = "REML"'))
_SUPERGLM = Contender("superglm", "superglm", _superglm, threaded=False)
_GLMM = Contender("glmm", "glmm", _glmm, threaded=False)
_GPBOOST = Contender("GPBoost", "gpboost", _gpboost, _GPBOOST_TOLERANCES, threaded=False)

_smooths = partial(Race, glmcore=ours.contender(_our_smooths), has_limit=False)
_intercepts = partial(Race, glmcore=ours.contender(_our_intercepts), has_limit=False)

WORKLOADS = [
    _smooths(
        "motor claims, four smooths and three factors",
        additive.motor_claims,
        peers=[_BAM, _SUPERGLM],
        target=15,
        slack=_BINNED_SLACK,
    ),
    _smooths(
        "logistic, three smooths and a tensor",
        partial(_curves_for_r, 1_500_000, has_tensor=True),
        peers=[_BAM],
        target=15,
        slack=_BINNED_SLACK,
    ),
    _intercepts(
        "Poisson, a random intercept of 25,000 levels",
        partial(mixed.intercepts, "poisson", 600_000, 8, (25_000,)),
        peers=[_GPBOOST, _GLMM],
        target=6,
        slack=_LAPLACE_SLACK,
    ),
    _intercepts(
        "logistic, crossed intercepts of 8,000 and 300 levels",
        partial(mixed.intercepts, "binomial", 300_000, 8, (8_000, 300)),
        peers=[_GLMM, _GPBOOST],
        target=10,
        slack=_LAPLACE_SLACK,
    ),
    _smooths(
        "small logistic, three smooths",
        partial(_curves_for_r, 400, has_tensor=False),
        peers=[_GAM],
        target=2,
        slack=_EXACT_SLACK,
    ),
    _intercepts(
        "small Poisson, a random intercept",
        partial(mixed.intercepts, "poisson", 400, 3, (40,)),
        peers=[_GLMM],
        target=2,
    ),
]
