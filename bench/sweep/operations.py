"""Everything that is done with a finished fit, by glmcore and by each peer that can."""

import copy
import io
import math
import pickle
import signal
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, methodcaller
from pathlib import Path
from typing import Any

import numpy as np

import glmcore
from bench.problems import FrameProblem, MatrixProblem, Work
from bench.sweep.cases import Case
from bench.sweep.subject import Mode, hold
from bench.timing import Call, Contender, describe, timed

Actions = dict[str, Callable[[Any], Any]]

_RESIDUALS = ("deviance", "pearson", "working", "response", "anscombe", "quantile", "partial")
_PER_ROW = ("fitted", "linear_predictor", "null_deviance", "loglik", "aic", "score", "sufficient_statistic")
_SMALL = ("pvalues", "cov", "information")
_FREE = (*_SMALL, "conf_int", "contrast", "predict one row", "save", "load", "plot.coefficients")
_QUADRATIC = ("predict_interval", "robust HC0", "robust HC3", "robust clustered", "influence", "dfbeta")
_REFITTING = ("anova", "drop1", "step", "conf_int profile")
PLOTS = ("plot.diagnostics", "plot.coefficients", "plot.effects", "plot.calibration")
COSTLY = (*_REFITTING, *PLOTS, "marginal_effects")
_MOST_REFITTED = 30  # terms, or coefficients for a profile
_REPEATS, _REPEAT_WITHIN = 5, 0.05  # an operation is repeated until it has had so many calls or seconds


def least_work(name: str, case: Case) -> Work:
    """Nothing for what needs no rows, a read of the data for most, and one fit's worth for each term refitted."""
    if name in _FREE:
        return Work(0, 0)
    fits = len(case.terms) if name in _REFITTING else 1
    return Work(fits * case.work.bytes, fits * case.work.flops * (name in _QUADRATIC + _REFITTING))


def is_affordable(name: str, case: Case) -> bool:
    size = case.draw.columns * case.draw.predictors if name == "conf_int profile" else len(case.terms)
    return name not in _REFITTING or size <= _MOST_REFITTED


@dataclass(frozen=True)
class Library:
    """`fresh` gives a fit on which nothing has been computed yet; it is not timed."""

    fresh: Callable[[], Any]
    actions: Actions


def _clusters(n: int) -> Any:
    return np.random.default_rng(0).integers(max(10, n // 50), size=n)


def _first(values: Any) -> Any:
    return None if values is None else values[:1]


def _rendered(plot: Callable[..., Any], fit: Any, *arguments: Any) -> None:
    plot(fit, *arguments).savefig(io.BytesIO(), format="raw")


def glmcore_library(mode: Mode, case: Case, folder: Path) -> Library:
    held, clusters, path = hold(case, mode), _clusters(case.draw.rows), folder / "model"
    pristine, summarised = held.fit(), []
    X, offset, row = held.X, held.offset, held.X[:1]

    def fresh() -> Any:
        fit = object.__new__(type(pristine))  # copy.copy would go through pickling, which computes the summary
        vars(fit).update(vars(pristine))
        return fit

    def save(fit: Any) -> None:
        """All but the first repeat find the summary computed, as the peer does."""
        summarised.append(fit)
        summarised[0].save(path)

    actions: Actions = {
        **{name: attrgetter(name) for name in _SMALL + _PER_ROW},
        **{f"residuals {kind}": methodcaller("residuals", kind) for kind in _RESIDUALS},
        "predict": lambda fit: fit.predict(X, offset=offset),
        "predict one row": lambda fit: fit.predict(row, offset=_first(offset)),
        "predict_interval": lambda fit: fit.predict_interval(X, offset=offset),
        "summary": lambda fit: str(fit.summary()),
        "conf_int": methodcaller("conf_int"),
        "conf_int profile": methodcaller("conf_int", method="profile"),
        "contrast": lambda fit: glmcore.contrast(fit, np.eye(1, fit.coef.size, 1)),
        "robust HC0": lambda fit: fit.robust("HC0").se,
        "robust HC3": lambda fit: fit.robust("HC3").se,
        "robust clustered": lambda fit: fit.robust(cluster=clusters).se,
        "dfbeta": lambda fit: glmcore.influence(fit).dfbeta,
        **{name: getattr(glmcore, name) for name in ("influence", "goodness_of_fit", "overdispersion")},
        **{name: getattr(glmcore, name) for name in ("marginal_effects", "anova", "drop1", "step")},
        **{name: partial(_rendered, attrgetter(name)(glmcore)) for name in PLOTS},
        "plot.effects": lambda fit: _rendered(glmcore.plot.effects, fit, "x0"),
        "save": save,
        "load": lambda fit: glmcore.load(path),
    }
    return Library(fresh, actions)


def _statsmodels(fitted: Any, problem: Any, folder: Path) -> Library:
    """Its results keep what they compute in `_cache`."""
    results, path, is_table = fitted._results, folder / "model", isinstance(problem, FrameProblem)
    X, offset = (problem.frame, problem.offset_values) if is_table else (problem.with_intercept(), problem.offset)
    row, clusters = X[:1], _clusters(len(X))

    def fresh() -> Any:
        clone = copy.copy(results)
        clone._cache = dict(results._cache)
        return clone

    def robust(kind: str, result: Any, **keywords: Any) -> Any:
        result._get_robustcov_results(kind, use_self=True, **keywords)
        return np.sqrt(np.diag(result.cov_params()))

    def influence(result: Any) -> Any:
        found = result.get_influence(observed=False)
        return found.hat_matrix_diag, found.cooks_distance, found.resid_studentized

    saved = pickle.loads(pickle.dumps(fitted))
    saved.remove_data()
    members = {"pvalues": "pvalues", "fitted": "mu", "null_deviance": "null_deviance", "loglik": "llf", "aic": "aic"}
    actions: Actions = {
        **{name: attrgetter(member) for name, member in members.items()},
        **{f"residuals {kind}": attrgetter(f"resid_{kind}") for kind in _RESIDUALS[:5]},
        "cov": methodcaller("cov_params"),
        "linear_predictor": methodcaller("predict", which="linear"),
        "score": lambda result: result.model.score(result.params, result.scale),
        "predict": lambda result: result.predict(X, offset=offset),
        "predict one row": lambda result: result.predict(row, offset=_first(offset)),
        "predict_interval": lambda result: result.get_prediction(X, offset=offset).conf_int(),
        "summary": lambda result: str(result.summary()),
        "conf_int": methodcaller("conf_int"),
        "contrast": lambda result: result.t_test(np.eye(1, len(result.params), 1)),
        "robust HC0": partial(robust, "HC0"),
        "robust clustered": partial(robust, "cluster", groups=clusters),
        "influence": influence,
        "dfbeta": lambda result: result.get_influence(observed=False).d_params,
        "marginal_effects": lambda result: result.get_margeff().margeff_se,
        "save": lambda result: saved.save(path),
        "load": lambda result: type(saved).load(path),
    }
    return Library(fresh, actions)


def _rustystats(fitted: Any, problem: MatrixProblem, folder: Path) -> Library:
    """Its native result caches nothing, but holds the means and linear predictors from the fit."""
    methods = {"pvalues": "pvalues", "null_deviance": "null_deviance", "loglik": "llf", "aic": "aic"}
    actions: Actions = {
        **{name: methodcaller(method) for name, method in methods.items()},
        **{f"residuals {kind}": methodcaller(f"resid_{kind}") for kind in _RESIDUALS[:4]},
        "fitted": attrgetter("fittedvalues"),
        "linear_predictor": attrgetter("linear_predictor"),
        "conf_int": methodcaller("conf_int"),
    }
    return Library(lambda: fitted, actions)


def _estimator(takes_offset: bool, fitted: Any, problem: Any, folder: Path) -> Library:
    is_table = isinstance(problem, FrameProblem)
    X, offset = (problem.frame[problem.terms], problem.offset_values) if is_table else (problem.X, problem.offset)
    predict, row = getattr(fitted, "predict_proba", fitted.predict), X[:1]
    every, one = ({"offset": offset}, {"offset": _first(offset)}) if takes_offset else ({}, {})
    actions: Actions = {"predict": lambda _: predict(X, **every), "predict one row": lambda _: predict(row, **one)}
    return Library(lambda: fitted, actions)


_PEER_LIBRARIES: dict[str, Callable[[Any, Any, Path], Library]] = {
    "statsmodels GLM": _statsmodels,
    "statsmodels": _statsmodels,
    "rustystats": _rustystats,
    "scikit-learn newton-cholesky": partial(_estimator, False),
    "glum IRLS": partial(_estimator, True),
    "glum formula": partial(_estimator, True),
}


class _OutOfTime(BaseException):
    """Not an Exception, which the library might catch."""


def _stop(*_: object) -> None:
    raise _OutOfTime


def _best_time(library: Library, name: str, mode: Mode) -> float:
    """Infinite if stopped. Only plots and refits are not given a second call, which finds the code loaded."""
    times: list[float] = []
    signal.signal(signal.SIGALRM, _stop)
    signal.setitimer(signal.ITIMER_REAL, mode.patience / 2)
    try:
        while len(times) < (1 if name in COSTLY else 2) or (len(times) < _REPEATS and sum(times) < _REPEAT_WITHIN):
            times.append(timed(partial(library.actions[name], library.fresh()), mode.clock).value)
    except _OutOfTime:
        pass
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return min(times, default=math.inf)


def _timer(
    name: str, module: str, open_library: Callable[..., Library], skipped: Collection[str], mode: Mode
) -> Contender:
    """Its trial's details give each operation's seconds, or its error. Those that glmcore refuses are left out."""

    def run(problem: Any) -> dict[str, float | str]:
        found: dict[str, float | str] = {}
        refused = []
        with tempfile.TemporaryDirectory() as folder:
            library = open_library(problem, Path(folder))
            for operation in [operation for operation in library.actions if operation not in skipped]:
                try:
                    found[operation] = _best_time(library, operation, mode)
                except glmcore.InputError:
                    refused.append(operation)
                except Exception as error:
                    found[operation] = describe(error)
        if refused:
            print(f"    does not apply: {', '.join(refused)}", flush=True)
        return found

    return Contender(name, module, lambda problem, tol: Call(partial(run, problem), details=lambda found: found))


def glmcore_timer(skipped: Collection[str], mode: Mode) -> Contender:
    return _timer("glmcore", "matplotlib.backends.backend_agg", partial(glmcore_library, mode), skipped, mode)


def peer_timers(case: Case, skipped: Collection[str], mode: Mode) -> tuple[Any, list[Contender]]:
    """The peers' fits are not judged here, so their loosest tolerance serves."""

    def open_library(peer: Contender, problem: Any, folder: Path) -> Library:
        return _PEER_LIBRARIES[peer.name](peer.prepare(problem, peer.tolerances[0]).run(), problem, folder)

    problem, peers = case.contest()
    is_plain = isinstance(problem, MatrixProblem) and problem.family not in ("multinomial", "negative_binomial")
    peers = [peer for peer in peers if peer.name in _PEER_LIBRARIES and (is_plain or peer.name != "rustystats")]
    return problem, [_timer(peer.name, peer.module, partial(open_library, peer), skipped, mode) for peer in peers]
