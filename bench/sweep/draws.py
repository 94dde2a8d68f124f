"""Draw the description of a workload from a seed."""

import math
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

T = TypeVar("T")

LARGE = 100_000  # rows from which the speed targets apply
MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 10_000_000, 2_000, 50_000_000
ROWS_PER_COEFFICIENT = 12  # at least

ARRAYS = ("C", "Fortran", "strided", "float32")
SPARSE = ("CSR", "CSC")
TABLES = ("pandas", "Polars", "Arrow")
FORMULAS = tuple(f"{table} formula" for table in TABLES)
_FORMS = (*ARRAYS, *SPARSE, *TABLES, *FORMULAS)
_TRAITS = ("sorted by y", "sorted by x", "skewed", "correlated", "rare")

_POSITIVE = ("log", "identity", "sqrt", "cube_root", "inverse", "negative_inverse", "inverse_squared")
_BINARY = ("logit", "probit", "cloglog", "loglog", "cauchit", "log", "identity")
_COUNTS = ("log", "identity", "sqrt", "cube_root")
# The usual link comes first.
_LINKS = {
    "gaussian": ("identity", "log", "sqrt", "inverse"),
    "binomial": _BINARY,
    "quasibinomial": _BINARY,
    "poisson": _COUNTS,
    "quasipoisson": _COUNTS,
    "gamma": _POSITIVE,
    "exponential": _POSITIVE,
    "inverse_gaussian": _POSITIVE,
    "negative_binomial": _COUNTS,
    "known_theta": (*_COUNTS, "negative_binomial"),
    "tweedie": _COUNTS,
    "unknown_power": ("log",),
    "multinomial": ("multinomial",),
}
_FAMILIES = (*_LINKS, "gaussian", "binomial", "binomial", "poisson", "poisson", "gamma")  # common ones more often
_NO_EVENTS = ("gaussian", "gamma", "exponential", "inverse_gaussian", "multinomial")
_SAME_LIKELIHOOD = {
    "quasibinomial": "binomial",
    "quasipoisson": "poisson",
    "exponential": "gamma",
    "unknown_power": "tweedie",
}


@dataclass(frozen=True)
class Draw:
    seed: int
    index: int
    family: str
    link: str
    rows: int
    columns: int  # after coding the factors, without the intercept
    form: str
    factors: int
    text: bool  # factors are text, not categorical
    predictors: int
    weights: str | None  # glmcore's keyword
    offset: bool
    traits: tuple[str, ...]

    @property
    def likelihood(self) -> str:
        """The family that has the same coefficients, among those that the peers and the judge know."""
        return _SAME_LIKELIHOOD.get(self.family, self.family)

    @property
    def has_usual_link(self) -> bool:
        return self.link == _LINKS[self.family][0]

    @property
    def fewest_rows(self) -> int:
        return ROWS_PER_COEFFICIENT * self.columns * self.predictors

    @property
    def shape(self) -> str:
        return f"{self.rows:,} × {self.columns:,}"

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.index, purpose])

    def with_rows(self, rows: int) -> "Draw":
        """The same workload, with fewer columns only if the rows would not bear them."""
        columns = min(self.columns, max(1, rows // (ROWS_PER_COEFFICIENT * self.predictors)))
        return replace(self, rows=rows, columns=columns, factors=min(self.factors, columns // 3))

    def __str__(self) -> str:
        model = f"{self.predictors + 1} classes" if self.family == "multinomial" else self.link
        factors = f"{self.factors} {'text' if self.text else 'categorical'}" if self.factors else None
        parts = [f"{self.family} {model}", self.form, factors, self.weights, "offset" * self.offset, *self.traits]
        return f"#{self.index} " + ", ".join(filter(None, parts))


def draw(seed: int, index: int, most_rows: int = MOST_ROWS) -> Draw:
    """Each index has its own stream, so a workload can be run again alone. Even ones are large."""
    rng = np.random.default_rng([seed, index])

    def pick(choices: tuple[T, ...]) -> T:
        return choices[rng.integers(len(choices))]

    def log_uniform(low: float, high: float) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    family, form = pick(_FAMILIES), pick(_FORMS)
    link = _LINKS[family][0] if rng.random() < 0.5 else pick(_LINKS[family])
    predictors = pick((2, 3, 4, 7)) if family == "multinomial" else 1
    factors = pick((0, 1, 2, 3)) if form in TABLES + FORMULAS else 0
    most_cells = MOST_CELLS * (4 if factors or form in SPARSE else 1)  # most of their cells are not stored
    while True:
        rows = log_uniform(100, LARGE) if index % 2 else log_uniform(LARGE, MOST_ROWS)
        columns = log_uniform(10 if form in SPARSE else 1, MOST_COLUMNS / predictors)
        if ROWS_PER_COEFFICIENT * columns * predictors <= rows <= most_cells / (columns * predictors):
            break
    traits = [trait for trait in _TRAITS if rng.random() < 0.2 and not (trait == "rare" and family in _NO_EVENTS)]
    if "sorted by y" in traits and "sorted by x" in traits:
        traits.remove("sorted by x")
    text, weights = pick((False, True)), pick((None, None, None, None, "weights", "weights", "freq_weights"))
    offset = rng.random() < 0.3 and family != "multinomial"
    drawn = Draw(seed, index, family, link, rows, columns, form, factors, text, predictors, weights, offset, (*traits,))
    return drawn.with_rows(min(rows, most_rows))
