# exp and log of each value in a tile. A loop that does nothing else overlaps more of its turns.
# Each first takes the values to be of ordinary size, and goes again with every guard if one was not.
# Both ways give the same bits. The results must not overlap the arguments.

cdef inline void some_exps(double* out, double* less_one, bint with_less_one, const double* x, double times,
                           Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double shifted, scale, q, rounder = ROUNDER + 1023
    cdef uint64_t seen = 0
    for i in range(n):
        shifted = times * x[i] * LOG2_E + rounder
        seen |= bits_of(shifted) - bits_of(rounder - 512)
        scale = from_bits(bits_of(shifted) << 52)
        q = exp_rest(times * x[i], shifted - rounder)
        out[i] = scale + scale * q
        if with_less_one:
            less_one[i] = scale * q + (scale - 1)
    for i in range(n if seen >= 1024 else 0):
        out[i] = exp(times * x[i])
        if with_less_one:
            less_one[i] = exp_minus(times * x[i], True)


cdef void exp_each(double* out, const double* x, double times, Py_ssize_t n) noexcept nogil:
    """out = exp(times x)."""
    some_exps(out, NULL, False, x, times, n)


cdef void expm1_each(double* out, double* less_one, const double* x, double times, Py_ssize_t n) noexcept nogil:
    """The same, and that less 1."""
    some_exps(out, less_one, True, x, times, n)


cdef inline void some_logs(double* out, const double* x, const double* excess, Py_ssize_t n, bint has_x,
                           bint has_excess) noexcept nogil:
    cdef Py_ssize_t i
    cdef double value
    cdef uint64_t seen = 0, least_normal = 0x0010000000000000ULL
    for i in range(n):
        value = x[i] if has_x else 1 + excess[i]
        seen |= (bits_of(value) - least_normal) | (bits_of(value) + least_normal)
        out[i] = normal_log(value, excess[i] if has_excess else 1.0, 0)
    for i in range(n if seen >> 63 else 0):
        out[i] = log_near_one(x[i] if has_x else 1 + excess[i], excess[i] if has_excess else 1.0)


cdef void log_each(double* out, const double* x, Py_ssize_t n) noexcept nogil:
    some_logs(out, x, NULL, n, True, False)


cdef void log1p_each(double* out, const double* excess, Py_ssize_t n) noexcept nogil:
    some_logs(out, NULL, excess, n, False, True)


cdef void log_near_one_each(double* out, const double* x, const double* excess, Py_ssize_t n) noexcept nogil:
    some_logs(out, x, excess, n, True, True)
