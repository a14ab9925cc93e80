"""Batches side by side. numpy and XGBoost do most of their work outside the interpreter's lock."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS = min(os.cpu_count() or 1, 4)  # beyond this, that lock is the limit

_of_this_thread = threading.local()


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def started(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int = THREADS
) -> Iterator[tuple[Item, Future[Result]]]:
    """Each item with its future, in order. Only a few are taken ahead, to bound memory."""
    under_way: deque[tuple[Item, Future[Result]]] = deque()
    pool = _pool(threads)
    try:
        for item in items:
            under_way.append((item, pool.submit(work, item)))
            if len(under_way) > threads:
                yield under_way.popleft()
        while under_way:
            yield under_way.popleft()
    finally:
        wait([future for _, future in under_way if not future.cancel()])


def beside(
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[tuple[Item, Future[Result]]]:
    """As `started`, leaving a core to this thread, which reads and writes meanwhile."""
    return started(work, items, max(THREADS - 1, 1))


def _pool(threads: int) -> ThreadPoolExecutor:
    """Kept, since the allocator holds on to each thread's memory, and a new one takes more."""
    pools: dict[int, ThreadPoolExecutor] = vars(_of_this_thread).setdefault("pools", {})
    if threads not in pools:
        pools[threads] = ThreadPoolExecutor(threads)
    return pools[threads]


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    return (future.result() for _, future in started(work, items))
