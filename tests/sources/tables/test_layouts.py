"""OMOP's columns and concept ids are those of the CDM 5.4 specification."""

import duckdb
import pytest

from sepsi.clinical.infection.definitions import label_cohort
from sepsi.clinical.record.measurements import Flag
from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.sources.files import is_input
from tests.support.tables import read, values, write

OMOP = {
    "PERSON.csv": """\
person_id,gender_concept_id,year_of_birth,month_of_birth,day_of_birth,birth_datetime
1,8532,1950,,,
""",
    "visit_occurrence.csv": """\
visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_start_datetime,\
visit_end_date,visit_end_datetime,visit_source_value
10,1,9201,2024-03-14,2024-03-14 08:00:00,2024-03-20,,
11,1,9202,2024-04-14,,2024-04-14,,
""",
    "visit_detail.csv": """\
person_id,visit_occurrence_id,visit_detail_concept_id,visit_detail_start_date,\
visit_detail_start_datetime,visit_detail_end_date,visit_detail_end_datetime,care_site_id,\
visit_detail_source_value
1,10,32037,2024-03-15,2024-03-15 10:00:00,2024-03-16,2024-03-16 10:00:00,5,
""",
    "care_site.csv": "care_site_id,care_site_name\n5,4 West\n",
    "vocabulary/CONCEPT.csv": """\
concept_id\tconcept_name\tvocabulary_id\tconcept_code
0\tNo matching concept\tNone\tNo matching concept
3027018\tHeart rate\tLOINC\t8867-4
3016723\tCreatinine [Mass/volume] in Serum or Plasma\tLOINC\t2160-0
3023368\tBacteria identified in Blood by Culture\tLOINC\t600-7
8541\tper minute\tUCUM\t/min
8840\tmilligram per deciliter\tUCUM\tmg/dL
1777806\tceftriaxone\tRxNorm\t2193
2000000001\tSepsis, unspecified organism\tICD10CM\tA41.9
2000000002\tNeedle, 1" long\tLocal\t"N1
""",
    "measurement/part-0.csv": """\
person_id,visit_occurrence_id,measurement_concept_id,measurement_date,measurement_datetime,\
measurement_time,operator_concept_id,value_as_number,value_as_concept_id,unit_concept_id,\
measurement_source_value,unit_source_value,value_source_value
1,10,3027018,2024-03-14,2024-03-14 09:00:00,,4172703,118,,8541,HR,bpm,
1,,3016723,2024-03-14,,09:30:00,4172704,4,,8840.0,,,
1,10,0,2024-03-14,2024-03-14 10:00:00,,,4.2,,0,LAC,mmol/L,
1,10,3023368,2024-03-14,2024-03-14 11:00:00,,,,,,,,No growth
""",
    "drug_exposure.csv": """\
person_id,visit_occurrence_id,drug_concept_id,drug_type_concept_id,drug_exposure_start_date,\
drug_exposure_start_datetime,drug_exposure_end_date,drug_exposure_end_datetime,route_concept_id,\
drug_source_value,route_source_value
1,10,1777806,32818,2024-03-14,2024-03-14 12:00:00,2024-03-14,,,,IV
1,10,1777806,32818,2024-03-15,2024-03-15 12:00:00,2024-03-15,,,,IV
""",
    "condition_occurrence.csv": """\
person_id,visit_occurrence_id,condition_concept_id,condition_source_concept_id
1,10,0,2000000001
""",
}


def test_omop_gives_stays_values_and_labels(tmp_path):
    cohort = read(write(tmp_path, OMOP), codes={"": {"LAC": "lactate"}})

    (stay,) = cohort.stays
    assert (stay.id, int(stay.age), stay.sex) == ("10", 74, "female")
    assert [(move.ward, move.setting) for move in stay.moves] == [("4 West", "intensive_care")]
    assert values(cohort) == [
        ("2024-03-14T09:00:00Z", "heart_rate", 118),
        ("2024-03-14T09:30:00Z", "creatinine", 4),
        ("2024-03-14T10:00:00Z", "lactate", 4.2),
    ]
    assert cohort.measurements.flags[cohort.measurements.value == 4] == Flag.BOUND
    assert cohort.rejected == {"ignored_class": 1}
    assert "death, observation, procedure_occurrence" in cohort.notes[0]
    (sepsis3,), (coded,) = (
        label_cohort(cohort, Site(), by, Site().zone) for by in ("sepsis3", "icd")
    )
    assert (sepsis3.septic, sepsis3.culture, sepsis3.antimicrobial) == (
        True,
        "blood",
        "ceftriaxone",
    )
    assert coded.codes == ("A419",)
    assert is_input(tmp_path / "PERSON.csv", [tmp_path])


def test_meds_needs_only_its_standard_columns(tmp_path):
    write(tmp_path, {"data/train/.keep": "", "metadata/.keep": ""})
    duckdb.sql(
        f"""COPY (FROM (VALUES
            (1, NULL, 'GENDER//M', NULL), (1, '1960-05-01'::TIMESTAMP, 'MEDS_BIRTH', NULL),
            (1, '2024-03-14 08:00', 'HOSPITAL_ADMISSION', NULL),
            (1, '2024-03-14 09:00', 'LOINC/8867-4', 118::FLOAT),
            (1, '2024-03-14 10:00', 'LAB//77//mmol/L', 4.2),
            (1, '2024-03-15 08:00', 'HOSPITAL_DISCHARGE', NULL)
        ) t(subject_id, time, code, numeric_value)) TO '{tmp_path}/data/train/0.parquet';
        COPY (SELECT 'LAB//77//mmol/L' AS code, ['LOINC/2524-7'] AS parent_codes)
        TO '{tmp_path}/metadata/codes.parquet'"""
    )

    cohort = read(tmp_path)

    assert [(s.end - s.start, int(s.age), s.sex) for s in cohort.stays] == [(86_400, 63, "male")]
    assert [row[1:] for row in values(cohort)] == [("heart_rate", 118), ("lactate", 4.2)]


def test_the_manuals_own_layout_runs(tmp_path, request):
    manual = (request.config.rootpath / "docs/reference/tables.md").read_text("utf-8")
    files = {
        "layout.sql": manual.split("```sql")[1].split("```")[0],
        "visits.csv": "MRN;CSN;DOB;Arrived;Left\n1;9;13.02.1950;14.03.2024 8:00;15.03.2024 8:00",
        "flowsheet_2024.csv": "X\nCSN,Taken,Item,Reading,Units\n9,2024-03-14 9:00,8867-4,99,/min",
        "doses.csv": "CSN,Given,Drug,Route\n9,2024-03-14 10:00,Cefepime,IV",
        "cultures.csv": "CSN,Collected,Test\n9,2024-03-14 09:30,Blood culture",
    }

    cohort = read(write(tmp_path, files))

    assert values(cohort) == [("2024-03-14T09:00:00Z", "heart_rate", 99)]
    assert [(s.patient, int(s.age), s.flags[0].name) for s in cohort.stays] == [
        ("1", 74, "suspected_infection")
    ]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("CREATE TABLE t AS FROM read_csv('{outside}')", "only the tables in its own folder"),
        ("COPY (SELECT 1) TO '{outside}'", "only INSERT and CREATE"),
        ("SET enable_external_access = true", "only INSERT and CREATE"),
        ("LOAD httpfs", "only INSERT and CREATE"),
        ("CREATE TABLE t AS SELECT name::INT, id FROM a", "not of the type"),
        ("CREATE TABLE t AS SELECT name, id, surname FROM a", "statement 1 .*surname"),
        ("INSERT INTO sepsi.events BY NAME SELECT id AS patient, name AS kind FROM a", "kind must"),
        ("INSERT INTO", "Parser Error"),
    ],
    ids=range(8),
)
def test_a_layout_is_confined_and_its_faults_name_no_patient(tmp_path, sql, cause):
    layout = sql.format(outside=tmp_path / "other.csv")
    write(tmp_path, {"in/layout.sql": layout, "in/a.csv": "id,name\n1,Smith", "other.csv": "a\n1"})

    with pytest.raises(InputError, match=cause) as raised:
        read(tmp_path / "in")
    assert "Smith" not in str(raised.value)
    assert (tmp_path / "other.csv").read_text() == "a\n1"
