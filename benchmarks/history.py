"""`sepsi score` on a long table whose rows are in no order: CPU time and peak memory.

python -m benchmarks.history 1000000 5000000 50000000
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.usage import sepsi_usage

_ROWS_PER_STAY = 1000  # ten values an hour, for a hundred hours
# Each row's number is multiplied by a prime, modulo the size, which scatters every stay's rows.
_TABLE = """COPY (
    WITH signals AS (SELECT [
        ('8867-4', '/min', 60, 60), ('9279-1', '/min', 12, 14), ('8480-6', 'mm[Hg]', 90, 60),
        ('8462-4', 'mm[Hg]', 50, 35), ('8310-5', 'Cel', 36, 2.5), ('59408-5', '%', 90, 10),
        ('gcs', '', 14, 1), ('creatinine', 'mg/dL', 0.6, 1), ('platelets', '10*9/L', 120, 200),
        ('bilirubin', 'mg/dL', 0.3, 1.2)
    ] AS each)
    SELECT 'E' || stay AS encounter,
        TIMESTAMP '2020-01-01' + to_minutes(stay * 37 + n % 1000 // 10 * 60 + n % 7) AS time,
        signal[1] AS code, round(signal[3] + signal[4] * (hash(n) % 100) / 100, 1) AS value,
        signal[2] AS unit, 'P' || stay AS patient,
        DATE '1940-01-01' + (stay % 15000)::INT AS birth_date
    FROM (
        SELECT range * 1000000007 % {rows} AS n, n // {per_stay} AS stay, each[n % 10 + 1] AS signal
        FROM range({rows}), signals
    )
) TO '{path}'"""


def measure(rows: int, folder: Path) -> str:
    table, output = folder / "history.csv", folder / "scores.csv"
    duckdb.sql(_TABLE.format(rows=rows, per_stay=_ROWS_PER_STAY, path=table))
    used = sepsi_usage("score", table, "--output", output, repeats=1)
    return (
        f"{rows:,} rows ({table.stat().st_size / 1e9:.2f} GB): {used.cpu:.1f} s "
        f"of CPU, {used.seconds:.1f} s elapsed, {used.peak / 1e9:.2f} GB at most"
    )


if __name__ == "__main__":
    for size in sys.argv[1:] or ["1000000"]:
        with TemporaryDirectory() as name:
            print(measure(int(size), Path(name)), flush=True)
