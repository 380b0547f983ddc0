"""Prints pip constraints that hold each dependency at its declared minimum."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
of_cuda = [line for line in project["optional-dependencies"]["cuda"] if ">=" in line]
for requirement in project["dependencies"] + of_cuda:
    print(requirement.replace(">=", "=="))
