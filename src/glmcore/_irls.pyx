"""The kernel: one pass that turns coefficients into sums, and one loop that turns sums into a maximum.

Each part uses only those above it. The compiler directives are in setup.py.
"""

cimport cython

include "_kernel/maths/vectors.pxi"
include "_kernel/maths/elementary.pxi"
include "_kernel/maths/each.pxi"
include "_kernel/maths/stirling.pxi"
include "_kernel/maths/blas.pxi"

# from eta to each row's score, information and deviance
include "_kernel/model/values.pxi"
include "_kernel/model/links.pxi"
include "_kernel/model/families.pxi"
include "_kernel/model/deviances.pxi"

# from the caller's arrays to tiles and their products
include "_kernel/rows/stored.pxi"
include "_kernel/rows/lookahead.pxi"
include "_kernel/rows/data.pxi"
include "_kernel/rows/fingerprint.pxi"
include "_kernel/rows/splines.pxi"
include "_kernel/rows/packing.pxi"
include "_kernel/rows/dense.pxi"
include "_kernel/rows/gram.pxi"
include "_kernel/rows/sparse.pxi"
include "_kernel/rows/factors.pxi"
include "_kernel/rows/tiles.pxi"
include "_kernel/rows/centres.pxi"
include "_kernel/rows/planning.pxi"

# the pass, and the other passes over rows
include "_kernel/passes/sums.pxi"
include "_kernel/passes/survey.pxi"
include "_kernel/passes/validity.pxi"
include "_kernel/passes/predictors.pxi"
include "_kernel/passes/multinomial.pxi"
include "_kernel/passes/ordinal.pxi"
include "_kernel/passes/theta_terms.pxi"
include "_kernel/passes/densities.pxi"
include "_kernel/passes/zeros.pxi"
include "_kernel/passes/parts.pxi"
include "_kernel/passes/pass.pxi"
include "_kernel/passes/joint.pxi"
include "_kernel/passes/products.pxi"

# the loop
include "_kernel/loop/symmetric.pxi"
include "_kernel/loop/cholesky.pxi"
include "_kernel/loop/penalty.pxi"
include "_kernel/loop/proximal.pxi"
include "_kernel/loop/state.pxi"
include "_kernel/loop/systems.pxi"
include "_kernel/loop/line_search.pxi"
include "_kernel/loop/subsample.pxi"
include "_kernel/loop/stopping.pxi"
include "_kernel/loop/schedule.pxi"
include "_kernel/loop/steps.pxi"
include "_kernel/loop/ending.pxi"
include "_kernel/loop/irls.pxi"
include "_kernel/loop/jeffreys.pxi"
include "_kernel/loop/theta_search.pxi"

# what Python and C see
include "_kernel/bindings/buffers.pxi"
include "_kernel/bindings/transpose.pxi"
include "_kernel/bindings/linear.pxi"
include "_kernel/bindings/model.pxi"
include "_kernel/bindings/data.pxi"
include "_kernel/bindings/spin_pool.pxi"
include "_kernel/bindings/fitter.pxi"
include "_kernel/bindings/maximise.pxi"
include "_kernel/bindings/batch.pxi"
include "_kernel/bindings/c_interface.pxi"
