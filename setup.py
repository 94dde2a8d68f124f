"""Builds the kernel twice: for any processor, and on x86-64 for those with AVX2 and FMA."""

import os
import sys
import sysconfig
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

# Never -ffast-math: it removes the checks for NaN and changes the host's handling of subnormal numbers.
if sys.platform == "win32":
    FLAGS, AVX2 = ["/O2"], ["/arch:AVX2"]
else:
    FLAGS, AVX2 = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"], ["-mavx2", "-mfma"]
if sys.platform == "linux":
    FLAGS.append("-finline-limit=1200")  # a loop that still holds a call does not vectorise
if sys.platform == "darwin":
    AVX2 = ["-Xarch_x86_64", "-mavx2", "-Xarch_x86_64", "-mfma"]  # a universal build compiles for Arm too

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "cpow": True,
    "auto_pickle": False,
    "binding": False,
}


def extension(name: str, flags: list[str]) -> Extension:
    return Extension(
        name,
        [f"src/{name.replace('.', '/')}.pyx"],
        include_dirs=["src/glmcore/_kernel"],
        depends=glob("src/glmcore/**/*.h", recursive=True),
        extra_compile_args=flags,
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
    )


extensions = [extension("glmcore._kernel.cpu", []), extension("glmcore._irls", FLAGS)]
target = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()  # macOS names its target in ARCHFLAGS
if "x86_64" in target or "amd64" in target or "universal2" in target:
    extensions.append(extension("glmcore._irls_avx2", FLAGS + AVX2))

setup(
    ext_modules=cythonize(extensions, build_dir="build/cython", compiler_directives=DIRECTIVES),
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"parallel": os.cpu_count()}},
)
