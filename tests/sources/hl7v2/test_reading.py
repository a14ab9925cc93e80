import re
import tarfile

import hl7
import pytest

from sepsi.clinical.infection.care import CareReader
from sepsi.clinical.record.measurements import HOUR, Flag
from sepsi.clinical.signals import SIGNALS
from sepsi.clinical.stays.stay import assign
from sepsi.errors import InputError, MessageError
from sepsi.site import Site
from sepsi.sources.files import load
from sepsi.sources.hl7v2.files import messages_in
from sepsi.sources.hl7v2.message import Message
from tests.support.messages import START, adt, message, obx, oru, pid, pv1, segment, stamp

NAMES = {signal.id: name for name, signal in SIGNALS.items()}
ADMITTED = adt("A01", 0)
LACTATE = "2524-7"


@pytest.fixture
def read(tmp_path):
    def cohort(*messages, **site):
        path = tmp_path / "messages.hl7"
        path.write_bytes(b"".join(m if isinstance(m, bytes) else m.encode() for m in messages))
        [found] = load([path], Site(**site))
        return found

    return cohort


def hour(time):
    return None if time is None else (time - START) / HOUR


def stays(cohort):
    return [(s.id, s.patient, hour(s.start), hour(s.end)) for s in cohort.stays]


def values(cohort):
    taken = cohort.measurements[assign(cohort.stays, cohort.measurements) >= 0]
    names = map(NAMES.get, taken.signal.tolist())
    return sorted(zip(names, map(hour, taken.time.tolist()), taken.value.tolist(), strict=True))


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([ADMITTED, adt("A03", 9, f45=stamp(8))], [("V1", "1001", 0, 8)]),
        ([ADMITTED, adt("A03", 9), adt("A13", 10)], [("V1", "1001", 0, None)]),
        ([ADMITTED, adt("A03", 9), adt("A08", 50)], [("V1", "1001", 0, 9)]),
        ([adt("A03", 9, f44=stamp(0)), ADMITTED], [("V1", "1001", 0, 9)]),
        ([ADMITTED, adt("A08", 2, f44=stamp(-1))], [("V1", "1001", -1, None)]),
        ([ADMITTED, adt("A16", 2, f45=stamp(1))], [("V1", "1001", 0, None)]),
        ([ADMITTED, adt("A11", 1)], []),
        ([ADMITTED, adt("A11", 1), oru(2, obx(LACTATE, 2))], []),
        ([adt("A04", 0, kind="E"), adt("A01", 3), adt("A11", 4)], [("V1", "1001", 0, None)]),
        ([adt("A04", 0, kind="E"), adt("A06", 3, f44=stamp(3))], [("V1", "1001", 0, None)]),
        ([adt("A04", 0, kind="O")], []),
        ([adt("A04", 0, kind="O", f18="^Observation")], [("V1", "1001", 0, None)]),
        ([adt("A04", 0, kind="O"), adt("A06", 3)], [("V1", "1001", 3, None)]),
        ([ADMITTED, adt("A07", 5, kind="O")], [("V1", "1001", 0, 5)]),
        ([adt("A05", 0, f44=stamp(48))], []),
        ([adt("A05", 0), adt("A01", 48)], [("V1", "1001", 48, None)]),
        ([adt("A01", 0, visit=""), adt("A03", 4, visit="")], [(f"1001-{START}", "1001", 0, 4)]),
        ([ADMITTED, adt("A50", 1, "MRG|1001||||V1", visit="V2")], [("V2", "1001", 0, None)]),
        ([ADMITTED, adt("A45", 1, "MRG|1001||||V1", patient="7")], [("V1", "7", 0, None)]),
        ([ADMITTED, adt("A40", 1, "MRG|1001^^^GENERAL", patient="7")], [("V1", "7", 0, None)]),
        ([oru(2, obx(LACTATE, 2))], [("V1", "1001", 2, None)]),
        ([oru(2, obx(LACTATE, 2), visit="LAB9"), ADMITTED], [("V1", "1001", 0, None)]),
    ],
)
def test_adt_events_make_stays(read, messages, expected):
    assert stays(read(*messages)) == expected


def test_transfers_and_their_cancellation(read):
    [stay] = read(
        adt("A04", 0, kind="E", place="FRONT^1"),
        adt("A01", 2),
        adt("A02", 5, place="5E^1^B"),
        adt("A12", 6),
        adt("A02", 8, place="ICU^3"),
    ).stays

    assert [(hour(m.start), m.ward, m.bed, m.setting) for m in stay.moves] == [
        (0, "FRONT", "1", "emergency"),
        (2, "4W", "12-A", "unknown"),
        (8, "ICU", "3", "intensive_care"),
    ]


def test_one_number_at_two_hospitals_is_two_patients(read):
    other = pid("1001", "19900505", "NORTH")
    cohort = read(
        ADMITTED,
        message("ADT^A01", 0, other, pv1()),
        message("ORU^R01", 1, other, pv1(), f"OBR|||||||{stamp(1)}", obx(LACTATE, 5)),
    )

    assert sorted(int(stay.age) for stay in cohort.stays) == [36, 67]
    assert int(cohort.stays[assign(cohort.stays, cohort.measurements)[0]].age) == 36


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (obx("2160-0", "88.4", "umol/L"), [("creatinine", 1)]),
        (obx("LAC^Lactate^L^2524-7^Lactate^LN", "2.5", "mmol/L"), [("lactate", 2.5)]),
        (obx("LAC^Lactate^LAB", "2.5", "mmol/L"), [("lactate", 2.5)]),
        (obx("147842^^MDC", 90, "264864^MDC_DIM_BEAT_PER_MIN^MDC"), [("heart_rate", 90)]),
        (obx(LACTATE, ">^15", kind="SN"), [("lactate", 15)]),
        (obx(LACTATE, "2,5", kind="ST"), [("lactate", 2.5)]),
        (obx(LACTATE, "^2^-^4", kind="SN"), []),
        (obx(LACTATE, "nan"), []),
        (obx(LACTATE, "2", f14="202713010000"), []),
        (obx("85354-9", "^120^/^80", "mm[Hg]", "SN"), [("diastolic_bp", 80), ("systolic_bp", 120)]),
        (obx("9269-2", "E2 V2 M4", kind="TX"), [("gcs", 8)]),
        (obx("9267-6", "X^4 - Spontaneous^L", kind="CWE"), [("gcs_eye", 4)]),
        (obx("6690-2", "12", "10\\S\\9/L"), [("wbc", 12)]),
        (obx("2160-0", "90", "mg/dL") + "\r" + segment("SPM", f4="UR^Urine"), []),
    ],
)
def test_values(read, result, expected):
    cohort = read(ADMITTED, oru(1, result), codes={"LAB": {"LAC": "lactate"}})

    assert [(name, pytest.approx(value, 0.001)) for name, _, value in values(cohort)] == expected
    assert bool(+cohort.rejected) == (not expected)
    assert bool((cohort.measurements.flags & Flag.BOUND).any()) == (">" in result)


def lactate(value, status="F", at=1, order="O1", **details):
    return oru(at, obx(LACTATE, value, status=status), order=order, **details)


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([lactate(3, "P"), lactate(4)], [(1, 4)]),
        ([lactate(4), lactate(3, "P")], [(1, 4)]),
        ([lactate(3, "P"), lactate("", "U")], [(1, 3)]),
        ([lactate(9), lactate(1, "C")], [(1, 1)]),
        ([lactate(9), lactate(1, "C", order="O2")], [(1, 1)]),
        ([lactate(9), lactate(9, "C", at=2)], [(2, 9)]),
        ([lactate(9), lactate("", "D")], []),
        ([lactate(9), lactate(9, "W")], []),
        ([lactate(9), oru(1, order="O1", f25="X")], []),
        ([lactate(9), lactate(2, at=2), oru(1, order="O1", f25="X")], [(2, 2)]),
        ([first := lactate(9), lactate(1, "C"), first], [(1, 1)]),
        ([lactate(2, control="7"), lactate(3, at=2, control="7")], [(1, 2), (2, 3)]),
        ([lactate(2), lactate(3, order="O2")], [(1, 2), (1, 3)]),
        (
            [
                lactate(9),
                adt("A40", 2, "MRG|1001^^^GENERAL", patient="7"),
                lactate(1, "C", patient="7"),
            ],
            [(1, 1)],
        ),
    ],
)
def test_statuses_and_resends(read, messages, expected):
    assert [each[1:] for each in values(read(ADMITTED, *messages))] == expected


def test_a_result_may_come_before_its_admission(read):
    assert values(read(lactate(3, visit=""), ADMITTED)) == [("lactate", 1, 3)]


def test_declared_delimiters_escapes_and_character_set(read):
    sent = ADMITTED.replace("2.5.1", "2.5.1||||||8859/1").replace("Rossi", "Müller\\T\\S\\XF6\\hne")
    sent = sent.translate(str.maketrans("|^~\\&", "#$*!@"))

    assert read(sent.encode("latin-1")).records.people["1001"].name == "Ada Müller@Söhne"


@pytest.mark.parametrize(
    ("sent", "measured", "zone", "expected"),
    [
        ("202701010600-0500", "202701010100-0330", None, 4.5),
        ("202701010600-0500", "202701010100", None, 6),
        ("202701010600", "202701010400", "Europe/Paris", 3),
    ],
)
def test_offsets(read, sent, measured, zone, expected):
    result = oru(1, obx(LACTATE, 2, f14=measured)).replace(stamp(1), sent, 1)

    assert values(read(ADMITTED, result, timezone=zone)) == [("lactate", expected, 2)]


@pytest.mark.parametrize(
    "saved",
    [
        lambda a, b: "\ufeff" + (a + "\r" + b).replace("\r", "\r\n"),
        lambda a, b: "Exported messages\n\n" + (a + b).replace("\r", " \n"),
        lambda a, b: f"\x0b{a}\x1c\r\x0b{b.rstrip()}\x1c\r",
        lambda a, b: f"FHS|^~\\&\rBHS|^~\\&\r{a}{b}BTS|2\rFTS|1\r",
        lambda a, b: a.rstrip() + b,
    ],
)
def test_files_as_they_are_saved(read, saved):
    cohort = read(saved(ADMITTED, lactate(3)))

    assert (stays(cohort), values(cohort)) == ([("V1", "1001", 0, None)], [("lactate", 1, 3)])


def test_a_refused_message_costs_only_itself(read):
    cohort = read(ADMITTED, message("ORU^R01", 1, "PID|1||||Rossi", obx(LACTATE, 9)), lactate(3))

    assert values(cohort) == [("lactate", 1, 3)]
    assert cohort.notes == (
        "Refused 1 of the messages, first number 2 of messages.hl7: "
        "PID-3 has no patient identifier.",
    )
    with pytest.raises(InputError, match="no MSH segment"):
        read("time,value\n")


def test_orders_doses_and_cultures(read):
    def sent(kind, at, *segments):
        return message(kind, at, pid(), pv1(), *segments)

    def given(at, drug, amount, unit, order, **fields):
        dose = segment("RXA", f3=stamp(at), f5=drug, f6=amount, f7=unit, **fields)
        return sent("RAS^O17", at, f"ORC|RE|{order}", dose, "RXR|IV")

    culture = {"order": "C1", "f4": "600-7^Blood culture^LN", "f15": "BLD"}
    cohort = read(
        ADMITTED,
        sent("ORM^O01", 1, "ORC|NW|L1", f"OBR||L1||{LACTATE}^Lactate^LN"),
        sent("ORM^O01", 1.5, "ORC|NW|L2", f"OBR||L2||{LACTATE}^Lactate^LN"),
        sent("ORM^O01", 1.75, "ORC|CA|L2"),
        sent("RDE^O11", 1, "ORC|NW|M1", "RXE||88^Ceftriaxone 2 g^L|2||g", "RXR|IV"),
        given(2, "88", 2, "g", "M1"),
        given(3, "88", 2, "g", "M1", f20="RE"),
        given(4, "5^Norepinephrine^L", 0.2, "mcg/kg/min", "M2"),
        given(6, "5^Norepinephrine^L", 0, "mcg/kg/min", "M2"),
        oru(1.5, obx("600-7", "No growth to date", kind="TX", status="P"), **culture),
        oru(1.5, obx("600-7", "112283007^Escherichia coli^SCT", kind="CWE"), **culture),
    )
    events = cohort.records.events.values()
    care = CareReader(Site()).read(list(events))

    assert list(map(hour, care.lactate_orders)) == [1]
    assert [hour(e.start) for e in events if e.kind == "dose" and e.happened] == [2]
    assert [(hour(each.time), each.product.drug) for each in care.doses] == [(2, "ceftriaxone")]
    assert [(hour(c.time), c.specimen, c.result) for c in care.cultures] == [
        (1.5, "blood", "positive")
    ]
    assert values(cohort) == [("norepinephrine", 4, 0.2), ("norepinephrine", 6, 0)]


@pytest.fixture(scope="module")
def samples(test_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hl7")
    for archive in (test_data / "hl7v2").glob("*/messages.tar.xz"):
        with tarfile.open(archive) as opened:
            opened.extractall(folder / archive.parent.name, filter="data")
    return folder


def test_simulated_hospital_of_others(samples):
    codes = {"WinPath": {"tt-0003-01": "creatinine"}}
    site = Site(codes=codes, units={"creatinine": {"UMOLL": 1 / 88.4}})

    [path] = (samples / "simhospital").rglob("*.hl7")
    [cohort] = load([path], site)

    assert len(cohort.stays) == path.read_bytes().count(b"ADT^A01") == 400
    assert len(cohort.measurements) == len(
        re.findall(rb"tt-0003-01[^|]*\|\|[<>]?\d", path.read_bytes())
    )
    assert not cohort.notes


@pytest.mark.parametrize("origin", ["fhir-converter", "reportstream"])
def test_samples_of_others_are_read_as_python_hl7_reads_them(samples, origin):
    load([samples / origin], Site(timezone="UTC"))
    compared = 0
    for path in (samples / origin).rglob("*.hl7"):
        for data in messages_in(path.read_bytes()):
            try:
                ours = Message(data)
            except MessageError:
                continue
            theirs = hl7.parse(data.decode(errors="replace").replace("\n", "\r"))
            expected = [each for each in theirs if str(each[0]) == "OBX" and len(each) > 3]
            found = [each for each in ours.segments if each.name == "OBX" and each.raw(3)]
            assert [each.text(3) for each in found] == [
                each.extract_field(1, 3).strip() for each in expected if str(each[3])
            ]
            compared += len(found)
    assert compared > 50
