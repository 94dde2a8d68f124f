"""Passes over many rows join small factors into one. They must give what the factors' dummies give."""

import numpy as np
import pandas as pd
import pytest

import glmcore


@pytest.mark.parametrize("levels", [(2, 3), (2, 2, 2, 2, 2, 2, 2, 3), (3, 16, 12, 45, 7)])
@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("formula_end", ["", " - 1"])
def test_codes_equal_dummies(levels, family, formula_end):
    rng, n = np.random.default_rng(len(levels)), 60_000
    codes = {f"f{j}": rng.integers(count, size=n) for j, count in enumerate(levels)}
    data = pd.DataFrame(codes).astype("category").assign(x=rng.normal(size=n))
    y = rng.negative_binomial(4, 4 / (4 + np.exp(0.3 * data["x"] + 0.1 * codes["f1"] / levels[1] + 0.2 * codes["f0"])))
    fit = glmcore.glm("y ~ " + " + ".join(data) + formula_end, data.assign(y=y), family)
    dummies = [values[:, None] == np.arange(0 if formula_end and name == "f0" else 1, values.max() + 1)
               for name, values in codes.items()]  # fmt: skip
    plain = glmcore.fit(np.column_stack([*dummies, data["x"]]), y, family, intercept=not formula_end)
    np.testing.assert_allclose(fit.coef, plain.coef, atol=1e-6 * plain.se.min())
    np.testing.assert_allclose(fit.cov, plain.cov, atol=2e-6 * plain.cov.max())
    np.testing.assert_allclose(fit.fitted, plain.fitted, rtol=1e-6)


def test_a_separated_level_is_left_out():
    rng, n = np.random.default_rng(1), 60_000
    data = pd.DataFrame({"a": rng.integers(5, size=n), "b": rng.integers(4, size=n), "y": rng.poisson(1.0, n)})
    data.loc[data["a"] == 3, "y"] = 0
    with pytest.warns(glmcore.SeparationWarning):
        fit = glmcore.glm("y ~ C(a) + C(b)", data, "poisson")
    rest = glmcore.glm("y ~ C(a) + C(b)", data[data["a"] != 3], "poisson")
    np.testing.assert_allclose(fit.coef[~fit.separated], rest.coef, atol=1e-7)
    np.testing.assert_allclose(fit.se[~fit.separated], rest.se, rtol=2e-6)
