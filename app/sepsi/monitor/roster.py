"""Turns fresh records into the stays to watch, and marks the hours that a change touches."""

from collections import defaultdict
from dataclasses import dataclass

from msgspec.structs import replace

from sepsi.clinical.measurements import DAY, HOUR, hour_of
from sepsi.clinical.stays import Stay
from sepsi.fhir.admissions import comorbidity_groups, resolve_stays
from sepsi.fhir.directory import Directory
from sepsi.fhir.records import Diagnosis, Person, Record, Records, Visit
from sepsi.site import Site
from sepsi.store import alerts, retention, roster
from sepsi.store.database import Connection
from sepsi.store.roster import Watch


@dataclass
class Roster:
    """One source's watched stays, as a cycle holds them."""

    source: str
    watches: list[Watch]
    records: Records
    directory: Directory

    @classmethod
    def load(cls, connection: Connection, source: str, closed_since: float) -> "Roster":
        records = Records()
        records.add(roster.load_records(connection, source, closed_since))
        watches = roster.load_watches(connection, source, closed_since)
        return cls(source, watches, records, Directory(records))

    @property
    def live(self) -> list[Watch]:
        return [watch for watch in self.watches if watch.state != "cancelled"]

    def by_patient(self) -> dict[str, list[Watch]]:
        """Under each id that a patient has had."""
        grouped = defaultdict(list)
        for watch in self.live:
            for name in watch.stay.patients:
                grouped[name].append(watch)
        return dict(grouped)

    def update(
        self,
        connection: Connection,
        records: Records,
        site: Site,
        now: float,
        closed_since: float,
        listed_at: int | None,
    ) -> set[str]:
        """Adopt and store new records. Returns the patients whose measurements must be read anew.

        `listed_at` is when the stays were last listed.
        """
        before, self.records, self.directory = self.records, records, Directory(records)
        watches = {watch.stay.id: watch for watch in self.watches}
        unchanged = {name: replace(watch) for name, watch in watches.items()}
        strangers: set[str] = set()
        stays = {
            stay.id: stay
            for stay in resolve_stays(records, self.directory, site)
            if stay.id in watches or stay.end is None or stay.end >= closed_since
        }
        tracked = self.by_patient()
        touched: list[tuple[Stay, int, bool]] = []
        for name, stay in stays.items():
            watch = watches.get(name)
            if watch is None:
                # One that began since the last listing is caught up on; an older one is backfill.
                missed = listed_at is not None and stay.start >= listed_at - HOUR
                since = hour_of(min(stay.start, int(now)) if missed else int(now))
                watch = watches[name] = Watch(stay, watched_since=since, heard_hour=since)
                strangers.update(patient for patient in stay.patients if patient not in tracked)
                touched.append((stay, _from_the_start(stay), False))
            elif watch.stay != stay or watch.state == "cancelled":
                touched.append((stay, *_first_hour_changed(watch, stay, records)))
                if watch.stay.patients != stay.patients or watch.state == "cancelled":
                    strangers.update(stay.patients)
            self._describe(watch, stay, now)
        vanished = [
            w for name, w in watches.items() if name not in stays and w.state != "cancelled"
        ]
        for watch in vanished:
            watch.state, watch.closed_at = "cancelled", int(now)
            touched.append((watch.stay, _from_the_start(watch.stay), False))
        self.watches = list(watches.values())
        siblings = self.by_patient()
        for stay, hour, corrected in touched:
            # Measurements that name no Encounter may now belong to another of the patient's stays.
            for watch in siblings.get(stay.patient, ()):
                if watch.stay is stay or watch.stay.end is None or hour_of(watch.stay.end) >= hour:
                    watch.touch(hour, corrected and watch.stay is stay)

        with connection.transaction():
            changed = [watch for name, watch in watches.items() if unchanged.get(name) != watch]
            roster.save_watches(connection, self.source, changed)
            roster.forget_cursors(connection, self.source, strangers)
            self._store_records(connection, before, site)
            self._end_alerts(connection, vanished, now)
            # An Encounter that was moved or unmerged may have been a patient's only one.
            if left := tracked.keys() - siblings.keys():
                retention.forget_patients(connection, self.source, left)
        return strangers

    def _describe(self, watch: Watch, stay: Stay, now: float) -> None:
        watch.stay = stay
        if stay.end is not None:
            watch.state = "discharged"
            watch.closed_at = watch.closed_at or max(int(now), stay.end)
        elif watch.closed_at is not None:
            watch.state, watch.closed_at = "active", None
        person = self.records.people.get(stay.patient) or Person("")
        watch.name, watch.number = person.name, person.number
        visits = [self.records.visits[name] for name in (stay.id, *stay.parts)]
        located = [visit for visit in visits if visit.places] or visits
        latest = max(located, key=lambda visit: (visit.end is None, visit.end, visit.start))
        # A Location that could not be read must not move a patient off a silent ward.
        if not watch.ward or self.directory.is_located(latest):
            watch.ward, watch.bed = self.directory.whereabouts(latest)

    def _store_records(self, connection: Connection, before: Records, site: Site) -> None:
        """Keep only what describes a watched patient's stays and comorbidities."""
        patients = {name for watch in self.watches for name in watch.stay.patients}
        records, directory = self.records, self.directory
        ignored = site.encounters.ignored
        referenced = {directory.encounter(visit.part_of) for visit in records.visits.values()} | {
            directory.encounter(each.encounter)
            for each in records.diagnoses.values()
            if comorbidity_groups(each.codes)
        }

        def owner(record: Record) -> str | None:
            match record:
                case Person():
                    return record.id
                case Diagnosis():
                    return (
                        directory.patient(record.patient)
                        if comorbidity_groups(record.codes)
                        else None
                    )
                case Visit():
                    useful = record.kind not in ignored or record.part_of or record.id in referenced
                    return (
                        directory.patient(record.patient)
                        if useful and record.state != "void"
                        else None
                    )
            return ""

        kept = {r: name for r in records.all() if (name := owner(r)) == "" or name in patients}
        stored = set(before.all())
        roster.delete_records(connection, self.source, list(stored - kept.keys()))
        fresh = [(record, name or "") for record, name in kept.items() if record not in stored]
        roster.save_records(connection, self.source, fresh)

    def _end_alerts(self, connection: Connection, vanished: list[Watch], now: float) -> None:
        """An Encounter that became part of another hands over its alerts; a voided one has none."""
        if not vanished:
            return
        alerts.lock_feed(connection)
        hosts = {part: watch for watch in self.live for part in watch.stay.parts}
        for watch in vanished:
            if watch.stay.id in hosts:
                alerts.move_alerts(connection, watch.pk, hosts[watch.stay.id].pk)
        ended = alerts.open_alerts(connection, [watch.pk for watch in vanished])
        detail = {"reason": "encounter_withdrawn"}
        alerts.announce(
            connection, [alerts.Event(id, "retracted", "retracted", detail) for id in ended], now
        )


def _from_the_start(stay: Stay) -> int:
    return int(hour_of(stay.start - DAY))


def _first_hour_changed(watch: Watch, new: Stay, records: Records) -> tuple[int, bool]:
    """And whether the change corrects what was known, as opposed to adding to it."""
    old = watch.stay
    who = (old.patient, old.sex) != (new.patient, new.sex) or abs(
        (old.age or 0) - (new.age or 0)
    ) > 0.1
    if (
        watch.state == "cancelled"
        or replace(old, end=None, parts=(), comorbidities=())
        != replace(new, end=None, parts=(), comorbidities=())
        or set(old.parts) - set(new.parts)
    ):
        unmerged = bool(set(old.patients) - set(new.patients))
        return min(_from_the_start(old), _from_the_start(new)), who or unmerged
    times = [end for end in (old.end, new.end) if end is not None and old.end != new.end]
    times += [since for _, since in set(old.comorbidities) ^ set(new.comorbidities)]
    times += [(records.visits[name].start or 0) - DAY for name in set(new.parts) - set(old.parts)]
    return int(hour_of(min(times))), False
