"""Prints the table of results, a row at a time."""

import argparse
import os
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import (
    feed,
    files,
    interfaces,
    messages,
    notification,
    operation,
    report,
    service,
    tables,
)
from benchmarks.results import HEADER
from sepsi.runtime.logs import configure_logs


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("parts", nargs="*", help="The parts to run; by default, all.")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="Of the inputs.")
    parser.add_argument("--stays", type=int, default=10_000, help="In the smaller cycle.")
    parser.add_argument("--quick", action="store_true", help="Leave out the tenfold cycle.")
    parser.add_argument("--physionet", type=Path, help="A folder of PhysioNet 2019 files.")
    options = parser.parse_args()
    configure_logs("warning")
    seed, stays = options.seed, options.stays
    with TemporaryDirectory(prefix="sepsi-bench-") as name:
        folder = Path(name)
        parts = {
            "reading": lambda: files.reading(folder, seed),
            "score": lambda: files.score_command(folder, seed),
            "model": lambda: files.lead_model(folder, seed, options.physionet),
            "bundle": lambda: service.one_bundle(folder, seed),
            "age": lambda: service.age(seed, stays // 10),
            "scale": lambda: service.scale(seed, stays, larger=not options.quick),
            "notification": notification.measure,
            "feed": feed.live,
            "messages": lambda: messages.file(folder, seed),
            "sofa": lambda: tables.sofa(folder, seed),
            "labels": lambda: tables.adult_sepsis_events(folder, seed),
            "tables": lambda: tables.commands(folder, seed),
            "pages": lambda: interfaces.pages(seed, stays),
            "year": lambda: report.measure(folder, seed),
            "triage": lambda: interfaces.triage(folder, seed),
            "commands": lambda: interfaces.commands(folder, seed, options.physionet),
            "requests": lambda: operation.requests(seed),
            "soak": lambda: operation.soak(seed),
        }
        if unknown := set(options.parts) - parts.keys():
            parser.error(f"no part {', '.join(unknown)}; choose from {', '.join(parts)}")
        print(f"Seed {seed}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}.\n\n{HEADER}")
        for part in options.parts or parts:
            if part == "model" and not options.physionet:
                print("Leaving out the lead model: it needs --physionet.", file=sys.stderr)
                continue
            for row in parts[part]():
                print(row, flush=True)


if __name__ == "__main__":
    main()
