"""The one way in which pages and reports load their Jinja templates."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, select_autoescape

from sepsi.runtime.words import counted


def templates_of(*packages: str) -> Environment:
    """From each package's `templates` folder; the first that has a name wins. HTML is escaped."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in packages]),
        autoescape=select_autoescape(disabled_extensions=["md"], default=True),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    templates.filters["counted"] = counted
    return templates
