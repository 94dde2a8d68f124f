"""Random problems in parts, or with ordered classes. The seed alone fixes a case."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

import glmcore

from . import densities
from .densities import COUNTS, POWER, THETA

MODELS = [  # the family, its links, and its later parts
    *[("ordinal", ("logit", "probit", "cloglog", "loglog"), ())] * 2,
    *[("poisson", ("log",), (part,)) for part in ("zero", "zero", "hurdle")],
    *[("known_theta", ("log",), (part,)) for part in ("zero", "hurdle")],
    *[("negative_binomial", ("log",), (part, "dispersion")) for part in ("zero", "zero", "zero", "hurdle", "hurdle")],
    ("negative_binomial", ("log",), ("dispersion",)),
    ("gamma", ("log", "log", "inverse"), ("hurdle", "dispersion")),
    *[("beta", ("logit", *densities.LOG_TAILS), ("dispersion",))] * 2,
    ("gaussian", ("identity", "identity", "log"), ("dispersion",)),
    ("gamma", ("log", "log", "inverse"), ("dispersion",)),
    ("inverse_gaussian", ("log",), ("dispersion",)),
    ("tweedie", ("log",), ("dispersion",)),
]
LARGE = 60_000  # rows, which are enough for the subsamples
KINDS = (
    *("no_inflation", "no_overdispersion", "level_of_zeros", "level_of_ones", "level_without_zeros", "separation"),
    *("aliased", "scaled", "leverage", "outlier", "weights", "frequencies", "offsets", "large", "small", "units"),
)


@dataclass
class Case:
    family: str
    link: str
    terms: dict  # of each part
    kinds: list
    frame: pd.DataFrame = None  # with the response y, the factor A, and any weights w, frequencies f and offsets
    eta: dict = field(default_factory=dict)  # of each part, from which y was drawn

    def __str__(self):
        formulas = ", ".join(f"{part} {self.formula(part)}" for part in self.terms)
        return f"{self.family}/{self.link}, {len(self.frame)} rows, {formulas}, {'+'.join(self.kinds)}"

    def formula(self, part):
        offset = [f"offset(o_{part})"] * (f"o_{part}" in self.frame)
        return "~ " + (" + ".join([*self.terms[part], *offset]) or "1")

    def column(self, name, default):
        return self.frame[name].to_numpy(float) if name in self.frame else np.full(len(self.frame), default)

    def fit(self, rows=slice(None), **options):
        given = {"known_theta": glmcore.NegativeBinomial(THETA), "tweedie": glmcore.Tweedie(POWER)}
        family = given.get(self.family) or glmcore.get_family(self.family, self.link)
        options |= {part: self.formula(part) for part in self.terms if part != "mean"}
        options |= {key: name for key, name in (("weights", "w"), ("freq_weights", "f")) if name in self.frame}
        return glmcore.glm("y " + self.formula("mean"), self.frame.iloc[rows], family, **options)

    def columns(self, part):
        """By the names of their coefficients."""
        columns = {"Intercept": np.ones(len(self.frame))}
        for term in self.terms[part]:
            values = self.frame[term]
            levels = values.cat.categories[1:] if term == "A" else ()
            columns |= {f"A[T.{level}]": values == level for level in levels} if term == "A" else {term: values}
        return {("" if part == "mean" else part + ".") + name: np.asarray(v, float) for name, v in columns.items()}


def _signal(rng, case, part):
    X = np.column_stack(list(case.columns(part).values()))
    signal = X[:, 1:] @ rng.normal(size=X.shape[1] - 1)
    return (signal - signal.mean()) / (signal.std() or 1) * rng.choice([0, 0.4, 0.4, 1])


def _predictors(rng, case):
    kinds = case.kinds
    eta = {part: _signal(rng, case, part).clip(-4, 4) + case.column(f"o_{part}", 0.0) for part in case.terms}
    if case.link == "log":
        eta["mean"] += 5 if "large" in kinds else -1.5 if "small" in kinds else 1
    elif case.link == "inverse":
        eta["mean"] = np.exp(eta["mean"] / 2)
    elif case.family == "beta":
        eta["mean"] = eta["mean"] / 2 + ("large" in kinds) - 1.5 * ("small" in kinds)
    if "dispersion" in eta:
        eta["dispersion"] += rng.uniform(-2, 0.5) - 1.5 * (case.family == "beta") - 8 * ("no_overdispersion" in kinds)
    if "zero" in eta:
        eta["zero"] += -12 if "no_inflation" in kinds else rng.uniform(-2, 1)
    return eta


def _amounts(rng, family, mu, phi):
    match family:
        case "poisson":
            return rng.poisson(mu)
        case "negative_binomial" | "known_theta":
            return rng.poisson(rng.gamma(1 / phi, mu * phi))
        case "gaussian":
            return rng.normal(mu, np.sqrt(phi))
        case "gamma":
            return np.maximum(rng.gamma(1 / phi, mu * phi), 1e-30)
        case "inverse_gaussian":
            return rng.wald(mu, 1 / phi)
        case "tweedie":
            number = rng.poisson(mu ** (2 - POWER) / (phi * (2 - POWER)))
            return rng.gamma(number * (2 - POWER) / (POWER - 1), phi * (POWER - 1) * mu ** (POWER - 1))
    return rng.beta(mu / phi + 1e-3, (1 - mu) / phi + 1e-3).clip(1e-12, 1 - 1e-12)


def _response(rng, case):
    eta = case.eta
    n = len(case.frame)
    if case.family == "ordinal":
        latent = 2 * eta["mean"] + rng.logistic(size=n) * (0.01 if "separation" in case.kinds else 1)
        return np.searchsorted(np.quantile(latent, np.sort(rng.uniform(0.05, 0.95, rng.integers(2, 6)))), latent)
    phi = np.exp(eta["dispersion"]) if "dispersion" in eta else 1 / THETA
    y = _amounts(rng, case.family, densities.mean(case.link, eta["mean"]), phi)
    if "hurdle" in eta:
        y = np.where(y == 0, 1, y)
    for part, sign in (("zero", 1), ("hurdle", -1)):
        if part in eta:
            is_zero = rng.random(n) < special.expit(sign * eta[part])
            y = np.where(case.frame["x"] > 0.5 if "separation" in case.kinds else is_zero, 0, y)
    return y


def _spoil(rng, case, y):
    """Give the response its hardness."""
    kinds = case.kinds
    is_discrete = case.family in (*COUNTS, "ordinal")
    levels = case.frame["A"].cat.codes.to_numpy()
    if "level_of_zeros" in kinds and (is_discrete or "hurdle" in case.terms or case.family == "tweedie"):
        y[levels == rng.integers(2)] = 0
    if "level_of_ones" in kinds:
        chosen = levels == rng.integers(2)
        y[chosen] = np.minimum(y[chosen], 1) if is_discrete else 0.5
    if "level_without_zeros" in kinds and is_discrete:
        y[(levels == rng.integers(2)) & (y == 0)] = 2
    if "outlier" in kinds:
        far = {"ordinal": y.max(), "beta": 1e-9}.get(case.family, 30 * np.ceil(np.abs(y).max()))
        y[np.argmin(case.eta["mean"]) if case.family == "ordinal" else rng.integers(len(y))] = far
    if "units" in kinds and not is_discrete and case.family != "beta" and "offsets" not in kinds:
        y *= 10.0 ** rng.choice([-6, -3, 3, 6])
    return y


def draw(seed):
    rng = np.random.default_rng([seed, len(MODELS)])
    family, links, later = MODELS[rng.integers(len(MODELS))]
    kinds = sorted(map(str, rng.choice(KINDS, rng.integers(4), replace=False)))
    n = int(rng.choice([25, 60, 150, 400] if family != "tweedie" else [25, 60]))
    if seed % 100 == 0 and family != "tweedie":
        n = LARGE
    terms = {"mean": [name for name in ("x", "z", "A") if rng.random() < 0.7]}
    for part in later:
        share = 0.15 if part == "dispersion" and len(later) > 1 else 0.5
        terms[part] = [name for name in ("x", "z", "A") if rng.random() < share]
    case = Case(family, str(rng.choice(links)), terms, kinds)
    x = rng.standard_t(2, n) if "leverage" in kinds else rng.normal(size=n)
    levels = rng.permutation(np.arange(n) % rng.integers(2, 5))
    frame = case.frame = pd.DataFrame(
        {"x": x, "z": rng.normal(x / 2), "A": pd.Categorical.from_codes(levels, [*"abcd"][: levels.max() + 1])}
    )
    for part in terms:
        if "offsets" in kinds and rng.random() < 0.7 and (part, case.link) != ("mean", "inverse"):
            frame[f"o_{part}"] = rng.normal(0, 0.5, n)
    case.eta = _predictors(rng, case)
    frame["y"] = _spoil(rng, case, _response(rng, case).astype(float))
    if "aliased" in kinds:
        frame["twin"] = 2 * frame["x"] - 1
        terms[rng.choice(list(terms))].append("twin")
    if "scaled" in kinds:
        frame["z"] = (frame["z"] + rng.choice([0, 1e2, 1e5])) * 10.0 ** rng.integers(-8, 9)
    if "weights" in kinds:  # Whole ones keep a mean of counts whole when it is multiplied by them.
        frame["w"] = rng.integers(0, 4, n) if family in COUNTS else rng.lognormal(0, 1, n) * (rng.random(n) < 0.9)
    if "frequencies" in kinds:
        frame["f"] = rng.integers(0, 5, n)
    return case
