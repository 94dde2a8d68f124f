from setuptools import Extension, setup

import glmcore

setup(ext_modules=[Extension("embed_c", ["embed_c.c"], include_dirs=[glmcore.get_include()])], py_modules=[])
