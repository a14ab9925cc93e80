-- The Medical Event Data Standard: data/ and metadata/codes.parquet. The standard fixes the
-- columns and the codes for birth and death. Other codes are those of its ETL for MIMIC-IV.
-- Recognised by: data, metadata/codes

CREATE VIEW facts AS
SELECT *, subject_id AS patient, string_split(code, '//') AS part, part[1] AS topic FROM (
    FROM data UNION ALL BY NAME
    SELECT NULL::TEXT AS numeric_value, NULL::TEXT AS text_value, NULL::TEXT AS unit,
        NULL::TEXT AS hadm_id, NULL::TEXT AS order_id, NULL::TEXT AS route,
        NULL::TEXT AS ordercategorydescription
    WHERE false
);

CREATE TABLE meanings AS
SELECT code, min(description) AS name, min(coalesce(
    list_filter(parent_codes, lambda parent: parent LIKE 'LOINC/%')[1], parent_codes[1]
)) AS standard
FROM (FROM codes UNION ALL BY NAME SELECT NULL::TEXT AS description, []::TEXT[] AS parent_codes)
GROUP BY code;

INSERT INTO sepsi.people BY NAME
SELECT patient, min(time[:10]) FILTER (topic = 'MEDS_BIRTH') AS birth_date,
    min(time) FILTER (topic = 'MEDS_DEATH') AS death,
    min(part[2]) FILTER (topic IN ('GENDER', 'SEX')) AS sex
FROM facts WHERE topic IN ('MEDS_BIRTH', 'MEDS_DEATH', 'GENDER', 'SEX') GROUP BY patient;

-- An admission lasts until the next discharge, and a transfer until the next transfer.
CREATE TABLE spells AS
SELECT patient, hadm_id, time, topic, part, lead(time) OVER (
    PARTITION BY patient, split_part(topic, '_', 1), hadm_id ORDER BY time, topic
) AS end_time
FROM facts
WHERE topic IN ('HOSPITAL_ADMISSION', 'HOSPITAL_DISCHARGE', 'ICU_ADMISSION', 'ICU_DISCHARGE', 'TRANSFER_TO');

INSERT INTO sepsi.contacts BY NAME
SELECT patient, coalesce(hadm_id, patient || ' ' || time) AS encounter, 'IMP' AS class, time, end_time
FROM spells WHERE topic = 'HOSPITAL_ADMISSION';

INSERT INTO sepsi.contacts BY NAME
SELECT patient, patient || ' ED ' || time AS encounter, 'EMER' AS class, hadm_id AS part_of, time,
    if(hadm_id IS NULL, NULL, end_time) AS end_time
FROM spells WHERE topic = 'TRANSFER_TO' AND part[2] = 'ED';

INSERT INTO sepsi.contacts BY NAME
SELECT patient, patient || ' ICU ' || time AS encounter, 'ACUTE' AS class, hadm_id AS part_of, time, end_time
FROM spells WHERE topic = 'ICU_ADMISSION';

INSERT INTO sepsi.moves BY NAME
SELECT patient, hadm_id AS encounter, part[3] AS ward, time, end_time
FROM spells WHERE topic = 'TRANSFER_TO' AND part[2] <> 'discharge' AND hadm_id IS NOT NULL;

-- A code is either LAB//item//unit, or a standard one such as LOINC/8867-4, or a local one.
INSERT INTO sepsi.results BY NAME
SELECT patient, hadm_id AS encounter, time, name,
    if(topic IN ('LAB', 'SUBJECT_FLUID_OUTPUT'), part[2], code) AS code,
    coalesce(standard, code) AS standard, numeric_value AS value, text_value AS text,
    coalesce(unit, nullif(part[3], 'UNK')) AS unit
FROM facts LEFT JOIN meanings USING (code)
WHERE time IS NOT NULL AND coalesce(numeric_value, text_value) IS NOT NULL
    AND topic NOT IN ('INFUSION_START', 'INFUSION_END');

INSERT INTO sepsi.events BY NAME
SELECT patient, min(hadm_id) AS encounter, 'dose' AS kind, part[2] AS code, min(name) AS name,
    min(time) AS time, min(ordercategorydescription) AS status,
    min(numeric_value) FILTER (topic = 'INFUSION_START') AS rate,
    min(unit) FILTER (topic = 'INFUSION_START') AS rate_unit,
    min(numeric_value) FILTER (topic = 'INFUSION_END') AS amount,
    min(unit) FILTER (topic = 'INFUSION_END') AS unit,
    if(rate IS NULL, NULL, max(time) FILTER (topic = 'INFUSION_END')) AS end_time
FROM facts LEFT JOIN meanings USING (code) WHERE topic IN ('INFUSION_START', 'INFUSION_END')
GROUP BY patient, part[2], coalesce(order_id, time);

INSERT INTO sepsi.events BY NAME
SELECT patient, hadm_id AS encounter, time, route,
    if(part[2] = 'START', 'medication_order', 'dose') AS kind,
    if(part[2] = 'START', part[3], part[2]) AS name,
    CASE WHEN part[2] <> 'START' THEN if(part[3] LIKE 'Not %', 'not_given', part[3]) END AS status
FROM facts WHERE topic = 'MEDICATION' AND (part[2] = 'START' OR part[2] <> 'STOP'
    AND NOT regexp_matches(coalesce(part[3], ''), 'Stopped|Removed$|Assessed|Reconciliation|Read'));

INSERT INTO sepsi.diagnoses BY NAME
SELECT patient, hadm_id AS encounter, time, part[2] || part[3] AS system, part[4] AS code
FROM facts WHERE topic = 'DIAGNOSIS';
