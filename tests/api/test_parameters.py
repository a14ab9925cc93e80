"""A query is obeyed whole, or refused."""

import re


def test_every_route_that_reads_patient_data_refuses_an_unknown_filter(sepsi):
    paths = sepsi.get("/openapi.json")["paths"]
    lists = [path for path in paths if "get" in paths[path] and path.startswith(("/v1", "/fhir"))]
    assert len(lists) > 12

    for path in lists:
        answer = sepsi.api.get(re.sub("{.*}", "1", path), params={"patient_id": "p-a"})
        assert answer.status_code == 422, path
        assert "query.patient_id: Unknown parameter" in answer.json()["detail"]


def test_the_board_refuses_one_too(sepsi):
    assert sepsi.client().get("/?wrad=ICU").status_code == 422


def test_filters_are_neither_ignored_nor_repeated_in_the_answer(sepsi):
    sepsi.admit("a")
    sepsi.chart("a", 0.5)
    sepsi.cycle(1)

    def detail(query):
        return sepsi.api.get(f"/v1/scores?{query}").json()["detail"]

    assert "Did you mean ward?" in detail("Ward=ICU")
    assert "Give it once" in detail("patient=p-b&patient=p-a")
    assert "Unknown" in detail("_count=1")
    assert "Okafor" not in detail("Okafor") + detail("Okafor12=1")
    assert sepsi.get("/v1/scores", patient="")["items"] == []
    assert len(sepsi.get("/v1/scores", patient="p-a", _="1712345")["items"]) == 1
    general = {"_format": "json", "_count": 50, "_pretty": "true"}
    assert sepsi.get("/fhir/RiskAssessment", patient="p-a", **general)["total"] == 1
    assert sepsi.api.get("/readyz?probe=1").is_success
