"""From estimates and standard errors to statistics, p-values and limits."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._optimise.estimate import Estimate
from .._types import Floats
from ..errors import InputError
from .sandwich import Robust


def check_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")


def _is_normal(df: Any) -> bool:
    return bool((df == inf).all() if isinstance(df, np.ndarray) else df == inf)


def t_reach(df: Any, level: float) -> Any:
    """How many standard errors a two-sided interval reaches: by Student's t, which is the normal if df is infinite."""
    from scipy.special import ndtri, stdtrit

    check_level(level)
    tail = (1 - float(level)) / 2
    return -(ndtri(tail) if _is_normal(df) else stdtrit(df, tail))


def t_pvalues(df: Any, statistics: Floats) -> Floats:
    from scipy.special import ndtr, stdtr

    lower = -np.abs(statistics)
    return np.asarray(2 * (ndtr(lower) if _is_normal(df) else stdtr(df, lower)), dtype=float)


def reference_df(estimate: Estimate, robust: Robust | None = None) -> float:
    """The degrees of freedom of t, and of F's denominator. They are infinite for z and the chi-square."""
    if robust is not None and robust.clusters is not None:
        return robust.clusters - 1
    return inf if estimate.family.fixed_dispersion and not estimate.is_sampled else estimate.df_resid


class WaldReference(NamedTuple):
    """What Wald's ratio is under the null: `widening` times Student's t. Each is one number, or one for each test."""

    df: Any
    widening: Any = 1.0

    def reach(self, level: float) -> Any:
        return self.widening * t_reach(self.df, level)

    def most_cautious(self, chosen: Any = slice(None)) -> WaldReference:
        """For one test that rests on these."""
        if not isinstance(self.df, np.ndarray):
            return self
        return WaldReference(float(self.df[chosen].min(initial=inf)), float(self.widening[chosen].max(initial=1)))


def se_name(exponentiate: bool) -> str:
    """The heading of standard errors, which stay on the log scale beside exponentiated estimates."""
    return "se_of_log" if exponentiate else "se"


@np.errstate(all="ignore")
def table_columns(
    centre: Floats, se: Floats, statistic: Floats, pvalue: Floats, limits: Sequence[Floats], exponentiate: bool
) -> dict[str, Floats]:
    """The columns of a table of estimates, each with its test and limits."""
    shown = np.exp if exponentiate else np.asarray
    return {
        "estimate": shown(centre),
        se_name(exponentiate): se,
        "statistic": statistic,
        "pvalue": pvalue,
        "lower": shown(limits[0]),
        "upper": shown(limits[1]),
    }


@np.errstate(all="ignore")
def wald_columns(
    centre: Floats,
    se: Floats,
    reference: WaldReference,
    level: float,
    null: Floats | float = 0.0,
    exponentiate: bool = False,
) -> dict[str, Floats]:
    """A table's columns, with tests that the truth is `null`."""
    t = (centre - null) / (se * reference.widening)
    reach = reference.reach(level) * se
    return table_columns(centre, se, t, t_pvalues(reference.df, t), (centre - reach, centre + reach), exponentiate)
