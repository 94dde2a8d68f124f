# Stirling's remainder s(x) = lgamma(x) - (x - 1/2) log x + x - log(2 pi) / 2, and its first two derivatives.
# Densities that are written in it have no large terms to cancel.

cdef enum:
    SERIES_FROM = 10  # Stirling's series is exact to rounding from here up


cdef struct Derivatives:
    double value, first, second  # a function, and its two derivatives


cdef inline Derivatives stirling_series(double x) noexcept nogil:
    cdef double t = 1 / x, u = t * t
    return Derivatives(
        t * (1 / 12. - u * (1 / 360. - u * (1 / 1260. - u * (1 / 1680. - u * (1 / 1188. - u * (691 / 360360.)))))),
        -u * (1 / 12. - u * (1 / 120. - u * (1 / 252. - u * (1 / 240. - u * (1 / 132. - u * (691 / 32760.)))))),
        u * t * (1 / 6. - u * (1 / 30. - u * (1 / 42. - u * (1 / 30. - u * (5 / 66. - u * (691 / 2730.)))))),
    )


cdef inline Derivatives stirling(double x) noexcept nogil:
    """A small x is raised by 10, without a branch: Gamma(x + 10) = x (x + 5) Q Gamma(x).

    Q = (v + 9) (v + 16) (v + 21) (v + 24) with v = x (x + 10) holds the other eight factors, in pairs.
    """
    cdef double is_small = 0.5 - copysign(0.5, x - SERIES_FROM)
    cdef Derivatives above = stirling_series(x + SERIES_FROM * is_small)
    cdef double low = x * is_small + (1 - is_small)
    cdef double middle = low + 5
    cdef double high = low + 10
    cdef double v = low * high
    cdef double q = 72576 + v * (19080 + v * (1773 + v * (70 + v)))
    cdef double scale = 1 / (v * middle * q)  # one division gives all four reciprocals
    cdef double per_low = scale * high * middle * q
    cdef double per_middle = scale * v * q
    cdef double per_high = scale * low * middle * q
    cdef double slope = scale * v * middle * (19080 + v * (3546 + v * (210 + 4 * v)))  # Q' / Q, by v
    cdef double bend = scale * v * middle * (3546 + v * (420 + 12 * v))                # Q" / Q
    cdef double log_ratio = normal_log(high * per_low, 1, 0)
    cdef double cube = per_high * per_high * per_high
    cdef double value = (low + 0.5) * log_ratio - normal_log(middle * q * cube * cube * cube, 1, 0) - 10
    cdef double first = log_ratio - 0.5 * (per_high + per_low) - per_middle - 2 * middle * slope
    cdef double second = (per_high * (0.5 * per_high + 1) + per_low * (0.5 * per_low - 1) + per_middle * per_middle
                          + 4 * middle * middle * (slope * slope - bend) - 2 * slope)
    return Derivatives(above.value + is_small * value, above.first + is_small * first, above.second + is_small * second)
