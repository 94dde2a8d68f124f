from Cython.Build import cythonize
from setuptools import Extension, setup

import glmcore

extension = Extension("embed_cython", ["embed_cython.pyx"], include_dirs=[glmcore.get_include()])
setup(ext_modules=cythonize([extension]), py_modules=[])
