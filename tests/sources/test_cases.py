"""Small files that are easily misread, scored as a user would.

A case is a folder in cases/ with an `input*` and an `expected.toml`, which says why and may hold:

    stays = ["a"]       the stays that come out, or their number; in the input, a's id is CASE.a
    [last_row.a]        columns of that stay's last row: a number, or "empty"
    [last_row."a|b"]    the same, for the latest row under either id
    mentions = "word"   standard error names this, whether or not the input is scored
    refused = "word"    refusing the input is also right, if the message has this word
"""

import csv
import tomllib
from pathlib import Path

import pytest

from sepsi.cli.main import main

CASES = sorted(path.parent for path in Path(__file__).parent.glob("cases/*/expected.toml"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_is_read_rightly(case, tmp_path, monkeypatch, capsys):
    expected = tomllib.loads((case / "expected.toml").read_text("utf-8"))
    inputs, output = [path.name for path in case.glob("input*")], tmp_path / "scores.csv"
    monkeypatch.chdir(case)
    monkeypatch.delenv("SEPSI_SITE", raising=False)
    monkeypatch.setattr("sys.argv", ["sepsi", "score", *inputs, "--inputs", "-o", str(output)])
    with pytest.raises(SystemExit) as stopped:
        main()
    said = capsys.readouterr().err.lower()
    if word := expected.get("mentions", stopped.value.code and expected.get("refused")):
        assert word.lower() in said
        return
    assert not stopped.value.code, said

    rows = list(csv.DictReader(output.read_text("utf-8").splitlines()))
    for row in rows:
        row["encounter"] = row["encounter"].removeprefix(f"{case.name}.")
    stays = sorted({row["encounter"] for row in rows})
    assert expected.get("stays", stays) in (stays, len(stays))
    for ids, columns in expected.get("last_row", {}).items():
        own = [row for row in rows if row["encounter"] in ids.split("|")]
        last = sorted(own, key=lambda row: row["time"])[-1]
        found = {name: float(last[name]) if last[name] else "empty" for name in columns}
        assert found == pytest.approx(columns, abs=0.011), expected["why"]
