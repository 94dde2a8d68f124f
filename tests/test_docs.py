"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)

# A page may show a fit that gives one of glmcore's warnings. Any other warning is a fault.
STRICT = (
    "import warnings, glmcore; warnings.simplefilter('error'); warnings.simplefilter('ignore', glmcore.GLMWarning); "
    "warnings.filterwarnings('ignore', 'FigureCanvasAgg is non-interactive')"
)


def script(page):
    """The page's Python blocks, each line at the number that it has in the page."""
    text, lines = page.read_text("utf-8"), [STRICT]
    for block in BLOCK.finditer(text):
        lines += [""] * (text.count("\n", 0, block.start(1)) - len(lines)) + block[1].splitlines()
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    (path := tmp_path / f"page_{page.stem}.py").write_text(script(page), "utf-8")
    run = subprocess.run([sys.executable, "-X", "utf8", path], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_demo_prints_a_summary():
    run = subprocess.run([sys.executable, ROOT / "examples/flights.py"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "carrier[T.AA]" in run.stdout and "of 336,776 flights" in run.stdout
