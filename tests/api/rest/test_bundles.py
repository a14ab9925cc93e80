import csv
import json
from contextlib import closing

import pytest
from typer.testing import CliRunner

from sepsi.cli.main import app
from sepsi.simulator import resources
from sepsi.store.database import one
from tests.support.deployment import HOUR, SEPTIC, START, Deployment


@pytest.fixture(scope="module")
def sepsi(new_database):
    with closing(Deployment(new_database())) as running:
        yield running


def bundle(*held):
    return {
        "resourceType": "Bundle",
        "type": "collection",
        "entry": [{"resource": r} for r in held],
    }


def test_the_route_gives_what_the_command_gives_and_stores_nothing(sepsi, tmp_path):
    sepsi.set_time(START + 100 * HOUR)
    held = []
    for name, born in [("adult", "1950-01-01"), ("child", "2022-01-01")]:
        sepsi.admit(name, 0.2, born=born)
        held += [sepsi.store.get("Patient", f"p-{name}"), sepsi.store.get("Encounter", name)]
        held += [*sepsi.chart(name, 1.5), *sepsi.chart(name, 4.5, SEPTIC)]
        held += [sepsi.observe(name, 3, "2160-0", 250, "umol/L")]
    held.append(sepsi.observe("adult", 2, "8867-4", 9000, "/min"))
    (tmp_path / "in.json").write_text(json.dumps(bundle(*held)))
    command = CliRunner().invoke(app, ["score", str(tmp_path / "in.json"), "--inputs", "-o", "-"])
    rows = list(csv.DictReader(command.stdout.splitlines()))

    answer = sepsi.api.post("/v1/score?inputs=true&explain=true", json=bundle(*held)).json()

    hours = [(stay["encounter"], hour) for stay in answer["stays"] for hour in stay["hours"]]
    assert len(rows) == 10
    for row, (name, hour) in zip(rows, hours, strict=True):
        assert (row["encounter"], int(row["hour"]), row["time"]) == (
            name,
            hour["hour"],
            hour["time"],
        )
        for column, served in (hour["scores"] | hour["inputs"]).items():
            expected = pytest.approx(float(row[column]), abs=1e-4) if row[column] else None
            assert served["value"] == expected, column
    last = answer["stays"][0]["hours"][-1]
    assert last["scores"]["qsofa"]["value"] == 2
    assert last["scores"][last["lead"]]["contributors"]
    assert answer["rejected"] == {"implausible": 1}
    assert one(sepsi.db, "SELECT count(*) FROM stays") == 0


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "JSON"),
        (b"<Bundle/>", "JSON"),
        (b'{"resourceType": "Bundle", "entry": [', "JSON"),
        (b"\xff\xfe{\x00", "UTF-8"),
        (b"{}", "resourceType"),
        (b'{"resourceType": "Bundle", "entry": [1, {"resource": []}]}', "no hospital stay"),
    ],
)
def test_an_unusable_body_is_explained(sepsi, body, cause):
    response = sepsi.api.post("/v1/score", content=body)
    assert (response.status_code, cause in response.json()["detail"]) == (422, True)


def test_a_small_bundle_cannot_ask_for_much_work(sepsi):
    years = [resources.encounter(f"e{n}", f"p{n}", START, START + 9000 * HOUR) for n in range(50)]
    assert sepsi.api.post("/v1/score", json=bundle(*years)).status_code == 413

    many = [resources.encounter(f"e{n}", f"p{n}", START, START + 1) for n in range(201)]
    assert sepsi.api.post("/v1/score?explain=true", json=bundle(*many)).status_code == 413
