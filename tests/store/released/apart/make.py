"""Made the files beside it, as the script in the folder above did. Never remake them.

Release 0.1.0 kept each of these patients' Encounters as a stay of its own.
"""

import gzip
import json
import subprocess
import tempfile
from pathlib import Path

from sepsi.store.database import embedded_database, migrate, one
from tests.support.deployment import SEPTIC, Deployment

HERE = Path(__file__).parent


def run(sepsi):
    for name in ("open", "ended", "answered"):
        sepsi.admit(f"{name}-visit", patient=f"p-{name}", class_code="EMER")
        sepsi.chart(f"{name}-visit", 0.5, SEPTIC)
        sepsi.observe(f"{name}-visit", 0.6, "2524-7", 4.4, "mmol/L")
    sepsi.admit("twice", patient="p-twice")
    sepsi.chart("twice", 0.5, SEPTIC)
    sepsi.cycle(1)
    sepsi.discharge("ended-visit", 1.2)
    for name in ("open", "ended", "answered"):
        sepsi.admit(name, 1.2)
    sepsi.admit("twice-again", 0.2, patient="p-twice")
    for name in ("ended", "answered", "twice-again"):
        sepsi.chart(name, 1.5, SEPTIC)
    sepsi.cycle(2)
    for event in sepsi.events("sepsi_plus"):
        if event["alert"]["encounter"] == "answered":
            sepsi.api.post(f"/v1/alerts/{event['alert']['id']}/confirm").raise_for_status()


def write(name, data):
    (HERE / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))


with tempfile.TemporaryDirectory() as folder, embedded_database(Path(folder)) as address:
    migrate(address)
    sepsi = Deployment(address, site=str(HERE.parent / "site.toml"))
    run(sepsi)
    held = [each for type in sepsi.store.types() for each in sepsi.store.all(type)]
    write("fhir.json", json.dumps(held).encode())
    programs = one(sepsi.db, "SELECT setting FROM pg_config WHERE name = 'BINDIR'")
    write("database.sql", subprocess.check_output([f"{programs}/pg_dump", address]))
    sepsi.close()
