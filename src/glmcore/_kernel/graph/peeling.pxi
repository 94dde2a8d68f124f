# Peeling: levels that have run out of some kind of row are taken away with their cells, which may exhaust others.
# It goes in rounds, so that the order of the cells changes nothing, and visits each cell a fixed number of times.

cdef enum:
    NEVER = 0x7fffffff  # the round of what is left at the end
    NO_CELL = -1


cdef inline int exhausted_kind(const int32_t* counts, const int32_t[::1] least) noexcept nogil:
    """The first kind that a level has too few of, or -1. A level with nothing left is not exhausted, but empty."""
    cdef int kind, found = -1
    cdef bint has_any = False
    for kind in range(least.shape[0] - 1, -1, -1):
        has_any |= counts[kind] > 0
        found = kind if counts[kind] < least[kind] else found
    return found if has_any else -1


def peel(const int32_t[:, ::1] levels, const uint8_t[:, ::1] tallies, const int32_t[::1] least, Py_ssize_t count):
    """Take away each level whose remaining cells have a total below `least` in some row of `tallies`.

    Returns the round in which each level goes, the row that decides it, and the cells that go, in order.
    """
    cdef Py_ssize_t cells = levels.shape[0], factors = levels.shape[1], kinds = least.shape[0]
    cdef Py_ssize_t cell, f, k, i, level, n_gone = 0, n_peeled = 0, n_counted = 0, n_cleared = 0
    cdef int32_t[:, ::1] counts = np.zeros((count, kinds), np.int32)
    cdef int32_t[::1] latest = np.full(count, NO_CELL, np.int32)  # Each level's cells make a linked list.
    cdef int32_t[:, ::1] earlier = np.empty((cells, factors), np.int32)
    cdef int32_t[::1] rounds = np.full(count, NEVER, np.int32)
    cdef int32_t[::1] reasons = np.full(count, -1, np.int32)
    cdef int32_t[::1] peeled = np.empty(count, np.int32)
    cdef int32_t[::1] gone = np.empty(cells, np.int32)
    cdef uint8_t[::1] is_gone = np.zeros(cells, np.uint8)
    cdef int32_t round_ = 0
    with nogil:
        for cell in range(cells):
            for f in range(factors):
                level = levels[cell, f]
                earlier[cell, f] = latest[level]
                latest[level] = cell
                for k in range(kinds):
                    counts[level, k] += tallies[k, cell]
        for level in range(count):
            reasons[level] = exhausted_kind(&counts[level, 0], least)
            if reasons[level] >= 0:
                rounds[level] = 0
                peeled[n_peeled] = level
                n_peeled += 1
        while n_cleared < n_peeled:
            # The cells of the levels that were peeled in the last round go.
            for i in range(n_cleared, n_peeled):
                cell = latest[peeled[i]]
                f = 0
                while levels[cell, f] != peeled[i]:
                    f += 1
                while cell != NO_CELL:
                    if not is_gone[cell]:
                        is_gone[cell] = True
                        gone[n_gone] = cell
                        n_gone += 1
                    cell = earlier[cell, f]
            n_cleared = n_peeled
            round_ += 1
            # All of them leave the counts before any level is judged, so that their order changes nothing.
            for i in range(n_counted, n_gone):
                for f in range(factors):
                    for k in range(kinds):
                        counts[levels[gone[i], f], k] -= tallies[k, gone[i]]
            for i in range(n_counted, n_gone):
                for f in range(factors):
                    level = levels[gone[i], f]
                    if rounds[level] == NEVER:
                        reasons[level] = exhausted_kind(&counts[level, 0], least)
                        if reasons[level] >= 0:
                            rounds[level] = round_
                            peeled[n_peeled] = level
                            n_peeled += 1
            n_counted = n_gone
    return np.asarray(rounds), np.asarray(reasons), np.asarray(gone)[:n_gone]


def outweigh(const int32_t[:, ::1] levels, const int32_t[::1] rounds, const int32_t[::1] gone, double[::1] moves):
    """Lengthen the peeled levels' moves, each 1 or -1, until every cell in `gone` moves its own way by at least 1.

    A cell goes the way of the levels that took it, which must outweigh those that were peeled after them.
    """
    cdef Py_ssize_t i, f, level
    cdef int32_t taken
    cdef double later, sign
    with nogil:
        for i in range(gone.shape[0] - 1, -1, -1):
            taken = NEVER
            for f in range(levels.shape[1]):
                taken = min(taken, rounds[levels[gone[i], f]])
            later = 0
            for f in range(levels.shape[1]):
                level = levels[gone[i], f]
                later += moves[level] if rounds[level] > taken else 0.0
            for f in range(levels.shape[1]):
                level = levels[gone[i], f]
                if rounds[level] == taken:
                    sign = 1 if moves[level] > 0 else -1
                    moves[level] = sign * max(fabs(moves[level]), 1 - sign * later)
