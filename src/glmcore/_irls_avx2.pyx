"""The kernel again, compiled for processors with AVX2 and FMA."""

include "_irls.pyx"
