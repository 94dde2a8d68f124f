"""The tests and intervals of one fit.

The response depends on `x` alone. The number `z`, the three-level factor `g` and the 0/1 column `arm` have no effect.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

import glmcore
from glmcore._inference.cautions import ratio_cautions

from .study import Study, heed, heeded, misses, rejects
from .worlds import THRESHOLDS, TRIALS, WORLDS, World

SLOPE = 0.3
COEFFICIENTS = 5  # of y ~ x + z + C(g)
SPARSE_INTERCEPT = -2.3  # a mean of about 0.1
CONTINUOUS = ("gaussian", "gamma", "exponential", "inverse_gaussian")
# These need a caution in small samples, so they are also tried where it has just ended.
SLOW_TO_SETTLE = ("binary", "exponential", "inverse Gaussian", "negative binomial", "multinomial", "ordinal")
SURVEYED = ("Gaussian", "binary", "Poisson", "negative binomial")
CLUSTER_ROWS = 20
CLUSTER_SD = 0.4  # of the effect that a cluster's rows share, on the link's scale
NEW_ROW = {"x": np.ones(1), "z": np.ones(1), "g": np.ones(1, int)}


@dataclass
class Trial:
    """A world's data and their fit, which a test that needs it may find refused."""

    world: World
    formula: str
    data: dict
    rng: np.random.Generator

    @cached_property
    def fit(self):
        return glmcore.glm(self.formula, self.data, self.world.family, **self.world.options)

    @cached_property
    def robust(self):
        return self.fit.robust(cluster=self.data.get("cluster"))

    @property
    def new_eta(self):
        return self.world.intercept + SLOPE * NEW_ROW["x"]

    @property
    def is_ordinal(self):
        """Its thresholds, which come last, take the place of the intercept."""
        return self.world.family == "ordinal"

    @property
    def truth(self):
        slopes = [SLOPE, 0, 0, 0]
        return np.r_[slopes, self.thresholds] if self.is_ordinal else np.r_[self.world.intercept, slopes]

    @property
    def thresholds(self):
        """The true ones above each class that was drawn but the last."""
        return THRESHOLDS[np.unique(self.data["y"])[:-1]] - self.world.intercept

    @property
    def first_null(self):
        """The position of the second term's coefficient."""
        return 1 if self.is_ordinal else 2


def _columns(n, rng):
    return {"x": rng.normal(size=n), "z": rng.normal(size=n), "g": np.arange(n) % 3, "trials": np.full(n, TRIALS)}


def _independent(world, n, rng):
    data = _columns(n, rng)
    data["y"] = world.sample(rng, world.intercept + SLOPE * data["x"])
    return Trial(world, "y ~ x + z + C(g)", data, rng)


def _sampled(world, n, rng):
    trial = _independent(replace(world, options={"sampling_weights": "weight"}), n, rng)
    trial.data["weight"] = rng.lognormal(size=n)
    return trial


def _clustered(world, clusters, treated, rng):
    data = _columns(clusters * CLUSTER_ROWS, rng)
    data["cluster"] = np.arange(clusters).repeat(CLUSTER_ROWS)
    data["arm"] = (data["cluster"] < treated).astype(int)
    shared = rng.normal(0, CLUSTER_SD, clusters)[data["cluster"]]
    data["y"] = world.sample(rng, world.intercept + SLOPE * data["x"] + shared)
    return Trial(world, "y ~ x + arm + C(g)", data, rng)


# Each test takes a trial, and the name of the fit to ask. In both formulas, only the first term has an effect.


def _wald(which, trial):
    fit = getattr(trial, which)
    heed(fit._wald_notes())  # They are the summary's, which would also take the time to find the log-likelihood.
    return rejects(fit.pvalues[trial.first_null])


def _limits(method, trial):
    fit = trial.fit
    heed(fit._wald_notes() if method == "wald" else ratio_cautions(fit._estimate, fit._training.dataset.source))
    limits = fit.conf_int(method=method).reshape(len(trial.truth), -1, 2)
    return misses(limits[..., 0], limits[..., 1], trial.truth[:, None])


def _anova(which, trial):
    return rejects(heeded(glmcore.anova(getattr(trial, which)))["pvalue"][1])


def _drop1(which, trial):
    return rejects(heeded(glmcore.drop1(getattr(trial, which), "C(g)"))["pvalue"])


def _contrast(which, trial):
    fit = getattr(trial, which)
    levels = np.eye(fit.coef.size)[trial.first_null + 1 : trial.first_null + 3]
    return rejects(heeded(glmcore.contrast(fit, levels)).joint.pvalue)


def _effect(which, trial):
    fit = getattr(trial, which)
    return rejects(heeded(glmcore.marginal_effects(fit, fit.terms[1]))["pvalue"])


def _mean(trial):
    table = heeded(trial.fit.predict_interval(NEW_ROW, scale="link"))
    truth = trial.thresholds - SLOPE * NEW_ROW["x"] if trial.is_ordinal else trial.new_eta
    return misses(table["lower"], table["upper"], truth)


def _observation(trial):
    weights = TRIALS if "weights" in trial.world.options else None
    table = heeded(trial.fit.predict_interval(NEW_ROW, kind="observation", weights=weights))
    return misses(table["lower"], table["upper"], trial.world.sample(trial.rng, trial.new_eta.repeat(20)))


def _goodness(row, trial):
    table = glmcore.goodness_of_fit(trial.fit)
    return rejects((heeded(table) if row == 0 else table)["pvalue"][row])  # Its note is about the deviance.


def _overdispersion(trial):
    """The quasi worlds are overdispersed, so the hypothesis is false there."""
    return np.nan if "quasi" in trial.world.family else rejects(glmcore.overdispersion(trial.fit)["pvalue"])


INDEPENDENT_TESTS = {
    "Wald": partial(_wald, "fit"),
    "limits": partial(_limits, "wald"),
    "profile": partial(_limits, "profile"),
    "anova": partial(_anova, "fit"),
    "drop1": partial(_drop1, "fit"),
    "joint": partial(_contrast, "fit"),
    "effect": partial(_effect, "fit"),
    "mean": _mean,
    "new y": _observation,
    "HC3": partial(_wald, "robust"),
    "HC3 joint": partial(_drop1, "robust"),
    "deviance": partial(_goodness, 0),
    "Pearson": partial(_goodness, 1),
    "overdisp.": _overdispersion,
}
SAMPLED_TESTS = {name: INDEPENDENT_TESTS[name] for name in ("Wald", "limits", "drop1", "effect", "mean")}
CLUSTERED_TESTS = {
    "Wald": partial(_wald, "robust"),
    "anova": partial(_anova, "robust"),
    "drop1": partial(_drop1, "robust"),
    "joint": partial(_contrast, "robust"),
    "effect": partial(_effect, "robust"),
}


def _studies():
    sparse = [replace(world, intercept=SPARSE_INTERCEPT) for world in WORLDS if world.family not in CONTINUOUS]
    for group, n, worlds in [
        ("15 rows", 15, WORLDS),
        ("35 rows", 35, WORLDS),
        ("100 rows", 100, [world for world in WORLDS if world.name in SLOW_TO_SETTLE]),
        ("500 rows", 500, WORLDS),
        ("200 sparse rows", 200, sparse),
    ]:
        for world in worlds:
            yield Study(group, world.name, n - COEFFICIENTS, partial(_independent, world, n), INDEPENDENT_TESTS)
    for clusters in (6, 30):
        for world in WORLDS:
            if "penalty" not in world.options:
                draw = partial(_clustered, world, clusters, clusters // 2)
                yield Study(f"{clusters} clusters", world.name, clusters, draw, CLUSTERED_TESTS)
    for treated in (2, 5, 8, 9, 10):
        draw = partial(_clustered, WORLDS[0], 30, treated)
        yield Study("30 clusters", f"Gaussian, {treated} treated", 30, draw, CLUSTERED_TESTS)
    for world in WORLDS:
        if world.name in SURVEYED:
            for n in (40, 500):
                draw = partial(_sampled, world, n)
                yield Study("sampling weights", f"{world.name}, {n} rows", n - COEFFICIENTS, draw, SAMPLED_TESTS)


STUDIES = list(_studies())
