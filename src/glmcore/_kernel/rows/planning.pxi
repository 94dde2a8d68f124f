# What is worked out once about some rows: how their memory is best read, and what a pass will cost.

cdef void find_runs(DataSpec* data) noexcept nogil:
    cdef Py_ssize_t j, size
    cdef DenseColumn* column
    cdef const DenseColumn* after
    for j in range(data.n_read - 1, -1, -1):
        column = data.columns + j
        after = data.columns + j + 1
        size = item_size(&column.values)
        column.run = 1
        if (
            j + 1 < data.n_read and is_stored(column) and is_stored(after)
            and column.values.kind in (FLOAT64, FLOAT32) and after.values.kind == column.values.kind
            and after.values.stride == column.values.stride and after.values.data == column.values.data + size
        ):
            column.run += after.run


cdef void find_streams(DataSpec* data) noexcept nogil:
    """Columns that lie within one stride of each other share a stream."""
    cdef Py_ssize_t j = 0, used, total = 0
    cdef const Vector* first
    cdef const Vector* v
    data.streams.count = 0
    while j < data.n_read:
        first, used = &data.columns[j].values, 0
        while j < data.n_read:
            v = &data.columns[j].values
            if used and not (v.stride == first.stride and 0 <= v.data - first.data < v.stride):
                break
            used = used + item_size(v)
            j = j + 1
        add_stream(&data.streams, first, used)
    for j in range(data.streams.count):
        total += data.streams.first[j].stride
    data.streams.pace = <int>min(max((total + 4 * data.n_read) // (8 * max(data.n_read, 1)), 1), 4)
    add_stream(&data.streams, &data.y, 8)
    add_stream(&data.streams, &data.weights, 8)
    add_stream(&data.streams, &data.offset, 8)


cdef void carve_columns(Arena* arena, DataSpec* data, Py_ssize_t factors) noexcept nogil:
    data.columns = <DenseColumn*>carve(arena, data.n_read * sizeof(DenseColumn) // 8 + 1)
    data.centres = carve(arena, data.n_read)
    data.factors = data.given = <Factor*>carve(arena, factors * sizeof(Factor) // 8 + 1)
    data.streams.first = <Vector*>carve(arena, (data.n_read + 3) * sizeof(Vector) // 8)


cdef double PART_COST = 10  # nanoseconds a row, for the exponentials and logarithms of each part beside the mean


cdef void estimate_costs(const DataSpec* data, double* score, double* matrix) noexcept nogil:
    """Rough nanoseconds a row, for a pass without and with the matrix. They depend on the shape alone."""
    cdef double stored = data.sparse_entries / <double>max(data.n, 1), m = count_predictors(data), dense = data.dense
    cdef double entries = (data.n_joint or data.n_factors) + stored
    cdef double product = 0.45 * dense + 1.2 * entries + 0.7 * stored
    score[0] = data.margin_columns + 0.3 * entries + (2 + product) * m + 4 * (data.theta_slot > 0)
    score[0] += 0.5 * product * data.n_derived + PART_COST * (data.n_parts - 1)
    matrix[0] = score[0] + 4.5 * m + 0.3 * dense + m * (m + 1) / 2 * (
        dense * dense / 42 + entries * (0.8 + dense / 8 + entries * (0.4 if data.shape.head < 350 else 0.8))
    )


cdef double fixed_cost(Shape shape) noexcept nogil:
    """Rough nanoseconds to factorise the matrix."""
    return (shape.size - 2 * shape.head / 3.0) * shape.head * shape.head / 30
