"""Words that several pages share."""

import re
from importlib.resources import files


def notes(package: str, table: str) -> dict[str, str]:
    """The comment directly above each entry of a TOML file, by the entry's name."""
    text = files(package).joinpath("data", f"{table}.toml").read_text("utf-8")
    entries = re.findall(r"((?:^# .*\n)+)(?:\[\w+\.|\[)?(\w+)(?:\]| =)", text, re.MULTILINE)
    return {name: " ".join(line[2:] for line in lines.splitlines()) for lines, name in entries}


def listed(parts: list[str], last: str) -> str:
    return f" {last} ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def one_of(choices: list[str]) -> str:
    return f"One of {listed([f'`{each}`' for each in choices], 'or')}."
