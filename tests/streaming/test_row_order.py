"""Queries that give their rows in another order each time. Each result is the one in memory, or is refused."""

from itertools import count

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from streaming_tools import assert_same_fit, policies

import glmcore
from glmcore import InputError, RowsUnavailableError

LEFT = policies(3000).drop(columns="size").assign(id=np.arange(3000))
RIGHT = pd.DataFrame({"agent": np.arange(40), "skill": np.random.default_rng(1).normal(size=40)})
FRAME = LEFT.merge(RIGHT)
TABLE = pl.from_pandas(FRAME)
FORMULA = "claims ~ age + region + skill + offset(log(exposure))"
EXPECTED = glmcore.glm(FORMULA, FRAME, "poisson")
UNPROVED = "goes by the position of each row"


def merged():
    return dd.from_pandas(LEFT, 3).merge(dd.from_pandas(RIGHT, 3), on="agent")


def joined(**options):
    return pl.from_pandas(LEFT).lazy().join(pl.from_pandas(RIGHT).lazy(), on="agent", **options)


def reordered(change=lambda table, run: table):
    """A query whose order is sure to differ in each run, as a join's only may."""
    runs = count()

    def run(table):
        number = next(runs)
        return change(table, number).sample(fraction=1, shuffle=True, seed=number)

    return TABLE.lazy().map_batches(run, projection_pushdown=False, predicate_pushdown=False)


QUERIES = {"merge": merged, "join": joined, "unique": lambda: TABLE.lazy().unique("id"), "any order": reordered}


@pytest.mark.parametrize(("query", "persist"), [*((name, None) for name in QUERIES), ("any order", True)])
def test_a_fit_and_its_inference_need_no_order(query, persist, tmp_path):
    found = glmcore.glm(FORMULA, QUERIES[query](), "poisson", persist=persist)
    assert_same_fit(found, EXPECTED)
    assert_allclose(found.robust(cluster="agent").se, EXPECTED.robust(cluster="agent").se, rtol=1e-5)
    found.save(tmp_path / "model")
    loaded = glmcore.load(tmp_path / "model")
    assert_allclose([loaded.null_deviance, loaded.aic], [EXPECTED.null_deviance, EXPECTED.aic])


def test_models_of_one_query_are_compared():
    small = "claims ~ region + offset(log(exposure))"
    fits = [glmcore.glm(formula, reordered(), "poisson") for formula in (small, FORMULA)]
    expected = glmcore.anova(glmcore.glm(small, FRAME, "poisson"), EXPECTED)
    assert_allclose(glmcore.anova(*fits)["deviance"], expected["deviance"])
    assert_allclose(glmcore.anova(fits[1])["deviance"], glmcore.anova(EXPECTED)["deviance"], rtol=1e-7)
    with pytest.raises(InputError, match="different rows"):
        glmcore.anova(glmcore.glm("band ~ region + offset(log(exposure))", reordered(), "poisson"), fits[1])


@pytest.mark.parametrize("kind", [pl.Float64, pl.Float32])
def test_the_sums_of_a_group_by_may_round_differently_in_each_run(kind):
    totals = pl.col("claims").sum(), pl.col("exposure").cast(kind).sum()
    cells = reordered().group_by("region", "band", "agent").agg(*totals)
    for formula in ("claims ~ region + offset(log(exposure))", "claims ~ bs(exposure, df=5)"):
        found, expected = glmcore.glm(formula, cells, "poisson"), glmcore.glm(formula, cells.collect(), "poisson")
        assert_allclose(found.coef, expected.coef, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.when(pl.col("id") == 7).then(pl.col("age") + 1e-4).otherwise("age").alias("age"), "'age' differs"),
        (pl.when(pl.col("id") == 2999).then(pl.lit("east")).otherwise("region").alias("region"), "'region' differs"),
        (pl.col("claims").reverse(), "'claims' differs"),
        (pl.when(pl.col("id") != 7).then("age"), "number of complete rows"),
    ],
)
def test_a_change_is_noticed_in_any_order(change, message):
    with pytest.raises(InputError, match=message):
        glmcore.glm(FORMULA, reordered(lambda table, run: table.with_columns(change) if run else table), "poisson")
    changes = []
    fit = glmcore.glm(FORMULA, reordered(lambda table, run: table.with_columns(changes)), "poisson")
    changes.append(change)
    for ask in (fit.robust, lambda: fit.robust(cluster="agent"), fit.predict(keep="id").compute):
        with pytest.raises(RowsUnavailableError, match=message):
            ask()


def test_columns_of_one_merged_frame_stay_together():
    both = merged()
    both = both[both["skill"] > -1]
    kept = FRAME[FRAME["skill"] > -1]
    found = glmcore.fit(both[["age", "skill"]], both["claims"], "poisson", offset=np.log(both["exposure"]))
    expected = glmcore.fit(kept[["age", "skill"]], kept["claims"], "poisson", offset=np.log(kept["exposure"]))
    assert_same_fit(found, expected)
    for ids in ("agent", ["agent", "id"]):
        assert_allclose(found.robust(cluster=both[ids]).se, expected.robust(cluster=kept[ids]).se, rtol=1e-5)
    table = found.predict(both[["age", "skill", "id"]], offset=np.log(both["exposure"]), keep="id").compute()
    assert_allclose(table["prediction"][table["id"].argsort()], expected.fitted[kept["id"].argsort()], rtol=1e-6)


def test_arrays_from_a_merged_frame_must_be_slices_of_one():
    both, expected = merged(), glmcore.fit(FRAME[["age", "skill"]].to_numpy(), FRAME["cost"])
    array = both[["age", "skill", "cost"]].to_dask_array(lengths=True)
    assert_same_fit(glmcore.fit(array[:, :2], array[:, 2]), expected)
    X, y, other = both[["age", "skill"]], both["cost"], dd.from_pandas(LEFT, 3).shuffle("band")["cost"]
    for apart in [(X.values, y.values), (X.values, y), (X, other), (X, FRAME["cost"]), (FRAME[["age"]], y)]:
        with pytest.raises(InputError, match=r"shuffle.*persist\(\)"):
            glmcore.fit(*apart)
    with pytest.raises(InputError, match="comes from a shuffle"):
        glmcore.fit_many(FRAME[["age"]], array)
    held = both.persist()
    assert_same_fit(glmcore.fit(held[["age", "skill"]].values, held["cost"].compute().to_numpy()), expected)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        (joined(), "a join"),
        (joined(maintain_order="left"), "a join without.*left_right"),
        (TABLE.lazy().group_by("id").first().filter(pl.col("age") > 0), "a group_by"),
        (TABLE.lazy().unique("id").unique("id", maintain_order=True), "a unique"),
        (joined().sort("agent"), "a sort with ties"),
        (joined().sort("agent").with_columns(agent=pl.int_range(pl.len())), "a sort that may have ties"),
        (reordered(), "map_batches"),
    ],
)
def test_nothing_goes_by_position_in_an_unproved_order(query, cause):
    vector, fit = np.ones(len(FRAME)), glmcore.glm(FORMULA, query, "poisson", persist=True)
    for ask in (
        lambda: glmcore.glm(FORMULA, query, "poisson", weights=vector, persist=True),
        lambda: fit.robust(cluster=FRAME["agent"].to_numpy()),
        lambda: fit.fitted,
        fit.residuals,
        lambda: EXPECTED.predict(query),
        lambda: EXPECTED.predict_interval(query),
        lambda: EXPECTED.predict(query, offset=vector, keep="id"),
    ):
        with pytest.raises(InputError, match=f"{UNPROVED}.*{cause}"):
            ask()


def test_a_shuffled_frame_gives_no_result_by_position():
    for ask in (lambda: glmcore.glm(FORMULA, merged(), "poisson").fitted, lambda: EXPECTED.predict(merged())):
        with pytest.raises(InputError, match=f"{UNPROVED}.*shuffle.*keep="):
            ask()


@pytest.mark.parametrize(
    "query",
    [
        pl.concat([TABLE.lazy().head(900), TABLE.lazy().slice(900)]).with_columns(pl.col("age") * 2).drop_nulls(),
        pl.scan_ipc(TABLE.write_ipc(None).getvalue()).with_columns(agent=pl.int_range(pl.len())),
        joined(maintain_order="left_right"),
        TABLE.lazy().join(TABLE.lazy().head(900), "id", "anti", maintain_order="left"),
        TABLE.lazy().group_by("id", maintain_order=True).first(),
        reordered().sort("agent", "id").filter(pl.col("age") > 20).drop("cost"),
    ],
)
def test_a_proved_order_takes_vectors_and_gives_results_by_position(query):
    table = query.collect()
    weights = table["band"].to_numpy()
    found, expected = (glmcore.glm(FORMULA, data, "poisson", weights=weights) for data in (query, table))
    assert_same_fit(found, expected)
    assert_allclose(found.fitted, expected.fitted, rtol=1e-7)
    assert_allclose(expected.predict(query), expected.fitted)


@pytest.mark.parametrize("query", ["merge", "any order"])
def test_predictions_carry_their_keys(query):
    data, order = QUERIES[query](), FRAME["id"].argsort()
    options = {"kind": "observation", "weights": "band", "offset": "skill"}
    fit = glmcore.glm("cost ~ age + region", data, "gaussian")
    expected = glmcore.glm("cost ~ age + region", FRAME, "gaussian")
    intervals = expected.predict_interval(FRAME, kind="observation", weights=FRAME["band"], offset=FRAME["skill"])
    for X in (data, None):
        table = fit.predict(X, keep=["id", "lapsed"]).compute()
        assert list(table) == ["id", "lapsed", "prediction"]
        assert_array_equal(table["lapsed"][table["id"].argsort()], FRAME["lapsed"].to_numpy()[order])
        assert_allclose(table["prediction"][table["id"].argsort()], expected.fitted[order], rtol=1e-7)
        chunks = list(fit.predict_interval(X, keep="id", **options))
        ids, upper = (np.concatenate([chunk[name] for chunk in chunks]) for name in ("id", "upper"))
        assert_allclose(upper[ids.argsort()], intervals["upper"][order], rtol=1e-6)


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow", "lazy", "dataset"])
def test_kept_columns_keep_their_values(library):
    ids, days = [2**60 + 1, None, 3], np.array(["2020-01-01", "2021-01-01", "NaT"], "datetime64[ms]")
    table = TABLE.head(3).with_columns(id=pl.Series(ids), day=pl.Series(days))
    table = table.with_columns(office=pl.Series(["a", None, "b"], dtype=pl.Categorical))
    data = {
        "pandas": lambda: table.to_pandas().assign(id=pd.array(ids, "Int64")),
        "polars": table.clone,
        "arrow": table.to_arrow,
        "lazy": table.lazy,
        "dataset": lambda: ds.dataset(table.to_arrow()),
    }[library]()
    kept = EXPECTED.predict(data, keep=["id", "day", "region", "office"])
    kept = kept.compute() if library in ("lazy", "dataset") else kept
    assert (kept["id"].tolist(), kept["region"].tolist()) == (ids, table["region"].to_list())
    assert_array_equal(kept["day"], days)
    assert pd.isna(kept["office"]).tolist() == [False, True, False]
    assert_allclose(kept["prediction"], EXPECTED.fitted[:3])


def test_keep_in_memory():
    assert_array_equal(EXPECTED.predict(keep="id")["id"], FRAME["id"])
    assert list(EXPECTED.predict_interval(FRAME, keep=["id"])) == ["id", "estimate", "se", "lower", "upper"]
    classes = glmcore.glm("lapsed ~ age", FRAME, "multinomial")
    table = classes.predict({"age": [30, 40], "year": 2030}, keep="year").to_pandas()
    assert list(table) == ["year", "prediction[no]", "prediction[yes]"]
    assert table["year"].tolist() == [2030, 2030]
    for data, keep, message in [
        (FRAME, "idd", "no column 'idd'"),
        (TABLE.lazy(), "idd", "no column 'idd'"),
        (FRAME, [3], "names of columns"),
        (FRAME.assign(prediction=0), "prediction", "so does the result"),
    ]:
        with pytest.raises(InputError, match=message):
            EXPECTED.predict(data, keep=keep)
    columns = dict(FRAME)
    fit = glmcore.glm(FORMULA, columns, "poisson")
    columns.update(FRAME.sort_values("age"))
    for named in ({"keep": "id"}, {"offset": "skill"}):
        with pytest.raises(RowsUnavailableError, match="changed since the fit"):
            fit.predict(**named)


SOURCES = {
    "memory": lambda frame: frame,
    "polars": lambda frame: pl.from_pandas(frame).lazy(),
    "dask": lambda frame: dd.from_pandas(frame, 3),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("odd", "message"), [("", "missing value"), ("NA", "missing value"), ("East ", "one label")])
def test_cluster_ids_get_the_checks_of_a_factor(source, odd, message):
    ids = np.where(FRAME.index < 900, "east", FRAME["region"].replace("east", "west")).astype(object)
    ids[2500] = odd
    fit = glmcore.glm("cost ~ age", SOURCES[source](FRAME.assign(office=ids)))
    for cluster in ("office", ids):
        with pytest.raises(InputError, match=f"{odd!r} at row (2500|500) .*{message}.*type it as categorical\\.$"):
            fit.robust(cluster=cluster)
    assert np.isfinite(fit.robust(cluster=pd.Categorical(ids)).se).all()


def test_labelled_cluster_ids_are_checked_against_the_rows():
    backwards = FRAME["agent"][::-1]
    fits = [glmcore.fit(FRAME[["age"]].to_numpy(), FRAME["cost"])]
    fits += [glmcore.glm("cost ~ age", data) for data in (FRAME, dd.from_pandas(FRAME, 3))]
    for fit in fits:
        with pytest.raises(InputError, match="indexes"):
            fit.robust(cluster=backwards)
        assert_allclose(fit.robust(cluster=FRAME["agent"]).se, fits[0].robust(cluster=FRAME["agent"].to_numpy()).se)
