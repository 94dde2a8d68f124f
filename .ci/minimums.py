"""Prints each lower bound in a pyproject.toml as an exact requirement, for pip's --constraint."""

import re
import sys
import tomllib

with open(sys.argv[1], "rb") as file:
    settings = tomllib.load(file)
project = settings["project"]
groups = [settings["build-system"]["requires"], project["dependencies"], *project["optional-dependencies"].values()]
bounds = (re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement) for group in groups for requirement in group)
print(*sorted({f"{bound[1]}=={bound[2]}" for bound in bounds if bound}), sep="\n")
