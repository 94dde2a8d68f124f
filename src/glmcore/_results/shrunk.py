"""A fit's smooths and random effects, as tables."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf
from typing import Any

import numpy as np

from .._design.schema import Shrunk
from .._inference.cautions import smooth_cautions
from .._messages import listed, nearest
from .._optimise.smoothing import with_positions
from .._table import Table
from .coefficients import Coefficients

NEARLY_FULL = 0.9  # the share of its columns that a curve's edf is, from which k may be holding it back
FEW_TRIALS = 10  # for each level, below which Laplace's approximation misses a variance by a tenth or more


class RandomEffects(dict[str, Table]):
    """By the terms' names. A group's own name, or another spacing, finds a term too."""

    def __missing__(self, key: str) -> Table:
        wanted = "".join(str(key).split())
        for name, table in self.items():
            if "".join(name.split()) in (wanted, f"({wanted})", f"(1|{wanted})"):
                return table
        raise KeyError(f"{key!r} is no random term of the model.{nearest(key, self)} It has {listed(self)}.")


def _strengths(fit: Coefficients, *, random: bool) -> Iterator[tuple[Shrunk, float]]:
    """Each with its strength. A tensor has several, and this is the least."""
    found = fit._estimate.strengths
    for group, own in with_positions(fit._schema.shrunk):
        assert found is not None
        if group.is_random == random:
            yield group, float(np.where(found.is_infinite[own], inf, found.values[own]).min())


def smooths_table(fit: Coefficients) -> Table:
    from .._inference.smooths import smooth_test  # which loads scipy.special

    curves = list(_strengths(fit, random=False))
    tests = [smooth_test(fit._estimate, fit._schema.shrunk, curve.columns) for curve, _ in curves]
    edf, df, statistic, pvalue = np.reshape(tests, (-1, 4)).T
    names = np.array([curve.name for curve, _ in curves], object)
    columns = {"term": names, "edf": edf, "df": df, "statistic": statistic, "pvalue": pvalue}
    is_full = edf > NEARLY_FULL * np.array([curve.width for curve, _ in curves])
    notes = [f"k may be too low for {listed(names[is_full])}. See glmcore.check_smooths."] if is_full.any() else []
    notes += smooth_cautions(fit._estimate) if curves else []
    title = f"Smooths: {'chi-square' if fit.reference_df == inf else 'F'} tests that each is zero"
    return Table(columns | {"strength": np.array([strength for _, strength in curves])}, title, notes=notes)


def variances_table(fit: Coefficients) -> Table:
    effects = list(_strengths(fit, random=True))
    found = fit._estimate.strengths
    columns = {
        "term": np.array([effect.name for effect, _ in effects], object),
        "levels": np.array([effect.width for effect, _ in effects], int),
        "sd": np.sqrt((1.0 if found is None else found.dispersion) / np.array([strength for _, strength in effects])),
    }
    notes = []
    trials = found.total_weight / columns["levels"].max() if effects and found is not None else inf
    if fit.family.response == "binomial" and trials < FEW_TRIALS:
        notes.append(
            f"With only {trials:.3g} trials for each level, Laplace's approximation is rough. It tends to understate a "
            "standard deviation, but under ML, with rare events, can make it far too large. Compare method='reml'."
        )
    return Table(columns, "Random effects", notes=notes)


def _levels(fit: Coefficients) -> Iterator[Any]:
    from .._design.selection import table_of  # which loads the formulas

    if (table := table_of(fit._schema)) is not None:
        for term in table.random:
            labels = term.group.labels(table.parts)
            yield np.array(labels, object if isinstance(labels[-1], str) else None)


def random_tables(fit: Coefficients) -> RandomEffects:
    """A level's credibility is Bühlmann's: its own information, beside that and the strength."""
    tables = RandomEffects()
    for (effect, strength), levels in zip(_strengths(fit, random=True), _levels(fit), strict=True):
        own = effect.columns
        columns = {"level": levels, "estimate": fit.coef[own], "se": fit.se[own] * (strength < inf)}
        if strength == inf or fit._withheld:
            credibility = np.full(len(levels), 0.0 if strength == inf else np.nan)
        else:
            credibility = (1 - strength / fit._estimate.inverse.of.diagonal()[own]).clip(0)
        tables[effect.name] = Table(columns | {"credibility": credibility}, f"The levels of {effect.name}")
    return tables
