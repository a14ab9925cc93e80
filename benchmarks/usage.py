"""What a command takes as a whole process.

Run as a script, it starts the command and reports on it. A child's peak memory starts at its
parent's, so the parent must be this small.
"""

import compileall
import resource
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    cpu: float
    peak: float  # bytes
    output: str


def usage_of(*command: object) -> Usage:
    done = subprocess.run(
        [sys.executable, "-I", __file__, *map(str, command)],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[1],
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command[:6]))} failed:\n{done.stderr}")
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    return Usage(*map(float, figures.split()), output)


@cache
def _compile_sepsi() -> None:
    """As installing it does, and has done for the peers."""
    compileall.compile_dir(Path(__file__).parents[1] / "app", quiet=1)


def sepsi_usage(*arguments: object, repeats: int = 3) -> Usage:
    """Of the run whose time is the median."""
    _compile_sepsi()
    runs = (usage_of(sys.executable, "-m", "sepsi", *arguments) for _ in range(repeats))
    return sorted(runs)[repeats // 2]


if __name__ == "__main__":
    began = time.perf_counter()
    status = subprocess.run(sys.argv[1:]).returncode
    seconds, used = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"\n{seconds} {used.ru_utime + used.ru_stime} {peak}")
    sys.exit(status)
