# Rows from Python, laid out in slots, and the passes over them.

cdef enum:
    LEVELS_WORTH_ELIMINATING = 40


@cython.final
cdef class Data:
    """Rows in a basis. The passes may run in several threads at once."""

    cdef DataSpec spec
    cdef Memory memory
    cdef list kept
    cdef Py_ssize_t* slot_of      # for each coefficient
    cdef Py_ssize_t* column_slot  # for each column of the design
    cdef readonly Py_ssize_t width, count  # of the columns, and of the coefficients
    cdef readonly object slots, column_slots, centre
    cdef readonly double score_cost, matrix_cost

    def __init__(self, rows, Py_ssize_t predictors=1, Py_ssize_t intercepts=0, bint eliminate=True, centre=None,
                 derived=None, combinations=None, direction=None, bint with_theta=False):
        cdef DataSpec* data = &self.spec
        design = rows.design
        self.kept = []
        data.n = design.n
        data.intercept = design.intercept
        data.predictors = predictors
        data.n_parts = 1 + len(design.offsets)
        data.n_derived = 0 if derived is None else len(derived)
        data.n_ancillary = intercepts + with_theta
        if intercepts and not data.intercept or data.n_ancillary and predictors > 1:
            raise ValueError("Ancillary coefficients go with one predictor, and intercepts with a column of ones.")
        data.n_absorbed = design.in_tail
        self.lay_out(design.blocks, eliminate)
        data.theta_slot = data.dense - 1 if with_theta else 0
        self.bind_vectors(rows)
        find_streams(data)
        plan_joint_factors(data)
        self.bind_centre(centre, design)
        if data.n_derived:
            data.derived = self.spread_out(combinations, self.column_slots, data.n_derived)
        self.place_coefficients(design, intercepts, derived, direction)
        if data.n_parts > 1:
            self.bind_parts(design)
        estimate_costs(data, &self.score_cost, &self.matrix_cost)

    cdef int bind_parts(self, design) except -1:
        cdef DataSpec* data = &self.spec
        if data.n_parts > 1 + LATER_PARTS or data.predictors > 1 or data.n_ancillary:
            raise ValueError("A likelihood in parts has at most three, and one coefficient for each column.")
        data.owners = self.spread_out(design.column_owners, self.column_slots, 1)
        for k, offset in enumerate(design.offsets):
            view_vector(self.keep(offset, True), data.n, data.part_offsets + <Py_ssize_t>k)
        return 0

    cdef int place_coefficients(self, design, Py_ssize_t intercepts, derived, direction) except -1:
        """They run through the columns for each predictor. Ancillary `intercepts` follow, in place of the first."""
        cdef DataSpec* data = &self.spec
        cdef Py_ssize_t j, k
        if direction is not None:  # It is over the columns as they are read, before any is derived.
            if data.n_parts > 1:
                direction = np.where(design.column_owners == np.arange(data.n_parts)[:, None], direction, 0.0)
            data.direction = self.spread_out(direction, self.predictor_slots(intercepts), count_predictors(data))
        if data.n_derived:
            self.column_slots[derived] = data.intercept + data.n_read + np.arange(data.n_derived)
        self.slots = self.predictor_slots(intercepts)
        if data.predictors > 1:
            self.slots = empty(self.width * data.predictors, INDEX)
        self.count = len(self.slots)
        self.slot_of = indices(self.slots, 0)
        for k in range(data.predictors if data.predictors > 1 else 0):
            for j in range(self.width):
                self.slot_of[k * self.width + j] = coefficient_slot(data, k, self.column_slot[j])
        return 0

    cdef object predictor_slots(self, Py_ssize_t intercepts):
        if not intercepts:
            return self.column_slots
        return np.r_[self.column_slots[1:], self.spec.first_ancillary + np.arange(intercepts)]

    cdef object keep(self, array, bint at_any_address=False):
        """What read_vector and lanes_load alone will read needs no alignment."""
        array = array if at_any_address else readable(array)
        self.kept.append(array)
        return array

    cdef int lay_out(self, blocks, bint eliminate) except -1:
        cdef DataSpec* data = &self.spec
        cdef Py_ssize_t j, at = data.intercept, read = 0, width
        cdef Arena arena = Arena(NULL, 0)
        self.width = data.intercept
        scattered = []  # each with what it is sorted by
        for block in blocks:
            width = block.width
            if block.is_dense:
                data.n_read += width
            else:
                size = (block.n_slots, block.group) if block.is_factor else (-1, "")
                scattered.append((size, self.width, block))
            self.width += width
        data.dense = max(4, round_up(data.intercept + data.n_read + data.n_derived + data.n_ancillary, 4))
        data.slots = data.dense
        data.first_ancillary = data.dense - data.n_ancillary
        for _ in range(2):
            carve_columns(&arena, data, len(scattered))
            data.joint = <Factor*>carve(&arena, len(scattered) * sizeof(Factor) // 8)
            if arena.memory == NULL:
                self.memory = allocate(&arena)
        fill(data.centres, 0, data.n_read)
        self.column_slots = zeros(self.width, INDEX)
        self.column_slot = indices(self.column_slots, 0)
        for block in blocks:
            width = block.width
            if block.is_dense:
                self.bind_dense(block, data.columns + read, width)
                for j in range(width):
                    self.column_slot[at + j] = data.intercept + read + j
                read += width
            at += width
        find_runs(data)
        self.lay_out_scattered(scattered, eliminate)
        data.shape.size = data.slots * data.predictors
        data.shape.head = data.gram.head * data.predictors
        data.shape.band = data.gram.band * data.predictors
        return 0

    cdef int lay_out_scattered(self, list scattered, bint eliminate) except -1:
        """The sparse block comes first, and the largest factor last, with any others of its group."""
        cdef DataSpec* data = &self.spec
        cdef Py_ssize_t j, at, step, count = len(scattered)
        cdef Py_ssize_t tail = count - data.n_absorbed  # where it begins among the blocks
        scattered[:tail] = sorted(scattered[:tail])
        data.gram.band = 1
        if eliminate and count and not data.n_absorbed:
            size = scattered[count - 1][0]
            if size[0] >= LEVELS_WORTH_ELIMINATING:
                data.gram.band = [entry[0] for entry in scattered].count(size) if size[1] else 1
                tail -= data.gram.band
        data.n_in_tail = count - tail
        # The matrix's rows are a multiple of 4 long: a register that straddles cache lines is slow to add to.
        for j, (_size, at, block) in enumerate(scattered):
            if j == tail:
                data.slots = data.gram.head = round_up(data.slots, 4)
            step = data.gram.band if j >= tail else 1
            first = data.gram.head + j - tail if step > 1 else data.slots
            self.column_slots[at:at + block.width] = block.columns * step + first if step > 1 else block.columns + first
            if block.is_factor:
                self.bind_factor(block, first, step)
            else:
                self.bind_sparse(block.csr)
            data.slots += block.n_slots
        if tail == count:
            data.slots = data.gram.head = round_up(data.slots, 4)
        data.gram.size = data.slots
        return 0

    cdef int bind_dense(self, block, DenseColumn* columns, Py_ssize_t width) except -1:
        cdef Matrix matrix
        cdef Py_ssize_t j
        cdef const Py_ssize_t* chosen = NULL
        cdef const double* table
        memset(columns, 0, width * sizeof(DenseColumn))
        if block.is_spline:
            return self.bind_spline(block, columns, width)
        if block.is_factor:
            table = doubles(self.keep(np.ascontiguousarray(block.table, dtype=np.float64)), 0)
            codes = self.keep(block.codes)
            by = self.keep(block.by)
            for j in range(width):
                view_vector(codes, self.spec.n, &columns[j].values)
                view_vector(by, self.spec.n, &columns[j].by)
                columns[j].table = table + j
                columns[j].table_stride = width
                columns[j].table_size = len(block.table)
            return 0
        view_matrix(self.keep(block.values, True), self.spec.n, &matrix)
        if block.columns is not None:
            picked = np.arange(matrix.columns)[block.columns]
            chosen = indices(picked, width)
        for j in range(width):
            columns[j].values = matrix.first
            columns[j].values.data += (j if chosen == NULL else chosen[j]) * matrix.column_stride
        return 0

    cdef int bind_spline(self, block, DenseColumn* columns, Py_ssize_t width) except -1:
        cdef Py_ssize_t j, functions = 0, count = len(block.margins)
        cdef Spline* spline = <Spline*>doubles(self.keep(zeros((sizeof(Spline) + count * sizeof(Margin)) // 8)), 0)
        cdef Margin* margin = <Margin*>(spline + 1)
        spline.margins = margin
        picks = block.picks.astype(np.intp, order="C")
        for j, (values, pieces) in enumerate(zip(block.arguments, block.margins, strict=True)):
            view_vector(self.keep(values, True), self.spec.n, &margin.values)
            margin.n_pieces = len(pieces.origins)
            margin.width = round_up(pieces.width, 4)
            margin.origins = doubles(self.keep(pieces.origins), 1)
            margin.table = doubles(self.keep(pieces.padded), margin.n_pieces * CUBIC_TERMS * margin.width)
            margin.scale = pieces.scale
            margin.period = pieces.period
            if not ((0 <= picks[:, j]) & (picks[:, j] < pieces.width)).all():
                raise ValueError("A spline picks a function that its margin does not have.")
            picks[:, j] += functions
            functions += margin.width
            margin += 1
        spline.picks = indices(self.keep(picks), width * count)
        spline.shifts = doubles(self.keep(block.shifts), width)
        spline.n_margins = count
        spline.width = width
        view_vector(self.keep(block.by), self.spec.n, &spline.by)
        self.spec.margin_columns = max(self.spec.margin_columns, functions)
        for j in range(width):
            columns[j].spline = spline
            columns[j].values = spline.margins.values
        return 0

    cdef int bind_factor(self, block, Py_ssize_t first_slot, Py_ssize_t step) except -1:
        cdef Factor* factor = self.spec.factors + self.spec.n_factors
        view_vector(self.keep(block.codes), self.spec.n, &factor.codes)
        view_vector(self.keep(block.by), self.spec.n, &factor.by)
        factor.levels = block.n_slots
        factor.first_slot = first_slot
        factor.step = step
        factor.n_members = 0
        self.spec.n_factors = self.spec.n_given = self.spec.n_factors + 1
        self.spec.has_slopes |= block.by is not None
        return 0

    cdef int bind_sparse(self, csr) except -1:
        cdef DataSpec* data = &self.spec
        cdef Py_ssize_t start = 0, first
        if data.sparse_width:
            raise ValueError("A design has at most one sparse block.")
        data.sparse_width = csr.shape[1]
        data.sparse_entries = len(csr.indices)
        view_vector(self.keep(csr.indptr), data.n + 1, &data.indptr)
        view_vector(self.keep(csr.indices), data.sparse_entries, &data.indices)
        view_vector(self.keep(csr.data), data.sparse_entries, &data.values)
        while start < data.n:
            first, start = index_at(&data.indptr, start), min(start + TILE, data.n)
            data.tile_entries = max(data.tile_entries, index_at(&data.indptr, start) - first)
        return 0

    cdef int bind_vectors(self, rows) except -1:
        cdef DataSpec* data = &self.spec
        cdef Matrix y
        if rows.y is not None:
            view_matrix(self.keep(rows.y, True), data.n, &y)
            data.y = y.first
            data.y_columns = y.columns
            data.y_column_stride = y.column_stride
        view_vector(self.keep(rows.weights, True), data.n, &data.weights)
        view_vector(self.keep(rows.freq_weights, True), data.n, &data.freq_weights)
        view_vector(self.keep(rows.offset, True), data.n, &data.offset)
        view_vector(self.keep(rows.skip), data.n, &data.skip)
        return 0

    cdef int bind_centre(self, centre, design) except -1:
        """Take the given centres, or choose some if there is an intercept to absorb them, which only the mean's is."""
        cdef DataSpec* data = &self.spec
        cdef Py_ssize_t j, column
        cdef Py_ssize_t own = self.width if data.n_parts == 1 else np.count_nonzero(design.column_owners == 0)
        self.centre = zeros(self.width) if centre is None else readable(centre)
        cdef double* values = doubles(self.centre, self.width)
        if centre is None and data.intercept:
            choose_centres(data)
        for j in range(data.intercept, self.width):
            column = self.column_slot[j] - data.intercept
            if column < data.n_read and centre is None and j < own:
                values[j] = data.centres[column]
            elif column < data.n_read:
                data.centres[column] = values[j]
        return 0

    cdef double* spread_out(self, vectors, slots, Py_ssize_t count) except NULL:
        """Some vectors, with their entries in these of one predictor's slots."""
        spread = zeros((count, self.spec.slots))
        spread[:, slots] = np.reshape(vectors, (count, len(slots)))
        return doubles(self.keep(spread), 0)

    cdef int check_parts(self, Model model) except -1:
        if count_parts(&model.spec) != self.spec.n_parts:
            raise ValueError("The design and the likelihood have different parts.")
        return 0

    cdef Memory make_tile(self, Tile* tile, bint with_matrix=False):
        cdef Arena arena = Arena(NULL, 0)
        carve_tile(&arena, &self.spec, tile, with_matrix)
        cdef Memory memory = allocate(&arena)
        carve_tile(&arena, &self.spec, tile, with_matrix)
        return memory

    @property
    def n(self):
        return self.spec.n

    @property
    def shape(self):
        return self.spec.shape.size, self.spec.shape.head

    @property
    def band(self):
        return self.spec.shape.band

    @property
    def predictors(self):
        return self.spec.predictors

    @property
    def matrix_at(self):
        return matrix_at(self.spec.shape)

    @property
    def theta_slot(self):
        return self.spec.theta_slot

    def survey(self, Py_ssize_t start, Py_ssize_t stop):
        cdef RowSpace space
        survey = empty(SURVEY_SIZE)
        cdef double* out = doubles(survey, 0)
        with nogil:
            survey_rows(&self.spec, values_in(&space), start, min(stop, self.spec.n), out)
        return survey

    def sums(self, Model model not None, barrier, coef, int request, Py_ssize_t stride, Py_ssize_t start,
             Py_ssize_t stop, row_weights=None):
        cdef Tile tile
        cdef Memory _memory = self.make_tile(&tile, request & WITH_MATRIX)
        cdef ModelSpec spec = model.spec
        self.check_parts(model)
        coef = readable(coef)
        cdef const double* b = doubles(coef, coef_size(self.spec.shape, request))
        sums = aligned(sums_size(self.spec.shape, request))
        cdef double* out = doubles(sums, 0)
        spec.barrier, spec.barrier_reach = barrier
        if row_weights is not None:
            tile.row_weights = doubles(row_weights, self.spec.n)
        with nogil:
            run_pass(&self.spec, &spec, &tile, b, request, stride, start, min(stop, self.spec.n), out)
        return sums

    def predict(self, Model model, coef, bint with_offset, bint with_fingerprint, out, Py_ssize_t start,
                Py_ssize_t stop):
        cdef Tile tile
        cdef Memory _memory = self.make_tile(&tile)
        cdef Py_ssize_t count = len(coef)
        cdef const double* b = doubles(coef, count * self.spec.slots)
        cdef double* target = doubles(out, count * self.spec.n)
        cdef const ModelSpec* spec = NULL if model is None else &model.spec
        cdef uint64_t print_ = 0
        with nogil:
            predict_rows(&self.spec, spec, &tile, b, count, with_offset, start, min(stop, self.spec.n), target,
                         &print_ if with_fingerprint else NULL)
        return print_

    def products(self, u, v, Py_ssize_t start, Py_ssize_t stop):
        cdef Tile tile
        cdef Memory _memory = self.make_tile(&tile)
        cdef Vector us, vs
        view_vector(u, self.spec.n, &us)
        view_vector(v, self.spec.n, &vs)
        sums = aligned(sums_size(self.spec.gram, SCORE if v is None else WITH_MATRIX))
        cdef double* out = doubles(sums, 0)
        with nogil:
            product_rows(&self.spec, &tile, &us, &vs, start, min(stop, self.spec.n), out)
        return sums

    def quadratic_form(self, matrix, out, Py_ssize_t start, Py_ssize_t stop):
        cdef Tile tile
        cdef Memory _memory = self.make_tile(&tile)
        matrix = readable(matrix)
        cdef double* entries = doubles(matrix, matrix_size(self.spec.gram))
        cdef double* target = doubles(out, self.spec.n)
        with nogil:
            quadratic_form_rows(&self.spec, &tile, entries, start, min(stop, self.spec.n), target)


def add_sums(total, part):
    total = readable(total)
    part = readable(part)
    cdef Py_ssize_t size = len(total)
    cdef double* target = doubles(total, size)
    cdef const double* source = doubles(part, size)
    if size < 4096:  # too brief to hand over the GIL
        merge_sums(target, source, size)
    else:
        with nogil:
            merge_sums(target, source, size)
    return total


def add_surveys(total, part):
    total = readable(total)
    part = readable(part)
    merge_surveys(doubles(total, SURVEY_SIZE), doubles(part, SURVEY_SIZE))
    return total
