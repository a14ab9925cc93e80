import random
import stat
import tempfile

import pandas as pd
import pytest

import sepsi
from sepsi.site import Site
from sepsi.sources.files import cohorts
from sepsi.sources.tables import staging
from tests.sources.tables.test_layouts import OMOP
from tests.support.tables import write

HEADER = "encounter,time,code,value,unit,patient\n"
CHANCE = random.Random(1)
# Two stays for each patient, two values at each time, and some rows without a patient.
ROWS = [
    f"e{stay},2024-0{1 + stay % 2}-14 {hour:02}:30,{code},{CHANCE.randint(low, 130)},{unit},"
    f"{f'p{stay // 2}' * (hour != 3)}\n"
    for stay in range(12)
    for hour in range(5)
    for code, low, unit in [("heart_rate", 60, "/min"), ("systolic_bp", 70, "mmHg")] * 2
]


def test_neither_the_order_of_rows_nor_the_parts_change_a_score(tmp_path, monkeypatch):
    shuffled = CHANCE.sample(ROWS, len(ROWS))
    files = {"a.csv": ROWS, "in/1.csv": shuffled[:100], "in/2.csv": shuffled[100:]}
    write(tmp_path, {name: HEADER + "".join(rows) for name, rows in files.items()})
    whole = sepsi.score(tmp_path / "a.csv", inputs=True)
    monkeypatch.setattr(staging, "PART_ROWS", 90)

    pd.testing.assert_frame_equal(sepsi.score(tmp_path / "in", inputs=True), whole)
    assert len(whole) == 12 * 5


def test_parts_hold_whole_patients_in_a_private_folder_that_is_removed(tmp_path, monkeypatch):
    write(tmp_path, {"a.csv": HEADER + "".join(ROWS), "temp/.keep": ""})
    monkeypatch.setattr(staging, "PART_ROWS", 90)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    steps, patients = [], []

    def progress(items):
        for item in items:
            yield item
            steps.append(item)

    for cohort in cohorts([tmp_path / "a.csv"], Site(), progress):
        (folder,) = (tmp_path / "temp").glob("sepsi-*")
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        patients.append({stay.patient for stay in cohort.stays})

    assert patients == [{"p0", "p1"}, {"p2", "p3"}, {"p4", "p5"}]
    assert steps[-3:] == [0, 1, 2]
    assert not list((tmp_path / "temp").glob("sepsi-*"))


@pytest.mark.parametrize("rows", [1, 10_000])
def test_a_part_without_cultures_is_judged_as_in_the_whole(tmp_path, monkeypatch, rows):
    more = {
        "visit_occurrence.csv": "20,2,9201,2024-03-14,,2024-03-20,,\n",
        "drug_exposure.csv": "2,20,0,32838,2024-03-14,,2024-03-15,,,aspirin,PO\n",
    }
    write(tmp_path, {name: text + more.get(name, "") for name, text in OMOP.items()})
    monkeypatch.setattr(staging, "PART_ROWS", rows)

    assert sepsi.label(tmp_path).septic.tolist() == [1, 0]
