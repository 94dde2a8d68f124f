# Every target sets up what it needs, in $(VENV). docs/development.md describes them.

PYTHON ?= python3
VENV ?= .venv
ARGS ?=

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
PYTEST := $(BIN)/python -m pytest -q -n auto --dist worksteal
KERNEL_SOURCES := $(shell find src -name '*.pyx' -o -name '*.pxi' -o -name '*.pxd' -o -name '*.h')
# These only exercise Python code, so one build of the kernel is enough for them.
NOT_KERNEL := design test_calibration.py test_docs.py test_imports.py test_package.py test_sklearn.py
SANITIZED := $(CURDIR)/build/sanitize
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all

# Installing skips byte-compiling, so that only what is imported gets compiled. That must then be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench calibration sanitize wheels clean
.PRECIOUS: $(VENV)/%.extra

demo: $(VENV)/demo.extra
	$(BIN)/python examples/flights.py

test: $(VENV)/test.extra
	$(PYTEST) $(ARGS)
	GLMCORE_PORTABLE=1 $(PYTEST) $(addprefix --ignore=tests/,$(NOT_KERNEL)) $(ARGS)

lint: $(VENV)/test.extra $(VENV)/lint.extra
	$(BIN)/ruff check .
	PATH="$(abspath $(BIN)):$$PATH" python .ci/lint_cython.py
	$(BIN)/mypy

# adelie runs on NumPy 2 but declares that it does not, so it cannot be part of the extra.
bench: $(VENV)/bench.extra
	$(INSTALL) --no-deps adelie
	$(BIN)/python -m bench $(ARGS)

calibration: $(VENV)/test.extra
	$(BIN)/python -m calibration $(ARGS)

# Python itself is not instrumented, so the runtime is preloaded, with the C++ library whose exceptions it intercepts.
sanitize: RUN = PYTHONPATH=$(SANITIZED)/lib PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	UBSAN_OPTIONS=print_stacktrace=1 \
	LD_PRELOAD="$(shell $(CC) -print-file-name=libasan.so) $(shell $(CC) -print-file-name=libstdc++.so.6)"
sanitize: $(VENV)/test.extra
	CFLAGS="-O1 -g -fno-omit-frame-pointer $(SANITIZERS)" LDFLAGS="$(SANITIZERS)" \
		$(BIN)/python setup.py --quiet build --build-base $(SANITIZED) --build-lib $(SANITIZED)/lib
	$(RUN) $(PYTEST) --capture=sys -m "not measures_memory" $(ARGS)

wheels:
	PYTHON=$(PYTHON) bash .ci/wheels

clean:
	rm -rf $(VENV) build/cython build/sanitize build/lib.* build/temp.* build/bdist.* dist wheelhouse src/*.egg-info
	find src -name '*.so' -delete

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: pyproject.toml setup.py $(KERNEL_SOURCES) | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

# The name refers to the copy installed above, so this adds an extra's packages without compiling again.
$(VENV)/%.extra: $(VENV)/built
	$(INSTALL) "glmcore[$*]"
	@touch $@
