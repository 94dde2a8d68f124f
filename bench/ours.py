"""glmcore's public calls, at their defaults, through to the standard errors."""

from collections.abc import Callable
from typing import Any

import glmcore
from bench.problems import FrameProblem, MatrixProblem
from bench.timing import Call, Contender


def contender(prepare: Callable[[Any], Call], name: str = "glmcore") -> Contender:
    return Contender(name, "glmcore", lambda problem, tolerance: prepare(problem))


def with_errors(fit: Any) -> Any:
    _ = fit.se
    return fit


def fit_matrix(problem: MatrixProblem, **keywords: Any) -> Any:
    link = None if problem.family == "multinomial" else problem.link
    return with_errors(glmcore.fit(problem.X, problem.y, problem.family, link=link, **keywords))


def _matrix(problem: MatrixProblem) -> Call:
    def deviance(fit: Any) -> float:
        return problem.deviance(fit.coef, fit.family.theta if problem.family == "negative_binomial" else 0)

    return Call(lambda: fit_matrix(problem), deviance)


def _frame(problem: FrameProblem) -> Call:
    X, y, offset = problem.table(problem.terms), problem.y, problem.offset_values
    return Call(
        lambda: with_errors(glmcore.fit(X, y, problem.family, offset=offset)), lambda fit: problem.deviance(fit.fitted)
    )


def _formula(problem: FrameProblem) -> Call:
    formula, table = problem.formula, problem.table()
    return Call(
        lambda: with_errors(glmcore.glm(formula, table, problem.family, offset=problem.offset)),
        lambda fit: problem.deviance(fit.fitted),
    )


MATRIX = contender(_matrix)
FRAME = contender(_frame)
FORMULA = contender(_formula)
