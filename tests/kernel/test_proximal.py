"""The proximal step, against its optimality conditions."""

import numpy as np
import pytest

from glmcore._kernel import kernel


def stored(matrix, head):
    return np.r_[np.tril(matrix)[:, :head].ravel(), matrix.diagonal()[head:]]


@pytest.mark.parametrize(("rows", "size", "head"), [(200, 60, 60), (25, 80, 80), (300, 50, 20), (120, 200, 200)])
@pytest.mark.parametrize("ridge", [0.0, 0.3])
def test_steps_down_a_path_are_optimal(rows, size, head, ridge):
    rng = np.random.default_rng(rows)
    levels = rng.integers(size - head + 1, size=(rows, 1)) == np.arange(size - head)
    X = np.c_[rng.normal(size=(rows, head)) + rng.normal(size=(rows, 1)), levels]
    X[:, 3] = X[:, 2]
    matrix, coef = X.T @ X, 0.1 * rng.normal(size=size)
    score = X.T @ (X[:, :9] @ rng.normal(size=9) + rng.normal(size=rows) - X @ coef)
    lower, upper = np.full(size, -0.4), np.full(size, np.inf)
    lower[5] = upper[5] = 0
    proximal, target = kernel.Proximal(size, head, stored(matrix, head)), coef
    for strength in np.abs(score).max() * np.geomspace(1, 1e-4, 40):
        l1, l2 = strength * (np.arange(size) > 0), np.full(size, ridge * strength)
        target, left = proximal.step(coef, score, target, l1, l2, lower, upper, 0.0, 0.0)
        np.testing.assert_allclose(left, score - matrix @ (target - coef), atol=1e-8)
        pull = target + left - l2 * target
        fixed_point = np.clip(np.sign(pull) * np.maximum(np.abs(pull) - l1, 0), lower, upper)
        np.testing.assert_allclose(target, fixed_point, atol=1e-4 * strength)
