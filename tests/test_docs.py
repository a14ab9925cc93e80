"""The manual names what the product has, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from sepsi.api.app import create_app
from sepsi.cli.main import app
from sepsi.settings import Settings
from sepsi.settings.identity_provider import LaunchingEhr
from sepsi.settings.partners import CdsClient, Webhook
from sepsi.site import Site
from sepsi.sources.fhir.http.connection import Connection

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
INDEX = DOCS / "README.md"
MANUAL = sorted(DOCS.rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_index_leads_to_every_page():
    pages = [str(page.relative_to(DOCS)) for page in MANUAL if page != INDEX]

    assert [page for page in pages if f"]({page})" not in INDEX.read_text()] == []


def test_the_manual_shows_every_command():
    manual = "".join(page.read_text() for page in MANUAL)

    assert [name for name in get_command(app).commands if f"sepsi {name}" not in manual] == []


def test_the_manual_shows_every_route():
    manual = "".join(page.read_text() for page in MANUAL).replace("/ID", "/{id}")
    routes = create_app(Settings(), "").openapi()["paths"]

    assert [route for route in routes if route not in manual] == []


def test_the_site_files_page_has_every_table_and_key():
    page = (DOCS / "reference/site-file.md").read_text()
    named = set(re.findall(r"^\| `\[?(\w+)", page, re.MULTILINE))
    assert set(Site.__struct_fields__) <= named

    tables = {"sources": Connection, "webhooks": Webhook}
    for table, model in (tables | {"cds_clients": CdsClient, "launches": LaunchingEhr}).items():
        [keys] = re.findall(rf"^\| `\[{table}\.NAME\]` \|.*?\|(.*)", page, re.MULTILINE)
        assert set(re.findall(r"`(\w+)`", keys)) == set(model.model_fields), table


@pytest.mark.parametrize(
    "group", [[], ["models"], ["keys"], ["database"], ["messages"], ["sources"]], ids=str
)
def test_help_shows_each_summary_whole(group):
    listed = CliRunner().invoke(app, [*group, "--help"], terminal_width=78).output

    assert "..." not in listed.split("Commands:")[1]
