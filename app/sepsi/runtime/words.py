"""Numbers in sentences."""


def counted(number: float, noun: str, style: str = ",") -> str:
    """As in "1 stay" and "1,200 stays"."""
    shown = format(number, style)
    return f"{shown} {noun}" if shown == "1" else f"{shown} {noun}s"
