# Sums and updates over short vectors, in a fixed order.

from libc.math cimport INFINITY, NAN, copysign, fabs, isfinite, isnan, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset


cdef extern from "lanes.h" nogil:
    enum:
        LANES
    ctypedef struct lanes:
        pass
    lanes lanes_splat(double x)
    lanes lanes_load(const double* p)
    lanes lanes_load_float(const float* p)
    lanes lanes_gather(const double* p, const int32_t* at)
    void lanes_store(double* p, lanes v)
    lanes lanes_add(lanes a, lanes b)
    lanes lanes_sub(lanes a, lanes b)
    lanes lanes_mul(lanes a, lanes b)
    lanes lanes_fma(lanes a, lanes b, lanes c)
    lanes lanes_max(lanes a, lanes b)
    lanes lanes_min(lanes a, lanes b)
    lanes lanes_and(lanes a, lanes b)
    double lanes_sum(lanes v)
    lanes lanes_sums(const lanes* v)
    lanes lanes_hash(lanes total, lanes x, lanes keys)
    void lanes_transpose(lanes* v)
    void prefetch(const void* p)


cdef enum:
    TILE = 256   # the most rows in a tile, and the unit of subsampling
    GROUP = 16   # a tile is padded to a multiple of this many rows, so loops over it have no remainder
    SPAN = 264   # TILE and one cache line, so that arrays side by side fall in different cache sets


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t unit) noexcept nogil:
    return (n + unit - 1) // unit * unit


cdef inline void fill(double* x, double value, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] = value


cdef inline void copy(double* target, const double* source, Py_ssize_t n) noexcept nogil:
    memcpy(target, source, n * sizeof(double))


cdef inline void scale_vector(double* x, double a, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] *= a


cdef inline void add_multiple(double* y, double a, const double* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        y[i] += a * x[i]


cdef inline double dot(const double* x, const double* y, Py_ssize_t n) noexcept nogil:
    cdef lanes total[4]
    cdef Py_ssize_t i = 0, k
    cdef double rest = 0
    total[0] = total[1] = total[2] = total[3] = lanes_splat(0)
    while i + 4 * LANES <= n:
        for k in range(4):
            total[k] = lanes_fma(lanes_load(x + i + k * LANES), lanes_load(y + i + k * LANES), total[k])
        i += 4 * LANES
    while i + LANES <= n:
        total[0] = lanes_fma(lanes_load(x + i), lanes_load(y + i), total[0])
        i += LANES
    while i < n:
        rest += x[i] * y[i]
        i += 1
    return lanes_sum(lanes_add(lanes_add(total[0], total[1]), lanes_add(total[2], total[3]))) + rest


cdef inline void lanes_accumulate(double* p, lanes v) noexcept nogil:
    lanes_store(p, lanes_add(lanes_load(p), v))


cdef inline lanes sum_of_two(const double* x) noexcept nogil:
    return lanes_add(lanes_load(x), lanes_load(x + LANES))


cdef inline double tile_sum(const double* x, Py_ssize_t n) noexcept nogil:
    cdef lanes total = lanes_splat(0)
    cdef Py_ssize_t i = 0
    while i < n:
        total = lanes_add(total, lanes_add(sum_of_two(x + i), sum_of_two(x + i + 2 * LANES)))
        i += 4 * LANES
    return lanes_sum(total)


cdef inline void widen_range(const double* x, Py_ssize_t n, double* low, double* high) noexcept nogil:
    """Widen [low, high] to hold a padded tile's values. NaN may be passed over."""
    cdef lanes top = lanes_splat(high[0]), bottom = lanes_splat(low[0]), a, b
    cdef double tops[4]
    cdef double bottoms[4]
    cdef Py_ssize_t i = 0
    while i < n:
        for _ in range(2):
            a = lanes_load(x + i)
            b = lanes_load(x + i + LANES)
            top = lanes_max(lanes_max(a, b), top)
            bottom = lanes_min(lanes_min(a, b), bottom)
            i += 2 * LANES
    lanes_store(tops, top)
    lanes_store(bottoms, bottom)
    for i in range(LANES):
        high[0] = max(high[0], tops[i])
        low[0] = min(low[0], bottoms[i])


cdef struct Arena:
    # Hands out pieces of one allocation. With no memory it only adds up their sizes.
    char* memory
    size_t used


cdef inline uint8_t* carve_mask(Arena* arena, Py_ssize_t size) noexcept nogil:
    return <uint8_t*>carve(arena, size // sizeof(double) + 1)


cdef inline double* carve(Arena* arena, Py_ssize_t doubles) noexcept nogil:
    cdef size_t start = round_up(<size_t>arena.memory, 64) + arena.used
    arena.used += round_up(doubles * sizeof(double), 64)
    return <double*>start
