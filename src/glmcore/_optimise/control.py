"""The keywords that every fitting function takes, and the reporting of progress."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, TypedDict

from .._design.per_row import PER_ROW
from .._messages import nearest
from ..errors import InputError, import_extra


class Iteration(NamedTuple):
    """What a `progress` function receives. Early iterations of a large fit look at a `fraction` of the rows."""

    iteration: int  # passes over all rows so far
    fraction: float
    deviance: float  # scaled to all rows; NaN for a pass that only needs the score
    step: float  # the length of the next step, in standard errors


class Options(TypedDict, total=False):
    """The fields of Control, as keywords."""

    start: Any
    tol: float
    max_iter: int
    threads: int | None
    progress: bool | Callable[[Any], object]
    subsample: bool


@dataclass(frozen=True, slots=True)
class Control:
    """How to iterate. No field but `tol` changes the answer by more than `tol`."""

    start: Any = None
    tol: float = 1e-6
    max_iter: int = 200
    threads: int | None = None
    progress: bool | Callable[[Any], object] = False
    subsample: bool = True
    start_is_a_guess: bool = False  # the solver's own, which unlike the caller's does not choose among peaks

    @property
    def chooses_peak(self) -> bool:
        """Whether the caller gave a start, so that no other is tried."""
        return self.start is not None and not self.start_is_a_guess

    def __post_init__(self) -> None:
        if not (isinstance(self.tol, Real) and 0 < self.tol < 1):
            raise InputError(f"tol must lie between 0 and 1, not {self.tol!r}. It is measured in standard errors.")
        for name, value in (("max_iter", self.max_iter), ("threads", 1 if self.threads is None else self.threads)):
            if not (isinstance(value, Integral) and 1 <= value < 2**31):
                raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
        if not (callable(self.progress) or self.progress in (True, False, None)):
            raise InputError(f"progress must be True, False or a function, not {self.progress!r}.")


DEFAULT = Control()
ELSEWHERE = {  # other libraries' keywords
    "sample_weight": " Give weights for precisions, or freq_weights for repeated rows.",
    "var_weights": " Did you mean 'weights'?",
    "fit_intercept": " Did you mean 'intercept'?",
    "absorb": " In a formula, write the factors after a bar, as in 'y ~ x | firm'. For arrays, use fit.",
    "alpha": " Give penalty=ElasticNet(alpha).",
}


def read_options(options: Options) -> Control:
    if not options:
        return DEFAULT
    known = list(Options.__annotations__)
    for name in options.keys() - known:
        hint = ELSEWHERE.get(name) or nearest(name, [*known, *PER_ROW, "intercept"])
        raise TypeError(f"Unexpected keyword {name!r}.{hint}")
    return Control(**options)


def open_bar(unit: str, total: int | None = None) -> Any:
    return import_extra("tqdm.auto", "progress").tqdm(desc="glmcore", unit=f" {unit}", total=total)


@contextmanager
def progress_bar() -> Iterator[Callable[[Iteration], None]]:
    with open_bar("passes") as bar:

        def show(record: Iteration) -> None:
            bar.set_postfix_str(f"rows {record.fraction:.0%}, step {record.step:.1e} se", refresh=False)
            bar.update()

        yield show
