# What a pass is asked for and what it returns: one array that adds over ranges of rows.
# After the header come the score, two moments of each coefficient's column, and the matrix.

cpdef enum:  # requests, which combine with |
    SCORE = 0
    WITH_DEVIANCE = 1
    WITH_OBSERVED = 2
    WITH_EXPECTED = 4
    WITH_AUDIT = 8      # the columns' moments and fingerprint
    WITH_MATRIX = 6
    WITH_JEFFREYS = 16  # add that prior's score; the inverse information follows the coefficients
    THETA_SCAN = 32     # a grid of log(theta) follows the coefficients, and its scores take the place of the matrix
    POISSON_LIMIT = 64  # take theta as infinite, whatever its slot holds
    FLOORED = 128       # give no row less observed information than its expected
    LEVERAGES = 256     # in place of the score and the weight, the sums of `add_leverage_terms`
    BY_EXPECTED = 512   # those sums are of the expected information, and not the observed
    WITH_INVERSE = WITH_JEFFREYS | LEVERAGES  # the requests that have an inverse after their coefficients


cdef enum:
    THETA_GRID = 16  # the most points in a scan. The smallest matrix has as many entries, so they always have room


cpdef enum:  # the header
    DEVIANCE
    PENALTY       # twice its value, as the loop adds it to the deviance; a pass leaves it 0
    PEARSON
    WEIGHT        # the sum of the working weights
    COUNT         # the rows of positive weight
    CROWDING      # the sum of working weight / gap^2, where gap is the distance from eta to its nearest limit
    THETA_INFORMATION  # observed, times theta^2
    FINGERPRINT   # adds modulo 2^48
    CLOSENESS     # the largest 1 / gap, or infinity if some eta has no valid mean
    ETA_SIZE      # the largest |eta|
    HEADER


cdef double HALF_MOVE = 0.5        # a separating direction moves each row by 0 or by at least 1
cdef double SUSPICIOUS_GAP = 1e-7  # beside the size of eta


cdef inline bint is_near_boundary(const double* sums) noexcept nogil:
    """Whether some row is so near the boundary of the valid means that it may belong on it."""
    return not sums[CLOSENESS] * sums[ETA_SIZE] * SUSPICIOUS_GAP < 1


cdef inline Py_ssize_t moments_at(Shape shape) noexcept nogil:
    return HEADER + shape.size


cdef inline Py_ssize_t matrix_at(Shape shape) noexcept nogil:
    return round_up(HEADER + 3 * shape.size, 8)


cdef inline Py_ssize_t sums_size(Shape shape, int request) noexcept nogil:
    if request & THETA_SCAN:
        return matrix_at(shape) + THETA_GRID
    return matrix_at(shape) + (matrix_size(shape) if request & WITH_MATRIX else 0)


cdef inline Py_ssize_t coef_size(Shape shape, int request) noexcept nogil:
    if request & THETA_SCAN:
        return shape.size + THETA_GRID
    return shape.size + (matrix_size(shape) if request & WITH_INVERSE else 0)


cdef inline double add_fingerprints(double total, uint64_t more) noexcept nogil:
    return <double>((<uint64_t>total + more) & 0xffffffffffffULL)


cdef void merge_sums(double* total, const double* part, Py_ssize_t size) noexcept nogil:
    add_multiple(total, 1, part, FINGERPRINT)
    total[FINGERPRINT] = add_fingerprints(total[FINGERPRINT], <uint64_t>part[FINGERPRINT])
    total[CLOSENESS] = max(total[CLOSENESS], part[CLOSENESS])
    total[ETA_SIZE] = max(total[ETA_SIZE], part[ETA_SIZE])
    add_multiple(total + HEADER, 1, part + HEADER, size - HEADER)
