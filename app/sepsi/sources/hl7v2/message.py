"""A message's bytes as segments. Only the fields that are asked for are taken apart."""

import re
from functools import lru_cache
from typing import NamedTuple

from xxhash import xxh3_128_digest

from sepsi.clinical.record.facts import Term
from sepsi.errors import MessageError

NULL = '""'  # a field that is stated to be empty
_LONGEST_ID, _LONGEST_TEXT, _MOST_REPEATS = 200, 500, 50
_MOST_SEGMENTS = 10_000
_HEADER = re.compile(rb"MSH([^\w\s])([^\w\s]{2,5}?)\1[^\r\n]*")
_LINE_END = re.compile(r"[\r\n]+")
# Table 0211, and the usual names outside it. ASCII is read as UTF-8, of which it is a part.
_CHARACTER_SETS = {
    **dict.fromkeys(("", "ASCII", "USASCII", "ISOIR6", "UNICODE", "UNICODEUTF8", "UTF8"), "utf-8"),
    **{
        f"{prefix}8859{part}": f"iso8859-{part}"
        for prefix in ("", "ISO")
        for part in (*range(1, 10), 15)
    },
    **dict.fromkeys(("WINDOWS1252", "CP1252"), "cp1252"),
    "GB180302000": "gb18030",
    "BIG5": "big5",
    "KSX1001": "euc-kr",
    "ISOIR87": "iso2022-jp",
}


class Encoding(NamedTuple):
    """The delimiters and the character set that a message declares."""

    field: str = "|"
    component: str = "^"
    repeat: str = "~"
    escape: str = "\\"
    subcomponent: str = "&"
    codec: str = "utf-8"

    def plain(self, raw: str) -> str:
        """Without escapes, padding and characters that cannot be shown."""
        if self.escape in raw:
            pieces = raw.split(self.escape)
            if len(pieces) % 2:  # otherwise the sender did not escape its own text
                pieces[1::2] = map(self._unescaped, pieces[1::2])
                raw = "".join(pieces)
        if not raw.isprintable():
            raw = "".join(filter(str.isprintable, " ".join(raw.split())))
        return "" if (raw := raw.strip()) == NULL else raw[:_LONGEST_TEXT]

    def _unescaped(self, sequence: str) -> str:
        if len(sequence) == 1 and sequence in "FSRET":
            return self["FSRET".index(sequence)]
        if re.fullmatch("X([0-9A-Fa-f]{2})+", sequence):
            return bytes.fromhex(sequence[1:]).decode(self.codec, "replace")
        return "#" if sequence == "P" else " " if sequence.startswith(".") else ""


@lru_cache(maxsize=20_000)
def components(raw: str, encoding: Encoding) -> tuple[str, ...]:
    """Of the first repetition, each as its first subcomponent. There are always ten."""
    parts = raw.partition(encoding.repeat)[0].split(encoding.component, 10)[:10]
    found = tuple(encoding.plain(part.partition(encoding.subcomponent)[0]) for part in parts)
    return found + ("",) * (10 - len(found))


@lru_cache(maxsize=20_000)
def coded(raw: str, encoding: Encoding) -> Term:
    """A coded element: both of its triplets, and its original text."""
    parts = raw.partition(encoding.repeat)[0].split(encoding.component, 9)
    parts = [*map(encoding.plain, parts), *[""] * 9]  # an & in wording is seldom escaped
    codes = tuple((parts[at + 2], parts[at]) for at in (0, 3) if parts[at])
    words = [parts[1], parts[4], parts[8]]
    if " " in parts[0] and not any(words):  # wording, where the code belongs
        words = parts[:1]
    return Term(codes, tuple(dict.fromkeys(filter(None, words))))


class Segment:
    """Fields count from 1, as in the standard."""

    __slots__ = ("encoding", "fields", "name")

    def __init__(self, fields: list[str], encoding: Encoding) -> None:
        self.name, self.fields, self.encoding = fields[0], fields, encoding

    def __bool__(self) -> bool:
        return bool(self.name)

    def raw(self, field: int) -> str:
        return self.fields[field] if field < len(self.fields) else ""

    def text(self, field: int, component: int = 1) -> str:
        raw = self.fields[field] if field < len(self.fields) else ""
        if not raw or (component == 1 and raw.isalnum()):
            return raw[:_LONGEST_TEXT]
        return components(raw, self.encoding)[component - 1]

    def code(self, field: int) -> str:
        return self.text(field).upper()

    def id(self, field: int) -> str:
        return checked_id(self.text(field), f"{self.name}-{field}")

    def term(self, field: int) -> Term:
        return coded(self.raw(field), self.encoding)

    def repeats(self, field: int) -> list[str]:
        return self.raw(field).split(self.encoding.repeat, _MOST_REPEATS)[:_MOST_REPEATS]


ABSENT = Segment([""], Encoding())


def checked_id(name: str, where: str) -> str:
    """Two ids that were cut short or mended might have differed."""
    if len(name) > _LONGEST_ID:
        raise MessageError(f"{where} is longer than {_LONGEST_ID} characters.", "102")
    if "\ufffd" in name:
        raise MessageError(f"{where} is not in the character set of MSH-18.", "102")
    return name


def header_of(data: bytes) -> Segment:
    """MSH, byte for byte as Latin-1. It is all that can be read before the character set."""
    if not (found := _HEADER.match(data)):
        raise MessageError("It does not begin with an MSH segment and its delimiters.", "100")
    line, encoding = found[0].decode("latin-1"), _encoding(found[1] + found[2])
    return Segment(["MSH", encoding.field, *line.split(encoding.field)[1:]], encoding)


@lru_cache(maxsize=100)
def _encoding(delimiters: bytes) -> Encoding:
    field, others = delimiters[:1].decode("latin-1"), delimiters[1:].decode("latin-1")
    if len(set(others)) < len(others):
        raise MessageError("MSH-2 names one delimiter twice.", "102")
    return Encoding(field, *others.ljust(4, "\0")[:4])


class Message:
    def __init__(self, data: bytes) -> None:
        self.header = header = header_of(data)
        encoding = header.encoding
        if declared := header.raw(18):
            last = declared.rpartition(encoding.repeat)[2]
            if not (codec := _CHARACTER_SETS.get(re.sub(r"[\W_]", "", last.upper()))):
                raise MessageError("The character set in MSH-18 is not supported.", "103")
            encoding = encoding._replace(codec=codec)
        self.segments: list[Segment] = []
        self._lines = _LINE_END.split(data.decode(encoding.codec, "replace"))[1:]
        if len(self._lines) > _MOST_SEGMENTS:
            raise MessageError(f"It has over {_MOST_SEGMENTS:,} segments.", "207")
        for line in self._lines:
            fields = line.strip().split(encoding.field)
            if len(fields[0]) == 3 and fields[0].isupper():
                self.segments.append(Segment(fields, encoding))
            elif len(fields) > 1 and self.segments:  # the rest of a text with a line break in it
                broken = self.segments[-1].fields
                broken[-1:] = [f"{broken[-1]} {fields[0]}", *fields[1:]]
        if self.first("MSH"):
            raise MessageError("It holds several messages. Send each in a frame of its own.", "100")
        self.event = self.first("EVN")
        self.kind = header.code(9)
        self.trigger = header.text(9, 2).upper() or self.event.code(1)

    def first(self, name: str) -> Segment:
        for each in self.segments:
            if each.name == name:
                return each
        return ABSENT

    @property
    def digest(self) -> bytes:
        """The same for a resend, which may be stamped anew. Control ids alone are reused."""
        header = self.header
        dated = self.kind != "ADT" or self.event.raw(2) or self.event.raw(6)
        own = [*map(header.raw, (3, 4, 9, 10)), "" if dated else header.raw(7)]
        return xxh3_128_digest("\r".join([*own, *self._lines]).rstrip().encode())


def groups(segments: list[Segment], leader: str) -> list[list[Segment]]:
    """Cut before each segment of that name. The first group is what precedes them all."""
    found: list[list[Segment]] = [[]]
    for segment in segments:
        if segment.name == leader:
            found.append([])
        found[-1].append(segment)
    return found


def by_name(segments: list[Segment]) -> dict[str, Segment]:
    """The first of each name."""
    return {each.name: each for each in reversed(segments)}
