# The sparse block of a tile. Rows differ in length, so loops run over all entries at once where they can:
# a loop for each row would mispredict its end.

cdef uint64_t KEEP_FIRST[2 * GROUP]  # GROUP lanes of ones, then as many of zeros
memset(KEEP_FIRST, 0xff, GROUP * 8)


cdef void pack_sparse(const DataSpec* data, Tile* tile, bint any_skipped) noexcept nogil:
    # The bounds keep a matrix that was changed after the fit from leading outside either array.
    cdef Py_ssize_t first = min(max(index_at(&data.indptr, tile.start), 0), data.sparse_entries)
    cdef Py_ssize_t most = min(data.tile_entries, data.sparse_entries - first), i, j, k, end = 0
    cdef int32_t* row = tile.entry_row
    tile.first_entry[0] = 0
    for i in range(tile.rows):
        k, end = end, min(max(index_at(&data.indptr, tile.start + i + 1) - first, end), most)
        tile.first_entry[i + 1] = <int32_t>end
        while True:  # a whole group is written, and the next row overwrites the excess
            for j in range(GROUP):
                row[k + j] = <int32_t>i
            k += GROUP
            if k >= end:
                break
    read_codes(&data.indices, first, end, data.sparse_width, data.dense, tile.entry_slot)
    tile.next_values = data.values.data + (first + end) * data.values.stride
    tile.next_indices = data.indices.data + (first + end) * data.indices.stride
    tile.entry_value = <const double*>(data.values.data + first * data.values.stride)
    if any_skipped or data.values.kind != FLOAT64 or data.values.stride != 8:
        read_vector(&data.values, first, end, 0, tile.entry_copy)
        tile.entry_value = tile.entry_copy
        for k in range(end if any_skipped else 0):
            tile.entry_copy[k] = 0.0 if is_skipped(data, tile.start + row[k]) else tile.entry_copy[k]


cdef inline Py_ssize_t entries_in(const Tile* tile) noexcept nogil:
    return tile.first_entry[tile.rows]


cdef void sparse_predictor(const Tile* tile, const double* coef, double* out) noexcept nogil:
    """out += X coef."""
    cdef Py_ssize_t i, j, k, end
    cdef const int32_t* slot = tile.entry_slot
    cdef const double* value = tile.entry_value
    cdef const double* mask
    cdef double* product = tile.entry_product
    cdef lanes total
    k = 0
    end = entries_in(tile)
    while k + 2 * LANES <= end:
        prefetch(tile.next_values + 8 * k)
        for _ in range(2):
            lanes_store(product + k, lanes_mul(lanes_load(value + k), lanes_gather(coef, slot + k)))
            k += LANES
    for k in range(k, end):
        product[k] = value[k] * coef[slot[k]]
    for i in range(tile.rows):
        k = tile.first_entry[i]
        end = tile.first_entry[i + 1]
        total = lanes_splat(0)
        prefetch(tile.next_indices + 4 * k)
        while True:
            mask = <const double*>KEEP_FIRST + GROUP - min(end - k, GROUP)
            for j in range(GROUP // LANES):
                total = lanes_add(total, lanes_and(lanes_load(product + k + j * LANES), lanes_load(mask + j * LANES)))
            k += GROUP
            if k >= end:
                break
        out[i] += lanes_sum(total)


cdef void sparse_score(const Tile* tile, const double* u, double* out) noexcept nogil:
    """out += X'u."""
    cdef Py_ssize_t k
    cdef const int32_t* slot = tile.entry_slot
    cdef const int32_t* row = tile.entry_row
    cdef const double* value = tile.entry_value
    for k in range(entries_in(tile)):
        out[slot[k]] += u[row[k]] * value[k]


cdef inline void add_entries(const DataSpec* data, const int32_t* slot, const double* value, Py_ssize_t first,
                             Py_ssize_t count, double v, const double* dense_row, double* out) noexcept nogil:
    """Add a few entries of one row, `count` being a constant, times all that comes before them and themselves."""
    cdef double* cells[4]
    cdef double scale[4]
    cdef Py_ssize_t a, j, column
    cdef double x
    for a in range(count):
        cells[a] = out + slot[first + a] * data.gram.head
        scale[a] = v * value[first + a]
        add_dense_row(cells[a], scale[a], dense_row, data.dense)
    for j in range(first):
        column = slot[j]
        x = value[j]
        for a in range(count):
            cells[a][column] += scale[a] * x
    for j in range(count):
        column = slot[first + j]
        x = value[first + j]
        for a in range(j, count):
            cells[a][column] += scale[a] * x


cdef void sparse_gram(const DataSpec* data, const Tile* tile, const double* by_rows, const double* v,
                      double* out) noexcept nogil:
    """Add the sparse slots' rows of X' diag(v) X."""
    cdef const int32_t* slot
    cdef const double* value
    cdef const double* dense_row
    cdef Py_ssize_t i, k, count
    for i in range(tile.rows):
        k = tile.first_entry[i]
        dense_row = by_rows + i * data.dense
        slot = tile.entry_slot + k
        value = tile.entry_value + k
        count = tile.first_entry[i + 1] - k
        k = count & 3
        if k == 1:
            add_entries(data, slot, value, 0, 1, v[i], dense_row, out)
        elif k == 2:
            add_entries(data, slot, value, 0, 2, v[i], dense_row, out)
        elif k == 3:
            add_entries(data, slot, value, 0, 3, v[i], dense_row, out)
        while k < count:
            add_entries(data, slot, value, k, 4, v[i], dense_row, out)
            k += 4


cdef void sparse_quadratic_form(const DataSpec* data, const Tile* tile, const double* by_rows, const double* matrix,
                                double* out) noexcept nogil:
    """Add the terms of each row's x'Cx between a sparse slot and itself or an earlier one."""
    cdef const double* row
    cdef Py_ssize_t i, j, k
    cdef double cross
    for k in range(entries_in(tile)):
        i = tile.entry_row[k]
        row = matrix + tile.entry_slot[k] * data.gram.head
        cross = dot(row, by_rows + i * data.dense, data.dense)
        for j in range(tile.first_entry[i], k):
            cross += row[tile.entry_slot[j]] * tile.entry_value[j]
        out[i] += tile.entry_value[k] * (2 * cross + tile.entry_value[k] * row[tile.entry_slot[k]])


cdef uint64_t sparse_fingerprint(const Tile* tile, Py_ssize_t dense) noexcept nogil:
    cdef uint64_t total = 0, bits
    cdef uint32_t key, first_row = <uint32_t>(tile.start % TILE)
    cdef Py_ssize_t k
    for k in range(entries_in(tile)):
        key = (<uint32_t>(tile.entry_slot[k] - dense) * TILE + <uint32_t>tile.entry_row[k] + first_row) * 0x9e3779b1U
        bits = bits_of(tile.entry_value[k])
        total += <uint64_t><uint32_t>(bits ^ (bits >> 32)) * ((key ^ (key >> 15)) | 1)
    return total * place_key(tile.start, 0)


cdef void sparse_moments(const Tile* tile, const double* live, double* squares, double* fourths) noexcept nogil:
    cdef Py_ssize_t k
    cdef double square
    for k in range(entries_in(tile)):
        square = (tile.entry_value[k] * live[tile.entry_row[k]]) ** 2
        squares[tile.entry_slot[k]] += square
        fourths[tile.entry_slot[k]] += square * square
