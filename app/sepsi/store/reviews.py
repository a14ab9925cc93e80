"""Stays under review and their labels. A finished review outlives its stay."""

from typing import NamedTuple

from sepsi.store.alerts import lock_feed
from sepsi.store.database import Connection, one

_UNLABELLED = """r.sepsis IS NULL AND NOT EXISTS (
    SELECT FROM review_labels WHERE review = r.id AND reviewer = %(reviewer)s
)"""


class Verdict(NamedTuple):
    sepsis: bool
    onset: int | None


class Review(NamedTuple):
    id: int
    stay: int  # 0 once it is purged or withdrawn
    source: str
    patient: str
    number: str
    awaits_reviewer: bool


class Outcome(NamedTuple):
    id: int
    source: str
    encounter: str
    patient: str
    alerted: bool
    sepsis: bool
    onset: int | None


def add_sample(connection: Connection, alerted: int, quiet: int) -> list[tuple[str, str, bool]]:
    """Queue discharged stays at random. Returns each one's source, patient and whether it alerted.

    They are numbered in a second random order, so that an id does not give away an alert.
    """
    lock_feed(connection)  # purging holds it too
    rows = connection.execute(
        """WITH candidates AS (
               SELECT pk, source, id, patient,
                      EXISTS (SELECT FROM alerts WHERE stay = pk AND state != 'retracted'
                              AND (priority = 'high' OR silent)) AS alerted
               FROM stays AS s WHERE state = 'discharged' AND last_vital IS NOT NULL
               AND NOT EXISTS (SELECT FROM reviews WHERE source = s.source AND encounter = s.id)
           ), drawn AS (
               (SELECT * FROM candidates WHERE alerted ORDER BY random() LIMIT %s) UNION ALL
               (SELECT * FROM candidates WHERE NOT alerted ORDER BY random() LIMIT %s)
           )
           INSERT INTO reviews (stay, source, encounter, patient, alerted)
           SELECT * FROM drawn ORDER BY random() RETURNING source, patient, alerted""",
        [alerted, quiet],
    )
    return rows.fetchall()


def waiting_for(connection: Connection, reviewer: str) -> list[int]:
    query = f"SELECT id FROM reviews AS r WHERE {_UNLABELLED} ORDER BY id"
    return [id for (id,) in connection.execute(query, {"reviewer": reviewer}).fetchall()]


def find_review(connection: Connection, id: int, reviewer: str) -> Review | None:
    """Within a transaction, it stays locked against other reviewers."""
    connection.execute("SELECT FROM reviews WHERE id = %s FOR UPDATE", [id])
    row = connection.execute(
        f"""SELECT r.id, coalesce(s.pk, 0), r.source, r.patient, s.number, {_UNLABELLED}
            FROM reviews AS r LEFT JOIN stays AS s ON s.pk = r.stay AND s.state != 'cancelled'
            WHERE r.id = %(id)s""",
        {"id": id, "reviewer": reviewer},
    ).fetchone()
    return Review._make(row) if row else None


def add_label(connection: Connection, id: int, reviewer: str, verdict: Verdict) -> list[Verdict]:
    """Returns all of the review's labels, oldest first."""
    connection.execute(
        "INSERT INTO review_labels (review, reviewer, sepsis, onset) VALUES (%s, %s, %s, %s)",
        [id, reviewer, *verdict],
    )
    query = "SELECT sepsis, onset FROM review_labels WHERE review = %s ORDER BY seq"
    return list(map(Verdict._make, connection.execute(query, [id]).fetchall()))


def finish(connection: Connection, id: int, verdict: Verdict) -> None:
    connection.execute("UPDATE reviews SET sepsis = %s, onset = %s WHERE id = %s", [*verdict, id])


def delete_review(connection: Connection, id: int) -> None:
    connection.execute("DELETE FROM reviews WHERE id = %s", [id])


def count_reviews(connection: Connection) -> tuple[int, int]:
    """How many are unfinished, and how many finished."""
    query = "SELECT ARRAY[count(*) - count(sepsis), count(sepsis)] FROM reviews"
    unfinished, finished = one(connection, query)
    return unfinished, finished


def first_two_labels(connection: Connection) -> list[tuple[bool, bool]]:
    rows = connection.execute(
        """SELECT array_agg(sepsis ORDER BY seq) FROM review_labels
           GROUP BY review HAVING count(*) >= 2"""
    )
    return [(labels[0], labels[1]) for (labels,) in rows.fetchall()]


def outcomes(connection: Connection, source: str | None) -> list[Outcome]:
    rows = connection.execute(
        f"""SELECT {", ".join(Outcome._fields)} FROM reviews
            WHERE sepsis IS NOT NULL AND source = coalesce(%s, source) ORDER BY id""",
        [source],
    )
    return list(map(Outcome._make, rows.fetchall()))
