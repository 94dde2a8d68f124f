# Sharing a pass that lasts well under a few milliseconds. Waking a thread would take as long as the pass,
# so for the length of one fit the helpers wait awake. Ranges depend on the shape alone and are added in order.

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
    """
    void give_way() nogil


cdef enum:
    MOST_RANGES = 16
    NANOSECONDS_A_RANGE = 15000


cdef struct Board:
    PyThread_type_lock lock  # guards the counts, and `closed`
    const DataSpec* data
    const ModelSpec* model
    Tile tile                # the leader's
    const double* coef
    int request
    Py_ssize_t stride, length
    Py_ssize_t ranges, claimed, done
    double* parts
    bint closed


cdef inline void wait(int* turns, int patience) noexcept nogil:
    """Giving way hands a busy machine's core to another program for milliseconds, so spin a little first."""
    turns[0] += 1
    if turns[0] > patience:
        turns[0] = patience
        give_way()


cdef inline void hold(Board* board) noexcept nogil:
    cdef int turns = 0
    while not PyThread_acquire_lock(board.lock, NOWAIT_LOCK):
        wait(&turns, 1000)


cdef bint take_range(Board* board, Tile* tile, bint is_leader, int* turns) noexcept nogil:
    """Sum one range if any is left. False once the leader's pass, or the helpers' whole job, is over."""
    hold(board)
    cdef Py_ssize_t index = board.claimed
    cdef bint found = index < board.ranges, over = board.done == board.ranges if is_leader else board.closed
    board.claimed += found
    PyThread_release_lock(board.lock)
    if found:
        run_pass(board.data, board.model, tile, board.coef, board.request, board.stride, index * board.length,
                 min((index + 1) * board.length, board.data.n),
                 board.parts + index * round_up(sums_size(board.data.shape, board.request), 16))
        hold(board)
        board.done += 1
        PyThread_release_lock(board.lock)
    elif not over:
        wait(turns, 5000 if is_leader else 0)
    return not over


cdef int evaluate_by_crew(void* context, const double* coef, int request, Py_ssize_t stride,
                          double* sums) except -1 nogil:
    cdef Board* board = <Board*>context
    cdef Py_ssize_t k, size = sums_size(board.data.shape, request), n = board.data.n, ranges
    cdef double score_cost, matrix_cost
    cdef int turns = 0
    estimate_costs(board.data, &score_cost, &matrix_cost)
    ranges = <Py_ssize_t>(n * (matrix_cost if request & (WITH_MATRIX | WITH_JEFFREYS) else score_cost) / stride
                          / max(NANOSECONDS_A_RANGE, 10 * size))
    ranges = min(max(ranges // 2 * 2, 1), MOST_RANGES)
    hold(board)
    board.coef, board.request, board.stride = coef, request, stride
    board.length = round_up((n + ranges - 1) // ranges, TILE * stride)
    board.ranges, board.claimed, board.done = (n + board.length - 1) // board.length, 0, 0
    PyThread_release_lock(board.lock)
    while take_range(board, &board.tile, True, &turns):
        pass
    copy(sums, board.parts, size)
    for k in range(1, board.ranges):
        merge_sums(sums, board.parts + k * round_up(size, 16), size)
    return 0


@cython.final
cdef class Crew:
    """For built-in families and links only, which cannot raise."""

    cdef Board board
    cdef Data data
    cdef Memory tile, parts

    def __cinit__(self, Data data not None):
        cdef Arena arena = Arena(NULL, 0)
        cdef Py_ssize_t size = MOST_RANGES * round_up(sums_size(data.spec.shape, WITH_MATRIX), 16)
        self.data, self.tile, self.board.data = data, data.make_tile(&self.board.tile), &data.spec
        carve(&arena, size)
        self.parts = allocate(&arena)
        self.board.parts, self.board.lock = carve(&arena, size), PyThread_allocate_lock()
        if self.board.lock == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.board.lock != NULL:
            PyThread_free_lock(self.board.lock)

    def serve(self):
        """Help until the crew is dismissed."""
        cdef Tile tile
        cdef int turns = 0
        cdef Memory _memory = self.data.make_tile(&tile)
        with nogil:
            while take_range(&self.board, &tile, False, &turns):
                pass

    def dismiss(self):
        with nogil:
            hold(&self.board)
            self.board.closed = True
            PyThread_release_lock(self.board.lock)
