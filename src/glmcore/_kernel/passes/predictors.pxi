# The sums of a likelihood that has several predictors, or ancillary coefficients.
#
# A tile's products know only the columns. So each predictor gets its own coefficients and score, each pair of them its
# own X'VX, and each ancillary coefficient its own row. The end of a pass puts them all in their places.

cdef struct Sums:  # where a tile's sums are added
    const double* coef  # for one predictor after another
    double* header
    double* score       # likewise
    double* squares
    double* fourths
    double* matrix      # X'VX for each pair of predictors


cdef inline double* pair_matrix(const DataSpec* data, const Sums* sums, Py_ssize_t later,
                                Py_ssize_t earlier) noexcept nogil:
    return sums.matrix + (pair_count(later) + earlier) * matrix_size(data.gram)


cdef inline double* ancillary_row(const DataSpec* data, const Tile* tile, Py_ssize_t k) noexcept nogil:
    """Among the ancillary coefficients, it holds only the entries with this one and those before it."""
    return tile.cross + k * data.slots


cdef inline bint has_column(const DataSpec* data, Py_ssize_t predictor, Py_ssize_t slot) noexcept nogil:
    return data.n_parts == 1 or data.owners[slot] == predictor


cdef inline Py_ssize_t place_of(const DataSpec* data, Py_ssize_t predictor, Py_ssize_t slot) noexcept nogil:
    """Where the predictor has its coefficient of one of its columns."""
    return coefficient_slot(data, predictor, slot) if data.n_parts == 1 else slot


cdef Sums open_sums(const DataSpec* data, Tile* tile, const double* coef, int request, double* out) noexcept nogil:
    """Empty sums. With one predictor they are the result itself."""
    cdef Py_ssize_t j, k, predictors = count_predictors(data), count = predictors * data.slots
    cdef double* moments = out + moments_at(data.shape)
    cdef double* own = tile.by_predictor
    fill(out, 0, sums_size(data.shape, request))
    fill(tile.cross, 0, data.n_ancillary * data.slots)
    if predictors == 1:
        return Sums(coef, out, out + HEADER, moments, moments + data.slots, out + matrix_at(data.shape))
    for k in range(predictors):
        for j in range(data.slots):
            own[k * data.slots + j] = coef[place_of(data, k, j)] if has_column(data, k, j) else 0.0
    fill(own + count, 0, count + 2 * data.slots)
    if request & WITH_MATRIX:
        fill(tile.pairs, 0, pair_count(predictors) * matrix_size(data.gram))
    return Sums(own, out, own + count, own + 2 * count, own + 2 * count + data.slots, tile.pairs)


cdef inline void set_entry(Shape shape, Py_ssize_t a, Py_ssize_t b, double value, double* matrix) noexcept nogil:
    matrix[entry_index(shape, max(a, b), min(a, b))] = value


cdef inline void place_entry(const DataSpec* data, Py_ssize_t k, Py_ssize_t i, Py_ssize_t m, Py_ssize_t j, double value,
                             double* matrix) noexcept nogil:
    """Between predictor k's coefficient of column i and predictor m's of column j."""
    if has_column(data, k, i) and has_column(data, m, j):
        set_entry(data.shape, place_of(data, k, i), place_of(data, m, j), value, matrix)


cdef void place_pair(const DataSpec* data, Py_ssize_t k, Py_ssize_t m, const double* gram,
                     double* matrix) noexcept nogil:
    """The block between two predictors is symmetric, and only its lower triangle was summed."""
    cdef Py_ssize_t i, j
    cdef double value
    for i in range(data.slots):
        for j in range(min(i, data.gram.head)):
            value = gram[entry_index(data.gram, i, j)]
            place_entry(data, k, i, m, j, value, matrix)
            place_entry(data, m, i, k, j, value, matrix)
        place_entry(data, k, i, m, i, gram[diagonal_index(data.gram, i)], matrix)


cdef void place_vectors(const DataSpec* data, const Sums* sums) noexcept nogil:
    cdef double* moments = sums.header + moments_at(data.shape)
    cdef Py_ssize_t j, k, slot
    for k in range(count_predictors(data)):
        for j in range(data.slots):
            if not has_column(data, k, j):
                continue
            slot = place_of(data, k, j)
            sums.header[HEADER + slot] = sums.score[k * data.slots + j]
            moments[slot] = sums.squares[j]
            moments[data.shape.size + slot] = sums.fourths[j]


cdef void close_sums(const DataSpec* data, const Tile* tile, const Sums* sums, int request) noexcept nogil:
    cdef double* matrix = sums.header + matrix_at(data.shape)
    cdef Py_ssize_t j, k, m, predictors = count_predictors(data)
    if predictors > 1:
        place_vectors(data, sums)
    if not request & WITH_MATRIX:
        return
    for k in range(predictors):
        for m in range(k + 1):
            finish_factor_gram(data, pair_matrix(data, sums, k, m))
            if predictors > 1:
                place_pair(data, k, m, pair_matrix(data, sums, k, m), matrix)
    for k in range(data.n_ancillary):  # A later row overwrites the zero that an earlier one has for it.
        for j in range(data.slots):
            set_entry(data.shape, data.first_ancillary + k, j, ancillary_row(data, tile, k)[j], matrix)
