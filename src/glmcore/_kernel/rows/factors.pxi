# The factors of a tile: for each, every row's slot and, for a slope per level, its multiplier.
#
# Neighbouring rows often share a level, and adding to one cell again and again is slow,
# so the sums go through several factors, or several pairs, in each turn of the loop.

cdef inline const int32_t* level_slots(const Tile* tile, Py_ssize_t f) noexcept nogil:
    return tile.level_slot + f * SPAN


cdef inline double level_value(const DataSpec* data, const Tile* tile, Py_ssize_t f, Py_ssize_t i) noexcept nogil:
    return tile.level_value[f * SPAN + i] if data.has_slopes else 1.0


cdef void read_levels(const DataSpec* data, const Factor* factor, const Tile* tile, int32_t* out) noexcept nogil:
    """Each row's slot. In a joint factor the first member changes fastest."""
    cdef int32_t codes[TILE]
    cdef int32_t step
    cdef Py_ssize_t i, k
    cdef const Factor* member = factor
    if factor.n_members:
        member = data.given + factor.members[0]
    read_codes(&member.codes, tile.start, tile.rows, member.levels, factor.first_slot, out)
    for i in range(tile.rows if factor.step > 1 else 0):
        out[i] += (out[i] - <int32_t>factor.first_slot) * <int32_t>(factor.step - 1)
    step = <int32_t>member.levels
    for k in range(1, factor.n_members):
        member = data.given + factor.members[k]
        read_codes(&member.codes, tile.start, tile.rows, member.levels, 0, codes)
        for i in range(tile.rows):
            out[i] += step * codes[i]
        step *= <int32_t>member.levels


cdef void pack_factors(const DataSpec* data, Tile* tile, bint any_skipped) noexcept nogil:
    cdef Py_ssize_t i, f
    cdef const Factor* factor
    cdef double* values
    for f in range(data.n_factors):
        factor = data.factors + f
        values = tile.level_value + f * SPAN
        read_levels(data, factor, tile, tile.level_slot + f * SPAN)
        if factor.by.kind != ABSENT:
            read_vector(&factor.by, tile.start, tile.rows, 0, values)
            fill(values + tile.rows, 0, tile.padded - tile.rows)
            for i in range(tile.rows if any_skipped else 0):
                values[i] = 0.0 if is_skipped(data, tile.start + i) else values[i]
        elif data.has_slopes:
            fill(values, 1, tile.padded)


cdef inline void gather_levels(const Tile* tile, Py_ssize_t f, Py_ssize_t count, bint slopes, const double* coef,
                               double* out) noexcept nogil:
    cdef const int32_t* slot = level_slots(tile, f)
    cdef const double* value = tile.level_value + f * SPAN
    cdef Py_ssize_t i, k
    cdef double total
    for i in range(tile.rows):
        total = out[i]
        for k in range(count):
            total += coef[slot[k * SPAN + i]] * (value[k * SPAN + i] if slopes else 1.0)
        out[i] = total


cdef inline void scatter_levels(const Tile* tile, Py_ssize_t f, Py_ssize_t count, bint slopes, const int32_t* row,
                                Py_ssize_t row_length, const double* u, double* out) noexcept nogil:
    """out[row, slot] += u * value for `count` factors, a constant, from f on. With no row length, out is a vector."""
    cdef const int32_t* slot = level_slots(tile, f)
    cdef const double* value = tile.level_value + f * SPAN
    cdef Py_ssize_t i, k
    cdef double* cells
    cdef double scale
    for i in range(tile.rows):
        cells = out + row[i] * row_length
        scale = u[i]
        for k in range(count):
            cells[slot[k * SPAN + i]] += scale * (value[k * SPAN + i] if slopes else 1.0)


cdef inline void scatter_factors(const DataSpec* data, const Tile* tile, Py_ssize_t factors, const int32_t* row,
                                 Py_ssize_t row_length, const double* u, double* out) noexcept nogil:
    """scatter_levels for the first few factors."""
    cdef Py_ssize_t f = 0
    while f < factors:
        if data.has_slopes:
            scatter_levels(tile, f, 1, True, row, row_length, u, out)
            f += 1
        elif factors - f == 1:
            scatter_levels(tile, f, 1, False, row, row_length, u, out)
            f += 1
        elif factors - f == 2:
            scatter_levels(tile, f, 2, False, row, row_length, u, out)
            f += 2
        elif factors - f in (3, 5, 6):
            scatter_levels(tile, f, 3, False, row, row_length, u, out)
            f += 3
        else:
            scatter_levels(tile, f, 4, False, row, row_length, u, out)
            f += 4


cdef void factor_predictor(const DataSpec* data, const Tile* tile, const double* coef, double* out) noexcept nogil:
    """out += X coef."""
    cdef Py_ssize_t f = 0, left
    while f < data.n_factors:
        left = data.n_factors - f
        if data.has_slopes:
            gather_levels(tile, f, 1, True, coef, out)
            f += 1
        elif left == 1:
            gather_levels(tile, f, 1, False, coef, out)
            f += 1
        elif left in (2, 4):
            gather_levels(tile, f, 2, False, coef, out)
            f += 2
        else:
            gather_levels(tile, f, 3, False, coef, out)
            f += 3


cdef void factor_score(const DataSpec* data, const Tile* tile, const double* u, double* out) noexcept nogil:
    """out += X'u."""
    scatter_factors(data, tile, data.n_factors, tile.level_slot, 0, u, out)


cdef void factor_gram(const DataSpec* data, Tile* tile, const double* by_rows, const double* v,
                      double* out) noexcept nogil:
    """Add the levels' rows of X' diag(v) X, except for the diagonal entries that finish_factor_gram copies."""
    cdef Py_ssize_t i, f, k, dense = data.dense, head = data.gram.head, factors = data.n_factors
    cdef const int32_t* slot
    cdef const double* weighted
    cdef double scale
    for i in range(tile.rows):
        scale = v[i]
        for f in range(factors):
            add_dense_row(out + level_slots(tile, f)[i] * head, scale * level_value(data, tile, f, i),
                          by_rows + i * dense, dense)
    for f in range(factors):
        slot = level_slots(tile, f)
        weighted = v
        if data.factors[f].by.kind != ABSENT:
            weighted = tile.r.scratch
            for i in range(tile.rows):
                tile.r.scratch[i] = v[i] * tile.level_value[f * SPAN + i]
        scatter_factors(data, tile, min(f, factors - data.n_in_tail), slot, head, weighted, out)
        for k in range(factors - data.n_in_tail, 0 if data.n_absorbed else f):
            for i in range(tile.rows):
                out[entry_index(data.gram, slot[i], slot[i] - (f - k))] += weighted[i] * level_value(data, tile, k, i)
        for k in range(entries_in(tile) if data.sparse_width else 0):
            i = tile.entry_row[k]
            out[slot[i] * head + tile.entry_slot[k]] += weighted[i] * tile.entry_value[k]
        if data.factors[f].by.kind != ABSENT or not data.intercept:
            for i in range(tile.rows):
                out[diagonal_index(data.gram, slot[i])] += weighted[i] * level_value(data, tile, f, i)


cdef void finish_factor_gram(const DataSpec* data, double* out) noexcept nogil:
    """An indicator is its own square, so its diagonal entry is its product with the intercept."""
    cdef Py_ssize_t f, level, slot
    for f in range(data.n_factors if data.intercept else 0):
        if data.factors[f].by.kind == ABSENT:
            for level in range(data.factors[f].levels):
                slot = data.factors[f].first_slot + level * data.factors[f].step
                out[diagonal_index(data.gram, slot)] = out[slot * data.gram.head]


cdef void factor_quadratic_form(const DataSpec* data, const Tile* tile, const double* by_rows, const double* matrix,
                                double* out) noexcept nogil:
    """Add the terms of each row's x'Cx between a level and itself or an earlier slot."""
    cdef const double* row
    cdef Py_ssize_t i, f, k, slot
    cdef double cross, value
    for f in range(data.n_factors):
        for i in range(tile.rows):
            slot = level_slots(tile, f)[i]
            value = level_value(data, tile, f, i)
            row = matrix + slot * data.gram.head
            cross = dot(row, by_rows + i * data.dense, data.dense)
            for k in range(f):
                cross += matrix[entry_index(data.gram, slot, level_slots(tile, k)[i])] * level_value(data, tile, k, i)
            if data.sparse_width:
                for k in range(tile.first_entry[i], tile.first_entry[i + 1]):
                    cross += row[tile.entry_slot[k]] * tile.entry_value[k]
            out[i] += value * (2 * cross + value * matrix[diagonal_index(data.gram, slot)])


cdef uint64_t factor_fingerprint(const DataSpec* data, const Tile* tile) noexcept nogil:
    cdef const uint32_t* keys = SHORT_KEYS + tile.start % TILE
    cdef int32_t codes[TILE]
    cdef uint64_t total = 0, hashed
    cdef Py_ssize_t i, f
    for f in range(data.n_given):
        read_codes(&data.given[f].codes, tile.start, tile.rows, data.given[f].levels, 0, codes)
        hashed = 0
        for i in range(tile.rows):
            hashed += <uint32_t>codes[i] * keys[i]  # the product wraps, and the sum must not
        total += hashed * place_key(tile.start, -2 * f - 2)
        if data.given[f].by.kind != ABSENT:
            total += fingerprint(tile.level_value + f * SPAN, 0, tile.padded, tile.start, -2 * f - 3)
    return total


cdef void factor_moments(const DataSpec* data, const Tile* tile, const double* live, double* squares,
                         double* fourths) noexcept nogil:
    """Of the slopes only: the loop takes a slot without moments to hold ones."""
    cdef Py_ssize_t i, f
    cdef double square
    for f in range(data.n_factors):
        for i in range(tile.rows if data.factors[f].by.kind != ABSENT else 0):
            square = (tile.level_value[f * SPAN + i] * live[i]) ** 2
            squares[level_slots(tile, f)[i]] += square
            fourths[level_slots(tile, f)[i]] += square * square
