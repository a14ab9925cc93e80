"""The audit trail's page and its search."""

import re

import pytest
from playwright.sync_api import expect

from sepsi.errors import NotFoundError
from sepsi.simulator import resources
from sepsi.store.access import audit
from sepsi.store.access.keys import create_key
from tests.support.deployment import HOUR, START
from tests.support.identity import MockProvider
from tests.support.visitors import signed_in


def actions(sepsi, patient):
    answer = sepsi.api.get("/v1/audit", params={"patient": patient, "actor": "nurse"})
    return [each["action"] for each in answer.json()["items"]] if answer.is_success else None


def test_a_patient_is_found_by_any_id_for_as_long_as_it_is_kept(hospital):
    sepsi = hospital(retention_days=2, history_retention_days=5)
    signed_in(sepsi, name="nurse").get("/chart/1")
    link = {"link": [{"type": "replaced-by", "other": {"reference": "Patient/kept"}}]}
    part = resources.encounter("part", "kept", START + HOUR, START + 2 * HOUR)
    sepsi.store.put(resources.patient("p-sick") | link)
    sepsi.admit("sick", patient="kept")
    sepsi.store.put(part | {"partOf": {"reference": "Encounter/sick"}, "status": "in-progress"})
    sepsi.admit("other")
    sepsi.cycle(2)
    ids = ["p-sick", "kept", "default/kept", "Patient/kept", "sick", "Encounter/sick", "part"]

    for id in (*ids, "MRN-kept", " mrn-KEPT "):
        assert actions(sepsi, id) == ["view_patient"], id
    assert actions(sepsi, "other") == []
    for id in ("nobody", "north/kept", "kep", "/"):
        assert actions(sepsi, id) is None, id

    sepsi.store.put(part | {"partOf": {"reference": "Encounter/sick"}})
    sepsi.discharge("sick", 3)
    for day in (1, 4):
        sepsi.cycle(24 * day)
    assert [actions(sepsi, id) for id in ids] == [["view_patient"]] * len(ids)
    assert actions(sepsi, "MRN-kept") is None

    sepsi.cycle(24 * 8)
    assert [actions(sepsi, id) for id in ("p-sick", "sick")] == [["view_patient"], None]


def test_two_accounts_with_one_name_stay_apart(hospital):
    with MockProvider() as provider:
        sepsi = hospital(oidc=provider.settings(client_id=None))
        for subject, action in ("u1", "acknowledge"), ("u2", "confirm"):
            headers = {"Authorization": f"Bearer {provider.token(sub=subject)}"}
            sepsi.client().post(f"/v1/alerts/{sepsi.alert}/{action}", headers=headers, json={})

    def trail(actor):
        return [(e["account"], e["action"]) for e in sepsi.get("/v1/audit", actor=actor)["items"]]

    assert trail("oidc:nurse") == [("oidc:u1", "acknowledge"), ("oidc:u2", "confirm")]
    assert trail("oidc:u2") == [("oidc:u2", "confirm")]
    assert trail("oidc:u3") == []
    with pytest.raises(NotFoundError):
        audit.check_actor(sepsi.db, "oidc:u3")


@pytest.mark.parametrize("query", ["patient=%00", "before=0", "patients=a"])
def test_the_page_refuses_what_it_cannot_search(sepsi, query):
    assert signed_in(sepsi, "admin").get(f"/audit?{query}").status_code == 422


def test_the_page_is_for_admins_and_leaves_no_entry_out(sepsi):
    for number in range(150):
        audit.record(sepsi.db, "job", "read_scores", detail=f"<i>{number}")
    assert signed_in(sepsi).get("/audit").status_code == 403
    admin = signed_in(sepsi, "admin")

    first = admin.get("/audit?actor=job").text
    second = admin.get(re.search(r'href="([^"]+)">Older', first)[1].replace("&amp;", "&")).text

    assert re.findall(r"&lt;i&gt;(\d+)", first + second) == [str(n) for n in range(149, -1, -1)]


def test_an_admin_sees_each_visit_and_no_refresh(page, hospital):
    sepsi = hospital()
    page.goto(f"{sepsi.url}/chart/1")
    page.get_by_label("Key").fill(create_key(sepsi.db, "chief", "admin"))
    page.keyboard.press("Enter")
    page.wait_for_url("**/chart/1")
    with page.expect_response("**/chart/1"):
        page.clock.fast_forward(10_000)
    page.reload()

    page.get_by_role("link", name="Audit").click()
    page.get_by_label("Patient").fill("MRN-p-sick")
    page.keyboard.press("Enter")
    page.wait_for_url("**/audit?*")
    expect(page.get_by_role("row").filter(has_text="View patient")).to_have_count(2)

    page.get_by_label("Patient").fill("MRN-unknown")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No patient is known by this id")).to_be_visible()
    expect(page.get_by_text("No entry matches")).to_have_count(0)
