"""Chooses the build of the kernel. GLMCORE_PORTABLE=1 forces the one that runs on any processor."""

import os
from typing import TYPE_CHECKING

from .cpu import has_avx2

if TYPE_CHECKING or os.environ.get("GLMCORE_PORTABLE", "0") not in ("", "0") or not has_avx2():
    from .. import _irls as kernel
else:
    from .. import _irls_avx2 as kernel

# Pickle names a function by its module. These two go to workers, whose processors may need the other build.
add_sums = kernel.add_sums
add_surveys = kernel.add_surveys
add_sums.__module__ = add_surveys.__module__ = __name__

__all__ = ["kernel"]
