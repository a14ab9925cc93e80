from typer.testing import CliRunner

from sepsi.cli.main import app
from tests.sources.tables.test_layouts import OMOP
from tests.support.tables import PLAIN, write


def check(path, *options):
    result = CliRunner().invoke(app, ["check", str(path), "--output", "-", *options])
    return result.exit_code, result.stdout, " ".join(result.stderr.split())


def test_a_tables_starter_file_maps_its_local_codes(tmp_path):
    rows = [f"{e},2024-03-14 09:00,Pulse,{n},bpm,,,\n" for e in "AB" for n in (71, 83)]
    odd = "A,2024-03-14 09:00,creatinine,1,drops,,,\n"
    path = write(tmp_path, {"a.csv": PLAIN + "".join(rows) + odd}) / "a.csv"

    status, starter, said = check(path)

    assert status == 0
    assert "creatinine drops 1" in said and "Pulse 4 heart_rate" in said
    (tmp_path / "site.toml").write_text(starter.replace('# "Pulse"', '"Pulse"'))
    assert "heart_rate 100% 5 /min, bpm" in check(path, "--site", str(tmp_path / "site.toml"))[2]


def test_wards_without_a_setting_are_named(tmp_path):
    write(tmp_path, OMOP | {"visit_detail.csv": OMOP["visit_detail.csv"].replace("32037", "9201")})

    assert '# "4 West" = "ward"' in check(tmp_path)[1]
