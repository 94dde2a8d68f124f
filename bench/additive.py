"""Simulated and real data for additive models, and the loss that judges their fits. Nothing here uses glmcore."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bench.datasets import motor_policies, sample_response
from bench.options import Options
from bench.problems import Array

K = 10  # the size of a smooth's basis: the default of both glmcore and mgcv
TENSOR_K = 7  # of each margin


@dataclass(frozen=True)
class Additive:
    """A pandas frame with the response in its first column, "y". Every basis is a cubic regression spline."""

    frame: pd.DataFrame
    family: str
    smooths: tuple[str, ...]
    tensor: tuple[str, ...] = ()
    factors: tuple[str, ...] = ()
    offset: str | None = None

    @property
    def formula(self) -> str:
        """Read alike by glmcore and mgcv. It leaves out the offset."""
        terms = [f's({name}, bs="cr", k={K})' for name in self.smooths]
        if self.tensor:
            terms.append(f"te({', '.join(self.tensor)}, k={TENSOR_K})")
        return "y ~ " + " + ".join([*terms, *self.factors])

    @property
    def shape(self) -> str:
        return f"{len(self.frame):,} × {len(self.smooths) + len(self.tensor) + len(self.factors)}"

    def knots(self, name: str) -> Array:
        """Even quantiles of the distinct values, where glmcore and `gam` put them. `bam` would round first."""
        count = TENSOR_K if name in self.tensor else K
        return np.quantile(np.unique(self.frame[name]), np.linspace(0, 1, count))


def aic(deviance: float, edf: float) -> float:
    """Less a constant. The deviance alone would favour whichever fit smooths least."""
    return float(deviance + 2 * edf)


def motor_claims(options: Options) -> Additive:
    policies = motor_policies(options)
    smooths = ("DrivAge", "VehAge", "BonusMalus", "LogDensity")
    factors = ("VehGas", "VehBrand", "Region")
    policies = policies.assign(
        y=policies["ClaimNb"], LogDensity=np.log(policies["Density"]), LogExposure=np.log(policies["Exposure"])
    )
    frame = policies[["y", "LogExposure", *smooths]].astype(float)
    frame = frame.join(policies[list(factors)].astype("str").astype("category"))
    return Additive(frame, "poisson", smooths, factors=factors, offset="LogExposure")


def curves(n: int, options: Options, *, has_tensor: bool) -> Additive:
    """Logistic in a wave, a bowl, a bump and perhaps a twisted surface, all of uniform columns."""
    rng = options.rng()
    a, b, c, u, v = rng.random((5, options.rows(n)))
    columns = {"a": a, "b": b, "c": c}
    eta = np.sin(2 * np.pi * a) + (2 * b - 1) ** 2 + np.exp(-((6 * c - 3) ** 2)) - 1
    surface = {"u": u, "v": v} if has_tensor else {}
    if has_tensor:
        eta += np.sin(np.pi * u) * np.cos(2 * np.pi * u * v)
    y = sample_response(rng, "binomial", special.expit(eta))
    return Additive(pd.DataFrame({"y": y, **columns, **surface}), "binomial", tuple(columns), tuple(surface))
