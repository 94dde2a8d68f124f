"""The tests and intervals of many fits at once. A trial is a batch, in which the first column has no effect."""

from dataclasses import replace
from functools import partial

import numpy as np

import glmcore

from .study import Study, heed, heeded, misses, rejects
from .worlds import TRIALS, WORLDS

FITS = 40  # in a trial
GENE_MEANS = (3.0, 1.5)  # the mean and standard deviation of their logs
GROUP_COEFFICIENTS = 3
UNEVEN = (4, 30)
SUBJECTS = 2000
RARE_INTERCEPT = -4.0  # about 2% of cases
MOST_CARRIERS = 60


def _genes(sizes, theta, rng):
    means = rng.lognormal(*GENE_MEANS, FITS)
    counts = rng.poisson(rng.gamma(theta, means / theta, (sum(sizes), FITS)))
    return glmcore.fit_many(np.repeat([0, 1], sizes), counts, "negative_binomial", threads=1)


def _options(world):
    return {name: TRIALS if name == "weights" else value for name, value in world.options.items()} | {"threads": 1}


def _groups(world, rows, rng):
    X = np.column_stack([np.arange(FITS * rows) % 2, rng.normal(size=FITS * rows)])
    y = world.sample(rng, world.intercept + 0.3 * X[:, 1])
    return glmcore.fit_groups(X, y, np.arange(FITS * rows) // rows, world.family, **_options(world))


def _small_group(world, rng):
    Y = world.sample(rng, np.full((sum(UNEVEN), FITS), world.intercept))
    return glmcore.fit_many(np.repeat([0, 1], UNEVEN), Y, world.family, **_options(world))


def _variants(world, rng):
    x = rng.normal(size=SUBJECTS)
    G = rng.random((SUBJECTS, FITS)) < rng.uniform(3, MOST_CARRIERS, FITS) / SUBJECTS
    return partial(glmcore.scan, x, world.sample(rng, world.intercept + 0.3 * x), G, world.family, **_options(world))


def _scan(test, scan):
    return rejects(scan(test=test).pvalues[:, -1])


def _limits(fits):
    heed(fits.notes)
    return misses(*fits.conf_int()[:, 1].T, 0)


FIT_TESTS = {
    "`pvalues`": lambda fits: rejects(heeded(fits).pvalues[:, 1]),
    "`conf_int`": _limits,
    "`drop1`": lambda fits: rejects(heeded(glmcore.drop1(fits, "x0"))["pvalue"]),
    "`contrast`": lambda fits: rejects(heeded(glmcore.contrast(fits, "x0"))["pvalue"]),
}
SCAN_TESTS = {f"`{test}`": partial(_scan, test) for test in ("wald", "lrt", "score")}

_BY_NAME = {world.name: world for world in WORLDS}
# An estimated power takes the route of `fit`, which is too slow to repeat here.
_BY_NAME["Tweedie"] = replace(_BY_NAME["Tweedie"], family=glmcore.Tweedie(1.5))
_RARE = [
    *(replace(_BY_NAME[name], intercept=RARE_INTERCEPT) for name in ("binary", "Poisson", "Firth, binary")),
    *(_BY_NAME[name] for name in ("negative binomial", "gamma")),
]
_UNEVEN = [
    *(_BY_NAME[name] for name in ("binary", "Firth, binary")),
    *(replace(_BY_NAME[name], intercept=-0.5) for name in ("Poisson", "Firth, Poisson", "negative binomial")),
    replace(_BY_NAME["exponential"], name="gamma of shape 1", family="gamma"),
]

STUDIES = [
    *(
        Study("genes", f"{a} against {b}, theta {theta}", a + b - 2, partial(_genes, (a, b), theta), FIT_TESTS)
        for a, b in ((2, 2), (3, 3), (16, 16), (4, 30))
        for theta in (0.5, 10)
    ),
    *(
        Study("groups", f"{name}, {rows} rows", rows - GROUP_COEFFICIENTS, partial(_groups, world, rows), FIT_TESTS)
        for name, world in _BY_NAME.items()
        for rows in (12, 40)
        if name not in ("multinomial", "ordinal")
    ),
    *(Study("a small group", each.name, sum(UNEVEN) - 2, partial(_small_group, each), FIT_TESTS) for each in _UNEVEN),
    *(Study("rare variants", world.name, SUBJECTS - 3, partial(_variants, world), SCAN_TESTS) for world in _RARE),
]
