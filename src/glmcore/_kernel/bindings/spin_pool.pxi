# Sharing a pass that lasts well under a few milliseconds. Waking a thread would take as long as the pass,
# so for the length of one fit the helpers wait awake. Ranges depend on the shape alone and are added in order.
# On a busy machine a helper may lose its core for milliseconds. The leader then sums that range again,
# so each member works on copies, and hands in its sums only if they are still wanted.

from cpython.pythread cimport (
    NOWAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock, PyThread_release_lock,
    PyThread_type_lock,
)


cdef extern from *:
    """
    #ifdef _WIN32
    __declspec(dllimport) int __stdcall SwitchToThread(void);
    #define give_way() SwitchToThread()
    #else
    #include <sched.h>
    #define give_way() sched_yield()
    #endif
    static inline void pause_briefly(void) { for (volatile int turn = 0; turn < 200; turn++) continue; }
    """
    void give_way() nogil
    void pause_briefly() nogil


cdef enum:
    MOST_RANGES = 16
    NANOSECONDS_PER_RANGE = 15000  # a shorter one costs as much to hand over as to sum
    NANOSECONDS_PER_SUM = 10       # that a range must last for each number that it hands in
    NANOSECONDS_PER_PAUSE = 150
    SPINS = 5000                   # on a held lock, which outlast any copy that is made under it


cdef struct Job:
    Py_ssize_t number        # of the pass
    ModelSpec model
    int request
    Py_ssize_t stride, length


cdef struct Member:
    Tile tile
    double* coef
    double* sums


cdef struct Board:
    PyThread_type_lock lock  # guards all that follows
    const DataSpec* data
    const ModelSpec* model
    Member leader
    Job job
    const double* coef
    Py_ssize_t ranges, claimed
    Py_ssize_t wanted        # a bit for each range whose sums are not yet in
    double* parts
    bint closed


cdef inline void hold(Board* board) noexcept nogil:
    """Giving way hands a busy machine's core to another program for milliseconds, so spin first."""
    cdef int spins = 0
    while not PyThread_acquire_lock(board.lock, NOWAIT_LOCK):
        spins = min(spins + 1, SPINS)
        if spins == SPINS:
            give_way()


cdef inline double* part_of(Board* board, Py_ssize_t index) noexcept nogil:
    return board.parts + index * round_up(sums_size(board.data.shape, board.job.request), 16)


cdef void sum_range(Board* board, Member* member, Py_ssize_t index) noexcept nogil:
    """The board is held before and after, and not meanwhile."""
    cdef Job job = board.job
    cdef const DataSpec* data = board.data
    copy(member.coef, board.coef, coef_size(data.shape, job.request))
    PyThread_release_lock(board.lock)
    run_pass(data, &job.model, &member.tile, member.coef, job.request, job.stride, index * job.length,
             min((index + 1) * job.length, data.n), member.sums)
    hold(board)
    if board.job.number == job.number and board.wanted >> index & 1:
        copy(part_of(board, index), member.sums, sums_size(data.shape, job.request))
        board.wanted ^= 1 << index


cdef void take_ranges(Board* board, Member* member) noexcept nogil:
    while board.claimed < board.ranges:
        board.claimed += 1
        sum_range(board, member, board.claimed - 1)


cdef int evaluate_in_spin_pool(void* context, const double* coef, int request, Py_ssize_t stride,
                               double* sums) except -1 nogil:
    cdef Board* board = <Board*>context
    cdef Py_ssize_t k, size = sums_size(board.data.shape, request), n = board.data.n, ranges, length
    cdef double score_cost, matrix_cost, work, patience
    estimate_costs(board.data, &score_cost, &matrix_cost)
    work = n * (matrix_cost if request & (WITH_MATRIX | WITH_INVERSE | THETA_SCAN) else score_cost) / stride
    ranges = <Py_ssize_t>(work / max(NANOSECONDS_PER_RANGE, NANOSECONDS_PER_SUM * size))
    ranges = min(max(ranges // 2 * 2, 1), MOST_RANGES)
    length = round_up((n + ranges - 1) // ranges, TILE * stride)
    patience = 2 * work / ranges
    hold(board)
    board.job = Job(board.job.number + 1, board.model[0], request, stride, length)
    board.coef = coef
    board.ranges = (n + length - 1) // length
    board.claimed = 0
    board.wanted = (1 << board.ranges) - 1
    take_ranges(board, &board.leader)
    for k in range(board.ranges):
        while board.wanted >> k & 1 and patience > 0:
            PyThread_release_lock(board.lock)
            pause_briefly()
            patience -= NANOSECONDS_PER_PAUSE
            hold(board)
        if board.wanted >> k & 1:
            sum_range(board, &board.leader, k)
    PyThread_release_lock(board.lock)
    copy(sums, board.parts, size)
    for k in range(1, board.ranges):
        merge_sums(sums, part_of(board, k), size)
    return 0


cdef Memory equip(Member* member, const DataSpec* data):
    cdef Arena arena = Arena(NULL, 0)
    cdef Memory memory = None
    for _ in range(2):
        carve_tile(&arena, data, &member.tile)
        member.coef = carve(&arena, coef_size(data.shape, WITH_JEFFREYS))
        member.sums = carve(&arena, sums_size(data.shape, WITH_MATRIX))
        if memory is None:
            memory = allocate(&arena)
    return memory


@cython.final
cdef class SpinPool:
    """For built-in families and links only, which cannot raise."""

    cdef Board board
    cdef Data data
    cdef Memory leader, parts

    def __cinit__(self, Data data not None):
        cdef Arena arena = Arena(NULL, 0)
        cdef Py_ssize_t size = MOST_RANGES * round_up(sums_size(data.spec.shape, WITH_MATRIX), 16)
        self.data = data
        self.leader = equip(&self.board.leader, &data.spec)
        self.board.data = &data.spec
        carve(&arena, size)
        self.parts = allocate(&arena)
        self.board.parts = carve(&arena, size)
        self.board.lock = PyThread_allocate_lock()
        if self.board.lock == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.board.lock != NULL:
            PyThread_free_lock(self.board.lock)

    def serve(self):
        """Help until the pool is dismissed."""
        cdef Member member
        cdef Memory _memory = equip(&member, &self.data.spec)
        with nogil:
            hold(&self.board)
            while not self.board.closed:
                take_ranges(&self.board, &member)
                PyThread_release_lock(self.board.lock)
                give_way()
                hold(&self.board)
            PyThread_release_lock(self.board.lock)

    def dismiss(self):
        with nogil:
            hold(&self.board)
            self.board.closed = True
            PyThread_release_lock(self.board.lock)
