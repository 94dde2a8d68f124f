"""Ordinal, zero-inflated, hurdle, beta and dispersion models, from the data frame to the standard errors.

Each peer runs at its defaults. Those that were several times slower than the fastest on 20,000 rows are left out.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import glmcore
from bench import likelihoods, ours
from bench.likelihoods import CLASSES, Problem
from bench.options import Options
from bench.peers.models import MAX_ITER
from bench.peers.r import require_r, run_r
from bench.problems import Array
from bench.timing import Call, Contender, Measured
from bench.workloads import Race

_WARMING_ROWS = 400  # an untimed fit of these loads R's lazy code
_SMALL_CALLS = 10  # R's clock counts whole milliseconds, so a small fit is timed over several calls
_TMB_FAMILIES = {"gaussian": "gaussian", "gamma": 'Gamma("log")'}


def _ours(problem: Problem) -> Call:
    keywords = {problem.part: "~ " + problem.later_terms} if problem.part else {}
    link = "log" if problem.family == "gamma" else None
    fit = partial(glmcore.glm, problem.formula, problem.frame(), problem.family, link=link, **keywords)
    return Call(lambda: ours.with_errors(fit()), lambda fit: problem.deviance(fit.coef))


def _in_r(problem: Problem, package: str, call: str, coef: str, setup: str = "") -> Call:
    """`call` fits `rows`, with the covariance. `coef` gives the coefficients of the fit `m`, in glmcore's order."""
    calls = _SMALL_CALLS if len(problem.y) < 2 * _WARMING_ROWS else 1
    setup = f"""suppressMessages(library({package}))
{setup}
fit <- function(rows) {{ m <- {call}; {coef} }}
invisible(suppressWarnings(fit(head(data, {_WARMING_ROWS}))))"""

    def run() -> Measured:
        total = run_r(problem, setup, f"replicate({calls}, fit(data))[, 1]")
        return Measured(total.value / calls, total.result)

    return Call(run, problem.deviance)


def _clm(problem: Problem, tol: None) -> Call:
    call = f"clm({problem.formula}, data = rows)"
    return _in_r(problem, "ordinal", call, "c(m$beta, m$alpha)", "data$y <- ordered(data$y)")


def _counts_in_r(package: str, functions: dict[str, str], problem: Problem, tol: None) -> Call:
    """fastglm follows pscl's interface."""
    dist = "poisson" if problem.family == "poisson" else "negbin"
    call = f'{functions[str(problem.part)]}({problem.formula} | {problem.later_terms}, rows, dist = "{dist}")'
    theta = ", -log(m$theta)" * (dist == "negbin")
    return _in_r(problem, package, call, f"c(unlist(m$coefficients){theta})")


def _glmmtmb(problem: Problem, tol: None) -> Call:
    """Its dispersion is the Gaussian's standard deviation, and otherwise a precision."""
    call = f"glmmTMB({problem.formula}, rows, {_TMB_FAMILIES[problem.family]}, dispformula = ~ {problem.later_terms})"
    power = 2 if problem.family == "gaussian" else -1
    return _in_r(problem, "glmmTMB", call, f"c(fixef(m)$cond, {power} * fixef(m)$disp)")


def _statsmodels(method: str, problem: Problem, tol: None) -> Call:
    from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP, ZeroInflatedPoisson
    from statsmodels.othermod.betareg import BetaModel

    X, Z = problem.matrices()
    inflated = ZeroInflatedPoisson if problem.family == "poisson" else ZeroInflatedNegativeBinomialP

    def run() -> Any:
        model = BetaModel(problem.y, X, Z) if problem.family == "beta" else inflated(problem.y, X, Z)
        fit = model.fit(method=method, maxiter=MAX_ITER, disp=False)
        _ = fit.bse
        return fit

    def coef(params: Array) -> Array:
        if problem.family == "beta":
            return np.r_[params[: X.shape[1]], -params[X.shape[1] :]]
        zero, mean, alpha = np.split(params, [Z.shape[1], Z.shape[1] + X.shape[1]])
        return np.r_[mean, zero, np.log(alpha)]

    return Call(run, lambda fit: problem.deviance(coef(fit.params)))


def _peer_in_r(name: str, prepare: Callable[[Problem, None], Call]) -> Contender:
    return Contender(name, "subprocess", prepare, threaded=False)


_CLM = _peer_in_r("ordinal clm", _clm)
_PSCL = _peer_in_r("pscl", partial(_counts_in_r, "pscl", {"zero": "zeroinfl", "hurdle": "hurdle"}))
_FASTGLM = _peer_in_r("fastglm", partial(_counts_in_r, "fastglm", {"zero": "fastglm_zi", "hurdle": "fastglm_hurdle"}))
_GLMMTMB = _peer_in_r("glmmTMB", _glmmtmb)
_BFGS = Contender("statsmodels BFGS", "statsmodels.api", partial(_statsmodels, "bfgs"), threaded=False)
_NEWTON = replace(_BFGS, name="statsmodels Newton", prepare=partial(_statsmodels, "newton"))


def _needing_r(problem: Callable[[Options], Problem], options: Options) -> Problem:
    if not options.only_glmcore:
        require_r()
    return problem(options)


def _race(name: str, problem: Callable[[Options], Problem], peers: list[Contender], target: float) -> Race:
    if any(peer.module == "subprocess" for peer in peers):
        problem = partial(_needing_r, problem)
    return Race(name, problem, ours.contender(_ours), peers, target, has_limit=False)


def _large(family: str, part: str) -> Callable[[Options], Problem]:
    return partial(likelihoods.in_parts, family, part, 400_000, 10)


def _small(family: str, part: str) -> Callable[[Options], Problem]:
    return partial(likelihoods.in_parts, family, part, 500, 4)


WORKLOADS = [
    _race(f"ordinal logit, {CLASSES} classes", partial(likelihoods.ordinal, 500_000, 16), [_CLM], 60),
    _race("zero-inflated negative binomial", _large("negative_binomial", "zero"), [_BFGS], 60),
    _race("zero-inflated negative binomial, against fastglm", _large("negative_binomial", "zero"), [_FASTGLM], 10),
    _race("zero-inflated Poisson", _large("poisson", "zero"), [_FASTGLM], 10),
    _race("hurdle Poisson", _large("poisson", "hurdle"), [_FASTGLM], 10),
    _race("hurdle negative binomial", _large("negative_binomial", "hurdle"), [_FASTGLM], 10),
    _race("beta with a dispersion model", _large("beta", "dispersion"), [_BFGS, _NEWTON], 30),
    _race("Gaussian with a dispersion model", _large("gaussian", "dispersion"), [_GLMMTMB], 30),
    _race("gamma with a dispersion model", _large("gamma", "dispersion"), [_GLMMTMB], 30),
    _race("small ordinal logit", partial(likelihoods.ordinal, 500, 4), [_CLM], 2),
    _race("small zero-inflated negative binomial", _small("negative_binomial", "zero"), [_FASTGLM, _PSCL, _BFGS], 2),
    _race("small hurdle Poisson", _small("poisson", "hurdle"), [_FASTGLM], 2),
    _race("small beta", _small("beta", "dispersion"), [_BFGS, _NEWTON], 2),
]
