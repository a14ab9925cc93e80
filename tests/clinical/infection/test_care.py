import pytest

from sepsi.clinical.infection.care import events_by_stay
from sepsi.clinical.stays.stay import Stay
from sepsi.site import Site
from tests.support.care import at, care_of, culture, dose, event, order

RXNORM, ATC = "http://www.nlm.nih.gov/research/umls/rxnorm", "http://www.whocc.no/atc"


@pytest.mark.parametrize(
    ("product", "route", "expected"),
    [
        (f"{RXNORM}|11124", "", ("vancomycin", True)),
        (f"{RXNORM}|1659149", "http://snomed.info/sct|47625008", ("piperacillin", True)),
        (f"{ATC}|J01DD04", "", ("ceftriaxone", True)),
        ("http://fhir.de/CodeSystem/bfarm/atc|J01DI54", "", ("J01DI54", True)),
        ("Vancomicina 1 g", "intravenosa", ("vancomycin", True)),
        ("Wankomycyna", "", ("vancomycin", True)),
        ("Keftriaksoni", "i.m.", ("ceftriaxone", True)),
        ("Pipéracilline/tazobactam poudre", "", ("piperacillin", True)),
        ("Méropénème", "", ("meropenem", True)),
        ("Cefiderocol 2 g in 0.9% saline", "IV", ("cefiderocol", True)),
        ("Amoxicilina 500 mg comprimidos", "", ("amoxicillin", False)),
        ("Sulfameth/Trimethoprim DS", "PO/NG", ("co-trimoxazole", False)),
        ("Cephalexin", "", ("cefalexin", False)),
        ("Acyclovir", "IV", ("aciclovir", True)),
        ("Acyclovir", "PO", None),
        ("Gentamicin 0.3% Ophth. Soln", "", None),
        ("Ciprofloxacin", "LEFT EAR", None),
        ("Tobramycin", "http://snomed.info/sct|447694001", None),
        ("Metronidazol Creme", "", None),
        ("Vancomycin lock", "IV", None),
        ("Mupirocin", "", None),
        (f"{ATC}|S01AA11", "", None),
        (f"{ATC}|J01XX05", "", None),
        ("urn:local|11124", "", None),
        ("Pantoprazole", "IV", None),
        ("Penicillamine", "PO", None),
        ("Bleomycin", "IV", None),
        ("Paracetamol para cefalea", "", None),
    ],
)
def test_systemic_antimicrobials(product, route, expected):
    found = [each.product[:2] for each in care_of(dose(1, product, route)).doses]
    assert found == ([expected] if expected else [])


def test_only_what_was_ordered_or_given_counts():
    care = care_of(
        order(2, recorded=1),
        order(3, status="withdrawn"),
        order(4, status="planned"),
        order(5, end=4, status="stopped"),
        dose(6),
        dose(7, status="not_given"),
        dose(8, amount=0),
        event("medication_statement", "Amoxicillin", 9),
    )
    assert [(each.time, each.known) for each in care.orders] == [(at(2), at(1))]
    assert [each.time for each in care.doses] == [at(6)]


def test_a_site_file_adds_its_own_codes():
    site = Site(topics={"antimicrobial": ("CEFR1I",), "screening": ("77",)})
    care = care_of(dose(1, "urn:formulary|CEFR1I"), culture(1, "urn:lab|77"), site=site)
    assert (len(care.doses), care.cultures) == (1, [])


@pytest.mark.parametrize(
    ("test", "specimen", "result", "expected"),
    [
        ("http://loinc.org|600-7", "", "No growth at 5 days", ("blood", "negative")),
        ("Hémoculture", "", "Escherichia coli", ("blood", "positive")),
        ("Blutkultur", "", "", ("blood", "unknown")),
        ("Culture", "Urine", "Mixed bacterial flora, likely contamination", ("urine", "unknown")),
        ("Culture", "Fluid received in blood culture bottles", "", ("fluid", "unknown")),
        ("Wound culture", "Swab", "Heavy growth", ("other", "positive")),
        ("MRSA screen", "", "", None),
        ("Culture", "Rectal swab for VRE", "", None),
        ("CMV viral load", "Blood", "", None),
    ],
)
def test_cultures(test, specimen, result, expected):
    cultures = care_of(culture(1, test, route=specimen, result=result)).cultures
    assert [(each.specimen, each.result) for each in cultures] == ([expected] if expected else [])


def test_a_culture_is_counted_once_with_what_grew():
    care = care_of(
        event("order", "Blood culture", 0.5),
        event("specimen", "Blood culture", 1, id="Specimen/1"),
        culture(1, based_on="Specimen/1"),
        culture(1, "Gram stain", route="Blood"),
        culture(1, "urn:microbiology-organism|80023"),
        event("specimen", "Urine", 2),
        event("order", "Urine culture", 3, status="stopped"),
    )
    assert care.cultures == [
        (at(0.5), "blood", False, "unknown"),
        (at(1), "blood", True, "positive"),
    ]


def test_lactate_orders_and_ventilation():
    care = care_of(
        event("order", "http://loinc.org|2524-7", 1),
        event("order", "Laktat", 2),
        event("order", "Lactate dehydrogenase", 3),
        event("order", "Ringer's lactate", 4),
        event("procedure", "Invasive ventilation", 5, 9),
        event("procedure", "Non-invasive ventilation", 6),
        event("procedure", "http://snomed.info/sct|40617009", 7, status="not_given"),
    )
    assert (care.lactate_orders, care.ventilation) == ([at(1), at(2)], [(at(5), at(9))])


@pytest.mark.parametrize(
    ("fields", "weight", "millilitres"),
    [
        ({"amount": 1, "unit": "L"}, 70, 1000),
        ({"amount": 30, "unit": "mL/kg"}, 70, 2100),
        ({"rate": 999, "rate_unit": "mL/h", "end": 1.5}, 70, 499.5),
        ({"amount": 80, "unit": "mL", "end": 2}, 4, 80),
        ({"amount": 80, "unit": "mL", "end": 2}, 70, 0),
        ({"amount": 1000, "unit": "mL", "end": 11}, 70, 0),
        ({"amount": 10, "unit": "mL"}, 70, 0),
        ({"amount": 500, "unit": "mL", "route": "PO"}, 70, 0),
        ({"amount": 500, "unit": "mL", "status": "not_given"}, 70, 0),
    ],
)
def test_boluses(fields, weight, millilitres):
    boluses = care_of(event("fluid", "NaCl 0.9%", 1, **fields)).boluses(weight)
    assert sum(each.millilitres(weight) for each in boluses) == millilitres


def test_events_join_the_stay_that_they_name_or_fall_in_or_just_precede():
    stays = [Stay("a", "p", at(0), at(50)), Stay("b", "p", at(200)), Stay("c", "q", at(0))]
    named, inside, before = dose(-2, encounter="a"), culture(10), culture(190)
    between, undated, other = culture(100), culture(None), culture(10, patient="r")
    found = events_by_stay(stays, [named, inside, before, between, undated, other])
    assert found == [[named, inside], [before], []]
