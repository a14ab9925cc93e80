"""`sepsi score`, through its entry point."""

import csv
import gzip
import json
from pathlib import Path

import pytest

from sepsi.cli.main import main
from sepsi.cli.reports import check_report
from sepsi.errors import InputError
from sepsi.risk.model import shipped_folders
from sepsi.simulator.resources import blood_pressure, patient
from sepsi.sources.files import find_files
from tests.support.charts import at, bundle, observed, stay

RECORD = [
    patient("p"),
    stay(0, 2),
    observed("8867-4", 112, "/min"),
    observed("8310-5", 101.48, "[degF]"),
    observed("RR", 24, None, 2, system="urn:x"),
    blood_pressure(96, 60, at(2), patient="p"),
]
LINES = "".join(json.dumps(resource) + "\n" for resource in RECORD).encode()
ENTRIES = [json.dumps({"resource": resource}) for resource in RECORD]
SITE = '[codes."urn:x"]\nRR = "respiratory_rate"\n'


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    """Writes the files, runs the command, and returns its exit status and messages."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SEPSI_SITE", raising=False)

    def run(files, *arguments):
        for name, content in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        monkeypatch.setattr("sys.argv", ["sepsi", "score", "-o", "out.csv", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, capsys.readouterr().err

    return run


def output(*columns):
    with Path("out.csv").open(newline="") as stream:
        return [tuple(row[name] for name in columns) for row in csv.DictReader(stream)]


@pytest.mark.parametrize(
    "files",
    [
        {"in/a.json": bundle(*RECORD)},
        {"in/a.JSON": b"\xef\xbb\xbf" + json.dumps(RECORD, indent=1).encode()},
        {"in/a.ndjson": LINES.replace(b"\n", b"\r\n\r\n"), "in/none.ndjson": b""},
        {"in/a.ndjson.gz": gzip.compress(LINES), "in/manifest.json": "{}"},
        {f"in/{9 - n}.json": json.dumps(resource) for n, resource in enumerate(RECORD)},
        {"in/a.json": '{"resourceType": "Bundle", "entry": [\n' + ",\n".join(ENTRIES) + "\n]}"},
        {"in/a.ndjson": LINES.replace(b"{", b"{" + b" " * 9_000_000, 1)},
        {"in/a.ndjson": LINES, "in/.ipynb_checkpoints/a.json": "{}"},
    ],
    ids=["bundle", "array", "ndjson", "export", "one each", "streamed", "long line", "hidden"],
)
def test_every_kind_of_file_gives_the_same_table(score, files):
    status, said = score(files | {"site.toml": SITE}, "in", "--site", "site.toml", "--inputs")
    assert (status, said) == (0, "Scored 3 hours of 1 stay from 5 values.\n")
    assert output("encounter", "hour", "time", "status", "qsofa", "sirs", "mews", "mean_bp") == [
        ("e", "0", "2024-03-01T00:00:00Z", "withheld", "", "", "", ""),
        ("e", "1", "2024-03-01T01:00:00Z", "limited", "0", "2", "4", ""),
        ("e", "2", "2024-03-01T02:00:00Z", "ok", "2", "3", "7", "72"),
    ]


def test_a_linked_folder_is_read_and_none_twice(score):
    for folder in ("in/2024", "elsewhere"):
        Path(folder).mkdir(parents=True)
    for link, target in {"0": "2024", "2023": "../elsewhere", "2024/up": ".."}.items():
        Path("in", link).symlink_to(target)
    assert score({"in/2024/a.psv": "HR\n80", "elsewhere/b.psv": "HR\n90"}, "in")[0] == 0
    assert sorted(output("encounter")) == [("a",), ("b",)]


def test_a_file_that_cannot_be_reached_is_named(score):
    Path("in").mkdir()
    Path("in/b.psv").symlink_to("gone")
    assert score({"in/a.psv": "HR\n80"}, "in") == (
        1,
        "Error: in/b.psv: No such file or directory\n",
    )
    assert score({}, "x" * 300) == (1, f"Error: {'x' * 300}: File name too long.\n")


def test_no_output_replaces_a_file_in_an_input_folder(score):
    status, said = score({"in/a.ndjson": LINES, "in/b.json": "[]"}, "in", "-o", "in/a.ndjson")
    assert (status, "both an input" in said, Path("in/a.ndjson").read_bytes()) == (1, True, LINES)
    with pytest.raises(InputError, match="would overwrite"):
        check_report(Path("in/b.html"), [Path("in")])
    assert [score({}, "in", "-o", "in/out.csv")[0] for _ in range(2)] == [0, 0]


def test_a_psv_file_gives_a_row_for_each_of_its_own(score):
    assert score({"p7.psv": "HR|Resp\n95|NaN\nNaN|25\nNaN|NaN\n"}, "p7.psv")[0] == 0
    assert output("encounter", "time", "sirs") == [("p7", "", sirs) for sirs in "122"]


def test_it_says_what_it_did_not_use(score):
    late = json.dumps(observed("8867-4", 80, "/min", 99)).encode()
    assert score({"a.ndjson": LINES + late + b'\n{"resourceType": "Obs'}, "a.ndjson") == (
        0,
        "Not used: 1 malformed resource, 1 unmapped code, 1 no stay.\n"
        "Scored 3 hours of 1 stay from 4 values.\n",
    )


def test_it_says_when_only_the_end_of_a_stay_is_scored(score):
    assert "longer than 400 days: 1" in score({"a.json": bundle(stay(0, 9600))}, "a.json")[1]


def test_an_id_stays_text_in_a_spreadsheet(score):
    score({"a.json": bundle(stay(0, 0, id='=SUM(1,"2")'))}, "a.json")
    assert output("encounter") == [('\'=SUM(1,"2")',)]


@pytest.mark.parametrize(
    ("files", "argument", "message"),
    [
        ({}, "gone.json", "gone.json does not exist"),
        ({"in/a.txt": "x"}, "in", "holds no .json"),
        ({"a.json": ""}, "a.json", "a.json: the file is empty"),
        ({"a.json": '{"rows": 1}'}, "a.json", "a.json: not FHIR"),
        ({"a.json": bundle(*RECORD).decode().encode("utf-16")}, "a.json", "not UTF-8 JSON"),
        ({"a.ndjson.gz": gzip.compress(LINES)[:-20]}, "a.ndjson.gz", "not a whole gzip file"),
        ({"a.json": bundle(*RECORD[2:])}, "a.json", "No hospital stay was found"),
        ({"a/p.psv": "HR\n80", "b/p.psv": "HR\n90"}, ".", "Two files are named p.psv"),
        ({}, "out.csv", "both an input and the output"),
    ],
    ids=range(9),
)
def test_bad_input_is_explained_and_spares_the_old_output(score, files, argument, message):
    status, said = score(files | {"out.csv": "precious"}, argument)
    assert (status, Path("out.csv").read_text()) == (1, "precious")
    assert message in said


@pytest.mark.parametrize(
    ("site", "message"),
    [
        ("timezone = Paris", "line 1"),
        ('timezone = "Paris"', "such as Europe/Paris"),
        ('time_zone = "UTC"', "unknown field `time_zone`"),
        ('[codes."urn:x"]\nRR = "breathing"', "unknown signal breathing; choose from heart_rate"),
        ("[thresholds]\nsopha = 2", "threshold for sopha"),
        ("[thresholds]\nsofa = 0", "thresholds"),
        ("[units.gcs]\npunkte = 0", "units"),
        ("# Hôpital".encode("latin-1"), "not UTF-8"),
    ],
)
def test_a_bad_site_file_is_explained(score, site, message):
    status, said = score({"a.ndjson": LINES, "site.toml": site}, "a.ndjson", "--site", "site.toml")
    assert status == 1
    assert message in said


def test_the_manuals_site_file_loads(score):
    manual = (Path(__file__).parents[2] / "docs/reference/site-file.md").read_text("utf-8")
    site = manual.split("```toml")[1].split("```")[0]
    lactate = observed("LACT", 360, system="https://hospital.example/lab")
    score(
        {"a.json": bundle(*RECORD, lactate), "s.toml": site}, "a.json", "--site=s.toml", "--inputs"
    )
    assert float(output("lactate")[1][0]) == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize(("name", "cause"), [("a.tar.gz", "Unpack"), ("a.XLSX", "as CSV")])
def test_an_archive_or_a_workbook_is_named_as_such(tmp_path, name, cause):
    (tmp_path / name).write_text("a,b")

    with pytest.raises(InputError, match=cause):
        find_files([tmp_path / name])


def test_the_alert_columns_come_after_those_of_the_first_release(score):
    assert score({"a.json": bundle(*RECORD)}, "a.json", "--inputs")[0] == 0
    header = Path("out.csv").read_text().splitlines()[0].split(",")
    assert header[header.index("status") + 1] == "heart_rate"
    assert header[-4:] == ["risk", "alert", "triggers", "page"]
    assert output("risk") == output("sepsi_plus")


def test_a_model_that_is_named_leads(score):
    [paper] = [str(folder) for folder in shipped_folders() if folder.name == "sepsi"]
    files = {"a.json": bundle(*RECORD), "site.toml": "[thresholds]\nsepsi = 1e-6"}
    assert score(files, "a.json", "--model", paper, "--site", "site.toml")[0] == 0
    assert output("risk") == output("sepsi") != output("sepsi_plus")
    assert output("alert", "page") == [("", "0"), ("high", "1"), ("high", "0")]
    assert "model" in output("triggers")[1][0].split()


def test_a_folder_without_a_model_is_refused(score):
    status, message = score(
        {"a.json": bundle(*RECORD), "empty/x": ""}, "a.json", "--model", "empty"
    )
    assert (status, "card.json" in message, Path("out.csv").exists()) == (1, True, False)
