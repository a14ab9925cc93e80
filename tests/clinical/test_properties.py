"""What must hold for any chart."""

import random
import statistics

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sepsi.clinical.hours import LOOK_BACK, Hours
from sepsi.clinical.record.measurements import HOUR, Flag, Measurements
from sepsi.clinical.signals import INPUTS, SIGNALS
from sepsi.clinical.stays.stay import Stay, assign
from sepsi.clinical.timeline import Timeline
from sepsi.risk.scorer import Scorer
from sepsi.site import Site
from tests.support.charts import START, at, chart, measured, plain

SCORER = Scorer([], Site())
# Signals that are charted together, since derived values depend on how they fall in time.
GROUPS = [
    ("systolic_bp", "diastolic_bp", "mean_bp"),
    ("pao2", "fio2", "oxygen_flow", "ventilated"),
    ("blood_po2", "arterial_sample", "fio2"),
    ("gcs_eye", "gcs_verbal", "gcs_motor", "acvpu"),
    ("wbc", "band_count", "platelets", "creatinine", "urea"),
    ("heart_rate", "respiratory_rate", "temperature", "spo2"),
    ("norepinephrine", "dopamine", "weight"),
]
seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32)


def ward(seed, length):
    """Three stays, two of them one patient's, with bursts of simultaneous and nearby values."""
    draw = random.Random(seed)
    stays = [
        Stay("a", "p", at(0), at(length), 60),
        Stay("b", "q", at(0.5), at(length), 60),
        Stay("c", "q", at(length + 30), at(length + 33), 60),
    ]
    parts = []
    for stay in stays:
        first, last = ((time - START) // HOUR for time in (stay.start, stay.end))
        rows = [
            ("urine_output", hour + draw.choice([0, 0.5]), draw.randrange(40), draw.choice([0, 1]))
            for hour in range(first, last, draw.choice([1, 1, 4]))
        ]
        for _ in range(draw.randrange(40)):
            hour = draw.randint(first - 2, draw.choice([first + 5, last]))
            for name in draw.choices(draw.choice(GROUPS), k=5):
                low, high = SIGNALS[name].plausible
                value = draw.choice([low, high, round(draw.uniform(low, high), 1)])
                row = (name, hour + draw.choice([0, 0.25, 0.5]), value)
                if SIGNALS[name].kind == "infusion":
                    row += (draw.choice([0.2, 1, 5, 100]), draw.choice([0, Flag.PER_PATIENT]))
                rows.append(row)
        parts.append(measured(rows, stay.patient, draw.choice([stay.id, stay.id, ""])))
    return stays, Measurements.join(parts)


def table(hours):
    """Everything that a score or a model may read, one row an hour."""
    scores = SCORER.score(hours)
    columns = [scores.status]
    for result in scores.results.values():
        columns += [result.value, result.crossed, *result.components.values()]
    for name in INPUTS:
        columns.append(hours.last(name))
        if SIGNALS[name].kind == "level":
            columns += [hours.age(name), hours.flags(name), hours.previous(name, 72)]
            columns += [hours.last(name, lag=2), hours.window(name, 72).mean]
    return np.column_stack([*columns, hours.window("urine_output", 72).sum])


@seeded
@given(seeds, st.integers(0, 40))
def test_later_data_never_change_an_earlier_hour(seed, hour):
    stays, values = ward(seed, 40)
    whole, then = Hours.of(stays, values), Hours.of(stays, values[values.time <= at(hour)])
    earlier = whole.hour * HOUR <= at(hour)
    np.testing.assert_array_equal(table(then)[earlier], table(whole)[earlier])


@seeded
@given(seeds, st.sampled_from([1, 45, 1000]))
def test_order_and_batching_do_not_matter(seed, size):
    stays, values = ward(seed, 30)
    shuffled = values[np.random.default_rng(seed).permutation(len(values))]
    batches = [table(hours) for hours in Hours.batches(stays, shuffled, size)]
    np.testing.assert_array_equal(np.vstack(batches), table(Hours.of(stays, values)))


def assert_history_can_be_dropped(stays, values, cut):
    whole = Hours.of(stays, values)
    cut = np.full(len(stays), START // HOUR + cut)
    owners, carried = whole.timeline.carried(cut)
    later = values[values.end > cut[0] * HOUR]
    rebuilt = Timeline(
        stays,
        Measurements.join([carried, later]),
        np.append(owners, assign(stays, later)),
        cut + 1,
        whole.timeline.last_hour,
    )
    since = cut + LOOK_BACK
    np.testing.assert_array_equal(
        table(Hours.since(rebuilt, since)), table(Hours.since(whole.timeline, since))
    )


@seeded
@given(seeds, st.integers(1, 12))
def test_carried_values_stand_in_for_the_dropped_history(seed, cut):
    stays, values = ward(seed, LOOK_BACK + 20)
    assert_history_can_be_dropped(stays[:2], values, cut)


def test_carried_values_do_not_pair_up_anew():
    # On oxygen at the time of the gas, on air soon after: no ratio, then or later.
    values = measured([("oxygen_flow", 0.1, 6), ("pao2", 0.2, 60), ("oxygen_flow", 0.9, 0)])
    assert_history_can_be_dropped([Stay("e", "p", at(0), at(90))], values, 5)


@seeded
@given(st.dictionaries(st.integers(1, 120), st.integers(30, 200)), st.integers(1, 26))
@example({}, 3)
def test_windows_agree_with_a_plain_loop(by_quarter_hour, width):
    hours = chart(heart_rate={q / 4: value for q, value in by_quarter_hour.items()}, until=30)
    hourly = {-(-quarter // 4): value for quarter, value in sorted(by_quarter_hour.items())}

    def known(hour):
        return [(when, value) for when, value in hourly.items() if when <= hour]

    def carried(hour):
        return known(hour)[-1][1] if known(hour) else None

    window = hours.window("heart_rate", width)
    for hour in range(31):
        inside = [value for when, value in known(hour) if when > hour - width]
        stood = [carried(each) for each in range(hour - width + 1, hour + 1)]
        stood += [v for q, v in by_quarter_hour.items() if hour - width < q / 4 <= hour]
        summaries = (min, max, sum, statistics.fmean, statistics.pstdev)
        expected = [
            len(inside),
            *(summary(inside) if inside else None for summary in summaries),
            max(filter(None, stood), default=None),
            carried(hour - width),
            known(hour)[-2][1] if len(known(hour)) > 1 else None,
        ]
        found = [
            *(window.count, window.min, window.max, window.sum, window.mean, window.std),
            hours.worst("heart_rate", width),
            hours.last("heart_rate", lag=width),
            hours.previous("heart_rate", 72),
        ]
        assert plain([column[hour] for column in found]) == pytest.approx(expected, abs=1e-4)
