# An approximate Cholesky factor of a graph's Laplacian (Kyng and Sachdeva 2016; Gao, Kyng and Spielman 2023).
#
# Eliminating a node exactly joins all its neighbours to each other. Here they are joined by a random tree that has
# those weights on average, so that the edges never multiply. It is exact on paths, and keeps every piece connected.

from libc.stdlib cimport qsort


cdef struct Edge:
    double weight
    int32_t node       # the later end. An edge is kept in a linked list at its earlier one
    int32_t following


cdef int lighter(const void* first, const void* second) noexcept nogil:
    cdef const Edge* one = <const Edge*>first
    cdef const Edge* other = <const Edge*>second
    return (one.weight > other.weight) - (one.weight < other.weight) or one.node - other.node


cdef inline void join(Edge* edges, int32_t* lists, int32_t place, int32_t one, int32_t other,
                      double weight) noexcept nogil:
    edges[place] = Edge(weight, max(one, other), lists[min(one, other)])
    lists[min(one, other)] = place


cdef Py_ssize_t gather_star(const Edge* edges, int32_t place, int32_t* position, Edge* star) noexcept nogil:
    """Copy a list's edges, lightest first, with parallel ones merged. `following` is given each one's old place."""
    cdef Py_ssize_t count = 0, i
    cdef const Edge* edge
    while place >= 0:
        edge = edges + place
        if position[edge.node] < 0:
            position[edge.node] = count
            star[count] = Edge(0, edge.node, place)
            count += 1
        star[position[edge.node]].weight += edge.weight
        place = edge.following
    for i in range(count):
        position[star[i].node] = -1
    qsort(star, count, sizeof(Edge), lighter)
    return count


cdef double span_star(const Edge* star, Py_ssize_t count, double* heavier, uint64_t* random, Edge* edges,
                      int32_t* lists) noexcept nogil:
    """Join each neighbour to one of the heavier ones, chosen by weight. Returns the star's total weight."""
    cdef Py_ssize_t i, low, high, middle
    cdef double target
    heavier[count] = 0
    for i in range(count - 1, -1, -1):
        heavier[i] = heavier[i + 1] + star[i].weight
    for i in range(count - 1):
        random[0] = random[0] * 6364136223846793005ULL + 1  # Knuth's generator, whose high bits are good
        target = heavier[i + 1] * (random[0] >> 11) / 2.0 ** 53
        low = i + 1
        high = count - 1
        while low < high:
            middle = (low + high) // 2
            if heavier[middle + 1] > target:
                low = middle + 1
            else:
                high = middle
        join(edges, lists, star[i].following, star[i].node, star[low].node,
             star[i].weight * (heavier[i + 1] / heavier[0]))
    return heavier[0]


cdef EDGE = np.dtype([("weight", np.float64), ("node", np.int32), ("following", np.int32)])


def approximate_cholesky(const int32_t[::1] first, const int32_t[::1] second, const double[::1] weights,
                         Py_ssize_t count, Py_ssize_t unseen):
    """Eliminate `count` nodes in their order. Those from `unseen` on are kept, and are numbered from 0.

    Returns each one's pivot, and its shares in the later nodes as the starts, nodes and values of sparse rows.
    """
    cdef Edge[::1] edges = np.empty(first.shape[0] + 1, EDGE)
    cdef Edge[::1] star = np.empty(count, EDGE)
    cdef double[::1] heavier = np.empty(count + 1)
    cdef int32_t[::1] lists = np.full(count, -1, np.int32)
    cdef int32_t[::1] position = np.full(count, -1, np.int32)
    cdef double[::1] pivots = np.empty(count - unseen)
    cdef Py_ssize_t[::1] starts = np.zeros(count - unseen + 1, np.intp)
    cdef int32_t[::1] nodes = np.empty(count, np.int32)
    cdef double[::1] shares = np.empty(count)
    cdef Py_ssize_t i, node, degree, used = 0
    cdef uint64_t random = GOLDEN
    cdef double pivot
    with nogil:
        for i in range(first.shape[0]):
            if weights[i] > 0:
                join(&edges[0], &lists[0], i, first[i], second[i], weights[i])
        for node in range(count):
            degree = gather_star(&edges[0], lists[node], &position[0], &star[0])
            pivot = span_star(&star[0], degree, &heavier[0], &random, &edges[0], &lists[0])
            if node < unseen:
                continue
            if used + degree > nodes.shape[0]:
                with gil:
                    nodes = np.resize(nodes, 2 * nodes.shape[0])
                    shares = np.resize(shares, 2 * shares.shape[0])
            for i in range(degree if pivot > 0 else 0):
                nodes[used] = star[i].node - unseen
                shares[used] = star[i].weight / pivot
                used += 1
            pivots[node - unseen] = pivot
            starts[node - unseen + 1] = used
    return np.asarray(pivots), np.asarray(starts), np.asarray(nodes)[:used], np.asarray(shares)[:used]


def solve_factored(const double[::1] reciprocals, const Py_ssize_t[::1] starts, const int32_t[::1] nodes,
                   const double[::1] shares, double[:, ::1] vectors):
    """Solve in place with that factor, for each column. `reciprocals` are those of its pivots."""
    cdef Py_ssize_t node, i, k, width = vectors.shape[1]
    with nogil:
        for node in range(vectors.shape[0]):
            for i in range(starts[node], starts[node + 1]):
                for k in range(width):
                    vectors[nodes[i], k] += shares[i] * vectors[node, k]
        for node in range(vectors.shape[0] - 1, -1, -1):
            for k in range(width):
                vectors[node, k] *= reciprocals[node]
            for i in range(starts[node], starts[node + 1]):
                for k in range(width):
                    vectors[node, k] += shares[i] * vectors[nodes[i], k]
