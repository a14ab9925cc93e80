"""Turns fresh records into the stays to monitor, and marks the hours that a change touches."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from sepsi.alerts.bundle_charts import KeptCharts
from sepsi.clinical.record.directory import Directory
from sepsi.clinical.record.facts import Contact, Diagnosis, Person, Record, Records
from sepsi.clinical.record.links import link
from sepsi.clinical.record.measurements import DAY, HOUR, hour_of, key_of
from sepsi.clinical.record.subsets import of_patients, patients_concerned, without
from sepsi.clinical.stays.building import resolve_stays, shapes_stays
from sepsi.clinical.stays.changes import first_change, first_hour_of, whole_change
from sepsi.clinical.stays.families import CONTINUED_WITHIN, may_go_on
from sepsi.clinical.stays.stay import Stay
from sepsi.monitor.record.handover import hand_over_alerts
from sepsi.site import Site
from sepsi.sources.batch import Batch
from sepsi.store.alerting import alerts
from sepsi.store.database import Connection
from sepsi.store.history import retention
from sepsi.store.history.labels import outdate_labels
from sepsi.store.record import roster
from sepsi.store.record.roster import Cursor, MonitoredStay

AFTER_DISCHARGE = DAY  # results still arrive, and discharges get undone


@dataclass
class Roster:
    """One source's monitored stays, as a cycle holds them."""

    source: str
    closed_since: float  # a stay that ended earlier is no longer monitored
    listed_at: int | None  # when the source last listed its stays
    stays: list[MonitoredStay]
    records: Records
    cursors: dict[str, Cursor]  # by patient

    @classmethod
    def load(
        cls, connection: Connection, source: str, closed_since: float, listed_at: int | None
    ) -> "Roster":
        records = Records()
        records.add(roster.load_records(connection, source, closed_since))
        stays = roster.load_stays(connection, source, closed_since)
        cursors = roster.load_cursors(connection, source, closed_since)
        return cls(source, closed_since, listed_at, stays, records, cursors)

    def reload(self, connection: Connection) -> None:
        """After a failure, which may have left it ahead of what is stored."""
        stored = self.load(connection, self.source, self.closed_since, self.listed_at)
        vars(self).update(vars(stored))

    def __post_init__(self) -> None:
        self.directory = Directory(self.records)
        self.keys: dict[str, int] = {}  # of the names in `by_patient`
        self.charts: KeptCharts = {}
        self._rebuilt: set[str] = set()  # patients, of whom more is in memory than was stored
        self._synced: list[tuple[int, list[MonitoredStay]]] = []  # with the hour
        self._index()

    def resume(self, connection: Connection, listed_at: int | None) -> None:
        """Before another pull: makes it what `load` would give, if nobody else has written."""
        self.listed_at = listed_at
        for hour, stays in self._synced:
            for monitored in stays:
                monitored.synced_hour = hour
        self._synced = []
        if not (names := self._rebuilt):
            return
        self._rebuilt = set()
        watched = names & {name for each in self.stays for name in each.stay.patients}
        self.records = without(self.records, of_patients(self.records, self.directory, names))
        self.records.add(roster.records_of(connection, self.source, watched))
        self.directory = Directory(self.records)
        for name in names:
            self.cursors.pop(name, None)
        self.cursors |= roster.cursors_of(connection, self.source, watched)

    def mark_synced(self, connection: Connection, stays: list[MonitoredStay], now: int) -> None:
        """Their data are complete up to now. A pull under way still goes by the time before."""
        hour = hour_of(now)
        roster.mark_synced(connection, stays, hour, now)
        self._synced.append((hour, [each for each in stays if not each.failed]))

    def _index(self) -> None:
        self.live = [each for each in self.stays if each.state != "cancelled"]
        self.by_patient: dict[str, list[MonitoredStay]] = {}  # under each id that they have had
        for monitored in self.live:
            for name in monitored.stay.patients:
                self.by_patient.setdefault(name, []).append(monitored)
        self.keys = {name: self.keys.get(name) or key_of(name) for name in self.by_patient}
        self._waiting = [each.stay for each in self.live if each.stay.held_until]

    def forget_cursors(self, connection: Connection, patients: set[str]) -> None:
        """Makes the next pull read these patients from the start."""
        roster.forget_cursors(connection, self.source, patients)
        for name in patients:
            self.cursors.pop(name, None)

    def note_change(self, connection: Connection, patients: Iterable[str]) -> None:
        """Outdates what was worked out from these patients' records, other than scores."""
        own = [each for name in patients for each in self.by_patient.get(name, ())]
        outdate_labels(connection, [each.pk for each in own if each.state == "discharged"])
        for monitored in own:
            self.charts.pop(monitored.stay.patient, None)

    def count_active(self) -> int:
        return sum(each.state == "active" for each in self.stays)

    def is_due(self, now: float) -> bool:
        """Whether a stay changes although none of its facts has."""
        return any((stay.held_until or 0) <= now for stay in self._waiting)

    def update(self, connection: Connection, batch: Batch, site: Site, now: int) -> None:
        """Adopt and store a batch's facts. Only the patients whom it changes are built again."""
        before, earlier = self.records, self.directory
        self.records = batch.onto(before, now)
        linked = link(self.records)
        self.directory = Directory(self.records)
        named = Records()
        named.add([*batch.records.all(), *batch.withdrawn, *linked])
        for name in self._as_they_were(before, batch, now):
            del named.contacts[name]
        if not (named.all() or self._waiting):
            return
        concerned = patients_concerned(named, (before, earlier), (self.records, self.directory))
        concerned.update(stay.patient for stay in self._waiting)
        records = of_patients(self.records, self.directory, concerned)
        built = resolve_stays(records, self.directory, site)
        names = {stay.id for stay in built}
        by_id = {
            each.stay.id: each
            for each in self.stays
            if each.stay.id in names
            or not concerned.isdisjoint((each.stay.patient, *each.stay.merged_patients))
        }
        unchanged = {name: replace(monitored) for name, monitored in by_id.items()}
        self._rebuilt.update(concerned, *(s.patients for s in built))
        self._rebuilt.update(*(each.stay.patients for each in by_id.values()))
        strangers: set[str] = set()
        stays = {
            stay.id: self._held(connection, stay, by_id, now)
            for stay in built
            if stay.end is None
            or stay.end >= self.closed_since
            or not by_id.keys().isdisjoint((stay.id, *stay.parts))
        }
        tracked = self.by_patient
        touched: list[tuple[Stay, int, bool]] = []
        for name, stay in stays.items():
            monitored = by_id.get(name)
            if monitored is None:
                # One that began since the last listing is caught up on; an older one is backfill.
                missed = self.listed_at is not None and stay.start >= self.listed_at - HOUR
                since = hour_of(min(stay.start, int(now)) if missed else int(now))
                since = min([since, *(by_id[p].monitored_since for p in stay.parts if p in by_id)])
                monitored = by_id[name] = MonitoredStay(
                    stay, monitored_since=since, synced_hour=since
                )
                strangers.update(patient for patient in stay.patients if patient not in tracked)
                touched.append((stay, first_hour_of(stay), False))
            elif monitored.stay != stay or monitored.state == "cancelled":
                if monitored.state == "cancelled":
                    touched.append((stay, *whole_change(monitored.stay, stay)))
                elif change := first_change(monitored.stay, stay, records):
                    touched.append((stay, *change))
                if monitored.stay.patients != stay.patients or monitored.state == "cancelled":
                    strangers.update(stay.patients)
            self._describe(monitored, stay, now)
        vanished = [w for name, w in by_id.items() if name not in stays and w.state != "cancelled"]
        for monitored in vanished:
            monitored.state, monitored.closed_at = "cancelled", int(now)
            touched.append((monitored.stay, first_hour_of(monitored.stay), False))
        self.stays += [monitored for name, monitored in by_id.items() if name not in unchanged]
        self._index()
        siblings = self.by_patient
        for stay, hour, corrected in touched:
            # Measurements that name no Encounter may now belong to another of the patient's stays.
            for monitored in siblings.get(stay.patient, ()):
                if (
                    monitored.stay is stay
                    or monitored.stay.end is None
                    or hour_of(monitored.stay.end) >= hour
                ):
                    monitored.touch(hour, corrected and monitored.stay is stay)

        with connection.transaction():
            changed = [
                monitored for name, monitored in by_id.items() if unchanged.get(name) != monitored
            ]
            roster.save_stays(connection, self.source, changed)
            self.forget_cursors(connection, strangers)
            stored = of_patients(before, earlier, concerned & tracked.keys())
            self._store_records(connection, stored, records, site)
            hand_over_alerts(connection, vanished, self.live, now)
            self.note_change(connection, concerned)
            # An Encounter that was moved or unmerged may have been a patient's only one.
            if left := tracked.keys() - siblings.keys():
                retention.forget_patients(connection, self.source, left)

    def _as_they_were(self, before: Records, batch: Batch, now: int) -> list[str]:
        """The open contacts that every census lists again, and that change nothing.

        A patient who is due to be read again is built again too, as after a change of rules.
        """
        return [
            name
            for name in batch.records.contacts
            if (contact := self.records.contacts.get(name)) == before.contacts.get(name)
            and contact
            and contact.state == "open"
            and (cursor := self.cursors.get(contact.patient))
            and cursor.reread_at > now
        ]

    def _held(
        self, connection: Connection, stay: Stay, by_id: dict[str, MonitoredStay], now: int
    ) -> Stay:
        """An alert outlasts the gap between an emergency visit and the admission that follows."""
        if stay.end is None or now >= (until := stay.end + CONTINUED_WITHIN):
            return stay
        names = (stay.id, *stay.parts)
        keys = [by_id[name].pk for name in names if name in by_id]
        family = [self.records.contacts[name] for name in names]
        if keys and may_go_on(family, stay.moves) and alerts.open_alerts(connection, keys):
            return replace(stay, end=None, held_until=until)
        return stay

    def _describe(self, monitored: MonitoredStay, stay: Stay, now: float) -> None:
        monitored.stay = stay
        if stay.end is not None:
            monitored.state = "discharged"
            monitored.closed_at = monitored.closed_at or max(int(now), stay.end)
        elif monitored.closed_at is not None:
            monitored.state, monitored.closed_at = "active", None
        person = self.records.people.get(stay.patient) or Person("")
        monitored.name, monitored.number = person.name, person.number
        contacts = [self.records.contacts[name] for name in (stay.id, *stay.parts)]
        located = [contact for contact in contacts if contact.places] or contacts
        latest = max(located, key=lambda contact: (contact.end is None, contact.end, contact.start))
        # A Location that could not be read must not move a patient off a silent ward.
        if not monitored.ward or self.directory.is_located(latest):
            monitored.ward, monitored.bed = self.directory.whereabouts(latest)
        if not monitored.bed and stay.moves and stay.moves[-1].ward == monitored.ward:
            monitored.bed = stay.moves[-1].bed

    def _store_records(
        self, connection: Connection, before: Records, records: Records, site: Site
    ) -> None:
        """Keep only what describes a monitored patient's stays."""
        patients = {name for monitored in self.stays for name in monitored.stay.patients}
        contacts = {name for each in self.live for name in (each.stay.id, *each.stay.parts)}
        directory, ignored = self.directory, site.encounters.ignored
        referenced = {directory.encounter(each.part_of) for each in records.contacts.values()} | {
            directory.encounter(each.encounter)
            for each in records.diagnoses.values()
            if shapes_stays(each)
        }

        def owner(record: Record) -> str | None:
            match record:
                case Person():
                    return record.id
                case Diagnosis():
                    labels_a_stay = directory.encounter(record.encounter) in contacts
                    needed = labels_a_stay or shapes_stays(record)
                    return directory.patient(record.patient) if needed else None
                case Contact():
                    useful = not record.is_of(ignored) or record.part_of or record.id in referenced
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
