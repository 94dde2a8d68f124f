"""Which families and links each peer has built in, and how it spells them."""

from typing import Any

import numpy as np

from bench.problems import EXPONENTS, THETA, TWEEDIE_POWER, Array, FrameProblem, MatrixProblem

Problem = MatrixProblem | FrameProblem

MAX_ITER = 10_000  # only the tolerance stops a peer
_VARIANCE_POWERS = {"gaussian": 0, "poisson": 1, "tweedie": TWEEDIE_POWER, "gamma": 2, "inverse_gaussian": 3}
_GLMM_LINKS = {
    "gaussian": ("identity",),
    "binomial": ("logit", "probit", "cloglog"),
    "poisson": ("log",),
    "gamma": ("log", "inverse"),
    "inverse_gaussian": ("log", "inverse_squared"),
    "negative_binomial": ("log",),
}
_STATSMODELS_LINKS = {
    "cloglog": "CLogLog",
    "loglog": "LogLog",
    "cauchit": "Cauchy",
    "inverse": "InversePower",
    "inverse_squared": "InverseSquared",
}


def has_one_predictor(problem: Problem) -> bool:
    """No classes, and no theta to estimate."""
    return problem.family not in ("multinomial", "negative_binomial")


def in_sklearn(problem: Problem) -> bool:
    if problem.offset is not None:
        return (problem.family, problem.link) == ("poisson", "log")
    if problem.family in _VARIANCE_POWERS:
        return problem.link in ("identity", "log")
    return problem.link in ("logit", "multinomial")


def as_rates(y: Array, weights: Array | None, offset: Array | None) -> tuple[Array, Array | None]:
    """scikit-learn has no offsets, but a Poisson rate weighted by its exposure has the same likelihood."""
    if offset is None:
        return y, weights
    exposure = np.exp(offset)
    return y / exposure, exposure if weights is None else weights * exposure


def sklearn_model(family: str, solver: str, tol: float, link: str = "auto") -> Any:
    from sklearn import linear_model

    settings = {"solver": solver, "tol": tol, "max_iter": MAX_ITER}
    if family in ("binomial", "multinomial"):
        return linear_model.LogisticRegression(C=float("inf"), **settings)
    if family in ("poisson", "gamma") and link != "identity":
        return getattr(linear_model, f"{family.title()}Regressor")(alpha=0, **settings)
    return linear_model.TweedieRegressor(power=_VARIANCE_POWERS[family], link=link, alpha=0, **settings)


def in_glum(problem: Problem) -> bool:
    return has_one_predictor(problem) and problem.link in (
        "log",
        "logit",
        "cloglog",
        "identity",
        "inverse",
        "inverse_squared",
    )


def glum_model(family: str, solver: str, tol: float, link: str = "auto", **keywords: Any) -> Any:
    import glum

    families = {
        "inverse_gaussian": glum.InverseGaussianDistribution(),
        "tweedie": glum.TweedieDistribution(TWEEDIE_POWER),
        "known_theta": glum.NegativeBinomialDistribution(1 / THETA),
    }
    return glum.GeneralizedLinearRegressor(
        family=families.get(family, family),
        link=glum.TweedieLink(1 - EXPONENTS[link]) if EXPONENTS.get(link, 1) != 1 else link,
        alpha=0,
        solver=solver,
        gradient_tol=tol,
        max_iter=MAX_ITER,
        drop_first=True,
        **keywords,
    )


def in_rustystats(problem: Problem) -> bool:
    return problem.link in ("identity", "log", "logit", "multinomial")


def rustystats_model(problem: Problem) -> dict[str, Any]:
    model: dict[str, Any] = {"family": problem.family, "link": problem.link}
    if problem.family == "known_theta":
        model.update(family="negativebinomial", theta=THETA)
    if problem.family in ("tweedie", "inverse_gaussian"):
        model.update(family="tweedie", var_power=_VARIANCE_POWERS[problem.family], allow_extended_tweedie=True)
    return model


def in_glmm(problem: Problem) -> bool:
    return problem.link in _GLMM_LINKS.get(problem.family, ())


def glmm_model(problem: Problem) -> dict[str, Any]:
    family = problem.family.replace("_", "")
    return {"family": family, "link": problem.link, "weights": problem.weights, "anova_test": "Wald"}


def statsmodels_family(problem: Problem) -> Any:
    from statsmodels.genmod import families

    if problem.link == "cube_root":
        link = families.links.Power(EXPONENTS["cube_root"])
    elif problem.link == "negative_binomial":
        link = families.links.NegativeBinomial(1 / THETA)
    else:
        link = getattr(families.links, _STATSMODELS_LINKS.get(problem.link, problem.link.title()))()
    if problem.family == "known_theta":
        return families.NegativeBinomial(link, 1 / THETA, check_link=False)
    if problem.family == "tweedie":
        return families.Tweedie(link, TWEEDIE_POWER, check_link=False)
    return getattr(families, problem.family.title().replace("_", ""))(link, check_link=False)
