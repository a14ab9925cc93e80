import pytest

from sepsi.simulator import resources
from tests.support.care import infected
from tests.support.deployment import HOUR, SEPTIC, START, WELL, lead_model
from tests.support.ward import ILL, UNWELL, comfort_care

LONG_NAME = "Maria-Magdalena Wolfeschlegelsteinhausenbergerdorff de la Cruz y Fernández"


@pytest.fixture
def hospital(deploy, tmp_path):
    """One septic adult on Ward A with a `high` alert, at 10:00 in Tokyo."""

    def start(alerts="", **settings):
        site = tmp_path / "site.toml"
        site.write_text(
            f'timezone = "Asia/Tokyo"\n[thresholds]\n{lead_model()} = 1e-6\n[alerts]\n{alerts}'
        )
        sepsi = deploy(site=str(site), **settings)
        sepsi.store.put(resources.location("a", "Ward A"), resources.location("b", "Ward B"))
        sepsi.admit("sick", locations=[("a", START, None)])
        sepsi.chart("sick", 0.5, SEPTIC)
        sepsi.cycle(1)
        sepsi.alert = sepsi.events(lead_model())[0]["alert"]["id"]
        return sepsi

    return start


@pytest.fixture
def busy(deploy, rules):
    """At 14:00, a patient for every group of the board. `pk` gives each one's page by name."""
    sepsi = deploy(site=rules('[alerts]\nsilent_wards = ["Ward S"]'))
    sepsi.store.put(*(resources.location(ward, f"Ward {ward.upper()}") for ward in "abcs"))
    adults = {"shock": SEPTIC | {"systolic": 74, "diastolic": 40}, "ill": ILL, "unwell": UNWELL}
    adults |= {"treated": SEPTIC, "dying": SEPTIC, "left": WELL, "silent": ILL}
    adults |= {f"well{each}": WELL | {"pulse": 70 + 8 * each} for each in range(5)}
    children = {
        "newborn": ("2027-01-01", WELL | {"pulse": 140, "breathing": 45, "systolic": 70}),
        "child": ("2023-06-01", UNWELL | {"pulse": 165, "breathing": 44, "systolic": 96}),
    }
    wards = {"newborn": "c", "child": "c", "silent": "s", "left": "b"}
    for number, name in enumerate([*adults, *children, "stale", "unmeasured"], 1):
        born, vitals = children.get(name) or ("1960-01-01", adults.get(name))
        bed = resources.location(name, f"Bed {number}", kind="bd", part_of=wards.get(name, "a"))
        sepsi.store.put(bed)
        sepsi.admit(name, born=born, locations=[(name, START, None)])
        if vitals:
            for hour in (2.5, 6.5, 10.5) if name in adults else ():
                sepsi.chart(name, hour, pulse=72 + hour)
            sepsi.chart(name, 13.5, vitals, **({"diastolic": 42} if name in children else {}))
    sepsi.store.put(resources.patient("p-shock", name=LONG_NAME))
    sepsi.observe("shock", 13.6, "2524-7", 6.8, "mmol/L")
    sepsi.observe("shock", 13.5, "9269-2", 13, "{score}")
    sepsi.observe("ill", 7, "2524-7", 1.4, "mmol/L")
    sepsi.chart("stale", 0.5)
    sepsi.store.put(*infected("p-treated", START + int(13.6 * HOUR), "treated"))
    comfort_care(sepsi, "dying", 0.2)
    sepsi.cycle(13.9)
    sepsi.discharge("left", 13.95)
    sepsi.cycle(14)
    sepsi.pk = dict(sepsi.db.execute("SELECT id, pk FROM stays").fetchall())
    return sepsi
