import tomllib

from typer.testing import CliRunner

from sepsi.cli.main import app
from tests.support.messages import adt, obx, oru, vitals


def test_messages_are_surveyed_and_the_starter_file_maps_them(tmp_path):
    results = [obx("LAC^Lactate^LAB", 1.5, "mmol/L"), obx("2160-0", 80, "furlongs")]
    feed, starter = tmp_path / "feed.hl7", tmp_path / "site.toml"
    feed.write_text(adt("A01", 0, place="OAK^1") + vitals(1) + oru(2, *results))

    checked = CliRunner().invoke(app, ["check", str(feed), "--output", str(starter)])

    assert checked.exit_code == 0, checked.output
    assert "furlongs" in checked.output
    assert "Rossi" not in checked.output + starter.read_text()
    assert tomllib.loads(starter.read_text().replace("\n# ", "\n")) == {
        "wards": {"OAK": "ward"},
        "units": {},
        "codes": {"LAB": {"LAC": "lactate"}},
    }
