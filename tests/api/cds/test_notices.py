"""No card must mean that the patient is screened, and has no alert to answer."""

from tests.api.cds.test_hooks import cards
from tests.support.deployment import HOUR, SEPTIC, START


def reasons(sepsi, patient):
    found = cards(sepsi, patient)
    assert all(len(each["summary"]) < 140 for each in found)
    return [each["summary"].partition(": ")[2] for each in found if "uuid" not in each]


def test_a_patient_who_cannot_be_screened_gets_a_card_that_says_why(sepsi):
    for name in ("well", "stale", "unreadable", "failed", "unsynced", "gone"):
        sepsi.admit(name)
    for name in ("well", "failed", "unsynced"):
        sepsi.chart(name, 13.5)
    sepsi.chart("stale", 0.5)
    sepsi.observe("unreadable", 13.5, "8867-4", 72, "furlongs")
    sepsi.cycle(13.6)
    sepsi.discharge("gone", 13.7)
    sepsi.cycle(14)
    sepsi.db.execute("UPDATE stays SET failed = true WHERE id = 'failed'")
    sepsi.db.execute("UPDATE stays SET synced_at = %s WHERE id = 'unsynced'", [START])

    assert [cards(sepsi, name) for name in ("p-well", "p-gone", "outpatient")] == [[], [], []]
    assert [
        reasons(sepsi, f"p-{name}") for name in ("stale", "unreadable", "failed", "unsynced")
    ] == [
        ["it has no set of vital signs from the last 12 hours"],
        ["it has no vital signs that it can read"],
        ["their data could not be scored"],
        ["their latest data could not be read"],
    ]


def test_with_the_feed_down_everyone_gets_a_card_beside_any_alert(sepsi):
    sepsi.admit("well")
    sepsi.admit("ill")
    sepsi.chart("well", 0.5)
    sepsi.chart("ill", 0.5, SEPTIC)
    sepsi.cycle(1)
    sepsi.set_time(START + 5 * HOUR)

    for patient in ("p-well", "p-ill", "just-admitted"):
        assert reasons(sepsi, patient) == ["its data feed is down"]
    assert ["uuid" in each for each in cards(sepsi, "p-ill")] == [True, False]

    name = sepsi.db.info.dbname
    sepsi.db.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    sepsi.db.execute(
        """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
           WHERE datname = current_database() AND pid <> pg_backend_pid()"""
    )
    for _ in range(2):  # first without a connection, then with one that cannot write
        assert reasons(sepsi, "p-ill") == ["its database is not working, so no alert can be shown"]
