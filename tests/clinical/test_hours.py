"""What each hour holds."""

import pytest

from sepsi.clinical.hours import Hours
from sepsi.clinical.record.measurements import HOUR, Measurements
from sepsi.clinical.signals import VITAL_SIGNS
from sepsi.clinical.status import STATUSES, status_of
from sepsi.clinical.stays.stay import Stay
from tests.support.charts import START, at, chart, measured, plain


def test_an_hour_holds_its_last_value_and_nothing_from_the_future():  # ricu issue 66
    hours = chart(heart_rate={0.75: 80, 2: 100, 1.2: 130, 2.001: 60}, until=4)
    assert plain(hours.last("heart_rate")) == [None, 80, 100, 60, 60]


def test_a_carried_value_has_its_age():
    assert plain(chart(lactate={0.75: 3}, until=2).age("lactate")) == [None, 0.25, 1.25]


def test_of_two_simultaneous_values_the_worse_is_kept():
    for first, second in ((80, 120), (120, 80)):
        rows = [(name, 0, v) for name in ("heart_rate", "systolic_bp") for v in (first, second)]
        hours = chart(*rows)
        assert (hours.last("heart_rate"), hours.last("systolic_bp")) == ([120], [80])


def test_urine_is_summed_and_never_carried():
    hours = chart(("urine_output", 1, 5), urine_output={0.2: 30, 1: 20, 3: 0}, until=4)
    assert plain(hours.last("urine_output")) == [None, 55, None, 0, None]


@pytest.mark.parametrize(
    ("start", "end", "rows"),
    [(0, 2, [0, 1, 2]), (0.1, 2.1, [1, 2, 3]), (0.1, 0.2, [1]), (0, None, [0, 1, 2, 3, 4])],
)
def test_rows_are_round_hours_and_an_open_stay_ends_with_its_data(start, end, rows):
    stay = Stay("e", "p", at(start), end and at(end))
    hours = Hours.of([stay], measured([("heart_rate", 3.5, 80)]))
    assert (hours.hour - START // HOUR).tolist() == rows


@pytest.mark.parametrize(
    ("signals", "mean"),
    [
        ({"systolic_bp": 120, "diastolic_bp": 60}, [80, 80]),
        ({"systolic_bp": 120, "diastolic_bp": 60, "mean_bp": 75}, [75, 75]),
        ({"systolic_bp": {1: 90}, "diastolic_bp": {1: 45}, "mean_bp": 75}, [75, 60]),
        ({"systolic_bp": {1: 90}, "diastolic_bp": 45}, [None, None]),  # different hours
        ({"systolic_bp": 60, "diastolic_bp": 120}, [None, None]),  # swapped
    ],
)
def test_mean_pressure_is_derived_when_not_measured(signals, mean):
    assert plain(chart(until=1, **signals).last("mean_bp")) == mean


def test_gcs_needs_all_three_parts_within_four_hours():
    hours = chart(gcs_eye={0: 4}, gcs_verbal={0: 5}, gcs_motor={1: 6, 4: 4, 5: 1}, until=5)
    assert plain(hours.last("gcs")) == [None, 15, 15, 15, 13, 13]


def test_a_band_count_becomes_a_share_of_the_white_cells():
    assert plain(chart(band_count=1.5, wbc=10).last("bands")) == [15]
    assert plain(chart(band_count=0, wbc=0).last("bands")) == [None]


def test_a_share_of_neutrophils_becomes_a_count_unless_one_was_measured():
    assert plain(chart(neutrophil_share=20, wbc=2).last("neutrophils")) == [0.4]
    assert plain(chart(neutrophil_share=20, wbc=2, neutrophils=0.6).last("neutrophils")) == [0.6]


def statuses(hours):
    return [STATUSES[index] for index in status_of(hours)]


def test_status_follows_the_number_of_vital_signs():
    hours = chart(*((name, 1 + n, 40) for n, name in enumerate(VITAL_SIGNS)), wbc=9, until=6)
    assert statuses(hours) == ["withheld"] + ["limited"] * 4 + ["ok"] * 2


def test_twelve_hours_without_three_kinds_of_vital_sign_are_stale():
    later = [("temperature", 11, 37), ("systolic_bp", 13, 120), ("diastolic_bp", 13, 70)]
    first = [(name, 0, 40) for name in VITAL_SIGNS]
    hours = chart(*first, *later, ("spo2", 14, 95), wbc={12: 9}, until=14)
    assert statuses(hours) == ["ok"] * 12 + ["stale"] * 2 + ["ok"]


def test_a_chart_of_two_vital_signs_is_as_old_as_the_older():
    hours = chart(heart_rate={0: 80, 11: 80}, temperature={0: 37, 13: 37}, until=13)
    assert statuses(hours) == ["limited"] * 12 + ["stale", "limited"]


def test_a_stay_carries_only_its_own_values_even_past_its_end():
    stays = [Stay("e", "p", at(0), at(1)), Stay("f", "q", at(0), at(9))]
    values = [measured([("wbc", 1, 5)]), measured([("wbc", 1, 20), ("crp", 1, 90)], "q", "f")]
    timeline = Hours.of(stays, Measurements.join(values)).timeline
    owner, carried = timeline.carried(timeline.first_hour + 6)
    assert sorted(zip(owner, carried.value, strict=True)) == [(0, 5), (1, 20), (1, 90)]
