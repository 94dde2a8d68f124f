# A hash of values and their places, by which a later pass knows that the caller has changed the data.

cdef double ROW_KEYS[TILE]  # only their low 32 bits count
cdef uint32_t SHORT_KEYS[TILE]


cdef inline uint64_t scramble(uint64_t x) noexcept nogil:
    """SplitMix64's output function (Steele, Lea and Flood), made odd."""
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL
    return (x ^ (x >> 31)) | 1


cdef void choose_row_keys() noexcept:
    cdef Py_ssize_t i
    for i in range(TILE):
        SHORT_KEYS[i] = <uint32_t>scramble(i + 1)
        ROW_KEYS[i] = from_bits(SHORT_KEYS[i])


choose_row_keys()


cdef inline uint64_t place_key(Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    return scramble((<uint64_t>(row // TILE) << 24) + <uint64_t>column + 1)


cdef inline uint64_t place_hash(lanes hashed, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    cdef uint64_t parts[4]
    memset(parts, 0, sizeof(parts))
    memcpy(parts, &hashed, sizeof(lanes))
    return (parts[0] + parts[1] + parts[2] + parts[3]) * place_key(row, column)


cdef uint64_t fingerprint(const double* x, double centre, Py_ssize_t padded, Py_ssize_t row,
                          Py_ssize_t column) noexcept nogil:
    """Of x - centre. It adds over rows, however a tile is cut up, and zeros add nothing."""
    cdef const double* keys = ROW_KEYS + row % TILE
    cdef lanes total = lanes_splat(0)
    cdef Py_ssize_t i = 0
    while i < padded:
        total = lanes_hash(total, lanes_sub(lanes_load(x + i), lanes_splat(centre)), lanes_load(keys + i))
        i += LANES
    return place_hash(total, row, column)
