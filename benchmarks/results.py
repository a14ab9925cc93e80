"""Timing, and the table of results."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    baseline: str = ""
    ratio: float | None = None
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}x"
        target = ""
        if self.ratio is not None and (self.at_least or self.at_most):
            met = (self.at_least or 0) <= self.ratio <= (self.at_most or self.ratio)
            bound = f"at least {self.at_least}x" if self.at_least else f"at most {self.at_most}x"
            target = f"{bound}: {'met' if met else 'MISSED'}"
        return f"| {self.work} | {self.ours} | {self.baseline} | {ratio} | {target} |"


HEADER = "| Work | Sepsi | Baseline | Ratio | Target |\n|---|---|---|--:|---|"


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def faster(work: str, ours: float, peer: str, theirs: float, at_least: float | None) -> Row:
    return Row(work, duration(ours), f"{peer}: {duration(theirs)}", theirs / ours, at_least)


def by_size(what: str, times: dict[int, dict[str, float]]) -> Iterator[Row]:
    """A row for each work, with its seconds at each number of `what`."""
    for work in next(iter(times.values())):
        cells = (f"{duration(each[work])} at {size:,}" for size, each in times.items())
        yield Row(work, f"{'; '.join(cells)} {what}")


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)
