# A vector of the caller's, of any type and stride, and reading a stretch of it.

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


cdef inline Py_ssize_t item_size(const Vector* v) noexcept nogil:
    return 1 << (v.kind - INT8) % 4 if v.kind >= INT8 else 8 if v.kind == FLOAT64 else 4 if v.kind == FLOAT32 else 1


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
