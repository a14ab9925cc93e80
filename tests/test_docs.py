"""The manual names every setting and command, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from pydantic import BaseModel
from typer.main import get_command
from typer.testing import CliRunner

from sepsi.cli.main import app
from sepsi.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page_and_command():
    readme = PAGES[0].read_text()

    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [
        name for name in get_command(app).commands if not re.search(f"(sepsi|make) {name}", readme)
    ] == []


@pytest.mark.parametrize(
    "group", [[], ["models"], ["keys"], ["database"], ["messages"], ["sources"]], ids=str
)
def test_help_shows_each_summary_whole(group):
    listed = CliRunner().invoke(app, [*group, "--help"], terminal_width=78).output

    assert "..." not in listed.split("Commands:")[1]


def test_every_setting_is_listed_with_its_default():
    lines = (ROOT / "docs" / "settings.md").read_text().splitlines()
    for name, field in Settings.model_fields.items():
        kinds = getattr(field.annotation, "__args__", ())
        is_group = any(isinstance(kind, type) and issubclass(kind, BaseModel) for kind in kinds)
        variable = f"`SEPSI_{name.upper()}{'_*' * is_group}`"
        if name not in ("clock", "source_groups"):
            [row] = [line for line in lines if line.startswith("|") and variable in line]
            assert not field.default or f"| `{field.default}` |" in row
