"""The Tweedie density and sampler, for the powers that have no closed form.

The deviance carries all dependence on the mean, and the family is closed under scaling. So the only density needed
is f(1) at mean 1, as a function of the squared coefficient of variation xi = dispersion * y^(power - 2) / weight
(Dunn and Smyth, 2005 and 2008). Here it is always a sum of positive terms, so nothing cancels.
"""

from __future__ import annotations

from functools import lru_cache
from math import ceil, floor, log, pi

import numpy as np
from numpy.polynomial import chebyshev, polynomial
from scipy.special import expit, logsumexp, zeta

from .._types import Floats
from .exponential_family import log_poisson_peak

DEGREE = 24  # of the interpolating polynomials
REACH = 2.0  # half of the widest range of log xi that one of them covers
DIRECT = 100  # fewer values than this are not worth interpolating
NODE_SPACING = 0.2  # the trapezoid rule's error is about exp(-pi^2 / spacing)
NODE_BLOCK = 32  # ranges of nodes are rounded to this many units, so that they can be reused


def log_unit_density(log_xi: Floats, power: float) -> Floats:
    """log f(1) for mean 1 and dispersion xi, where power > 1 and is not 2."""
    finite = np.isfinite(log_xi)
    saddle = -0.5 * (log(2 * pi) + log_xi)
    narrow = log_xi < log(1e-8 / power**2)  # the saddlepoint series' next term is of order xi^2
    excess = np.zeros(len(log_xi))
    excess[narrow] = np.exp(log_xi[narrow]) * power * (power - 3) / 24
    excess[finite & ~narrow] = _excess(log_xi[finite & ~narrow], power)
    return saddle + excess


def _exact_excess(log_xi: Floats, power: float) -> Floats:
    """How far the log-density lies above its saddlepoint approximation."""
    return (_poisson_gamma_sum if power < 2 else _stable_integral)(log_xi, power) + 0.5 * (log(2 * pi) + log_xi)


def _excess(x: Floats, power: float) -> Floats:
    """The same at many points. The ranges of interpolation are fixed, so a search over the dispersion reuses them."""
    if len(x) < DIRECT:
        return _exact_excess(x, power) if len(x) else x
    values = np.empty(len(x))
    cells = np.floor(x / (2 * REACH))
    for cell in range(int(cells.min()), int(cells.max()) + 1):
        if len(inside := np.flatnonzero(cells == cell)):
            values[inside] = _interpolated(x[inside], power, (2 * cell + 1) * REACH, REACH)
    return values


@lru_cache(maxsize=256)
def _polynomial(power: float, middle: float, half: float) -> Floats | None:
    """The Chebyshev coefficients of the excess on a range, if they give it to rounding."""
    nodes = chebyshev.chebpts1(DEGREE + 1)
    coef = np.asarray(chebyshev.chebfit(nodes, _exact_excess(middle + half * nodes, power), DEGREE), dtype=float)
    size = max(1, abs(coef[0]))
    return chebyshev.chebtrim(coef, 1e-15 * size) if np.abs(coef[-4:]).max() < 2e-14 * size else None


def _interpolated(x: Floats, power: float, middle: float, half: float) -> Floats:
    """The range is halved until a polynomial is exact, or until it has too few points to deserve one."""
    if (coef := _polynomial(power, middle, half)) is not None:
        return np.asarray(chebyshev.chebval((x - middle) / half, coef))
    if x.min() == x.max():
        return _exact_excess(x[:1], power).repeat(len(x))
    if len(x) < DIRECT:
        return _exact_excess(x, power)
    values = np.empty(len(x))
    left = x < middle
    for side, centre in ((left, middle - half / 2), (~left, middle + half / 2)):
        if side.any():
            values[side] = _interpolated(x[side], power, centre, half / 2)
    return values


def _poisson_gamma_sum(log_xi: Floats, power: float) -> Floats:
    """Over the number j of gamma amounts: Poisson(j; rate) times their total's density at 1."""
    shape = (2 - power) / (power - 1)
    log_rate = -log_xi[:, None] - log(2 - power)
    rate = np.exp(log_rate)
    spread = np.sqrt(rate * (power - 1))
    # A wide peak is smooth, so every few terms give its sum to rounding.
    stride = np.maximum(np.floor(spread / 3), 1)
    reach = ceil((9 * spread / stride).max()) + 20
    j = np.round(rate) + stride * np.arange(-reach, reach + 1)
    possible = j >= 1
    j = np.maximum(j, 1)
    v = (j - rate) / (j + rate)  # j log(j / rate) - j + rate has a series in v that does not cancel
    series = (j - rate) * v + 2 * j * v**3 * polynomial.polyval(v * v, 1 / np.arange(3, 27, 2))
    loss = np.where(np.abs(v) < 0.2, series, j * (np.log(j) - log_rate) - j + rate)
    terms = log_poisson_peak(j) + log_poisson_peak(j * shape) + np.log(j * shape) - loss / (power - 1)
    return np.asarray(logsumexp(np.where(possible, terms, -np.inf), axis=1) + np.log(stride[:, 0]))


def _zolotarev(u: Floats, rest: Floats, power: float) -> tuple[Floats, Floats]:
    """log C and its derivative times u * rest / pi, where rest = pi - u and sinc(u) = sin(u) / u.

    C(u) = sinc(a u)^a sinc((1 - a) u)^(1 - a) / sinc(u) rises from 1 to infinity, and a = 1 / (power - 1).
    """
    a = min(1, power - 2) / (power - 1)  # C is the same for a and 1 - a
    k = np.arange(1, 30)
    coef = zeta(2 * k) / k * (-np.expm1((2 * k + 1) * np.log1p(-a)) - a ** (2 * k + 1))
    z = (u / pi) ** 2
    near = z * polynomial.polyval(z, coef)
    near_slope = z * polynomial.polyval(z, 2 * k * coef) * rest / pi
    with np.errstate(all="ignore"):
        small = np.sin(a * u)
        large = np.sin(rest + a * u)
        far = np.log1p(small / np.tan(rest) - 2 * np.sin(a * u / 2) ** 2) - np.log1p(-a)
        far += a * np.log(small * (1 - a) / (large * a))
        slope = a * a / np.tan(a * u) + a * (2 - a) / np.tan(rest + a * u) + small / (np.sin(rest) * large)
        return np.where(u < rest, near, far), np.where(u < rest, near_slope, slope * rest * u / pi)


@lru_cache(maxsize=16)
def _stable_nodes(power: float, first: int, last: int) -> tuple[Floats, Floats]:
    """Even steps in s = log(B - 1), with B = C^(power - 1), and the logarithm of B du at each."""
    s = NODE_SPACING * np.arange(floor(first / NODE_SPACING), last / NODE_SPACING)
    log_b = np.logaddexp(0, s)
    target = np.log(log_b / (power - 1))
    table = np.arange(-120, 700, 0.5)

    def at(t: Floats) -> tuple[Floats, Floats]:
        return _zolotarev(pi * expit(t), pi * expit(-t), power)

    t = np.interp(target, np.log(at(table)[0]), table)  # the logit of u / pi
    for _ in range(5):
        log_c, slope = at(t)
        t = np.minimum(t - (np.log(log_c) - target) * log_c / slope, table[-1])
    log_du_dt = log(pi) - np.logaddexp(0, t) - np.logaddexp(0, -t)
    return s, s + log_du_dt + np.log(NODE_SPACING / ((power - 1) * slope))


def _stable_integral(log_xi: Floats, power: float) -> Floats:
    """Zolotarev's integral for a stable density, tilted: (power - 2) / pi times that of m B exp(-m (B - 1)) du."""
    log_m = -log_xi[:, None] - log((power - 1) * (power - 2))
    first = floor((min(-log_m.max(), log(min(power - 2, 1))) - 76) / NODE_BLOCK) * NODE_BLOCK
    s, log_weights = _stable_nodes(power, first, ceil((4 - log_m.min()) / NODE_BLOCK) * NODE_BLOCK)
    terms = log_weights + log_m - np.exp(np.minimum(log_m + s, 100))
    return np.asarray(logsumexp(terms, axis=1) + log((power - 2) / pi))


def draw_tilted_stable(log_xi: Floats, power: float, rng: np.random.Generator) -> Floats:
    """Responses of mean 1 and variance xi, for a power above 2, by rejection at a cost that is bounded in xi.

    With r = 1 / (power - 2), the response is C(u) w^-r, where (u, w) has density C exp(-m C (w + w^-r / r)).
    """
    m = np.exp(-log_xi) / ((power - 1) * (power - 2))
    values = np.ones(len(m))
    narrow = m * (power - 1 if power >= 3 else 1) > 1.5
    for chosen, propose in ((narrow & (m < 1e32), _propose_near_mode), (~narrow, _propose_untilted)):
        waiting = np.flatnonzero(chosen)
        while len(waiting):
            with np.errstate(all="ignore"):
                values[waiting], cost = propose(m[waiting], power, rng)
            waiting = waiting[~(rng.standard_exponential(len(waiting)) > cost)]
    return values


def _propose_untilted(m: Floats, power: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A stable variable, and minus the logarithm of its chance of acceptance."""
    u = rng.uniform(0, pi, len(m))
    log_c = _zolotarev(u, pi - u, power)[0]
    y = np.exp(log_c + (log_c + np.log(m / rng.standard_exponential(len(m)))) / (power - 2))
    return y, m * (power - 2) * y


def _propose_near_mode(m: Floats, power: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """u from a half-normal or uniform envelope, and w or w^-r from a gamma one, by e^x >= 1 + x."""
    r = 1 / (power - 2)
    tilt = m * (power - 1)
    precision = (tilt - 1) * (power - 2) / (power - 1) ** 2  # from log C >= a (1 - a) u^2 / 2
    precision[precision < 0.2] = 0
    u = np.where(precision > 0, np.abs(rng.standard_normal(len(m))) / np.sqrt(precision), rng.uniform(0, pi, len(m)))
    if r <= 1:
        log_w = np.log(rng.standard_gamma(m + 1) / m)
    else:
        shape = (m - 1) / r  # perhaps so small that the gamma variable itself would underflow
        log_w = (rng.standard_exponential(len(m)) / shape - np.log(rng.standard_gamma(shape + 1) * r / m)) / r
    direct = m * (np.expm1(log_w) - log_w)
    inverse = m * (np.expm1(-r * log_w) / r + log_w)
    log_c = _zolotarev(u, pi - u, power)[0]
    cost = (tilt + direct + inverse) * np.expm1(log_c) - log_c - precision * u * u / 2 + (inverse if r <= 1 else direct)
    return np.exp(log_c - r * log_w), np.where(u < pi, cost, np.inf)
