"""The graph of the absorbed factors. Its nodes are their levels, and a cell joins one level of each.

Levels are numbered through all the factors, with the largest factor last. `levels` has a row for each cell, and cells
are grouped by the largest factor: those of its level g are starts[g] to starts[g + 1]. Indices are trusted.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t, uint8_t, uint64_t

import numpy as np

include "_kernel/graph/cells.pxi"
include "_kernel/graph/peeling.pxi"
include "_kernel/graph/sweeps.pxi"
include "_kernel/graph/laplacian.pxi"
