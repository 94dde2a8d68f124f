"""A Parquet file gives one model, whichever library reads it."""

from base64 import b64decode, b64encode

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from streaming_tools import assert_same_fit, policies

import glmcore

FRAME = policies(900)[["lapsed", "age", "region"]]
ARROW_READERS = [pd.read_parquet, pq.read_table, ds.dataset, dd.read_parquet]
READERS = [*ARROW_READERS, pl.read_parquet, pl.scan_parquet]
ORDERS = {"lapsed": ["yes", "no"], "region": ["south", "unused", "north", "annex", "east"]}
DECLARED = FRAME.astype({name: pd.CategoricalDtype(levels) for name, levels in ORDERS.items()})
RECENT_POLARS = pytest.mark.skipif(not hasattr(pl, "Extension"), reason="It writes no order, and reads no periods.")


def assert_read_alike(readers, path, frame, formula="lapsed ~ ."):
    expected = glmcore.glm(formula, frame, "binomial")
    for read in readers:
        assert_same_fit(glmcore.glm(formula, read(path), "binomial"), expected)


def test_the_order_of_a_pandas_categorical(tmp_path):
    DECLARED.to_parquet(tmp_path / "all.parquet", row_group_size=200)
    assert_read_alike(ARROW_READERS, tmp_path / "all.parquet", DECLARED)


@pytest.mark.parametrize("read", [pl.read_parquet, pl.scan_parquet])
def test_a_response_whose_order_polars_has_lost_is_not_flipped_in_silence(read, tmp_path):
    DECLARED.to_parquet(tmp_path / "all.parquet")
    data = read(tmp_path / "all.parquet")
    expected = glmcore.glm("lapsed ~ age", DECLARED, "binomial")
    with pytest.warns(glmcore.GLMWarning, match="lapsed is a Polars Categorical.*last is the success"):
        assert glmcore.glm("lapsed ~ age", data, "binomial").classes == ("no", "yes")
    with pytest.warns(glmcore.GLMWarning, match="first is the baseline class"):
        glmcore.fit(data.select("age"), data.lazy().collect()["region"], "multinomial")
    assert_same_fit(glmcore.glm("lapsed ~ age", data, glmcore.Binomial(success="no")), expected)
    assert_same_fit(glmcore.glm("lapsed ~ age", data.cast({"lapsed": pl.Enum(["yes", "no"])}), "binomial"), expected)


@pytest.mark.skipif(pl.__version__.startswith("1."), reason="Polars 1 need not write an enum as ordered")
@RECENT_POLARS
def test_the_order_of_a_polars_enum(tmp_path):
    enums = pl.from_pandas(FRAME).cast({name: pl.Enum(levels) for name, levels in ORDERS.items()})
    enums.write_parquet(tmp_path / "all.parquet", row_group_size=200)
    assert_read_alike(READERS, tmp_path / "all.parquet", DECLARED)


@pytest.mark.skipif(pl.__version__.startswith("1."), reason="Polars 1 does not read extension types")
@RECENT_POLARS
def test_periods_and_a_stored_index(tmp_path):
    frame = FRAME.assign(quarter=pd.period_range("2020Q3", periods=3, freq="Q")[np.arange(900) % 3])
    frame = frame.sample(frac=1, random_state=0)
    frame.to_parquet(tmp_path / "all.parquet")
    assert_read_alike(READERS, tmp_path / "all.parquet", frame, "lapsed ~ . - quarter + C(quarter)")


@pytest.mark.parametrize("apart", ["row groups", "files"])
def test_dictionaries_that_outgrow_the_first_ones_indices(apart, tmp_path):
    frame = pd.DataFrame({"g": [f"L{i // 3:03}" for i in range(900)], "y": FRAME["age"]})
    ends = [(0, 300), (300, 900)] if apart == "files" else [(0, 300), (300, 600), (600, 900)]
    tables = [pa.Table.from_pandas(frame[start:stop].astype({"g": "category"})) for start, stop in ends]
    for i, table in enumerate(tables if apart == "files" else [pa.concat_tables(tables)]):
        pq.write_table(table, tmp_path / f"{i}.parquet", row_group_size=300)
    assert_same_fit(glmcore.glm("y ~ g", ds.dataset(tmp_path)), glmcore.glm("y ~ g", frame))


def test_a_dataset_verifies_checksums_if_it_is_asked_to(tmp_path):
    path = tmp_path / "all.parquet"
    FRAME.to_parquet(path, compression=None, write_page_checksum=True)
    ages = FRAME["age"].to_numpy()
    path.write_bytes(path.read_bytes().replace(ages[7].tobytes(), (ages[7] + 1).tobytes()))
    assert glmcore.glm("age ~ region", ds.dataset(path)).nobs == 900
    careful = ds.ParquetFileFormat(page_checksum_verification=True)
    with pytest.raises(OSError, match="checksum"):
        glmcore.glm("age ~ region", ds.dataset(path, format=careful))


def test_a_dataset_decrypts_with_the_keys_that_it_is_given(tmp_path):
    encryption = pytest.importorskip("pyarrow.parquet.encryption")

    class Keys(encryption.KmsClient):
        def wrap_key(self, key, master):
            return b64encode(key)

        def unwrap_key(self, wrapped, master):
            return b64decode(wrapped)

    service = encryption.CryptoFactory(lambda _: Keys()), encryption.KmsConnectionConfig()
    locked = encryption.EncryptionConfiguration(footer_key="footer", column_keys={"column": ["age"]})
    options = ds.ParquetFileFormat().make_write_options(encryption_config=ds.ParquetEncryptionConfig(*service, locked))
    ds.write_dataset(pa.table(FRAME), tmp_path, format="parquet", file_options=options)
    keys = ds.ParquetDecryptionConfig(*service, encryption.DecryptionConfiguration())
    form = ds.ParquetFileFormat(default_fragment_scan_options=ds.ParquetFragmentScanOptions(decryption_config=keys))
    assert_read_alike([lambda path: ds.dataset(path, format=form)], tmp_path, FRAME)


def test_a_dataset_reads_old_timestamps_in_the_unit_that_it_is_given(tmp_path):
    days = np.array(["1500-01-01", "2020-01-01", "9999-12-31"], "datetime64[ms]")[np.arange(900) % 3]
    table = pa.table({"day": days, "age": FRAME["age"]})
    pq.write_table(table, tmp_path / "all.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    data = ds.dataset(tmp_path, format=ds.ParquetFileFormat(coerce_int96_timestamp_unit="ms"))
    assert_same_fit(glmcore.glm("age ~ C(day)", data), glmcore.glm("age ~ C(day)", table))
