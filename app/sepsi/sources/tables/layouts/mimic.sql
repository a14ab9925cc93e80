-- MIMIC-IV, as the folders hosp/ and icu/. Read it with `--site mimic`.
-- Recognised by: hosp/admissions or admissions, hosp/d_labitems or d_labitems

CREATE MACRO mimic(list) AS 'http://mimic.mit.edu/fhir/mimic/CodeSystem/mimic-' || list;

INSERT INTO sepsi.people BY NAME
SELECT subject_id AS patient, gender AS sex, dod AS death,
    make_date(anchor_year::INT - anchor_age::INT, 1, 1) AS birth_date
FROM patients;

INSERT INTO sepsi.contacts BY NAME
SELECT subject_id AS patient, hadm_id AS encounter, 'IMP' AS class,
    admittime AS time, dischtime AS end_time,
    admission_location AS origin, discharge_location AS disposition
FROM admissions;

INSERT INTO sepsi.contacts BY NAME
SELECT subject_id AS patient, transfer_id AS encounter, 'EMER' AS class, hadm_id AS part_of,
    intime AS time, outtime AS end_time
FROM transfers WHERE eventtype = 'ED';

INSERT INTO sepsi.contacts BY NAME
SELECT subject_id AS patient, 'icu-' || stay_id AS encounter, 'ACUTE' AS class, hadm_id AS part_of,
    intime AS time, outtime AS end_time
FROM icustays;

INSERT INTO sepsi.moves BY NAME
SELECT subject_id AS patient, coalesce(hadm_id, transfer_id) AS encounter, careunit AS ward,
    intime AS time, outtime AS end_time
FROM transfers WHERE careunit IS NOT NULL;

INSERT INTO sepsi.results BY NAME
SELECT subject_id AS patient, hadm_id AS encounter, charttime AS time,
    mimic('d-labitems') AS system, itemid AS code,
    label || if(lower(fluid) = 'blood', '', ', ' || fluid) AS name,
    valuenum AS value, valueuom AS unit, labevents.value AS text
FROM labevents LEFT JOIN d_labitems USING (itemid);

INSERT INTO sepsi.results BY NAME
SELECT subject_id AS patient, hadm_id AS encounter, charttime AS time,
    mimic('chartevents-d-items') AS system, itemid AS code, label AS name,
    valuenum AS value, valueuom AS unit, chartevents.value AS text
FROM chartevents LEFT JOIN d_items USING (itemid);

INSERT INTO sepsi.results BY NAME
SELECT subject_id AS patient, hadm_id AS encounter, charttime AS time,
    mimic('d-items') AS system, itemid AS code, label AS name, value, valueuom AS unit
FROM outputevents LEFT JOIN d_items USING (itemid);

INSERT INTO sepsi.events BY NAME
SELECT subject_id AS patient, hadm_id AS encounter, 'dose' AS kind,
    starttime AS time, if(rate IS NOT NULL, endtime, NULL) AS end_time,
    mimic('medication-icu') AS system, itemid AS code, label AS name,
    if(statusdescription = 'Rewritten', 'withdrawn', ordercategorydescription) AS status,
    if(ordercategoryname LIKE '%Non IV%', 'enteral', NULL) AS route,
    amount, amountuom AS unit, rate, rateuom AS rate_unit
FROM inputevents LEFT JOIN d_items USING (itemid);

INSERT INTO sepsi.events BY NAME
SELECT subject_id AS patient, hadm_id AS encounter, 'medication_order' AS kind,
    starttime AS time, stoptime AS end_time, drug AS name, route
FROM prescriptions;

-- The medication record names no route, and also logs what is no dose.
INSERT INTO sepsi.events BY NAME
SELECT subject_id AS patient, hadm_id AS encounter, 'dose' AS kind, charttime AS time,
    coalesce(medication, drug) AS name, route,
    if(event_txt LIKE 'Not %', 'not_given', event_txt) AS status
FROM emar LEFT JOIN (
    SELECT pharmacy_id, min(drug) AS drug, min(route) AS route
    FROM prescriptions WHERE drug_type = 'MAIN' GROUP BY pharmacy_id
) USING (pharmacy_id)
WHERE NOT regexp_matches(coalesce(event_txt, ''), 'Stopped|Removed$|Assessed|Reconciliation|Read');

-- A test has a row for each organism and each antibiotic that was tried on it.
INSERT INTO sepsi.events BY NAME
SELECT DISTINCT subject_id AS patient, hadm_id AS encounter, 'culture' AS kind,
    coalesce(charttime, chartdate[:10]) AS time, storetime AS recorded,
    mimic('microbiology-test') AS system, test_itemid AS code, test_name AS name,
    spec_type_desc AS route, coalesce('growth of ' || org_name, comments) AS result
FROM microbiologyevents;

INSERT INTO sepsi.events BY NAME
SELECT subject_id AS patient, hadm_id AS encounter, 'procedure' AS kind,
    starttime AS time, endtime AS end_time, mimic('d-items') AS system, itemid AS code, label AS name
FROM procedureevents LEFT JOIN d_items USING (itemid);

INSERT INTO sepsi.diagnoses BY NAME
SELECT subject_id AS patient, hadm_id AS encounter, 'ICD' || icd_version AS system, icd_code AS code
FROM diagnoses_icd;
