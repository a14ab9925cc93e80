"""People, visits and diagnoses, as the messages so far have left them."""

from collections import defaultdict
from dataclasses import replace

from msgspec import structs

from sepsi.clinical.intake.results import NO_TIME
from sepsi.clinical.record.facts import Person, Records
from sepsi.clinical.record.measurements import DAY
from sepsi.site import Site
from sepsi.sources.hl7v2.content import Part
from sepsi.sources.hl7v2.people import People
from sepsi.sources.hl7v2.visit import ARRIVALS, CLASS_CHANGES, PLANS, VisitState, after, care_of

_MERGES = ("A18", "A30", "A34", "A36", "A39", "A40", "A46", "A47")
_VISIT_MOVED = ("A44", "A45")  # to another patient
_VISIT_RENAMED = ("A42", "A50", *CLASS_CHANGES)
_OF_A_VISIT = frozenset(
    (*ARRIVALS, *PLANS, *_VISIT_RENAMED, "A02", "A03", "A08", "A11", "A12", "A13", "A17")
) | {"A23", "A27", "A38"}


class Census:
    def __init__(self, site: Site, prefix: str = "") -> None:
        """`prefix` keeps the ids apart from those of another source."""
        self.people = People(prefix)
        self._prefix, self._ignored = prefix, site.encounters.ignored
        self._visits: dict[str, VisitState] = {}
        self._by_patient: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._moved: dict[tuple[str, str], str] = {}  # a visit and its former patient, to its own
        self._changed: set[str] = set()

    def add(self, part: Part) -> bool:
        """Whether it told anything new."""
        patient, is_new = self.people.note(part)
        if part.trigger:
            self._administer(part, patient)
        elif part.visit.number:
            is_new |= self._infer(part, patient)
        if is_new := is_new or bool(part.trigger):
            self._changed.add(patient)
        return is_new

    def names(self, part: Part) -> tuple[str, str]:
        """The ids of the patient and of the visit, for a result or an order."""
        patient = self.people.find(part.identifiers[0], part.person.birth)
        if not (number := part.visit.number or part.visit.account):
            return patient, ""
        if moved := self._moved.get((self._prefix + number, patient)):
            return moved, self._prefix + number
        return patient, self._visit_id(number, patient)

    def with_former(self, patients: set[str]) -> list[Person]:
        """These patients, and all under whose numbers their results may have been sent."""
        former = {old for (_, old), new in self._moved.items() if new in patients}
        return list(
            filter(None, map(self.people.by_id.get, self.people.with_merged(patients | former)))
        )

    def take_changes(self) -> Records:
        """All the facts of the patients of whom something changed since the last call."""
        records, changed, self._changed = Records(), self._changed, set()
        for patient in sorted(self.people.with_merged(changed)):
            records.add([self.people.by_id[patient]])
            for visit in self._of(patient):
                if visit.inferred and self._is_covered(patient, visit.start):
                    visit = replace(visit, state="void")
                records.add([visit.contact()])
                records.add(structs.replace(d, patient=patient) for d in visit.diagnoses.values())
        return records

    def _of(self, patient: str) -> list[VisitState]:
        return [self._visits[name] for name in self._by_patient.get(patient, ())]

    def _visit_id(self, number: str, patient: str) -> str:
        """Another patient's visit keeps its number: two hospitals may count alike."""
        name, survivor = self._prefix + number, self.people.survivor
        holder = self._visits.get(name)
        if holder is None or survivor(holder.patient) == survivor(patient):
            return name
        return f"{name}@{patient}"

    def _keep(self, visit: VisitState) -> None:
        if (old := self._visits.get(visit.id)) and old.patient != visit.patient:
            del self._by_patient[old.patient][visit.id]
            self._changed.add(old.patient)
        self._visits[visit.id] = visit
        self._by_patient[visit.patient][visit.id] = None

    def _is_covered(self, patient: str, time: int) -> bool:
        """By an admission. A laboratory may know the same stay under a number of its own."""
        return any(
            not each.inferred and each.is_at(time) and not each.contact().is_of(self._ignored)
            for each in self._of(patient)
        )

    def _infer(self, part: Part, patient: str) -> bool:
        """A patient who was admitted before the feed began is known only from their results."""
        sent = part.visit
        name = self._visit_id(sent.number, patient)
        known = self._visits.get(name)
        if known and (known.state != "planned" or care_of(sent) not in ("IMP", "EMER")):
            return False
        times = [each.time for report in part.reports for each in report.observations]
        first = min((time for time in times if time != NO_TIME), default=None)
        if known and (first is None or first < known.start - DAY):
            return False  # tests before a planned admission
        start = sent.admitted or first
        if start is None or (self._prefix + sent.number, patient) in self._moved:
            return False
        visit = after(VisitState(name, patient, start), "A01", sent, start, self._ignored)
        if sent.discharged:
            visit.state, visit.end = "closed", sent.discharged
        self._keep(replace(visit, inferred=True))
        return True

    def _administer(self, part: Part, patient: str) -> None:
        trigger, sent, at = part.trigger, part.visit, part.at or 0
        if trigger in _MERGES and part.prior_patient:
            self._changed.add(self.people.merge(part.prior_patient, patient))
        elif trigger in _VISIT_MOVED:
            number = part.prior_visit or sent.number or sent.account
            if (moved := self._visits.get(self._prefix + number)) and moved.patient != patient:
                self._moved[moved.id, moved.patient] = patient
                self._moved.pop((moved.id, patient), None)
                self._keep(replace(moved, patient=patient))
        elif trigger in _OF_A_VISIT and (old := self._visit_of(part, patient)):
            visit = after(old, trigger, sent, at, self._ignored)
            self._note_diagnoses(visit, part)
            self._keep(visit)

    def _visit_of(self, part: Part, patient: str) -> VisitState | None:
        """As it was before this message."""
        trigger, sent, at = part.trigger, part.visit, part.at or 0
        if number := sent.number or sent.account:
            name = self._visit_id(number, patient)
        else:
            own = [each for each in self._of(patient) if each.state != "void"]
            if own and (trigger not in (*ARRIVALS, *PLANS) or own[-1].state != "closed"):
                return own[-1]
            name = f"{patient}-{sent.admitted or at}"
        known = self._visits.get(name)
        if part.prior_visit and trigger in _VISIT_RENAMED:
            prior = self._visits.get(self._visit_id(part.prior_visit, patient))
            if prior and prior.id != name:
                self._keep(replace(prior, part_of=name))
                known = known or replace(prior, id=name, diagnoses={})
        if known:
            return known
        if not sent.kind and (trigger == "A08" or not number):
            return None  # it is about the person alone
        visit = VisitState(name, patient, sent.admitted or at)
        if trigger in (*PLANS, "A27", "A38"):
            visit.state = "planned"
        elif sent.discharged and sent.discharged <= at:
            visit.state, visit.end = "closed", sent.discharged
        return visit

    def _note_diagnoses(self, visit: VisitState, part: Part) -> None:
        """A message's list replaces the one before, unless it says which to delete."""
        sent = {
            "/".join((visit.id, *each.codes, *each.icd9, *each.snomed)): each
            for each in part.diagnoses
        }
        known = visit.diagnoses = dict(visit.diagnoses)
        gone = {name for name, each in sent.items() if each.status == "withdrawn"}
        for name in (gone or known.keys() - sent.keys()) if sent else ():
            if name in known:
                known[name] = structs.replace(
                    known[name], codes=(), icd9=(), snomed=(), status="withdrawn"
                )
        for name in sent.keys() - gone:
            recorded = sent[name].recorded or (known[name].recorded if name in known else part.at)
            # One that dates from before the visit is history, and was known on admission.
            is_history = (sent[name].recorded or visit.start) < visit.start
            known[name] = structs.replace(
                sent[name],
                id=name,
                encounter="" if is_history else visit.id,
                recorded=recorded,
                on_problem_list=is_history,
            )
