"""Loads the reviewable tables that ship inside a package."""

import tomllib
from importlib.resources import files
from typing import Any


def load_table(package: str, name: str) -> dict[str, Any]:
    return tomllib.loads(files(package).joinpath("data", f"{name}.toml").read_text("utf-8"))
