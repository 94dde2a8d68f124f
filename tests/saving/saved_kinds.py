"""One model of each kind that a file can hold. As a script, this writes the fixtures of the current format.

A fixture stands for the files that users have kept, so those of a released format are never written again.
"""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse, special

import glmcore
from glmcore._results.saving.archive import FORMAT

FIXTURES = Path(__file__).with_name("fixtures")  # of format 1; each later format has a folder in it
CURRENT_FIXTURES = FIXTURES / f"format{FORMAT}"


def sample(n):
    rng = np.random.RandomState(7)  # whose stream NumPy never changes
    x, z, exposure = rng.normal(size=n), rng.uniform(1, 3, n), rng.uniform(0.5, 2, n)
    group, firm = np.array(["b", "a", "ç"])[np.arange(n) % 3], np.arange(n) % 44
    mu = np.exp(1 + 0.4 * x + 0.3 * (group == "a"))
    count = rng.poisson(mu * rng.gamma(3, 1 / 3, n))
    return {
        "x": x,
        "z": z,
        "exposure": exposure,
        "group": group,
        "firm": firm,
        "year": np.arange(n) % 7,
        "count": count,
        "amount": mu * rng.gamma(4, 0.25, n),
        "cost": rng.gamma(2 * rng.poisson(mu / 2) + 1e-300, 0.5),
        "event": np.where(x + rng.logistic(size=n) > 0, "yes", "no"),
        "grade": np.array(["high", "low", "mid"])[np.digitize(x + rng.logistic(size=n), [-1, 1])],
        "none_in_a": count * (group != "a"),
        "edge": rng.poisson(np.maximum(4 * z - 6, 0)),
        "gappy": np.where(np.arange(n) % 50 == 9, np.nan, x),
    }


def matrix(d):
    return np.column_stack([d["x"], d["z"]])


def table(d):
    return {name: d[name] for name in ("x", "z", "group")}


def scattered(d):
    return sparse.csr_array(matrix(d) * (d["year"] < 3)[:, None])


def near_twins(d):
    return np.column_stack([d["x"], d["x"] + 1e-7 * d["z"]])


class ScaledLogit(glmcore.Link):
    mean_range = (0.0, 1.0)

    def __init__(self, scale):
        self.scale = scale

    def __call__(self, mu):
        return self.scale * special.logit(mu)

    def inverse(self, eta):
        return special.expit(eta / self.scale)

    def inverse_derivative(self, eta):
        return self.inverse(eta) * self.inverse(-eta) / self.scale


class Squared(glmcore.Family):
    support, mean_range, fixed_dispersion = glmcore.Interval(0, np.inf, open_low=True), (0, np.inf), False

    def variance(self, mu):
        return mu**2

    def unit_deviance(self, y, mu):
        return 2 * (y / mu - 1 - np.log(y / mu))


def softplus(values):
    return np.logaddexp(0, values)


FUNCTIONS = {"ScaledLogit": ScaledLogit(2.0), "Squared": Squared(), "softplus": softplus}


def from_arrays(columns, y, family, **options):
    return lambda d: (glmcore.fit(columns(d), d[y], family, **options), columns(d))


def from_formula(formula, family, then=lambda fit, d: fit, **options):
    return lambda d: (then(glmcore.glm(formula, d, family, **options), d), d)


def stepped_array(d):
    X = np.column_stack([d["z"], d["x"], d["exposure"]])
    return glmcore.step(glmcore.fit(X, d["amount"], "gamma", link="log")), X


def streamed(d):
    X, y = matrix(d), d["count"]
    return glmcore.fit_chunks(lambda: ((X[i : i + 100], y[i : i + 100]) for i in range(0, len(y), 100)), "poisson"), X


# Each takes the sample, and gives a Fit and data for it to predict.
KINDS = {
    "array": from_arrays(matrix, "amount", "gaussian"),
    "no_intercept": from_arrays(matrix, "amount", "gamma", link="log", intercept=False),
    "sparse": from_arrays(scattered, "count", "quasipoisson"),
    "ill_conditioned": from_arrays(near_twins, "count", "poisson"),
    "table": from_arrays(table, "event", glmcore.Binomial("probit", success="no")),
    "intercept_only": from_formula("amount ~ 1", "inverse_gaussian"),
    "splines": from_formula(
        "count ~ bs(x, 4) + ns(z, 3):C(group, contr.sum) + poly(year, 2) + offset(log(exposure))", "poisson"
    ),
    "dropped_rows": from_formula("amount ~ gappy", "gamma", link=glmcore.Power(0.25), weights="exposure"),
    "large_factor": from_formula("count ~ x + C(firm)", "poisson"),
    "aliased": from_formula("count ~ x + I(2 * x) + z", "poisson"),
    "separated": from_formula("none_in_a ~ x + group", "poisson"),
    "absorbed": from_formula("none_in_a ~ x + z + I(firm // 2) | firm + group:year", "poisson"),
    "boundary": from_formula("edge ~ z", "poisson", link="identity"),
    "fixed": from_formula("count ~ x + z", "poisson", bounds={"z": (0.1, 0.1)}),
    "robust": from_formula("count ~ x + group", "poisson", lambda fit, d: fit.robust()),
    "clustered": from_formula("count ~ x + C(firm)", "poisson", lambda fit, d: fit.robust(cluster=d["year"])),
    "nested_in_clusters": from_formula("count ~ x + group", "poisson", lambda fit, d: fit.robust(cluster=d["group"])),
    "sampled": from_formula("count ~ x", "poisson", sampling_weights="exposure"),
    "exposure": from_formula("count ~ x + I(group == 'a') * z", "poisson", exposure="exposure"),
    "given_theta": from_formula("count ~ x", glmcore.NegativeBinomial(3.0, "negative_binomial")),
    "estimated_theta": from_formula("count ~ x", "negative_binomial"),
    "infinite_theta": from_formula("I(year % 2 + 4) ~ x", "negative_binomial"),
    "estimated_power": from_formula("cost ~ x", glmcore.Tweedie(None)),
    "multinomial": from_formula("grade ~ x + group", "multinomial"),
    "multinomial_limit": from_formula("group ~ x + I(2 * x) + I(none_in_a > 0)", "multinomial"),
    "multinomial_robust": from_formula("grade ~ x", "multinomial", lambda fit, d: fit.robust(cluster=d["firm"])),
    "multinomial_large_factor": from_formula("grade ~ x + C(firm)", "multinomial"),
    "ordinal": from_formula("C(grade, levels=['high', 'low', 'mid']) ~ x + group", "ordinal", link="probit"),
    "zero_inflated": from_formula(
        "I(count * (year > 1)) ~ x + group", "negative_binomial", zero="~ group + z + offset(log(exposure))"
    ),
    "hurdle": from_formula("count ~ x", "negative_binomial", hurdle="~ x", dispersion="~ z"),
    "beta": lambda d: (glmcore.fit(matrix(d), d["amount"] / (3 + d["amount"]), "beta", link="probit"), matrix(d)),
    "stepped_formula": from_formula("amount ~ x + z + group", "gamma", lambda fit, d: glmcore.step(fit), link="log"),
    "stepped_array": stepped_array,
    "lasso": from_formula("count ~ x + z + C(firm)", "poisson", penalty=glmcore.ElasticNet(0.05)),
    "smooth": from_formula("amount ~ x + z", "gaussian", penalty=glmcore.Quadratic([[2, -1], [-1, 2]])),
    "smooths": from_formula("count ~ s(x, k=5) + group + s(z, k=4, by=group) + te(z, exposure, k=3)", "poisson"),
    "shapes": from_formula("amount ~ s(x, k=6, shape='increasing') + C(year, shape='decreasing')", "gamma", link="log"),
    "random": from_formula("count ~ x + (x || firm) + (1 | group:year)", "negative_binomial"),
    "firth": from_formula("none_in_a ~ x + group", "poisson", penalty=glmcore.Firth()),
    "streamed": streamed,
    "own_function": from_formula("count ~ softplus(x)", "poisson"),
    "own_link": from_formula("event ~ x", "binomial", link=ScaledLogit(2.0)),
    "own_family": from_formula("amount ~ x", Squared("sqrt")),
}


@cache
def fitted(kind, n=400):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", glmcore.GLMWarning)
        return KINDS[kind](sample(n))


if __name__ == "__main__":
    CURRENT_FIXTURES.mkdir(exist_ok=True)
    for kind in KINDS:
        fitted(kind)[0].save(CURRENT_FIXTURES / f"{kind}.glm")
    print(f"wrote {len(KINDS)} files in {CURRENT_FIXTURES}")
