# From rows to cells, and the pieces that cells join the levels into.

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio, the multiplier of Fibonacci hashing


cdef inline bint are_equal(const int32_t* first, const int32_t* second, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t f
    for f in range(count):
        if first[f] != second[f]:
            return False
    return True


cdef inline int32_t find_cell(const int32_t* levels, Py_ssize_t factors, int32_t first, int32_t new, int32_t* table,
                              int bits) noexcept nogil:
    """The cell from `first` on that has the levels of cell `new`. Entries of earlier groups count as empty."""
    cdef const int32_t* wanted = levels + new * factors
    cdef uint64_t key = 0
    cdef Py_ssize_t f
    for f in range(factors - 1):
        key = (key + wanted[f]) * GOLDEN
    cdef uint64_t place = key >> (64 - bits)
    while table[place] >= first:
        if are_equal(levels + table[place] * factors, wanted, factors - 1):
            return table[place]
        place = (place + 1) & ((<uint64_t>1 << bits) - 1)
    table[place] = new
    return new


def find_cells(const int32_t[:, ::1] codes, const Py_ssize_t[::1] firsts):
    """Return `levels`, `starts` and each row's cell. `codes` has a row for each factor, whose first level is given."""
    cdef Py_ssize_t factors = codes.shape[0], n = codes.shape[1], last = factors - 1
    cdef Py_ssize_t groups = firsts[factors] - firsts[last], g, i, f, row, begin = 0, end
    cdef int32_t[::1] starts = np.zeros(groups + 1, np.int32)
    cdef int32_t[::1] order = np.empty(n, np.int32)
    cdef int32_t[::1] cell_of = np.empty(n, np.int32)
    cdef int32_t[:, ::1] levels = np.empty((n, factors), np.int32)
    cdef int32_t count = 0
    with nogil:
        for i in range(n):
            starts[codes[last, i] + 1] += 1
    cdef int bits = int(4 * int(np.max(starts)) + 1).bit_length()  # With room to spare, few keys collide.
    cdef int32_t[::1] table = np.full(2 ** bits, -1, np.int32)
    with nogil:
        for g in range(groups):
            starts[g + 1] += starts[g]
        for i in range(n):  # A counting sort, which leaves each group's end in place of its start.
            order[starts[codes[last, i]]] = i
            starts[codes[last, i]] += 1
        for g in range(groups):
            end = starts[g]
            starts[g] = count
            for i in range(begin, end):
                row = order[i]
                for f in range(factors):
                    levels[count, f] = codes[f, row] + firsts[f]
                cell_of[row] = find_cell(&levels[0, 0], factors, starts[g], count, &table[0], bits)
                count += cell_of[row] == count
            begin = end
        starts[groups] = count
    found = np.asarray(levels)
    return found if count == n else found[:count].copy(), np.asarray(starts), np.asarray(cell_of)


def add_rows(const int32_t[::1] cell_of, const double[:] values, double[::1] totals):
    """Add each row's value to its cell's total."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(cell_of.shape[0]):
            totals[cell_of[i]] += values[i]


def add_cells(const int32_t[:, ::1] levels, const double[::1] values, double[::1] totals):
    """Add each cell's value to the total of each of its levels."""
    cdef Py_ssize_t cell, f
    with nogil:
        for cell in range(levels.shape[0]):
            for f in range(levels.shape[1]):
                totals[levels[cell, f]] += values[cell]


cdef inline int32_t root_of(int32_t* parents, int32_t node) noexcept nogil:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


def components(const int32_t[:] first, const int32_t[:] second, const uint8_t[::1] is_edge, Py_ssize_t count):
    """Return the lowest node that the marked edges connect with each of `count` nodes."""
    cdef int32_t[::1] parents = np.arange(count, dtype=np.int32)
    cdef Py_ssize_t i
    cdef int32_t one, other
    with nogil:
        for i in range(first.shape[0]):
            if is_edge[i] and parents[first[i]] != parents[second[i]]:
                one = root_of(&parents[0], first[i])
                other = root_of(&parents[0], second[i])
                parents[max(one, other)] = min(one, other)
        for i in range(count):
            parents[i] = parents[parents[i]]
    return np.asarray(parents)
