"""glmcore's side of a case: the data as the user holds them, and the fit."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

import glmcore
from bench import ours
from bench.costs import extra_megabytes
from bench.problems import THETA, TWEEDIE_POWER, Array, deviance
from bench.sweep.cases import Case
from bench.sweep.draws import FORMULAS, TABLES, Draw
from bench.timing import Call, Contender


@dataclass(frozen=True)
class Mode:
    cpu: bool = False  # one thread on the processor's clock, which other programs disturb less
    patience: float = 10.0  # seconds for a peer's fit; half for an operation, and six times for glmcore's fit

    @property
    def clock(self) -> Callable[[], float]:
        return time.process_time if self.cpu else time.perf_counter


@dataclass(frozen=True)
class Held:
    fit: Callable[..., Any]
    X: Any
    offset: Array | None  # to be given again when predicting


def _family(draw: Draw) -> Any:
    link: Any = {"multinomial": None, "cube_root": glmcore.Power(1 / 3)}.get(draw.link, draw.link)
    match draw.family:
        case "known_theta":
            return glmcore.NegativeBinomial(theta=THETA, link=link)
        case "tweedie" | "unknown_power":
            return glmcore.Tweedie(power=TWEEDIE_POWER if draw.family == "tweedie" else None, link=link)
    return glmcore.get_family(draw.family, link)


def _in_form(case: Case) -> Any:
    form, X = case.draw.form, case.numbers.X
    if form in TABLES + FORMULAS:
        import polars as pl
        import pyarrow as pa

        frame = case.frame.assign(y=case.numbers.y) if form in FORMULAS else case.frame
        convert: dict[str, Any] = {"pandas": frame.__class__, "Polars": pl.from_pandas, "Arrow": pa.table}
        return convert[form.split()[0]](frame)
    if form == "strided":
        return np.repeat(X, 2, axis=1)[:, ::2]
    return np.asfortranarray(X) if form == "Fortran" else X.tocsc() if form == "CSC" else X


def hold(case: Case, mode: Mode) -> Held:
    """Call this in the child: Polars' threads do not survive a fork."""
    draw, model, X = case.draw, case.numbers, _in_form(case)
    offset = -model.offset if model.offset is not None and draw.link == "negative_inverse" else model.offset
    keywords: dict[str, Any] = {draw.weights or "weights": model.weights, "offset": offset}
    keywords.update(family=_family(draw), threads=1 if mode.cpu else None)
    if draw.form in FORMULAS:
        call = partial(glmcore.glm, "y ~ " + " + ".join(case.terms), X, **keywords)
    else:
        call = partial(glmcore.fit, X, model.y, **keywords)
    return Held(lambda **more: ours.with_errors(call(**more)), X, offset)


@dataclass(frozen=True)
class Details:
    trace: str
    megabytes: float


def _trace(records: list[glmcore.Iteration], fit: Any) -> str:
    """Runs of iterations on the same share of the rows; "s" marks those that needed only the score."""
    kinds = [
        f"{100 * record.fraction:.2g}%".replace("1e+02%", "all") + " s" * bool(np.isnan(record.deviance))
        for record in records
    ]
    runs = [f"{len(list(run))} × {kind}" for kind, run in groupby(kinds)]
    outcomes = [name for name in ("aliased", "separated", "boundary") if np.any(getattr(fit, name))]
    return ", ".join([*runs[:12], *[f"and so on to {len(records)}"] * (len(runs) > 12), *outcomes])


def fitter(mode: Mode) -> Contender:
    def prepare(case: Case) -> Call:
        held, model = hold(case, mode), case.numbers

        def judge(fit: Any) -> float:
            theta = min(fit.family.theta, 1e9) if model.family == "negative_binomial" else np.nan
            return deviance(model.family, model.y, fit.fitted, theta, model.weights)

        def details(fit: Any) -> Details:
            records: list[glmcore.Iteration] = []
            megabytes = extra_megabytes(partial(held.fit, progress=records.append))
            return Details(_trace(records, fit), megabytes)

        return Call(held.fit, judge, details=details)

    return ours.contender(prepare)
