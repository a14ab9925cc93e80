"""What the deployed service is connected to."""

import socket
import time

from sepsi.runtime.clock import Clock
from sepsi.simulator import resources
from sepsi.simulator.auth import StaticBearer
from sepsi.simulator.feed import exchange
from sepsi.simulator.server import FhirServer
from sepsi.simulator.store import ResourceStore
from tests.support.messages import START, adt

FHIR_URL = "http://127.0.0.1:8080/fhir"


def fhir_server(token):
    """With one patient in bed, on the real clock."""
    store, now = ResourceStore(Clock()), int(time.time())
    store.put(
        resources.patient("p", birth_date="1960-01-01"),
        resources.encounter("e", "p", now - 7200),
        resources.observation("8867-4", 72, "/min", now - 600, patient="p", encounter="e"),
    )
    return FhirServer(store, auth=StaticBearer(token), port=8080)


def admit_by_feed(address, port, patient="1001"):
    """Returns the acknowledgement."""
    admission = adt("A01", (time.time() - START) / 3600 - 1, patient=patient, visit=f"V{patient}")
    with socket.create_connection((address, port), timeout=90) as line:
        return exchange(line, admission.encode())
