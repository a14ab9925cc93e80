"""The programme page, the audit trail and the review queue, over a year of stays.

Some stays are summarised once and copied, with their labels, alerts and bundles. They are the
simulated hospital's, or those in files: `python -m benchmarks.report PATH... [--site X]`.
"""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import msgspec

from benchmarks.load import waits
from benchmarks.results import HEADER, Row, by_size, duration
from benchmarks.stage import scratch_database
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.reports.programme.from_files import history_of_files
from sepsi.reports.programme.history import History, Selection
from sepsi.reports.programme.what_ifs import WhatIfs
from sepsi.risk.model import shipped_models
from sepsi.risk.scorer import Scorer
from sepsi.runtime.clock import Clock
from sepsi.simulator.hospital import Hospital
from sepsi.simulator.store import ResourceStore
from sepsi.site import load_site
from sepsi.sources.files import load
from sepsi.store.access.keys import create_key
from sepsi.store.database import Connection, connect
from sepsi.store.history.labels import save_labels
from sepsi.store.history.summaries import save_summaries
from tests.support.deployment import START
from tests.support.processes import run, serving

SIZES = (1_000, 50_000)
_YEAR = "The programme page over a year"
_YEAR_GOAL = 2  # seconds

# One stay in five has an alert, answered after ten minutes, and one in ten a bundle.
_CARE = """
INSERT INTO moves SELECT pk, 0, started_at, ended_at, 'A', '', 'ward' FROM archived_stays;
INSERT INTO archived_alerts (id, stay, score, state, ward, first_hour, last_hour, reference, value,
    threshold, evidence, raised_at, opened_at, uid, escalated, priority, silent, severity, triggers,
    comfort_care)
SELECT pk, pk, 'news2', 'resolved', 'A', 0, 0, 7, 7, 7, repeat('x', 1000), started_at, started_at,
    gen_random_uuid(), false, 'high', false, 'high', 'news2_high', false
FROM archived_stays WHERE mod(pk, 5) = 0;
INSERT INTO archived_alert_events (seq, alert, change, state, detail, at, escalated, priority,
    silent, severity, triggers, comfort_care, answered_at)
SELECT 3 * id + n, id, change, 'open', '{}', raised_at + 600 * n, false, 'high', false, 'high',
    triggers, false, CASE WHEN n > 0 THEN raised_at + 600 END
FROM archived_alerts, (VALUES (0, 'raised'), (1, 'acknowledged'), (2, 'resolved')) AS e (n, change);
INSERT INTO bundles (alert, started_at, cause, finished)
SELECT id, raised_at, 'alert', true FROM archived_alerts WHERE mod(id, 10) = 0;
INSERT INTO bundle_items (bundle, name, position, state, due_at, done_at, late, note)
SELECT id, name, n, 'done', started_at + 3600, started_at + 1800, false, '' FROM bundles,
    unnest(ARRAY['lactate', 'cultures', 'antibiotics', 'fluids', 'repeat_lactate', 'vasopressors'])
    WITH ORDINALITY AS i (name, n);
"""
# One stay in fifty is under review, and half of those are finished, with two labels each.
_REVIEWS = """
INSERT INTO reviews (source, encounter, patient, alerted, sepsis)
SELECT source, id, patient, mod(pk, 3) = 0, CASE WHEN mod(pk, 100) = 0 THEN false END
FROM archived_stays WHERE mod(pk, 50) = 0;
INSERT INTO review_labels (review, reviewer, sepsis)
SELECT id, 'key:reviewer ' || n, false FROM reviews, generate_series(1, 2) AS n WHERE NOT sepsis;
"""
# Each stay is read twenty times by some of 200 people, and one reading in a hundred is of a list.
_AUDIT = """
INSERT INTO audit (at, actor, account, action, patients, detail)
SELECT to_timestamp(ended_at), 'oidc:User ' || who, 'oidc:' || who, 'read_scores',
    CASE WHEN n = 1 AND mod(pk, 5) = 0
    THEN ARRAY(SELECT 'default/' || pk + other FROM generate_series(0, 199) AS other)
    ELSE ARRAY['default/' || pk] END, ''
FROM archived_stays, generate_series(1, 20) AS n, mod(pk / 100 + n, 200) AS who ORDER BY pk DESC;
"""
_STAYS = """COPY archived_stays (pk, source, id, patient, patients, body, state, ward, age, sex,
    started_at, ended_at, monitored_since) FROM STDIN"""


def fill(db: Connection, history: History, count: int, now: int) -> None:
    summaries, labels = [], []
    with db.cursor().copy(_STAYS) as rows:
        for pk, stay in enumerate(islice(cycle(history.stays), count), 1):
            end = now - 364 * DAY * pk // count
            hours = (end - stay.end) // HOUR
            first = stay.summary.first_hour + hours
            who = (pk, "default", str(pk), str(pk), [str(pk)], "x" * 600, "discharged", "")
            rows.write_row((*who, stay.age, stay.sex, first * HOUR, end, first))
            summaries.append((pk, msgspec.structs.replace(stay.summary, first_hour=first)))
            if label := stay.label:
                times = {name: getattr(label, name) for name in ("onset", "antimicrobial_time")}
                moved = {name: at and at + hours * HOUR for name, at in times.items()}
                labels.append((pk, msgspec.structs.replace(label, **moved)))
    save_summaries(db, history.legends, summaries)
    save_labels(db, [(pk, "sepsis3", label) for pk, label in labels])
    for rows in (_CARE, _REVIEWS, _AUDIT, "VACUUM ANALYZE"):
        db.execute(rows)


def measure(folder: Path, seed: int) -> Iterator[Row]:
    """On a hundred simulated beds, with those who left them in the last days."""
    store, path = ResourceStore(Clock(START, speed=0)), folder / "hospital.ndjson"
    Hospital(store, 100, seed, history_hours=240).advance(START)
    records = (each for kind in store.types() for each in store.all(kind))
    path.write_bytes(msgspec.json.Encoder().encode_lines(records))
    return _measure([path], None)


def _measure(paths: list[Path], site_file: str | None) -> Iterator[Row]:
    site = load_site(site_file)
    what_ifs = WhatIfs(Scorer(shipped_models(), site))
    history = history_of_files(load(paths, site), what_ifs, Selection(), {})
    times = {size: _times(history, size) for size in SIZES}
    hours = sum(len(each.summary.risks) // 2 for each in history.stays) / len(history.stays)
    seconds, work = times[SIZES[-1]][_YEAR], f"{_YEAR} of {SIZES[-1]:,} stays of {hours:.0f} hours"
    yield Row(work, duration(seconds), duration(_YEAR_GOAL), seconds / _YEAR_GOAL, at_most=1)
    yield from by_size("stays a year", times)


def _times(history: History, stays: int) -> dict[str, float]:
    paths = {
        _YEAR: "/report?from=1900-01-01",
        "The programme page over 90 days": "/report",
        "The audit page": "/audit",
        "The audit page, one patient": f"/audit?patient={stays // 2}",
        "The audit page, one person": "/audit?actor=User 7",
        "The audit page, a person who has read nothing": "/audit?actor=newcomer",
        "The review queue": "/reviews",
        "The reviews' labels": "/v1/reviews/labels.csv",
    }
    with scratch_database() as (folder, address):
        with connect(address) as db:
            fill(db, history, stays, int(time.time()))
            key = create_key(db, "benchmark", "admin")
            create_key(db, "newcomer", "reader")
        with serving("--no-pull", key=key, database_url=address) as process:
            assert process.api.post("/sign-in", data={"key": key}).status_code == 303
            times = waits({work: partial(process.api.get, to) for work, to in paths.items()}, 3)
        started = time.perf_counter()
        status, output = run("report", "--output", folder / "report.html", database_url=address)
        assert status == 0, output
        times["`sepsi report` from the database"] = time.perf_counter() - started
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--site")
    options = parser.parse_args()
    print(HEADER, *_measure(options.paths, options.site), sep="\n")


if __name__ == "__main__":
    main()
