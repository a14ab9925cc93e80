"""Each expected time is worked out from the guideline. The clock starts at hour 10."""

import pytest

from sepsi.alerts.bundle.chart import Chart, Known
from sepsi.alerts.bundle.clock import Clock
from sepsi.alerts.bundle.guidelines import GUIDELINES
from sepsi.alerts.bundle.items import fill_in
from tests.support.care import START, at, care_of, culture, dose, event, order


def fluid(hour, amount, unit="mL", **fields):
    return event("fluid", "Saline", hour, route="IV", amount=amount, unit=unit, **fields)


def bundle(*events, now=10.5, guideline="hour_1", stop=None, marks=None, weight=80, **chart):
    def timed(values):
        return [(at(hour), value) for hour, value in values.items()]

    filled = Chart(
        care_of(*events),
        chart.get("known", Known()),
        timed(chart.get("lactate", {})),
        timed({0: weight} if weight else {}),
        timed(chart.get("low", {10: False})),
        [at(hour) for hour in chart.get("pulses", ())],
        [(at(since), at(until)) for since, until in chart.get("vasopressors", ())],
    )
    clock = Clock(at(10), "alert", at(stop), "dismissed" if stop else None)
    marks = {name: at(hour) for name, hour in (marks or {}).items()}
    return fill_in(filled, clock, GUIDELINES[guideline], at(now), marks)


def said(name, *events, **details):
    """The state, with the hour at which it was done or else is due."""
    item = bundle(*events, **details).item(name)
    time = item.done or (item.due if item.state in ("due", "overdue") else None)
    hour = f" {(time - START) / 3600:g}" if time else ""
    return item.state + hour + " late" * item.late


@pytest.mark.parametrize(
    ("events", "details", "expected"),
    [
        ([], {}, "due 11"),
        ([], {"now": 11}, "due 11"),
        ([], {"now": 11.1}, "overdue 11"),
        ([], {"now": 11.1, "guideline": "sep_1"}, "due 13"),
        ([], {"now": 12, "known": Known(doses=False)}, "unknown"),
        ([], {"now": 12, "stop": 10.5}, "not_needed"),
        ([], {"now": 12, "stop": 11.5}, "overdue 11"),
        ([], {"now": 12, "marks": {"antibiotics": 11.5}}, "not_indicated"),
        ([dose(10.25)], {}, "done 10.25"),
        ([dose(10.25)], {"marks": {"antibiotics": 10.1}}, "done 10.25"),
        ([dose(10.75)], {}, "due 11"),
        ([dose(11.5)], {"now": 12}, "done 11.5 late"),
        ([dose(40)], {"now": 50}, "overdue 11"),
        ([dose(2)], {}, "done 2"),
        ([dose(-15)], {}, "due 11"),
        ([order(10.1)], {"now": 12}, "overdue 11"),
        ([dose(10.25, status="not_given")], {}, "due 11"),
        ([dose(10.25, "Amoxicillin", "PO")], {}, "due 11"),
        ([dose(8, "Cefazolin")], {}, "due 11"),
        ([dose(0, "Cefazolin"), dose(8, "Cefazolin")], {}, "done 0"),
        ([], {"guideline": "children"}, "due 13"),
        ([], {"guideline": "children", "low": {10: True}}, "due 11"),
        ([], {"guideline": "children", "low": {11: True}, "now": 11}, "due 12"),
    ],
)
def test_antibiotics(events, details, expected):
    assert said("antibiotics", *events, **details) == expected


def test_an_order_is_shown_until_there_is_a_dose():
    assert bundle(order(10.2)).item("antibiotics").ordered == at(10.2)
    assert bundle(order(10.2), dose(10.4)).item("antibiotics").ordered is None


@pytest.mark.parametrize(
    ("events", "details", "expected"),
    [
        ([culture(10.2), dose(10.3)], {}, "done 10.2"),
        ([culture(10.3), dose(10.2)], {}, "done 10.3 late"),
        ([culture(10.3), dose(-6), dose(6)], {}, "done 10.3"),
        ([culture(10.2, "Urine culture")], {}, "due 11"),
        ([event("order", "Blood culture", 10.1, status="active")], {}, "due 11"),
        ([culture(-20)], {}, "due 11"),
        ([culture(-20)], {"guideline": "sep_1"}, "done -20"),
        ([], {"now": 12, "known": Known(cultures=False)}, "unknown"),
    ],
)
def test_cultures(events, details, expected):
    assert said("cultures", *events, **details) == expected


@pytest.mark.parametrize(
    ("lactate", "guideline", "first", "repeat"),
    [
        ({}, "hour_1", "overdue 11", "unknown"),
        ({3: 5}, "hour_1", "overdue 11", "unknown"),
        ({9: 2}, "hour_1", "done 9", "not_needed"),
        ({5: 4.5, 9: 1.5}, "hour_1", "done 9", "not_needed"),
        ({9: 2.1}, "hour_1", "done 9", "due 13"),
        ({9: 2.1}, "sep_1", "done 9", "due 16"),
        ({5: 3}, "hour_1", "done 5", "overdue 11"),
        ({10.5: 3, 10.6: 3.1}, "hour_1", "done 10.5", "due 14.5"),
        ({10.5: 3, 12: 1.8}, "hour_1", "done 10.5", "done 12"),
    ],
)
def test_lactate(lactate, guideline, first, repeat):
    details = {"lactate": lactate, "guideline": guideline, "now": 12}
    assert (said("lactate", **details), said("repeat_lactate", **details)) == (first, repeat)


LOW = {"low": {10: True}}


@pytest.mark.parametrize(
    ("events", "details", "expected"),
    [
        ([], {"lactate": {10: 3.9}}, "not_needed"),
        ([], {}, "unknown"),
        ([], {"lactate": {10: 4}}, "due 11"),
        ([], {"low": {10: False, 12: True}, "now": 12}, "due 13"),
        ([], {"low": {10: False, 17: True}, "lactate": {10: 1}, "now": 18}, "not_needed"),
        ([], {**LOW, "weight": None, "now": 12}, "overdue 11"),
        ([], {**LOW, "known": Known(fluids=False), "now": 12}, "unknown"),
        ([fluid(10.2, 1000)], {**LOW, "now": 12}, "due 13"),
        ([fluid(11.5, 1000)], {**LOW, "now": 12}, "due 13 late"),
        ([fluid(9, 1000), fluid(10.4, 1.2, "L")], LOW, "done 10.4"),
        ([fluid(-4, 2400)], LOW, "done -4"),
        ([fluid(-4, 1000)], LOW, "due 11"),
        ([fluid(10.2, 2100)], LOW, "due 13"),
        ([fluid(10.2, 2400)], {**LOW, "weight": None}, "unknown"),
        ([fluid(10.2, None)], LOW, "unknown"),
        ([fluid(10.2, 30, "mL/kg")], {**LOW, "weight": None}, "done 10.2"),
        ([fluid(6, 3000, end=36)], LOW, "due 11"),
        ([fluid(10.2, 150)], {**LOW, "weight": 15, "guideline": "children"}, "done 10.2"),
    ],
)
def test_fluids(events, details, expected):
    assert said("fluids", *events, **details) == expected


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({"low": {10: True}}, "not_needed"),
        ({"low": {10: True, 11.5: True}}, "due 12.5"),
        ({"low": {10: True, 11.5: True, 11.75: False}}, "not_needed"),
        ({"low": {10: True, 11.5: True}, "vasopressors": [(11.75, 20)]}, "done 11.75"),
        ({"low": {10: True, 11.5: True}, "vasopressors": [(1, 5)]}, "due 12.5"),
        ({"low": {10: True, 11.5: True}, "known": Known(doses=False)}, "unknown"),
        ({"low": {10: True, 10.5: True}, "marks": {"fluids": 10.2}}, "overdue 11.5"),
        ({"low": {10: True, 13: True}, "guideline": "sep_1", "now": 14}, "due 16"),
    ],
)
def test_vasopressors(details, expected):
    assert said("vasopressors", **{"now": 12} | details) == expected


def test_a_child_is_reassessed_after_the_bolus():
    child = {**LOW, "guideline": "children", "weight": 15, "now": 10.75}
    bolus = fluid(10.25, 300, end=10.5)
    assert said("reassess", bolus, pulses=[10, 10.3], **child) == "due 11"
    assert said("reassess", bolus, pulses=[10, 10.6], **child) == "done 10.6"
    assert "repeat_lactate" not in [item.name for item in bundle(**child).items]


def test_a_bundle_is_met_only_if_everything_came_in_time():
    care = {"lactate": {10.1: 1.5}, "now": 20}
    assert bundle(culture(10.2), dose(10.5), **care).met is True
    assert bundle(culture(10.2), dose(11.5), **care).met is False
    assert bundle(culture(10.2), known=Known(doses=False), **care).met is None
    assert bundle(culture(10.2), stop=10.5, **care).met is None
