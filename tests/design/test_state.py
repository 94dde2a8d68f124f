"""Schemas pickle and become JSON, hold no rows, and run no code when restored."""

import json
import pickle

import numpy as np
import pytest
from design_tools import GAUSSIAN, dense, design, sample_columns
from numpy.testing import assert_array_equal

from glmcore._design.prepare import prepare
from glmcore._design.state import schema_from_state, schema_state
from glmcore.errors import InputError

DATA = sample_columns()
FORMULA = """y ~ a * bs(x, 5) + ns(z, 3) + poly(k, 2) + C(g, contr.sum):scale(z) + C(k, base=2) + C(b, {'u': [1, -1]})
    + cc(x, df=3) + np.minimum(z - np.mean(z), np.inf) + I(g in ['p']) + flag.astype(float) + offset(log(x / unit))"""


def saved(schema):
    return json.loads(json.dumps(schema_state(schema), allow_nan=False))


def halve(values):
    return values / 2


@pytest.mark.parametrize("copy", [lambda s: pickle.loads(pickle.dumps(s)), lambda s: schema_from_state(saved(s))])
def test_a_copy_encodes_the_same_bits(copy):
    matrix = np.column_stack([DATA["x"], DATA["z"]])
    for prepared, data in [
        (design(FORMULA, DATA, context={"unit": 365.25}), DATA),
        (prepare(DATA, DATA["y"], GAUSSIAN, intercept=False), DATA),
        (prepare(matrix, DATA["y"], GAUSSIAN), matrix),
    ]:
        schema, again = prepared.schema, copy(prepared.schema)
        assert (again.names, again.terms, again.variables) == (schema.names, schema.terms, schema.variables)
        assert_array_equal(dense(again.encode(data)), dense(prepared.rows))
        assert_array_equal(again.encode(data).offset, prepared.rows.offset)


def test_a_schema_holds_no_rows():
    def size(n):
        context = {"unit": 1, "extra": np.arange(n), "halve": halve}
        return len(pickle.dumps(design(FORMULA + " + halve(extra)", sample_columns(n), context=context).schema))

    assert size(5000) < size(100) + 200


def test_the_callers_functions_must_be_passed_again():
    prepared = design("y ~ halve(x)", DATA, context={"halve": halve})
    with pytest.raises(InputError, match=r"functions=\{'halve'"):
        schema_from_state(saved(prepared.schema))
    schema = schema_from_state(saved(prepared.schema), {"halve": halve})
    assert_array_equal(dense(schema.encode(DATA)), dense(prepared.rows))


@pytest.mark.parametrize("key", ["call", "function"])
@pytest.mark.parametrize("name", ["print", "np.load", "halve.__call__"])
def test_a_state_reaches_only_the_listed_functions(key, name):
    state = saved(design("y ~ log(x)", DATA).schema)
    state["parts"][0]["expression"] = {key: name, "args": [], "keywords": {}}
    with pytest.raises(InputError, match="not one of glmcore's functions"):
        schema_from_state(state, {"halve": halve})


@pytest.mark.parametrize("damage", [{"kind": "new"}, {"parts": None}, {"products": [[7]]}, {"parts": [{"name": "x"}]}])
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(InputError, match="damaged"):
        schema_from_state(saved(design("y ~ x", DATA).schema) | damage)
