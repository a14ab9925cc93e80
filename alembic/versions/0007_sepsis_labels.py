"""Computed sepsis labels, and their view."""

from alembic import op

revision = "0007"
down_revision = "0006"

_STAYS = "SELECT pk, source, id, patient, state FROM {0}stays"

STATEMENTS = f"""
CREATE TABLE sepsis_labels (
    stay bigint,
    definition text,
    body text NOT NULL,
    outdated boolean NOT NULL,
    PRIMARY KEY (stay, definition)
);

CREATE VIEW analytics_sepsis_labels AS
SELECT s.pk AS stay, s.source, s.id AS encounter, s.patient, definition, septic,
       to_timestamp(onset) AS onset, to_timestamp(suspected_infection) AS suspected_infection,
       present_on_admission, culture, to_timestamp(culture_time) AS culture_time, antimicrobial,
       to_timestamp(antimicrobial_time) AS antimicrobial_time, antimicrobial_days, organs,
       to_timestamp(organ_time) AS organ_time, sofa, sofa_baseline, codes, reason
FROM ({_STAYS.format("")} UNION ALL {_STAYS.format("archived_")}) AS s
JOIN sepsis_labels AS l ON l.stay = s.pk,
json_to_record(l.body::json) AS label (
    septic boolean, onset bigint, suspected_infection bigint, present_on_admission boolean,
    culture text, culture_time bigint, antimicrobial text, antimicrobial_time bigint,
    antimicrobial_days integer, organs text[], organ_time bigint, sofa integer,
    sofa_baseline integer, codes text[], reason text
)
WHERE s.state = 'discharged';
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(STATEMENTS)
