"""DuckDB's `hash` is the same for many texts that differ in their 8th and 16th characters."""

import duckdb
import pytest

import sepsi
from sepsi.sources.tables import staging
from tests.support.tables import read, values, write

HEADER = "encounter,time,code,value,unit\n"
ONE, OTHER = "20240113-0000000", "20240118-0000005"


def test_the_texts_of_these_tests_have_one_hash():
    assert duckdb.sql(f"SELECT hash('{ONE}') = hash('{OTHER}')").fetchall() == [(True,)]


@pytest.mark.parametrize("part_rows", [1, 10_000])
def test_two_encounters_keep_their_own_values(tmp_path, monkeypatch, part_rows):
    monkeypatch.setattr(staging, "PART_ROWS", part_rows)
    rows = f"{ONE},2024-03-14 08:00,heart_rate,70,/min\n{OTHER},2024-03-14 08:00,8867-4,140,/min\n"
    write(tmp_path, {"a.csv": HEADER + rows})

    scores = sepsi.score(tmp_path / "a.csv", inputs=True)

    assert scores[["encounter", "heart_rate"]].to_numpy().tolist() == [[ONE, 70], [OTHER, 140]]


def test_two_local_codes_keep_their_own_signals(tmp_path):
    rows = f"A,2024-03-14 08:00,{ONE},70,/min\nA,2024-03-14 08:00,{OTHER},30,/min\n"
    write(tmp_path, {"a.csv": HEADER + rows})

    cohort = read(tmp_path, codes={"local": {ONE: "heart_rate", OTHER: "respiratory_rate"}})

    assert [row[1:] for row in values(cohort)] == [("heart_rate", 70), ("respiratory_rate", 30)]


def test_two_drugs_keep_their_own_codes(tmp_path):
    layout = "INSERT INTO sepsi.events BY NAME SELECT encounter, time, code, 'dose' AS kind"
    doses = f"encounter,time,code\nA,2024-03-14 08:00,{ONE}\nA,2024-03-14 09:00,{OTHER}\n"

    cohort = read(write(tmp_path, {"layout.sql": f"{layout} FROM doses", "doses.csv": doses}))

    assert [event.name for event in cohort.records.events.values()] == [ONE, OTHER]
