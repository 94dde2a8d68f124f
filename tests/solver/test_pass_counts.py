"""What typical fits cost, in passes over all rows. A shortcut that stops working still gives the right answer."""

from collections import Counter

import numpy as np
import pytest

import glmcore
from glmcore._data.piece import Piece
from glmcore._kernel import kernel

ROWS, COLUMNS = 200_000, 30


@pytest.fixture(scope="module")
def design():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, COLUMNS))
    return X, X @ rng.normal(size=COLUMNS) * 0.5 / COLUMNS**0.5


@pytest.fixture
def passes(monkeypatch):
    """How many passes over all rows summed a matrix, and how many did not."""
    counts, sums = Counter(), Piece.sums

    def counted(piece, model, coef, request, stride=1, barrier=(0, 0)):
        if stride == 1 and piece.data.n == ROWS and piece.data.width > COLUMNS:
            counts["dear" if request & kernel.WITH_MATRIX else "cheap"] += 1
        return sums(piece, model, coef, request, stride, barrier)

    monkeypatch.setattr(Piece, "sums", counted)
    monkeypatch.setattr(Piece, "suits_spin_pool", False)
    return counts


@pytest.mark.parametrize(
    ("family", "options", "dear", "cheap"),
    [
        (glmcore.Gaussian(), {}, 1, 0),
        (glmcore.Binomial(), {}, 1, 4),
        (glmcore.Binomial("probit"), {}, 1, 4),
        (glmcore.Poisson(), {}, 1, 4),
        (glmcore.Poisson(), {"subsample": False}, 5, 0),
        (glmcore.Gamma("log"), {}, 1, 5),
        (glmcore.Tweedie(1.5), {}, 1, 5),
        (glmcore.NegativeBinomial(2.0), {}, 1, 5),
        (glmcore.NegativeBinomial(), {}, 2, 9),
        (glmcore.Binomial(), {"penalty": glmcore.ElasticNet(1e-3)}, 1, 4),
        (glmcore.Poisson(), {"penalty": glmcore.ElasticNet(1e-3, 0)}, 1, 4),
        (glmcore.Binomial(), {"penalty": glmcore.Firth()}, 4, 5),
    ],
)
def test_a_typical_fit_keeps_to_its_budget(design, passes, family, options, dear, cheap):
    X, eta = design
    drawn = glmcore.NegativeBinomial(2.0) if family.name == "negative_binomial" else family
    glmcore.fit(X, drawn.sample(family.link.inverse(eta), rng=1), family, **options)
    assert 0 < passes["dear"] <= dear and passes["cheap"] <= cheap, passes
