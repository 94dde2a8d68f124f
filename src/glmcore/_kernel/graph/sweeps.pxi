# Products with G = D'WD, for the dummies D, once the largest factor is eliminated. Its block is diagonal, so each of
# its levels is solved for while its own cells are at hand. The levels of the other factors are the "rest".

cdef extern from "lanes.h" nogil:
    enum:
        LANES
    ctypedef struct lanes:
        pass
    lanes lanes_splat(double x)
    lanes lanes_load(const double* p)
    void lanes_store(double* p, lanes v)
    lanes lanes_add(lanes a, lanes b)
    lanes lanes_sub(lanes a, lanes b)
    lanes lanes_mul(lanes a, lanes b)


cpdef enum:
    WIDTH = 4  # vectors that a sweep takes together. They cost little more than one, since they share the indices.


cdef inline lanes cell_value(const int32_t* levels, Py_ssize_t factors, const double* rest,
                             Py_ssize_t stride) noexcept nogil:
    cdef lanes value = lanes_load(rest + levels[0] * stride) if factors > 1 else lanes_splat(0)
    cdef Py_ssize_t f
    for f in range(1, factors - 1):
        value = lanes_add(value, lanes_load(rest + levels[f] * stride))
    return value


cdef inline void sweep_group(const int32_t* levels, const double* weights, Py_ssize_t cells, Py_ssize_t factors,
                             double reciprocal, const double* rest, Py_ssize_t stride, double* own,
                             double* out) noexcept nogil:
    """`own` holds the group's right side, and is given its solution."""
    cdef lanes total[WIDTH]
    cdef lanes value
    cdef Py_ssize_t cell, f, k
    cdef double* target
    for k in range(WIDTH // LANES):
        total[k] = lanes_load(own + k * LANES)
    for cell in range(cells):
        for k in range(WIDTH // LANES):
            value = cell_value(levels + cell * factors, factors, rest + k * LANES, stride)
            total[k] = lanes_sub(total[k], lanes_mul(lanes_splat(weights[cell]), value))
    for k in range(WIDTH // LANES):
        total[k] = lanes_mul(total[k], lanes_splat(reciprocal))
        lanes_store(own + k * LANES, total[k])
    for cell in range(cells):
        for k in range(WIDTH // LANES):
            value = lanes_add(total[k], cell_value(levels + cell * factors, factors, rest + k * LANES, stride))
            value = lanes_mul(lanes_splat(weights[cell]), value)
            for f in range(factors - 1):
                target = out + levels[cell * factors + f] * stride + k * LANES
                lanes_store(target, lanes_add(lanes_load(target), value))


def sweep(const int32_t[:, ::1] levels, const int32_t[::1] starts, const double[::1] weights,
          const double[::1] reciprocals, const double[:, ::1] rest, double[:, ::1] own, Py_ssize_t first,
          Py_ssize_t last):
    """Return the rest's rows of G x, as far as groups `first` to `last` make them up.

    x has `rest` and, for the largest factor, the solution for the right side `own`, which overwrites that. Without it
    the right side is 0, so that the result is the Schur complement's product. Columns come in multiples of WIDTH.
    """
    cdef Py_ssize_t factors = levels.shape[1], stride = rest.shape[1], g, block, k, cells
    cdef double[:, ::1] out = np.zeros((rest.shape[0], stride))
    cdef double nothing[WIDTH]
    cdef double* right = nothing
    cdef const int32_t* at
    cdef const double* weight
    cdef bint has_own = own is not None
    with nogil:
        for g in range(first, last):
            cells = starts[g + 1] - starts[g]
            if not has_own and (cells < 2 or reciprocals[g] == 0):  # Its own level takes up all of a single cell.
                continue
            at = &levels[starts[g], 0]
            weight = &weights[starts[g]]
            for block in range(stride // WIDTH):
                k = block * WIDTH
                nothing[:] = [0, 0, 0, 0]
                if has_own:
                    right = &own[g, k]
                # The compiler unrolls the loops over a constant number of factors.
                if factors == 2:
                    sweep_group(at, weight, cells, 2, reciprocals[g], &rest[0, k], stride, right, &out[0, k])
                elif factors == 3:
                    sweep_group(at, weight, cells, 3, reciprocals[g], &rest[0, k], stride, right, &out[0, k])
                else:
                    sweep_group(at, weight, cells, factors, reciprocals[g], &rest[0, k], stride, right, &out[0, k])
    return np.asarray(out)


def diagonals(const int32_t[:, ::1] levels, const int32_t[::1] starts, const double[::1] weights, double[::1] totals,
              Py_ssize_t count, Py_ssize_t first, Py_ssize_t last):
    """Set the groups' total weights, and return their part of the Schur complement's `count` diagonal entries.

    A level with the share s of a group's weight W gets s (1 - s) W, which is exactly 0 if it has the group to itself.
    """
    cdef Py_ssize_t others = levels.shape[1] - 1, g, cell, f, level
    cdef double[::1] diagonal = np.zeros(count)
    cdef double[::1] shared = np.zeros(count)
    cdef double total, reciprocal
    with nogil:
        for g in range(first, last):
            total = 0
            for cell in range(starts[g], starts[g + 1]):
                total += weights[cell]
                for f in range(others):
                    shared[levels[cell, f]] += weights[cell]
            totals[g] = total
            reciprocal = 1 / total if total > 0 else 0
            for cell in range(starts[g], starts[g + 1]):
                for f in range(others):
                    level = levels[cell, f]
                    diagonal[level] += shared[level] * reciprocal * (total - shared[level])
                    shared[level] = 0
    return np.asarray(diagonal)


def sparse_forms(first, const Py_ssize_t[::1] first_rows, second, const Py_ssize_t[::1] second_rows,
                 const double[:, ::1] matrix):
    """Return u' matrix v for each pair of a row u of one CSR array and a row v of another. Their indices are intp."""
    cdef const Py_ssize_t[::1] u_starts = first.indptr, u_at = first.indices
    cdef const Py_ssize_t[::1] v_starts = second.indptr, v_at = second.indices
    cdef const double[::1] u = first.data, v = second.data
    cdef double[::1] forms = np.zeros(first_rows.shape[0])
    cdef Py_ssize_t i, j, k
    cdef double total
    with nogil:
        for i in range(first_rows.shape[0]):
            for j in range(u_starts[first_rows[i]], u_starts[first_rows[i] + 1]):
                total = 0
                for k in range(v_starts[second_rows[i]], v_starts[second_rows[i] + 1]):
                    total += matrix[u_at[j], v_at[k]] * v[k]
                forms[i] += u[j] * total
    return np.asarray(forms)
