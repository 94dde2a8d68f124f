# Elementary functions without branches or calls, so that loops over a tile vectorise.
# The polynomials are Chebyshev fits. Each error bound is tested against mpmath.

cdef extern from *:
    """
    #define EPSILON 2.220446049250313e-16
    #define ROUNDER 6755399441055744.0      /* 1.5 * 2^52: adding it leaves the nearest integer in the low bits */
    #define LN2_HIGH 6.93147180369123816490e-01
    #define LN2_LOW 1.90821492927058770002e-10
    #define LOG2_E 1.4426950408889634
    #define PI 3.141592653589793
    #define LOG_SQRT_2PI 0.9189385332046728
    """
    const double EPSILON, ROUNDER, LN2_HIGH, LN2_LOW, LOG2_E, PI, LOG_SQRT_2PI


cdef inline uint64_t bits_of(double x) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &x, 8)
    return bits


cdef inline double from_bits(uint64_t bits) noexcept nogil:
    cdef double x
    memcpy(&x, &bits, 8)
    return x


cdef inline double at_least(double x, double low) noexcept nogil:
    return low if low > x else x  # keeps NaN


cdef inline double at_most(double x, double high) noexcept nogil:
    return high if high < x else x


cdef inline double exp_rest(double x, double k) noexcept nogil:
    """e^x = 2^k (1 + q). This is q = e^r - 1, for the k that makes |r| <= log(2) / 2."""
    cdef double r = x - k * LN2_HIGH - k * LN2_LOW, r2 = r * r, r4 = r2 * r2
    return r + r2 * (
        (0.5000000000000001 + r * 0.16666666666666669) + r2 * (0.04166666666662404 + r * 0.008333333333330055)
        + r4 * ((0.0013888888917258759 + r * 0.00019841269863088255)
                + r2 * (2.4801521225986432e-05 + r * 2.7557268406190795e-06)
                + r4 * (2.7620121717381933e-07 + r * 2.51004110820149e-08))
    )


cdef inline double exp_minus(double x, bint one) noexcept nogil:
    """e^x, less 1 if `one`. Within 2 ulp."""
    x = at_most(at_least(x, -746.0), 710.0)
    cdef double shifted = x * LOG2_E + ROUNDER, k = shifted - ROUNDER, q = exp_rest(x, k)
    # 2^k comes in two halves, since alone it may overflow or be subnormal.
    cdef uint64_t half = bits_of(k * 0.5 + ROUNDER)
    cdef double first = from_bits((half + 1023) << 52), second = from_bits((bits_of(shifted) - half + 1023) << 52)
    cdef double whole = (first + first * q) * second, scale = first * second
    return scale * q + (scale - 1) if one & (x < 40) else whole


cdef inline double exp(double x) noexcept nogil:
    return exp_minus(x, False)


cdef inline double normal_log(double x, double excess, double halvings) noexcept nogil:
    """log(2^k m) = k log 2 + 2 atanh((m - 1) / (m + 1)), with m within a factor of sqrt(2) of 1.

    This is log(x / 2^halvings) for a normal positive x. Near 1, `excess` stands in for x - 1.
    """
    cdef uint64_t root_half = 0x3fe6a09e667f3bcdULL, bits = bits_of(x) + (0x3ff0000000000000ULL - root_half)
    cdef double k = from_bits((bits >> 52) | 0x4338000000000000ULL) - (ROUNDER + 1023 + halvings)
    cdef double f = excess if fabs(excess) < 0.29 else from_bits((bits & 0x000fffffffffffffULL) + root_half) - 1
    cdef double s = f / (2 + f), z = s * s, z2 = z * z
    cdef double series = z * (
        (0.666666666666667 + z * 0.3999999999989924) + z2 * (0.2857142862609589 + z * 0.2222221111514416)
        + z2 * z2 * ((0.18182890556695602 + z * 0.1533167403016786) + z2 * 0.1461703754879165)
    )
    return k * LN2_HIGH + (f - (s * (f - series) - k * LN2_LOW))


cdef inline double log_near_one(double x, double excess) noexcept nogil:
    """log(x), where `excess` is x - 1 computed without cancellation, or anything large. Within 3 ulp."""
    cdef bint subnormal = x < 2.2250738585072014e-308
    cdef double value = normal_log(x * 18014398509481984.0 if subnormal else x, excess, 54.0 if subnormal else 0.0)
    cdef double outside = -INFINITY if x == 0 else (NAN if x < 0 else x)
    return value if (x > 0) & (x < INFINITY) else outside


cdef inline double log(double x) noexcept nogil:
    """Within 2 ulp."""
    return log_near_one(x, 1)


cdef inline double log1p(double x) noexcept nogil:
    return log_near_one(1 + x, x)


cdef inline double mills_ratio(double x) noexcept nogil:
    """Phi(-x) / phi(x) for x >= 0, as a polynomial in (x - 4) / (x + 4) over x + 4. Within 6 ulp."""
    cdef double scale = 1 / (x + 4), t = 1 - 8 * scale, t2 = t * t, t4 = t2 * t2, t8 = t4 * t4
    cdef double low = (
        (1.8932190633084853 - t * 1.523770910819983) + t2 * (0.9704095548676185 - t * 0.46754096299837045)
        + t4 * ((0.15139176231101523 - t * 0.01890045086073445)
                + t2 * (-0.008722295247696894 + t * 0.004087855669592027))
    )
    cdef double middle = (
        (0.00033424436090694754 - t * 0.000579269227909388) + t2 * (-4.781815834111735e-06 + t * 8.809542096224811e-05)
        + t4 * ((1.7911870822522725e-06 - t * 1.4842471487746988e-05)
                + t2 * (-1.5664275229520689e-06 + t * 2.567381170594176e-06))
    )
    cdef double high = (
        (6.634658051244073e-07 - t * 3.9896597010923747e-07)
        + t2 * (-1.9738931713497465e-07 + t * 4.366327169416851e-08)
        + t4 * ((4.023625296905201e-08 - t * 1.0471399141324068e-09)
                + t2 * (-4.225794749133924e-09 - t * 3.744020186309987e-10))
    )
    return (low + t8 * (middle + t8 * high)) * scale


cdef inline double arccot(double x) noexcept nogil:
    """atan(1 / x) for x >= 0, from the nearest of 0, pi / 4 and pi / 2. Within 3 ulp."""
    cdef bint large = x > 2.414213562373095, small = x < 0.41421356237309503
    cdef double t = (1.0 if large else (-x if small else 1 - x)) / (x if large else (1.0 if small else 1 + x))
    cdef double z = t * t, z2 = z * z, z4 = z2 * z2
    cdef double series = (
        (-0.3333333333333333 + z * 0.19999999999995513) + z2 * (-0.1428571428466518 + z * 0.11111111015146714)
        + z4 * ((-0.0909090457366906 + z * 0.07692183087342026)
                + z2 * (-0.06664509989818045 + z * 0.058581362519061465)
                + z4 * ((-0.05085383488842831 + z * 0.03922974453661223) - z2 * 0.019174543572021332))
    )
    return (0.0 if large else (PI / 2 if small else PI / 4)) + (t + t * z * series)
