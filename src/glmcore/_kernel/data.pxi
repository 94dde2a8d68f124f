# Where the rows are, and one tile of them in float64.
#
# The kernel numbers its columns by slot: first the dense ones (intercept, read, derived, then zeros up to a
# multiple of 4), then the scattered ones (a sparse block's columns, then every level of each factor).
# A slot that belongs to no column of the model, such as a baseline level, keeps a coefficient of 0.

cdef enum Kind:
    ABSENT
    FLOAT64
    FLOAT32
    BOOLEAN
    INT8
    INT16
    INT32
    INT64
    UINT8
    UINT16
    UINT32
    UINT64


ctypedef fused Stored:
    double
    float
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef struct Vector:
    const char* data
    Py_ssize_t stride  # in bytes
    int kind


cdef struct DenseColumn:
    Vector values          # or codes, if there is a table
    const double* table    # the value of each code
    Py_ssize_t table_stride, table_size
    Vector by
    double centre
    Py_ssize_t run         # how many columns from this one lie side by side in each row


cdef struct Factor:
    Vector codes
    Vector by
    Py_ssize_t levels, first_slot


cdef struct Shape:
    # A symmetric matrix over `size` slots is stored as `size` rows of `head` entries, lower triangle only.
    # The last size - head slots are the levels of one factor. Their own block is diagonal, and follows the rows.
    Py_ssize_t size, head


cdef struct DataSpec:
    Py_ssize_t n
    Py_ssize_t intercept, n_read, n_derived, dense, slots
    DenseColumn* columns
    const double* derived      # for each derived column, its combination of the slots
    Vector indptr, indices, values
    Py_ssize_t sparse_width, sparse_entries
    Py_ssize_t n_factors
    Factor* factors
    bint has_slopes            # some factor has multipliers
    Py_ssize_t tile_entries    # the most sparse entries in a tile
    Vector y, weights, freq_weights, offset, skip
    Py_ssize_t y_columns, y_column_stride
    Py_ssize_t predictors      # linear predictors a row; coefficients are laid out one predictor after another
    const double* direction    # rows that it moves are at their limit, and are left out
    Py_ssize_t theta_slot      # if not 0, a slot with no column whose coefficient is log(theta)
    Shape shape
    Vector* streams            # stretches of memory that are read from end to end
    Py_ssize_t n_streams


cdef struct Lookahead:
    # The memory that the next tile will read, and how far it has been fetched.
    const char* at             # NULL when all is
    const char* end
    const Vector* stream
    const Vector* last_stream
    Py_ssize_t start, rows


cdef struct Tile:
    Py_ssize_t height          # the rows of a full tile
    Py_ssize_t start, rows, padded
    Py_ssize_t span            # the distance between columns
    bint may_stay, in_place    # floating-point columns are read where they are, and not packed
    bint may_have_dead         # rows of weight 0, padding included
    double* dense              # column by column
    double* spare              # as large: a scaled or transposed copy
    int32_t* first_entry       # the sparse entries, row by row in increasing slots
    int32_t* entry_row
    int32_t* entry_slot
    const double* entry_value  # the caller's own, or else entry_copy
    double* entry_copy
    double* entry_product
    const char* next_values    # where the next tile's entries begin
    const char* next_indices
    int32_t* level_slot        # for each factor, a tile of slots
    double* level_value        # and of their multipliers, if the factor has any
    double* classes            # the multinomial's values for each class
    double* theta_cross        # the information between each slot and log(theta)
    RowValues* r
    Lookahead next
    const char* later          # next.at, while fetching is put off


cdef inline Py_ssize_t matrix_size(Shape shape) noexcept nogil:
    return shape.size * shape.head + shape.size - shape.head


cdef inline Py_ssize_t diagonal_index(Shape shape, Py_ssize_t j) noexcept nogil:
    return j * shape.head + j if j < shape.head else shape.size * shape.head + j - shape.head


cdef inline bint is_scattered(const DataSpec* data) noexcept nogil:
    return data.slots > data.dense


cdef inline bint has_weights(const DataSpec* data) noexcept nogil:
    return data.weights.kind != ABSENT or data.freq_weights.kind != ABSENT


cdef inline bint is_skipped(const DataSpec* data, Py_ssize_t row) noexcept nogil:
    return data.skip.kind != ABSENT and data.skip.data[row * data.skip.stride] != 0


cdef bint any_is_skipped(const DataSpec* data, Py_ssize_t start, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t i
    cdef char seen = 0
    for i in range(rows if data.skip.kind != ABSENT else 0):
        seen |= data.skip.data[(start + i) * data.skip.stride]
    return seen != 0


cdef void carve_tile(Arena* arena, const DataSpec* data, Tile* tile) noexcept nogil:
    cdef Py_ssize_t span = min(round_up(data.n, GROUP), TILE) + 8
    tile.r = <RowValues*>carve(arena, sizeof(RowValues) // sizeof(double))
    tile.dense = carve(arena, data.dense * span)
    tile.spare = carve(arena, data.dense * span)
    tile.first_entry = <int32_t*>carve(arena, TILE // 2 + 1)
    tile.entry_row = <int32_t*>carve(arena, data.tile_entries // 2 + GROUP)
    tile.entry_slot = <int32_t*>carve(arena, data.tile_entries // 2 + 1)
    tile.entry_copy, tile.entry_product = carve(arena, data.tile_entries), carve(arena, data.tile_entries + GROUP)
    tile.level_slot = <int32_t*>carve(arena, data.n_factors * SPAN // 2)
    tile.level_value = carve(arena, data.n_factors * SPAN)
    tile.theta_cross = carve(arena, data.slots if data.theta_slot else 0)
    tile.classes = carve(arena, 3 * (data.predictors + 1) * SPAN)


cdef void next_stream(Lookahead* ahead) noexcept nogil:
    ahead.at = NULL
    if ahead.stream < ahead.last_stream:
        ahead.at = ahead.stream.data + ahead.start * ahead.stream.stride
        ahead.end = ahead.at + ahead.rows * ahead.stream.stride
        ahead.stream += 1


cdef inline void look_ahead(Lookahead* ahead) noexcept nogil:
    """Fetch a little of the next tile. The products call this evenly, so that memory works while they compute."""
    cdef int line
    if ahead.at != NULL:
        for line in range(4):
            prefetch(ahead.at + 64 * line)
        ahead.at += 256
        if ahead.at >= ahead.end:
            next_stream(ahead)


cdef void expect_rows(const DataSpec* data, Tile* tile, Py_ssize_t start, Py_ssize_t rows) noexcept nogil:
    tile.next = Lookahead(NULL, NULL, data.streams, data.streams + data.n_streams, start, min(rows, data.n - start))
    if start < data.n:
        next_stream(&tile.next)


cdef inline void convert(const Stored* first, Py_ssize_t stride, Py_ssize_t n, double centre,
                         double* out) noexcept nogil:
    """Values that came over a network may lie at an odd address, where only memcpy may read them."""
    cdef Py_ssize_t i
    cdef Stored value
    if stride == sizeof(Stored):
        for i in range(n):
            memcpy(&value, <const char*>first + i * sizeof(Stored), sizeof(Stored))
            out[i] = value - centre
    else:
        for i in range(n):
            memcpy(&value, <const char*>first + i * stride, sizeof(Stored))
            out[i] = value - centre


cdef void read_vector(const Vector* v, Py_ssize_t start, Py_ssize_t n, double centre, double* out) noexcept nogil:
    """out = v[start:start + n] - centre."""
    cdef const char* p = v.data + start * v.stride
    cdef Py_ssize_t i
    if v.kind == FLOAT64:
        convert(<const double*>p, v.stride, n, centre, out)
    elif v.kind == FLOAT32:
        convert(<const float*>p, v.stride, n, centre, out)
    elif v.kind == INT8:
        convert(<const int8_t*>p, v.stride, n, centre, out)
    elif v.kind == INT16:
        convert(<const int16_t*>p, v.stride, n, centre, out)
    elif v.kind == INT32:
        convert(<const int32_t*>p, v.stride, n, centre, out)
    elif v.kind == INT64:
        convert(<const int64_t*>p, v.stride, n, centre, out)
    elif v.kind == UINT8:
        convert(<const uint8_t*>p, v.stride, n, centre, out)
    elif v.kind == UINT16:
        convert(<const uint16_t*>p, v.stride, n, centre, out)
    elif v.kind == UINT32:
        convert(<const uint32_t*>p, v.stride, n, centre, out)
    elif v.kind == UINT64:
        convert(<const uint64_t*>p, v.stride, n, centre, out)
    else:  # any byte but 0 is True
        convert(<const uint8_t*>p, v.stride, n, 0, out)
        for i in range(n):
            out[i] = (1.0 if out[i] != 0 else 0.0) - centre


cdef inline void clamp_codes(const Stored* codes, Py_ssize_t n, int32_t last, int32_t first,
                             int32_t* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = first + <int32_t>min(<uint32_t><int32_t>codes[i], <uint32_t>last)


cdef void read_codes(const Vector* v, Py_ssize_t start, Py_ssize_t n, Py_ssize_t levels, Py_ssize_t first,
                     int32_t* out) noexcept nogil:
    """out = first + code, with codes forced into range(levels): skipped or changed rows must not lead out of bounds."""
    cdef const char* p = v.data + start * v.stride
    cdef double codes[TILE]
    cdef Py_ssize_t i, count, done = 0
    cdef int32_t last = <int32_t>levels - 1
    if v.kind == INT8 and v.stride == 1:
        clamp_codes(<const int8_t*>p, n, last, <int32_t>first, out)
    elif v.kind == INT16 and v.stride == 2:
        clamp_codes(<const int16_t*>p, n, last, <int32_t>first, out)
    elif (v.kind == INT32 or v.kind == UINT32) and v.stride == 4:
        clamp_codes(<const int32_t*>p, n, last, <int32_t>first, out)
    elif v.kind == INT64 and v.stride == 8:
        clamp_codes(<const int64_t*>p, n, last, <int32_t>first, out)
    else:
        while done < n:
            count = min(TILE, n - done)
            read_vector(v, start + done, count, 0, codes)
            for i in range(count):
                out[done + i] = <int32_t>first + <int32_t>(codes[i] if (codes[i] >= 0) & (codes[i] < last) else last)
            done += TILE


cdef inline Py_ssize_t index_at(const Vector* v, Py_ssize_t i) noexcept nogil:
    cdef const char* p = v.data + i * v.stride
    return (<const int32_t*>p)[0] if v.kind == INT32 else (<const int64_t*>p)[0]
