"""Data frames: pandas, Polars and Arrow give the same columns, and doubtful text is refused."""

import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from design_tools import GAUSSIAN, LIBRARIES, dense, design, sample_columns
from numpy.testing import assert_allclose, assert_array_equal

from glmcore._design.blocks import Indicators, Numeric
from glmcore._design.prepare import prepare
from glmcore.errors import InputError, MissingDataWarning

FORMS = LIBRARIES | {
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame({name: pd.array(values) for name, values in columns.items()}),
    "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow chunks": lambda columns: pa.concat_tables([(table := pa.table(columns))[:3], table[3:]]),
    "arrow batch": pa.record_batch,
    "polars to arrow": lambda columns: pa.table(pl.DataFrame(columns)),
}
every_form = pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)
every_library = pytest.mark.parametrize("make", LIBRARIES.values(), ids=LIBRARIES)
short_and_long = pytest.mark.parametrize("repeats", [1, 20])


def table(X, n, **options):
    return prepare(X, np.ones(n), GAUSSIAN, **options)


@every_form
@short_and_long
def test_every_type_reads_the_same(make, repeats):
    columns = {
        "number": [0.5, 1.5, None, 2.5, 3.5, 4.5, 5.5, float("nan")],
        "count": [1, 2, 3, None, 5, 6, 7, 8],
        "flag": [True, False, True, True, None, False, True, True],
        "money": [Decimal("0.25")] * 5 + [None, Decimal("1.75"), Decimal("2.00")],
        "text": ["b", None, "gone", "b", "b", "b", "a", "b"],
    }
    data = make({name: values * repeats for name, values in columns.items()})
    with pytest.warns(MissingDataWarning, match="number, count, flag, money, text"):
        prepared = table(data, 8 * repeats, missing="drop")
    assert prepared.schema.names == ("Intercept", "number", "count", "flag", "money", "text[T.b]")
    assert_allclose(dense(prepared.rows), [[1, 0.5, 1, 1, 0.25, 1], [1, 5.5, 7, 1, 1.75, 0]] * repeats, rtol=1e-15)
    with pytest.raises(InputError, match=r"text is missing .* row 1"):
        table(data, 8 * repeats)


@pytest.mark.parametrize("name", [name for name in FORMS if name != "pandas"])  # Plain pandas has no gaps in integers.
def test_levels_keep_their_type_beside_a_gap(name):
    data = FORMS[name]({"y": [1.0] * 4, "k": [2**60 + 1, 2**60, None, 2**60], "flag": [True, False, False, None]})
    with pytest.warns(MissingDataWarning):
        names = design("y ~ C(k) + C(flag)", data).schema.names
    assert names == ("Intercept", f"C(k)[T.{2**60 + 1}]", "C(flag)[T.True]")


@every_form
@pytest.mark.parametrize("kind", [date, datetime])
def test_dates_are_refused_unless_they_are_made_a_factor(make, kind):
    data = make({"y": [1.0] * 4, "day": [kind(2024, 3, 1), kind(2023, 12, 31)] * 2})
    assert design("y ~ C(day)", data).schema.names == ("Intercept", "C(day)[T.2024-03-01]")
    with pytest.raises(InputError, match=r"'day' holds .*dates"):
        design("y ~ day", data)


@every_library
def test_numeric_columns_are_not_copied(make):
    data = make({"x": np.arange(50.0), "k": np.arange(50, dtype=np.int16)})
    for name, block in zip("xk", table(data, 50).rows.design.blocks, strict=True):
        assert isinstance(block, Numeric) and np.shares_memory(block.values, np.asarray(data[name]))


def test_categorical_codes_are_not_copied():
    data = pd.DataFrame({"g": pd.Categorical(list("abcabc"))})
    (block,) = table(data, 6).rows.design.blocks
    assert isinstance(block, Indicators) and np.shares_memory(block.codes, data["g"].array.codes)


SIZES, ORDER = ["small", "large", "medium", "small"], ["small", "tiny", "medium", "large"]
CODES = pa.array([0, 3, 2, 0], pa.int8())


@pytest.mark.parametrize(
    ("data", "levels"),
    [
        (pd.DataFrame({"g": pd.Categorical(SIZES, ORDER)}), ["small", "medium", "large"]),
        (pl.DataFrame({"g": pl.Series(SIZES, dtype=pl.Enum(ORDER))}), ["small", "medium", "large"]),
        (pa.table({"g": pa.DictionaryArray.from_arrays(CODES, ORDER, ordered=True)}), ["small", "medium", "large"]),
        (pa.table({"g": pa.DictionaryArray.from_arrays(CODES, ORDER)}), ["large", "medium", "small"]),
        (pl.DataFrame({"g": pl.Series(SIZES, dtype=pl.Categorical)}), ["large", "medium", "small"]),
        (
            pa.table({"g": pa.chunked_array([pa.array(half).dictionary_encode() for half in (SIZES[:2], SIZES[2:])])}),
            ["large", "medium", "small"],
        ),
    ],
)
def test_declared_order_is_kept_and_unused_levels_go(data, levels):
    for prepared in table(data, 4, intercept=False), design("y ~ 0 + C(g)", data, context={"y": np.ones(4)}):
        assert list(prepared.schema.variables[0].levels) == levels
        assert_array_equal(dense(prepared.rows), np.array(SIZES)[:, None] == levels)


def test_a_level_first_seen_in_the_last_row_is_kept():
    assert table({"g": pd.Categorical(["a"] * 30_000 + ["b"])}, 30_001).schema.names == ("Intercept", "g[T.b]")


@every_library
def test_a_table_is_the_formula_with_a_dot(make):
    columns = sample_columns()
    columns["flag"] = columns.pop("flag")  # As the first factor without an intercept, only a formula would split it.
    X = make({name: values for name, values in columns.items() if name != "y"})
    for intercept, formula in (True, "y ~ ."), (False, "y ~ 0 + ."):
        direct, written = table(X, 60, intercept=intercept), design(formula, make(columns))
        assert direct.schema.names == written.schema.names and direct.schema.terms == written.schema.terms
        assert_array_equal(dense(direct.rows), dense(written.rows))


def test_float32_levels_are_the_numbers_that_they_print_as():
    schema = design("y ~ C(dose)", {"y": [1, 2], "dose": np.float32([0.1, 0.2])}).schema
    assert schema.names[1] == "C(dose)[T.0.2]" and dense(schema.encode({"dose": 0.2})).tolist() == [[1, 1]]


@every_library
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["1,5", "2,5", "3"] * 4, "looks like numbers: see '1,5' at row 0"),
        (["1.5", "NA", "?", "2"] * 3, r"looks like numbers: see '\?' at row 2"),
        (["$1,200.00", "(35.10)", "12 %"] * 4, "looks like numbers"),
        (["1", "2", "1O"] * 4, "see '1O' at row 2"),
        ([f"id{i}" for i in range(12)], "row identifier"),
        (["north", "south", "north "] * 4, "'north' at row 0 .* 'north ' at row 2"),
        (["north", "south", "North"] * 4, "look like one label"),
        (["caf\u00e9", "cafe\u0301"] * 6, "look like one label"),
        (["north", "south", "north."] * 4, "look like one label"),
        (["north", "south", "north\u200b"] * 4, "look like one label"),
        (["2021-03-04", "2021-04-05 10:00"] * 6, "looks like dates"),
        (["4.3.2021", "5 Apr 2021", "April 6, 2021"] * 4, "looks like dates"),
        (["north", "south", ""] * 4, "looks like a missing value"),
    ],
)
def test_doubtful_text_is_refused_unless_declared(make, labels, message):
    data = make({"y": np.ones(12), "g": labels})
    with pytest.raises(InputError, match=message):
        design("y ~ g", data)
    assert len(design("y ~ C(g)", data).schema.names) == len(set(labels))
    assert len(table(pd.DataFrame({"g": pd.Categorical(labels)}), 12).schema.names) == len(set(labels))


@pytest.mark.parametrize("labels", [["AA", "Aa", "aa"], ["0-9", "10-19", "20+"], ["None", "Some"], ["A", "A*"]])
def test_ordinary_labels_are_accepted(labels):
    assert table({"g": labels}, len(labels)).schema.variables[0].levels == tuple(labels)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame(np.ones((2, 2)), columns=["x", "x"]), "different names"),
        (pd.DataFrame(np.ones((2, 2)), columns=[1, "1"]), "different names"),
        (pd.DataFrame({"Intercept": [1, 1]}), "called 'Intercept'"),
        (pd.DataFrame({"g": ["a", 1]}), "int 1 at row 1.*among text"),
        (pd.DataFrame({"c": [1j, 2j]}), "'c' holds complex"),
        (pl.DataFrame({"v": [[1], [2]]}), "'v' holds nested"),
        (pl.LazyFrame({"x": [1, 2]}), "Collect it"),
        ({"x": [1, 2], "z": [1, 2, 3]}, "'z' has length 3"),
        ({"x": pd.Series([1, 2]), "z": pd.Series([1, 2], [1, 0])}, "indexes of column 'x' and column 'z'"),
    ],
)
def test_bad_tables(data, message):
    with pytest.raises(InputError, match=message):
        table(data, 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"Y ": [1, 2]}, "Did you mean 'Y '"),
        ({"y;x": ["1;2", "3;4"]}, "wrong separator"),
        ({"y": ["1", "n/a"], "x": [1, 2]}, "y holds labels.*'n/a' at row 1"),
    ],
)
def test_a_misread_file_is_explained(data, message):
    with pytest.raises(InputError, match=message):
        design("y ~ x", data)


def test_other_things_with_names():
    assert table(pd.DataFrame(np.eye(2)), 2).schema.names == ("Intercept", "0", "1")
    assert table(pl.Series("g", ["a", "b"]), 2).schema.names == ("Intercept", "g[T.b]")
    assert table(np.array([(1.0, "a"), (2.0, "b")], "f8,U1"), 2).schema.names == ("Intercept", "f0", "f1[T.b]")


def test_a_table_of_numbers_predicts_by_name_or_from_a_matrix():
    schema = table(pd.DataFrame({"u": [1.0, 2], "v": [3.0, 4]}), 2).schema
    assert dense(schema.encode(pl.DataFrame({"v": [6], "other": ["?"], "u": [5]}))).tolist() == [[1, 5, 6]]
    assert dense(schema.encode(np.array([[5, 6]]))).tolist() == [[1, 5, 6]]


def test_polars_and_arrow_need_no_pandas():
    script = """
import sys
class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoPandas())
import glmcore, polars, pyarrow
from glmcore._design.prepare import prepare
columns = {"g": ["a", "b"] * 20, "x": [1, None] * 20, "f": [True, False] * 20}
for make in polars.DataFrame, pyarrow.table:
    print(*prepare(make(columns), [1.0] * 40, glmcore.Gaussian()).schema.names)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "Intercept g[T.b] x f\n" * 2, result.stderr
