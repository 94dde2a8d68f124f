# Where the rows are, and one tile of them in float64.
#
# The kernel numbers its columns by slot: first the dense ones (intercept, read, derived, then zeros up to a
# multiple of 4), then the scattered ones (a sparse block's columns, then every level of each factor).
# A slot that belongs to no column of the model, such as a baseline level, keeps a coefficient of 0.

cdef enum:
    MOST_PARTS = 6


cdef struct DenseColumn:
    Vector values          # or codes, if there is a table
    const double* table    # the value of each code
    Py_ssize_t table_stride, table_size
    Vector by
    Py_ssize_t run         # how many columns from this one lie side by side in each row


cdef struct Factor:
    Vector codes
    Vector by
    Py_ssize_t levels, first_slot
    Py_ssize_t n_parts         # not 0 for a joint factor, whose levels are the cells of these given ones
    Py_ssize_t parts[MOST_PARTS]


cdef struct Shape:
    # A symmetric matrix over `size` slots is stored as `size` rows of `head` entries, lower triangle only.
    # The last size - head slots are the levels of one factor. Their own block is diagonal, and follows the rows.
    Py_ssize_t size, head


cdef struct DataSpec:
    Py_ssize_t n
    Py_ssize_t intercept, n_read, n_derived, dense, slots
    DenseColumn* columns
    double* centres            # of the columns that are read
    const double* derived      # for each derived column, its combination of the slots
    Vector indptr, indices, values
    Py_ssize_t sparse_width, sparse_entries
    Py_ssize_t n_factors
    Factor* factors
    Py_ssize_t n_given, n_joint
    Factor* given              # the same factors, except in the pass over the joint ones
    Factor* joint
    Shape joint_shape
    bint has_slopes            # some factor has multipliers
    Py_ssize_t tile_entries    # the most sparse entries in a tile
    Vector y, weights, freq_weights, offset, skip
    Py_ssize_t y_columns, y_column_stride
    Py_ssize_t predictors      # linear predictors a row; coefficients are laid out one predictor after another
    const double* direction    # rows that it moves are at their limit, and are left out
    Py_ssize_t theta_slot      # if not 0, a slot with no column whose coefficient is log(theta)
    Py_ssize_t known_slots     # an audit passes over so many dense ones, which a batch's last fit has seen
    Shape shape
    Streams streams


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
    double* joint              # the coefficients, the direction and the sums over the joint factors
    RowValues* r
    Lookahead next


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
    tile.theta_cross = carve(arena, max(data.slots, data.joint_shape.size) if data.theta_slot else 0)
    tile.joint = carve(arena, (data.joint_shape.size + 8) * (data.joint_shape.head + 12) if data.n_joint else 0)
    tile.classes = carve(arena, 3 * (data.predictors + 1) * SPAN)
