"""The report of the day in conftest.py, from the database and from files."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from sepsi.cli.main import app
from sepsi.reports import adjudication
from sepsi.reports.programme.figures import programme_figures
from sepsi.reports.programme.history import BEFORE_WATCHING, NOT_LABELLED, Selection
from sepsi.reports.programme.stored import stored_history
from sepsi.site import Site
from sepsi.store.access.audit import read_audit
from sepsi.store.access.sessions import Identity
from sepsi.store.history.reviews import Verdict
from tests.api.board.test_browser import sign_in
from tests.reports.programme.conftest import NO_MODEL, WARD_B
from tests.support.charts import bundle
from tests.support.deployment import HOUR, START, lead_model
from tests.support.visitors import signed_in, submit

MODELS = Path(__file__).parents[3] / "models"


def figures(sepsi, **chosen):
    selection = Selection(**chosen)
    history = stored_history(sepsi.db, selection, sepsi.clock.now())
    return programme_figures(history, selection, Site().zone)


def counts(row):
    names = ("caught", "predictive_value", "pages_per_100_days")
    return [(row[name]["count"], row[name]["of"]) for name in names]


def named(rows, key="name"):
    return {row[key]: row for row in rows}


def check_the_day(report):
    # Six stays are monitored for 20 hours each. The late page, at hour 15, is within 3 of onset.
    assert counts(report) == [(1, 3), (2, 3), (3, 120)]
    assert report["pages_per_100_days"]["value"] == pytest.approx(60)
    assert report["pages_per_shift_of_30_patients"] == pytest.approx(9)
    assert (report["paged_late"], report["not_paged"], report["without_sepsis"]) == (1, 1, 2)
    assert report["not_judged"] == {"A child, and the definition is for adults": 1}
    assert report["too_few_cases"]
    assert report["hours_before_onset"]["value"] == 3
    assert report["hours_before_antibiotic"]["value"] == pytest.approx(4 + 1 / 6)
    assert report["paged_before_antibiotic"]["value"] == pytest.approx(1 / 3)
    missed = named(report["missed"], "encounter")
    assert (missed.keys(), missed["late"]["paged_hours_late"]) == ({"late", "missed"}, 2)
    wards, groups = named(report["by_ward"]), named(report["by_age_and_sex"])
    assert counts(wards["Ward A"]) == [(1, 2), (2, 2), (2, 40)]
    assert counts(wards[WARD_B]) == [(0, 1), (0, 1), (1, 80)]
    assert counts(groups["80 and over"]) == [(1, 1), (1, 1), (1, 20)]
    (trigger,) = report["triggers"]
    assert (trigger["name"], trigger["pages"], trigger["catches_alone"]) == ("news2_high", 3, 1)
    off = named(report["what_ifs"], "lines")['[policy.triggers.news2_high]\npriority = "off"']
    assert (off["more_caught"], off["more_pages"]) == (-1, -3)
    # The septic count for hours 1 to 16, of which 7 to 16 are near onset; two others for all 20.
    bands = [each["observed"] for each in report["calibration"][0]["bands"]]
    assert [sum(each[key] for each in bands) for key in ("count", "of")] == [30, 88]


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def written(tmp_path, *arguments):
    run("report", *arguments, "-o", tmp_path / "report.html")
    return json.loads((tmp_path / "report.json").read_text()), (
        tmp_path / "report.html"
    ).read_text()


def settle(sepsi, encounter, onset=None):
    (id,) = sepsi.db.execute("SELECT id FROM reviews WHERE encounter = %s", [encounter]).fetchone()
    verdict = Verdict(onset is not None, onset and START + onset * HOUR)
    for name in ("one", "two"):
        adjudication.label(
            sepsi.db, id, Identity(name, "clinician", name), verdict, START + 99 * HOUR
        )


def test_the_service_reports_its_own_pages_and_their_answers(day):
    sepsi = day()
    report = figures(sepsi)
    check_the_day(report)
    assert report["left_out"] == {"Not discharged yet": 1}
    assert report["pages_per_shift"] == 1.5
    answers = report["answers"]
    assert (answers["answered"]["count"], answers["minutes_to_answer"]["value"]) == (2, 15)
    assert answers["reasons"] == [{"reason": None, "alerts": 1}]
    # The clocks start with the pages of 9:45 and 14:45; the antibiotics are given at 14:10.
    care = report["treatment"]
    assert (care["clocks"], care["already_on_antibiotics"]) == (3, 1)
    assert report["trends"]["minutes_to_antibiotics"][0]["value"] == 265
    assert report["trends"]["periods"] == ["2027-01-01"]

    ward = figures(sepsi, ward="ward a")
    assert (counts(ward), ward["answers"]["alerts"]) == ([(1, 2), (2, 2), (2, 40)], 2)
    assert ward["treatment"]["clocks"] == 2
    assert figures(sepsi, setting="intensive_care")["stays"] == 0
    assert figures(sepsi, until=START + 20 * HOUR)["stays"] == 0

    sepsi.db.execute("UPDATE stays SET monitored_since = monitored_since + 19 WHERE id = 'late'")
    sepsi.db.execute("DELETE FROM sepsis_labels USING stays WHERE pk = stay AND id = 'false'")
    report = figures(sepsi)
    assert (report["not_judged"][NOT_LABELLED], report["not_judged"][BEFORE_WATCHING]) == (1, 1)
    assert (counts(report), report["without_sepsis"]) == ([(1, 2), (1, 1), (3, 120)], 1)


def test_silent_alerts_count_as_pages_and_archived_stays_as_live_ones(day, tmp_path, monkeypatch):
    sepsi = day(NO_MODEL + "[alerts]\nsilent = true", retention_days=3, history_retention_days=99)
    check_the_day(figures(sepsi))
    sepsi.cycle(24 * 5)
    assert sepsi.db.execute("SELECT count(*) FROM archived_stays").fetchone() == (6,)
    report = figures(sepsi)
    check_the_day(report)
    assert (report["answers"]["alerts"], report["answers"]["silent"]) == (0, 3)

    # Another policy is replayed from the hourly inputs that are kept.
    (tmp_path / "other.toml").write_text(
        NO_MODEL
        + '[policy.triggers.low]\nlabel = "Low"\nwhen = "platelets < 50"\npriority = "high"'
    )
    monkeypatch.setenv("SEPSI_DATABASE_URL", sepsi.address)
    sites = ("--site", tmp_path / "site.toml", "--compare", tmp_path / "other.toml")
    report, _ = written(tmp_path, *sites)
    check_the_day(report)
    assert counts(named(report["what_ifs"], "kind")["site"]) == [(3, 3), (3, 4), (4, 120)]
    entry = read_audit(sepsi.db, 0, "command line", None, 9)[-1]
    assert (entry.action, entry.patients) == ("read_report", ["default/p-late", "default/p-missed"])

    lead, reviewer = signed_in(sepsi), signed_in(sepsi, name="reviewer")
    link = re.search(r'href="(/report/stays/\d+)[^>]*><bdi>missed', lead.get("/report").text)[1]
    course = lead.get(link).text
    assert ('id="archived"' in course, 'id="strip-platelets"' in course) == (True, True)
    for _ in range(2):
        assert submit(lead, f"{link}/review").status_code == 303
    (id,) = sepsi.get("/v1/reviews")["items"]
    assert 'id="strip-platelets"' in reviewer.get(f"/reviews/{id}").text
    settle(sepsi, "missed")
    report = figures(sepsi)
    assert (counts(report)[0], report["reviews"]["weighted"]) == ((1, 2), None)
    assert "missed,0,,," in sepsi.api.get("/v1/reviews/labels.csv").text


def check_reviews(sepsi):
    """They outrank computed labels, and the sample is weighted back."""
    adjudication.draw_sample(sepsi.db, "admin", 9, 9, None)
    settle(sepsi, "caught", 13)
    settle(sepsi, "false", 12)
    settle(sepsi, "well", 12)
    report = figures(sepsi)
    assert (counts(report)[:2], report["reviews"]["overruled"]) == ([(2, 5), (3, 3)], 2)
    # Two of the three paged stays stand for 1.5 each, and one of the three others for 3.
    assert report["reviews"]["weighted"]["caught"]["value"] == pytest.approx(3 / 6)


def test_files_give_the_same_report_and_a_what_if_is_what_its_lines_do(day, tmp_path):
    export = tmp_path / "export.json"
    export.write_bytes(bundle(*day(cycles=False).written))
    report, html = written(tmp_path, export, "--site", tmp_path / "site.toml")
    check_the_day(report)
    assert report["answers"] is None
    assert all(
        each in html for each in ("Files hold no answers", "lists the stay ids", "&lt;b&gt;")
    )
    assert WARD_B not in html
    # The clocks start at 9:30 with the fever. Two get the antibiotic, of whom one has had it.
    care = report["treatment"]
    assert (care["clocks"], care["already_on_antibiotics"]) == (3, 1)
    assert care["minutes_to_antibiotics"]["value"] == 280

    # "well" is drawn, and stands for the three unpaged stays; "missed" is not, and has no weight.
    (tmp_path / "labels.csv").write_text(
        "encounter,sepsis,onset,alerted\ncaught,1,,1\nwell,1,2027-01-01T12:00Z,0\nmissed,0,,\n"
        "late,0,,1\nfalse,0,,1"
    )
    given = ("--site", tmp_path / "site.toml", "--labels", tmp_path / "labels.csv")
    report, _ = written(tmp_path, export, *given)
    assert (counts(report)[0], report["reviews"]["drawn"]) == ((1, 2), 4)
    assert report["reviews"]["weighted"]["caught"]["value"] == pytest.approx(1 / 4)

    # Here only the model can page, and it never does until its threshold is lowered.
    no_rule = '\n[policy.triggers.news2_high]\npriority = "off"'
    lines = f"[thresholds]\n{lead_model()} = 0.02"
    (tmp_path / "lower.toml").write_text(lines + no_rule)
    (tmp_path / "site.toml").write_text(lines.replace("0.02", "0.999") + no_rule)
    run("score", export, "--site", tmp_path / "lower.toml", "-o", tmp_path / "scores.csv")
    rows = csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())
    card = json.loads((MODELS / lead_model() / "card.json").read_text())
    shadow = shutil.copytree(MODELS / lead_model(), tmp_path / "shadow")
    certain = {"version": "certain", "calibration": {"slope": 0.001, "intercept": 10}}
    (shadow / "card.json").write_text(json.dumps(card | certain))
    report, _ = written(tmp_path, export, "--site", tmp_path / "site.toml", "--shadow", shadow)
    what_ifs = named(report["what_ifs"], "lines")
    assert what_ifs[lines]["more_pages"] == sum(int(row["page"]) for row in rows) > 0
    # One that is sure of everyone pages once for each of the five adults, and catches all.
    promoted = what_ifs[f"sepsi models promote {lead_model()}@certain"]
    assert counts(promoted) == [(3, 3), (3, 5), (5, 120)]
    assert report["calibration"][1]["bands"][0]["observed"]["value"] == pytest.approx(30 / 88)


def test_the_page_needs_a_clinician_is_audited_names_nobody_and_follows_reviews(day):
    sepsi = day()
    assert signed_in(sepsi, "reader").get("/report").status_code == 403
    lead = signed_in(sepsi, name="lead")
    html = lead.get("/report?from=&to=&ward=&setting=&definition=sepsis3").text
    assert "1 of 3 cases had an alert" in html
    assert ("Smith" in html, WARD_B in html, " style=" in html) == (False, False, False)
    (entry,) = (each for each in read_audit(sepsi.db, 0, None, None, 99) if "report" in each.action)
    assert (entry.actor, entry.patients) == ("key:lead", ["default/p-late", "default/p-missed"])
    assert 'id="no-stays"' in lead.get("/report?from=2027-01-02").text
    for query in ("from=2027-02-01&to=2027-01-01", "to=9999-12-31", "setting=moon", "ward=%00"):
        assert lead.get(f"/report?{query}").status_code in (400, 422)
    assert lead.get("/report/stays/999").status_code == 404
    check_reviews(sepsi)


def test_on_a_phone_a_missed_case_is_opened_and_sent_for_review(day, page):
    sepsi = day()
    sign_in(page, sepsi)
    page.set_viewport_size({"width": 375, "height": 700})
    for link in ("Report", "missed"):
        page.get_by_role("link", name=link, exact=True).click()
        page.wait_for_load_state()
        assert page.evaluate("document.documentElement.scrollWidth") == 375
    expect(page.locator("#evidence")).to_contain_text("Antimicrobial: meropenem")
    page.get_by_role("button", name="Send for review").click()
    expect(page.locator("#review")).to_have_text("It is awaiting review.")
