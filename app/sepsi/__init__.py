"""Sepsis early warning from a hospital's FHIR server.

`sepsi.score` and `sepsi.label` serve a notebook. They load when first used.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sepsi.errors import SepsiError
    from sepsi.notebook import label, score

__all__ = ["SepsiError", "label", "score"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'sepsi' has no attribute {name!r}")
    from importlib import import_module

    return getattr(
        import_module("sepsi.errors" if name == "SepsiError" else "sepsi.notebook"), name
    )
