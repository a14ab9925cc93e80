"""Real processes die, and so do their database and their FHIR server."""

import gzip
import itertools
import json
import os
import signal
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from random import Random

import httpx
import psycopg

from sepsi.alerts.workflow import run_timers
from sepsi.runtime.clock import Clock
from sepsi.simulator import resources
from sepsi.simulator.hospital import Hospital
from sepsi.simulator.replay import Replay
from sepsi.simulator.server import FhirServer
from sepsi.simulator.store import ResourceStore
from sepsi.site import Site
from sepsi.store.database import connect
from sepsi.store.postgres.embedded import embedded_database
from tests.support.checks import metric
from tests.support.deployment import HOUR, START, all_pages
from tests.support.parity import assert_same_hours, server_file_scores
from tests.support.processes import Process, serving, wait_until


class Poller:
    """An EHR that follows the cursor, and tries again later when it gets no answer."""

    def __init__(self):
        self.events, self._position = [], {}

    def poll(self, api):
        with suppress(httpx.HTTPError):
            answer = api.get("/v1/alerts", params={"limit": 2000} | self._position)
            page = answer.raise_for_status().json()
            self.events += page["items"]
            self._position = {"cursor": page["cursor"]}
        return self.events


def essence(events):
    return sorted(
        (event["change"], *(event["alert"][key] for key in ("encounter", "score", "time", "value")))
        for event in events
    )


class Twins:
    """Two deployments on one hospital: one is interrupted, the other never."""

    def __init__(self, deploy, beds):
        self.calm = deploy(reread_hours=6)
        self.troubled = deploy(store=self.calm.store, reread_hours=6)
        self._hospital, self._poller = Hospital(self.calm.store, beds, history_hours=20), Poller()

    def advance(self, hour):
        self.calm.set_time(START + hour * HOUR + 60)
        self._hospital.advance(self.calm.clock.now())
        return self.calm.cycle()

    def recover_and_compare(self):
        self._poller.poll(self.troubled.api)
        self.troubled.cycle()
        for each in (self.calm, self.troubled):  # as `sepsi cycle` does, if it gets that far
            run_timers(each.db, Site(), each.clock.now())
        query = "SELECT id, state, hour, data FROM stays JOIN scores ON stay = pk ORDER BY 1, 3"
        calm, troubled = (each.db.execute(query).fetchall() for each in (self.calm, self.troubled))
        assert troubled == calm
        received = self._poller.poll(self.troubled.api)
        assert essence(received) == essence(self.calm.events())
        return received


def test_sigkill_at_random_points_of_a_cycle(deploy):
    twins, random = Twins(deploy, beds=25), Random(0)
    sepsi, killed = twins.troubled, 0
    for hour in (0, 10, 20):
        seconds = twins.advance(hour).seconds
        sepsi.server.requests.clear()
        settings = {"fhir_url": sepsi.server.url, "clock": sepsi.clock, "reread_hours": 6}
        with Process("cycle", database_url=sepsi.address, **settings) as process:
            wait_until(lambda: sepsi.server.requests, message=lambda: process.output)
            time.sleep(random.uniform(0, seconds))
        killed += process.popen.returncode < 0
        received = twins.recover_and_compare()

    assert killed
    assert len(received) > 10


def test_a_connection_lost_at_any_statement(deploy):
    twins = Twins(deploy, beds=8)

    class Failing(psycopg.Cursor):
        def execute(self, *arguments, **options):
            if next(countdown) == 0:
                self.connection.close()
            return super().execute(*arguments, **options)

    for hour, statement in enumerate(itertools.count(2, 4)):
        twins.advance(2 * hour)
        countdown = itertools.count(statement, -1)
        with connect(twins.troubled.address) as connection:
            connection.cursor_factory = Failing
            with suppress(psycopg.OperationalError):
                twins.troubled.cycles["default"].run(connection)
            survived = not connection.closed
        twins.recover_and_compare()
        if survived:
            break

    assert statement > 25


@contextmanager
def own_postgres():
    """Its address, and a function that crashes and restarts it."""
    with (
        tempfile.TemporaryDirectory(prefix="sepsi-test-") as folder,
        embedded_database(Path(folder), restart=True) as address,
    ):

        def server():
            with suppress(FileNotFoundError):
                return Path(folder, "postgres", "postmaster.pid").read_text().partition("\n")[0]

        def crash():
            dead = server()
            os.kill(int(dead), signal.SIGQUIT)
            wait_until(lambda: server() not in (None, "", dead))

        yield address, crash


def history(api, name):
    return all_pages(api, f"/v1/encounters/{name}/scores", limit=2000)[::-1]


def test_replicas_through_a_killed_puller_a_database_crash_and_an_outage(tmp_path):
    store, poller, names = ResourceStore(Clock.starting_at(START, 3600)), Poller(), []

    def fall_ill(name):
        now, who = int(store.clock.now()), {"patient": f"p-{name}", "encounter": name}
        names.append(name)
        store.put(
            resources.patient(f"p-{name}"),
            resources.encounter(name, f"p-{name}", now),
            resources.blood_pressure(82, 44, now, **who),
            resources.observation("9279-1", 31, "/min", now, **who),
        )

    def alerted():
        return [
            event["alert"]["encounter"]
            for event in poller.poll(standby.api)
            if (event["change"], event["alert"]["score"]) == ("raised", "qsofa")
        ]

    def await_alerts():
        wait_until(lambda: set(alerted()) == set(names), message=lambda: standby.output)

    def feed():
        return standby.api.get("/readyz").json().get("feed", {}).get("state")

    with ExitStack() as stack:
        address, crash_database = stack.enter_context(own_postgres())
        server = stack.enter_context(FhirServer(store))
        settings = {"database_url": address, "fhir_url": server.url, "clock": store.clock}
        puller = stack.enter_context(serving(auth="none", **settings))
        wait_until(lambda: '"leading"' in puller.output)
        standby = stack.enter_context(serving(auth="none", workers=2, **settings))
        fall_ill("first")
        await_alerts()
        assert '"leading"' not in standby.output

        fall_ill("puller-killed")
        puller.kill()
        await_alerts()

        fall_ill("database-crashed")
        crash_database()
        await_alerts()

        server.faults.add("outage", status=404)  # a gateway with nothing behind it
        wait_until(lambda: feed() == "down")
        fall_ill("outage")
        ends = store.clock.now() + 3 * HOUR
        wait_until(lambda: store.clock.now() > ends)
        assert (feed(), "outage" in alerted()) == ("down", False)
        server.faults.clear()
        await_alerts()

        for stay in store.all("Encounter"):
            period = stay["period"] | {"end": resources.to_iso(store.clock.now())}
            store.put(stay | {"status": "finished", "period": period})
        wait_until(lambda: metric(standby.api, "sepsi_open_alerts") == 0)
        for name, rows in server_file_scores(store, tmp_path).items():
            assert_same_hours(history(standby.api, name), rows)
        assert alerted() == names
        assert poller.events == Poller().poll(standby.api)

        # Each request on a connection of its own, so that both workers take some.
        with httpx.Client(base_url=standby.url, headers={"Connection": "close"}) as api:
            for _ in range(30):
                wait_until(lambda: api.get("/v1/models").is_success, 5)
            served = "sepsi_http_request_duration_seconds_count"
            labels = {"route": "/v1/models", "status": "200"}
            wait_until(lambda: metric(api, served, **labels) == 30, 5)
            assert {metric(api, served, **labels) for _ in range(6)} == {30}
            # A cycle that is cut short loses its counts, and two may have been.
            assert 2 <= metric(api, "sepsi_alerts_total", score="qsofa", change="raised") <= 4
        assert standby.stop() == 0


def real_patients(folder, count):
    """Everything about the first patients who were given an infusion."""
    with gzip.open(folder / "MimicMedicationAdministrationICU.ndjson.gz", "rt") as lines:
        chosen = list(dict.fromkeys(json.loads(line)["subject"]["reference"] for line in lines))
    ids = [reference.removeprefix("Patient/").encode() for reference in chosen[:count]]
    for path in folder.glob("*.gz"):
        for line in gzip.decompress(path.read_bytes()).splitlines():
            if "Location" in path.name or any(map(line.__contains__, ids)):
                yield json.loads(line)


def test_real_stays_through_the_real_scheduler(new_database, test_data, tmp_path):
    store = ResourceStore(Clock(START, speed=0))
    replay = Replay(store, real_patients(test_data / "mimic-demo-fhir", 3), shift_to=START)
    store.clock = clock = Clock.starting_at(START, 6 * 3600)
    replay.advance(START)
    settings = {"database_url": new_database(), "clock": clock, "site": "mimic", "auth": "none"}
    with FhirServer(store) as server, serving(fhir_url=server.url, **settings) as sepsi:

        def cycles():
            return sepsi.output.count('"outcome": "ok"')

        wait_until(cycles, message=lambda: sepsi.output)
        names = [stay["encounter"] for stay in sepsi.api.get("/v1/scores").json()["items"]]
        for hour in range(1, 25):
            replay.advance(START + 2 * hour * HOUR)
            time.sleep(0.2)
        finished = cycles()
        wait_until(lambda: clock.now() > START + 49 * HOUR and cycles() > finished + 2)

        written = server_file_scores(store, tmp_path, "--site", "mimic")
        assert len(names) == 3
        for name in names:
            assert_same_hours(history(sepsi.api, name), written[name])
