"""Prints what the server depends on, so that the image can install it before the source."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
print(*project["dependencies"], *extras["server"], *extras["tracing"], sep="\n")
