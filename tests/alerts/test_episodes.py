"""A course has one character an hour: the severity 1 to 3, `.` for normal vital signs, a space
for none, `c` for a normal repeat that clears a low reading, and `x` for shock under comfort care.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sepsi.alerts.assessment import Assessment
from sepsi.alerts.episodes import Episode, Hour, Track, follow, has_grounds
from sepsi.alerts.replay import replay
from tests.support.charts import chart

MARKS = {
    " ": (0, False, False, False),
    ".": (0, True, False, False),
    "c": (0, True, True, False),
    "x": (3, True, False, True),
} | {str(severity): (severity, True, False, False) for severity in (1, 2, 3)}


def replayed(course, hours=None):
    """The state in each hour, and the hours that page."""
    severity, *flags = map(np.array, zip(*(MARKS[mark] for mark in course), strict=True))
    hours = chart(until=len(course) - 1) if hours is None else hours
    result = replay(hours, Assessment({"any": severity}, *flags, finding=None))
    states = "".join(str(state or "-") for state in result.severity.tolist())
    return states, np.flatnonzero(result.page).tolist()


def track(course, start=0, **details):
    hours = [Hour(start + at, *MARKS[mark]) for at, mark in enumerate(course)]
    return Track(hours, **{"complete_hour": hours[-1].hour} | details)


@pytest.mark.parametrize(
    ("course", "states", "pages"),
    [
        (".1.2.3.", "-112233", [3, 5]),
        ("3212321", "3333333", [0]),
        ("2......2", "22222222", [0]),
        ("2.......2", "2222222-2", [0, 8]),
        ("2            2", "22222222222222", [0]),
        ("2.           2", "22222222222222", [0]),
        ("2         . .   .", "2222222222222222-", [0]),
        ("1c1", "1-1", []),
        ("11c", "111", []),
        ("2c", "22", [0]),
        ("xxx", "111", []),
        ("2xx3", "2113", [0, 3]),
        ("3" + "1" * 24 + "3", "3" * 26, [0]),
        ("3" + "1" * 25 + "3", "3" * 25 + "23", [0, 26]),
        ("3" + " " * 25 + "3", "3" * 27, [0]),
    ],
)
def test_a_course(course, states, pages):
    assert replayed(course) == (states, pages)


@given(st.text("123..  cx", min_size=1, max_size=40), st.data())
def test_hours_scored_again_and_again_page_as_they_do_once(course, data):
    episode, states, pages = None, "", []
    for hour, mark in enumerate(course):
        # The hour begins empty, may bring normal vital signs, and then what it ends with.
        steps = [" ", *data.draw(st.sampled_from([[], ["."]] if mark in "123" else [[]])), mark]
        for step, now in enumerate(steps, 1):
            first = max(hour - data.draw(st.sampled_from([0, 0, 0, 1, 3, 40])), 0)
            complete = hour if step == len(steps) else hour - 1
            before = episode.severity if episode else 0
            hours = track(course[first:hour] + now, first, complete_hour=complete)
            ending, episode = follow(episode, hours)
            if episode and episode.severity > max(1, 0 if ending else before):
                pages.append(hour)
        states += str(int(episode.severity)) if episode else "-"

    assert (states, pages) == replayed(course)


@pytest.mark.parametrize(
    ("course", "state"),
    [("333", 3), ("3.  ", None), ("33.", None), ("3.1", 1), ("3.3", 3)],
)
def test_the_hours_before_a_patient_was_first_seen_raise_nothing(course, state):
    now = len(course) - 1
    _, episode = follow(None, track(course, monitored_since=now, synced_hour=now))
    assert (episode and episode.severity) == state


def test_an_episode_that_came_and_went_during_an_outage_raises_nothing():
    assert follow(None, track("3.......")) == (None, None)


@pytest.mark.parametrize(
    ("announced", "again", "corrected", "ending", "state"),
    [
        (2, ".", False, None, 2),
        (2, ".", True, "data_corrected", None),
        (2, "1", True, "data_corrected", 1),
        (3, "2", True, None, 2),
        (3, "2", False, None, 3),
        (1, ".", False, "cleared", None),
        (1, ".", True, "data_corrected", None),
    ],
)
def test_an_hour_that_loses_its_trigger(announced, again, corrected, ending, state):
    found, episode = follow(Episode((5,) * announced, 5), track(again, 5, corrected=corrected))
    assert (found, episode and episode.severity) == (ending, state)


def test_grounds_are_judged_only_by_the_policy_and_hours_that_gave_them():
    announced, corrected = Episode((2, 5), 5), track(".", 5, corrected=True)
    assert follow(announced, corrected, retractable=False)[0] is None
    assert not has_grounds(announced, corrected)
    assert has_grounds(announced, track(".", 6, corrected=True))
