"""Text from a server, made harmless for a terminal and for a TOML file."""

_LONGEST_SHOWN = 90


def plain(text: str) -> str:
    """One short line, without escape sequences or marks that change the direction of writing."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return line if len(line) <= _LONGEST_SHOWN else line[: _LONGEST_SHOWN - 3] + "..."


def quoted(text: str) -> str:
    """A TOML string on one line that reads back as exactly this text."""
    escaped = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08X}" for c in text)
    return f'"{"".join(escaped)}"'
