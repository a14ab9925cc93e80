"""A patient's alert carries its episode, severity, triggers and reason."""

from alembic import op

revision = "0005"
down_revision = "0004"

# {0} is empty for the live tables, and `archived_` for the archive.
STATUS = """ADD severity text, ADD triggers text NOT NULL DEFAULT '', ADD grounds text,
            ADD comfort_care boolean NOT NULL DEFAULT false"""
TABLES = f"""
ALTER TABLE {{0}}alerts {STATUS}, ADD trigger text, ADD episode text, ADD policy text;
ALTER TABLE {{0}}alert_events {STATUS};

UPDATE {{0}}alerts SET severity = 'high',
    trigger = CASE WHEN version IS NULL THEN 'phoenix' ELSE 'model' END,
    triggers = CASE WHEN version IS NULL THEN 'phoenix' ELSE 'model' END,
    grounds = CASE WHEN version IS NULL THEN 'Phoenix score ' || value
                   ELSE 'The model''s risk reached its threshold' END,
    episode = json_build_object('reached', ARRAY[first_hour, first_hour], 'last_hour', last_hour)
WHERE priority = 'high' OR silent;
UPDATE {{0}}alert_events SET (severity, triggers, grounds) = (a.severity, a.triggers, a.grounds)
FROM {{0}}alerts AS a WHERE a.id = alert AND a.severity IS NOT NULL;
"""
ARCHIVE = """ALTER TABLE {} ALTER triggers DROP DEFAULT, ALTER comfort_care DROP DEFAULT"""

# An open alert gets no states yet. Its stay's last two hours are scored again, and it takes the
# state that they show, so that nobody is paged twice for what was already known.
OPEN_ALERTS = """
UPDATE alerts SET episode = json_build_object(
    'reached', ARRAY[]::int[], 'last_hour', coalesce(scored_hour, last_hour)
) FROM stays WHERE pk = stay AND severity IS NOT NULL AND alerts.closed_at IS NULL;
UPDATE stays SET rescore_from = least(rescore_from, scored_hour - 1)
WHERE pk IN (SELECT stay FROM alerts WHERE severity IS NOT NULL AND closed_at IS NULL);
ALTER TABLE targets ADD review boolean NOT NULL DEFAULT false;
"""

_ALERTS = """
    SELECT id, stay, ward, score, priority, silent, state, value, threshold, version, raised_at,
           answer, answered_by, answered_at, reason, closed_at, severity, trigger, triggers,
           grounds, comfort_care, (
               SELECT min(at) FROM {0}alert_events WHERE alert = id AND at >= raised_at
               AND detail::json ->> 'by' IS NOT NULL
           ) AS first_answer
    FROM {0}alerts"""
_STAYS = "SELECT pk, source, id, patient FROM {0}stays"
VIEW = f"""
    CREATE OR REPLACE VIEW analytics_alerts AS
    SELECT a.id AS alert, s.pk AS stay, s.source, s.id AS encounter, s.patient, a.ward, score,
           priority, silent, a.state, value, threshold, version,
           to_timestamp(raised_at) AS raised_at, to_timestamp(first_answer) AS first_answered_at,
           (first_answer - raised_at) / 60::float8 AS minutes_to_answer, answer, answered_by,
           to_timestamp(answered_at) AS answered_at, reason, to_timestamp(closed_at) AS closed_at,
           severity, trigger, string_to_array(triggers, ' ') AS triggers, grounds, comfort_care
    FROM ({_ALERTS.format("")} UNION ALL {_ALERTS.format("archived_")}) AS a
    JOIN ({_STAYS.format("")} UNION ALL {_STAYS.format("archived_")}) AS s ON s.pk = a.stay"""


def upgrade() -> None:
    run = op.get_bind().exec_driver_sql
    for prefix in ("", "archived_"):
        run(TABLES.format(prefix))
    for table in ("archived_alerts", "archived_alert_events"):
        run(ARCHIVE.format(table))
    run(OPEN_ALERTS)
    run(VIEW)
