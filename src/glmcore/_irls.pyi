from collections.abc import Callable
from typing import Any

from ._types import Array, Floats, Indices, Mask

# links
IDENTITY: int
LOG: int
LOGIT: int
PROBIT: int
CLOGLOG: int
LOGLOG: int
CAUCHIT: int
INVERSE: int
NEGATIVE_INVERSE: int
POWER: int
NEGATIVE_BINOMIAL_LINK: int
USER_LINK: int
# families
GAUSSIAN: int
BINOMIAL: int
POISSON: int
GAMMA: int
INVERSE_GAUSSIAN: int
NEGATIVE_BINOMIAL: int
TWEEDIE: int
MULTINOMIAL: int
ORDINAL: int
USER_FAMILY: int
BETA: int
# how zeros arise
AS_IN_FAMILY: int
INFLATED: int
HURDLE: int
LIMIT_ETA: int
# requests
SCORE: int
WITH_DEVIANCE: int
WITH_OBSERVED: int
WITH_EXPECTED: int
WITH_AUDIT: int
WITH_MATRIX: int
WITH_JEFFREYS: int
LEVERAGES: int
BY_EXPECTED: int
WITH_INVERSE: int
THETA_SCAN: int
POISSON_LIMIT: int
FLOORED: int
WITH_BASELINE: int
NO_BASELINE: int
# the header of a pass's sums
DEVIANCE: int
PENALTY: int
PEARSON: int
WEIGHT: int
COUNT: int
CROWDING: int
THETA_INFORMATION: int
FINGERPRINT: int
CLOSENESS: int
ETA_SIZE: int
HEADER: int
# the entries of a survey
OBSERVATIONS: int
TOTAL_WEIGHT: int
TOTAL_Y: int
TOTAL_OFFSET: int
SPOILT: int
RESPONSE_FINGERPRINT: int
Y_LOW: int
Y_HIGH: int
OFFSET_LOW: int
OFFSET_HIGH: int
SURVEY_SIZE: int
# how the loop ends
CONVERGED: int
NOT_FINITE: int
INVALID_START: int
SINGULAR: int
DIVERGING: int
BLOCKED: int
AT_BOUNDARY: int
EXHAUSTED: int
# row quantities
ROW_ETA: int
ROW_MEAN: int
ROW_SLOPE: int
ROW_SECOND_DERIVATIVE: int
ROW_COMPLEMENT: int
ROW_VARIANCE: int
ROW_RESPONSE_RESIDUAL: int
ROW_WORKING_RESIDUAL: int
ROW_SCORE: int
ROW_EXPECTED: int
ROW_OBSERVED: int
ROW_DEVIANCE: int
ROW_PEARSON_RESIDUAL: int
ROW_DEVIANCE_RESIDUAL: int
# the columns of a batch's scalars
FIT_STATUS: int
FIT_ITERATIONS: int
FIT_OBSERVATIONS: int
FIT_DEVIANCE: int
FIT_PENALTY: int
FIT_PEARSON: int
FIT_THETA: int
FIT_THETA_SE: int
FIT_SCALARS: int

class Model:
    def __init__(
        self,
        family: int,
        family_parameter: float,
        link: int,
        link_parameter: float,
        *,
        means: tuple[float, float] = ...,
        etas: tuple[float, float] = ...,
        pole: bool = False,
        canonical: bool = False,
        has_observed: bool = True,
        free_dispersion: bool = False,
        link_callbacks: tuple[Any, Any] = ...,
        family_callbacks: tuple[Any, Any] = ...,
    ) -> None: ...
    def in_parts(self, zeros: int, models_dispersion: bool, weights_are_precisions: bool) -> Model: ...
    def part_rows(self, etas: Floats, y: Array, weights: Array | None, out: Floats, start: int, stop: int) -> None: ...
    @property
    def etas(self) -> tuple[float, float]: ...
    @property
    def means(self) -> tuple[float, float]: ...
    @property
    def canonical(self) -> bool: ...
    @property
    def has_observed(self) -> bool: ...
    @property
    def has_pole(self) -> bool: ...
    @property
    def sharpness(self) -> float: ...
    @property
    def is_built_in(self) -> bool: ...
    def starting_intercept(self, survey: Floats) -> float: ...
    def rows(
        self, what: int, eta: Array, y: Array | None, weights: Array | None, out: Floats, start: int, stop: int
    ) -> None: ...

class Data:
    width: int
    count: int
    slots: Indices  # of each coefficient
    column_slots: Indices
    centre: Floats
    score_cost: float
    matrix_cost: float
    def __init__(
        self,
        rows: Any,
        predictors: int = 1,
        intercepts: int = 0,
        eliminate: bool = True,
        centre: Floats | None = None,
        derived: Indices | None = None,
        combinations: Floats | None = None,
        direction: Floats | None = None,
        with_theta: bool = False,
    ) -> None: ...
    @property
    def n(self) -> int: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def band(self) -> int: ...
    @property
    def predictors(self) -> int: ...
    @property
    def matrix_at(self) -> int: ...
    @property
    def theta_slot(self) -> int: ...
    def survey(self, start: int, stop: int) -> Floats: ...
    def sums(
        self,
        model: Model,
        barrier: tuple[float, float],
        coef: Floats,
        request: int,
        stride: int,
        start: int,
        stop: int,
        row_weights: Floats | None = None,
    ) -> Floats: ...
    def predict(
        self,
        model: Model | None,
        coef: Floats,
        with_offset: bool,
        with_fingerprint: bool,
        out: Floats,
        start: int,
        stop: int,
    ) -> int: ...
    def products(self, u: Array | None, v: Array | None, start: int, stop: int) -> Floats: ...
    def quadratic_form(self, matrix: Floats, out: Floats, start: int, stop: int) -> None: ...

class SpinPool:
    def __init__(self, data: Data) -> None: ...
    def serve(self) -> None: ...
    def dismiss(self) -> None: ...

class LoopState:
    """What a path keeps from one stage to the next. Each stage overwrites the sums of the one before."""

    def __init__(self, with_df: bool = True) -> None: ...

def by_rows(csc: Any) -> tuple[Floats, Array, Array]:
    """The data, indices and indptr of the CSR form of a valid, canonical CSC array."""

class Factorisation:
    """Cholesky's, of a Symmetric on its free slots, with a share `ridge` added to its diagonal."""

    is_definite: bool
    log_determinant: float

    def __init__(self, matrix: Any, is_free: Mask, ridge: float = 0.0) -> None: ...
    def solve(self, vectors: Floats) -> Floats:
        """For each vector over the slots along the last axis. A solution is 0 at the slots that are not free."""

    def invert(self) -> Floats:
        """The entries of the inverse that the matrix has room for."""

def times(matrix: Any, vector: Floats) -> Floats:
    """A Symmetric times a vector over its slots."""

def add_sums(total: Floats, part: Floats) -> Floats: ...
def add_surveys(total: Floats, part: Floats) -> Floats: ...
def maximise(
    data: Data,
    model: Model,
    start: Floats,
    survey: Floats,
    *,
    rows: float,
    tol: float,
    max_iter: int,
    is_free: Mask | None = None,
    penalty: Any = None,
    barrier: tuple[float, float] = (0, 0),
    subsample: bool = False,
    start_is_close: bool = False,
    patience: int = 0,
    stop_at_boundary: bool = False,
    check_rank: bool = False,
    has_maximum: bool = False,
    change_tol: float | None = None,
    evaluate: Callable[[Floats, int, int], Floats] | SpinPool | None = None,
    report: Callable[[int, int, float, float], None] | None = None,
    solve: Callable[[Floats, Floats], Any] | None = None,
    path: LoopState | None = None,
) -> dict[str, Any]:
    """Run the loop over the data's own rows, or over the `rows` that `evaluate` sums. Gives the fields of a Run.

    `solve` takes the place of the linear system. If the `path` last converged on this problem, under an l1 term or
    bounds, the run resumes that one and `start` is only a guess.
    """

def fit_batch(
    data: Data,
    model: Model,
    count: int,
    *,
    tol: float,
    max_iter: int,
    firth: bool = False,
    y: Array | None = None,
    weights: Array | None = None,
    offset: Array | None = None,
    skip: Array | None = None,
    column: Array | None = None,
    bounds: Indices | None = None,
    thetas: Floats | None = None,
    starts: Floats | None = None,
    is_free: Mask | None = None,
    subsample: bool = True,
    functions: Floats | None = None,
    covariances: Floats | None = None,
) -> tuple[Floats, Floats, Floats]:
    """`count` fits of the data. Each (n, count) array replaces that vector, or the last dense column, for each fit.

    Fit k has rows bounds[k] to bounds[k + 1], and starts from starts[k]. Gives the coefficients, their standard
    errors at dispersion 1 and the FIT_ scalars. A status other than CONVERGED leaves NaN, and needs the solver.
    For `functions` A of the coefficients, covariances[k] is set to A C A' at dispersion 1.
    """

def function_table(describer: Callable[[str | None, str | None, float, int, bool], tuple[Data, Model]]) -> object: ...
