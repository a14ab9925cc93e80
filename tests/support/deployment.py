"""The whole service in one process, on a stopped clock: FHIR server, cycle, PostgreSQL and API."""

import threading
import time
from contextlib import ExitStack, closing
from functools import cache, cached_property

import httpx
import uvicorn

from sepsi.api.app import create_app
from sepsi.monitor.cycle import Cycle
from sepsi.monitor.model_registry import ModelRegistry
from sepsi.risk.model import shipped_models
from sepsi.risk.scorer import Scorer
from sepsi.runtime.clock import Clock
from sepsi.service.processes import listen
from sepsi.settings import Settings
from sepsi.simulator import resources
from sepsi.simulator.server import FhirServer
from sepsi.simulator.store import ResourceStore
from sepsi.site import Site, load_site
from sepsi.sources.fhir.http.transport import Limits
from sepsi.sources.fhir.live import FhirSource, connections
from sepsi.store.access.keys import create_key
from sepsi.store.database import connect

HOUR = 3600
START = 1_798_761_600  # 2027-01-01T00:00:00Z

WELL = {"pulse": 72, "breathing": 14, "systolic": 122, "diastolic": 74, "spo2": 98, "celsius": 36.8}
SEPTIC = {
    "pulse": 134,
    "breathing": 31,
    "systolic": 82,
    "diastolic": 44,
    "spo2": 90,
    "celsius": 39.6,
}


class Deployment:
    """Hours in its methods count from START. `settings` are fields of `Settings`."""

    def __init__(
        self, address, *, profile="generic", auth=None, fhir=None, store=None, ssl=None, **settings
    ):
        self.address, self._stack = address, ExitStack()
        self.store = store or ResourceStore(Clock(START, speed=0))
        self.clock = self.store.clock
        self.server = self._stack.enter_context(FhirServer(self.store, profile, auth, ssl=ssl))
        connection = {"url": self.server.url, "profile": profile, **(fhir or {})}
        groups = {"fhir": connection} | settings.pop("source_groups", {})
        self.settings = Settings(source_groups=groups, clock=self.clock, **settings)
        self.db = self._stack.enter_context(connect(address))
        site, limits = load_site(self.settings.site), Limits(first_wait=0.0001)
        registry = ModelRegistry(site)
        self.cycles = {
            name: self._stack.enter_context(
                closing(Cycle(self.settings, name, FhirSource(each, site, limits), registry))
            )
            for name, each in connections(self.settings).items()
        }

    def close(self):
        self._stack.close()

    # The hospital

    def set_time(self, seconds):
        object.__setattr__(self.clock, "origin", seconds)

    def admit(self, name, hour=0, *, patient=None, born="1960-01-01", **details):
        """An Encounter `name` for the patient `p-name`."""
        patient = patient or f"p-{name}"
        self.store.put(
            resources.patient(patient, birth_date=born),
            resources.encounter(name, patient, START + hour * HOUR, **details),
        )

    def discharge(self, name, hour):
        stay = self.store.get("Encounter", name)
        period = stay["period"] | {"end": resources.to_iso(START + hour * HOUR)}
        self.store.put(stay | {"status": "finished", "period": period})

    def observe(self, name, hour, code, value, unit, **details):
        """Charts one value for a stay and returns the Observation."""
        details = {"patient": self._patient_of(name), "encounter": name} | details
        observation = resources.observation(code, value, unit, START + hour * HOUR, **details)
        self.store.put(observation)
        return observation

    def chart(self, name, hour, vitals=WELL, **changes):
        """Charts a set of vital signs and returns the Observations."""
        values = vitals | changes
        where = {"patient": self._patient_of(name), "encounter": name}
        pressure = resources.blood_pressure(
            values["systolic"], values["diastolic"], START + hour * HOUR, **where
        )
        self.store.put(pressure)
        return [
            pressure,
            self.observe(name, hour, "8867-4", values["pulse"], "/min"),
            self.observe(name, hour, "9279-1", values["breathing"], "/min"),
            self.observe(name, hour, "59408-5", values["spo2"], "%"),
            self.observe(name, hour, "8310-5", values["celsius"], "Cel"),
        ]

    def _patient_of(self, name):
        return self.store.get("Encounter", name)["subject"]["reference"].partition("/")[2]

    # The service

    def cycle(self, hour=None, *, expect="ok", full=True, source="default"):
        if hour is not None:
            self.set_time(START + hour * HOUR)
        report = self.cycles[source].run(self.db, full)
        if "app" in vars(self):  # it would keep the sources' states a moment, while hours pass here
            self.app.state.service._states = (0, [])
        assert expect in (None, report.outcome), report
        return report

    @cached_property
    def url(self):
        listener = listen("127.0.0.1", 0)
        app = create_app(self.settings, self.address)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started and thread.is_alive():
            time.sleep(0.005)
        self._stack.callback(thread.join)
        self._stack.callback(setattr, server, "should_exit", True)
        self.app = app
        return f"http://127.0.0.1:{listener.getsockname()[1]}"

    def client(self, role=None, name=None):
        """An HTTP client with a new key, or with none."""
        key = role and create_key(self.db, name or role, role)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        client = httpx.Client(base_url=self.url, headers=headers, timeout=30, trust_env=False)
        return self._stack.enter_context(client)

    @cached_property
    def api(self):
        return self.client("admin", "tests")

    def get(self, path, **parameters):
        response = self.api.get(path, params=parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def history(self, name, **parameters):
        """A stay's hours, oldest first."""
        return all_pages(self.api, f"/v1/encounters/{name}/scores", limit=2000, **parameters)[::-1]

    def values(self, name, score):
        return [hour["scores"][score]["value"] for hour in self.history(name)]

    def events(self, score=None):
        found = self.get("/v1/alerts", limit=2000)["items"]
        return [event for event in found if score in (None, event["alert"]["score"])]

    def changes(self, score):
        return [(event["alert"]["encounter"], event["change"]) for event in self.events(score)]


@cache
def lead_model():
    return Scorer(shipped_models(), Site()).lead


def all_pages(client, path, **parameters):
    items, cursor = [], {}
    while True:
        page = client.get(path, params=parameters | cursor).raise_for_status().json()
        items += page["items"]
        if page["next"] is None:
            return items
        cursor = {"cursor": page["next"]}
