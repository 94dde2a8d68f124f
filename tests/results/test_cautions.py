"""A result has a caution in small samples where the null simulation finds its test liberal, and not in large ones."""

import numpy as np
import pytest

import glmcore

CASES = {
    "events": ("binomial", None, glmcore.drop1),
    "few events": ("multinomial", None, glmcore.marginal_effects),
    "Theta": ("negative_binomial", None, glmcore.Fit.summary),
    "Wald tests": ("exponential", "log", lambda fit: glmcore.contrast(fit, "x0")),
    "few rows": ("poisson", None, lambda fit: fit.robust().predict_interval()),
    "dispersion": ("gaussian", None, lambda fit: fit.summary(method="profile")),
    "clusters": ("gaussian", None, lambda fit: glmcore.anova(fit.robust(cluster=np.arange(fit.nobs) // 4))),
}


@pytest.mark.parametrize("words", CASES)
@pytest.mark.parametrize("n", [20, 400])
def test_only_small_samples_have_a_caution(words, n):
    family, link, ask = CASES[words]
    X = np.random.default_rng(0).normal(size=(n, 2))
    y = np.arange(n) % 2 if family == "binomial" else np.array([1, 3, 9])[np.arange(n) % 3]
    table = ask(glmcore.fit(X, y, family, link=link))
    assert any(words in note and "too often" in note for note in table.notes) == (n == 20)
    assert ("too often" in table._repr_html_()) == (n == 20)
