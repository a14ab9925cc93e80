"""A deployment in mid-operation: full windows in PostgreSQL, and the next hour's pages rendered."""

import json
import multiprocessing
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing.pool import Pool
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from urllib.parse import parse_qs, urlsplit
from uuid import uuid4

from benchmarks.population import NOW, Population, page, pages
from sepsi.clinical.record.facts import Place
from sepsi.clinical.record.measurements import DAY, HOUR, hour_of
from sepsi.monitor.cycle import Cycle, Report
from sepsi.monitor.model_registry import ModelRegistry
from sepsi.monitor.polling.site_change import adopt_site
from sepsi.monitor.record.roster import Roster
from sepsi.monitor.scoring import Scoring
from sepsi.runtime.clock import Clock
from sepsi.runtime.logs import configure_logs
from sepsi.settings import DEFAULT_SOURCE as SOURCE
from sepsi.settings import Settings
from sepsi.site import Site
from sepsi.sources.fhir.reading.reader import Reader
from sepsi.sources.source import configured_sources
from sepsi.store.access.keys import create_key
from sepsi.store.database import Connection, connect, migrate
from sepsi.store.postgres.embedded import embedded_database
from sepsi.store.record.measurements import insert_measurements
from sepsi.store.record.roster import Cursor, save_cursors
from sepsi.store.record.servers import Server, save_server
from sepsi.store.record.sources import SourceState
from tests.support.processes import serving

_VALUES_PER_LOAD = 1_000_000


@dataclass
class Stage:
    population: Population
    address: str
    folder: Path
    url: str
    monitor: Pool  # one long-lived process, as in the service
    hour: int = 0
    minutes: int = 0

    @property
    def now(self) -> int:
        return NOW + self.hour * HOUR + self.minutes * 60

    def render_next_hour(self) -> list[Path]:
        self.hour, self.minutes = self.hour + 1, 0
        (self.folder / "now").write_text(str(self.now))
        return _write(self.folder, "Observation", self.population.observations(self.hour))

    def render_changes(self, stays: int) -> None:
        """Five minutes on, some stays have another set of Observations."""
        self.minutes += 5
        (self.folder / "now").write_text(str(self.now))
        some = replace(self.population, stays=stays, seed=self.population.seed + self.minutes)
        _write(self.folder, "Observation", some.observations(self.hour, f"-{self.minutes}"))

    def rest(self) -> None:
        """What PostgreSQL and the system do in the hour between cycles, whatever their size."""
        with connect(self.address) as db:
            _tidy(db)
        os.sync()

    def start_cycle(self, full: bool = True):
        """Its `get()` gives the report, and the process's peak memory in bytes."""
        settings = {"source_groups": {"fhir": {"url": self.url}}}
        return self.monitor.apply_async(monitor_cycle, (self.address, self.now, settings, full))


@contextmanager
def scratch_database() -> Iterator[tuple[Path, str]]:
    with (
        TemporaryDirectory(prefix="sepsi-bench-") as name,
        embedded_database(Path(name)) as address,
    ):
        migrate(address)
        yield Path(name), address


@contextmanager
def staged(population: Population, score_history: int) -> Iterator[Stage]:
    processes = multiprocessing.get_context("spawn")
    with scratch_database() as (folder, address):
        with processes.Pool(1) as loader:
            loader.apply(_fill, (address, population, score_history))
        _write(folder, "Encounter", map(json.dumps, population.encounters()))
        # The monitor runs at the service's priority. The pages stand for another machine.
        with (
            processes.Pool(1, os.nice, (19,)) as server,
            processes.Pool(1, os.nice, (10,)) as monitor,
        ):
            url = server.apply(_serve_pages, (folder,))
            with connect(address) as db:
                save_server(db, SOURCE, Server(url))
            yield Stage(population, address, folder, url, monitor)


@contextmanager
def served(stage: Stage):
    with connect(stage.address) as db:
        key = create_key(db, f"benchmark {uuid4().hex[:8]}", "clinician")
    clock = Clock(NOW + stage.hour * HOUR, speed=0)
    with serving("--no-pull", key=key, database_url=stage.address, clock=clock) as process:
        process.key = key
        yield process


def _write(folder: Path, name: str, entries: Iterator[str]) -> list[Path]:
    paths = []
    for number, body in enumerate(pages(entries, name)):
        paths.append(folder / f"{name}-{number}")
        paths[-1].write_bytes(body)
    return paths


def _fill(address: str, population: Population, score_history: int) -> None:
    """Through the product's own storage. The latest hour is scored; earlier rows are copies."""
    reader, present = Reader(Site()), hour_of(NOW)
    reader.add_json(page(list(map(json.dumps, population.records()))))
    reader.records.add(
        Place(f"ward{n}", f"Ward {n}", "wa") for n in range(population.stays // 30 + 1)
    )
    with connect(address) as db:
        db.execute("SET synchronous_commit = off")
        roster = Roster.load(db, SOURCE, NOW - DAY, None)
        roster.update(db, reader.batch(), Site(), NOW)
        step = max(_VALUES_PER_LOAD // (11 * population.age_hours), 1)
        for first in range(0, population.stays, step):
            values = population.stored(range(first, min(first + step, population.stays)))
            insert_measurements(db, SOURCE, values)
        names = [monitored.stay.patient for monitored in roster.stays]
        adopt_site(db, roster, SourceState(SOURCE, census_at=NOW, listed_at=NOW), Site())
        save_cursors(db, SOURCE, (Cursor(name, 0, NOW, NOW + 30 * DAY) for name in names))
        for monitored in roster.stays:
            monitored.scored_hour, monitored.rescore_from = present - 1, None
        Scoring(db, roster, ModelRegistry(Site()).scorer(db), NOW).run(set(names))
        db.execute(
            """INSERT INTO scores
               SELECT stay, hour - back, layout, data, format, child, status, risk
               FROM generate_series(%s::int, 1, -1) AS back, scores ORDER BY 2, 1""",
            [score_history - 1],
        )
        _tidy(db)


def _tidy(db: Connection) -> None:
    db.execute("VACUUM ANALYZE")
    db.execute("CHECKPOINT")


_kept: dict[str, object] = {}


def monitor_cycle(
    address: str, now: float, settings: dict, full: bool = True
) -> tuple[Report, int]:
    """One cycle in a process that, like the service's monitor, keeps its models and connections."""
    if not _kept:
        configure_logs("warning")
        configured = Settings(**settings, clock=Clock(now, speed=0))
        cycle = Cycle(
            configured, SOURCE, configured_sources(configured)[SOURCE], ModelRegistry(Site())
        )
        _kept.update(cycle=cycle, db=connect(address))
    object.__setattr__(_kept["cycle"].settings.clock, "origin", now)
    report = _kept["cycle"].run(_kept["db"], full)
    assert report.outcome == "ok", report
    return report, _peak_memory()


def _peak_memory() -> int:
    """Not `getrusage`, whose figure a new process inherits from the one that started it."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def _serve_pages(folder: Path) -> str:
    class Pages(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def handle(self) -> None:
            with suppress(ConnectionResetError):  # the monitor is ended without a goodbye
                super().handle()

        def do_GET(self) -> None:
            url = urlsplit(self.path)
            query, kind = parse_qs(url.query), url.path.rpartition("/")[2]
            listing = kind == "Observation" or "in-progress" in query.get("status", [""])[0]
            name = query["page"][0] if "page" in query else f"{kind}-0" if listing else None
            body = (folder / Path(name).name).read_bytes() if name else page([])
            if kind == "Observation" and "_id" in query:  # results under alerts are counted
                total = query["_id"][0].count(",") + 1
                body = json.dumps({"resourceType": "Bundle", "total": total}).encode()
            self.send_response_only(200)
            self.send_header("Date", formatdate(int((folder / "now").read_text()), usegmt=True))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Pages)
    Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/fhir"
