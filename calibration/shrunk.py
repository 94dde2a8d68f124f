"""The tests and intervals of models with smooths or random effects.

A trial has several responses on the same columns, so that each hypothesis is true of one. Only `x` has an effect.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

import glmcore

from .study import Study, heed, heeded, misses, rejects
from .worlds import TRIALS, WORLDS, World

FAMILIES = ("Gaussian", "binary", "binomial", "Poisson", "gamma")
SPARSE_INTERCEPT = -1.2  # a mean of about 0.3
SLOPE = 0.6  # over the whole range of x
AMPLITUDE = 0.8  # of the curve, which is one period of a sine
ROWS = (25, 50, 200)
USUAL_EDF = 8  # of CURVES
GROUPS = (8, 40)
GROUP_ROWS = (2, 14)  # the fewest and the most
GROUP_SD = 0.6  # on the link's scale
CURVES = "curved ~ v + s(x) + s(z)"
MIXED = "grouped ~ x + v + arm + C(kind) + (1 | g)"


@dataclass
class Trial:
    world: World
    data: dict
    fits: dict = field(default_factory=dict)

    def fit(self, formula):
        if formula not in self.fits:
            self.fits[formula] = glmcore.glm(formula, self.data, self.world.family, **self.world.options)
        return self.fits[formula]


def _curve(world, x):
    return world.intercept + AMPLITUDE * np.sin(2 * np.pi * x)


def _line(world, x):
    return world.intercept + SLOPE * (x - 0.5)


def _independent(world, n, rng):
    data = {name: rng.random(n) for name in ("x", "z", "u")}
    data["v"] = rng.normal(size=n)
    data["f"] = np.array(["a", "b"])[np.arange(n) % 2]
    data["trials"] = np.full(n, TRIALS)
    data["flat"] = world.sample(rng, np.full(n, world.intercept))
    data["straight"] = world.sample(rng, _line(world, data["x"]))
    data["curved"] = world.sample(rng, _curve(world, data["x"]))
    return Trial(world, data)


def _grouped(world, groups, rng):
    g = np.arange(groups).repeat(rng.integers(*GROUP_ROWS, size=groups, endpoint=True))
    trial = _independent(world, len(g), rng)
    data = trial.data
    data["g"] = g
    data["arm"] = g % 2
    data["kind"] = g % 3
    data["size"] = rng.random(groups)[g]
    data["grouped"] = world.sample(rng, _line(world, data["x"]) + rng.normal(0, GROUP_SD, groups)[g])
    return trial


def _smooths(formula, trial, first=0):
    """The smooths before the `first` have an effect."""
    fit = trial.fit(formula)
    heed(fit._wald_notes())
    return rejects(heeded(fit.smooths)["pvalue"][first:])


def _wald(formula, name, trial):
    fit = trial.fit(formula)
    heed(fit._wald_notes())
    return rejects(fit.pvalues[fit.names.index(name)])


def _limits(formula, truths, trial):
    fit = trial.fit(formula)
    heed(fit._wald_notes())
    lower, upper = fit.conf_int()[[fit.names.index(name) for name in truths]].T
    return misses(lower, upper, np.array(list(truths.values())))


def _drop1(formula, term, trial):
    return rejects(heeded(glmcore.drop1(trial.fit(formula), term))["pvalue"])


def _anova(small, big, trial):
    return rejects(heeded(glmcore.anova(trial.fit(small), trial.fit(big)))["pvalue"])


def _enough_knots(trial):
    return rejects(heeded(glmcore.check_smooths(trial.fit(CURVES)))["pvalue"])


def _band(formula, truth, trial):
    """At each row. A band promises its level on average across the curve, and not at any one point."""
    table = heeded(trial.fit(formula).predict_interval(trial.data, scale="link"))
    return misses(table["lower"], table["upper"], truth(trial.world, trial.data["x"]))


SMOOTH_TESTS = {
    "s": partial(_smooths, "flat ~ s(z)"),
    "beside": partial(_smooths, CURVES, first=1),
    "te": partial(_smooths, "flat ~ te(z, u)"),
    "by": partial(_smooths, "flat ~ f + s(z, by=f)"),
    "cyclic": partial(_smooths, "flat ~ s(z, bs='cc')"),
    "shape": partial(_smooths, "flat ~ s(z, shape='increasing')"),
    "Wald": partial(_wald, CURVES, "v"),
    "limits": partial(_limits, CURVES, {"v": 0}),
    "line": partial(_anova, "straight ~ x", "straight ~ s(x)"),
    "two": partial(_anova, "flat ~ v", "flat ~ v + s(z) + s(u)"),
    "knots": _enough_knots,
    "band": partial(_band, "curved ~ s(x)", _curve),
}
RANDOM_TESTS = {
    "between": partial(_wald, MIXED, "arm"),
    "within": partial(_wald, MIXED, "v"),
    "limits between": partial(_limits, MIXED, {"arm": 0}),
    "limits within": partial(_limits, MIXED, {"x": SLOPE, "v": 0}),
    "joint": partial(_drop1, MIXED, "C(kind)"),
    "variance": partial(_drop1, "straight ~ x + (1 | g)", "(1 | g)"),
    "slopes": partial(_drop1, "grouped ~ x + v + (1 | g) + (0 + v | g)", "(0 + v | g)"),
    "s between": partial(_smooths, "grouped ~ x + s(size, k=5) + (1 | g)"),
    "s within": partial(_smooths, "grouped ~ x + s(z) + (1 | g)"),
}


def _studies():
    named = {world.name: world for world in WORLDS}
    worlds = [named[name] for name in FAMILIES]
    worlds.append(replace(named["Poisson"], name="sparse Poisson", intercept=SPARSE_INTERCEPT))
    for n in ROWS:
        for world in worlds:
            yield Study(
                f"smooths of {n} rows", world.name, n - USUAL_EDF, partial(_independent, world, n), SMOOTH_TESTS
            )
    for groups in GROUPS:
        for world in worlds:
            yield Study(f"{groups} random levels", world.name, groups, partial(_grouped, world, groups), RANDOM_TESTS)


STUDIES = list(_studies())
