# The dense block's X b, X'u and fingerprint, on packed columns or on the caller's own.

cdef struct Columns:
    # Up to four contiguous columns, which share each load of the other vector.
    const double* x[4]
    double centre[4]
    Py_ssize_t slot[4]
    Py_ssize_t count


cdef inline void columns_predictor(const Columns* c, Py_ssize_t count, const double* coef, Tile* tile,
                                   double* out) noexcept nogil:
    cdef const double* x[4]
    cdef lanes centre[4]
    cdef lanes b[4]
    cdef lanes total
    cdef Py_ssize_t i = 0, k, n = tile.padded
    for k in range(count):
        x[k] = c.x[k]
        centre[k] = lanes_splat(c.centre[k])
        b[k] = lanes_splat(coef[c.slot[k]])
    while i < n:
        if count > 1 or i & 31 == 0:
            look_ahead(&tile.next)
        for _ in range(GROUP // LANES):
            total = lanes_load(out + i)
            for k in range(count):
                total = lanes_fma(lanes_sub(lanes_load(x[k] + i), centre[k]), b[k], total)
            lanes_store(out + i, total)
            i += LANES


cdef inline void columns_score(const Columns* c, Py_ssize_t count, const double* u, Tile* tile,
                               double* out) noexcept nogil:
    cdef const double* x[4]
    cdef lanes centre[4]
    cdef lanes total[8]
    cdef Py_ssize_t i = 0, k, turn, at, n = tile.padded
    for k in range(count):
        x[k] = c.x[k]
        centre[k] = lanes_splat(c.centre[k])
        total[k] = lanes_splat(0)
        total[4 + k] = lanes_splat(0)
    while i < n:
        if count > 1 or i & 31 == 0:
            look_ahead(&tile.next)
        for turn in range(GROUP // LANES):
            for k in range(count):
                at = turn % 2 * 4 + k
                total[at] = lanes_fma(lanes_sub(lanes_load(x[k] + i), centre[k]), lanes_load(u + i), total[at])
            i += LANES
    for k in range(count):
        out[c.slot[k]] += lanes_sum(lanes_add(total[k], total[4 + k]))


cdef inline void columns_product(const Columns* c, Py_ssize_t count, Tile* tile, bint transposed, const double* v,
                                 double* out) noexcept nogil:
    if c.count == count and transposed:
        columns_score(c, count, v, tile, out)
    elif c.count == count:
        columns_predictor(c, count, v, tile, out)


cdef void flush_columns(Columns* c, Tile* tile, bint transposed, const double* v, double* out) noexcept nogil:
    columns_product(c, 4, tile, transposed, v, out)
    columns_product(c, 3, tile, transposed, v, out)
    columns_product(c, 2, tile, transposed, v, out)
    columns_product(c, 1, tile, transposed, v, out)
    c.count = 0


cdef inline void queue_column(Columns* c, const double* x, double centre, Py_ssize_t slot, Tile* tile, bint transposed,
                              const double* v, double* out) noexcept nogil:
    c.x[c.count] = x
    c.centre[c.count] = centre
    c.slot[c.count] = slot
    c.count += 1
    if c.count == 4:
        flush_columns(c, tile, transposed, v, out)


cdef inline void add_rows(lanes* total, const Real* x, Py_ssize_t stride, lanes centre, lanes b) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(8):
        total[k] = lanes_fma(lanes_sub(load_real(x, k, stride), centre), b, total[k])


cdef void run_predictor(const Real* first, const DenseColumn* columns, const double* centres, const double* coef,
                        Tile* tile, double* out) noexcept nogil:
    """For adjacent columns, eight rows at a time. A last register overlaps the one before, with zero coefficients."""
    cdef Py_ssize_t run = columns.run, stride = columns.values.stride, i = 0, j, k, last = run - LANES
    cdef lanes total[8]
    cdef double last_coefs[4]
    for k in range(LANES):
        last_coefs[k] = coef[last + k] if last + k >= round_up(last, LANES) else 0.0
    while i < tile.padded:
        for k in range(8):
            total[k] = lanes_splat(0)
        j = 0
        while j < last:
            if j & 7 == 0:
                look_ahead(&tile.next)
            add_rows(total, first + j, stride, lanes_load(centres + j), lanes_load(coef + j))
            j += LANES
        if j & 7 == 0:
            look_ahead(&tile.next)
        add_rows(total, first + last, stride, lanes_load(centres + last), lanes_load(last_coefs))
        for k in range(8 // LANES):
            lanes_accumulate(out + i + k * LANES, lanes_sums(total + k * LANES))
        first, i = <const Real*>(<const char*>first + 8 * stride), i + 8


cdef inline lanes rows_score(const Real* x, Py_ssize_t stride, lanes centre, const lanes* u) noexcept nogil:
    cdef lanes total[2]
    cdef Py_ssize_t k
    for k in range(2):
        total[k] = lanes_mul(lanes_sub(load_real(x, k, stride), centre), u[k])
    for k in range(2, 8):
        total[k % 2] = lanes_fma(lanes_sub(load_real(x, k, stride), centre), u[k], total[k % 2])
    return lanes_add(total[0], total[1])


cdef void run_score(const Real* first, const DenseColumn* columns, const double* centres, const double* u, Tile* tile,
                    double* out) noexcept nogil:
    cdef Py_ssize_t run = columns.run, stride = columns.values.stride, i = 0, j, k, last = run - LANES
    cdef double values[4]
    cdef lanes times[8]
    cdef lanes overlapping = lanes_splat(0)
    while i < tile.padded:
        for k in range(8):
            times[k] = lanes_splat(u[i + k])
        j = 0
        while j < last:
            if j & 7 == 0:
                look_ahead(&tile.next)
            lanes_accumulate(out + j, rows_score(first + j, stride, lanes_load(centres + j), times))
            j += LANES
        if j & 7 == 0:
            look_ahead(&tile.next)
        overlapping = lanes_add(overlapping, rows_score(first + last, stride, lanes_load(centres + last), times))
        first, i = <const Real*>(<const char*>first + 8 * stride), i + 8
    lanes_store(values, overlapping)
    for j in range(round_up(last, LANES), run):
        out[j] += values[j - last]


cdef inline void dense_product(const DataSpec* data, Tile* tile, bint transposed, const double* v,
                               double* out) noexcept nogil:
    """out += X v, or X'v, over the columns other than the intercept, wherever each one is."""
    cdef Py_ssize_t j = data.intercept, read_end = data.intercept + data.n_read
    cdef const DenseColumn* column
    cdef const char* x
    cdef const double* centres
    cdef double centre
    cdef Columns queue
    queue.count = 0
    while j < read_end + data.n_derived:
        column, x, centre = data.columns + j - data.intercept, <const char*>(tile.dense + j * tile.span), 0
        if j < read_end and is_read_in_place(tile, column):
            x = column.values.data + tile.start * column.values.stride
            centres = data.centres + j - data.intercept
            centre = centres[0]
            if column.run >= LANES:
                if column.values.kind == FLOAT64 and transposed:
                    run_score(<const double*>x, column, centres, v, tile, out + j)
                elif column.values.kind == FLOAT64:
                    run_predictor(<const double*>x, column, centres, v + j, tile, out)
                elif transposed:
                    run_score(<const float*>x, column, centres, v, tile, out + j)
                else:
                    run_predictor(<const float*>x, column, centres, v + j, tile, out)
                j += column.run
                continue
        if transposed or j < read_end or v[j] != 0:  # a derived column does not enter its own combination
            queue_column(&queue, <const double*>x, centre, j, tile, transposed, v, out)
        j += 1
    flush_columns(&queue, tile, transposed, v, out)


cdef void dense_predictor(const DataSpec* data, Tile* tile, const double* coef, double* out) noexcept nogil:
    """out = X coef."""
    fill(out, coef[0] if data.intercept else 0.0, tile.padded)
    dense_product(data, tile, False, coef, out)


cdef void dense_score(const DataSpec* data, Tile* tile, const double* u, double* out) noexcept nogil:
    """out += X'u."""
    if data.intercept:
        out[0] += tile_sum(u, tile.padded)
    dense_product(data, tile, True, u, out)


cdef uint64_t run_fingerprint(const Real* first, const DenseColumn* columns, const double* centres, Py_ssize_t label,
                              Tile* tile) noexcept nogil:
    """What `fingerprint` gives for each of the adjacent columns, added up."""
    cdef Py_ssize_t run = columns.run, stride = columns.values.stride, i, j = 0, k, at
    cdef const double* keys = ROW_KEYS + tile.start % TILE
    cdef uint64_t parts[4]
    cdef uint64_t total = 0
    cdef lanes hashed, centre
    while j < run:
        at = min(j, run - LANES)
        i = 0
        hashed = lanes_splat(0)
        centre = lanes_load(centres + at)
        while i < tile.padded:
            look_ahead(&tile.next)
            for k in range(i, i + GROUP):
                hashed = lanes_hash(hashed, lanes_sub(load_real(first + at, k, stride), centre), lanes_splat(keys[k]))
            i += GROUP
        memcpy(parts, &hashed, sizeof(lanes))
        for k in range(j - at, LANES):
            total += parts[k] * place_key(tile.start, label + at + k)
        j += LANES
    return total


cdef uint64_t dense_fingerprint(const DataSpec* data, Tile* tile) noexcept nogil:
    """Of the columns that are read, wherever each one is."""
    cdef Py_ssize_t j = 0, label
    cdef const DenseColumn* column
    cdef const char* x
    cdef uint64_t total = 0
    while j < data.n_read:
        column = data.columns + j
        label = data.intercept + j + 1
        x = column.values.data + tile.start * column.values.stride
        if not is_read_in_place(tile, column):
            total += fingerprint(tile.dense + (label - 1) * tile.span, 0, tile.padded, tile.start, label)
        elif column.run < LANES:
            total += fingerprint(<const double*>x, data.centres[j], tile.padded, tile.start, label)
        else:
            if column.values.kind == FLOAT64:
                total += run_fingerprint(<const double*>x, column, data.centres + j, label, tile)
            else:
                total += run_fingerprint(<const float*>x, column, data.centres + j, label, tile)
            j += column.run - 1
        j += 1
    return total
