"""The decisions of the kernel's loop, seen in the passes that it asks for and the reason that it stops."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import expit

import glmcore
from glmcore._data.basis import Basis
from glmcore._data.piece import Piece
from glmcore._design.blocks import Design, Numeric, Rows
from glmcore._kernel import kernel
from glmcore._optimise.run import Shrinkage, Step


class Pass(NamedTuple):
    request: int
    stride: int
    coef: np.ndarray
    sums: np.ndarray

    @property
    def has_matrix(self):
        return bool(self.request & kernel.WITH_MATRIX)


def run(X, y, family, start=None, tamper=lambda each: None, max_iter=200, **options):
    """The outcome, and the passes over all rows. The columns are not centred, and the first is the intercept."""
    piece = Piece(Rows(Design(len(y), True, (Numeric(X),)), 1.0 * y), Basis(np.zeros(X.shape[1] + 1)), 1)
    passes = []

    def evaluate(coef, request, stride):
        passes.append(Pass(request, stride, coef, piece.sums(family._model, coef, request, stride)))
        tamper(passes[-1])
        return passes[-1].sums

    start = np.zeros(X.shape[1] + 1) if start is None else np.array(start, float)
    options |= {"rows": len(y), "tol": 1e-6, "max_iter": max_iter, "evaluate": evaluate}
    outcome = kernel.maximise(piece.data, family._model, start, piece.survey(), **options)
    return outcome, [each for each in passes if each.stride == 1]


def logistic(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, rng.random(n) < expit(X @ rng.normal(size=p) / p**0.5)


def errors_from_maximum(X, y, outcome):
    """The length of the Newton step that is left, in standard errors."""
    design = np.c_[np.ones(len(y)), X]
    mu = expit(design @ outcome["working"])
    score = design.T @ (y - mu)
    return np.sqrt(score @ np.linalg.solve((design.T * mu * (1 - mu)) @ design, score))


def test_a_large_fit_steps_with_a_subsamples_matrix_and_sums_the_information_once_at_the_end():
    X, y = logistic(100_000, 20)
    outcome, passes = run(X, y, glmcore.Binomial(), subsample=True)
    assert [each.request for each in passes[:-1]] == [kernel.SCORE] * (len(passes) - 1)
    assert passes[-1].request == kernel.WITH_DEVIANCE | kernel.WITH_EXPECTED | kernel.WITH_AUDIT
    assert errors_from_maximum(X, y, outcome) < 1e-6


@pytest.mark.parametrize("factor", [0.02, 50])
def test_a_subsample_whose_matrix_is_wrong_does_not_change_the_answer(factor):
    def spoil(each):
        if each.stride > 1:
            each.sums[len(each.sums) - len(each.coef) ** 2 :] *= factor

    X, y = logistic(100_000, 7)
    outcome, _ = run(X, y, glmcore.Binomial(), tamper=spoil, subsample=True)
    assert outcome["status"] == kernel.CONVERGED and errors_from_maximum(X, y, outcome) < 1e-6


def test_a_start_at_the_maximum_takes_one_pass():
    X, y = logistic(500, 3)
    found = run(X, y, glmcore.Binomial("probit"))[0]["working"]
    outcome, passes = run(X, y, glmcore.Binomial("probit"), found, start_is_close=True)
    assert outcome["status"] == kernel.CONVERGED and len(passes) == 1


def test_a_step_that_raises_the_loss_is_shortened():
    X, y = logistic(500, 1)
    outcome, passes = run(X, y, glmcore.Poisson(), [-6, 0])
    first, overshot, shorter = passes[:3]
    assert overshot.sums[kernel.DEVIANCE] > first.sums[kernel.DEVIANCE]
    shares = (shorter.coef - first.coef)[:2] / (overshot.coef - first.coef)[:2]
    assert shares[0] == pytest.approx(shares[1]) and 0 < shares[0] <= 0.5
    assert outcome["status"] == kernel.CONVERGED


def test_an_observed_information_that_is_not_positive_is_floored():
    X, y = logistic(500, 1)
    outcome, passes = run(X, y, glmcore.Binomial("cauchit"), [40, 0], patience=50)
    assert passes[0].request & kernel.WITH_OBSERVED and passes[1].request & kernel.FLOORED
    assert np.array_equal(passes[0].coef, passes[1].coef) and outcome["status"] == kernel.CONVERGED


def test_a_perfect_fit_ends_at_the_rounding_of_eta():
    X = logistic(200, 2)[0]
    outcome, _ = run(X, np.exp(1 + X @ [0.5, -0.3]), glmcore.Gamma("log"))
    assert outcome["status"] == kernel.CONVERGED
    assert outcome["working"] == pytest.approx([1, 0.5, -0.3], abs=1e-14)


def test_separation_is_handed_over_early_unless_the_loop_is_told_to_be_patient():
    X, y = logistic(2000, 2)
    X[:, 1] = np.arange(2000) < 5
    y[:5] = True
    hasty, patient = (run(X, y, glmcore.Binomial(), patience=each)[0] for each in (0, 12))
    assert hasty["status"] == patient["status"] == kernel.DIVERGING
    assert hasty["iterations"] < patient["iterations"] == 12
    assert hasty["step"][2] == pytest.approx(1, abs=0.3)


def test_a_boundary_stops_the_loop_at_valid_coefficients_if_that_is_asked():
    X = np.arange(6.0)[:, None]
    family = glmcore.Poisson("identity")
    outcome, _ = run(X, np.array([0, 0, 1, 2, 7, 9]), family, [3, 0], stop_at_boundary=True)
    assert outcome["status"] == kernel.AT_BOUNDARY and (outcome["working"][0] + outcome["working"][1] * X > 0).all()


def test_a_loss_that_no_step_lowers_blocks_the_loop_where_it_stood():
    def rise(each):
        each.sums[kernel.DEVIANCE] += 1e6 * each.coef.any()

    outcome, _ = run(*logistic(200, 1), glmcore.Binomial(), tamper=rise)
    assert outcome["status"] == kernel.BLOCKED and not outcome["working"].any()


def test_each_other_fault_has_its_reason():
    X, y = logistic(200, 2)
    assert run(X[:, [0, 0]], y, glmcore.Binomial())[0]["status"] == kernel.SINGULAR
    assert run(X * [1, 1e100], y, glmcore.Binomial())[0]["status"] == kernel.NOT_FINITE
    assert run(X, y, glmcore.Binomial("log"), [1, 0, 0])[0]["status"] == kernel.INVALID_START
    assert run(X, y, glmcore.Binomial(), max_iter=1)[0]["status"] == kernel.EXHAUSTED


def lasso(strength, size):
    return Shrinkage(l1=strength * (np.arange(size) > 0), l2=np.zeros(size))


def test_a_resumed_run_reaches_the_new_minimum_from_the_old_matrix_and_a_short_one_takes_no_pass():
    X, y = logistic(100_000, 20)
    piece = Piece(Rows(Design(len(y), True, (Numeric(X),)), 1.0 * y), Basis(np.zeros(21)), 1)
    model = glmcore.Binomial()._model
    requests = []

    def evaluate(coef, request, stride):
        requests.append(request)
        return piece.sums(model, coef, request, stride)

    options = {"rows": len(y), "tol": 0.05, "max_iter": 50, "evaluate": evaluate, "subsample": True}
    options["path"] = kernel.LoopState()
    working = np.zeros(21)
    asked = []
    for strength in (400.0, 300.0, 299.9):
        requests.clear()
        working = kernel.maximise(piece.data, model, working, piece.survey(), penalty=lasso(strength, 21), **options)
        working = working["working"]
        asked.append(list(requests))
        exact = run(X, y, glmcore.Binomial(), penalty=lasso(strength, 21))[0]["working"]
        assert np.abs(working - exact).max() < 0.05 * 2 / len(y) ** 0.5  # No standard error is less than 2 / sqrt(n).
    assert not any(request & kernel.WITH_MATRIX for request in asked[1])
    assert asked[2] == []


def test_the_callers_linear_system_gives_the_steps_and_the_loop_shortens_them():
    X, y = logistic(500, 3)
    design = np.c_[np.ones(len(y)), X]
    lengths = iter([30.0])

    def solve(coef, score):
        mu = expit(design @ coef)
        step = np.linalg.solve((design.T * mu * (1 - mu)) @ design, score) * next(lengths, 1.0)
        return Step(step, score @ step, np.abs(design @ step).max(), 0.0)

    outcome, passes = run(X, y, glmcore.Binomial(), solve=solve)
    assert outcome["status"] == kernel.CONVERGED
    assert passes[1].sums[kernel.DEVIANCE] > passes[0].sums[kernel.DEVIANCE]
    assert errors_from_maximum(X, y, outcome) < 1e-6


def test_a_step_that_its_linear_system_cut_short_is_not_the_last():
    X, y = logistic(500, 3)
    design = np.c_[np.ones(len(y)), X]
    lengths = iter([1e-12])

    def solve(coef, score):
        mu = expit(design @ coef)
        whole = np.linalg.solve((design.T * mu * (1 - mu)) @ design, score)
        step = whole * next(lengths, 1.0)
        return Step(step, score @ step, 0.0, 1.0, uncut_decrement=score @ whole)

    assert errors_from_maximum(X, y, run(X, y, glmcore.Binomial(), solve=solve)[0]) < 1e-6
