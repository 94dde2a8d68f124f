# Several small factors as one whose levels are their cells, so that a row costs fewer reads and additions.
# A pass over many rows spreads the coefficients over the cells, sums there, and gathers the sums back.

cdef enum:
    LARGEST_JOINT_MATRIX = 150000  # entries; most of those in use should stay in the second cache


cdef Py_ssize_t group_factors(DataSpec* data, Py_ssize_t most_cells) noexcept nogil:
    """Put each factor, from the largest, in the first group with room. Returns the size of their matrix."""
    cdef Py_ssize_t f, g, slots = data.dense, largest = 0
    cdef Factor* group
    data.n_joint = 0
    for f in range(data.n_given - 1, -1, -1):
        g = 0
        while g < data.n_joint and (
            data.joint[g].levels * data.given[f].levels > most_cells or data.joint[g].n_members == MOST_MEMBERS
        ):
            g += 1
        group = data.joint + g
        if g == data.n_joint:
            data.n_joint = g + 1
            group.levels = 1
            group.n_members = 0
            group.step = 1
            group.by.kind = ABSENT
        group.members[group.n_members] = f
        group.n_members = group.n_members + 1
        group.levels = group.levels * data.given[f].levels
        largest = g if group.levels > data.joint[largest].levels else largest
    data.joint[largest], data.joint[data.n_joint - 1] = data.joint[data.n_joint - 1], data.joint[largest]
    for g in range(data.n_joint):
        data.joint[g].first_slot = slots = round_up(slots, 4)
        slots += data.joint[g].levels
    data.joint_shape = Shape(slots, data.joint[data.n_joint - 1].first_slot, 1)
    return matrix_size(data.joint_shape)


cdef void plan_joint_factors(DataSpec* data) noexcept nogil:
    cdef Py_ssize_t most_cells = 1024, room = min(LARGEST_JOINT_MATRIX, data.n // 2)
    if data.n_given < 2 or data.has_slopes or data.sparse_width or data.n_derived or count_predictors(data) > 1:
        return
    if data.n_absorbed:
        return
    while group_factors(data, most_cells) > room and data.n_joint < data.n_given:
        most_cells = most_cells * 3 // 4
    if data.n_joint == data.n_given:
        data.n_joint = 0


cdef inline bint joint_factors_pay(const DataSpec* data, int request, Py_ssize_t rows) noexcept nogil:
    return data.n_joint and not request & (WITH_INVERSE | THETA_SCAN) and (
        rows > 4 * data.joint_shape.size + (matrix_size(data.joint_shape) // 16 if request & WITH_MATRIX else 0)
    )


cdef inline void first_cell(const DataSpec* data, const Factor* group, Py_ssize_t* slots) noexcept nogil:
    """The slots of the levels that make up the cell."""
    cdef Py_ssize_t k
    for k in range(group.n_members):
        slots[k] = data.given[group.members[k]].first_slot


cdef inline void next_cell(const DataSpec* data, const Factor* group, Py_ssize_t* slots) noexcept nogil:
    cdef Py_ssize_t k
    cdef const Factor* member
    for k in range(group.n_members):
        member = data.given + group.members[k]
        slots[k] += 1
        if slots[k] < member.first_slot + member.levels:
            return
        slots[k] = member.first_slot


cdef void spread_over_cells(const DataSpec* data, const double* coef, double* out) noexcept nogil:
    cdef Py_ssize_t g, cell, k
    cdef Py_ssize_t slots[MOST_MEMBERS]
    cdef const Factor* group
    fill(out, 0, data.joint_shape.size)
    copy(out, coef, data.dense)
    for g in range(data.n_joint):
        group = data.joint + g
        first_cell(data, group, slots)
        for cell in range(group.first_slot, group.first_slot + group.levels):
            for k in range(group.n_members):
                out[cell] += coef[slots[k]]
            next_cell(data, group, slots)


cdef void gather_cells(const DataSpec* data, Py_ssize_t groups, const double* values, double* out) noexcept nogil:
    """The transpose of that, over the dense slots and the first few groups."""
    cdef Py_ssize_t g, cell, k
    cdef Py_ssize_t slots[MOST_MEMBERS]
    cdef const Factor* group
    fill(out, 0, data.slots)
    copy(out, values, data.dense)
    for g in range(groups):
        group = data.joint + g
        first_cell(data, group, slots)
        for cell in range(group.first_slot, group.first_slot + group.levels):
            for k in range(group.n_members):
                out[slots[k]] += values[cell]
            next_cell(data, group, slots)


cdef inline void add_entry(Shape shape, Py_ssize_t a, Py_ssize_t b, double value, double* matrix) noexcept nogil:
    matrix[entry_index(shape, max(a, b), min(a, b))] += value


cdef void gather_group(const DataSpec* data, Py_ssize_t g, const double* cells, double* row, double* gathered,
                       double* out) noexcept nogil:
    """Add the entries between one group's levels and the dense slots, the earlier groups and each other."""
    cdef const Factor* group = data.joint + g
    cdef const Factor* member
    cdef Py_ssize_t k, other, level, cell, j, step = 1, head = data.joint_shape.head
    cdef Py_ssize_t slots[MOST_MEMBERS]
    for k in range(group.n_members):
        member = data.given + group.members[k]
        for level in range(member.levels):
            fill(row, 0, group.first_slot)
            for j in range(group.levels // member.levels):
                cell = group.first_slot + (j // step * member.levels + level) * step + j % step
                add_multiple(row, 1, cells + cell * head, group.first_slot)
            gather_cells(data, g, row, gathered)
            for j in range(data.slots):
                if gathered[j] != 0:
                    add_entry(data.shape, member.first_slot + level, j, gathered[j], out)
        step *= member.levels
    first_cell(data, group, slots)
    for cell in range(group.first_slot, group.first_slot + group.levels):
        for k in range(group.n_members):
            for other in range(k + 1):
                add_entry(data.shape, slots[k], slots[other], cells[diagonal_index(data.joint_shape, cell)], out)
        next_cell(data, group, slots)


cdef int run_joint_pass(const DataSpec* data, const ModelSpec* model, Tile* tile, const double* coef, int request,
                        Py_ssize_t stride, Py_ssize_t start, Py_ssize_t stop, double* sums) except -1 nogil:
    cdef DataSpec joint = data[0]
    cdef Shape shape = data.joint_shape
    cdef Py_ssize_t j, room = round_up(max(shape.size, data.slots), 8)
    cdef double* first = tile.joint
    cdef double* second = first + room
    cdef double* cells = second + room
    joint.factors = data.joint
    joint.n_factors = data.n_joint
    joint.n_in_tail = 1
    joint.slots = shape.size
    joint.gram = shape
    joint.shape = shape
    spread_over_cells(data, coef, first)
    if data.direction != NULL:
        spread_over_cells(data, data.direction, second)
        joint.direction = second
    sum_tiles(&joint, model, tile, first, request, stride, start, stop, cells)
    fill(sums, 0, sums_size(data.shape, request))
    copy(sums, cells, HEADER)
    gather_cells(data, data.n_joint, cells + HEADER, sums + HEADER)
    for j in range(2):
        copy(sums + HEADER + (j + 1) * data.shape.size, cells + HEADER + (j + 1) * shape.size, data.dense)
    if request & WITH_MATRIX:
        for j in range(data.dense):
            copy(sums + matrix_at(data.shape) + j * data.shape.head, cells + matrix_at(shape) + j * shape.head, j + 1)
        for j in range(data.n_joint):
            gather_group(data, j, cells + matrix_at(shape), first, second, sums + matrix_at(data.shape))
    return 0


cdef int run_pass(const DataSpec* data, const ModelSpec* model, Tile* tile, const double* coef, int request,
                  Py_ssize_t stride, Py_ssize_t start, Py_ssize_t stop, double* sums) except -1 nogil:
    """sum_tiles, by the cheaper way."""
    if joint_factors_pay(data, request, (stop - start) // stride):
        return run_joint_pass(data, model, tile, coef, request, stride, start, stop, sums)
    return sum_tiles(data, model, tile, coef, request, stride, start, stop, sums)
