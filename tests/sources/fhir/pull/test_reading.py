"""The pull reads times and Specimens as files do."""

from sepsi.runtime.clock import to_iso
from tests.support.checks import assert_equals_file, metric
from tests.support.deployment import HOUR, START


def local(sepsi, name, hour):
    """A stay and a high creatinine, by a clock in Tokyo that does not say so."""
    clock = [to_iso(START + (each + 9) * HOUR).removesuffix("Z") for each in (0, hour)]
    sepsi.admit(name)
    sepsi.store.put(sepsi.store.get("Encounter", name) | {"period": {"start": clock[0]}})
    result = sepsi.observe(name, hour, "2160-0", 6, "mg/dL", category="laboratory")
    sepsi.store.put(result | {"effectiveDateTime": clock[1]})


def test_without_a_zone_the_patient_is_watched_and_the_cycle_says_what_it_lacks(sepsi):
    local(sepsi, "a", 0.5)
    sepsi.chart("a", 0.5)
    report = sepsi.cycle(1, expect="incomplete")
    assert "timezone" in report.problem
    assert sepsi.values("a", "sofa")[-1] == 0
    assert metric(sepsi.api, "sepsi_observations_rejected_total", reason="no_time_zone") == 1


def test_with_a_zone_the_same_times_are_placed(deploy, tmp_path):
    (tmp_path / "site.toml").write_text('timezone = "Asia/Tokyo"')
    sepsi = deploy(site=str(tmp_path / "site.toml"))
    local(sepsi, "a", 0.5)
    sepsi.chart("a", 0)
    sepsi.cycle(1)
    assert sepsi.values("a", "sofa") == [0, 4]


def test_a_specimen_is_read_once_and_keeps_urine_out_of_the_score(sepsi, tmp_path):
    sepsi.admit("a")
    sepsi.chart("a", 0)
    sepsi.store.put({"resourceType": "Specimen", "id": "s", "type": {"text": "Urine"}})
    for hour in (1, 2):
        sepsi.set_time(START + hour * HOUR)
        result = sepsi.observe("a", hour, "2160-0", 38, "mg/dL", category="laboratory")
        sepsi.store.put(result | {"specimen": {"reference": "Specimen/s"}})
        sepsi.cycle(hour)
    assert sepsi.values("a", "sofa") == [0, 0, 0]
    assert sum(each.path.endswith("/Specimen/s") for each in sepsi.server.requests) == 1
    assert_equals_file(sepsi, tmp_path)
