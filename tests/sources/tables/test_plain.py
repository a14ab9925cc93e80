import gzip
from datetime import datetime

import duckdb
import pytest

from sepsi.clinical.record.measurements import Flag
from sepsi.errors import InputError
from sepsi.site import Site
from sepsi.sources.files import find_files, is_input, load
from tests.support.tables import PLAIN, VALUES, read, values, with_cells, write

HEADER, *ROWS = PLAIN.splitlines(keepends=True)
SHORT = "encounter,time,code,value,unit\n"


def dated(time, birth="%Y-%m-%d"):
    shapes = {"time": time, "birth_date": birth}
    return with_cells(
        lambda name, cell: (
            datetime.fromisoformat(cell).strftime(shapes[name]) if name in shapes else cell
        )
    )


def serial(name, cell):
    days = (
        (datetime.fromisoformat(cell) - datetime.fromisoformat("1899-12-30"))
        if "-" in cell[:5] and name in ("time", "birth_date")
        else None
    )
    return cell if days is None else f"{days.total_seconds() / 86_400:.7f}"


SAVED = {
    "clean.csv": PLAIN,
    "packed.CSV.GZ": gzip.compress(PLAIN.encode()),
    "tabs [1].txt": "\ufeff" + with_cells(lambda _, cell: cell, "\t"),
    "commas.csv": with_cells(lambda _, cell: cell.replace(".", ","), ";"),
    "titled.csv": "Ward 4\n\n" + HEADER.upper().replace("_", " ") + "".join(ROWS),
    "untidy.csv": HEADER + ROWS[0] + ",,,,,,,\n" + HEADER + "".join(ROWS[1:]) + "Total,,,5,,,,\n",
    "spaced.csv": PLAIN.replace(",", " , "),
    "american.csv": dated("%m/%d/%y %I:%M %p", "%m/%d/%y"),
    "british.csv": dated("%d/%m/%Y %H:%M", "%d-%b-%Y"),
    "offset.csv": dated("%Y-%m-%dT%H:%M:%S.000+00:00"),
    "compact.csv": dated("%Y%m%d%H%M%S", "%Y%m%d"),
    "serial.csv": with_cells(serial),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, name):
    cohort = read(write(tmp_path, {name: SAVED[name]}) / name)

    assert values(cohort) == VALUES
    assert [(s.id, s.patient, int(s.age), s.sex) for s in cohort.stays] == [
        ("A", "p1", 74, "female"),
        ("B", "p2", 9, "male"),
    ]
    assert not cohort.rejected


def test_parquet_with_its_own_types_is_found_in_a_folder(tmp_path):
    write(tmp_path, {"a.csv": PLAIN, "in/labels.csv": "encounter,septic\nA,1\n"})
    duckdb.sql(f"COPY (FROM '{tmp_path}/a.csv') TO '{tmp_path}/in/a.parquet'")
    duckdb.sql(f"COPY (FROM '{tmp_path}/in/labels.csv') TO '{tmp_path}/in/labels.parquet'")

    cohort = read(tmp_path / "in")

    assert (values(cohort), cohort.rejected) == (VALUES, {"unread_file": 2})
    assert is_input(tmp_path / "in/a.parquet", [tmp_path / "in"])
    assert not is_input(tmp_path / "in/labels.parquet", [tmp_path / "in"])


def test_labels_and_scores_in_a_fhir_folder_are_passed_over(tmp_path):
    files = {"a.json": "{}", "labels.csv": "encounter,septic\n", "s.csv": "encounter,hour,time\n"}
    found = find_files([write(tmp_path, files)])

    assert ([form.name for form in found], len(found.skipped)) == (["FHIR"], 2)


def test_words_limits_local_codes_and_rates_are_read_and_the_rest_counted(tmp_path):
    rows = [
        "NA,2024-03-14 08:00,heart_rate,70,/min",
        "7.0,2024-03-14 08:00,blood_pressure,90/50,mmHg",
        "7,2024-03-14 08:01,LAC,<0.5,mmol/L",
        "7,2024-03-14 08:02,norepinephrine,0.2,mcg/kg/min",
        "7,2024-03-14 08:03,heart_rate,NA,/min",
        "7,2024-03-14 08:03,heart_rate,900,/min",
        "7,2024-03-14 08:03,creatinine,1,furlong",
        "7,2024-03-14 08:03,XYZ,1,",
        "7,2024-03-14,heart_rate,80,/min",
        "7,soon,heart_rate,80,/min",
    ]
    write(tmp_path, {"a.csv": SHORT + "\n".join(rows)})

    cohort = read(tmp_path, codes={"urn:lab": {"LAC": "lactate"}})

    assert [row[1:] for row in values(cohort)] == [
        ("diastolic_bp", 50),
        ("systolic_bp", 90),
        ("lactate", 0.5),
        ("norepinephrine", 0.2),
    ]
    assert cohort.measurements.flags[cohort.measurements.value == 0.5] == Flag.BOUND
    assert [stay.id for stay in cohort.stays] == ["7"]
    reasons = "no_patient no_value implausible unknown_unit unmapped_code date_only no_time"
    assert cohort.rejected == dict.fromkeys(reasons.split(), 1)


def test_times_without_an_offset_are_the_sites_across_a_change_of_the_clocks(tmp_path):
    times = ["2024-03-31 01:30", "2024-03-31 03:30", "2024-04-01 03:30", "2024-04-01T03:30-04:00"]
    write(tmp_path, {"a.csv": SHORT + "".join(f"A,{t},heart_rate,80,/min\n" for t in times)})

    assert [row[0][5:16] for row in values(read(tmp_path, timezone="Europe/Paris"))] == [
        "03-31T00:30",
        "03-31T01:30",
        "04-01T01:30",
        "04-01T07:30",
    ]
    with pytest.raises(InputError, match="Some times have no offset"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SHORT + "A,01/02/2024 08:00,heart_rate,80,/min", "order of day and month is ambiguous"),
        (SHORT + "A,13/02/2024 8:00,x,1,\nA,02/14/2024 8:00,x,1,", "day first, and others"),
        (SHORT + 'A,2024-01-02 08:00,lactate,"1,234",mmol/L', "thousands separator"),
        (SHORT + "A,noon,heart_rate,80,/min", "No result has a time"),
        (SHORT + "1.23E+11,2024-01-02 08:00,heart_rate,80,/min", "rounded ids"),
        (SHORT + "A,2024-01-02 08:00,lactate,1,5,mmol/L", "line 2 has more columns"),
        (PLAIN.replace("B,", "A,"), "two patients"),
        (PLAIN.replace(",unit", ",uom"), "no header with the columns"),
        (PLAIN.replace(",sex", ",value"), "appears twice"),
        (gzip.compress(PLAIN.encode() * 2000)[:-12], "not a whole gzip"),
    ],
    ids=range(10),
)
def test_what_is_ambiguous_or_damaged_is_refused_with_its_cause(tmp_path, text, cause):
    name = "a.csv.gz" if isinstance(text, bytes) else "a.csv"

    with pytest.raises(InputError, match=cause):
        load([write(tmp_path, {name: text}) / name], Site())


def test_a_column_that_is_not_read_is_named(tmp_path):
    cohort = read(write(tmp_path, {"a.csv": PLAIN.replace("birth_date", "DOB")}))

    assert cohort.notes == ("Columns that are not read: DOB.",)
