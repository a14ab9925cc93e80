"""Times the programme page over a year of stays: `python -m benchmarks.report PATH... [--site X]`.

The stays in the files are summarised once and copied, with their labels, alerts and bundles.
"""

import argparse
import statistics
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import msgspec
from fastapi.testclient import TestClient

from sepsi.api.app import create_app
from sepsi.clinical.record.measurements import DAY, HOUR
from sepsi.reports.programme.from_files import history_of_files
from sepsi.reports.programme.history import History, Selection
from sepsi.reports.programme.what_ifs import WhatIfs
from sepsi.risk.model import shipped_models
from sepsi.risk.scorer import Scorer
from sepsi.settings import Settings
from sepsi.site import load_site
from sepsi.sources.files import load
from sepsi.store.database import Connection, connect, migrate
from sepsi.store.history.labels import save_labels
from sepsi.store.history.summaries import save_summaries
from sepsi.store.postgres.embedded import embedded_database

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
ANALYZE;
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
    db.execute(_CARE)
    size = sum(len(each.runs) + len(each.risks) for _, each in summaries)
    scored = sum(len(each.risks) // 2 for _, each in summaries)
    print(f"{count:,} stays of {scored / count:.0f} hours, summarised in {size / count:.0f} bytes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--site")
    parser.add_argument("--stays", type=int, default=50_000)
    options = parser.parse_args()
    site = load_site(options.site)
    what_ifs = WhatIfs(Scorer(shipped_models(), site))
    history = history_of_files(load(options.paths, site), what_ifs, Selection(), {})
    with tempfile.TemporaryDirectory() as folder, embedded_database(Path(folder)) as address:
        migrate(address)
        with connect(address) as db:
            fill(db, history, options.stays, int(time.time()))
        with TestClient(create_app(Settings(auth="none"), address)) as client:
            for name, path in (("A year", "/report?from=1900-01-01"), ("90 days", "/report")):
                wall, cpu = [], []
                for _ in range(5):
                    began, used = time.perf_counter(), time.process_time()
                    client.get(path).raise_for_status()
                    wall.append(time.perf_counter() - began)
                    cpu.append(time.process_time() - used)
                print(
                    f"{name}: {statistics.median(wall):.2f} s, {statistics.median(cpu):.2f} s CPU"
                )


if __name__ == "__main__":
    main()
