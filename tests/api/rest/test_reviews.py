"""The review queue, from sampling to the labels that training reads."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from sepsi.cli.labelled import read_dataset
from sepsi.reports.adjudication import agreement, settle
from sepsi.runtime.clock import to_iso
from sepsi.site import Site
from sepsi.store.history.retention import Cutoffs, purge_removed_sources, purge_stays
from sepsi.store.history.reviews import Verdict
from tests.support.deployment import HOUR, SEPTIC, START, lead_model
from tests.support.reviews import send_to_review, septic_stay
from tests.support.visitors import signed_in, submit

ALERTED, QUIET = ["sick-1", "-sick-2"], ["well-1", "well-2", "well-3"]


@pytest.fixture
def sepsi(deploy, tmp_path):
    """Stays discharged at hour 12, and one still here. The quiet ones are well children."""
    site = tmp_path / "site.toml"
    site.write_text(f'timezone = "Asia/Tokyo"\n[thresholds]\n{lead_model()} = 1e-6')
    sepsi = deploy(site=str(site))
    sepsi.charted = []
    for name in (*ALERTED, "present"):
        sepsi.admit(name)
        sepsi.charted += sepsi.chart(name, 0.5, SEPTIC)
    for name in QUIET:
        sepsi.admit(name, born="2012-01-01")
        sepsi.charted += sepsi.chart(name, 0.5)
    sepsi.cycle(1)
    for name in ALERTED + QUIET:
        sepsi.discharge(name, 12)
    sepsi.cycle(13)
    sepsi.reviewers = [sepsi.client("clinician", name) for name in "abc"]
    return sepsi


def sample(sepsi, with_alerts=9, without_alerts=9):
    """The ids of all waiting reviews, by encounter."""
    sepsi.api.post(
        "/v1/reviews", json={"with_alerts": with_alerts, "without_alerts": without_alerts}
    )
    return {
        sepsi.get(f"/v1/reviews/{id}")["encounter"]: id for id in sepsi.get("/v1/reviews")["items"]
    }


def label(client, id, hour=None):
    onset = None if hour is None else to_iso(START + hour * HOUR)
    body = {"sepsis": hour is not None, "onset": onset}
    return client.post(f"/v1/reviews/{id}/label", json=body).status_code


def exported(sepsi):
    rows = sepsi.api.get("/v1/reviews/labels.csv").text.splitlines()[1:]
    return sorted(row.rpartition(",")[0] for row in rows)


@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        ([3], "open"),
        ([None], "open"),
        ([None, None], None),
        ([9, 3], 3),
        ([3, None], "open"),
        ([3, 10], "open"),
        ([3, None, None], None),
        ([None, 20, 3], 3),
        ([3, 20, 18], 18),
        ([3, 20, None], 3),
    ],
)
def test_the_majority_decides(hours, expected):
    def verdict(hour):
        return Verdict(hour is not None, hour and hour * HOUR)

    assert settle(list(map(verdict, hours))) == (None if expected == "open" else verdict(expected))


def test_kappa_matches_scikit_learn():
    generator = random.Random(1)
    for size in (10, 57, 400):
        first = [generator.random() < 0.3 for _ in range(size)]
        second = [each ^ (generator.random() < 0.25) for each in first]
        assert agreement(list(zip(first, second, strict=True))) == pytest.approx(
            (np.mean(np.equal(first, second)), cohen_kappa_score(first, second))
        )
    assert (agreement([]), agreement([(False, False)])) == ((None, None), (1, None))


def test_labels_go_from_the_queue_into_training(sepsi, tmp_path):
    a, b, c = sepsi.reviewers
    first = sample(sepsi, 1, 2)
    assert sorted(name in ALERTED for name in first) == [False, False, True]
    ids = sample(sepsi)
    assert sorted(ids) == sorted(ALERTED + QUIET)

    given = {"sick-1": (4, 2), "-sick-2": (5, None), "well-1": (None, None), "well-2": (None, None)}
    for name, hours in given.items():
        assert [label(a, ids[name], hours[0]), label(b, ids[name], hours[1])] == [204, 204]
    assert a.get("/v1/reviews").json() == {"items": [ids["well-3"]]}
    assert set(c.get("/v1/reviews").json()["items"]) == {ids["-sick-2"], ids["well-3"]}
    assert [label(a, ids["-sick-2"], 6), label(c, ids["sick-1"])] == [409, 409]
    assert [label(a, ids["-sick-2"], 5), label(a, ids["sick-1"], 4)] == [204, 204]  # repeats
    assert label(c, ids["-sick-2"], 7) == 204

    # Agreement 3/4; by chance 2/4 * 1/4 + 2/4 * 3/4 = 1/2.
    figures = {"unfinished": 1, "finished": 4, "pairs": 4, "share": 0.75, "kappa": 0.5}
    assert sepsi.get("/v1/reviews/agreement") == figures
    assert exported(sepsi) == [
        "'-sick-2,1,2027-01-01T05:00:00Z,1",
        "sick-1,1,2027-01-01T02:00:00Z,1",
        "well-1,0,,0",
        "well-2,0,,0",
    ]

    records = [sepsi.store.get("Encounter", name) for name in given]
    records += [sepsi.store.get("Patient", f"p-{name}") for name in given] + sepsi.charted
    (tmp_path / "stays.ndjson").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "labels.csv").write_bytes(sepsi.api.get("/v1/reviews/labels.csv").content)
    data = read_dataset([tmp_path / "stays.ndjson"], Site(), tmp_path / "labels.csv")
    onsets = {s.id: hour - START // HOUR for s, hour in zip(data.stays, data.onset, strict=True)}
    assert onsets == {"sick-1": 2, "-sick-2": 5, "well-1": np.inf, "well-2": np.inf}


def test_a_reviewer_sees_measurements_and_nothing_that_could_sway_them(sepsi):
    a, b, c = sepsi.reviewers
    id, board = sample(sepsi)["sick-1"], signed_in(sepsi)

    def seen():
        paths = "/v1/reviews", f"/v1/reviews/{id}"
        return [c.get(p).text for p in paths] + [board.get(p[3:]).text for p in paths]

    before = seen()
    assert [label(a, id, 3), label(b, id)] == [204, 204]

    assert seen() == before
    assert json.loads(before[1])["measurements"]["heart_rate"] == {
        "unit": "/min",
        "times": ["2027-01-01T00:30:00Z"],
        "values": [134],
    }
    assert "134" in before[3]
    for word in ("news2", "qsofa", "risk", "threshold", "alerted", "alert<", "/chart/"):
        assert word not in (before[1] + before[3]).lower()
    for path in ("/v1/reviews/agreement", "/v1/reviews/labels.csv"):
        assert c.get(path).status_code == 403
    assert "kappa" not in before[2]
    assert board.get("/reviews/labels.csv").status_code == 403
    assert c.post("/v1/reviews", json={"with_alerts": 1, "without_alerts": 0}).status_code == 403
    trail = sepsi.get("/v1/audit", actor="key:c")["items"]
    assert (trail[0]["action"], trail[0]["patients"]) == ("read_review", ["default/p-sick-1"])


def test_a_reviewer_gets_cultures_antimicrobials_and_organs(deploy):
    case = send_to_review(septic_stay(deploy)).get("/v1/reviews/1")

    assert case["cultures"] == [
        {"time": "2027-01-01T05:00:00Z", "specimen": "blood", "taken": True, "result": "unknown"}
    ]
    assert [(each["time"], each["drug"], each["state"]) for each in case["antimicrobials"]] == [
        ("2027-01-01T05:10:00Z", "meropenem", "given")
    ]
    score = case["organ_score"]
    assert (score["name"], score["totals"]) == ("sofa", [None, 0, 1, 6])
    assert score["organs"]["kidneys"] == [None, None, None, 3]


def test_a_child_has_the_phoenix_score_and_a_repeated_draw_adds_nothing(sepsi):
    body, name = {"with_alerts": 0, "without_alerts": 1}, {"Idempotency-Key": "monday"}
    assert [sepsi.api.post("/v1/reviews", json=body, headers=name).json() for _ in "12"] == [
        body
    ] * 2

    (id,) = sepsi.get("/v1/reviews")["items"]
    assert sepsi.get(f"/v1/reviews/{id}")["organ_score"]["name"] == "phoenix"


def test_a_label_must_make_sense_and_is_typed_in_the_sites_zone(sepsi):
    a, b, _ = sepsi.reviewers
    id = sample(sepsi)["sick-1"]
    for body in ({"sepsis": True}, {"sepsis": False, "onset": "2027-01-01T03:00:00Z"}, {}):
        assert a.post(f"/v1/reviews/{id}/label", json=body).status_code == 422
    assert [label(a, id, 13), label(a, id, -25), label(a, 999, 3)] == [422, 422, 404]
    assert label(sepsi.client("reader"), id) == 403

    form = submit(signed_in(sepsi), f"/reviews/{id}", sepsis="true", onset="2027-01-01T12:30")

    assert (form.status_code, label(b, id, 6)) == (303, 204)
    assert exported(sepsi) == ["sick-1,1,2027-01-01T03:30:00Z,1"]


def test_reviewers_at_the_same_moment_give_only_the_labels_needed(sepsi):
    for id in sample(sepsi).values():
        with ThreadPoolExecutor() as pool:
            assert sorted(pool.map(label, sepsi.reviewers, [id] * 3)) == [204, 204, 409]


def test_retention_spares_stays_under_review_and_finished_labels(sepsi):
    a, b, _ = sepsi.reviewers
    ids, later = sample(sepsi, 2, 0), Cutoffs(START + 1000 * HOUR, START + 1000 * HOUR)
    assert [label(a, ids["sick-1"], 3), label(b, ids["sick-1"], 3)] == [204, 204]

    with sepsi.db.transaction():
        assert purge_stays(sepsi.db, "default", later) == 4
        purge_removed_sources(sepsi.db, [], later)

    assert a.get(f"/v1/reviews/{ids['-sick-2']}").json()["measurements"]["spo2"]["values"] == [90]
    assert exported(sepsi) == ["sick-1,1,2027-01-01T03:00:00Z,1"]
    assert [sepsi.api.delete(f"/v1/reviews/{id}").status_code for id in ids.values()] == [204, 204]
    assert (purge_stays(sepsi.db, "default", later), exported(sepsi)) == (1, [])


def test_a_withdrawn_stay_is_not_mistaken_for_the_patients_next(sepsi):
    id = sample(sepsi)["sick-1"]
    sepsi.admit("next", 13, patient="p-sick-1")
    sepsi.store.put(sepsi.store.get("Encounter", "sick-1") | {"status": "entered-in-error"})
    sepsi.cycle(14)

    assert "withdrawn" in sepsi.api.get(f"/v1/reviews/{id}").json()["detail"]
    assert label(sepsi.api, id) == 409
    assert id not in sepsi.get("/v1/reviews")["items"]


def test_an_onset_needs_an_offset_where_the_site_names_no_zone(deploy):
    body = {"sepsis": True, "onset": "2027-01-01T12:30"}
    refused = deploy().api.post("/v1/reviews/1/label", json=body)
    assert refused.status_code == 422
    assert "offset" in refused.json()["detail"]
