"""Each expected figure is counted by hand from the stays above it."""

import numpy as np
import pytest
from scipy.stats import binomtest

from sepsi.clinical.status import LIMITED, OK, STALE, WITHHELD
from sepsi.reports.alert_hours import AlertHours
from sepsi.reports.alert_measures import by_setting, late_against_early
from sepsi.reports.rates import Rate, estimates
from sepsi.reports.workload import monitored

SETTINGS = {"e": "emergency", "w": "ward", "i": "intensive_care"}
WELL, UNKNOWN = np.inf, np.nan


def alert_hours(*stays):
    """A stay is its onset and lines with a character for each hour.

    A digit is a severity. The setting is a ward's unless given, and "-" is one not monitored.
    """

    def line(name, blank):
        return [c for _, own in stays for c in own.get(name, "").ljust(len(own["state"]), blank)]

    def digits(name):
        return np.array([int(c.replace(".", "0")) for c in line(name, ".")])

    lengths = [len(own["state"]) for _, own in stays]
    hour, state = np.concatenate([np.arange(n) for n in lengths]), digits("state")
    return AlertHours(
        onset=np.array([onset for onset, _ in stays], float),
        stay=np.repeat(np.arange(len(stays)), lengths),
        hours_in_stay=hour,
        setting=np.array([SETTINGS.get(c, "ward") for c in line("setting", "w")]),
        monitored=np.array(line("setting", "w")) != "-",
        state=state,
        page=(state >= 2) & (state > np.where(hour, np.roll(state, 1), 0)),
        triggers={name: digits(name) for name in ("model", "shock", "never")},
    )


def measured(*stays):
    hours = alert_hours(*stays)
    return by_setting(hours, tuple(SETTINGS.values()), np.ones(len(hours.stay), bool))


def counts(figure):
    return figure["count"], figure["of"]


@pytest.mark.parametrize(
    ("state", "high", "paged", "listed", "right"),
    [
        # The onset is in hour 14, so hours 2 to 14 are in time.
        (".2..................", 0, 0, 0, (0, 1)),
        ("..2.................", 1, 1, 1, (1, 1)),
        (".22.................", 1, 0, 1, (1, 1)),
        ("..............2.....", 1, 1, 1, (1, 1)),
        ("...............2....", 0, 0, 0, (1, 1)),
        (".................2..", 0, 0, 0, (1, 1)),
        ("..................2.", 0, 0, 0, (0, 0)),
        ("..........11111.....", 0, 0, 1, (0, 0)),
        ("2.......12233.......", 1, 1, 1, (2, 3)),
    ],
)
def test_the_edges_of_a_timely_warning(state, high, paged, listed, right):
    found = measured((14, {"state": state}))["all"]
    assert counts(found["septic_stays_high"]) == (high, 1)
    assert counts(found["septic_stays_paged"]) == (paged, 1)
    assert counts(found["septic_stays_review_or_high"]) == (listed, 1)
    assert counts(found["predictive_value"]) == right


def test_workload_counts_every_page_over_monitored_hours_only():
    found = measured(
        (0, {"state": "......2....."}),
        (UNKNOWN, {"state": "2233........"}),
        (WELL, {"state": "." * 40 + "2" + "." * 7, "setting": "w" * 24 + "-" * 24}),
    )["all"]
    assert found["pages_per_100_days"]["value"] == 200  # 4 pages in 2 days
    assert (found["patient_days"], found["monitored_days"]) == (3, 2)
    assert found["pages_while_unmonitored"] == 1
    assert counts(found["predictive_value"]) == (0, 1)
    assert counts(found["other_stays_high"]) == (1, 1)
    assert monitored(np.array([OK, LIMITED, STALE, WITHHELD])).tolist() == [1, 1, 0, 0]


def test_there_is_no_workload_where_most_pages_came_without_vital_signs():
    unseen = (WELL, {"state": "..2.", "setting": "----"})
    found = measured(unseen, unseen, (WELL, {"state": "2..."}))["all"]["pages_per_100_days"]
    assert found["count"] == 3
    assert np.isnan([found["value"], found["low"], found["high"]]).all()


def test_a_septic_stay_counts_in_the_setting_of_its_onset():
    found = measured(
        (3, {"state": ".2222", "setting": "eewww"}),
        (9, {"state": "....", "setting": "eeee"}),  # the record ends before the onset
        (WELL, {"state": "2...", "setting": "eeww"}),
    )
    assert list(found) == ["all", "emergency", "ward"]
    assert [counts(own["septic_stays_high"]) for own in found.values()] == [(1, 2), (0, 1), (1, 1)]
    assert [counts(own["other_stays_high"]) for own in found.values()] == [(1, 1), (1, 1), (0, 1)]
    assert [own["pages_per_100_days"]["count"] for own in found.values()] == [2, 2, 0]


def test_an_alert_of_the_next_stay_does_not_make_a_page_right():
    found = measured((WELL, {"state": ".22"}), (1, {"state": "22."}))["all"]
    assert counts(found["predictive_value"]) == (1, 2)


def test_each_triggers_share_of_catches_and_false_alarms():
    triggers = measured(
        (3, {"state": ".2333", "model": ".2...", "shock": "..3.."}),
        (3, {"state": ".2223", "model": ".2...", "shock": "..1.3"}),
        (WELL, {"state": "2233.", "model": "2222.", "shock": "..3.."}),
        (WELL, {"state": ".3...", "shock": ".3..."}),
        (WELL, {"state": "1....", "model": "1...."}),
    )["all"]["triggers"]
    assert {name: [counts(each) for each in own.values()] for name, own in triggers.items()} == {
        # catches, alone, false alarms, pages, septic stays, other stays
        "shock": [(1, 2), (0, 2), (2, 3), (4, 7), (2, 2), (2, 3)],
        "model": [(2, 2), (1, 2), (1, 3), (3, 7), (2, 2), (2, 3)],
    }


def test_late_hours_against_early_ones():
    hour = np.arange(96)
    flagged = np.isin(hour, [11, 12, 24, 71, 72, 73, 74, 95])
    hours = alert_hours((WELL, {"state": "." * 96, "setting": "w" * 84 + "-" * 12}))
    found = late_against_early(hours, flagged, hours.without_sepsis)
    assert found == pytest.approx({"early": 1 / 12, "late": 3 / 12, "ratio": 3, "late_stays": 1})


@pytest.mark.parametrize(("count", "of"), [(0, 11), (3, 11), (40, 40), (81, 263)])
def test_a_share_of_stays_has_wilsons_interval(count, of):
    stays = np.arange(300)
    found = estimates({"share": Rate(stays < count, stays < of)})["share"]
    expected = binomtest(count, of).proportion_ci(method="wilson")
    assert (found["low"], found["high"]) == pytest.approx(tuple(expected), abs=1e-6)


def test_no_pages_at_all_is_not_called_certain():
    found = estimates({"pages": Rate(np.zeros(9), np.ones(9))})["pages"]
    assert found["value"] == 0
    assert np.isnan(found["high"])
