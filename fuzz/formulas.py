"""Draw random formulas, and print each whose columns span another space than those of R's model.matrix.

Run it from the repository's root as `python -m fuzz.formulas`. It needs Rscript. Two spans are taken to be the same if
they have one rank, and leave one residual sum of squares of a random response.
"""

import argparse
import csv
import json
import random
import runpy
import subprocess
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import glmcore

TOOLS = Path(__file__).parents[1] / "tests/design/design_tools.py"  # Its table is the one that the tests use too.
DEPTH = 2  # of parentheses
ROWS = 1000
MOST_COLUMNS = 250  # With many more, cells have too few rows to tell two spans apart.

COLUMNS = ["x", "z", "k", "flag", "a", "b", "g"]
EXPRESSIONS = [
    *("factor(k)", "relevel(factor(g), 'q')", "C(a, contr.sum)", "C(g, contr.helmert)", "cut(x, c(0, 2, 4, 6))"),
    *("I(x > 3)", "I(a == 'east')", "I((z > 0) & flag)", "ifelse(z > 0, 'up', 'down')", "ifelse(flag, x, 0)"),
    *("log(x)", "I(z^2)", "scale(z)", "poly(x, 2)", "ns(z, 2)", "bs(x, 4)"),
]

# For each formula: the rank and residual of model.matrix, and then of R's terms with an indicator for every level.
R_PROGRAM = """
library(splines)
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
data$flag <- data$flag == "True"
span <- function(columns, y) {
  columns <- columns[, colSums(columns^2) > 0, drop = FALSE]
  if (!ncol(columns)) return(c(0, sum(y^2)))
  # qr() finds too high a rank in products of splines.
  parts <- svd(scale(columns, center = FALSE))
  basis <- parts$u[, parts$d > 1e-13 * parts$d[1], drop = FALSE]
  c(ncol(basis), sum((y - basis %*% crossprod(basis, y))^2))
}
answer <- function(text) {
  frame <- model.frame(as.formula(text), data)
  model <- terms(frame)
  y <- data$y - if (is.null(model.offset(frame))) 0 else model.offset(frame)
  columns <- model.matrix(model, frame)
  stopifnot(ncol(columns) <= as.integer(arguments[3]))
  blocks <- lapply(labels(model), function(term) model.matrix(reformulate(term, intercept = FALSE), data))
  c(span(columns, y), span(do.call(cbind, c(list(matrix(1, nrow(data), attr(model, "intercept"))), blocks)), y))
}
for (text in readLines(arguments[2])) cat(tryCatch(sprintf("%.12g", answer(text)), error = function(e) ""), "\n")
"""


def draw_operand(rng, pool, depth):
    if not depth or rng.random() < 0.75:
        return rng.choice(pool)
    return f"({draw_sum(rng, pool, depth - 1)}){rng.choice(['', '', '', '^2', '^3'])}"


def draw_product(rng, pool, depth):
    text = draw_operand(rng, pool, depth)
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        text += rng.choice([":", ":", " * ", " / ", " %in% "]) + draw_operand(rng, pool, depth)
    return text


def draw_sum(rng, pool, depth):
    """Inside parentheses there is no 1, and some term is always left: docs/migrating.md says how R differs there."""
    is_inner = depth < DEPTH
    text = rng.choice([""] * 12 + ["0 + ", "-1 + "] + ["1 + "] * (not is_inner)) + draw_product(rng, pool, depth)
    for _ in range(rng.choice([0, 1, 1, 2])):
        sign = rng.choice("+++-")
        text += f" {sign} {draw_product(rng, pool, depth)}"
        text += f" + {rng.choice(pool)}" * (is_inner and sign == "-")
    return text + rng.choice([""] * 14 + [" - 1", " + 0", " - 0"] + [" + 1"] * (not is_inner))


def draw(seed):
    rng = random.Random(seed)
    pool = rng.sample(COLUMNS, 3) + rng.sample(EXPRESSIONS, 2)
    return f"y ~ {rng.choice([''] * 9 + ['. + '])}{draw_sum(rng, pool, DEPTH)}{rng.choice([''] * 9 + [' + offset(z)'])}"


def ask_r(rscript, formulas, data):
    """Four numbers for each formula, or none if R refuses it or it is too wide."""
    with tempfile.TemporaryDirectory() as folder:
        program, table, lines = (Path(folder, name) for name in ("spans.R", "data.csv", "formulas.txt"))
        program.write_text(R_PROGRAM)
        lines.write_text("".join(f"{formula}\n" for formula in formulas))
        with table.open("w", newline="") as file:
            csv.writer(file).writerows([data, *zip(*data.values(), strict=True)])
        command = [rscript, program, table, lines, str(MOST_COLUMNS)]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [[float(word) for word in line.split()] for line in output.splitlines()]


def judge(formula, data, answer):
    if not answer:
        return "too wide, or refused by R"
    try:
        with warnings.catch_warnings(action="ignore", category=glmcore.AliasingWarning):
            fit = glmcore.glm(formula, data)
    except glmcore.InputError as error:
        return f"FAULT: refused with {error}" if answer[0] else "refused, where R has no columns"
    if np.allclose([fit.rank, fit.deviance], answer[:2], rtol=1e-8):
        return "the same span"
    if np.allclose([fit.rank, fit.deviance], answer[2:], rtol=1e-8):
        return "the span of R's terms, of which model.matrix drops a part"
    return f"FAULT: rank {fit.rank} and deviance {fit.deviance:.12g}, where R has {answer}"


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz.formulas", description=__doc__)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="of the first formula")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--keep", type=Path, help="write R's answers to this file, as the tests read them")
    options = parser.parse_args()
    data = runpy.run_path(TOOLS)["sample_columns"](ROWS)
    formulas = [draw(seed) for seed in range(options.seed, options.seed + options.count)]
    tally = Counter()
    kept = []
    for formula, answer in zip(formulas, ask_r(options.rscript, formulas, data), strict=True):
        verdict = judge(formula, data, answer)
        tally[verdict.partition(":")[0]] += 1
        if verdict.startswith("FAULT"):
            print(f"{formula}\n    {verdict}")
        elif "span" in verdict:
            kept.append(json.dumps([formula, *answer]) + "\n")
    for verdict, count in tally.most_common():
        print(f"{count:6} {verdict}")
    if options.keep:
        options.keep.write_text("".join(kept))
    raise SystemExit(tally["FAULT"] > 0)


if __name__ == "__main__":
    main()
