"""The SQL of docs/how-to/analytics.md, run as the role that the page sets up."""

import re
import uuid
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo
from psycopg.errors import InsufficientPrivilege, ObjectNotInPrerequisiteState

from sepsi.clinical.record.facts import Event, Term
from sepsi.simulator import resources
from sepsi.store.database import connect, migrate, one
from sepsi.store.history.labels import outdate_labels
from sepsi.store.record.events import save_events
from sepsi.store.tables import metadata
from tests.support.deployment import HOUR, SEPTIC, START, lead_model

DOCS = Path(__file__).parents[2] / "docs"
GUIDE = (DOCS / "how-to/analytics.md").read_text()
PAGE = (DOCS / "reference/views.md").read_text()
GRANT, BY_WARD, HOURLY = re.findall(r"```sql\n(.*?)```", GUIDE, re.DOTALL)
VIEWS = re.findall(r"^\| `(analytics_\w+)`", PAGE, re.MULTILINE)
FEBRUARY = 31 * 24


def at(hour):
    return datetime.fromtimestamp(START + hour * HOUR, UTC)


def as_analyst(address):
    name = f"analyst_{uuid.uuid4().hex}"  # roles belong to the whole server
    with connect(address) as db:
        db.execute(re.sub(r"\banalyst\b", name, GRANT))
    return connect(make_conninfo(address, user=name, options="-c TimeZone=UTC"))


def answer(sepsi, name, action, hour, **body):
    sepsi.set_time(START + hour * HOUR)
    [id] = {e["alert"]["id"] for e in sepsi.events(lead_model()) if e["alert"]["encounter"] == name}
    sepsi.api.post(f"/v1/alerts/{id}/{action}", json=body).raise_for_status()


def everything(analyst):
    return {view: sorted(analyst.execute(f"SELECT * FROM {view}"), key=repr) for view in VIEWS}


@pytest.fixture
def sepsi(deploy, tmp_path):
    """Four stays in January, of which "123" moves after its alert. All leave at hour 6."""
    (site := tmp_path / "site.toml").write_text(f"[thresholds]\n{lead_model()} = 1e-6")
    sepsi = deploy(site=str(site))
    sepsi.store.put(resources.location("a", "North"), resources.location("b", "South", role="ICU"))
    for name, ward in {"123": "a", "slow": "a", "unanswered": "a", "south": "b"}.items():
        sepsi.admit(name, locations=[(ward, START, None)])
        sepsi.chart(name, 0.5, SEPTIC)
    sepsi.cycle(1)
    answer(sepsi, "123", "acknowledge", 1.25)
    answer(sepsi, "south", "snooze", 1.5, minutes=600)
    answer(sepsi, "slow", "dismiss", 1.75, reason="Known cause")
    answer(sepsi, "123", "confirm", 2)
    sepsi.admit("123", locations=[("a", START, START + 3 * HOUR), ("b", START + 3 * HOUR, None)])
    sepsi.chart("123", 3.5)
    sepsi.cycle(4)
    for name in ("123", "slow", "unanswered", "south"):
        sepsi.discharge(name, 6)
    sepsi.cycle(7)
    return sepsi


@pytest.fixture
def analyst(sepsi):
    with as_analyst(sepsi.address) as connection:
        yield connection


def test_alerts_by_ward_and_month_with_the_time_to_the_first_answer(sepsi, analyst):
    sepsi.admit("later", FEBRUARY, locations=[("a", START + FEBRUARY * HOUR, None)])
    sepsi.chart("later", FEBRUARY + 0.5, SEPTIC)
    sepsi.cycle(FEBRUARY + 1)

    assert one(sepsi.db, "SELECT array_agg(id) FROM stays") == ["later"]
    assert analyst.execute(BY_WARD).fetchall() == [
        ("North", date(2027, 1, 1), 3, 2, (15 + 45) / 2),
        ("South", date(2027, 1, 1), 1, 1, 30),
        ("North", date(2027, 2, 1), 1, 0, None),
    ]


def test_a_stays_hourly_risk_is_what_the_api_served(sepsi, analyst):
    served = [
        (datetime.fromisoformat(row["time"]), row["scores"][lead_model()]["value"], row["status"])
        for row in sepsi.history("123")
    ]

    assert [time for time, _, _ in served] == [at(hour) for hour in range(7)]
    assert analyst.execute(HOURLY).fetchall() == served


def test_moves_events_and_labels_are_shown_and_outlive_the_purge(sepsi, analyst):
    dose = Term(words=("Ceftriaxone",))
    given = [
        Event("timed", "p-123", "dose", dose, start=START + 2 * HOUR, amount=2, unit="g"),
        Event("named", "p-123", "order", recorded=START - HOUR, encounter="123"),
        Event("outside", "p-123", "order", recorded=START - HOUR),
    ]
    save_events(sepsi.db, "default", given)
    outdate_labels(sepsi.db, [1, 2, 3, 4])  # as a pull of those events does
    sepsi.cycle()
    sepsi.api.post("/v1/reviews", json={"with_alerts": 4, "without_alerts": 0})
    for name in "ab":
        reviewer = sepsi.client("clinician", name)
        for id in range(1, 5):
            label = {"sepsis": True, "onset": "2027-01-01T01:00:00Z"}
            reviewer.post(f"/v1/reviews/{id}/label", json=label).raise_for_status()

    def rows(columns, view):
        query = f"SELECT {columns} FROM analytics_{view} WHERE patient = 'p-123' ORDER BY 1"
        return analyst.execute(query).fetchall()

    assert rows("started_at, ended_at, ward, sex, round(age)", "stays") == [
        (at(0), at(6), "South", "female", 67)
    ]
    assert rows("started_at, ward, setting", "moves") == [
        (at(0), "North", "unknown"),
        (at(3), "South", "intensive_care"),
    ]
    assert rows("event, encounter, name, time, amount, unit", "events") == [
        ("named", "123", "", at(-1), None, None),
        ("outside", None, "", at(-1), None, None),
        ("timed", "123", "Ceftriaxone", at(2), 2, "g"),
    ]
    assert rows("sepsis, onset, stay IS NOT NULL", "labels") == [(True, at(1), True)]
    before = everything(analyst)
    assert all(before.values())

    sepsi.cycle(FEBRUARY)

    assert one(sepsi.db, "SELECT count(*) FROM stays") == 0
    assert everything(analyst) == before


def test_the_role_reads_nothing_else_and_changes_nothing(sepsi, analyst):
    assert not re.search("MRN-|Demo", str(everything(analyst)))
    for table in metadata.tables:
        with pytest.raises(InsufficientPrivilege):
            analyst.execute(f"SELECT FROM {table}")
    for view in VIEWS:
        with pytest.raises((InsufficientPrivilege, ObjectNotInPrerequisiteState)):
            analyst.execute(f"DELETE FROM {view}")


def test_a_user_who_may_only_create_tables_gets_every_view_as_documented(new_database):
    address = new_database("template1")
    with connect(address) as db:
        db.execute("CREATE ROLE modest LOGIN; GRANT CREATE ON SCHEMA public TO modest")
    migrate(make_conninfo(address, user="modest"))

    with as_analyst(address) as analyst:
        views = one(
            analyst, "SELECT array_agg(viewname::text) FROM pg_views WHERE viewowner = 'modest'"
        )
        assert sorted(views) == sorted(VIEWS)
        for view in VIEWS:
            [row] = [line for line in PAGE.splitlines() if line.startswith(f"| `{view}`")]
            columns = {each.name for each in analyst.execute(f"SELECT * FROM {view}").description}
            shared = {"stay", "source", "encounter", "patient"}
            assert columns - shared <= set(re.findall(r"`(\w+)`", row))
