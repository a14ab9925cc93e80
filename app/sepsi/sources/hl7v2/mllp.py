"""Takes messages over MLLP, and answers each once it is committed."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import structlog
from hl7.mllp import HL7StreamReader, HL7StreamWriter, start_hl7_server
from hl7.mllp.streams import CARRIAGE_RETURN, END_BLOCK, START_BLOCK

from sepsi.errors import MessageError
from sepsi.sources.feed import Received
from sepsi.sources.hl7v2.acknowledgements import ACCEPTED, REFUSED, TRY_AGAIN, acknowledgement
from sepsi.sources.hl7v2.listening import Listening

log = structlog.get_logger(__name__)

FRAME_SECONDS = 60  # from a frame's first byte to its last, and for its answer to be taken
COMMIT_SECONDS = 15
_NOT_STORED = MessageError("It could not be stored. Send it again.", "207")

Judged = tuple[Received, MessageError | None]


class MllpServer:
    def __init__(
        self,
        listening: Listening,
        judge: Callable[[bytes], Judged],
        keep: Callable[[Sequence[Received]], None],
        now: Callable[[], float],
    ) -> None:
        self._listening, self._judge, self._keep, self._now = listening, judge, keep, now
        self._limit, self._connections = int(listening.max_message_mb * 2**20), 0
        self._waiting: asyncio.Queue[tuple[Received, asyncio.Future[bool]]] = asyncio.Queue()

    async def run(self, listener: socket.socket) -> None:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # connections inherit it
        if hasattr(socket, "TCP_KEEPIDLE"):
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
        tls = self._listening.tls()
        async with await start_hl7_server(
            self._connected,
            sock=listener,
            limit=self._limit,
            ssl=tls,
            ssl_handshake_timeout=10 if tls else None,
        ):
            await self._commit_in_groups()

    async def _commit_in_groups(self) -> None:
        """What several connections send during one commit shares the next."""
        loop = asyncio.get_running_loop()
        with ThreadPoolExecutor(1) as writer:
            while True:
                group = [await self._waiting.get()]
                group += [self._waiting.get_nowait() for _ in range(self._waiting.qsize())]
                group = [each for each in group if not each[1].done()]
                committing = loop.run_in_executor(writer, self._keep, [m for m, _ in group])
                await asyncio.wait([committing])
                is_kept = committing.exception() is None
                for _, answer in group:
                    if not answer.done():
                        answer.set_result(is_kept)

    async def _connected(self, reader: HL7StreamReader, writer: HL7StreamWriter) -> None:
        peer = (writer.get_extra_info("peername") or ("",))[0]
        self._connections += 1
        try:
            if not peer or not self._listening.allows(peer):
                log.warning("sender_not_allowed", peer=peer)
            elif self._connections > self._listening.max_connections:
                log.warning("too_many_senders", peer=peer)
            else:
                with suppress(OSError, EOFError, asyncio.LimitOverrunError):  # it left, or stalled
                    while True:
                        await self._exchange(reader, writer)
        finally:
            self._connections -= 1
            writer.close()

    async def _exchange(self, reader: HL7StreamReader, writer: HL7StreamWriter) -> None:
        await reader.readuntil(START_BLOCK)  # some senders put line ends between frames
        async with asyncio.timeout(FRAME_SECONDS):
            data, is_whole = await self._frame(reader)
            received, error = self._judge(data) if is_whole else self._too_large(data)
            if not await self._committed(received):
                answer, error = TRY_AGAIN, _NOT_STORED
            elif error:
                answer = REFUSED
                log.warning("message_refused", reason=str(error))
            else:
                answer = ACCEPTED
            writer.writeblock(acknowledgement(data, answer, self._now(), error))
            await writer.drain()

    async def _frame(self, reader: HL7StreamReader) -> tuple[bytes, bool]:
        """Of one that is too large, only its beginning."""
        beginning = b""
        while True:
            try:
                data = await reader.readuntil(END_BLOCK + CARRIAGE_RETURN)
            except asyncio.LimitOverrunError as overrun:
                dropped = await reader.readexactly(overrun.consumed)
                beginning = beginning or dropped[:1000]
            else:  # a frame that was begun again is the sender's second attempt
                whole = data[:-2].rpartition(START_BLOCK)[2].lstrip(b"\xef\xbb\xbf\r\n ")
                return beginning or whole, not beginning

    def _too_large(self, beginning: bytes) -> Judged:
        reason = f"It is over {self._listening.max_message_mb:g} MB (SEPSI_HL7_MAX_MESSAGE_MB)."
        digest = self._judge(beginning)[0].digest + b"..."
        return Received(digest, b"", refusal=reason), MessageError(reason, "207")

    async def _committed(self, received: Received) -> bool:
        self._waiting.put_nowait((received, answer := asyncio.Future[bool]()))
        try:
            async with asyncio.timeout(COMMIT_SECONDS):
                return await answer
        except TimeoutError:
            return False
