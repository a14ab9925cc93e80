"""Renders the templates. An HTML report extends `report.html` and needs no other file."""

import math
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from sepsi.clinical.signals import SIGNALS

UNDEFINED = "\N{EN DASH}"


def number(value: float | None, style: str = ".3f") -> str:
    return UNDEFINED if value is None or math.isnan(value) else format(value, style)


def in_words(name: str) -> str:
    return SIGNALS[name].label if name in SIGNALS else name.replace("_", " ").capitalize()


_TEMPLATES = Environment(
    loader=PackageLoader("sepsi.training"),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"number": number, "in_words": in_words}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(**values)
