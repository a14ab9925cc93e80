"""The programs with which the deployment files are checked."""

import json
import shutil
import subprocess

import pytest


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def unit_test(folder, tests, **suite):
    """Runs promtool's tests of rules and queries."""
    (folder / "suite.json").write_text(json.dumps({"tests": tests, **suite}))
    output_of("promtool", "test", "rules", folder / "suite.json")
