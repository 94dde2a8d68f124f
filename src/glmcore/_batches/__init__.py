"""Thousands of fits of one shape.

A `Batch` (responses, groups or a scan) gives chunks of fits to the kernel, or one fit's rows to the solver. `running`
tries the kernel first, then the diagnoses in `limits`, then the solver, and writes into `Results`, which `Fits` shows.
Where `doubts` does not trust Wald's test, for its `skewness`, `reduced` fits again without the column. `reference`
gives the p-values, and `cautions` says where they are too small.
"""

from .fits import Fits
from .front import fit_groups, fit_many, scan
from .status import Status

__all__ = ["Fits", "Status", "fit_groups", "fit_many", "scan"]
