"""Chooses the build of the kernel. GLMCORE_PORTABLE=1 forces the one that runs on any processor."""

import os
from typing import TYPE_CHECKING

from .cpu import has_avx2

if TYPE_CHECKING or os.environ.get("GLMCORE_PORTABLE", "0") not in ("", "0") or not has_avx2():
    from .. import _irls as kernel
else:
    from .. import _irls_avx2 as kernel

__all__ = ["kernel"]
