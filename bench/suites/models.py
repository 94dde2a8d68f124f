"""The multinomial and negative binomial models, and inference on a finished fit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import glmcore
from bench import datasets, ours
from bench.options import Options
from bench.peers.matrices import PEERS
from bench.peers.r import require_r, run_r
from bench.problems import MatrixProblem
from bench.timing import Call, Contender, Measured, decades, timed
from bench.workloads import Budget, Race


def _on_a_new_fit(operation: Callable[[Any], Any], problem: MatrixProblem) -> Measured:
    """A fit may keep what it has computed, so each repeat gets its own, untimed."""
    return timed(partial(operation, ours.fit_matrix(problem)))


def _influence(fit: Any) -> Any:
    found = glmcore.influence(fit)
    return found.leverage, found.cooks_distance, found.standardized, found.studentized


def _exact_pass(problem: MatrixProblem) -> Call:
    return Call(partial(ours.fit_matrix, problem, start=ours.fit_matrix(problem).coef, subsample=False))


def _within_three_passes(name: str, operation: Callable[[Any], Any]) -> Budget:
    subject = ours.contender(lambda problem: Call(partial(_on_a_new_fit, operation, problem)))
    problem = partial(datasets.dense, "binomial", "logit", 1_000_000, 50)
    return Budget(name, problem, subject, ours.contender(_exact_pass, "one exact pass"), 3)


# Both sides of drop1 are judged on the mean deviance of the reduced models.
def _drop1(problem: MatrixProblem) -> Call:
    full = problem.deviance(ours.fit_matrix(problem).coef)
    return Call(partial(_on_a_new_fit, glmcore.drop1, problem), lambda table: full + float(np.mean(table["deviance"])))


def _drop1_in_r(problem: MatrixProblem, tol: float) -> Call:
    setup = f"fit <- glm(y ~ ., binomial, data, control = glm.control(epsilon = {tol}))"
    return Call(
        partial(run_r, problem, setup, 'drop1(fit, test = "LRT")$Deviance[-1]'), lambda each: float(each.mean())
    )


def _drop1_problem(options: Options) -> MatrixProblem:
    if not options.only_glmcore:
        require_r()
    return datasets.dense("binomial", "logit", 200_000, 20, options)


_R = Contender("R drop1", "subprocess", _drop1_in_r, decades(0, -5), threaded=False)
_multinomial = partial(datasets.dense, "multinomial", "multinomial", 500_000, 20)
_negative_binomial = partial(datasets.dense, "negative_binomial", "log", 1_000_000, 15, intercept=1.0)

WORKLOADS = [
    Race(f"multinomial, {datasets.CLASSES} classes", _multinomial, ours.MATRIX, PEERS, 8),
    Race("negative binomial with theta", _negative_binomial, ours.MATRIX, PEERS, 15),
    _within_three_passes("influence", _influence),
    _within_three_passes("robust HC3", lambda fit: fit.robust("HC3").se),
    Race("drop1, logistic", _drop1_problem, ours.contender(_drop1), [_R], 30, has_limit=False),
]
