"""Whole fits on dense arrays."""

from functools import partial
from typing import Any

from bench import datasets, ours
from bench.peers.matrices import PEERS
from bench.workloads import Race


def _race(name: str, family: str, link: str, n: int, p: int, target: float, **layout: Any) -> Race:
    return Race(name, partial(datasets.dense, family, link, n, p, **layout), ours.MATRIX, PEERS, target)


WORKLOADS = [
    _race("logistic, C order", "binomial", "logit", 1_000_000, 50, target=8),
    _race("logistic, Fortran order", "binomial", "logit", 1_000_000, 50, target=8, order="F"),
    _race("Poisson, narrow", "poisson", "log", 5_000_000, 10, target=8),
    _race("Poisson, wide", "poisson", "log", 200_000, 300, target=4),
    _race("gamma-log", "gamma", "log", 2_000_000, 20, target=6),
    _race("probit", "binomial", "probit", 1_000_000, 30, target=15),
    _race("Gaussian", "gaussian", "identity", 2_000_000, 40, target=4),
    _race("Poisson, small", "poisson", "log", 20_000, 20, target=4),
    _race("logistic, tiny", "binomial", "logit", 250, 5, target=1),
]
