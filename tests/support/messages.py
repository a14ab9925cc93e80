"""HL7 v2 messages written by hand. Hours count from START, and fields are named by number."""

from datetime import UTC, datetime
from itertools import count

from sepsi.simulator.feed import segment

START = 1_798_761_600  # 2027-01-01T00:00:00Z
WELL = {"8867-4": 72, "9279-1": 14, "8480-6": 122, "8462-4": 74, "59408-5": 98, "8310-5": 36.8}
SEPTIC = {"8867-4": 134, "9279-1": 31, "8480-6": 82, "8462-4": 44, "59408-5": 90, "8310-5": 39.6}
UNITS = {"8867-4": "/min", "9279-1": "/min", "8480-6": "mm[Hg]", "8462-4": "mm[Hg]"}
UNITS |= {"59408-5": "%", "8310-5": "Cel", "2524-7": "mmol/L", "9187-6": "mL"}
_control_ids = count(1)


def stamp(hour):
    return datetime.fromtimestamp(START + hour * 3600, UTC).strftime("%Y%m%d%H%M%S+0000")


def message(kind, hour, *segments, control=None):
    control = control or next(_control_ids)
    header = f"MSH|^~\\&|EHR|GENERAL|SEPSI||{stamp(hour)}||{kind}|{control}|P|2.5.1"
    return "\r".join([header, *segments]) + "\r"


def pid(number="1001", born="19600101", authority="GENERAL"):
    return segment("PID", f3=f"{number}^^^{authority}^MR", f5="Rossi^Ada", f7=born, f8="F")


def pv1(visit="V1", kind="I", place="4W^12^A", **fields):
    return segment("PV1", f2=kind, f3=place, f19=visit, **fields)


def adt(trigger, hour, *segments, patient="1001", **visit):
    event = segment("EVN", f1=trigger, f2=stamp(hour))
    return message(f"ADT^{trigger}", hour, event, pid(patient), *segments, pv1(**visit))


def obx(code, value, unit=None, kind="NM", status="F", **fields):
    unit = UNITS.get(code, "") if unit is None else unit
    code = code if "^" in code else f"{code}^^LN"
    return segment("OBX", f2=kind, f3=code, f5=value, f6=unit, f11=status, **fields)


def oru(hour, *results, patient="1001", visit="V1", order="", control=None, **obr):
    request = segment("OBR", **{"f3": order, "f7": stamp(hour)} | obr)
    where = [pv1(visit)] if visit else []
    return message("ORU^R01", hour, pid(patient), *where, request, *results, control=control)


def vitals(hour, values=WELL, **details):
    return oru(hour, *(obx(code, value) for code, value in values.items()), **details)
