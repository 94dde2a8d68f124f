"""The data that contenders fit, and the deviance that judges them all. Nothing here uses glmcore."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

Array = NDArray[Any]

THETA = 2.0  # of simulated negative binomial counts
TWEEDIE_POWER = 1.5
# The links eta = mu^k.
EXPONENTS = {"identity": 1.0, "sqrt": 0.5, "cube_root": 1 / 3, "inverse": -1.0, "inverse_squared": -2.0}

INVERSE_LINKS: dict[str, Any] = {
    **{link: lambda eta, k=k: eta ** (1 / k) for link, k in EXPONENTS.items()},
    "log": np.exp,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "loglog": lambda eta: np.exp(-np.exp(-eta)),
    "cauchit": lambda eta: 0.5 + np.arctan(eta) / np.pi,
    "negative_binomial": lambda eta: THETA / np.expm1(-eta),
    "multinomial": lambda eta: special.softmax(np.column_stack([np.zeros(len(eta)), eta]), axis=1),
}


def deviance(family: str, y: Array, mu: Array, theta: float = np.nan, weights: Array | None = None) -> float:
    """Deviances at different thetas are not comparable, so the negative binomial gives -2 log-likelihood."""
    match family:
        case "gaussian":
            half = (y - mu) ** 2 / 2
        case "binomial":
            half = -np.log(np.where(y == 1, mu, 1 - mu))
        case "poisson":
            half = special.kl_div(y, mu)
        case "gamma":
            half = y / mu - 1 - np.log(y / mu)
        case "inverse_gaussian":
            half = (y - mu) ** 2 / (2 * y * mu**2)
        case "tweedie":
            a, b = 1 - TWEEDIE_POWER, 2 - TWEEDIE_POWER
            half = y**b / (a * b) - y * mu**a / a + mu**b / b
        case "multinomial":
            half = -np.log(mu[np.arange(len(y)), y])
        case "negative_binomial" | "known_theta":
            theta = THETA if family == "known_theta" else theta
            half = special.betaln(theta, y + 1) + np.log(y + theta)
            half += theta * np.log1p(mu / theta) + y * np.log1p(theta / mu)
        case _:
            raise ValueError(f"no deviance for the {family} family")
    if family != "gaussian" and (mu.min() < 0 or (family == "binomial" and mu.max() > 1)):
        return np.inf  # beyond the valid means, a formula can fall below its true minimum
    return 2 * float((half if weights is None else weights * half).sum())


@dataclass(frozen=True)
class Work:
    """The least a fit with a covariance can do: read X once, and form one triangle of X'WX."""

    bytes: float
    flops: float


@dataclass(frozen=True)
class MatrixProblem:
    """A dense or sparse X without its intercept. Coefficients have the intercept first."""

    X: Any
    y: Array
    family: str
    link: str
    _: KW_ONLY
    weights: Array | None = None
    offset: Array | None = None

    @property
    def shape(self) -> str:
        return "{:,} × {:,}".format(*self.X.shape)

    @property
    def work(self) -> Work:
        n, p = self.X.shape
        if isinstance(self.X, sparse.csr_array):
            width, size = self.X.nnz / n + 1, self.X.data.nbytes + self.X.indices.nbytes
        else:
            width, size = p + 1, self.X.nbytes
        if self.family == "multinomial":
            width *= int(self.y.max())
        return Work(size, n * width * (width + 1))

    def with_intercept(self) -> Array:
        """X after a column of ones, as float64 in X's own layout."""
        design = np.ones_like(self.X, float, shape=(len(self.X), self.X.shape[1] + 1))
        design[:, 1:] = self.X
        return design

    def means(self, coef: Array) -> Array:
        eta = coef[0] + self.X @ coef[1:]
        return np.asarray(INVERSE_LINKS[self.link](eta if self.offset is None else eta + self.offset))

    def deviance(self, coef: Any, theta: float = np.nan) -> float:
        return deviance(self.family, self.y, self.means(np.asarray(coef, float)), theta, self.weights)


@dataclass(frozen=True)
class FrameProblem:
    """A pandas frame with the response in column "y"."""

    frame: Any
    factors: list[str]
    numbers: list[str]
    family: str
    link: str
    offset: str | None = None
    polars: bool = False
    weights: Array | None = None

    @property
    def terms(self) -> list[str]:
        return self.factors + self.numbers

    @property
    def y(self) -> Array:
        return np.asarray(self.frame["y"], dtype=float)

    @property
    def offset_values(self) -> Array | None:
        return np.asarray(self.frame[self.offset]) if self.offset else None

    @property
    def formula(self) -> str:
        """The model without its offset. Only factors held as numbers need C()."""
        coded = [name for name in self.factors if self.frame[name].dtype.kind in "iuf"]
        return "y ~ " + " + ".join(f"C({name})" if name in coded else name for name in self.terms)

    @property
    def width(self) -> int:
        """Columns that treatment coding would make."""
        return sum(int(self.frame[name].nunique()) - 1 for name in self.factors) + len(self.numbers)

    @property
    def shape(self) -> str:
        return f"{len(self.frame):,} × {self.width:,}"

    @property
    def work(self) -> Work:
        n, width = len(self.frame), len(self.terms) + 1
        return Work(float(self.frame[self.terms].memory_usage(index=False).sum()), n * width * (width + 1))

    def table(self, columns: list[str] | None = None, *, polars: bool = False) -> Any:
        """The data as the user holds it. Call this in `prepare`: Polars' threads do not survive a fork."""
        frame = self.frame[columns] if columns else self.frame
        if not (polars or self.polars):
            return frame
        import polars as pl

        return pl.from_pandas(frame)

    def deviance(self, mu: Any) -> float:
        """From fitted means, because every library codes and names a factor's coefficients its own way."""
        return deviance(self.family, self.y, np.asarray(mu).ravel(), weights=self.weights)
