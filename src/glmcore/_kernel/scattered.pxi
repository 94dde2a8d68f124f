# The scattered block of a tile: sparse columns and factor levels, as one list of (slot, value) for each row.

cdef void pack_sparse(const DataSpec* data, Tile* tile) noexcept nogil:
    cdef Py_ssize_t first = index_at(&data.indptr, tile.start), count, i, k, done = 0, factors = data.n_factors
    cdef Py_ssize_t most = data.tile_entries - tile.rows * factors
    # The bounds keep a matrix that was changed after the fit from leading outside either array.
    first = min(max(first, 0), data.sparse_entries)
    most = min(most, data.sparse_entries - first)
    for i in range(tile.rows):
        count = index_at(&data.indptr, tile.start + i + 1) - first
        tile.first_entry[i + 1] = <int32_t>min(max(count, tile.first_entry[i]), most)
    count = tile.first_entry[tile.rows]
    read_vector(&data.values, first, count, 0, tile.value)
    while done < count:
        read_codes(&data.indices, first + done, min(TILE, count - done), data.sparse_width, tile.slot + done)
        done += TILE
    for k in range(count):
        tile.slot[k] += <int32_t>data.dense
    if factors:  # open a gap after each row
        for i in range(tile.rows - 1, -1, -1):
            for k in range(tile.first_entry[i + 1] - 1, tile.first_entry[i] - 1, -1):
                tile.slot[k + i * factors], tile.value[k + i * factors] = tile.slot[k], tile.value[k]


cdef void pack_scattered(const DataSpec* data, Tile* tile) noexcept nogil:
    cdef Py_ssize_t i, f, at, factors = data.n_factors, rows = tile.rows
    cdef int32_t codes[TILE]
    cdef double by[TILE]
    cdef int32_t first_slot
    cdef const Factor* factor
    memset(tile.first_entry, 0, (rows + 1) * sizeof(int32_t))
    if data.sparse_width:
        pack_sparse(data, tile)
    for i in range(rows + 1):
        tile.first_entry[i] += <int32_t>(i * factors)
    for f in range(factors):
        factor = data.factors + f
        first_slot = <int32_t>factor.first_slot
        read_codes(&factor.codes, tile.start, rows, factor.levels, codes)
        if factor.by.kind == ABSENT:
            fill(by, 1, rows)
        else:
            read_vector(&factor.by, tile.start, rows, 0, by)
        for i in range(rows):
            at = tile.first_entry[i + 1] - factors + f
            tile.slot[at], tile.value[at] = first_slot + codes[i], by[i]


cdef void scattered_predictor(const Tile* tile, const double* coef, double* out) noexcept nogil:
    """out += X coef."""
    cdef Py_ssize_t i, k
    cdef double total
    for i in range(tile.rows):
        total = out[i]
        for k in range(tile.first_entry[i], tile.first_entry[i + 1]):
            total += tile.value[k] * coef[tile.slot[k]]
        out[i] = total


cdef void scattered_score(const Tile* tile, const double* u, double* out) noexcept nogil:
    """out += X'u."""
    cdef Py_ssize_t i, k
    cdef double scale
    for i in range(tile.rows):
        scale = u[i]
        for k in range(tile.first_entry[i], tile.first_entry[i + 1]):
            out[tile.slot[k]] += scale * tile.value[k]


cdef void scattered_gram(const DataSpec* data, Tile* tile, const double* v, double* out) noexcept nogil:
    """Add the scattered slots' rows of X' diag(v) X."""
    cdef Shape shape = data.shape
    cdef const double* x = dense_by_rows(data, tile)
    cdef const int32_t* slot = tile.slot
    cdef const double* value = tile.value
    cdef Py_ssize_t i, j, k, first, dense = data.dense
    cdef double* row
    cdef double scale
    for i in range(tile.rows):
        first = tile.first_entry[i]
        for k in range(first, tile.first_entry[i + 1]):
            row, scale, j = out + slot[k] * shape.head, v[i] * value[k], 0
            while j < dense:
                lanes_store(row + j, lanes_fma(lanes_splat(scale), lanes_load(x + j), lanes_load(row + j)))
                j += LANES
            for j in range(first, k):
                row[slot[j]] += scale * value[j]
            out[diagonal_index(shape, slot[k])] += scale * value[k]
        x += dense


cdef void scattered_quadratic_form(const DataSpec* data, Tile* tile, const double* matrix, double* out) noexcept nogil:
    """Add the terms of each row's x'Cx that involve a scattered slot."""
    cdef const double* x = dense_by_rows(data, tile)
    cdef const double* row
    cdef Py_ssize_t i, j, k
    cdef double cross
    for i in range(tile.rows):
        for k in range(tile.first_entry[i], tile.first_entry[i + 1]):
            row = matrix + tile.slot[k] * data.shape.head
            cross = dot(row, x + i * data.dense, data.dense)
            for j in range(tile.first_entry[i], k):
                cross += row[tile.slot[j]] * tile.value[j]
            out[i] += tile.value[k] * (2 * cross + tile.value[k] * matrix[diagonal_index(data.shape, tile.slot[k])])


cdef uint64_t scattered_fingerprint(const Tile* tile) noexcept nogil:
    cdef double folded[TILE]
    cdef uint64_t total, bits
    cdef Py_ssize_t i, k
    for i in range(tile.rows):
        total = 0
        for k in range(tile.first_entry[i], tile.first_entry[i + 1]):
            bits = bits_of(tile.value[k])
            total = (total + (bits ^ (bits >> 32)) + <uint64_t>tile.slot[k] * 0x2545f4914f6cdd1dULL) * 0x9e3779b1ULL
        folded[i] = from_bits(total)
    fill(folded + tile.rows, 0, tile.padded - tile.rows)
    return fingerprint(folded, tile.padded, tile.start, 0)
