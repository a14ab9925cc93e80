import io
import subprocess
import sys

import duckdb
import pandas as pd
import pytest
from typer.testing import CliRunner

import sepsi
from sepsi.cli.main import app
from tests.support.tables import PLAIN, write

TABLE = PLAIN.replace("\nB,", "\n-5,")


@pytest.mark.parametrize("command", ["score", "label"])
def test_a_frame_a_csv_file_and_a_parquet_file_say_the_same(tmp_path, command):
    path = write(tmp_path, {"a.csv": TABLE}) / "a.csv"
    for name in ("out.csv", "out.parquet"):
        result = CliRunner().invoke(app, [command, str(path), "-o", str(tmp_path / name)])
        assert result.exit_code == 0, result.output
    given = pd.read_csv(io.StringIO(TABLE), parse_dates=["time", "birth_date"])
    given["time"] = given.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")

    frame = getattr(sepsi, command)(given.set_index("encounter"))

    assert list(dict.fromkeys(frame.encounter)) == ["A", "-5"]
    pd.testing.assert_frame_equal(frame, getattr(sepsi, command)([str(path)]))
    text = (tmp_path / "out.csv").read_text().replace("'-5", "-5")
    stored = duckdb.sql(f"FROM '{tmp_path}/out.parquet'").df()
    for written in (pd.read_csv(io.StringIO(text)), stored):
        times = frame.select_dtypes("datetimetz")
        written = written.assign(**{n: pd.to_datetime(written[n], utc=True) for n in times})
        pd.testing.assert_frame_equal(written.astype(frame.dtypes), frame)


def test_a_frame_without_the_columns_is_refused():
    with pytest.raises(sepsi.SepsiError, match="lacks the columns code, value, unit"):
        sepsi.score(pd.DataFrame({"encounter": ["A"], "time": ["2024-01-01 08:00"]}))


def test_duckdb_and_pandas_are_not_loaded_where_no_table_is_read(tmp_path):
    write(tmp_path, {"in/a.psv": "HR\n80", "in/labels.csv": "encounter,septic\n"})
    program = """import sys, sepsi
assert "numpy" not in sys.modules
from sepsi.cli.main import app
app(["label", "in", "-o", "out.csv"], standalone_mode=False)
assert "duckdb" not in sys.modules and "pandas" not in sys.modules"""

    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (tmp_path / "out.csv").exists()
