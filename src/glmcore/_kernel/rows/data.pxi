# Where the rows are, and one tile of them in float64.
#
# The kernel numbers its columns by slot: first the dense ones (intercept, read, derived, then zeros up to a
# multiple of 4), then the scattered ones (a sparse block's columns, then every level of each factor).
# A slot that belongs to no column of the model, such as a baseline level, keeps a coefficient of 0.
# An ancillary coefficient, such as log(theta) or a threshold, has one of the dense slots of zeros.

cdef enum:
    MOST_MEMBERS = 6      # of a joint factor
    ORDINAL_VECTORS = 10  # that its row formulas keep in a tile
    PARTS_VECTORS = 26    # and those of a likelihood in parts
    LATER_PARTS = 2       # the most that follow the mean: the zeros and the dispersion
    CUBIC_TERMS = 4


cdef struct Margin:
    # Cubic functions of one number, piece by piece. The first piece lies left of its origin, and the others right.
    Vector values
    const double* origins
    const double* table    # for each piece and power of (value - origin) * scale, the term in each function
    Py_ssize_t n_pieces, width  # The functions are padded to a multiple of 4.
    double scale
    double period          # 0 unless they repeat


cdef struct Spline:
    # A column is the product of one function from each margin. A product of several has its shift taken off.
    const Margin* margins
    const Py_ssize_t* picks  # for each column and margin, numbered through all the margins' functions
    const double* shifts
    Py_ssize_t n_margins, width
    Vector by


cdef struct DenseColumn:
    Vector values          # or codes, if there is a table
    const double* table    # the value of each code
    Py_ssize_t table_stride, table_size
    Vector by
    const Spline* spline   # that writes this column with its others, or NULL
    Py_ssize_t run         # how many columns from this one lie side by side in each row


cdef struct Factor:
    Vector codes
    Vector by
    Py_ssize_t levels, first_slot
    Py_ssize_t step            # between the slots of two levels
    Py_ssize_t n_members       # not 0 for a joint factor, whose levels are the cells of these given ones
    Py_ssize_t members[MOST_MEMBERS]


cdef struct Shape:
    # A symmetric matrix over `size` slots is stored as `size` rows of `head` entries, lower triangle only.
    # The other slots are the tail: the levels of one factor, each with `band` slots in a row, one for each predictor
    # or, in a random factor, for its intercept and each slope.
    # No two levels share a row of the data, so the tail's own block is a band. It follows the rows, as `band` entries
    # for each slot, from the diagonal leftwards. Absorbed factors are all in the tail, and their cells are kept apart.
    Py_ssize_t size, head, band


cdef struct DataSpec:
    Py_ssize_t n
    Py_ssize_t intercept, n_read, n_derived, dense, slots
    DenseColumn* columns
    Py_ssize_t margin_columns  # the most that a spline has
    double* centres            # of the columns that are read
    const double* derived      # for each derived column, its combination of the slots
    Vector indptr, indices, values
    Py_ssize_t sparse_width, sparse_entries
    Py_ssize_t n_factors
    Factor* factors
    Py_ssize_t n_absorbed      # whose products with each other the matrix leaves out
    Py_ssize_t n_in_tail       # the last factors. Unless they are absorbed, they have the same codes
    Py_ssize_t n_given, n_joint
    Factor* given              # the same factors, except in the pass over the joint ones
    Factor* joint
    Shape joint_shape
    bint has_slopes            # some factor has multipliers
    Py_ssize_t tile_entries    # the most sparse entries in a tile
    Vector y, weights, freq_weights, offset, skip
    Py_ssize_t y_columns, y_column_stride
    Py_ssize_t predictors      # that each have a coefficient for every column
    Py_ssize_t n_parts         # of the likelihood, whose predictors each have their own columns
    const double* owners       # the part of each slot, if there are several
    Vector part_offsets[LATER_PARTS]
    const double* direction    # for one predictor after another. Rows that it moves are at their limit
    Py_ssize_t first_ancillary, n_ancillary
    Py_ssize_t theta_slot      # if not 0, the ancillary coefficient there is log(theta)
    Py_ssize_t known_slots     # an audit passes over so many dense ones, which a batch's last fit has seen
    Shape gram                 # of X'VX
    Shape shape                # of the information. With one predictor it is the same
    Streams streams


cdef struct Tile:
    Py_ssize_t height          # the rows of a full tile
    Py_ssize_t start, rows, padded
    Py_ssize_t span            # the distance between columns
    bint may_stay, in_place    # floating-point columns are read where they are, and not packed
    bint may_have_dead         # rows of weight 0, padding included
    double* dense              # column by column
    double* spare              # as large: a scaled or transposed copy
    double* margins            # the functions of one spline's margins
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
    double* classes            # a likelihood's own vectors
    double* by_predictor       # with several, the coefficients and the sums of each, over the columns' slots
    double* pairs              # and X'VX for each pair of them
    double* cross              # the information between each ancillary coefficient and every slot
    double* joint              # the coefficients, the direction and the sums over the joint factors
    double* row_weights        # out, unless NULL: each row's weight in the matrix
    RowValues* r
    Lookahead next


cdef inline Py_ssize_t matrix_size(Shape shape) noexcept nogil:
    return shape.size * shape.head + (shape.size - shape.head) * shape.band


cdef inline Py_ssize_t entry_index(Shape shape, Py_ssize_t later, Py_ssize_t earlier) noexcept nogil:
    if earlier < shape.head:
        return later * shape.head + earlier
    return shape.size * shape.head + (later - shape.head) * shape.band + later - earlier


cdef inline Py_ssize_t diagonal_index(Shape shape, Py_ssize_t j) noexcept nogil:
    return entry_index(shape, j, j)


cdef inline Py_ssize_t coefficient_slot(const DataSpec* data, Py_ssize_t predictor, Py_ssize_t slot) noexcept nogil:
    """Where a predictor has its coefficient of a column's slot: the heads come in turn, and then the levels."""
    if slot < data.gram.head:
        return predictor * data.gram.head + slot
    return slot * data.predictors + predictor


cdef inline Py_ssize_t pair_count(Py_ssize_t predictors) noexcept nogil:
    return predictors * (predictors + 1) // 2


cdef inline Py_ssize_t count_predictors(const DataSpec* data) noexcept nogil:
    """Of a row. Either each has a coefficient for every column, or each has its own columns."""
    return data.predictors * data.n_parts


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


cdef void carve_tile(Arena* arena, const DataSpec* data, Tile* tile, bint with_matrix=True) noexcept nogil:
    cdef Py_ssize_t predictors = count_predictors(data)
    cdef bint has_several = predictors > 1
    cdef Py_ssize_t own_vectors = PARTS_VECTORS if data.n_parts > 1 else max(3 * (predictors + 1), ORDINAL_VECTORS)
    cdef Py_ssize_t pairs = pair_count(predictors) if has_several and with_matrix else 0
    cdef Py_ssize_t span = min(round_up(data.n, GROUP), TILE) + 8
    tile.row_weights = NULL
    tile.r = <RowValues*>carve(arena, sizeof(RowValues) // sizeof(double))
    tile.dense = carve(arena, data.dense * span)
    tile.spare = carve(arena, data.dense * span)
    tile.margins = carve(arena, data.margin_columns * span)
    tile.first_entry = <int32_t*>carve(arena, TILE // 2 + 1)
    tile.entry_row = <int32_t*>carve(arena, data.tile_entries // 2 + GROUP)
    tile.entry_slot = <int32_t*>carve(arena, data.tile_entries // 2 + 1)
    tile.entry_copy = carve(arena, data.tile_entries)
    tile.entry_product = carve(arena, data.tile_entries + GROUP)
    tile.level_slot = <int32_t*>carve(arena, data.n_factors * SPAN // 2)
    tile.level_value = carve(arena, data.n_factors * SPAN)
    tile.cross = carve(arena, data.n_ancillary * max(data.slots, data.joint_shape.size))
    tile.by_predictor = carve(arena, 2 * (predictors + 1) * data.slots if has_several else 0)
    tile.pairs = carve(arena, pairs * matrix_size(data.gram))
    tile.joint = carve(arena, (data.joint_shape.size + 8) * (data.joint_shape.head + 12) if data.n_joint else 0)
    tile.classes = carve(arena, own_vectors * SPAN)
