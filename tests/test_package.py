"""What an installed glmcore holds and declares."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import glmcore

PACKAGE = Path(glmcore.__file__).parent
PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]


def python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["py.typed", "_irls.pyi", "capi.pxd", "include/glmcore.h"])
def test_the_files_for_other_packages_are_there(name):
    assert (PACKAGE / name).is_file()


def test_all_lists_exactly_the_public_names():
    public = {name for name, value in vars(glmcore).items() if name[0] != "_" and not isinstance(value, type(sys))}
    assert public - set(glmcore.__all__) == set()
    assert [name for name in glmcore.__all__ if not hasattr(glmcore, name)] == []


def test_the_version_is_the_distributions():
    assert glmcore.__version__ == PROJECT["version"]


def test_every_extra_that_a_message_names_exists():
    sources = "".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    named = set(re.findall(r'import_extra\([^,()]+, "(\w+)"\)', sources))
    assert {"plot", "sklearn"} <= named <= set(PROJECT["optional-dependencies"])


def test_a_missing_extra_is_named():
    assert "glmcore[sklearn]" in python("import sys; sys.modules['sklearn'] = None; import glmcore.sklearn").stderr


def test_the_portable_kernel_can_be_forced():
    run = python("from glmcore._kernel import kernel; print(kernel.__name__)", GLMCORE_PORTABLE="1")
    assert run.stdout.strip() == "glmcore._irls"
