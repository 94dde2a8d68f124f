# Where to centre each dense column: near its median in a few rows, which outliers cannot move.

cdef enum:
    MOST_PROBES = 15


cdef bint is_live(const DataSpec* data, Py_ssize_t row) noexcept nogil:
    cdef double weight = 1, frequency = 1
    if data.weights.kind != ABSENT:
        read_vector(&data.weights, row, 1, 0, &weight)
    if data.freq_weights.kind != ABSENT:
        read_vector(&data.freq_weights, row, 1, 0, &frequency)
    return weight > 0 and frequency > 0 and not is_skipped(data, row)


cdef Py_ssize_t choose_probes(const DataSpec* data, Py_ssize_t* rows) noexcept nogil:
    """The first live row of each of several stretches or, if few stretches have one, the first live rows."""
    cdef Py_ssize_t wanted = min(data.n, MOST_PROBES if data.n > 2000 else 5), found = 0, i, row
    for i in range(wanted):
        for row in range(data.n * i // wanted, data.n * (i + 1) // wanted):
            if is_live(data, row):
                rows[found] = row
                found += 1
                break
    if 0 < found < 3:
        row = rows[0]
        found = 0
        while row < data.n and found < wanted:
            rows[found] = row
            found += is_live(data, row)
            row += 1
    return found


cdef double rough_median(const double* ordered, Py_ssize_t count) noexcept nogil:
    """Rounded to a power of two below its distance from the next value. So a saved model holds no row's own value,
    and indicators and constants still cancel exactly.
    """
    cdef double median = ordered[count // 2], gap = INFINITY, grid
    cdef Py_ssize_t i
    for i in range(count):
        if ordered[i] != median:
            gap = min(gap, fabs(ordered[i] - median))
    grid = from_bits(bits_of(gap) & 0x7ff0000000000000ULL)
    return (median / grid + ROUNDER - ROUNDER) * grid if gap < INFINITY and fabs(median) < 1e15 * grid else median


cdef void choose_centres(DataSpec* data) noexcept nogil:
    cdef Py_ssize_t rows[MOST_PROBES]
    cdef double values[MOST_PROBES]
    cdef Py_ssize_t found = choose_probes(data, rows), count, i, j, k
    cdef double value
    for j in range(data.n_read):
        count = 0
        for i in range(found if data.columns[j].spline == NULL else 0):  # A spline's columns lie about 0 already.
            read_dense_column(data.columns + j, rows[i], 1, 0, &value)
            if isfinite(value):
                k = count
                while k and values[k - 1] > value:
                    values[k] = values[k - 1]
                    k -= 1
                values[k] = value
                count += 1
        data.centres[j] = rough_median(values, count) if count else 0.0
