"""Runs cython-lint on every Cython file, and again on each module with its include files spliced in.

By itself it checks a .pxi for style only, since the names in one come from the others.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

LINT = ["cython-lint"]
INCLUDE = re.compile(r'include "(.+)"')


def spliced(path: Path) -> Iterator[tuple[str, str]]:
    """Each line, with the place that it came from."""
    for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
        if included := INCLUDE.match(line):
            yield from spliced(path.parent / included[1])
        else:
            yield f"{path}:{number}", line


def findings(module: Path) -> Iterator[str]:
    places, lines = zip(*spliced(module), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        (whole := Path(folder, module.name)).write_text("\n".join(lines) + "\n", "utf-8")
        run = subprocess.run([*LINT, "--no-pycodestyle", whole], capture_output=True, text=True)
    for line in (run.stdout + run.stderr).splitlines():
        found = re.match(r".*?\.pyx:(\d+)(:.*)", line)
        yield places[int(found[1]) - 1] + found[2] if found else line


if __name__ == "__main__":
    failed = subprocess.run([*LINT, "src", "examples", "tests"]).returncode
    modules = [path for path in Path("src").rglob("*.pyx") if '.pxi"' in path.read_text("utf-8")]
    messages = [message for module in modules for message in findings(module)]
    print(*messages, sep="\n", end="\n" * bool(messages))
    sys.exit(failed or bool(messages))
