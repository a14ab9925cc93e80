"""The manual's headline figures and limits are those of the product."""

import re
from pathlib import Path

import pytest

from benchmarks import accuracy
from sepsi.alerts.delivery import dispatcher
from sepsi.api import limits
from sepsi.api.auth import tokens
from sepsi.api.rest import administration, bundles
from sepsi.clinical import status
from sepsi.monitor import health
from sepsi.sources import unpacking
from sepsi.sources.fhir.http.transport import Limits
from sepsi.sources.fhir.pull import fetcher
from sepsi.sources.hl7v2 import mllp
from sepsi.store.postgres import watchdog

ROOT = Path(__file__).parents[1]
MB, GB, MINUTE, HOUR = 2**20, 2**30, 60, 3600
REPLIES = Limits()
# The tests of these limits shrink them or take them from the code, so as to stay quick.
LIMITS = [
    ("reference/api", "Other bodies | {} MB", limits.SMALL_BODY / MB),
    ("reference/api", "JSON nesting | {} levels", limits.DEEPEST_JSON),
    ("reference/api", "Hours in one Bundle | {} |", bundles.MOST_HOURS),
    ("reference/api", "Stays explained at once | {} |", bundles.MOST_EXPLAINED),
    ("reference/api", "census request | {} in each", administration.LARGEST_CENSUS),
    ("reference/api", "one interval plus {} hours", health.SILENT_AFTER / HOUR),
    ("reference/access", "differ by {} seconds", tokens.LEEWAY),
    ("reference/access", "again every {} minutes", tokens.KEYS_FRESH / MINUTE),
    ("reference/access", "its keys last {} minutes", tokens.KEYS_USABLE / MINUTE),
    ("reference/ehr", "and up to {} seconds", dispatcher.LONGEST_WAIT),
    ("reference/ehr", "after {} attempts", dispatcher.MOST_REFUSALS),
    ("reference/files", "{} MB plus", unpacking.ANY_RATIO_BYTES / MB),
    ("reference/files", "plus {} times", unpacking.LARGEST_RATIO),
    ("reference/files", "not NDJSON | {} GB", unpacking.LARGEST_PIECE / GB),
    ("reference/hl7", "frame takes over {} seconds", mllp.FRAME_SECONDS),
    ("reference/hl7", "took over {} seconds", mllp.COMMIT_SECONDS),
    ("reference/retention", "after {} days without data", status.DORMANT_AFTER / 24),
    ("reference/servers", "line of an export | {} MB", REPLIES.response_bytes / MB),
    ("reference/servers", "in memory | {} MB", REPLIES.held_bytes / MB),
    ("reference/servers", "changed results | {} GB", REPLIES.streamed_bytes / GB),
    ("reference/servers", "Pages of one search | {},", REPLIES.pages),
    ("reference/servers", "file of an export | {} GB", REPLIES.download_bytes / GB),
    ("explanation/pulls", "stops pulling after {} minutes", fetcher.LONGEST_PULL / MINUTE),
    ("explanation/architecture", "for {} seconds counts as frozen", watchdog.FROZEN_AFTER),
]


@pytest.mark.parametrize(("page", "words", "limit"), LIMITS)
def test_a_stated_limit_is_the_one_in_force(page, words, limit):
    assert words.format(f"{limit:,g}") in (ROOT / "docs" / f"{page}.md").read_text()


def numbers(text):
    """The shares and AUROCs, as written, without their intervals."""
    return re.findall(r"[\d.]+(?=%)|0\.\d{3}", re.sub(r"\(.*?\)", "", text))


def assert_rounds_to(measured, patients):
    [row] = re.findall(rf"^\| {patients}.*", (ROOT / "README.md").read_text(), re.MULTILINE)
    for found, stated in zip(numbers(" ".join(measured)), numbers(row), strict=False):
        assert round(float(found), len(stated.partition(".")[2])) == float(stated), row
    assert len(numbers(row)) >= len(numbers(" ".join(measured))) > 0


def test_the_readmes_figures_for_emergency_arrivals(test_data, tmp_path):
    high, _, auroc, _, children = (row[1] for row in accuracy.arrivals(test_data, tmp_path, None))

    assert_rounds_to([high, auroc], "Adults arriving")
    assert_rounds_to([children], "Children arriving")


def test_the_readmes_figures_for_intensive_care(test_data, tmp_path):
    auroc, high, *_ = (row[1] for row in accuracy.intensive_care(test_data, tmp_path, None))

    assert_rounds_to([high, auroc], "Intensive care")
