"""Runs the peers, in an environment of their own so that they never become dependencies."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent


@cache
def _python() -> Path:
    folder = Path(os.environ.get("SEPSI_BENCH_PEERS") or Path(sys.prefix) / "peers")
    python, done = folder / "bin" / "python", folder / ".installed"
    if not done.exists():
        print("Installing the peers...", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", _HERE / "peers.txt"], check=True)
        done.touch()
    return python


def peer_seconds(task: str, *paths: Path, repeats: int = 1) -> float:
    """The median time of a task in peer_tasks.py, without imports or reading files."""
    command = [_python(), "-m", "benchmarks.peer_tasks", task, str(repeats), *paths]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=_HERE.parent)
    return float(done.stdout.split()[-1])
