"""Runs the peers, in an environment of their own so that they never become dependencies."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

from benchmarks.usage import Usage, usage_of

_PINS = Path(__file__).with_name("peers.txt")


@cache
def _python() -> Path:
    folder = Path(os.environ.get("SEPSI_BENCH_PEERS") or Path(sys.prefix) / "peers")
    python, installed = folder / "bin" / "python", folder / ".installed"
    if not installed.exists() or installed.read_text() != _PINS.read_text():
        print("Installing the peers...", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", _PINS], check=True)
        shutil.copy(_PINS, installed)
    return python


def peer_usage(task: str, *paths: Path, repeats: int = 1) -> Usage:
    """Of a task in peer_tasks.py. Its time is the median, without imports or preparation."""
    usage = usage_of(_python(), "-m", "benchmarks.peer_tasks", task, repeats, *paths)
    return usage._replace(seconds=float(usage.output.split()[-1]))


def peer_seconds(task: str, *paths: Path, repeats: int = 1) -> float:
    return peer_usage(task, *paths, repeats=repeats).seconds
