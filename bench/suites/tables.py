"""Data frames, formulas, factors and sparse matrices."""

from dataclasses import replace
from functools import partial

import glmcore
from bench import datasets, ours
from bench.peers import frames, matrices, models
from bench.problems import FrameProblem
from bench.timing import Call, Contender
from bench.workloads import Race

_TRAINING_ROWS = 50_000


def _predict(library: str, rows: int | None, problem: FrameProblem, tolerance: None) -> Call:
    """Both libraries fit the same first rows to convergence, untimed, and then predict the first `rows`."""
    training, new = (replace(problem, frame=problem.frame.iloc[:n].copy()) for n in (_TRAINING_ROWS, rows))
    X = training.table(problem.terms)
    if library == "glum":
        model = models.glum_model(problem.family, "irls-ls", 1e-9).fit(X, training.y)
    else:
        model = glmcore.fit(X, training.y, problem.family)
    table = new.table(problem.terms)
    return Call(lambda: model.predict(table), new.deviance)


def _prediction(name: str, n: int, rows: int | None) -> Race:
    mine, glum = (Contender(library, library, partial(_predict, library, rows)) for library in ("glmcore", "glum"))
    return Race(name, partial(datasets.poisson_frame, n, (50, 20, 10, 5), 5), mine, [glum], 3, has_limit=False)


_many_levels = partial(datasets.poisson_frame, 1_000_000, (5000, 50, 10), 5)
_small = partial(datasets.poisson_frame, 200, (4,), 2)
_sparse = partial(datasets.sparse_logistic, 1_000_000, 500, 0.02)

WORKLOADS = [
    Race("freMTPL2, Poisson with exposure", datasets.motor_claims, ours.FRAME, [*frames.FRAME_PEERS, frames.FEREG], 6),
    Race("flights formula, pandas text", datasets.flights, ours.FORMULA, frames.FORMULA_PEERS, 6),
    Race("flights formula, Polars", partial(datasets.flights, polars=True), ours.FORMULA, frames.FORMULA_PEERS, 6),
    Race(
        "Poisson, factors of 5,000, 50 and 10 levels",
        _many_levels,
        ours.FRAME,
        [frames.FEREG, *frames.FRAME_PEERS],
        6,
    ),
    Race("logistic, sparse at 2%", _sparse, ours.MATRIX, matrices.PEERS, 6),
    Race("small formula, against statsmodels", _small, ours.FORMULA, [frames.STATSMODELS], 2),
    Race("small formula, against any peer", _small, ours.FORMULA, frames.FORMULA_PEERS, 1),
    _prediction("predict a million rows", 1_000_000, None),
    _prediction("predict one row", _TRAINING_ROWS, 1),
]
