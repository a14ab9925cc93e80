"""Summaries of several policies together, medians, and dismissal reasons."""

import numpy as np
import pytest

from sepsi.reports.programme.figures import programme_figures
from sepsi.reports.programme.from_files import history_of_files
from sepsi.reports.programme.history import History, Selection
from sepsi.reports.programme.response import answers
from sepsi.reports.programme.what_ifs import WhatIfs
from sepsi.reports.rates import median
from sepsi.risk.model import shipped_models
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from sepsi.sources.files import load
from sepsi.store.history.paged_alerts import PagedAlert
from tests.reports.programme.test_report import counts, named

_HEADER = "HR|O2Sat|Temp|SBP|Resp|Age|Gender|ICULOS|SepsisLabel"


def history(folder, name, ill_from, labelled_from, policy):
    """Forty hours in intensive care. The label turns 1 six hours before the onset."""
    rows = [
        f"{'135|98|39.6|120|31' if hour >= ill_from else '70|98|37|120|14'}|60|1|{hour}|"
        f"{int(hour >= labelled_from)}"
        for hour in range(1, 41)
    ]
    (folder / f"{name}.psv").write_text("\n".join([_HEADER, *rows]))
    site = Site(policy={"triggers": {"model": {"priority": "off"}} | policy})
    what_ifs = WhatIfs(Scorer(shipped_models(), site))
    return history_of_files(load([folder / f"{name}.psv"], site), what_ifs, Selection(), {})


def test_stays_summarised_under_different_policies_are_counted_together(tmp_path):
    news2 = {"news2_high": {"intensive_care": "high"}}
    fever = {"hot": {"label": "Hot", "when": "fever", "priority": "off", "intensive_care": "high"}}
    parts = [
        history(tmp_path, "p1", 5, 24, news2),  # 25 hours before its onset
        history(tmp_path, "p2", 20, 99, fever),
        history(tmp_path, "p3", 36, 24, news2),  # 6 hours after
    ]
    stays = [stay for part in parts for stay in part.stays]
    mixed = History(stays, parts[0].legends | parts[1].legends, dated=False)
    report = programme_figures(mixed, Selection(), Site().zone)
    assert counts(report) == [(1, 2), (1, 2), (3, 120)]
    assert (report["hours_before_onset"]["value"], report["missed"][0]["paged_hours_late"]) == (
        25,
        6,
    )
    assert {each["name"]: each["pages"] for each in report["triggers"]} == {
        "news2_high": 2,
        "hot": 1,
    }
    without = named(report["what_ifs"], "label")["Hot"]
    assert (without["stays"], without["more_pages"], len(report["policies"])) == (1, -1, 2)


@pytest.mark.parametrize(("size", "ranks"), [(10, (2, 9)), (20, (6, 15)), (100, (40, 61))])
def test_a_medians_interval_is_the_sign_tests(size, ranks):
    """The ranks are the exact ones, from the binomial distribution."""
    found = median(np.arange(1.0, size + 1))
    assert found["value"] == (size + 1) / 2
    assert (found["low"], found["high"]) == ranks


def test_a_dismissal_reason_is_shown_once_three_stays_share_it():
    given = [(1, "Bleeding"), (2, "bleeding."), (3, "BLEEDING"), *[(4, "Mr Smith ran")] * 3]
    alerts = [PagedAlert(0, stay, "", False, dismissal=reason) for stay, reason in given]
    assert answers(alerts)["reasons"] == [
        {"reason": "Bleeding", "alerts": 3},
        {"reason": None, "alerts": 3},
    ]
