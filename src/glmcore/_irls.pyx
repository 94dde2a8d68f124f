"""The kernel: one pass that turns coefficients into sums, and one loop that turns sums into a maximum.

Each part uses only those above it. The compiler directives are in setup.py.
"""

cimport cython

include "_kernel/vectors.pxi"
include "_kernel/elementary.pxi"
include "_kernel/each.pxi"
include "_kernel/blas.pxi"

# from eta to each row's score, information and deviance
include "_kernel/model.pxi"
include "_kernel/links.pxi"
include "_kernel/families.pxi"
include "_kernel/deviances.pxi"
include "_kernel/pairs.pxi"

# from the caller's arrays to tiles and their products
include "_kernel/stored.pxi"
include "_kernel/lookahead.pxi"
include "_kernel/data.pxi"
include "_kernel/fingerprint.pxi"
include "_kernel/packing.pxi"
include "_kernel/dense.pxi"
include "_kernel/gram.pxi"
include "_kernel/sparse.pxi"
include "_kernel/factors.pxi"
include "_kernel/tiles.pxi"
include "_kernel/centres.pxi"

# the pass, and the other walks over rows
include "_kernel/sums.pxi"
include "_kernel/survey.pxi"
include "_kernel/multinomial.pxi"
include "_kernel/theta_terms.pxi"
include "_kernel/pass.pxi"
include "_kernel/joint.pxi"
include "_kernel/products.pxi"

# the loop
include "_kernel/symmetric.pxi"
include "_kernel/cholesky.pxi"
include "_kernel/penalty.pxi"
include "_kernel/proximal.pxi"
include "_kernel/steps.pxi"
include "_kernel/subsample.pxi"
include "_kernel/loop.pxi"
include "_kernel/jeffreys.pxi"
include "_kernel/theta_search.pxi"

# what Python and C see
include "_kernel/buffers.pxi"
include "_kernel/transpose.pxi"
include "_kernel/bind_model.pxi"
include "_kernel/bind_data.pxi"
include "_kernel/crew.pxi"
include "_kernel/fitter.pxi"
include "_kernel/bind_loop.pxi"
include "_kernel/bind_proximal.pxi"
include "_kernel/bind_batch.pxi"
include "_kernel/bind_c.pxi"
