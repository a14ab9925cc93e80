"""A light HTTP client, so that the server and not the client sets the pace."""

import asyncio
import re
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import httpx

from benchmarks.results import median_seconds

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def latencies(
    url: str,
    key: str,
    path: Callable[[], str],
    done: Callable[[], bool],
    connections: int = 8,
    pause: float = 0,
) -> list[float]:
    """GETs until `done()`, on each connection one after another with `pause` seconds between."""
    address, found = urlsplit(url), []

    async def poll() -> None:
        reader, writer = await asyncio.open_connection(address.hostname, address.port, limit=2**22)
        while not done():
            request = f"GET {path()} HTTP/1.1\r\nHost: sepsi\r\nAuthorization: Bearer {key}\r\n\r\n"
            started = time.perf_counter()
            writer.write(request.encode())
            head = await reader.readuntil(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), head
            await reader.readexactly(int(_LENGTH.search(head)[1]))
            found.append(time.perf_counter() - started)
            if pause:
                await asyncio.sleep(pause)
        writer.close()

    async def together() -> None:
        await asyncio.gather(*(poll() for _ in range(connections)))

    asyncio.run(together())
    return found


def waits(requests: dict[str, Callable[[], httpx.Response]], repeats: int) -> dict[str, float]:
    """The median seconds for which one person waits for each."""
    return {
        work: median_seconds(lambda send=send: send().raise_for_status(), repeats)
        for work, send in requests.items()
    }


def after(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


def per_second(url: str, key: str, path: Callable[[], str], seconds: float = 1.5) -> float:
    return len(latencies(url, key, path, after(seconds))) / seconds
