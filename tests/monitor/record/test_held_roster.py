"""What a pull keeps in memory changes nothing that is stored."""

import pytest

from sepsi.monitor.polling.pull import Pull
from sepsi.monitor.record.roster import Roster
from sepsi.simulator.hospital import Hospital
from sepsi.store.record.sources import change_version
from tests.support.deployment import HOUR, SEPTIC, START, Deployment

STORED = [
    "SELECT to_jsonb(stays) - 'pk' - 'uid' FROM stays ORDER BY id",
    "SELECT * FROM records ORDER BY kind, id",
    "SELECT id, pulled_from, reread_at FROM patients ORDER BY id",
    "SELECT id, hour, data FROM scores JOIN stays ON stay = pk ORDER BY 1, 2",
    """SELECT stays.id, score, first_hour, last_hour, severity, alerts.state, episode
       FROM alerts JOIN stays ON stay = pk ORDER BY 1, 2, 3""",
    """SELECT stays.id, bundles.started_at, position, i.state, due_at, done_at, note, weight
       FROM bundle_items AS i JOIN bundles ON bundle = bundles.id JOIN alerts ON alert = alerts.id
       JOIN stays ON stay = pk ORDER BY 1, 2, 3""",
]


@pytest.fixture
def loads(monkeypatch):
    """The connections on which a roster was loaded."""
    seen, load = [], Roster.load
    monkeypatch.setattr(Roster, "load", lambda db, *rest: seen.append(db) or load(db, *rest))
    return seen


def test_the_simulated_hospital_gives_the_same_as_with_nothing_kept(deploy, loads):
    holding = deploy()
    loading, hospital = deploy(store=holding.store), Hospital(holding.store, beds=12)
    for step in range(12):
        hour = step / 3
        holding.set_time(START + round(hour * HOUR))
        hospital.advance(holding.clock.now())
        if step == 2:
            holding.admit("new", hour - 1)
            holding.chart("new", hour, SEPTIC)
            holding.observe("new", hour, "6690-2", 21, "10*9/L")
        elif step == 5:  # within the hour for which its chart is kept
            holding.observe("new", hour, "2524-7", 4.5, "mmol/L")
        elif step == 8:
            holding.discharge("new", hour)
        change_version(loading.db, "default")
        for sepsi in (holding, loading):
            sepsi.cycle(full=step % 6 == 0)
        kept, loaded = ([s.db.execute(q).fetchall() for q in STORED] for s in (holding, loading))
        assert kept == loaded

    assert ("new", "4.5 mmol/L") in [(item[0], item[6]) for item in kept[-1]]
    assert loads.count(holding.db) <= 4
    assert loads.count(loading.db) == 12


def test_another_writer_is_noticed_even_if_it_was_killed(sepsi, monkeypatch):
    sepsi.admit("a")
    sepsi.cycle(1)
    sepsi.cycle(1.1, full=False)
    sepsi.admit("b")
    sepsi.chart("b", 1.1, SEPTIC)
    other = Deployment(sepsi.address, store=sepsi.store)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("sepsi.monitor.cycle.check_address", lambda *_: None)  # it has its own port
        patch.setattr("sepsi.monitor.cycle.check_patients", lambda *_: None)
        patch.setattr("sepsi.monitor.cycle.sources.save_source", killed)
        other.cycle(1.2)
    other.close()

    assert sepsi.cycles["default"].run_for(sepsi.db, {"p-b"}) == {"p-b"}
    assert [each["alert"]["encounter"] for each in sepsi.events("sepsi_plus")] == ["b"]


def test_a_pull_that_fails_leaves_nothing_in_memory(sepsi, loads, monkeypatch):
    sepsi.admit("a")
    sepsi.cycle(1)
    sepsi.chart("a", 1.1, SEPTIC)
    with monkeypatch.context() as patch:
        patch.setattr(Pull, "_verify_unlisted", lambda _: 1 / 0)
        sepsi.cycle(1.2, full=False, expect="failed")
    loads.clear()

    assert sepsi.cycle(1.3, full=False).alerts_raised
    assert loads == [sepsi.db]


def killed(*_):
    raise KeyboardInterrupt
