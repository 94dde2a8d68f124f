"""The proximal step, against its optimality conditions."""

import numpy as np
import pytest

import glmcore
from glmcore._data.basis import Basis
from glmcore._data.piece import Piece
from glmcore._design.blocks import Design, Indicators, Numeric, Rows, dense_matrix
from glmcore._kernel import kernel
from glmcore._optimise.run import Shrinkage


@pytest.mark.parametrize(("rows", "size", "head"), [(200, 60, 60), (25, 80, 80), (300, 100, 20), (120, 200, 200)])
@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_steps_down_a_path_are_optimal(rows, size, head, ridge):
    rng = np.random.default_rng(rows)
    dense = rng.normal(size=(rows, head)) + rng.normal(size=(rows, 1))
    dense[:, 3] = dense[:, 2]
    levels = Indicators(rng.integers(size - head + 1, size=rows), size - head + 1, np.arange(size - head))
    design = Design(rows, False, (Numeric(dense), levels)[: 1 + (size > head)])
    X = dense_matrix(design)
    y = X[:, :9] @ rng.normal(size=9) + rng.normal(size=rows)
    piece = Piece(Rows(design, y), Basis(np.zeros(size)), 1)
    assert piece.data.shape[1] == head
    model = glmcore.Gaussian()._model
    lower, upper = np.full(size, -0.4), np.full(size, np.inf)
    lower[5] = upper[5] = 0
    target = np.zeros(size)
    options = {"rows": rows, "tol": 1e-6, "max_iter": 100, "path": kernel.LoopState()}
    for strength in np.abs(X.T @ y).max() * np.geomspace(1, 1e-4, 40):
        l1, l2 = strength * (np.arange(size) > 0), np.full(size, ridge * strength)
        penalty = Shrinkage(l1, l2, lower, upper)
        outcome = kernel.maximise(piece.data, model, target, piece.survey(), penalty=penalty, **options)
        assert outcome["status"] == kernel.CONVERGED
        target, left = outcome["working"], piece.score_of(outcome["sums"])
        np.testing.assert_allclose(left, X.T @ (y - X @ target), atol=1e-8)
        pull = target + left - l2 * target
        fixed_point = np.clip(np.sign(pull) * np.maximum(np.abs(pull) - l1, 0), lower, upper)
        np.testing.assert_allclose(target, fixed_point, atol=1e-4 * strength)
