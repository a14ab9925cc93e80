"""Moves, events, the archive of purged stays, and the views of docs/reference/views.md."""

from alembic import op

revision = "0004"
down_revision = "0003"

TABLES = """
ALTER TABLE stays ADD started_at bigint, ADD ended_at bigint, ADD age double precision,
    ADD sex text;
UPDATE stays SET (started_at, ended_at, age, sex) = (
    SELECT * FROM json_to_record(body::json)
    AS stay (start bigint, "end" bigint, age double precision, sex text)
);
ALTER TABLE stays ALTER started_at SET NOT NULL;

CREATE TABLE moves (
    stay bigint,
    position integer,
    started_at bigint NOT NULL,
    ended_at bigint,
    ward text NOT NULL,
    bed text NOT NULL,
    setting text NOT NULL,
    PRIMARY KEY (stay, position)
);

CREATE TABLE events (
    source text,
    id text,
    patient text NOT NULL,
    encounter text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    status text NOT NULL,
    at bigint,
    ended_at bigint,
    amount double precision,
    unit text NOT NULL,
    rate double precision,
    rate_unit text NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (source, id)
);
CREATE INDEX ON events (source, patient);

CREATE TABLE archived_stays AS
SELECT pk, source, id, patient, patients, body, state, ward, started_at, ended_at, age, sex,
       monitored_since, admission_hour, closed_at
FROM stays WITH NO DATA;
ALTER TABLE archived_stays ADD PRIMARY KEY (pk), ALTER source SET NOT NULL, ALTER id SET NOT NULL,
    ALTER patient SET NOT NULL, ALTER patients SET NOT NULL, ALTER body SET NOT NULL,
    ALTER state SET NOT NULL, ALTER ward SET NOT NULL, ALTER started_at SET NOT NULL,
    ALTER monitored_since SET NOT NULL;
CREATE INDEX ON archived_stays (id);
CREATE INDEX ON archived_stays (closed_at);
CREATE INDEX ON archived_stays USING gin (patients) WITH (fastupdate = off);

CREATE TABLE archived_scores (
    stay bigint,
    layout bigint,
    format smallint,
    hour integer[] NOT NULL,
    data bytea[] NOT NULL,
    child boolean[] NOT NULL,
    status text[] NOT NULL,
    risk double precision[] NOT NULL,
    PRIMARY KEY (stay, layout, format)
);

CREATE TABLE archived_alerts (LIKE alerts, PRIMARY KEY (id)) WITH (toast_tuple_target = 256);
CREATE INDEX ON archived_alerts (stay);

CREATE TABLE archived_alert_events (
    LIKE alert_events,
    PRIMARY KEY (seq),
    FOREIGN KEY (alert) REFERENCES archived_alerts ON DELETE CASCADE
);
CREATE INDEX ON archived_alert_events (alert);
"""


def _both(query: str) -> str:
    """Over the live tables and over the archive, so that a filter reaches the indexes of each."""
    return f"{query.format('')} UNION ALL {query.format('archived_')}"


_STAYS = _both(
    """SELECT pk, source, id, patient, patients, state, ward, started_at, ended_at, age, sex
       FROM {0}stays"""
)
_STAY = "s.pk AS stay, s.source, s.id AS encounter, s.patient"
_HOUR = f"""{_STAY}, to_timestamp(r.hour * 3600::int8) AS time, r.hour - s.admission_hour AS hour,
            r.risk, r.status, r.child, r.hour < s.monitored_since AS backfilled"""
_ALERTS = _both(
    """SELECT id, stay, ward, score, priority, silent, state, value, threshold, version, raised_at,
              answer, answered_by, answered_at, reason, closed_at, (
                  SELECT min(at) FROM {0}alert_events WHERE alert = id
                  AND change IN ('acknowledged', 'snoozed', 'confirmed', 'dismissed')
              ) AS first_answer
       FROM {0}alerts"""
)

# A later revision adds columns with CREATE OR REPLACE, since DROP would lose a site's grants.
VIEWS = {
    "stays": f"""
        SELECT {_STAY}, state, ward, to_timestamp(started_at) AS started_at,
               to_timestamp(ended_at) AS ended_at, age, sex
        FROM ({_STAYS}) AS s""",
    "moves": f"""
        SELECT {_STAY}, m.ward, m.bed, m.setting, to_timestamp(m.started_at) AS started_at,
               to_timestamp(m.ended_at) AS ended_at
        FROM ({_STAYS}) AS s JOIN moves AS m ON m.stay = s.pk WHERE s.state != 'cancelled'""",
    "events": f"""
        SELECT own.pk AS stay, e.source, own.id AS encounter, e.patient, e.id AS event, kind, name,
               status, to_timestamp(at) AS time, to_timestamp(e.ended_at) AS ended_at, amount,
               nullif(unit, '') AS unit, rate, nullif(rate_unit, '') AS rate_unit
        FROM events AS e LEFT JOIN LATERAL (
            SELECT pk, id FROM ({_STAYS}) AS s
            WHERE s.source = e.source AND s.patients @> ARRAY[e.patient] AND s.state != 'cancelled'
            AND (s.id = e.encounter OR e.at BETWEEN s.started_at AND coalesce(s.ended_at, e.at))
            ORDER BY s.id = e.encounter DESC, s.started_at DESC LIMIT 1
        ) AS own ON true""",
    "alerts": f"""
        SELECT a.id AS alert, {_STAY}, a.ward, score, priority, silent, a.state, value, threshold,
               version, to_timestamp(raised_at) AS raised_at,
               to_timestamp(first_answer) AS first_answered_at,
               (first_answer - raised_at) / 60::float8 AS minutes_to_answer, answer, answered_by,
               to_timestamp(answered_at) AS answered_at, reason,
               to_timestamp(closed_at) AS closed_at
        FROM ({_ALERTS}) AS a JOIN ({_STAYS}) AS s ON s.pk = a.stay""",
    "alert_changes": _both(
        """SELECT alert, seq AS position, to_timestamp(at) AS time, change, state, priority,
                  detail::json ->> 'by' AS actor, detail::json ->> 'reason' AS reason
           FROM {0}alert_events"""
    ),
    "hourly_risks": f"""
        SELECT {_HOUR} FROM stays AS s JOIN scores AS r ON r.stay = s.pk
        WHERE s.state != 'cancelled'
        UNION ALL
        SELECT {_HOUR} FROM archived_stays AS s JOIN archived_scores AS a ON a.stay = s.pk,
        unnest(a.hour, a.risk, a.status, a.child) AS r (hour, risk, status, child)
        WHERE s.state != 'cancelled'""",
    "labels": f"""
        SELECT s.pk AS stay, r.source, r.encounter, r.patient, sepsis,
               to_timestamp(onset) AS onset, alerted
        FROM reviews AS r LEFT JOIN ({_STAYS}) AS s
        ON (s.source, s.id) = (r.source, r.encounter) AND s.patients @> ARRAY[r.patient]
        WHERE sepsis IS NOT NULL""",
}


def upgrade() -> None:
    op.get_bind().exec_driver_sql(TABLES)
    # Beside the tables, because a schema of their own needs a right that Sepsi's user may lack.
    for name, query in VIEWS.items():
        op.get_bind().exec_driver_sql(f"CREATE VIEW analytics_{name} AS {query}")
