import numpy as np

from sepsi.alerts.episodes import QUIET_HOURS
from sepsi.alerts.policy import Policy
from sepsi.alerts.replay import replay, score_alerts
from sepsi.risk.model import shipped_models
from sepsi.risk.scorer import Scorer
from sepsi.runtime.clock import to_iso
from sepsi.site import Site, load_site
from tests.support.charts import hours_of, read
from tests.support.deployment import HOUR, SEPTIC, WELL
from tests.support.parity import KINDS
from tests.support.ward import ILL, UNWELL, paged


def test_an_alert_survives_a_short_dip_but_not_the_quiet_hours_or_a_new_stay():
    flagged = np.array([1, *[0] * (QUIET_HOURS - 1), 1, *[0] * QUIET_HOURS, 1, 1]) > 0
    stay = np.append(np.zeros(len(flagged) - 1, int), 1)
    first, last = score_alerts(stay, flagged * 1.0, flagged)
    assert first.tolist() == [0, 2 * QUIET_HOURS + 1, 2 * QUIET_HOURS + 2]
    assert last.tolist() == [QUIET_HOURS, 2 * QUIET_HOURS + 1, 2 * QUIET_HOURS + 2]


def test_a_score_that_stays_up_and_rises_again_is_one_alert():
    value = np.repeat([0.0, 2, 4], 12)
    baseline = np.append(np.zeros(3), value[:-3])
    first, last = score_alerts(np.zeros(36, int), value, value - baseline >= 2, baseline, 2)
    assert (first.tolist(), last.tolist()) == ([12], [35])


def test_the_service_and_the_replay_raise_the_same_alerts(sepsi):
    random, names = np.random.default_rng(3), "abcdef"
    for name in names:
        sepsi.admit(name)
    for hour in range(48):
        for name in names:
            if hour in (0, 47) or random.random() < 0.5:
                sepsi.chart(name, hour + 0.5, SEPTIC if random.random() < 0.15 else WELL)
            if random.random() < 0.1:
                sepsi.observe(name, hour + 0.5, "777-3", int(random.integers(10, 200)), "10*9/L")
        sepsi.cycle(hour + 1)
    hours = hours_of(read(*(each for kind in KINDS for each in sepsi.store.all(kind))))

    scores = Scorer(shipped_models(), Site()).score(hours)

    def place(row):
        return hours.timeline.stays[hours.stay[row]].id, to_iso(int(hours.hour[row]) * HOUR)

    replayed = [
        (name, *place(row))
        for name, each in scores.results.items()
        if not each.definition.leads
        for row in score_alerts(
            hours.stay, each.value, each.crossed, each.baseline, each.definition.threshold
        )[0]
    ]

    raised = [e["alert"] for e in sepsi.events() if e["change"] == "raised"]
    informing = [(a["score"], a["encounter"], a["time"]) for a in raised if a["priority"] == "info"]
    assert sorted(informing) == sorted(replayed)
    assert {"sofa", "qsofa"} <= {name for name, *_ in replayed}

    pages = np.flatnonzero(replay(hours, Policy(Site()).assess(scores)).page)
    assert sorted(paged(sepsi)) == sorted(map(place, pages))
    assert len(pages) > len(names)


def test_pulls_within_the_hour_page_in_the_hours_that_a_file_does(deploy, rules):
    sepsi, random = deploy(site=rules()), np.random.default_rng(5)
    names, states = (
        "abcdefgh",
        [WELL, UNWELL, ILL, SEPTIC, WELL | {"systolic": 70, "diastolic": 40}],
    )
    for name in names:
        sepsi.admit(name)
    for minute in range(0, 30 * 60 + 1, 20):
        for name in names:
            if minute in (0, 30 * 60) or random.random() < 0.35:
                vitals = states[random.choice(5, p=[0.88, 0.03, 0.03, 0.03, 0.03])]
                sepsi.chart(name, minute / 60, vitals)
        sepsi.cycle(minute / 60)
    hours = hours_of(read(*(each for kind in KINDS for each in sepsi.store.all(kind))))

    site = load_site(sepsi.settings.site)
    page = replay(hours, Policy(site).assess(Scorer([], site).score(hours))).page
    due = [
        (hours.timeline.stays[stay].id, to_iso(hour * HOUR))
        for stay, hour in zip(hours.stay[page].tolist(), hours.hour[page].tolist(), strict=True)
    ]
    assert set(paged(sepsi)) == set(due)
    assert len(due) > len(names)
