"""A source is one folder: nothing outside it names it."""

import csv
import subprocess
import sys

TOY = """
from collections import Counter

import numpy as np

from sepsi.clinical.intake.codes import Codes
from sepsi.clinical.intake.rows import Rows, read_rows
from sepsi.clinical.record.facts import Contact, Records
from sepsi.clinical.record.measurements import keys_of
from sepsi.sources.batch import Batch
from sepsi.sources.file_format import FileFormat


def read(files, site, progress):
    lines = [line.split() for path in progress(files) for line in path.read_text().splitlines()]
    stay, time, code, value, unit = zip(*lines)
    records, rejected, keys = Records(), Counter(), keys_of(stay)
    records.add(Contact(name, name, "open") for name in stay)
    rows = Rows(code, unit, np.array(value, float), np.array(time, int), keys, keys)
    return Batch(records, read_rows(rows, Codes(site), rejected), rejected=rejected)


FORMAT = FileFormat("Toy", (".toy",), read)
"""
SCORE = """
import sys
from sepsi import sources
from sepsi.cli.main import main
sources.__path__.append(sys.argv.pop(1))
main()
"""


def test_a_new_folder_is_all_that_it_takes_to_score_a_new_format(tmp_path):
    (tmp_path / "sources/toy").mkdir(parents=True)
    (tmp_path / "sources/toy/__init__.py").touch()
    (tmp_path / "sources/toy/files.py").write_text(TOY)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/ward.toy").write_text("a 3600 heart_rate 120 /min\na 7200 8310-5 102.2 [degF]")

    arguments = [
        tmp_path / "sources",
        "score",
        tmp_path / "in",
        "--inputs",
        "-o",
        tmp_path / "out.csv",
    ]
    subprocess.run([sys.executable, "-c", SCORE, *arguments], check=True)

    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(r["encounter"], r["heart_rate"], r["temperature"], r["sirs"]) for r in rows] == [
        ("a", "120", "", "1"),
        ("a", "120", "39", "2"),
    ]
