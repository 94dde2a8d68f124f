"""Simulated panels with large factors, whose labels are plain integers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bench.datasets import correlated_columns, sample_response
from bench.options import Options
from bench.problems import INVERSE_LINKS, Array

YEARS = 9
MOVING = 0.15  # the chance that a worker changes firm in a year
_LINKS = {"gaussian": "identity", "poisson": "log", "binomial": "logit"}


@dataclass(frozen=True)
class Panel:
    """A pandas frame with the response in column "y"."""

    frame: pd.DataFrame
    absorbed: list[str]  # terms, with a colon in an interaction
    family: str
    cluster: str | None = None

    @property
    def numbers(self) -> list[str]:
        return [name for name in self.frame if name.startswith("x")]

    @property
    def formula(self) -> str:
        return f"y ~ {' + '.join(self.numbers)} | {' + '.join(self.absorbed)}"

    @property
    def shape(self) -> str:
        return f"{len(self.frame):,} × {len(self.numbers)}"


def _with_response(rng: np.random.Generator, labels: dict[str, Array], eta: Array, family: str) -> pd.DataFrame:
    """Three numbers, of which the first is correlated with the levels' effects."""
    X = correlated_columns(rng, len(eta), 3, "F")
    X[:, 0] += 0.5 * (eta - eta.mean())
    y = sample_response(rng, family, INVERSE_LINKS[_LINKS[family]](eta + X @ [0.2, -0.2, 0.2]))
    return pd.DataFrame({**labels, **{f"x{j}": column for j, column in enumerate(X.T)}, "y": y})


def workers(family: str, count: int, options: Options, *, is_local: bool = False, cluster: str | None = None) -> Panel:
    """Sorted by worker. A move is to any firm or, if `is_local`, to the next."""
    rng, count = options.rng(), options.rows(count * YEARS) // YEARS
    firms = count // 22
    moves = rng.random((count, YEARS)) < MOVING
    if is_local:
        firm = rng.integers(firms, size=(count, 1)) + np.cumsum(moves * rng.choice([-1, 1], moves.shape), axis=1)
    else:
        last_move = np.maximum.accumulate(moves * np.arange(YEARS), axis=1)
        firm = np.take_along_axis(rng.integers(firms, size=moves.shape), last_move, axis=1)
    worker, year = np.indices(moves.shape).reshape(2, -1)
    labels = {"worker": worker, "firm": firm.clip(0, firms - 1).ravel(), "year": year}
    eta = sum(rng.normal(0, sd, own.max() + 1)[own] for sd, own in zip((0.5, 0.3, 0.1), labels.values(), strict=True))
    return Panel(_with_response(rng, labels, eta, family), list(labels), family, cluster)


def gravity(countries: int, years: int, options: Options) -> Panel:
    """Flows between each pair of countries, whose sizes span orders of magnitude."""
    rng, countries = options.rng(), int((options.rows(countries**2 * years) / years) ** 0.5)
    cells = np.indices((countries, countries, years)).reshape(3, -1)
    origin, target, year = cells[:, cells[0] != cells[1]]
    sizes = rng.normal(0, 1.2, (countries, 1)) + rng.normal(0, 0.3, (countries, years))
    eta = sizes[origin, year] + sizes[target, year] + rng.normal(size=(countries, countries))[origin, target]
    frame = _with_response(rng, {"origin": origin, "target": target, "year": year}, eta, "poisson")
    return Panel(frame, ["origin:year", "target:year", "origin:target"], "poisson")


def rare_counts(n: int, options: Options) -> Panel:
    """Ten rows a level in no order, and about one level in eight with only zeros."""
    rng, n = options.rng(), options.rows(n)
    labels = {"policy": rng.integers(n // 10, size=n), "region": rng.integers(10, size=n)}
    eta = rng.normal(-1.5, 0.7, n // 10)[labels["policy"]] + 0.05 * labels["region"]
    return Panel(_with_response(rng, labels, eta, "poisson"), list(labels), "poisson")
