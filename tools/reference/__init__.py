"""Writes the reference pages that describe the code. `make docs` runs it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from sepsi.api.metric_families import FAMILIES
from tools.reference import commands, settings, signals, triggers

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
PAGES: dict[str, Callable[[], dict[str, Any]]] = {
    "commands": commands.facts,
    "settings": settings.facts,
    "signals": signals.facts,
    "triggers": triggers.facts,
    "metrics": lambda: {"families": FAMILIES},
}


def render(page: str) -> str:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["code"] = lambda text: f"`{text}`"
    templates.globals["row"] = _row
    text = templates.get_template(f"{page}.jinja").render(PAGES[page]())
    notice = (
        f"<!-- Written by `make docs` from the code and tools/reference/templates/{page}.jinja. -->"
    )
    return f"{notice}\n\n{text.strip()}\n"


def _row(*cells: object) -> str:
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"
