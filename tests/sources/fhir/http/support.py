"""Servers and shortcuts shared by the tests of the client, its paging, auth and export."""

import json
from contextlib import contextmanager

import pytest

from sepsi.errors import FhirError
from sepsi.runtime.clock import Clock
from sepsi.simulator.server import FhirServer
from sepsi.simulator.store import ResourceStore
from sepsi.simulator.wire import Listener, json_response
from sepsi.sources.fhir.http.client import FhirClient
from sepsi.sources.fhir.http.connection import Connection
from sepsi.sources.fhir.http.transport import Limits

NOW = 1_700_000_000
IDS = [f"o{number:02}" for number in range(25)]
QUERY = {"patient": "p1", "code": "8867-4", "_count": "10"}


def observation(id):
    return {
        "resourceType": "Observation",
        "id": id,
        "status": "final",
        "subject": {"reference": "Patient/p1"},
        "code": {"coding": [{"system": "http://loinc.org", "code": "8867-4"}]},
        "effectiveDateTime": "2023-11-14T20:00:00Z",
    }


def hospital(profile="generic", **options):
    store = ResourceStore(Clock(NOW, speed=0))
    store.put({"resourceType": "Patient", "id": "p1"}, *map(observation, IDS))
    return FhirServer(store, profile, **options)


@contextmanager
def scripted(*responses):
    """Gives each response in turn, and the last one from then on."""
    queue = list(responses)

    def answer(request):
        server.requests.append(request)
        return queue.pop(0) if len(queue) > 1 else queue[0]

    server = Listener(answer)
    server.requests, server.url = [], f"{server.origin}/fhir"
    try:
        yield server
    finally:
        server.stop()


def bundle(*resources, next=None):
    links = [{"relation": "next", "url": next}] if next else []
    entries = [{"resource": resource} for resource in resources]
    return json_response({"resourceType": "Bundle", "link": links, "entry": entries})


def connect(server, on_request=None, limits=None, **settings):
    limits = Limits(**{"first_wait": 0.001, **(limits or {})})
    return FhirClient(Connection(url=server.url, **settings), on_request, limits)


def found(client, **options):
    pages = map(json.loads, client.search("Observation", QUERY, **options))
    resources = [entry["resource"] for page in pages for entry in page.get("entry", ())]
    return sorted(r["id"] for r in resources if r["resourceType"] == "Observation")


def failure_of(client, **options):
    with pytest.raises(FhirError) as failure:
        found(client, **options)
    return failure.value
