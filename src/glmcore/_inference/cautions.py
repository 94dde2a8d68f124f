"""What a result says when its standard test is known to reject too often. `python -m calibration` checks these rules.

The functions return sentences. `df` is the degrees of freedom of the largest test in the result.
"""

from __future__ import annotations

from collections.abc import Sequence

from .._data.source import Source
from .._design.schema import Shrunk
from .._likelihoods import likelihood_of
from .._optimise.estimate import Estimate
from .._optimise.smoothing import with_positions
from ..families import Binomial, Family, Gamma, Gaussian, InverseGaussian, Poisson
from .sandwich import Robust

LEVEL = 0.05
TOLERABLE = 0.06  # what a test at that level may reject by the formulas here, which fall a little short of simulations
FEW_CLUSTERS = 30
ROWS_PER_DF = 3  # of a variance that comes from skewed residuals, or weights them unequally as a sandwich does
SKEWED_SANDWICH_ROWS = 10  # for each degree of freedom, if it does both
SKEWED_DISPERSION = 0.5  # of the gamma: with less, Wald tests hold their level from 30 residual degrees of freedom
FEW_TRIALS = 50  # for each absorbed level: with fewer, the bias in a logit coefficient passes 2%
FEW_ROWS_FOR_SMOOTHS = 100  # residual degrees of freedom: with fewer, a smooth's F test rejects 7% or more
PART_ROWS = 25  # for each coefficient of a likelihood in parts: with fewer, a test on one degree of freedom rejects 7%
FEW_EVENTS = 4  # for each coefficient: with fewer, a likelihood ratio on one degree of freedom rejects 7%
FEW_EVENTS_FOR_EFFECTS = 12  # the same for a marginal effect, whose standard error shrinks as it grows


def is_liberal(df: float, variance_df: float, bias: float = 1.0) -> bool:
    """For a chi-square whose variance is an estimate on `variance_df`, and is on average `bias` times the truth."""
    from scipy.special import chdtri, fdtrc

    return bool(fdtrc(df, variance_df, bias * chdtri(df, LEVEL) / df) > TOLERABLE)


def _cluster_cautions(clusters: int, df: int) -> list[str]:
    """A joint test is at best Hotelling's, whose F is (G - df) / (G - 1) times as large and has G - df degrees."""
    from scipy.special import fdtrc, fdtri

    notes = []
    if clusters < FEW_CLUSTERS:
        notes.append(f"With only {clusters} clusters, tests can reject too often and limits be too narrow.")
    critical = fdtri(df, clusters - 1, 1 - LEVEL) * (clusters - df) / (clusters - 1)
    if (level := fdtrc(df, clusters - df, critical)) > TOLERABLE:
        notes.append(
            f"A joint test of {df:,} constraints on {clusters:,} clusters rejects too often: {level:.0%} or more at "
            f"the {LEVEL:.0%} level. Test fewer at once."
        )
    return notes


def _theta_cautions(estimate: Estimate, df: int) -> list[str]:
    """Like the Gaussian's by maximum likelihood, the variance that theta gives is too small by df_resid / nobs."""
    if not (estimate.family_parameters and estimate.family.fixed_dispersion):
        return []
    if not is_liberal(df, estimate.df_resid, estimate.df_resid / estimate.nobs):
        return []
    return [
        "Theta is taken as known, and with so few rows for each coefficient its estimate is too high. Tests can reject "
        "too often and limits be too narrow. The quasi-Poisson family and robust() allow for that."
    ]


def _part_cautions(estimate: Estimate, df: int) -> list[str]:
    """Each part is estimated by maximum likelihood, and its error is ignored in the tests of the others."""
    if len(estimate.family.parts) == 1 or estimate.nobs >= PART_ROWS * df**0.5 * estimate.rank:
        return []
    return [
        "With so few rows for each coefficient of these parts, tests can reject too often and limits be too narrow."
    ]


def variance_cautions(estimate: Estimate, groups: Sequence[Shrunk]) -> list[str]:
    """A variance on its bound gives the tests nothing to allow for, and maximum likelihood often puts it there."""
    if (strengths := estimate.strengths) is None or strengths.is_restricted:
        return []
    return [
        f"The variance of {group.name} is 0, which with {group.width} levels may be chance. Tests of what varies only "
        "between them can then reject too often. method='reml' does better."
        for group, own in with_positions(groups)
        if group.is_random and strengths.is_infinite[own].all() and group.width < FEW_CLUSTERS
    ]


def smooth_cautions(estimate: Estimate) -> list[str]:
    """A curve that follows the noise also lowers the dispersion that it is tested against."""
    if estimate.family.fixed_dispersion or estimate.df_resid >= FEW_ROWS_FOR_SMOOTHS:
        return []
    return ["With so few rows, the F test of a smooth can reject too often: up to about 10% at the 5% level."]


def is_skewed(family: Family, dispersion: float) -> bool:
    """Whether the observed information strays far from the expected one, which the standard errors come from."""
    is_wide = isinstance(family, Gamma) and dispersion > SKEWED_DISPERSION
    return (is_wide or isinstance(family, InverseGaussian)) and not family._model.canonical


def _rows_per_df(estimate: Estimate, robust: Robust | None) -> int | None:
    """How many rows give one degree of freedom to a Wald test's variance. None if its reference allows for that."""
    family = estimate.family
    if robust is None:
        return ROWS_PER_DF if is_skewed(family, estimate.dispersion) else None
    if family.response == "number" and not isinstance(family, Gaussian):
        return SKEWED_SANDWICH_ROWS
    return ROWS_PER_DF if family.fixed_dispersion else None


def _incidental_cautions(estimate: Estimate) -> list[str]:
    """Levels of few trials are each estimated with an error that does not average out (Neyman and Scott 1948)."""
    absorbed = estimate.absorbed
    if absorbed is None or estimate.family.response != "binomial" or absorbed.level_weight >= FEW_TRIALS:
        return []
    return [
        f"There are only {absorbed.level_weight:.3g} trials for each absorbed level. That biases the coefficients away "
        "from 0, by about one part in so many, and by a factor of 2 in matched pairs. Tests of other values than 0 can "
        "reject far too often, and those of 0 somewhat. The Poisson and Gaussian families have no such bias."
    ]


def wald_cautions(estimate: Estimate, robust: Robust | None, df: int) -> list[str]:
    return _incidental_cautions(estimate) + _variance_cautions(estimate, robust, df)


def _variance_cautions(estimate: Estimate, robust: Robust | None, df: int) -> list[str]:
    if robust is not None and robust.clusters is not None:
        return _cluster_cautions(robust.clusters, df)
    if len(estimate.family.parts) > 1:
        return _part_cautions(estimate, df)
    rows_per_df = _rows_per_df(estimate, robust)
    if rows_per_df is not None and is_liberal(df, estimate.df_resid / rows_per_df):
        return ["With so few rows, these Wald tests can reject too often and limits be too narrow."]
    return _theta_cautions(estimate, df) if robust is None else []


def _dispersion_cautions(estimate: Estimate, df: int) -> list[str]:
    """For a statistic that is referred to the chi-square or the normal, whatever the dispersion."""
    variance_df = estimate.df_resid / (1 if isinstance(estimate.family, Gaussian) else ROWS_PER_DF)
    if estimate.family.fixed_dispersion or not is_liberal(df, variance_df):
        return []
    return [
        "The dispersion is taken as known, so with so few rows tests can reject too often and limits be too narrow. "
        "F tests and Wald limits allow for its error."
    ]


def ratio_cautions(estimate: Estimate, source: Source, df: int = 1, test: str = "lrt") -> list[str]:
    """For the tests that compare two fits: "lrt", "f" or "score"."""
    notes = _incidental_cautions(estimate) + _theta_cautions(estimate, df) + _part_cautions(estimate, df)
    if test != "score":
        # Few events inflate each degree of freedom alike, while the statistic's spread grows only as their root.
        notes += _event_cautions(estimate, source, FEW_EVENTS * df**0.5)
    if test != "f":
        notes += _dispersion_cautions(estimate, df)
    return notes


def effect_cautions(estimate: Estimate, source: Source) -> list[str]:
    """For marginal effects on a probability."""
    return [] if estimate.family.response == "number" else _event_cautions(estimate, source, FEW_EVENTS_FOR_EFFECTS)


def _event_cautions(estimate: Estimate, source: Source, needed: float) -> list[str]:
    """`needed` is the events for each coefficient that the test needs."""
    events = None if estimate.penalised is not None else likelihood_of(estimate).events(source)
    columns = (estimate.rank - estimate.absorbed_rank) / estimate.layout.predictors
    if events is None or not events < needed * columns * estimate.dispersion:
        return []
    cure = firth_cure(estimate.family) if estimate.absorbed is None else ""
    return [f"With so few events for each coefficient, these tests can reject too often.{cure}"]


def firth_cure(family: Family) -> str:
    return " Firth's penalty mends that." * (type(family) in (Binomial, Poisson))
