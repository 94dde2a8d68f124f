# Fetching the next tile's memory while this one is computed.
# One run of addresses keeps too few requests in flight to fill the bus, so four are followed at once.

cdef struct Streams:
    Vector* first             # stretches of memory that are read from end to end
    Py_ssize_t count
    int pace                  # lines to fetch from each run at a time: more where the lines hold unused values


cdef struct Lookahead:
    const char* run[4]
    Py_ssize_t done, length   # bytes of each run
    int pace                  # 0 when all is fetched, or while fetching is put off
    int later                 # the pace then
    const Vector* stream
    const Vector* last_stream
    Py_ssize_t start, rows


cdef void add_stream(Streams* streams, const Vector* v, Py_ssize_t used) noexcept nogil:
    """Note a vector if the bytes used of each row fill a fair part of the cache lines that they touch."""
    if v.kind != ABSENT and 0 < v.stride <= max(64, 4 * used):
        streams.first[streams.count] = v[0]
        streams.count += 1


cdef void next_runs(Lookahead* ahead) noexcept nogil:
    """Four columns alike, or else the quarters of one stream."""
    cdef const Vector* v = ahead.stream
    cdef Py_ssize_t k
    if v == ahead.last_stream:
        ahead.pace = 0
        return
    cdef bint alike = v + 4 <= ahead.last_stream and v.stride == v[1].stride == v[2].stride == v[3].stride
    ahead.done = 0
    ahead.length = ahead.rows * v.stride // (1 if alike else 4)
    for k in range(4):
        ahead.run[k] = v[k * alike].data + ahead.start * v.stride + (0 if alike else k * ahead.length)
    ahead.stream += 4 if alike else 1


cdef inline void look_ahead(Lookahead* ahead) noexcept nogil:
    """Fetch a little. The products call this evenly, once for 64 values that they read."""
    cdef int k
    for _ in range(ahead.pace):
        for k in range(4):
            prefetch(ahead.run[k] + ahead.done)
        ahead.done += 64
    if ahead.pace and ahead.done >= ahead.length:
        next_runs(ahead)


cdef void expect_rows(const Streams* streams, Lookahead* ahead, Py_ssize_t start, Py_ssize_t rows) noexcept nogil:
    ahead.stream = streams.first
    ahead.last_stream = streams.first + streams.count
    ahead.start = start
    ahead.rows = rows
    ahead.pace = streams.pace if rows > 0 else 0
    ahead.later = 0
    next_runs(ahead)
