"""Finds the sources. Each is a folder here, and nothing outside it needs to name it."""

from importlib import import_module
from importlib.util import find_spec
from pkgutil import iter_modules
from types import ModuleType

from sepsi import sources


def source_modules(name: str) -> list[ModuleType]:
    """The module of that name in each source's folder that has one."""
    folders = [each.name for each in iter_modules(sources.__path__) if each.ispkg]
    paths = [f"{sources.__name__}.{folder}.{name}" for folder in folders]
    return [import_module(path) for path in paths if find_spec(path)]
