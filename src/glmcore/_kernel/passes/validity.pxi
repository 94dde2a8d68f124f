# Rows that have no weight, and means that the family does not allow.

cdef bint mend_dead_rows(const DataSpec* data, Tile* tile) noexcept nogil:
    """Give rows of weight 0 a live row's eta and y, so that they add exact zeros. False if no row is live."""
    cdef RowValues* r = tile.r
    cdef Py_ssize_t i, live = 0
    if not tile.may_have_dead:
        return True
    while live < tile.rows and not r.prior[live] > 0:
        live += 1
    if live == tile.rows:
        return False
    cdef double eta = r.eta[live], y = r.y[live]
    for i in range(tile.padded):
        r.eta[i] = r.eta[i] if r.prior[i] > 0 else eta
        r.y[i] = r.y[i] if r.prior[i] > 0 else y
    return True


cdef double closeness(const ModelSpec* model, RowValues* r, Py_ssize_t n, double* sums) noexcept nogil:
    """1 / the least gap between eta and its limits; infinite if some eta is beyond them."""
    cdef double low = INFINITY, high = -INFINITY, gap
    cdef Py_ssize_t i
    widen_range(r.eta, n, &low, &high)
    sums[ETA_SIZE] = max(sums[ETA_SIZE], -low, high)
    gap = min(low - model.eta_low, model.eta_high - high)
    if model.pole:
        gap = min(gap, max(low, -high)) if low > 0 or high < 0 else gap
        for i in range(0 if low > 0 or high < 0 else n):
            gap = min(gap, fabs(r.eta[i]))
    return 1 / gap if gap > 0 else INFINITY
