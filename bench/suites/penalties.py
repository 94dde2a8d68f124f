"""Ridge and lasso fits, paths and Firth's penalty.

All are judged on the penalised deviance, which a path averages over its strengths. Every path has the same grid.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import signal, sparse, special

import glmcore
from bench import datasets, ours
from bench.options import Options
from bench.peers.r import require_r, run_r
from bench.problems import Array, FrameProblem, MatrixProblem, deviance
from bench.timing import Call, Contender, decades
from bench.workloads import Race

ALPHA, STAGES, FOLDS, MAX_ITER = 1e-3, 100, 5, 100_000
RELEVANT = 30  # columns of the wide design


@dataclass(frozen=True)
class Net:
    """A penalised problem, with its factors as treatment dummies in X."""

    X: Any
    y: Array
    family: str
    l1_ratio: float
    alphas: Array
    offset: Array | None = None
    frame: FrameProblem | None = None
    folds: Array | None = None

    @property
    def shape(self) -> str:
        return "{:,} × {:,}".format(*self.X.shape)

    def loss(self, coef: Any) -> float:
        """From a row of coefficients for each strength, with the intercept first."""
        total, mean = 0.0, special.expit if self.family == "binomial" else np.exp
        for alpha, row in zip(self.alphas, np.reshape(coef, (len(self.alphas), -1)), strict=True):
            mu = mean(row[0] + self.X @ row[1:] + (0 if self.offset is None else self.offset))
            size = 2 * self.l1_ratio * np.abs(row[1:]).sum() + (1 - self.l1_ratio) * row[1:] @ row[1:]
            total += deviance(self.family, self.y, mu) + len(self.y) * alpha * size
        return total / len(self.alphas)

    def training_sets(self) -> list[Any]:
        return [] if self.folds is None else [self.folds != k for k in range(FOLDS)]


def _claims(l1_ratio: float, options: Options) -> Net:
    claims = datasets.motor_claims(options)
    codes = [claims.frame[name].cat.codes.to_numpy() for name in claims.factors]
    dummies = [sparse.eye_array(int(each.max()) + 1, format="csr")[each][:, 1:] for each in codes]
    X = sparse.csc_matrix(sparse.hstack([*dummies, sparse.csr_array(claims.frame[claims.numbers].to_numpy())]))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return Net(X, claims.y, "poisson", l1_ratio, np.array([ALPHA]), claims.offset_values, claims)


def _lasso_path(X: Array, y: Array, min_ratio: float, folds: Array | None = None) -> Net:
    highest = np.abs((y - y.mean()) @ X).max() / len(y)
    return Net(X, y, "binomial", 1.0, highest * np.geomspace(1, min_ratio, STAGES), folds=folds)


def _tall(validated: bool, options: Options) -> Net:
    data = datasets.dense("binomial", "logit", 200_000, 100, options)
    return _lasso_path(data.X, data.y, 1e-4, options.rng().permutation(len(data.y)) % FOLDS if validated else None)


def _wide(options: Options) -> Net:
    rng, n, p, rho = options.rng(), max(options.rows(1000), 100), options.columns(20_000), datasets.CORRELATION
    X = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.standard_normal((n, p)))
    eta = X[:, rng.choice(p, RELEVANT, replace=False)] @ rng.standard_normal(RELEVANT)
    return _lasso_path(X, datasets.sample_response(rng, "binomial", special.expit(2 * eta / eta.std() - 0.3)), 1e-2)


def _ours(net: Net) -> Call:
    if net.frame is None:
        run = partial(glmcore.fit_path, net.X, net.y, net.family, alphas=net.alphas, cv=net.folds)
    else:
        table, penalty = net.frame.table(net.frame.terms), glmcore.ElasticNet(ALPHA, net.l1_ratio)
        run = partial(glmcore.fit, table, net.y, net.family, offset=net.offset, penalty=penalty)  # type: ignore[arg-type]
    return Call(lambda: run().coef, net.loss)


def _with_folds(net: Net, path: Callable[[Any, Array], Array], order: Any = "F") -> Call:
    """The path on all rows and then on each fold's. The held-out deviances are left out, in the peer's favour."""
    X = net.X if sparse.issparse(net.X) else np.asarray(net.X, order=order)
    sets = [(np.asarray(X[rows], order=order), net.y[rows]) for rows in net.training_sets()]
    return Call(lambda: [path(*each) for each in [(X, net.y), *sets]], lambda paths: net.loss(paths[0]))


def _glum(solver: str, net: Net, tol: float) -> Call:
    from glum import GeneralizedLinearRegressor

    is_path = len(net.alphas) > 1
    model = GeneralizedLinearRegressor(
        family=net.family,
        alpha=net.alphas if is_path else ALPHA,
        alpha_search=is_path,
        l1_ratio=net.l1_ratio,
        solver=solver,
        gradient_tol=tol,
        drop_first=True,
        max_iter=1000,
    )

    def path(X: Any, y: Array) -> Array:
        model.fit(X if net.frame is None else table, y, offset=net.offset)
        return np.c_[model.intercept_path_, model.coef_path_] if is_path else np.r_[model.intercept_, model.coef_]

    table = None if net.frame is None else net.frame.frame[net.frame.terms]
    return _with_folds(net, path)


def _sklearn_ridge(solver: str, net: Net, tol: float) -> Call:
    from sklearn.linear_model import PoissonRegressor

    # It has no offsets, but a rate weighted by its exposure has the same likelihood.
    exposure, X = np.exp(net.offset if net.offset is not None else 0), net.X.tocsr()
    model = PoissonRegressor(alpha=ALPHA / exposure.mean(), solver=solver, tol=tol, max_iter=MAX_ITER)
    return Call(lambda: model.fit(X, net.y / exposure, exposure), lambda m: net.loss(np.r_[m.intercept_, m.coef_]))


def _sklearn_path(net: Net, tol: float) -> Call:
    from sklearn.linear_model import LogisticRegression

    def path(X: Array, y: Array) -> Array:
        """SAGA is its one lasso solver that leaves the intercept free."""
        model, found = LogisticRegression(l1_ratio=1, solver="saga", tol=tol, warm_start=True, max_iter=MAX_ITER), []
        for alpha in net.alphas:
            model.set_params(C=1 / (alpha * len(y))).fit(X, y)
            found.append(np.r_[model.intercept_, model.coef_[0]])
        return np.array(found)

    return _with_folds(net, path, "C")


def _skglm(net: Net, tol: float) -> Call:
    from skglm import SparseLogisticRegression

    def path(X: Array, y: Array) -> Array:
        model, found = SparseLogisticRegression(tol=tol, warm_start=True, max_iter=1000), []
        for alpha in net.alphas:
            model.set_params(alpha=alpha).fit(X, y)
            found.append(np.r_[model.intercept_, model.coef_[0]])
        return np.array(found)

    SparseLogisticRegression(0.01).fit(np.asfortranarray(net.X[:100, :20]), net.y[:100])  # compiles it, untimed
    return _with_folds(net, path)


def _adelie(threads: int, net: Net, tol: float) -> Call:
    import adelie

    def path(X: Any, y: Array) -> Array:
        state = adelie.grpnet(
            (adelie.matrix.sparse if sparse.issparse(X) else adelie.matrix.dense)(X, n_threads=threads),
            getattr(adelie.glm, net.family)(y),
            alpha=net.l1_ratio,
            offsets=None if net.offset is None else net.offset.copy(),
            lmda_path=net.alphas,
            tol=tol,
            irls_tol=tol,
            early_exit=False,
            progress_bar=False,
            n_threads=threads,
        )
        return np.c_[state.intercepts, state.betas.toarray()]

    return _with_folds(net, path)


def _glmnet(net: Net, tol: float) -> Call:
    """R gets the offset or the folds as the first column."""
    extra = next((each for each in (net.offset, net.folds) if each is not None), np.zeros(len(net.y)))
    table = np.column_stack([extra, net.X.toarray() if sparse.issparse(net.X) else net.X])
    setup = "suppressMessages(library(glmnet)); y <- data$y; extra <- data[[2]]; X <- as.matrix(data[-(1:2)])\n"
    setup += "X <- Matrix::Matrix(X, sparse = TRUE)\n" * sparse.issparse(net.X)
    setup += "alphas <- c({})".format(",\n".join(map(repr, net.alphas.tolist())))
    given = f'X, y, family = "{net.family}", alpha = {net.l1_ratio}, lambda = alphas, thresh = {tol}'
    given += ", standardize = FALSE" + ", offset = extra" * (net.offset is not None)
    fit = f"glmnet({given})" if net.folds is None else f"cv.glmnet({given}, foldid = extra + 1)$glmnet.fit"
    problem = MatrixProblem(table, net.y, net.family, "")
    return Call(partial(run_r, problem, setup, f"as.vector(as.matrix(coef({fit})))"), net.loss)


def _firth_problem(options: Options) -> MatrixProblem:
    if not options.only_glmcore:
        require_r()
    return datasets.dense("binomial", "logit", 100_000, 20, options)


def _firth_loss(problem: MatrixProblem, coef: Array) -> float:
    mu, design = problem.means(coef), problem.with_intercept()
    return problem.deviance(coef) - float(np.linalg.slogdet(design.T * (mu * (1 - mu)) @ design)[1])


def _firth(problem: MatrixProblem) -> Call:
    return Call(lambda: ours.fit_matrix(problem, penalty=glmcore.Firth()).coef, partial(_firth_loss, problem))


def _brglm2(problem: MatrixProblem, tol: float) -> Call:
    setup = "library(brglm2); y <- data$y; X <- cbind(one = 1, as.matrix(data[-1]))"
    control = f'list(type = "AS_mean", epsilon = {tol}, check_aliasing = FALSE)'
    run = partial(run_r, problem, setup, f"brglmFit(X, y, family = binomial(), control = {control})$coefficients")
    return Call(run, partial(_firth_loss, problem))


def _is_ridge(net: Net) -> bool:
    return net.l1_ratio == 0


def _is_logistic(net: Net) -> bool:
    return net.family == "binomial"


def _is_tall(net: Net) -> bool:
    return bool(net.X.shape[0] > net.X.shape[1])


_LINEAR, _LOOSE = "sklearn.linear_model", decades(-2, -8)
_GLUM = [
    Contender("glum irls-cd", "glum", partial(_glum, "irls-cd"), _LOOSE, _is_tall),
    Contender("glum irls-ls", "glum", partial(_glum, "irls-ls"), _LOOSE, _is_ridge),
]
_OTHERS = [
    Contender("adelie", "adelie", partial(_adelie, 1), decades(-4, -11), threaded=False),
    Contender("R glmnet", "subprocess", _glmnet, decades(-5, -11), threaded=False),
    Contender("adelie, two threads", "adelie", partial(_adelie, 2), decades(-4, -11), threaded=False),
    Contender("scikit-learn newton-cholesky", _LINEAR, partial(_sklearn_ridge, "newton-cholesky"), _LOOSE, _is_ridge),
    Contender("scikit-learn L-BFGS", _LINEAR, partial(_sklearn_ridge, "lbfgs"), decades(-4, -10), _is_ridge),
    Contender("scikit-learn SAGA", _LINEAR, _sklearn_path, _LOOSE, _is_logistic, threaded=False),
    Contender("skglm", "skglm", _skglm, _LOOSE, _is_logistic),  # its Poisson loss has no offsets or weights
]
_OURS, _BRGLM2 = ours.contender(_ours), Contender("R brglm2", "subprocess", _brglm2, decades(0, -6), threaded=False)

WORKLOADS = [
    Race(name, problem, _OURS, peers, target, has_limit=False)
    for name, problem, peers, target in [
        ("freMTPL2, Poisson ridge", partial(_claims, 0.0), _GLUM + _OTHERS, 6),
        ("freMTPL2, Poisson lasso", partial(_claims, 1.0), _GLUM + _OTHERS, 6),
        ("logistic lasso path", partial(_tall, False), _OTHERS + _GLUM, 4),
        (f"logistic lasso path, {FOLDS} folds", partial(_tall, True), _OTHERS + _GLUM, 4),
        ("wide logistic lasso path", _wide, _OTHERS + _GLUM, 1),
    ]
] + [Race("Firth logistic", _firth_problem, ours.contender(_firth), [_BRGLM2], 30, has_limit=False)]
