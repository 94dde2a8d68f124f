"""An argument that pandas labels in another order than the rows or the coefficients is refused."""

import numpy as np
import pandas as pd
import pytest

import glmcore
from glmcore import InputError, capi

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(60, 2)), columns=["a", "b"])
Y = pd.Series(RNG.poisson(2, 60))
IDS = pd.Series(np.arange(60) % 6)
COEF = pd.Series({"Intercept": 0.5, "a": 0.1, "b": 0.2})

CALLS = {
    "cluster": (IDS, lambda ids: glmcore.fit(X.to_numpy(), Y).robust(cluster=ids)),
    "cv": (IDS, lambda ids: glmcore.fit_path(X, Y.to_numpy(), cv=ids, alphas=2)),
    "groups": (IDS, lambda ids: glmcore.fit_path(X.to_numpy(), Y, groups=ids, alphas=2)),
    "exposure": (IDS + 1, lambda years: glmcore.fit_many(X, Y, "poisson", exposure=years)),
    "offset": (X["a"][::6], lambda offset: glmcore.fit_groups(X, Y, IDS)[0].predict(offset=offset)),
    "eta": (X["a"], lambda eta: capi.rows(eta, Y, "poisson")),
    "coef": (COEF, lambda coef: capi.one_pass(X, Y, coef, "poisson")),
    "start": (COEF, lambda start: glmcore.fit(X, Y, start=start)),
    "theta": (COEF[1:], lambda theta: glmcore.fit_many(IDS, (X > 0) * 1, glmcore.NegativeBinomial(theta))),
    "value": (
        COEF[1:],
        lambda value: glmcore.contrast(glmcore.fit(X, Y), pd.DataFrame(np.eye(3)[1:], ["a", "b"]), value),
    ),
    "P": (COEF[1:], lambda P: glmcore.fit(X, Y, penalty=glmcore.Quadratic(P))),
}


@pytest.mark.parametrize("argument", CALLS)
def test_another_order_is_refused(argument):
    values, call = CALLS[argument]
    call(values)
    with pytest.raises(InputError, match=f"{argument} (disagree|is labelled in another order)"):
        call(values[::-1])
