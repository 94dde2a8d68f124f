import dask.dataframe as dd
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose
from pyarrow import csv
from streaming_tools import assert_same_fit, policies, with_warnings, write_files

import glmcore
from glmcore import InputError
from glmcore._data.streaming import population, reservoir

FRAME = policies()
FORMULA = "claims ~ age + region + C(band) + offset(log(exposure))"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_files(FRAME, tmp_path_factory.mktemp("policies"))


def both(formula, data, family="poisson", frame=FRAME, **options):
    found, said = with_warnings(lambda: glmcore.glm(formula, data, family, **options))
    expected, expected_said = with_warnings(lambda: glmcore.glm(formula, frame, family, **options))
    assert_same_fit(found, expected)
    assert said == expected_said
    return found, expected


@pytest.mark.parametrize("library", ["arrow", "polars"])
@pytest.mark.parametrize("form", ["parquet", "ipc", "csv"])
def test_each_format_by_each_library(library, form, tmp_path):
    frame = FRAME.drop(columns="size").astype({"band": "Int64"})
    frame.loc[::11, "age"], frame.loc[5000::13, "band"] = np.nan, None
    for i, part in enumerate((frame[:2500], frame[:0], frame[2500:]) if form != "csv" else (frame[:9], frame[9:])):
        getattr(pl.from_pandas(part), f"write_{form}")(tmp_path / f"{i}.{form}")
    data = ds.dataset(tmp_path, format=form) if library == "arrow" else getattr(pl, f"scan_{form}")(tmp_path / "*")
    found, expected = both(FORMULA, data, frame=frame, weights="cost")
    assert_allclose([found.null_deviance, found.aic], [expected.null_deviance, expected.aic], rtol=1e-9)
    assert_allclose(found.fitted, expected.fitted, rtol=1e-7)
    assert_allclose(found.predict(data), expected.predict(frame), rtol=1e-7)
    assert_allclose(found.robust(cluster="agent").se, expected.robust(cluster="agent").se, rtol=1e-5)


@pytest.mark.parametrize(
    "terms",
    [
        "size * region + age:region",
        "C(size, contr.poly) + C(band, contr.sum) + band:age",
        "scale(age) + center(exposure) + poly(cost, 3)",
        "bs(age, df=6) + ns(log(cost), df=4)",
        "ns(agent, df=4) + cr(age, df=4, constraints='center')",
        "I((age - mean(age)) / sd(age)) + I(cost > quantile(cost, 0.9)) + I(exposure / max(exposure))",
        "C(age // 10) + ifelse(cost > 3, 'dear', 'cheap') + C(cost > median(cost))",
        "C(cost == max(cost)) + age",
    ],
)
@pytest.mark.parametrize("freq_weights", [None, "repeats"])
def test_levels_and_knots_are_those_of_all_rows(dataset, terms, freq_weights, monkeypatch):
    monkeypatch.setattr(population, "MOST_EDGES", 16)
    both(f"claims ~ {terms}", dataset, freq_weights=freq_weights)


def test_knots_ignore_rows_that_another_column_drops(tmp_path):
    frame = FRAME.assign(region=FRAME["region"].where(FRAME["age"] < 60))
    both("claims ~ bs(age, df=5) + region", write_files(frame, tmp_path), frame=frame)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("lapsed ~ age", "binomial"),
        ("relevel(lapsed, 'yes') ~ age", "binomial"),
        ("cbind(claims, band) ~ region", "binomial"),
        ("band ~ age", "multinomial"),
        ("scale(cost) ~ age + offset(center(exposure))", "gaussian"),
        ("cost ~ . - agent", "gaussian"),
        ("claims ~ 1", "poisson"),
    ],
)
def test_responses(dataset, formula, family):
    found, expected = both(formula, dataset, family)
    assert_allclose([found.null_deviance, found.aic], [expected.null_deviance, expected.aic], rtol=1e-9)


def test_vectors_given_as_arrays(dataset):
    found, expected = both(FORMULA, dataset, weights=FRAME["cost"].to_numpy(), offset=0.5)
    assert_allclose(glmcore.anova(found)["deviance"], glmcore.anova(expected)["deviance"], rtol=1e-7)
    with pytest.raises(InputError, match="weights has length 5,000, but the data have 6,000 rows"):
        glmcore.glm(FORMULA, dataset, "poisson", weights=np.ones(5000))


def test_partitioned_and_filtered_datasets(dataset, tmp_path):
    ds.write_dataset(dataset, tmp_path, format="parquet", partitioning=["region"], partitioning_flavor="hive")
    both(FORMULA, ds.dataset(tmp_path, partitioning="hive"))
    both(FORMULA, dataset.filter(ds.field("age") > 40), frame=FRAME[FRAME["age"] > 40])
    keep, kept = (ds.field("region") != "east") & (ds.field("agent") > 5), FRAME.query("region != 'east' and agent > 5")
    both(FORMULA, dataset.filter(keep), frame=kept)
    both(FORMULA, ds.dataset(tmp_path, partitioning="hive").filter(keep), frame=kept)
    both(FORMULA, ds.dataset(pa.table(FRAME)).filter(keep), frame=kept)
    with pytest.raises(InputError, match="no rows"):
        glmcore.glm(FORMULA, dataset.filter(ds.field("age") > 400), "poisson")


def test_a_csv_dataset_keeps_its_options_and_names_a_file_that_breaks_its_schema(tmp_path):
    frame = FRAME.assign(region=FRAME["region"].replace("east", "\u00f6st").where(FRAME["agent"] > 0))
    frame.to_csv(tmp_path / "a.csv.gz", sep=";", decimal=",", na_rep="?", index=False, encoding="latin-1")
    convert = csv.ConvertOptions(decimal_point=",", null_values=["?"], strings_can_be_null=True)
    form = ds.CsvFileFormat(csv.ParseOptions(delimiter=";"), None, convert, csv.ReadOptions(encoding="latin-1"))
    both(FORMULA, ds.dataset(tmp_path, format=form), frame=frame)
    FRAME.assign(claims="many").to_csv(tmp_path / "b.csv", sep=";", decimal=",", index=False)
    with pytest.raises(InputError, match=r"b.csv.*many"):
        glmcore.glm(FORMULA, ds.dataset(tmp_path, format=form), "poisson")


@pytest.mark.parametrize("library", ["arrow", "polars", "dask"])
@pytest.mark.parametrize(
    ("formula", "family"), [(FORMULA, "poisson"), ("band ~ scale(age) + region", "multinomial")]
)
def test_a_fit_from_memory_or_from_a_file_predicts_lazily(dataset, library, formula, family, tmp_path):
    lazy = {"arrow": ds.dataset, "polars": pl.scan_parquet, "dask": dd.read_parquet}[library](dataset.files)
    fit = glmcore.glm(formula, FRAME, family)
    fit.save(tmp_path / "model")
    for model in (fit, glmcore.load(tmp_path / "model")):
        assert_allclose(model.predict(lazy).compute(), fit.predict(FRAME), rtol=1e-12)
        assert_allclose(model.predict(lazy, scale="link").compute(), fit.predict(FRAME, scale="link"), atol=1e-12)
        upper = model.predict_interval(lazy, level=0.9).compute()["upper"]
        assert_allclose(upper, fit.predict_interval(FRAME, level=0.9)["upper"], rtol=1e-12)
    if library == "dask":
        assert fit.predict(lazy).shape[1:] == fit.fitted.shape[1:]


def test_lazy_predictions_check_their_arguments_at_once(dataset):
    fit, lazy = glmcore.glm(FORMULA, FRAME, "poisson"), pl.scan_parquet(dataset.files)
    with pytest.raises(InputError, match="no column 'exposure'"):
        fit.predict(lazy.drop("exposure"))
    assert_allclose(fit.predict(lazy.drop("exposure"), offset=0), fit.predict(FRAME, offset=0))
    with pytest.raises(InputError, match=r"'west'.* at row 0 .* of the lazy frame"):
        fit.predict(lazy.with_columns(region=pl.lit("west"))).compute()
    assert fit.predict(lazy.filter(pl.col("age") > 400)).compute().shape == (0,)
    matrix, offset = FRAME[["age", "cost"]].to_numpy(), FRAME["exposure"].to_numpy()
    by_position = glmcore.fit(matrix, FRAME["claims"], "poisson", offset=offset)
    with pytest.raises(InputError, match="Give offset="):
        by_position.predict(lazy.select("age", "cost"))
    assert_allclose(by_position.predict(lazy.select("age", x0="cost"), offset=offset), by_position.fitted)


def test_persisted_files_are_read_once(tmp_path):
    def spoil(record):
        write_files(FRAME[::-1], tmp_path)

    found = glmcore.glm(FORMULA, write_files(FRAME, tmp_path), "poisson", persist=True, progress=spoil)
    expected = glmcore.glm(FORMULA, FRAME, "poisson", persist=True)
    assert_same_fit(found, expected)
    assert_allclose(found.fitted, expected.fitted, rtol=1e-7)
    for data in (FRAME, ds.dataset(tmp_path)):
        with pytest.raises(InputError, match="persist must be True, False or None, not 'no'"):
            glmcore.glm(FORMULA, data, "poisson", persist="no")


def test_fits_from_memory_and_from_files_are_not_said_to_differ_in_rows(dataset):
    with pytest.raises(InputError, match="in different pieces"):
        glmcore.anova(glmcore.glm("claims ~ 1", FRAME, "poisson"), glmcore.glm("claims ~ age", dataset, "poisson"))


def test_only_the_columns_in_use_are_read():
    broken = pl.from_pandas(FRAME).lazy().with_columns(unused=pl.col("region").cast(pl.Int64))
    both(FORMULA, broken)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("age", np.inf, "Column 'age' is inf"),
        ("claims", -1, "claims is -1"),
        ("exposure", -1.0, r"offset\(log\(exposure\)\) is undefined \(NaN\)"),
        ("exposure", 0.0, r"offset\(log\(exposure\)\) is -inf"),
        ("cost", 0.0, r"Column 'log\(cost\)' is -inf"),
        ("region", "NA", "the text 'NA'"),
    ],
)
def test_errors_name_the_file_and_the_row(column, value, message, tmp_path):
    frame = FRAME.copy()
    frame.loc[3000 + 1100, column] = value
    with pytest.raises(InputError, match=rf"{message} at row 1100 \(counting from 0\) of file '.*part-2.parquet'"):
        glmcore.glm(f"{FORMULA} + log(cost)", write_files(frame, tmp_path), "poisson")


def test_a_file_that_is_rewritten_in_mid_fit(tmp_path):
    def rewrite(record):
        write_files(FRAME.assign(region=FRAME["region"].replace("annex", "annexe")), tmp_path)

    write_files(FRAME, tmp_path)
    with pytest.raises(InputError, match=r"Column 'region' differs .*part-3.parquet"):
        glmcore.glm(FORMULA, ds.dataset(tmp_path), "poisson", progress=rewrite)


def ranks(x):
    return x.argsort().argsort()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("claims ~ agee", {}, "no column 'agee'. Did you mean 'age'"),
        ("claims ~ age", {"weights": "w"}, "no column 'w'"),
        ("claims ~ ranks(age)", {}, "depends on the other rows"),
        ("claims ~ I(age - np.ptp(age))", {}, "needs all rows at once"),
        ("claims ~ C(age)", {}, "more than 2,000 levels"),
    ],
)
def test_refusals(dataset, formula, options, message, monkeypatch):
    monkeypatch.setattr(reservoir, "MOST_LEVELS", 2000)
    with pytest.raises(InputError, match=message):
        glmcore.glm(formula, dataset, "poisson", **options)


def test_nesting_that_needs_a_regression_is_refused_on_a_few_small_files(tmp_path):
    files = write_files(FRAME[:200], tmp_path)
    fits = [glmcore.glm(formula, files, "poisson") for formula in ("claims ~ age", "claims ~ poly(age, 2)")]
    with pytest.raises(InputError, match="come in pieces"):
        glmcore.anova(*fits)


@pytest.mark.parametrize("group_rows", [70, 1700])
def test_row_groups_are_cut_alike_whichever_columns_are_read(group_rows, tmp_path):
    frame = FRAME.drop(columns="size").astype({"region": str})
    frame.to_parquet(tmp_path / "all.parquet", row_group_size=group_rows)
    found, expected = both(FORMULA.replace("age", "ns(age, df=3)"), ds.dataset(tmp_path), frame=frame)
    assert_allclose([found.null_deviance, found.aic], [expected.null_deviance, expected.aic], rtol=1e-9)
    assert_allclose(found.robust(cluster="agent").se, expected.robust(cluster="agent").se, rtol=1e-5)


def test_a_filter_by_position_and_folders_named_by_coded_numbers(tmp_path):
    frame = FRAME[["age", "exposure", "claims", "band"]].reset_index(drop=True)
    table = pa.Table.from_pandas(frame)
    ds.write_dataset(table, tmp_path, format="parquet", partitioning=["band"], partitioning_flavor="hive")
    data = ds.dataset(tmp_path, partitioning=ds.HivePartitioning.discover(infer_dictionary=True))
    cut = frame["exposure"].median()
    both("claims ~ age + C(band)", data.filter(ds.field(1) > cut), frame=frame[frame["exposure"] > cut])
