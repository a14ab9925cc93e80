"""Renders the figures: as part of a board page, or as a document that needs no other file."""

import math
from collections.abc import Sequence
from datetime import date, datetime, tzinfo
from importlib.resources import files
from typing import Any

from markupsafe import Markup

from sepsi.reports.alert_hours import HOURS_AFTER, HOURS_BEFORE, WARNING_HOURS
from sepsi.reports.programme.detection import LATE_HOURS
from sepsi.reports.programme.figures import ENOUGH_CASES
from sepsi.reports.programme.response import FEWEST_STAYS
from sepsi.reports.programme.run_charts import run_chart
from sepsi.runtime.templates import templates_of

SETTINGS = {"emergency": "Emergency", "ward": "Wards", "intensive_care": "Intensive care"}
DEFINITIONS = {"sepsis3": "Sepsis-3", "ase": "CDC Adult Sepsis Event", "icd": "Diagnosis codes"}


def shown(value: float, kind: str = "count") -> str:
    if not math.isfinite(value):
        return "\N{EN DASH}"
    if kind == "share":
        return f"{value:.1%}" if 0 < value < 0.0995 or 0.995 <= value < 1 else f"{value:.0%}"
    if kind == "minutes" and value >= 600:
        return shown(value / 60, "hours")
    number = f"{value:,.1f}" if kind == "rate" and value < 100 else f"{value:,.0f}"
    return number + {"minutes": " min", "hours": " h"}.get(kind, "")


_templates = templates_of("sepsi.reports.programme")
_templates.filters["shown"] = shown
_templates.filters["day"] = lambda text: "{0.day} {0:%b %Y}".format(date.fromisoformat(text))
_templates.tests["known"] = math.isfinite
_templates.globals |= {
    "run_chart": run_chart,
    "SETTINGS": SETTINGS,
    "DEFINITIONS": DEFINITIONS | {"files": "the files' own labels"},
    "WARNING_HOURS": WARNING_HOURS,
    "HOURS_AFTER": HOURS_AFTER,
    "HOURS_BEFORE": HOURS_BEFORE,
    "LATE_HOURS": LATE_HOURS,
    "ENOUGH_CASES": ENOUGH_CASES,
    "FEWEST_STAYS": FEWEST_STAYS,
}


def as_section(
    figures: dict[str, Any], zone: tzinfo, missed: Sequence[Any], pager: Markup | None = None
) -> Markup:
    """`missed` are the cases to list. With a `pager` it is on the board, where they are links."""

    def local(time: str) -> str:
        return "{0.day} {0:%b %Y %H:%M}".format(datetime.fromisoformat(time).astimezone(zone))

    template = _templates.get_template("report.html")
    return Markup(template.render(r=figures, missed=missed, pager=pager, local=local))


def as_document(figures: dict[str, Any], zone: tzinfo) -> str:
    style = files("sepsi.reports.programme").joinpath("static/report.css").read_text("utf-8")
    report = as_section(figures, zone, figures.get("missed", []))
    return _templates.get_template("document.html").render(report=report, style=style, zone=zone)
