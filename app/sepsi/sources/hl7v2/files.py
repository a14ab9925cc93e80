"""HL7 v2 as files: messages one after another, bare, in batches or in their MLLP frames."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sepsi.clinical.intake.zones import refuse_mixed_times
from sepsi.errors import InputError, MessageError
from sepsi.site import Site
from sepsi.sources.batch import Batch
from sepsi.sources.file_format import FileFormat, Progress
from sepsi.sources.files import opened
from sepsi.sources.hl7v2.census import Census
from sepsi.sources.hl7v2.content import Content, content_of
from sepsi.sources.hl7v2.message import Message
from sepsi.sources.hl7v2.reader import Reading
from sepsi.sources.hl7v2.results import Meanings

# Files that were joined may lack a line end between them, so a header counts wherever it stands.
_HEADER = re.compile(rb"MSH(?=([^\w\s])[^\w\s]{4,5}\1|(?<![^\r\n\x0b]MSH)[^\w\s]{3})")
_TRAILER = re.compile(rb"\x1c|\x1a|\x0b|\xef\xbb\xbf|[\r\n](?:BTS|FTS|BHS|FHS)(?!\w)")


def messages_in(data: bytes) -> list[bytes]:
    starts = [found.start() for found in _HEADER.finditer(data)]
    whole = (data[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False))
    return [_TRAILER.split(each, 1)[0] for each in whole]


class MessageFiles:
    """A message that cannot be understood costs only itself."""

    def __init__(self, files: Sequence[Path], site: Site, progress: Progress = iter) -> None:

        self.zone = site.source_zone()
        self._unread: Counter[str] = Counter()
        self._refusals: dict[str, tuple[int, str]] = {}  # by reason: how many, and the first
        self._seen: set[bytes] = set()
        read = sorted(map(self._read, progress(files)), key=lambda each: each[0])
        parts = [part for _, contents in read for each in contents for part in each.parts]
        if not parts:
            raise InputError(f"No message could be read. {' '.join(self._notes())}".strip())
        census = Census(site)
        for part in parts:
            census.add(part)
        self.reading = Reading(parts, census, Meanings(site))

    def _read(self, path: Path) -> tuple[str, list[Content]]:
        """With when its first message was sent, since the names of files give no order."""

        with opened(path) as stream:
            if not (whole := stream.read()).strip():
                raise InputError("the file is empty")
            if not (messages := messages_in(whole)):
                raise InputError(
                    "it has no MSH segment, so it is not HL7 v2, or it is UTF-16. Save it as UTF-8"
                )
        first, contents = "", []
        for number, data in enumerate(messages, 1):
            try:
                message = Message(data)
                first = first or message.header.text(7)
                if (digest := message.digest) in self._seen:
                    self._unread["repeated_message"] += 1
                    continue
                contents.append(content_of(message, self.zone))
                self._seen.add(digest)
                self._unread["unreadable_date"] += contents[-1].unreadable_times
            except MessageError as error:
                count, where = self._refusals.get(str(error), (0, f"{number} of {path.name}"))
                self._refusals[str(error)] = count + 1, where
                self._unread["refused_message"] += 1
        return first, contents

    def _notes(self) -> list[str]:
        return [
            f"Refused {count:,} of the messages, first number {where}: {reason}"
            for reason, (count, where) in self._refusals.items()
        ]

    def batch(self) -> Batch:
        return replace(self.reading.batch(self._unread), notes=self._notes())


def read(files: Sequence[Path], site: Site, progress: Progress = iter) -> Batch:
    messages = MessageFiles(files, site, progress)
    refuse_mixed_times(messages.zone)
    return messages.batch()


FORMAT = FileFormat("HL7 v2", (".hl7",), read)
