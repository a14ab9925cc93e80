from sepsi.alerts.bundle.chart import Known
from sepsi.alerts.bundle.replay import replay_bundles
from sepsi.alerts.replay import replay
from sepsi.clinical.infection.care import CareReader
from sepsi.site import Site
from tests.support.care import at, culture, dose, event, order
from tests.support.policy import assess

SHOCK = {"sbp": {0: 120, 2.25: 75, 2.5: 76}, "hr": {0: 80, 2.25: 125}}


def bundles(*events, until=12, **chart):
    assessment = assess(until=until, **chart)
    course = replay(assessment.signs().moments.hours, assessment)
    return [each.bundle for each in replay_bundles(assessment, course, [events], Known(), Site())]


def test_the_clock_starts_at_the_reading_that_pages():
    (bundle,) = bundles(culture(2.5), dose(3), temp={1: 39}, lactate={2.5: 4.4}, **SHOCK)
    assert bundle.clock == (at(2.25), "alert", at(12), "discharged")
    assert {item.name: item.state for item in bundle.items} == {
        "lactate": "done",
        "cultures": "done",
        "antibiotics": "done",
        "fluids": "overdue",
        "repeat_lactate": "overdue",
        "vasopressors": "not_needed",
    }


def test_shock_starts_no_clock_until_there_is_a_sign_of_infection():
    assert bundles(temp=37, **SHOCK) == []
    (bundle,) = bundles(temp={0: 37, 5.5: 38.6}, **SHOCK)
    assert bundle.clock.start == at(5.5)


def test_comfort_care_starts_none():
    assert bundles(temp=39, flag="comfort_care", **SHOCK) == []


def test_a_child_gets_the_bundle_for_children():
    (bundle,) = bundles(age=4, temp=39.5, sbp={1: 60}, hr={1: 170}, until=3)
    assert (bundle.guideline, bundle.item("antibiotics").due) == ("children", at(2))


def test_an_export_of_orders_alone_knows_nothing_of_what_was_done():
    reader, orders = CareReader(Site()), [order(1), event("order", "Blood culture", 1)]
    assert Known.among(orders, reader) == (False, False, False)
    assert Known.among([*orders, dose(2, "Paracetamol"), culture(2)], reader) == (True, False, True)
