# Writing a spline's columns into a tile, from the one number a row that each of its margins reads.

from libc.math cimport floor as round_down


cdef void locate(const Margin* margin, Py_ssize_t rows, double* x, int32_t* pieces) noexcept nogil:
    """Find each row's piece, and leave in x its distance from that piece's origin. NaN stays NaN.

    Counting the origins vectorises, as bisection does not, and costs less than writing a column for each.
    """
    cdef double counts[TILE]
    cdef double origin
    cdef Py_ssize_t i, k
    cdef const double* origins = margin.origins
    for i in range(rows if margin.period else 0):
        x[i] -= margin.period * round_down((x[i] - origins[0]) / margin.period)
    fill(counts, 0, rows)
    for k in range(1, margin.n_pieces):
        origin = origins[k]
        for i in range(rows):
            counts[i] += 1.0 if x[i] >= origin else 0.0
    for i in range(rows):
        pieces[i] = <int32_t>counts[i]
    for i in range(rows):
        x[i] = (x[i] - origins[pieces[i]]) * margin.scale


cdef inline lanes cubic(const double* terms, Py_ssize_t width, lanes t) noexcept nogil:
    cdef lanes total = lanes_fma(lanes_load(terms + 3 * width), t, lanes_load(terms + 2 * width))
    return lanes_fma(lanes_fma(total, t, lanes_load(terms + width)), t, lanes_load(terms))


cdef void write_margin(const Margin* margin, const Tile* tile, double* out) noexcept nogil:
    """A row's functions are neighbours in the table, so they are worked out in squares, which are then transposed."""
    cdef double x[TILE]
    cdef int32_t pieces[TILE]
    cdef const double* terms[4]
    cdef lanes t[4]
    cdef lanes square[4]
    cdef Py_ssize_t i = 0, j, k, width = margin.width, span = tile.span
    read_vector(&margin.values, tile.start, tile.rows, 0, x)
    fill(x + tile.rows, margin.origins[0], tile.padded - tile.rows)
    locate(margin, tile.padded, x, pieces)
    while i < tile.padded:
        for k in range(LANES):
            terms[k] = margin.table + pieces[i + k] * CUBIC_TERMS * width
            t[k] = lanes_splat(x[i + k])
        j = 0
        while j < width:
            for k in range(LANES):
                square[k] = cubic(terms[k] + j, width, t[k])
            lanes_transpose(square)
            for k in range(LANES):
                lanes_store(out + (j + k) * span + i, square[k])
            j += LANES
        i += LANES


cdef inline void write_product(const double* first, const double* second, double shift, const double* by,
                               double centre, Py_ssize_t padded, double* out) noexcept nogil:
    """out = (first * second - shift) * by - centre, where NULL stands for ones."""
    cdef Py_ssize_t i = 0
    cdef lanes x
    while i < padded:
        x = lanes_load(first + i)
        if second != NULL:
            x = lanes_sub(lanes_mul(x, lanes_load(second + i)), lanes_splat(shift))
        if by != NULL:
            x = lanes_mul(x, lanes_load(by + i))
        lanes_store(out + i, lanes_sub(x, lanes_splat(centre)))
        i += LANES


cdef void pack_spline(const Spline* spline, const double* centres, Tile* tile, double* out) noexcept nogil:
    cdef double multipliers[TILE]
    cdef const double* by = NULL
    cdef const double* first
    cdef const double* second = NULL
    cdef const Py_ssize_t* picks = spline.picks
    cdef Py_ssize_t j, m, at = 0, count = spline.n_margins, span = tile.span
    for m in range(count):
        write_margin(spline.margins + m, tile, tile.margins + at * span)
        at += spline.margins[m].width
    if spline.by.kind != ABSENT:
        read_vector(&spline.by, tile.start, tile.rows, 0, multipliers)
        fill(multipliers + tile.rows, 0, tile.padded - tile.rows)
        by = multipliers
    for j in range(spline.width):
        first = tile.margins + picks[0] * span
        for m in range(1, count - 1):
            write_product(first, tile.margins + picks[m] * span, 0, NULL, 0, tile.padded, out)
            first = out
        if count > 1:
            second = tile.margins + picks[count - 1] * span
        write_product(first, second, spline.shifts[j], by, centres[j], tile.padded, out)
        fill(out + tile.rows, 0, tile.padded - tile.rows)
        picks += count
        out += span
