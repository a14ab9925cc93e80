"""The simulated hospital's interface engine: an HL7 v2 message for each change to the record."""

import socket
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from itertools import count

from hl7.mllp.streams import CARRIAGE_RETURN, END_BLOCK, START_BLOCK

from sepsi.runtime.clock import Clock, to_iso
from sepsi.simulator.elements import Resource, dig, patient_of, referenced_id
from sepsi.simulator.resources import LOINC, RXNORM
from sepsi.simulator.stay import EMERGENCY
from sepsi.simulator.store import ResourceStore

_SYSTEMS = {LOINC: "LN", RXNORM: "RXNORM"}


def segment(name: str, **fields: object) -> str:
    """Fields are named by their numbers, as in `segment("PV1", f2="I")`."""
    values = {int(key[1:]): "" if value is None else str(value) for key, value in fields.items()}
    return "|".join([name, *(values.get(at, "") for at in range(1, max(values) + 1))])


class FeedStore(ResourceStore):
    """Serves as any store does, and also queues the messages."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self.outbox: deque[bytes] = deque()
        self._control_ids = count(1)
        self._visits: dict[str, Resource] = {}  # each patient's latest Encounter

    def put(self, *resources: Resource, backdate: float = 0.0) -> None:
        super().put(*resources, backdate=backdate)
        for resource in resources:
            if resource["resourceType"] == "Encounter" and "partOf" not in resource:
                self._visits[patient_of(resource) or ""] = resource
            if (visit := self._visits.get(patient_of(resource) or "")) and (
                content := self._content(resource, visit)
            ):
                kind, at, *segments = content
                sent = _time(to_iso(self.clock.now()))
                header = f"MSH|^~\\&|SIMULATOR|DEMO|SEPSI||{sent}||{kind}|{next(self._control_ids)}"
                event = [segment("EVN", f2=at or sent)] if kind.startswith("ADT") else []
                lines = [f"{header}|P|2.5.1", *event, *self._about(visit), *segments, ""]
                self.outbox.append("\r".join(lines).encode())

    def forget(self, patient: str) -> None:
        super().forget(patient)
        self._visits.pop(patient, None)

    def send(self, port: int) -> None:
        """Until the queue is empty, or the receiver says to try again."""
        with socket.create_connection(("127.0.0.1", port), timeout=60) as line:
            while self.outbox and b"MSA|AR" not in exchange(line, self.outbox[0]):
                self.outbox.popleft()

    def _content(self, resource: Resource, visit: Resource) -> list[str]:
        """The type, the time of an ADT event, and the segments after the patient's."""
        order = segment("ORC", f1="NW", f2=resource["id"], f9=_time(resource.get("authoredOn")))
        match resource["resourceType"]:
            case "Encounter" if resource is visit:
                end, moves = visit["period"].get("end"), visit["location"]
                trigger = "A03" if end else "A02" if len(moves) > 1 else "A01"
                return [f"ADT^{trigger}", _time(end or moves[-1]["period"]["start"])]
            case "Condition":
                known = [self._diagnosis(each) for each in self._conditions(visit)]
                return ["ADT^A08", "", *known]
            case "Observation":
                return ["ORU^R01", "", *_results(resource)]
            case "DiagnosticReport":
                return ["ORU^R01", "", *self._culture(resource)]
            case "ServiceRequest":
                return ["ORM^O01", "", order, segment("OBR", f4=_coded(resource["code"]))]
            case "MedicationRequest":
                drug = segment("RXE", f2=_coded(resource["medicationCodeableConcept"]))
                return ["RDE^O11", "", order, drug, "RXR|IV"]
            case "MedicationAdministration":
                return ["RAS^O17", "", f"ORC|RE|{resource['id']}", *_administration(resource)]
        return []

    def _about(self, visit: Resource) -> list[str]:
        patient = self.get("Patient", patient_of(visit) or "") or {}
        bed = self.get("Location", referenced_id(visit["location"][-1]["location"]) or "") or {}
        ward = self.get("Location", referenced_id(bed["partOf"]) or "") or {}
        name, period = patient["name"][0], visit["period"]
        return [
            segment(
                "PID",
                f3=f"{patient['identifier'][0]['value']}^^^DEMO^MR",
                f5=f"{name['family']}^{' '.join(name.get('given', ()))}",
                f7=patient["birthDate"].replace("-", ""),
                f8=patient["gender"][0].upper(),
            ),
            segment(
                "PV1",
                f2="E" if ward["id"] == EMERGENCY else "I",
                f3=f"{ward['name']}^^{bed['name']}",
                f19=visit["id"],
                f44=_time(period["start"]),
                f45=_time(period.get("end")),
            ),
        ]

    def _conditions(self, visit: Resource) -> list[Resource]:
        """An update lists them all."""
        known = self._tables["Condition"].by_patient.get(patient_of(visit), {})
        return [each.resource() for each in known.values()]

    def _diagnosis(self, condition: Resource) -> str:
        code = condition["code"]["coding"][0]["code"]
        return segment("DG1", f3=f"{code}^^I10", f5=_time(condition.get("recordedDate")))

    def _culture(self, report: Resource) -> Iterator[str]:
        test, result = _coded(report["code"]), report.get("conclusion")
        taken, issued = _time(report["effectiveDateTime"]), _time(report.get("issued"))
        yield segment(
            "OBR", f3=report["id"], f4=test, f7=taken, f22=issued, f25="F" if result else "I"
        )
        if result:
            yield segment("OBX", f2="TX", f3=test, f5=result, f11="F")


def exchange(line: socket.socket, message: bytes) -> bytes:
    """Sends one frame and waits for its answer."""
    line.sendall(START_BLOCK + message + END_BLOCK + CARRIAGE_RETURN)
    answer = b""
    while not answer.endswith(END_BLOCK + CARRIAGE_RETURN):
        if not (more := line.recv(4096)):
            raise ConnectionResetError
        answer += more
    return answer[1:-2]


def _results(observation: Resource) -> Iterator[str]:
    taken = _time(observation["effectiveDateTime"])
    yield segment("OBR", f3=observation["id"], f4=_coded(observation["code"]), f7=taken)
    for part in observation.get("component") or [observation]:
        value = part["valueQuantity"]
        code = _coded(part["code"])
        yield segment("OBX", f2="NM", f3=code, f5=value["value"], f6=value.get("code"), f11="F")


def _administration(given: Resource) -> Iterator[str]:
    dosage, period = given["dosage"], given.get("effectivePeriod", {})
    amount = dosage.get("rateQuantity") or dosage["dose"]
    yield segment(
        "RXA",
        f3=_time(period.get("start") or given["effectiveDateTime"]),
        f4=_time(period.get("end")),
        f5=_coded(given["medicationCodeableConcept"]),
        f6=amount["value"],
        f7=amount["code"],
        f20="NA" if given["status"] == "not-done" else "CP",
    )
    yield f"RXR|^{dig(dosage, 'route', 'text')}"


def _coded(concept: Resource) -> str:
    coding = concept.get("coding", [{}])[0]
    system = _SYSTEMS.get(coding.get("system"), "")
    return f"{coding.get('code', '')}^{concept.get('text', '')}^{system}"


def _time(iso: str | None) -> str:
    return datetime.fromisoformat(iso).strftime("%Y%m%d%H%M%S%z") if iso else ""
