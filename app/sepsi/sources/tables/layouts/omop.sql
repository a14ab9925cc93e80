-- The OMOP Common Data Model 5.4. CONCEPT turns its ids into LOINC, UCUM, RxNorm and ICD codes.
-- Recognised by: person, visit_occurrence

CREATE TABLE terms (id BIGINT, vocabulary TEXT, code TEXT, name TEXT, standard TEXT);
INSERT INTO terms
SELECT concept_id::BIGINT, vocabulary_id, concept_code, concept_name, vocabulary_id || '/' || concept_code
FROM concept WHERE concept_id::BIGINT <> 0;

CREATE TABLE wards (id BIGINT, ward TEXT);
INSERT INTO wards SELECT care_site_id::BIGINT, care_site_name FROM care_site;

INSERT INTO sepsi.people BY NAME
SELECT person_id AS patient,
    CASE gender_concept_id::INT WHEN 8507 THEN 'male' WHEN 8532 THEN 'female' END AS sex,
    coalesce(birth_datetime, try(make_date(
        year_of_birth::INT, coalesce(month_of_birth::INT, 1), coalesce(day_of_birth::INT, 1)
    ))::TEXT) AS birth_date
FROM person;

INSERT INTO sepsi.people BY NAME
SELECT person_id AS patient, coalesce(death_datetime, death_date) AS death FROM death;

-- 262 is an emergency visit with its admission, and 32037 intensive care. Other visits go by name.
INSERT INTO sepsi.contacts BY NAME
SELECT person_id AS patient, visit_occurrence_id AS encounter,
    CASE WHEN visit_concept_id::INT IN (9201, 262, 32037) THEN 'IMP'
        WHEN visit_concept_id::INT = 9203 THEN 'EMER' WHEN visit_concept_id::INT = 9202 THEN 'AMB'
        ELSE coalesce(name, visit_source_value, 'unknown') END AS class,
    coalesce(visit_start_datetime, visit_start_date) AS time,
    coalesce(visit_end_datetime, visit_end_date) AS end_time
FROM visit_occurrence LEFT JOIN terms ON id = visit_concept_id::BIGINT;

INSERT INTO sepsi.moves BY NAME
SELECT person_id AS patient, visit_occurrence_id AS encounter,
    coalesce(ward, visit_detail_source_value) AS ward,
    CASE visit_detail_concept_id::INT WHEN 32037 THEN 'intensive_care' WHEN 9203 THEN 'emergency' END AS setting,
    coalesce(visit_detail_start_datetime, visit_detail_start_date) AS time,
    coalesce(visit_detail_end_datetime, visit_detail_end_date) AS end_time
FROM visit_detail LEFT JOIN wards ON id = care_site_id::BIGINT;

INSERT INTO sepsi.moves BY NAME
SELECT person_id AS patient, visit_occurrence_id AS encounter, 'intensive_care' AS setting
FROM visit_occurrence WHERE visit_concept_id::INT = 32037;

INSERT INTO sepsi.results BY NAME
SELECT person_id AS patient, visit_occurrence_id AS encounter,
    coalesce(measurement_datetime, measurement_date || ' ' || measurement_time, measurement_date) AS time,
    coalesce(measurement_source_value, what.code, measurement_concept_id) AS code, what.standard, what.name,
    CASE WHEN operator_concept_id::INT IN (4171756, 4171754) THEN '<'
        WHEN operator_concept_id::INT IN (4172704, 4171755) THEN '>' ELSE '' END || value_as_number AS value,
    coalesce(units.code, unit_source_value) AS unit, coalesce(answer.name, value_source_value) AS text
FROM measurement
LEFT JOIN terms what ON what.id = measurement_concept_id::BIGINT
LEFT JOIN terms units ON units.id = unit_concept_id::BIGINT
LEFT JOIN terms answer ON answer.id = value_as_concept_id::BIGINT;

INSERT INTO sepsi.results BY NAME
SELECT person_id AS patient, visit_occurrence_id AS encounter,
    coalesce(observation_datetime, observation_date) AS time,
    coalesce(observation_source_value, what.code, observation_concept_id) AS code, what.standard, what.name,
    value_as_number AS value, coalesce(units.code, unit_source_value) AS unit,
    coalesce(answer.name, value_as_string) AS text
FROM observation
LEFT JOIN terms what ON what.id = observation_concept_id::BIGINT
LEFT JOIN terms units ON units.id = unit_concept_id::BIGINT
LEFT JOIN terms answer ON answer.id = value_as_concept_id::BIGINT;

-- 32818 and 38000180 are records of administration. The model has no column for a rate.
INSERT INTO sepsi.events BY NAME
SELECT person_id AS patient, visit_occurrence_id AS encounter,
    if(drug_type_concept_id::INT IN (32818, 38000180), 'dose', 'medication_order') AS kind,
    coalesce(drug_exposure_start_datetime, drug_exposure_start_date) AS time,
    coalesce(drug_exposure_end_datetime, if(kind = 'dose', NULL, drug_exposure_end_date)) AS end_time,
    drug_source_value AS code, what.standard, coalesce(what.name, drug_source_value) AS name,
    coalesce(way.name, route_source_value) AS route
FROM drug_exposure
LEFT JOIN terms what ON what.id = drug_concept_id::BIGINT
LEFT JOIN terms way ON way.id = route_concept_id::BIGINT;

INSERT INTO sepsi.events BY NAME
SELECT person_id AS patient, visit_occurrence_id AS encounter, 'procedure' AS kind,
    coalesce(procedure_datetime, procedure_date) AS time,
    coalesce(procedure_end_datetime, procedure_end_date) AS end_time,
    procedure_source_value AS code, standard, name
FROM procedure_occurrence LEFT JOIN terms ON id = procedure_concept_id::BIGINT;

-- The standard concept is SNOMED CT, and the source concept is usually the ICD code.
INSERT INTO sepsi.diagnoses BY NAME
SELECT person_id AS patient, visit_occurrence_id AS encounter, vocabulary AS system, code
FROM (
    SELECT *, unnest([condition_concept_id, condition_source_concept_id]) AS named
    FROM condition_occurrence
) JOIN terms ON id = named::BIGINT;
