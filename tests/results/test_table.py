"""A Table among other libraries."""

import pickle

import pandas as pd
import polars as pl

from glmcore import Table

COLUMNS = {"band": ["$10 to $20", "$20 to $30"], "se": [0.5, 0.25]}


def test_frame_constructors_read_the_columns():
    assert pd.DataFrame(Table(COLUMNS)).to_dict("list") == COLUMNS
    assert pl.DataFrame(Table(COLUMNS)).to_dict(as_series=False) == COLUMNS


def test_a_pickle_is_an_equal_table():
    table = Table(COLUMNS, "Title")
    assert (copy := pickle.loads(pickle.dumps(table))) == table and str(copy) == str(table)
    assert table != Table(COLUMNS | {"se": [0.5, 0.5]})


def test_notebooks_are_told_not_to_typeset_labels():
    assert Table(COLUMNS)._repr_html_().startswith('<table class="tex2jax_ignore mathjax_ignore">')
