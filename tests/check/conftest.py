import json
import logging
import os
import re
import sys
from types import SimpleNamespace

import pytest

from sepsi.cli.main import main


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Runs `sepsi check` in an empty folder. Keywords are SEPSI_FHIR_* settings."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])

    def run(*arguments, **fhir):
        settings = {f"SEPSI_FHIR_{name.upper()}": str(value) for name, value in fhir.items()}
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
            patch.setattr(os, "environ", {**os.environ, **settings})
            patch.setattr(sys, "argv", ["sepsi", "check", *map(str, arguments)])
            main()
        text = "".join(capsys.readouterr())
        return SimpleNamespace(
            code=stopped.value.code,
            text=text,
            failures=re.findall(r"^FAILED +(.*)", text, re.MULTILINE),
            rows=[re.split(r"  +", line) for line in text.splitlines()],
        )

    return run


@pytest.fixture
def export(tmp_path):
    def write(resources):
        path = tmp_path / "export.ndjson"
        path.write_text("".join(json.dumps(each) + "\n" for each in resources))
        return path

    return write


@pytest.fixture
def confirmed(tmp_path):
    """Writes the starter file again with every suggestion accepted, and returns its path."""

    def accept():
        text = (tmp_path / "site.starter.toml").read_text("utf-8")
        path = tmp_path / "site.toml"
        path.write_text(re.sub(r"^# ", "", text, flags=re.MULTILINE), "utf-8")
        return path

    return accept
