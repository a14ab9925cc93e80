"""Sources, stays, measurements, scores, alerts, keys, audit and models.

Integer times are seconds since the epoch; hours and days count from it too.
"""

from alembic import op

revision = "0001"
down_revision = None

SCHEMA = """
CREATE TABLE sources (
    name text PRIMARY KEY,
    census_at bigint,
    listed_at bigint,
    attempted_at bigint,
    succeeded_at bigint,
    newest_data bigint,
    outcome text,
    problem text,
    unavailable text[] NOT NULL,
    offered text[] NOT NULL DEFAULT '{}',
    active_stays integer NOT NULL
);

CREATE TABLE census (source text, reference text, PRIMARY KEY (source, reference));

CREATE TABLE records (
    source text,
    kind text,
    id text,
    patient text NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (source, kind, id)
);
CREATE INDEX ON records (source, patient);

CREATE TABLE patients (
    source text,
    id text,
    pulled_from bigint NOT NULL,
    pulled_at bigint NOT NULL,
    reread_at bigint NOT NULL,
    PRIMARY KEY (source, id)
) WITH (fillfactor = 45);

CREATE TABLE measurements (
    source text,
    patient bigint,
    day integer,
    encounter bigint,
    data bytea NOT NULL,
    records bytea NOT NULL,
    PRIMARY KEY (source, patient, day, encounter)
) WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02);
ALTER TABLE measurements ALTER data SET STORAGE EXTERNAL, ALTER records SET STORAGE EXTERNAL;

-- Every cycle updates every open stay. The spare room keeps those updates within their pages.
CREATE TABLE stays (
    pk bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source text NOT NULL,
    id text NOT NULL,
    patient text NOT NULL,
    patients text[] NOT NULL,
    body text NOT NULL,
    state text NOT NULL,
    closed_at bigint,
    ward text NOT NULL,
    bed text NOT NULL,
    name text NOT NULL,
    number text NOT NULL,
    watched_since integer NOT NULL,
    heard_hour integer NOT NULL,
    heard_at bigint,
    rescore_from integer,
    corrected boolean NOT NULL,
    failed boolean NOT NULL DEFAULT false,
    admission_hour integer,
    scored_hour integer,
    layout bigint,
    status text NOT NULL DEFAULT 'withheld',
    risk double precision,
    last_vital bigint,
    window_day integer,
    uid uuid NOT NULL UNIQUE DEFAULT gen_random_uuid(),  -- of its RiskAssessment
    UNIQUE (source, id)
) WITH (fillfactor = 45);
CREATE INDEX ON stays (id);
CREATE INDEX ON stays USING gin (patients) WITH (fastupdate = off);
CREATE INDEX ON stays (closed_at);
CREATE INDEX ON stays (state, pk);

-- These two have no foreign key, whose check on each row would slow the cycle. Purging clears them.
CREATE TABLE windows (stay bigint PRIMARY KEY, day integer NOT NULL, carried bytea NOT NULL);
ALTER TABLE windows ALTER carried SET STORAGE EXTERNAL;
CREATE TABLE scores (
    stay bigint,
    hour integer,
    layout bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (stay, hour)
) WITH (autovacuum_vacuum_scale_factor = 0.02);

CREATE TABLE layouts (id bigint PRIMARY KEY, body text NOT NULL);

CREATE TABLE alerts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    stay bigint NOT NULL REFERENCES stays ON DELETE CASCADE,
    score text NOT NULL,
    priority text NOT NULL,
    state text NOT NULL DEFAULT 'open',
    first_hour integer NOT NULL,
    last_hour integer NOT NULL,
    baseline double precision,
    reference double precision NOT NULL,
    value double precision NOT NULL,
    threshold double precision NOT NULL,
    version text,
    evidence text NOT NULL,
    raised_at bigint NOT NULL,
    opened_at bigint NOT NULL,
    uid uuid NOT NULL UNIQUE DEFAULT gen_random_uuid(),  -- of its Flag
    silent boolean NOT NULL,
    escalated boolean NOT NULL DEFAULT false,
    snoozed_until bigint,
    answer text,
    answered_by text,
    answered_at bigint,
    reason text,
    closed_at bigint
) WITH (fillfactor = 70, toast_tuple_target = 256);
CREATE INDEX ON alerts (stay, closed_at);
CREATE INDEX ON alerts (priority) WHERE closed_at IS NULL;

CREATE TABLE alert_events (
    seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    alert bigint NOT NULL REFERENCES alerts ON DELETE CASCADE,
    change text NOT NULL,
    state text NOT NULL,
    detail text NOT NULL,
    at bigint NOT NULL,
    -- The alert's changeable fields, as this change left them
    priority text NOT NULL,
    silent boolean NOT NULL,
    escalated boolean NOT NULL,
    snoozed_until bigint,
    answer text,
    answered_by text,
    answered_at bigint,
    reason text
);
CREATE INDEX ON alert_events (alert);

CREATE TABLE targets (
    name text PRIMARY KEY,
    source text,
    cursor bigint NOT NULL,
    enrolled_at double precision NOT NULL,
    paused_until double precision NOT NULL DEFAULT 0
);

CREATE TABLE deliveries (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    target text NOT NULL REFERENCES targets ON DELETE CASCADE,
    event bigint NOT NULL REFERENCES alert_events ON DELETE CASCADE,
    alert bigint NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    queued_at double precision NOT NULL,
    due_at double precision NOT NULL,
    UNIQUE (target, alert, event)
);
CREATE INDEX ON deliveries (event);
CREATE INDEX ON deliveries (target, attempts, event);

CREATE TABLE written_risks (
    stay bigint PRIMARY KEY REFERENCES stays ON DELETE CASCADE,
    digest bytea,
    tried_at bigint NOT NULL
);

CREATE TABLE cds_cards (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    alert bigint NOT NULL REFERENCES alerts ON DELETE CASCADE,
    event bigint NOT NULL,
    caller text NOT NULL,
    viewer text NOT NULL,
    taken text[] NOT NULL DEFAULT '{}'
);
CREATE INDEX ON cds_cards (alert);

CREATE TABLE cds_tokens (digest bytea PRIMARY KEY, expires_at bigint NOT NULL);
CREATE INDEX ON cds_tokens (expires_at);

CREATE TABLE metrics (
    name text,
    labels text[],
    owner text NOT NULL,
    value double precision NOT NULL,
    PRIMARY KEY (name, labels)
);

CREATE TABLE api_keys (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    role text NOT NULL,
    digest bytea NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);
CREATE UNIQUE INDEX ON api_keys (name) WHERE revoked_at IS NULL;

CREATE TABLE sessions (
    digest bytea PRIMARY KEY,
    name text NOT NULL,
    role text NOT NULL,
    subject text NOT NULL,
    key bigint REFERENCES api_keys,
    link boolean NOT NULL,
    expires_at timestamptz NOT NULL
);

-- Labels cost clinicians' time, so a finished review stays when its stay is purged.
CREATE TABLE reviews (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    stay bigint UNIQUE REFERENCES stays ON DELETE SET NULL,
    source text NOT NULL,
    encounter text NOT NULL,
    patient text NOT NULL,
    alerted boolean NOT NULL,
    sepsis boolean,
    onset bigint,
    UNIQUE (source, encounter)
);

CREATE TABLE review_labels (
    seq bigint GENERATED ALWAYS AS IDENTITY,
    review bigint REFERENCES reviews ON DELETE CASCADE,
    reviewer text,
    sepsis boolean NOT NULL,
    onset bigint,
    PRIMARY KEY (review, reviewer)
);

CREATE TABLE audit (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    actor text NOT NULL,
    action text NOT NULL,
    patients text[] NOT NULL,
    detail text NOT NULL
);
CREATE INDEX ON audit (at);

CREATE TABLE models (
    name text,
    version text,
    card text NOT NULL,
    weights bytea NOT NULL,
    shadow boolean NOT NULL DEFAULT false,
    added_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (name, version)
);

CREATE TABLE promotions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    version text NOT NULL,
    FOREIGN KEY (name, version) REFERENCES models
);
"""


def upgrade() -> None:
    op.get_bind().exec_driver_sql(SCHEMA)
