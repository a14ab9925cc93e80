"""Tables in; batches of whole patients out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from sepsi.clinical.arrays import positions_in
from sepsi.clinical.infection.care import CareReader, Sources
from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.events import Topics
from sepsi.clinical.intake.results import NO_TIME
from sepsi.clinical.intake.zones import refuse_mixed_times
from sepsi.clinical.record.facts import Records
from sepsi.clinical.record.measurements import Measurements
from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.sources.batch import Batch
from sepsi.sources.file_format import Progress
from sepsi.sources.files import files_in
from sepsi.sources.tables import records as facts
from sepsi.sources.tables.charting import Charting, Owners, implied_contacts
from sepsi.sources.tables.database import database
from sepsi.sources.tables.events import EventReader
from sepsi.sources.tables.results import Entry, Results, mark_of, read_results
from sepsi.sources.tables.staging import Staging
from sepsi.sources.tables.terms import CODING, Terms
from sepsi.sources.tables.times import DAY_SQL, WRITE_IT_SO, Times

_TIME_COLUMNS = {
    "people": ("birth_date", "death"),
    "contacts": ("time", "end_time"),
    "moves": ("time", "end_time"),
    "results": ("time",),
    "events": ("time", "end_time", "recorded"),
    "diagnoses": ("time",),
}


class TableReader:
    def __init__(self, site: Site) -> None:
        self.site, self.zone, self.codes = site, site.source_zone(), Codes(site)
        terms, self._topics = Terms(site, self.codes), Topics(site)
        self.charting = Charting(self.codes, terms, self._topics)
        self._events = EventReader(self.codes, terms)

    def batches(self, paths: Sequence[Path], progress: Progress = iter) -> Iterator[Batch]:
        files = [file for path in paths for file in (files_in(path) if path.is_dir() else [path])]
        with database({file.resolve().parent for file in files}) as db:
            staging = Staging(db, paths, progress)
            # How dates and numbers are written, and what the record holds, is decided once.
            times, mark = Times(_unclear_days(staging), self.zone), mark_of(staging)
            sources = self._sources(staging)
            notes, timed, untimed = staging.notes, False, False
            for part in staging.parts(progress):
                results = read_results(staging, times, mark)
                timed |= bool((results.time != NO_TIME).any())
                untimed |= bool(len(results.time))
                records, values, rejected = self._part(staging, times, part, results)
                self._check_times()
                if untimed and not timed and part == staging.last_part:
                    raise InputError(f"No result has a time that can be read. {WRITE_IT_SO}")
                yield Batch(records, values, rejected=+rejected, notes=notes, sources=sources)
                notes = []

    def _sources(self, staging: Staging) -> Sources:
        found = CareReader(self.site).sources(self._events.kinds(staging))
        if found.cultures or not staging.rows("FROM sepsi.events LIMIT 1"):
            return found
        worded = staging.rows(
            f"""SELECT DISTINCT {CODING} FROM sepsi.results
            WHERE try_cast(value AS DOUBLE) IS NULL AND coalesce(value, text) IS NOT NULL"""
        )
        entries = (Entry(tuple(cell or "" for cell in row), "", "words") for row in worded)
        return found._replace(cultures="culture" in map(self.charting.topic, entries))

    def _check_times(self) -> None:
        refuse_mixed_times(self.zone)

    def _tally(self, results: Results, owners: Owners) -> None:
        """For a survey."""

    def _part(
        self, staging: Staging, times: Times, part: int, results: Results
    ) -> tuple[Records, Measurements, Counter[str]]:
        records, rejected, times.unreadable = Records(), Counter[str](), 0
        keys, *names, _ = staging.columns(f"FROM ids WHERE part = {part} ORDER BY key")
        owners = Owners(list(zip(*names, strict=True)), positions_in(keys, results.key))
        self._tally(results, owners)
        events, rates = self._events.read(staging, times, part, rejected)
        findings, values = self.charting.read(results, owners, part, rejected)
        records.add(facts.people(staging, times))
        records.add(facts.contacts(staging, times, rejected))
        records.add(implied_contacts(records, results, owners))
        records.add(facts.diagnoses(staging, times, part))
        records.add(events + findings)
        stating = [each for each in events if each.kind in ("order", "procedure", "finding")]
        records.add(filter(None, map(self._topics.stated_flag, stating + findings)))
        rejected["unreadable_date"] = times.unreadable
        return records, Measurements.join([values, rates]), rejected


def _unclear_days(staging: Staging) -> Iterator[str]:
    for table, columns in _TIME_COLUMNS.items():
        for column in columns:
            yield from (
                day
                for (day,) in staging.rows(
                    f"""SELECT DISTINCT {DAY_SQL.format(column)} FROM sepsi.{table}
                    WHERE {column} NOT LIKE '____-%' AND regexp_matches({column}, '[/ -]')"""
                )
            )
