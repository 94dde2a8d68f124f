"""Builds the kernel twice: for any processor, and on x86-64 for those with AVX2 and FMA."""

import os
import sys
import sysconfig
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

# Never -ffast-math: it removes the checks for NaN and changes the host's handling of subnormal numbers.
# Inlining is forced, because a loop that still holds a call does not vectorise.
if sys.platform == "win32":
    FLAGS, AVX2, INLINE = ["/O2"], ["/arch:AVX2"], "__forceinline"
else:
    FLAGS = ["-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
    AVX2, INLINE = ["-mavx2", "-mfma"], "inline __attribute__((always_inline))"
    if "-fsanitize" not in os.environ.get("CFLAGS", ""):  # `make sanitize` keeps its own level and its line numbers
        FLAGS += ["-O3", "-g0"]
if sys.platform == "darwin":
    AVX2 = ["-Xarch_x86_64", "-mavx2", "-Xarch_x86_64", "-mfma"]  # a universal build compiles for Arm too

STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")  # free-threaded Python has none
LIMITED_API = [("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else []

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "cpow": True,
    "auto_pickle": False,
    "binding": False,
    "freethreading_compatible": True,  # the kernel's globals are written only at import
}


def extension(name: str, flags: list[str]) -> Extension:
    return Extension(
        name,
        [f"src/{name.replace('.', '/')}.pyx"],
        include_dirs=["src/glmcore/_kernel", "src/glmcore/include"],
        depends=["setup.py", *glob("src/glmcore/**/*.h", recursive=True)],  # Cython follows .pxi and .pxd files itself
        extra_compile_args=flags,
        define_macros=[*LIMITED_API, ("CYTHON_INLINE", INLINE)],
        py_limited_api=STABLE_ABI,
    )


extensions = [
    extension("glmcore._kernel.cpu", []),
    extension("glmcore._graph", FLAGS),
    extension("glmcore._irls", FLAGS),
]
target = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()  # macOS names its target in ARCHFLAGS
if "x86_64" in target or "amd64" in target or "universal2" in target:
    extensions.append(extension("glmcore._irls_avx2", FLAGS + AVX2))

setup(
    ext_modules=cythonize(extensions, build_dir="build/cython", include_path=["src"], compiler_directives=DIRECTIVES),
    options={
        "bdist_wheel": {"py_limited_api": "cp311"} if STABLE_ABI else {},
        "build_ext": {"parallel": os.cpu_count()},
    },
)
