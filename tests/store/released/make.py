"""Made the files beside it, with release 0.1.0. They stand for users' data, so never remake them.

From a checkout of that release: PYTHONPATH=app:. python PATH/TO/make.py
The patients are invented. The site's model is that release's `sepsi_plus`, cut to eight trees.
"""

import gzip
import hashlib
import json
import subprocess
import tempfile
from pathlib import Path

import msgspec
import xgboost

from sepsi.risk.model import shipped_models
from sepsi.simulator import resources
from sepsi.store import models
from sepsi.store.access.keys import create_key
from sepsi.store.database import embedded_database, migrate, one
from tests.support.deployment import HOUR, SEPTIC, START, WELL, Deployment

HERE = Path(__file__).parent
SITE = '[alerts]\nsilent_wards = ["Trial ward"]\n\n[thresholds]\nsepsi_plus = 0.000001\n'
WARDS = {"treated": "a", "home": "a", "unanswered": "icu", "silent": "trial", "child": "a"}


def install_model(db):
    [shipped] = [model for model in shipped_models() if model.card.name == "sepsi_plus"]
    weights = bytes(xgboost.Booster(model_file=bytearray(shipped.weights))[:8].save_raw("ubj"))
    checksum = hashlib.sha256(weights).hexdigest()
    card = msgspec.structs.replace(shipped.card, version="site-1", checksum=checksum, results={})
    models.install(db, card.name, card.version, msgspec.json.encode(card).decode(), weights)
    models.promote(db, card.name, card.version)


def run(sepsi, keys):
    def post(key, path, **body):
        headers = {"Authorization": f"Bearer {keys[key]['key']}"}
        return sepsi.api.post(path, json=body, headers=headers).raise_for_status()

    def alert_of(name):
        return next(
            event["alert"]["id"]
            for event in sepsi.events("sepsi_plus")
            if event["alert"]["encounter"] == name
        )

    for id, name in {"a": "Medical A", "icu": "Intensive care", "trial": "Trial ward"}.items():
        sepsi.store.put(resources.location(id, name))
    for name, ward in WARDS.items():
        born = "2019-01-01" if name == "child" else "1960-01-01"
        sepsi.admit(name, born=born, locations=[(ward, START, None)])
    sepsi.store.put(resources.condition("E11.9", START - 999 * HOUR, patient="p-treated"))
    for hour in range(1, 9):
        sepsi.set_time(START + hour * HOUR)
        for name in WARDS.keys() - ({"home"} if hour > 4 else set()):
            sick = name not in ("home", "child") and hour > 2
            sepsi.chart(name, hour - 0.5, SEPTIC if sick else WELL, pulse=70 + 8 * hour)
        if hour == 3:
            sepsi.observe("treated", 2.6, "2524-7", 4.4, "mmol/L")
        if hour == 4:
            sepsi.discharge("home", 4)
        sepsi.cycle()
        sepsi.set_time(START + hour * HOUR + 600)
        if hour == 1:
            post("nurse", f"/v1/alerts/{alert_of('treated')}/acknowledge")
            post("nurse", f"/v1/alerts/{alert_of('home')}/dismiss", reason="Looks well")
        if hour == 4:
            post("doctor", f"/v1/alerts/{alert_of('treated')}/confirm")
    post("admin", "/v1/reviews", with_alerts=1, without_alerts=0)
    for reviewer in ("nurse", "doctor"):
        post(reviewer, "/v1/reviews/1/label", sepsis=False, onset=None)


def answers(sepsi, keys):
    paths = ["/v1/alerts?limit=2000", "/v1/scores", "/v1/scores?state=discharged", "/v1/models"]
    paths += [f"/v1/encounters/{name}/scores?limit=2000" for name in WARDS]
    paths += [f"/v1/alerts/{id}" for id in {event["alert"]["id"] for event in sepsi.events()}]
    paths += ["/v1/reviews/agreement", "/v1/reviews/labels.csv", "/v1/reviews/1"]
    asked = [("admin", path) for path in paths] + [(key, "/v1/reviews") for key in keys]
    for key, path in [*asked, ("admin", "/v1/audit?limit=2000")]:
        found = sepsi.api.get(path, headers={"Authorization": f"Bearer {keys[key]['key']}"})
        body = found.json() if "json" in found.headers["content-type"] else found.text
        yield {"key": key, "path": path, "status": found.status_code, "body": body}


def write(name, content):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    (HERE / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))


with tempfile.TemporaryDirectory() as folder, embedded_database(Path(folder)) as address:
    migrate(address)
    (HERE / "site.toml").write_text(SITE)
    sepsi = Deployment(address, site=str(HERE / "site.toml"))
    roles = {"admin": "admin", "ehr": "reader", "nurse": "clinician", "doctor": "clinician"}
    keys = {
        name: {"key": create_key(sepsi.db, name, role)}
        for name, role in (roles | {"former": "clinician"}).items()
    }
    sepsi.db.execute("UPDATE api_keys SET revoked_at = now() WHERE name = 'former'")
    install_model(sepsi.db)
    run(sepsi, keys)
    write("answers.json", list(answers(sepsi, keys)))
    write("keys.json", keys)
    held = [each for type in sepsi.store.types() for each in sepsi.store.all(type)]
    write("fhir.json", {f"{each['resourceType']}/{each['id']}": each for each in held})
    clock = json.dumps({"origin": sepsi.clock.now(), "speed": 0})
    write("environment.json", {"SEPSI_CLOCK": clock})
    programs = one(sepsi.db, "SELECT setting FROM pg_config WHERE name = 'BINDIR'")
    write("database.sql", subprocess.check_output([f"{programs}/pg_dump", address]))
    sepsi.close()
