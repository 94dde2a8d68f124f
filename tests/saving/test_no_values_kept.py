"""The centres that a model keeps are not the training rows' own values."""

import pickle

import numpy as np
import pytest

import glmcore


@pytest.mark.parametrize("live", [12, 60])
def test_no_training_value_is_in_a_pickle(live):
    rng = np.random.default_rng(0)
    X, y = rng.normal(50, 10, size=(60, 4)), rng.normal(size=60)
    stored = pickle.dumps(glmcore.fit(X, y, weights=np.arange(60) < live))
    assert [value for value in X.ravel() if value.tobytes() in stored] == []
